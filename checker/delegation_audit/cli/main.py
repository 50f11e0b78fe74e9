"""The entry point of `delegation-audit`. Importing typer takes longer than most checks, so a plain one skips it."""

import os
import sys
from typing import NoReturn

from delegation_audit.report.exiting import run_to_exit


def _run() -> int:
    arguments = sys.argv[1:]
    # Each path defers its imports, so that neither loads what only the other needs.
    if plain := _plain_check(arguments):
        from delegation_audit.cli.output import check_on_disk, finish

        paths, form = plain
        return finish(check_on_disk(paths, None).outcome, form)
    from delegation_audit.cli import app

    return app.run(arguments)


def _plain_check(arguments: list[str]) -> tuple[list[str], str] | None:
    """The paths and the format of `[check] [PATH]... [--format json]`. None for any other command line."""
    if "_DELEGATION_AUDIT_COMPLETE" in os.environ:
        return None
    says_check = arguments[:1] == ["check"]
    paths = arguments[1:] if says_check else arguments
    form = "text"
    if paths[-2:] == ["--format", "json"]:
        paths, form = paths[:-2], "json"
    # No command's name has a dot or a slash in it.
    is_check = says_check or not paths or "." in paths[0] or "/" in paths[0]
    if not is_check or any(path.startswith("-") for path in paths):
        return None
    return paths, form


def main() -> NoReturn:
    run_to_exit(_run)
