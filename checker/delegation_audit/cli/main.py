"""delegation-audit. Importing typer takes longer than most checks, so a check with no option to parse skips it."""

import os
import sys
from typing import NoReturn

from delegation_audit.report.exiting import run_to_exit


def _run() -> int:
    arguments = sys.argv[1:]
    paths, form = arguments[1:] if arguments[:1] == ["check"] else arguments, "text"
    if paths[-2:] == ["--format", "json"]:
        paths, form = paths[:-2], "json"
    # No command's name has a dot or a slash in it.
    is_check = arguments[:1] == ["check"] or not paths or "." in paths[0] or "/" in paths[0]
    if is_check and not any(path.startswith("-") for path in paths) and "_DELEGATION_AUDIT_COMPLETE" not in os.environ:
        from delegation_audit.cli.output import check_on_disk, finish

        return finish(check_on_disk(paths, None).outcome, form)
    from delegation_audit.cli import app

    return app.run(arguments)


def main() -> NoReturn:
    run_to_exit(_run)
