"""The typer application, and the two liberties that we take with the order of its arguments."""

from typing import Annotated

import typer

from delegation_audit.cli import (
    approving,
    checking,
    keeping,
    recovering,
    setup,
    submitting,
    tracing,
    waiving,
    witnessing,
    writing,
)

app = typer.Typer(
    help="""Replay Deep Work Plan journals, and reject delegation records that the writer could not have written.

    With no command, runs `check`. Exit 0: no errors; 1: errors; 2: could not check; 5: the writer refused.

    \b
    Examples:
      delegation-audit                         check the plans in this repository
      delegation-audit install                 check on every commit and push
      delegation-audit install --server REPO   check every push to a bare repository
    """,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS = (
    *(checking.check, checking.status, checking.report, tracing.trace, checking.explain),
    *(setup.install, setup.uninstall, setup.doctor, waiving.waive),
    *(keeping.checkpoint, keeping.publish, keeping.fetch),
    *(recovering.repair, recovering.restore, recovering.forget),
    *(writing.delegate, writing.seal, approving.approve, submitting.submit),
)
for _command in COMMANDS:
    app.command()(_command)
app.add_typer(witnessing.app, name="witness")
_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"delegation-audit {version('delegation-audit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def arranged(arguments: list[str]) -> list[str]:
    """`check` may be left out, and `--plan DIR` may come before `delegate`, as it does for ledger.py."""
    first = arguments[0] if arguments else ""
    if first.startswith(("--plan", "--task", "--json", "--caps", "--actor-")) and "delegate" in arguments:
        at = arguments.index("delegate")
        return ["delegate", *arguments[:at], *arguments[at + 1 :]]
    named = first in (*_OWN_OPTIONS, "witness") or any(first == command.__name__ for command in COMMANDS)
    return arguments if named else ["check", *arguments]


def run(arguments: list[str]) -> int:
    try:
        app(arranged(arguments), prog_name="delegation-audit")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 2
    return 0
