"""The revision in whose words a sign-off is shown, and for which it is signed.

The event cites a revision, but an agent writes both. What the sign-off closes is the criterion that a person approved.
"""

from collections.abc import Collection

from delegation_audit.errors import Refused
from delegation_audit.journal.records.contract import Contract
from delegation_audit.trust.evidence import Plan
from delegation_audit.trust.grant import newest_approval


def in_force(plan: Plan, refs: Collection[str]) -> list[Contract]:
    """The approved revision of each of those refs. If none has one, the latest that is signed, if any is."""
    newest = [file for ref in refs if (file := newest_approval(plan.approvals, ref)) and not file.approval.withdraws]
    if ids := [file.approval.contract_id for file in newest if file.by and file.approval.contract_id in plan.contracts]:
        return [plan.contracts[contract_id] for contract_id in dict.fromkeys(ids)]
    signed = {file.contract_id for file, by in plan.approvals if by and not file.signoff and not file.withdraws}
    revisions = [contract for contract in plan.contracts.values() if contract.id in signed]
    return sorted(revisions, key=lambda contract: contract.revision)[-1:]


def wording(contract: Contract, task: str, criterion: str) -> str | None:
    """What a criterion says in a revision. None unless the task has it there."""
    has_it = task in contract.tasks and criterion in contract.tasks[task].criteria
    return contract.statements[criterion] if has_it else None


def one_wording(contracts: list[Contract], task: str, criterion: str) -> Contract:
    """The latest of the revisions. Raises Refused unless all have the criterion, in the same words."""
    for contract in contracts:
        if wording(contract, task, criterion) is None:
            raise Refused(
                f"nothing was signed: in revision {contract.revision}, {task} has no criterion {criterion}. "
                "If a later revision adds it, approve that first"
            )
    if len({wording(contract, task, criterion) for contract in contracts}) > 1:
        raise Refused(f"nothing was signed: those refs' approvals word {criterion} differently, so give one --ref")
    return max(contracts, key=lambda contract: contract.revision)
