"""Whether a witness can run a contract's check."""

import posixpath
import re

from delegation_audit.journal.records.contract import Contract


def is_allowed(check: str, contract: Contract) -> bool:
    """Whether a check is a command of a class that its contract allows."""
    program = (check.split(maxsplit=1) or [""])[0].rpartition("/")[2]
    return program in contract.commands and "\0" not in check and check.encode(errors="replace").decode() == check


def names_plan_file(check: str, root: str, folder: str) -> bool:
    """Whether a check names something in the plan's folder, or in that of a plan beside it.

    The witness has only what git tracks, so it cannot run such a check of a plan that git ignores.
    """
    plans, name = posixpath.split(posixpath.relpath(f"/{folder}", f"/{root}"))
    own = posixpath.join(posixpath.basename(plans), name)  # as after `cd .dwp`
    ways = [rf"(?<![\w.-]){re.escape(own)}/", r"\$\{?DWP_DIR\b"]
    if plans:
        ways.append(rf"""(?<![\w.-]){re.escape(plans)}/[^\s'"]""")
    return re.search("|".join(ways), check) is not None
