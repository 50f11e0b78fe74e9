"""`checkpoint`: storing each ignored plan that passes its check."""

from delegation_audit.actions.check.ignored import Checkpointed, CheckpointOptions, check_and_checkpoint
from delegation_audit.actions.context import Context, with_stored_cache
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.worktree_index import WorktreeIndex, open_worktree
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import note_checkout


def checkpoint(repo: Repo, given: Policy | None, adopt: bool) -> Checkpointed:
    with with_stored_cache(repo, choice.on_disk(repo.top, given)) as context:
        return checkpoint_plans(context, CheckpointOptions(adopt=adopt))


def checkpoint_plans(context: Context, options: CheckpointOptions) -> Checkpointed:
    """Checks and checkpoints the ignored plans of a checkout. In a delegate's worktree, it takes the parent's."""
    repo, worktrees = context.repo, context.worktrees
    note_checkout(repo)
    if worktrees.delegates_here:
        outcome = Outcome(context.policy)
        delegate = worktrees.delegates_here[0].describe()
        outcome.notes.append(f"this is the work of {delegate}, so no plan here is checkpointed")
        outcome.notes += checkpoint_parents(worktrees)
        return Checkpointed(outcome, [], [])
    checkout = read_checkout(repo, context.policy, note_ids=True)
    done = check_and_checkpoint(repo, worktrees, checkout.untracked, options=options)
    done.outcome.add(checkout.odd)
    if checkout.tracked:
        done.outcome.notes.append(f"{count(len(checkout.tracked), 'tracked plan')} left to your commits")
    done.outcome.require_plans(bool(checkout.places))
    return done


def checkpoint_parents(worktrees: WorktreeIndex) -> list[str]:
    """Checkpoints the plans of the parents whose delegates work here, and returns notes on their errors.

    That is done in the parent's checkout, since a checkpoint vouches for the HEAD of the checkout that it is made in.
    The errors are only notes, since a delegate does not answer for its parent's plans.
    """
    homes = {
        home.path
        for home in map(worktrees.home_of, worktrees.delegates_here)
        if home and worktrees.repo and home.path != worktrees.repo.top
    }
    notes = []
    for parent in filter(None, map(open_worktree, homes)):
        plans = read_checkout(parent, worktrees.auditor.policy, note_ids=True).untracked
        parents_worktrees = WorktreeIndex(parent, worktrees.auditor)
        checkpointed = check_and_checkpoint(parent, parents_worktrees, plans, options=CheckpointOptions(with_head=True))
        if checkpointed.outcome.errors:
            notes.append("a plan of the parent's has errors, so its last checkpoint stands")
    return notes
