"""Checkpointing from a delegate's worktree."""

from delegation_audit.compare.ignored import Keeping, guard
from delegation_audit.ownership.site import Site, open_worktree
from delegation_audit.plans.find import read_checkout


def checkpoint_parents(site: Site) -> list[str]:
    """In the parent's checkout, never the delegate's: a checkpoint vouches for the HEAD of the one that it is made in.

    Returns notes, since a delegate does not answer for its parent's plans.
    """
    homes = {
        home.path
        for home in map(site.home_of, site.delegates_here)
        if home and site.repo and home.path != site.repo.top
    }
    notes = []
    for parent in filter(None, map(open_worktree, homes)):
        plans = read_checkout(parent, site.auditor.policy, note_ids=True).untracked
        if guard(parent, Site(parent, site.auditor), plans, how=Keeping(with_head=True)).outcome.errors:
            notes.append("a plan of the parent's has errors, so its last checkpoint stands")
    return notes
