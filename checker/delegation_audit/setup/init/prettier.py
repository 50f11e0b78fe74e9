"""Keeping Prettier off our files. They suit its defaults, but no bytes suit every project's settings."""

import posixpath
from collections.abc import Iterable

from delegation_audit.setup.init.projects import Folder

IGNORE_FILE = ".prettierignore"
# A formatter that rewrote a plan's records would break their digests.
RECORDS = ("/.delegation-audit/", "**/.dwp/")
_HEADING = "# delegation-audit writes these.\n"
_MAY_NAME_IT = ("package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", ".pre-commit-config.yaml")


def may_be_used(top: Folder) -> bool:
    """Whether the project may run Prettier with settings of its own.

    A package of scripts can bring Prettier in unnamed, and it then takes its settings from .editorconfig.
    """
    if any(posixpath.basename(path).startswith((".prettier", "prettier.config.")) for path in top.files):
        return True
    return (top.has("package.json") and top.has(".editorconfig")) or "prettier" in top.text(*_MAY_NAME_IT)


def lines_to_add(text: str, paths: Iterable[str]) -> str:
    """What an ignore file with this text lacks, to cover the records and these files."""
    listed = {line.strip() for line in text.removeprefix("\ufeff").splitlines()}
    missing = [entry for entry in (*RECORDS, *(f"/{path}" for path in paths)) if entry not in listed]
    return _HEADING + "".join(f"{entry}\n" for entry in missing) if missing else ""
