"""The delegates' commits in a push, against the record of each delegation."""

from collections.abc import Iterator, Sequence

from delegation_audit.actions.ownership.made import check_commits
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.rules.commits import not_completed
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.pushes import Push
from delegation_audit.store.worktree_index import branch_delegation
from delegation_audit.system.git.repo import Commit


def _delegation_index(push: Push, auditor: Auditor) -> DelegationIndex:
    tips = [*push.destination.branches, *(move.new.id for move in push.moves)]
    return DelegationIndex(push.refs, auditor, tips, push.destination.plans_on_disk())


def check_delegates(
    push: Push, auditor: Auditor, commits: list[Commit], parents_tips: Sequence[str]
) -> tuple[list[Finding], list[Checkpoint]]:
    """Holds each delegate's commits to its delegation. Returns the findings, and the checkpoints that were consulted.

    A commit that `parents_tips` reach is no delegate's.
    """
    branches = {}
    for move in push.moves:
        if name := branch_delegation(move.ref):
            branches[name] = move.new.id
    if not branches and not any(commit.delegations for commit in commits):
        return [], []
    delegations = _delegation_index(push, auditor)
    return check_commits(delegations, commits, branches, [*push.had, *parents_tips]), delegations.consulted


def check_unfinished(push: Push, auditor: Auditor) -> Iterator[Finding]:
    """A finding for each delegation that ended uncompleted, and whose commits reach a default or protected ref.

    It does not matter whether another branch had those commits before.
    """
    default = push.destination.default
    landing: dict[str, str] = {}
    for ref, old, new in push.moves:
        if ref == default.ref or auditor.policy.protects(ref):
            start = old.id if old else default.tip
            commits = push.repo.commits([new.id, f"^{start}"] if start else [new.id])
            landing |= {name: commit.id for commit in commits for name in commit.delegations}
    if not landing:
        return
    delegations = _delegation_index(push, auditor)
    for name, commit_id in landing.items():
        for recorded in delegations.find(name):
            if finding := not_completed(recorded):
                yield finding._replace(commit=commit_id)
