"""An account in brief: on whose word, and on which checks, a change rests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust.decide import Account, why_not_counted
from delegation_audit.trust.evidence import Witnessed
from delegation_audit.trust.formats.statement import SIGNED_OFF, Result
from delegation_audit.trust.require import TO_RUN, Delivery, Way
from delegation_audit.trust.reviews import under_review
from delegation_audit.trust.runs import seen_by


class TaskBasis(NamedTuple):
    """One task of an accepted change: who approved it, and who saw its checks pass."""

    plan: str
    root: str
    task: str
    title: str
    contract_id: str
    approver: str | None
    approved_at: str | None
    checks: list[str]  # that a witness saw pass
    signed_off: list[str]  # the criteria that a person signed for instead
    witness: str | None  # who signed for the checks. None if there are none, or the statement is unsigned
    reopened: bool = False  # it had landed before, and a person let it land again

    @property
    def name(self) -> str:
        return f"{self.plan}/{self.task}"

    @property
    def is_unsigned(self) -> bool:
        return bool(self.checks) and self.witness is None


class Basis(NamedTuple):
    """The tasks, people and checks that a change rests on."""

    tasks: Sequence[TaskBasis] = ()
    committers: Sequence[str] = ()  # who signed commits
    approvers: Sequence[str] = ()  # who signed the change itself
    paths: Mapping[str, int] = {}  # how many rest on each way, by its name in lower case
    checks: Sequence[str] = ()  # the policy's, if a witness saw them pass
    witness: str | None = None  # who signed for those
    despite_checks: Sequence[str] = ()  # who signed the whole change whatever its checks did

    @property
    def is_unsigned(self) -> bool:
        """Whether some check passed only by a statement that nobody signed."""
        return any(task.is_unsigned for task in self.tasks) or (bool(self.checks) and self.witness is None)


def basis_of(account: Account, policy: Policy) -> Basis:
    """Sums an account up by task and by person."""
    requirement, ways, statements = account.requirement, account.ways, account.requirement.change.statements
    counted = [said for said in statements or () if not why_not_counted(said.statement, requirement.change, policy)]
    tasks = [
        _task(account, standing.delivery, counted) for standing in account.standings if not standing.as_submitted.gap
    ]
    reviewed = {path for review in policy.reviews for path in under_review(review, ways, requirement.change.kinds)}
    committers = {
        by for path, by in requirement.committers.items() if ways.get(path) is Way.COMMITTER or path in reviewed
    }
    approvers = {approval.by for approval in requirement.signed}
    paths = Counter(way.name.lower() for way in ways.values())
    checks, witness = _passed(requirement.policy_checks, account, counted)
    return Basis(tasks, sorted(committers), sorted(approvers), dict(paths), checks, witness, requirement.despite_checks)


def _passed(
    criteria: Sequence[Result], account: Account, statements: Sequence[Witnessed]
) -> tuple[list[str], str | None]:
    """The commands of some criteria, if a statement saw them all pass, and the witness who signed for that."""
    wanted = [result for result in criteria if result.outcome == TO_RUN]
    passing = [said for said in statements if not seen_by([said.statement], wanted, account.requirement).gap]
    if not wanted or not passing:
        return [], None
    return list(dict.fromkeys(result.check for result in wanted)), next((said.by for said in passing if said.by), None)


def _task(account: Account, delivery: Delivery, statements: Sequence[Witnessed]) -> TaskBasis:
    plan, newest = delivery.grant.plan, delivery.grant.newest
    checks, witness = _passed(delivery.criteria, account, statements)
    return TaskBasis(
        plan=plan.name,
        root=plan.root,
        task=delivery.task.id,
        title=delivery.task.title,
        contract_id=delivery.contract.id,
        approver=newest.by if newest else None,
        approved_at=newest.approval.when if newest else None,
        checks=checks,
        signed_off=[result.criterion for result in delivery.criteria if result.outcome == SIGNED_OFF],
        witness=witness,
        reopened=delivery.task.id in delivery.grant.reopened,
    )
