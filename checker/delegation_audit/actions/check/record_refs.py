"""The updates of our own refs in a push: each moves forward, and holds what its name says."""

from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.pushes import Push
from delegation_audit.store.refs import CHANGES, PLANS, STATEMENTS


def check_record_refs(auditor: Auditor, push: Push, outcome: Outcome) -> None:
    """Adds the findings to the outcome. Most pushes bring no record, so the code for each kind is imported late."""
    for ref, old, new in push.updates:
        if ref.startswith(PLANS.local):
            from delegation_audit.store.checkpoints import verify

            outcome.merge(verify.check_move(push.repo, auditor, ref, old, new))
        elif ref.startswith(STATEMENTS.local):
            from delegation_audit.protect.records import statements

            outcome.add(statements.check_move(push.repo, ref, old, new, auditor.policy, auditor.verify))
        elif ref.startswith(CHANGES.local):
            from delegation_audit.protect.records import signed_changes

            outcome.add(signed_changes.check_move(push.repo, ref, old, new, auditor.policy, auditor.verify))
