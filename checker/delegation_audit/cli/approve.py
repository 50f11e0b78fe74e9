"""The command approve."""

import shutil
import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from delegation_audit.actions.approve.approve import approve_change, approve_plan
from delegation_audit.actions.approve.lines import Line
from delegation_audit.actions.approve.proposals import Asked
from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.report import text
from delegation_audit.system.git.repo import Repo


def approve(
    plan: Annotated[str | None, typer.Argument(metavar="[PLAN]", help="The plan's folder, or its name.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Sign without asking.")] = False,
    refs: Annotated[
        list[str] | None,
        typer.Option("--ref", metavar="REF", help="A ref that it is for. Repeatable. Default: the default branch."),
    ] = None,
    reopen: Annotated[
        list[str] | None, typer.Option("--reopen", metavar="TASK", help="Let a task land again. Repeatable.")
    ] = None,
    tests_may_change: Annotated[
        bool, typer.Option("--tests-may-change", help="The tasks need not pass the tests as they were before.")
    ] = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Leave no task open. With no --ref, on any ref.")
    ] = False,
    signoff: Annotated[
        int | None, typer.Option("--signoff", metavar="SEQ", help="Sign this sign-off event, and the work on HEAD.")
    ] = None,
    change: Annotated[
        str | None,
        typer.Option("--change", metavar="REV", help="Sign what merging REV would change. With --signoff, its work."),
    ] = None,
) -> None:
    """For a person: read a plan, or one change, and sign it.

    It fetches first. For a plan it shows the difference from the last signed revision, what widens first.
    Exits 5 if nothing is signed.

    \b
    Examples:
      delegation-audit approve PLAN_001_refunds
      delegation-audit approve PLAN_001_refunds --ref release/2 --reopen T-api
      delegation-audit approve PLAN_001_refunds --signoff 12
      delegation-audit approve --change origin/bump-lock-file
    """
    asked = Asked(refs or (), reopen or (), tests_may_change, withdraw, signoff, change)
    widens = bool(reopen) or tests_may_change
    if sum([widens, withdraw, signoff is not None or change is not None]) > 1:
        raise CannotCheck("--reopen and --tests-may-change, --withdraw, and --signoff or --change do not go together")
    if plan is not None and (change is None or signoff is not None):
        _approve_plan(plan, asked, yes)
    elif plan is None and change is not None and signoff is None:
        _approve_change(change, asked.refs, yes)
    else:
        raise CannotCheck("give either a PLAN or --change REV")


def _approve_plan(plan: str, asked: Asked, yes: bool) -> None:
    done = approve_plan(plan, asked, _width(), partial(_confirm, yes=yes))
    if asked.signoff is not None:
        what = f"the sign-off at seq {asked.signoff}"
    else:
        what = "the withdrawal" if asked.withdraw else f"revision {done.revision}"
    say([f"signed {what} of {done.plan}: {done.path}"])
    if done.is_tracked:
        say(["commit that file, and land it: only then does it count" if asked.withdraw else "commit that file"])
    elif done.is_in_git:
        say(["`delegation-audit publish` sends it on"])
    tell(done.notes)


def _approve_change(revision: str, refs: Sequence[str], yes: bool) -> None:
    done = approve_change(Repo.here(), revision, refs, _width(), partial(_confirm, yes=yes))
    say(f"signed the change to {ref}: {stored}" for ref, stored in done.stored.items())
    say(["`delegation-audit publish` sends it on"])
    tell(done.notes)


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def _confirm(lines: list[Line], warnings: list[str], yes: bool) -> None:
    """Shows what is to be signed. Raises Refused unless the person agrees."""
    paint = text.painter(sys.stdout)
    print(*(paint(line.style, line.text) if line.style else line.text for line in lines), sep="\n")
    for warning in warnings:
        print(paint("warning", f"note: {text.inert(warning)}"))
    if yes:
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused("nothing was signed: approving is for a person at a terminal")
    print("Sign this with your key? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refused("nothing was signed")
