"""Judging a branch in a clone, as the server would once it is pushed."""

from functools import partial

from delegation_audit.actions.context import Context
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.judge import Judgement, judge_branch
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.refs import RefView
from delegation_audit.system.git.repo import Commit
from delegation_audit.trust.formats.statement import Statement


def sources_in_clone(context: Context, ref: str | None, vouched: list[Statement] | None = None) -> EvidenceSources:
    """Where a clone looks for evidence. For a protected ref, a tracked plan counts only as it is committed."""
    default = default_branch_seen_from(context.repo)
    default_tip = default.tip if default and ref and default.ref != ref else None
    on_disk = partial(context.plans_on_disk, tracked=ref is None)
    return EvidenceSources(RefView.of_clone(context.repo), on_disk, default_tip, vouched)


def judge_in_clone(
    context: Context, ref: str | None, target: Commit, branch: Commit, vouched: list[Statement] | None = None
) -> Judgement | None:
    """`judge_branch` with all that the clone has. `vouched` are unsigned statements that the user trusts."""
    return judge_branch(context.auditor, sources_in_clone(context, ref, vouched), ref, target, branch)


def judge_unprotected(
    context: Context, target: Commit, branch: Commit, vouched: list[Statement] | None = None
) -> Judgement:
    """Which tasks a branch's paths belong to, where no protected ref is concerned."""
    judgement = judge_in_clone(context, None, target, branch, vouched)
    assert judgement is not None  # only a protected ref needs a clean merge
    return judgement
