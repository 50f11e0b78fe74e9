"""The delegates' commits in a push, against the record of each delegation."""

from collections.abc import Iterator

from delegation_audit.actions.check.moves import Push
from delegation_audit.actions.ownership.made import check_commits
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.rules.commits import not_completed
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.worktree_index import branch_delegation
from delegation_audit.system.git.repo import Commit


def _register(push: Push, auditor: Auditor) -> DelegationIndex:
    tips = [*push.known.branches, *(move.new.id for move in push.moves)]
    return DelegationIndex(push.repo, auditor, tips, push.published(), push.known.live())


def check_delegates(push: Push, auditor: Auditor, commits: list[Commit]) -> tuple[list[Finding], list[Checkpoint]]:
    """The findings, and the checkpoints that the commits were held to."""
    branches = {name: move.new.id for move in push.moves if (name := branch_delegation(move.ref))}
    if not branches and not any(commit.delegations for commit in commits):
        return [], []
    heads = (move for move in push.moves if move.ref.startswith("refs/heads/") and move.ref != push.known.proposed)
    others = [*push.had, *push.known.parents, *(move.new.id for move in heads if not branch_delegation(move.ref))]
    delegations = _register(push, auditor)
    return check_commits(delegations, commits, branches, others), delegations.consulted


def check_unfinished(push: Push, auditor: Auditor) -> Iterator[Finding]:
    """Of the commits that reach the default branch or a protected ref, whether or not another branch had them."""
    protect, known, landing = auditor.policy.protect, push.known, dict[str, str]()
    for ref, old, new in push.moves:
        if ref == known.default_ref or (protect and protect.covers(ref)):
            had = [f"^{tip}" for tip in [old.id if old else known.trunk] if tip]
            landing |= {name: one.id for one in push.repo.commits([new.id, *had]) for name in one.delegations}
    if landing:
        delegations = _register(push, auditor)
        for name, commit in landing.items():
            yield from (one._replace(commit=commit) for one in filter(None, map(not_completed, delegations.find(name))))
