"""The command land."""

import sys
from typing import Annotated

import typer

from delegation_audit.actions.land import land as landing
from delegation_audit.cli.output import checkout_here, say
from delegation_audit.errors import CannotCheck
from delegation_audit.report import text

_TIMEOUT = 1800


def land(
    ref: Annotated[
        str | None, typer.Option("--ref", metavar="REF", help="Where it is to land. Default: the default branch.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option("--timeout", metavar="S", min=0, help=f"For all the waiting. Default: {_TIMEOUT}.")
    ] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Take this branch's request back.")] = False,
) -> None:
    """Land this branch, on a plain server.

    It submits, makes a request, and waits while the witness's queue runs and lands that. If this is cut off, the
    request goes on. If a person has to sign, it asks one. Exit 0: it has landed; 1: it cannot yet, and the last line
    says what to do; 2: the time ran out, or something could not be read.

    \b
    Example:
      delegation-audit land
    """
    if cancel and (ref is not None or timeout is not None):
        raise CannotCheck("--cancel goes with nothing else: a branch has only one request")
    if cancel:
        say(["cancelled this branch's request" if landing.cancel(checkout_here()) else "this branch has no request"])
        return
    result = landing.land(checkout_here().top, ref, _TIMEOUT if timeout is None else timeout, _progress)
    say(result.lines)
    for line in text.findings(result.outcome.findings if result.outcome else [], text.painter(sys.stdout)):
        print(line)
    if not result.landed:
        say([f"nothing was landed: {result.way_on}"])
    raise typer.Exit(0 if result.landed else 1)


def _progress(line: str) -> None:
    print(text.inert(line), flush=True)
