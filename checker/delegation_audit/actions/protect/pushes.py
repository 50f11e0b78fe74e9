"""The updates of protected refs in a push."""

from collections.abc import Mapping

from delegation_audit.actions.check.moves import Push
from delegation_audit.actions.context import Context
from delegation_audit.actions.protect.judge import Judge
from delegation_audit.actions.protect.refs import judge_push
from delegation_audit.actions.protect.sources import EvidenceSources
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.trust.shadows import is_fixed_tag


def check_protected_refs(
    context: Context, push: Push, governing: Mapping[str, Policy], existing: Mapping[str, str], outcome: Outcome
) -> list[Judge]:
    """Adds to the outcome, and returns the judge of each update.

    `governing` has the policy of each protected ref, and `existing` the tips of the receiving side's refs.
    """
    destination, judges = push.destination, []
    sources = EvidenceSources(push.refs, destination.plans_on_disk, destination.default.tip)
    for ref, old, new in push.updates:
        # Git deletes a ref whatever old value the client states, even none.
        if ref not in governing or (old == new and new is not None):
            continue
        policy = governing[ref]
        protected_tips = [tip for name, tip in existing.items() if policy.protects(name)]
        findings, judge = judge_push(context.under(policy), sources, ref, old, new, protected_tips)
        if judge is None and (old or not new) and policy.protect and is_fixed_tag(ref, policy.protect):
            continue  # the rule for tags speaks for one that is rewound or deleted, so that one waiver does
        under_its_policy = Outcome(policy)
        under_its_policy.add(findings, new)
        outcome.merge(under_its_policy)
        if judge:
            judges.append(judge)
    return judges
