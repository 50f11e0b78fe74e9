"""The command approve."""

import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from delegation_audit.actions.approve import custody
from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.report import text
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.policy import policies
from delegation_audit.system.git.repo import Repo

if TYPE_CHECKING:
    from delegation_audit.actions.approve.lines import Line
    from delegation_audit.actions.approve.proposals import Asked

_NOT_ASKED_FOR = "the policy has no [approvals], so nothing here asks for it"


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
    """For a person: read what a plan's contract allows, or one change, and sign it.

    It fetches first. For a plan it shows the difference from the last signed revision, what widens first.
    Exits 5 if nothing is signed.

    \b
    Examples:
      delegation-audit approve PLAN_001_refunds
      delegation-audit approve PLAN_001_refunds --ref release/2 --reopen T-api
      delegation-audit approve PLAN_001_refunds --signoff 12
      delegation-audit approve --change origin/bump-lock-file
    """
    from delegation_audit.actions.approve.proposals import Asked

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


def _approve_plan(plan: str, asked: "Asked", yes: bool) -> None:
    from delegation_audit.actions.approve import current, proposals, signing
    from delegation_audit.actions.delegate.plan import find_plan
    from delegation_audit.actions.protect.remote import Remote
    from delegation_audit.store.plans.find import afresh

    with find_plan(plan, trust_cache=False) as folder:
        repo, auditor, key = folder.repo, folder.auditor, signing.approval_key(folder.repo)
        clone = proposals.Clone(repo, Remote(repo, auditor.policy), auditor) if repo else None
        warnings = list(clone.remote.warnings) if clone else []
        if clone and clone.remote.name and not folder.tracked:
            warnings += current.catch_up(clone.repo, auditor, folder.place, clone.remote.name)
        if repo:
            warnings += map(str, custody.usable_keys(repo, auditor.policy))
        replay = auditor.replay(afresh(folder.place))
        proposal = proposals.propose(clone, replay, asked, _width())
        _show(proposal.lines, warnings + current.unfinished_amendment(replay), yes)
        path = signing.sign_approval(proposal.unsigned, proposal.revision, key, auditor.policy.approvers, folder.path)
        folder.checkpoint()
        now = auditor.replay(afresh(folder.place)).chain.final[-1:]
    if asked.signoff is not None:
        what = f"the sign-off at seq {asked.signoff}"
    else:
        what = "the withdrawal" if asked.withdraw else f"revision {proposal.revision}"
    say([f"signed {what} of {replay.place.name}: {path}"])
    if folder.tracked:
        say(["commit that file, and land it: only then does it count" if asked.withdraw else "commit that file"])
    elif repo:
        say(["`delegation-audit publish` sends it on"])
    if now and now != replay.chain.final[-1:]:
        tell([f"note: the plan has gone on to revision {now[0].revision} meanwhile, which you have not signed"])
    tell(folder.notes)
    if auditor.policy.approvers is None:
        tell([_NOT_ASKED_FOR])


def _approve_change(revision: str, refs: Sequence[str], yes: bool) -> None:
    from delegation_audit.actions.approve import proposals, signing
    from delegation_audit.actions.protect.remote import Remote

    repo = Repo.here()
    key, policy = signing.approval_key(repo), policies.at_head(repo) if repo.has_work_tree else policies.of_server(repo)
    remote = Remote(repo, policy)
    warnings = remote.warnings + remote.refresh(revision)
    warnings += map(str, custody.usable_keys(repo, policy))
    lines, changes = proposals.propose_change(proposals.Clone(repo, remote, Auditor(policy)), revision, refs, _width())
    _show(lines, warnings, yes)
    signers = remote.policy_for(changes[0].ref, repo.commit(changes[0].base)).approvers
    for change, stored in zip(changes, signing.sign_changes(repo, changes, key, signers), strict=True):
        say([f"signed the change to {change.ref}: {stored}"])
    say(["`delegation-audit publish` sends it on"])
    if signers is None:
        tell([_NOT_ASKED_FOR])


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def _show(lines: "list[Line]", warnings: list[str], yes: bool) -> None:
    """Returns only if the person agrees."""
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
