"""Checkpointing from a delegate's worktree."""

from delegation_audit.actions.check.ignored import CheckpointOptions, check_and_checkpoint
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.worktree_index import WorktreeIndex, open_worktree


def checkpoint_parents(worktrees: WorktreeIndex) -> list[str]:
    """In the parent's checkout, never the delegate's: a checkpoint vouches for the HEAD of the one that it is made in.

    Returns notes, since a delegate does not answer for its parent's plans.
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
