"""The delegates' commits in a push, against the record of each delegation."""

from collections.abc import Iterator

from delegation_audit.checkpoints.store import Checkpoint
from delegation_audit.compare.moves import Push
from delegation_audit.git.repo import Commit
from delegation_audit.model.finding import Finding
from delegation_audit.ownership.made import check_commits
from delegation_audit.ownership.register import Register
from delegation_audit.ownership.site import branch_delegation
from delegation_audit.plans.auditor import Auditor
from delegation_audit.rules.commits import not_completed


def _register(push: Push, auditor: Auditor) -> Register:
    tips = [*push.known.branches, *(move.new.id for move in push.moves)]
    return Register(push.repo, auditor, tips, push.published(), push.known.live())


def check_delegates(push: Push, auditor: Auditor, commits: list[Commit]) -> tuple[list[Finding], list[Checkpoint]]:
    """The findings, and the checkpoints that the commits were held to."""
    branches = {name: move.new.id for move in push.moves if (name := branch_delegation(move.ref))}
    if not branches and not any(commit.delegations for commit in commits):
        return [], []
    heads = (move for move in push.moves if move.ref.startswith("refs/heads/") and move.ref != push.known.proposed)
    others = [*push.had, *push.known.parents, *(move.new.id for move in heads if not branch_delegation(move.ref))]
    register = _register(push, auditor)
    return check_commits(register, commits, branches, others), register.consulted


def check_unfinished(push: Push, auditor: Auditor) -> Iterator[Finding]:
    """Of the commits that reach the default branch or a protected ref, whether or not another branch had them."""
    protect, known, landing = auditor.policy.protect, push.known, dict[str, str]()
    for ref, old, new in push.moves:
        if ref == known.default_ref or (protect and protect.covers(ref)):
            had = [f"^{tip}" for tip in [old.id if old else known.trunk] if tip]
            landing |= {name: one.id for one in push.repo.commits([new.id, *had]) for name in one.delegations}
    if landing:
        register = _register(push, auditor)
        for name, commit in landing.items():
            yield from (one._replace(commit=commit) for one in filter(None, map(not_completed, register.find(name))))
