"""Clashes between open delegations: across plans, and by where each worktree really is."""

import os
from collections.abc import Sequence

from delegation_audit.journal.engine.grading import grade, severities
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.rules import ownership
from delegation_audit.journal.rules.commits import Recorded, writers
from delegation_audit.journal.rules.ownership import Clash, Holder
from delegation_audit.store.plans.auditor import Assessment
from delegation_audit.store.worktree_index import WorktreeIndex, branch_delegation, open_worktree


def clashes(worktrees: WorktreeIndex, replays: list[Replay]) -> list[Clash]:
    """The clashes among the open writing delegations of these plans, with each worktree taken where it really is."""
    holders = []
    undedicated = []
    for recorded in writers(replays):
        holder = ownership.holder_of(*recorded)
        if path := worktrees.location(recorded):
            worktree = worktrees.worktree_of(recorded)
            holder = holder._replace(worktree=("", worktree.path if worktree else path))
            if not worktree and (problem := _not_dedicated(worktrees, recorded, path)):
                undedicated.append(ownership.not_dedicated(holder, problem))
        holders.append(holder)
    return undedicated + list(ownership.clashes(holders))


def _not_dedicated(worktrees: WorktreeIndex, recorded: Recorded, path: str) -> str | None:
    """Why a path that is no linked worktree of the delegate's own cannot serve as one, or None if it can or may yet."""
    around, place = worktrees.worktree_at(path), recorded.replay.place
    if around and around.linked and branch_delegation(around.branch) == recorded.name:
        return None  # the delegate's own copy of a tracked plan
    if is_inside(worktrees.root_of(place), path):
        is_copy = worktrees.is_linked and any(other.name == place.name for other in worktrees.places_elsewhere)
        return None if is_copy else "is the parent's own checkout"
    # `git worktree add` takes an empty folder, so that is one not made yet.
    if not worktrees.all or not os.path.exists(path) or (os.path.isdir(path) and not os.listdir(path)):
        return None
    if _is_another_clones(worktrees, recorded, path):
        return None
    return "exists, and is no linked worktree of this repository"


def _is_another_clones(worktrees: WorktreeIndex, recorded: Recorded, path: str) -> bool:
    """Whether a path is in a linked worktree of another clone that has this plan, and may have launched from it."""
    while not os.path.lexists(f"{path}/.git") and path != "/":
        path = os.path.dirname(path)
    repo, place = open_worktree(path), recorded.replay.place
    if repo is None or not repo.is_linked or (worktrees.repo and repo.common_dir == worktrees.repo.common_dir):
        return False
    theirs = WorktreeIndex(repo, worktrees.auditor).places_elsewhere
    return any(other.name == place.name and plan_id(other) == plan_id(place) for other in theirs)


def with_clashes(
    worktrees: WorktreeIndex, assessed: list[Assessment], beside: Sequence[Replay] = (), everything: bool = False
) -> list[Assessment]:
    """The assessments, each with the findings for the clashes that its plan answers for.

    A clash is old if a baseline has each of its launches. The plans `beside` have no launch that is new.
    """
    by_replay = {plan.replay: plan for plan in assessed}
    policy = worktrees.auditor.policy
    if not writers(by_replay):
        return assessed
    blamed: dict[Replay, list[Clash]] = {}

    def is_new(holder: Holder) -> bool:
        plan = by_replay.get(holder.replay)
        return plan is not None and (everything or holder.delegation.ordinal > plan.recorded)

    for clash in clashes(worktrees, worktrees.live([*by_replay, *beside])):
        ours = [holder for holder in clash.holders if is_new(holder)]
        if not ours:
            ours = [holder for holder in clash.holders if holder.replay in by_replay]
        if ours:
            blamed.setdefault(ours[0].replay, []).append(clash)
    for replay, plan_clashes in blamed.items():
        plan = by_replay[replay]
        own = {finding.fingerprint for finding in plan.audit.findings if finding.severity == ERROR}
        old = severities((clash.finding for clash in plan_clashes if not any(map(is_new, clash.holders))), policy)
        more = grade((clash.finding for clash in plan_clashes if clash.finding.fingerprint not in own), policy, old)
        by_replay[replay] = plan._replace(graded=plan.graded.plus(more))
    return list(by_replay.values())
