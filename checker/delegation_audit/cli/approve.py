"""The command approve."""

import shutil
import sys
import termios
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from delegation_audit.actions import sharing
from delegation_audit.actions.approve.approve import (
    Approved,
    approve_change,
    approve_on_disk,
    approve_plan,
    approve_published,
    approvers_clone,
)
from delegation_audit.actions.approve.inbox import Waiting, read_inbox
from delegation_audit.actions.approve.lines import Line, quoted
from delegation_audit.actions.approve.proposals import ApproversClone, Asked
from delegation_audit.actions.approve.signing import approval_key
from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.documents import clip, count
from delegation_audit.report import text
from delegation_audit.report.sharing import publication_lines
from delegation_audit.system.git.repo import Repo


def approve(
    plan: Annotated[
        str | None, typer.Argument(metavar="[PLAN]", help="Its folder or its name. Default: all that waits.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="List what waits, and sign nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Sign the named plan or change without asking.")] = False,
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
    """For a person: read what waits, and sign it.

    It fetches first. With no PLAN it goes through new and amended plans, sign-offs and approvals that run out, and
    publishes what you sign. A PLAN need not be on disk. Exits 5 if something is shown and nothing is signed.

    \b
    Examples:
      delegation-audit approve
      delegation-audit approve PLAN_001_refunds
      delegation-audit approve PLAN_001_refunds --ref release/2 --reopen T-api
      delegation-audit approve PLAN_001_refunds --signoff 12
      delegation-audit approve --change origin/bump-lock-file
    """
    asked = Asked(refs or (), reopen or (), tests_may_change, withdraw, signoff, change)
    widens = bool(reopen) or tests_may_change
    if sum([widens, withdraw, signoff is not None or change is not None]) > 1:
        raise CannotCheck("--reopen and --tests-may-change, --withdraw, and --signoff or --change do not go together")
    if only_list and (plan is not None or yes or asked != Asked()):
        raise CannotCheck("--list goes with nothing else")
    if plan is None and change is None and signoff is None:
        if yes or asked != Asked():
            raise CannotCheck("give either a PLAN or --change REV: with neither, each thing is shown and asked about")
        _inbox(only_list)
    elif plan is not None and (change is None or signoff is not None):
        _approve_plan(plan, asked, yes)
    elif plan is None and change is not None and signoff is None:
        _approve_change(change, asked.refs, yes)
    else:
        raise CannotCheck("give either a PLAN or --change REV")


def _approve_plan(plan: str, asked: Asked, yes: bool) -> None:
    done = approve_plan(plan, asked, _width(), partial(_confirm, yes=yes))
    _say_signed(done, asked)
    if done.is_in_git and not done.is_tracked and not done.published_on:
        say(["`delegation-audit publish` sends it on"])


def _inbox(only_list: bool) -> None:
    clone = approvers_clone(Repo.here())
    if clone.context.policy.approvers is None:
        say(["nothing waits: the policy has no [approvals]"])
        return
    waiting, notes = read_inbox(clone)
    say(f"note: {note}" for note in notes)
    say([f"{count(len(waiting), 'thing')} to sign:" if waiting else "nothing waits"])
    say(f"  {item.plan} {quoted(clip(item.title, 60))}: {item.why}" for item in waiting)
    if only_list or not waiting:
        return
    _require_terminal()
    approval_key(clone.repo)
    codes = [_answer(clone, item, is_first=item is waiting[0]) for item in waiting]
    if failures := set(codes) - {0, Refused.exit_code}:
        raise typer.Exit(max(failures))
    raise typer.Exit(0 if 0 in codes else Refused.exit_code)


def _answer(clone: ApproversClone, item: Waiting, is_first: bool) -> int:
    """Returns an exit code. What fails or is turned down holds up nothing after it."""
    print()
    confirm = partial(_confirm, yes=False, follows_another=not is_first)
    try:
        if item.checkpoint:
            # The person may have taken a while over the last one, so this fetches again.
            clone = approvers_clone(clone.repo)
            done = approve_published(clone, item.checkpoint, item.asked, _width(), confirm, item.request)
        else:
            done = approve_on_disk(item.folder or "", item.asked, _width(), confirm)
        _say_signed(done, item.asked)
        if done.is_tracked or done.published_on or clone.remote.name is None:
            return 0
        publication = sharing.publish(Repo.here(), clone.remote.name)
    except CannotCheck as error:
        say([f"{item.plan}: {error}"])
        return error.exit_code
    say(publication_lines(publication))
    if publication.outcome.findings:
        text.show_in_full(publication.outcome)
    return publication.exit_code


def _say_signed(done: Approved, asked: Asked) -> None:
    if asked.signoff is not None:
        what = f"the sign-off at seq {asked.signoff}"
    else:
        what = "the withdrawal" if asked.withdraw else f"revision {done.revision}"
    say([f"signed {what} of {done.plan}: {done.path}"])
    if done.is_tracked:
        say(["commit that file, and land it: only then does it count" if asked.withdraw else "commit that file"])
    elif done.published_on:
        say([f"published it on {done.published_on}"])
    tell(done.notes)


def _approve_change(revision: str, refs: Sequence[str], yes: bool) -> None:
    done = approve_change(Repo.here(), revision, refs, _width(), partial(_confirm, yes=yes))
    say(f"signed the change to {ref}: {stored}" for ref, stored in done.stored.items())
    say(["`delegation-audit publish` sends it on"])
    tell(done.notes)


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def _require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused("nothing was signed: approving is for a person at a terminal")


def _confirm(
    lines: list[Line], warnings: list[str], offers_tests: bool, yes: bool, follows_another: bool = False
) -> bool:
    """Shows what is to be signed. Raises Refused unless the person agrees. Returns whether the tests may change."""
    paint = text.painter(sys.stdout)
    print(*(paint(line.style, line.text) if line.style else line.text for line in lines), sep="\n")
    for warning in warnings:
        print(paint("warning", f"note: {text.inert(warning)}"))
    if yes:
        return False
    _require_terminal()
    if follows_another:  # what was typed before this was shown is no answer to it
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    if offers_tests:
        print("To sign it with --tests-may-change, answer t.")
    print("Sign this with your key? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline().strip().lower()
    if answer not in ("y", "yes") and not (offers_tests and answer == "t"):
        raise Refused("nothing was signed")
    return answer == "t"
