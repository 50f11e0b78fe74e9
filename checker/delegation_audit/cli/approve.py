"""The command approve."""

from functools import partial
from typing import Annotated

import typer

from delegation_audit.actions.approve.answers import approve_change, approve_request, decline
from delegation_audit.actions.approve.approve import (
    Approved,
    Confirm,
    approve_on_disk,
    approve_plan,
    approve_published,
    approvers_clone,
)
from delegation_audit.actions.approve.inbox import Inbox, Kind, Waiting, read_inbox, waits_for_others
from delegation_audit.actions.approve.lines import quoted
from delegation_audit.actions.approve.proposals import Asked
from delegation_audit.actions.approve.signing import approval_key, own_name
from delegation_audit.cli.options import PlainFormat
from delegation_audit.cli.output import say, tell
from delegation_audit.cli.prompts import SaidNo, confirm, require_terminal, screen_width
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.documents import clip, count
from delegation_audit.report.machine import dumps
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import delete_refs


def approve(
    plan: Annotated[
        str | None, typer.Argument(metavar="[PLAN]", help="Its folder or its name. Default: all that waits.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="List what waits, and sign nothing.")] = False,
    form: Annotated[
        PlainFormat, typer.Option("--format", help="With --list. json is for programs.")
    ] = PlainFormat.text,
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
        typer.Option("--change", metavar="REV", help="Sign what is in question in REV. With --signoff, its work."),
    ] = None,
    despite_checks: Annotated[
        bool, typer.Option("--despite-checks", help="With --change: sign all of it, whatever its checks do.")
    ] = False,
) -> None:
    """For a person: read what waits, and sign it.

    It fetches first, and publishes what you sign. With no PLAN it goes through all that waits: plans, sign-offs, and
    changes that have stopped. A PLAN need not be on disk. Exits 5 if something is shown and nothing is signed.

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
    if form is PlainFormat.json and not only_list:
        raise CannotCheck("--format goes with --list")
    if despite_checks and (change is None or signoff is not None):
        raise CannotCheck("--despite-checks goes with --change, and not with --signoff")
    if plan is None and change is None and signoff is None:
        if yes or asked != Asked():
            raise CannotCheck("give either a PLAN or --change REV: with neither, each thing is shown and asked about")
        _inbox(only_list, form)
    elif plan is not None and (change is None or signoff is not None):
        done = approve_plan(plan, asked, screen_width(), partial(confirm, yes=yes))
        _say_signed(done, asked)
        raise typer.Exit(1 if done.unsent and withdraw else 0)
    elif plan is None and change is not None and signoff is None:
        answered = approve_change(
            Repo.here(), change, asked.refs, despite_checks, screen_width(), partial(confirm, yes=yes)
        )
        say(answered.lines)
        raise typer.Exit(0 if answered.is_sent else 1)
    else:
        raise CannotCheck("give either a PLAN or --change REV")


def _inbox(only_list: bool, form: PlainFormat) -> None:
    """Lists what waits, and unless `only_list` is given, asks about each."""
    clone = approvers_clone(Repo.here())
    has_approvals = clone.context.policy.approvers is not None
    waiting, notes, spent = read_inbox(clone) if has_approvals else Inbox([], [], [])
    if form is PlainFormat.json:
        print(dumps({"version": 1, "waiting": [item.to_json() for item in waiting], "notes": notes}))
        return
    say(f"note: {note}" for note in notes)
    if not waiting:
        say(["nothing waits" if has_approvals else "nothing waits: the policy has no [approvals]"])
    else:
        say([f"{count(len(waiting), 'thing')} to sign:", *map(_line_of, waiting)])
    if not only_list and clone.remote.name:
        delete_refs(clone.repo, clone.remote.name, spent)
    if only_list or not waiting:
        return
    require_terminal()
    approval_key(clone.repo)
    name = own_name(clone.repo, clone.context.policy)
    mine = [item for item in waiting if not waits_for_others(item, name)]
    if len(mine) < len(waiting):
        say([f"{len(waiting) - len(mine)} of those can be reviewed only by others"])
    codes = [_answer(clone.repo, item, is_first=item is mine[0]) for item in mine] or [0]
    if failures := set(codes) - {0, Refused.exit_code}:
        raise typer.Exit(max(failures))
    raise typer.Exit(0 if 0 in codes else Refused.exit_code)


def _line_of(item: Waiting) -> str:
    tasks = f"/{item.tasks[0]}" if item.kind is Kind.CHANGE and item.tasks else ""
    title = f" {quoted(clip(item.title, 60))}" if item.title or item.kind is not Kind.CHANGE else ""
    return f"  {item.plan or 'no plan'}{tasks}{title}: {item.why}"


def _answer(repo: Repo, item: Waiting, is_first: bool) -> int:
    """Asks about one thing, and returns an exit code. What fails or is turned down holds up nothing after it."""
    print()
    ask = partial(confirm, follows_another=not is_first, may_decline=item.request is not None)
    try:
        try:
            return _sign(repo, item, ask)
        except SaidNo as no:
            assert item.request is not None
            decline(approvers_clone(repo), item.request, no.reason)
            say(["your no is with the request, where the agent finds it"])
            return no.exit_code
    except CannotCheck as error:
        say([f"{item.plan or 'the change'}: {error}"])
        return error.exit_code


def _sign(repo: Repo, item: Waiting, ask: Confirm) -> int:
    """Shows and signs one thing of the inbox. The person may have taken a while over the last, so it fetches again."""
    if item.kind is Kind.CHANGE and item.request:
        answered = approve_request(approvers_clone(repo), item.request.request, screen_width(), ask)
        say(answered.lines)
        return 0 if answered.is_sent else 1
    if item.checkpoint:
        done = approve_published(approvers_clone(repo), item.checkpoint, item.asked, screen_width(), ask, item.sent)
    else:
        done = approve_on_disk(item.folder or "", item.asked, screen_width(), ask)
    _say_signed(done, item.asked)
    return 1 if done.unsent else 0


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
    elif done.unsent:
        say(["it is NOT PUBLISHED, so it counts only in this clone:", *done.unsent])
    tell(done.notes)
