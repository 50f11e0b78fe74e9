"""The typer application: which module holds each command, and how the arguments are put in order for it."""

import os
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer

from delegation_audit.cli.parsing import StrictCommand, StrictGroup

_HELP = """Check the records that coding agents keep of their work, and keep work that nobody approved off protected
branches.

Agents that follow Deep Work Plan (DWP) keep a plan of tasks, and a journal of what they did and delegated. This tool
finds journal entries that are forged or break the plan's rules. On a protected branch, it lets a change land only if
a person approved its task and its checks pass, or a person signed the change.

\b
Examples:
  delegation-audit init                    set this repository up: start here
  delegation-audit                         check its plans, as `check` does
  delegation-audit install --server REPO   check every push to a bare repository
  delegation-audit land --help             read about one command

Exit codes: 0, all is well; 1, errors were found; 2, the command could not do its job; 5, it refused to record or sign.
"""
# The commands under their headings in the help, each with its module in this folder.
GROUPS = {
    "Every day, for agents": {
        "status": "status_report",
        "check": "check",
        "delegate": "delegate_seal",
        "submit": "submit",
        "land": "land",
        "publish": "checkpoint_publish_fetch",
        "fetch": "checkpoint_publish_fetch",
        "explain": "explain",
    },
    "Every day, for approvers": {"approve": "approve", "seal": "delegate_seal"},
    "For auditors": {"verify": "verify_record", "trace": "trace", "report": "status_report"},
    "Setting up": {
        "init": "init",
        "people": "people",
        "install": "install_uninstall_doctor",
        "uninstall": "install_uninstall_doctor",
        "doctor": "install_uninstall_doctor",
    },
    "For CI and servers": {"witness": "witness", "record": "verify_record"},
    "Mending": {
        "repair": "repair_restore_forget",
        "restore": "repair_restore_forget",
        "checkpoint": "checkpoint_publish_fetch",
        "waive": "waive",
        "forget": "repair_restore_forget",
    },
}
# Each command's module. Only the one that is asked for is loaded, so that a command starts quickly.
COMMANDS = {name: module for group in GROUPS.values() for name, module in group.items()}
_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


class _Program(StrictGroup):
    """The program's own group, whose help lists the commands by who uses them."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        room = formatter.width - width - 4
        for heading, names in GROUPS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(room)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # deferred: it is slow to load, and every command comes here

        print(f"delegation-audit {version('delegation-audit')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app = typer.Typer(
        cls=_Program, help=_HELP, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=settings
    )
    app.callback()(_options)
    for name in names:
        command = getattr(import_module(f"delegation_audit.cli.{COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.cls = StrictCommand
            app.add_typer(command, name=name, cls=StrictGroup)
        else:
            app.command(cls=StrictCommand)(command)
    return app


def arranged(arguments: list[str]) -> list[str]:
    """The arguments as typer needs them.

    `check` may be left out, and `--plan DIR` may come before `delegate`, as it does for ledger.py.
    """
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
