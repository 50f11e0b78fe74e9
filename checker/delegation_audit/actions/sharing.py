"""`publish` and `fetch`: all of our records, to and from a remote."""

from typing import NamedTuple

from delegation_audit.actions.check.ignored import CheckpointOptions, Saved
from delegation_audit.actions.checkpoint import checkpoint_plans
from delegation_audit.actions.context import Context, with_stored_cache
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.records import signed_changes, statement_sharing
from delegation_audit.store.checkpoints import share
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.signatures import Offered, take_signatures
from delegation_audit.store.checkpoints.sync import Sync, SyncState
from delegation_audit.store.fetching import fetch_accepting_rewritten, fetch_all
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.worktree_index import open_worktree
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import named_or_default_remote
from delegation_audit.system.git.worktrees import list_worktrees


class Publication(NamedTuple):
    """What `publish` sent, and what it held back."""

    remote: str
    outcome: Outcome
    saved: list[Saved]  # the checkpoints that were made first
    signatures: list[Offered]  # those that the remote had, and a plan here lacked
    sent: list[str]  # refs
    held: list[tuple[Checkpoint, Sync]]  # behind the published version, or diverged from it
    refusal: list[str]  # what the remote said, if it refused any

    @property
    def exit_code(self) -> int:
        stuck = any(sync.state is SyncState.diverged or sync.unsent or sync.by_signatures for _, sync in self.held)
        return self.outcome.exit_code() or int(stuck or bool(self.refusal))


class Fetched(NamedTuple):
    """What `fetch` brought."""

    remote: str
    refs: list[str]  # those that were new or had moved, by the remote's names
    signatures: list[Offered]
    set_aside: list[str]  # the refs that now hold our copies of what the remote has rewritten


def publish(repo: Repo, named: str | None, given: Policy | None = None) -> Publication:
    """Checkpoints the plans here, and sends every record that the remote lacks."""
    remote = named_or_default_remote(repo, named)
    with with_stored_cache(repo, choice.of_repository(repo, given)) as context:
        done = _publish_plans(context, remote)
        if any(sync.by_signatures for _, sync in done.held):
            signatures = take_signatures(repo, context.auditor, remote) + _signatures_elsewhere(context, remote)
            if any(not offered.problem for offered in signatures):
                again = _publish_plans(context, remote)
                done = again._replace(saved=done.saved + again.saved, sent=done.sent + again.sent)
            done = done._replace(signatures=signatures)
    witnessed, statements_refused = statement_sharing.publish(repo, remote)
    changes, changes_refused = signed_changes.publish(repo, remote, context.policy, context.auditor.verify)
    return done._replace(
        sent=done.sent + witnessed + changes, refusal=done.refusal + statements_refused + changes_refused
    )


def _signatures_elsewhere(context: Context, remote: str) -> list[Offered]:
    """Brings signatures to the plans in the other worktrees, and checkpoints those.

    All worktrees share one checkpoint.
    """
    others = (worktree.path for worktree in list_worktrees(context.repo) if worktree.path != context.repo.top)
    signatures = []
    for other in filter(None, map(open_worktree, others)):
        signatures += (taken := take_signatures(other, context.auditor, remote))
        if taken:
            checkpoint_plans(Context(other, context.policy, context.auditor.cache), CheckpointOptions(with_head=True))
    return signatures


def _publish_plans(context: Context, remote: str) -> Publication:
    repo = context.repo
    # A signing job has no plans of its own, and may have no checkout.
    if not repo.has_work_tree or (context.policy.require_plans and repo.config("delegationAudit.witnessKey")):
        outcome, saved = Outcome(context.policy), list[Saved]()
    else:
        outcome, _, saved = checkpoint_plans(context, CheckpointOptions(with_head=True))
    if outcome.exit_code():
        return Publication(remote, outcome, saved, [], [], [], [])
    published = share.publish(repo, context.auditor, remote)
    outcome.merge(published.secrets)
    sent = [checkpoint.ref for checkpoint in published.sent]
    return Publication(remote, outcome, saved, [], sent, published.held, published.refusal)


def fetch(repo: Repo, named: str | None, accept_rewritten: bool = False) -> Fetched:
    """Fetches every record, and adds new signatures to the plans on disk."""
    remote = named_or_default_remote(repo, named)
    refs, set_aside = fetch_accepting_rewritten(repo, remote) if accept_rewritten else (fetch_all(repo, remote), [])
    context = Context(repo, choice.or_defaults(lambda: choice.of_repository(repo)))
    return Fetched(remote, refs, take_signatures(repo, context.auditor, remote), set_aside)
