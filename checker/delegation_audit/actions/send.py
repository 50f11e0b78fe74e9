"""A clone judges a push before it leaves, as the remote will."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.actions.check.delegates import check_delegates
from delegation_audit.actions.check.ignored import CheckpointOptions, check_and_checkpoint
from delegation_audit.actions.check.push import check_pushed_commits
from delegation_audit.actions.check.record_refs import check_record_refs
from delegation_audit.actions.checkpoint import checkpoint_parents
from delegation_audit.actions.context import Context, with_stored_cache
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import ERROR, OFF, Finding
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules.briefs import SECRET_IN_RECORD
from delegation_audit.protect.ref_names import check_sent
from delegation_audit.store.checkpoints import share
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.sync import SyncState
from delegation_audit.store.fetching import fetch_listed, fetch_store
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.store.pushes import Destination, Push, RefUpdate
from delegation_audit.store.refs import CHANGES, NAMESPACE, PLANS, STATEMENTS, RefView
from delegation_audit.store.worktree_index import branch_delegation
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import remote_refs


class Sending(NamedTuple):
    """The push hook's answer."""

    outcome: Outcome
    refusal: list[str]  # what the remote said, if it refused a checkpoint that was published on the way


def check_before_sending(repo: Repo, remote: str, updates: list[RefUpdate], given: Policy | None) -> Sending:
    """Checks a push as the remote will, and checkpoints the plans here. `remote` is empty if it is not known."""
    publishes = bool(remote) and repo.config("delegationAudit.autoPublish", "bool") == "true"
    with with_stored_cache(repo, choice.at_head(repo, given)) as context:
        outcome, worktrees = Outcome(context.policy), context.worktrees
        checkout = read_checkout(repo, context.policy, note_ids=True) if repo.has_work_tree else None
        if checkout and not worktrees.delegates_here:
            options = CheckpointOptions(with_head=publishes)
            outcome.merge(check_and_checkpoint(repo, worktrees, checkout.untracked, options=options).outcome)
        own_plans = checkout.places if checkout else []

        fetched = repo.refs("refs/remotes/")
        theirs = _branches_of(remote, fetched)
        default, tips = _default_among(theirs), list(fetched.values())
        # What any remote has was judged when it got there.
        destination = Destination(
            tips, tips, default, RefView.of_clone(repo), lambda: worktrees.places_elsewhere + own_plans
        )
        push = Push(updates, destination)
        old_tips = {ref: old for ref, old, _ in updates if not ref.startswith(NAMESPACE)}
        governing = choice.for_pushed_refs(repo, old_tips, default.tip, given)
        if remote and (protected_tips := [new for ref, _, new in updates if new and ref in governing]):
            _fetch_evidence(repo, remote, protected_tips)
        own_tips = [tip for ref, tip in repo.refs("refs/heads/").items() if not branch_delegation(ref)]
        check_record_refs(context.auditor, push, outcome)
        if governing:
            from delegation_audit.protect.pushes import check_protected_refs  # deferred: most pushes are to other refs

            check_protected_refs(context.auditor, push, governing, theirs, outcome)
        check_pushed_commits(context, push, [*push.parents_tips, *own_tips], outcome)
        if context.policy.rules.get(SECRET_IN_RECORD.name) != OFF:
            outcome.add(_secrets_in_checkpoints(repo, updates))
        outcome.merge(check_sent(push, choice.for_other_refs(repo, default.tip, given), theirs, remote))

        refusal = _publish(context, remote, outcome) if publishes and not outcome.errors else []
        if remote and not outcome.errors:
            _check_by_the_remotes_record(context, remote, push, outcome)
    return Sending(outcome, refusal)


def _secrets_in_checkpoints(repo: Repo, updates: list[RefUpdate]) -> Iterator[Finding]:
    """The secrets in checkpoints that git itself pushes, as with --mirror."""
    for ref, old, new in updates:
        if new and ref.startswith(PLANS.local) and (ours := repo.commit(new)):
            theirs = repo.commit(old) if old else None
            published = Checkpoint(ref, theirs.id, theirs.tree) if theirs else None
            yield from share.secrets_in(repo, Checkpoint(ref, ours.id, ours.tree), published)


def _branches_of(remote: str, fetched: Mapping[str, str]) -> dict[str, str]:
    """A remote's fetched branches, by the names that the remote has for them."""
    prefix = f"refs/remotes/{remote}/"
    return {f"refs/heads/{ref.removeprefix(prefix)}": tip for ref, tip in fetched.items() if ref.startswith(prefix)}


def _default_among(branches: Mapping[str, str]) -> DefaultBranch:
    usual = "refs/heads/main", "refs/heads/master"
    tip = next((branches[ref] for ref in ("refs/heads/HEAD", *usual) if ref in branches), None)
    at_tip = (ref for ref in (*usual, *branches) if branches.get(ref) == tip and ref != "refs/heads/HEAD")
    return DefaultBranch(next(at_tip, usual[0]), tip)


def _fetch_evidence(repo: Repo, remote: str, tips: list[str]) -> None:
    """Fetches the approvals, signed changes and statements for some tips.

    A person signs and CI witnesses elsewhere. If the remote cannot be asked, what is here has to do.
    """
    statements = {STATEMENTS.local + commit.tree for commit in map(repo.commit, tips) if commit}
    with suppress(CannotCheck):
        fetch_listed(repo, remote, remote_refs(repo, remote, PLANS.local, CHANGES.local, *statements))


def _publish(context: Context, remote: str, outcome: Outcome) -> list[str]:
    """Publishes the plans along with the push, and returns the remote's refusal.

    A delegate publishes its parent's plans, and answers for none.
    """
    outcome.notes += checkpoint_parents(context.worktrees)
    published = share.publish(context.repo, context.auditor, remote)
    outcome.notes += [f"published {checkpoint.ref}" for checkpoint in published.sent]
    for checkpoint, sync in published.held:
        if sync.state is SyncState.diverged:
            outcome.notes.append(sync.describe(checkpoint.plan))
    outcome.add(published.secrets.findings)
    return published.refusal


def _check_by_the_remotes_record(context: Context, remote: str, push: Push, outcome: Outcome) -> None:
    """Checks delegates' commits by what the remote has on record, which is neither our disk nor our other branches."""
    view = RefView.of_remote(context.repo, remote)
    as_received = Push(push.updates, push.destination._replace(refs=view, plans_on_disk=list))

    def errors() -> list[Finding]:
        findings, _ = check_delegates(as_received, context.auditor, push.commits, as_received.parents_tips)
        return [finding for finding in findings if finding.severity == ERROR]

    if not errors():
        return
    with suppress(CannotCheck):
        fetch_store(context.repo, remote, PLANS)
    for error in errors():
        outcome.add([error._replace(message=f"by what {remote} has on record, {error.message}")], error.commit)
