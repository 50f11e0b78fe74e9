"""The typer application, and the two liberties that we take with the order of its arguments."""

import os
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

_HELP = """Replay Deep Work Plan journals, and reject delegation records that the writer could not have written.

With no command, runs `check`. Exit 0: no errors; 1: errors; 2: could not check; 5: the writer refused.

\b
Examples:
  delegation-audit                         check the plans in this repository
  delegation-audit install                 check on every commit and push
  delegation-audit install --server REPO   check every push to a bare repository
"""
# Each command's module in this folder. Only the one that is asked for is loaded, so that a command starts quickly.
COMMANDS = {
    "check": "checking",
    "status": "showing",
    "report": "showing",
    "trace": "tracing",
    "explain": "explaining",
    "install": "setup",
    "uninstall": "setup",
    "doctor": "setup",
    "waive": "waiving",
    "checkpoint": "keeping",
    "publish": "keeping",
    "fetch": "keeping",
    "repair": "recovering",
    "restore": "recovering",
    "forget": "recovering",
    "delegate": "writing",
    "seal": "writing",
    "approve": "approving",
    "submit": "submitting",
    "witness": "witnessing",
}
_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"delegation-audit {version('delegation-audit')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app = typer.Typer(help=_HELP, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=settings)
    app.callback()(_options)
    for name in names:
        command = getattr(import_module(f"delegation_audit.cli.{COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app


def arranged(arguments: list[str]) -> list[str]:
    """`check` may be left out, and `--plan DIR` may come before `delegate`, as it does for ledger.py."""
    first = arguments[0] if arguments else ""
    if first.startswith(("--plan", "--task", "--json", "--caps", "--actor-")) and "delegate" in arguments:
        at = arguments.index("delegate")
        return ["delegate", *arguments[:at], *arguments[at + 1 :]]
    return arguments if first in COMMANDS or first in _OWN_OPTIONS else ["check", *arguments]


def run(arguments: list[str]) -> int:
    words = arranged(arguments)
    is_completing = "_DELEGATION_AUDIT_COMPLETE" in os.environ
    app = build_app(words[:1] if words[0] in COMMANDS and not is_completing else COMMANDS)
    try:
        app(words, prog_name="delegation-audit")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 2
    return 0
