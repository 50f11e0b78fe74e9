"""The updates of our own refs in a push: each moves forward, and holds what its name says."""

from delegation_audit.actions.check.moves import Push
from delegation_audit.actions.context import Context
from delegation_audit.store import signed_changes, statements
from delegation_audit.store.checkpoints import verify
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.refs import CHANGES, PLANS, STATEMENTS


def check_record_refs(context: Context, push: Push, outcome: Outcome) -> None:
    repo, auditor = context.repo, context.auditor
    for ref, old, new in push.updates:
        if ref.startswith(PLANS.local):
            outcome.merge(verify.check_move(repo, auditor, ref, old, new))
        elif ref.startswith(STATEMENTS.local):
            outcome.add(statements.check_move(repo, ref, old, new, context.policy.witnesses, auditor.verify))
        elif ref.startswith(CHANGES.local):
            outcome.add(signed_changes.check_move(repo, ref, old, new, context.policy, auditor.verify))
