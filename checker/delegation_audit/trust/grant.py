"""Grant: what a plan's approvals open on one ref.

- For each ref, the newest approval replaces the earlier ones, whoever signed it. So neither removing a key nor a wrong
  clock brings an earlier, wider one back.
- It counts only where its base is an ancestor of the old tip, and only for `approval_days`.
- A task that it opens is spent once the ref has gained a submission of it.
"""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum, auto
from graphlib import TopologicalSorter
from typing import NamedTuple

from delegation_audit.journal.records.approval import Approval, Opening
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.documents import seconds_of
from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust.evidence import ApprovalFile, Change, History, Plan
from delegation_audit.trust.formats.submission import TaskKey

DAY = 86400
_CLOCKS_DIFFER = DAY  # enough for a clock that is set to local time


class Gap(IntEnum):
    """Why a task does not account for a path in its surface. The lower, the nearer it comes."""

    NONE = 0
    EARLIER_TESTS = auto()
    FAILED = auto()
    UNWITNESSED = auto()
    NOT_SUBMITTED = auto()
    NOT_RUNNABLE = auto()
    PREREQUISITE = auto()
    UNCHECKED = auto()
    SIGNOFF = auto()
    INCOMPLETE = auto()
    EXPIRED = auto()
    POSTDATED = auto()
    NOT_ALLOWED = auto()
    LANDED = auto()
    NOT_OPENED = auto()
    WITHDRAWN = auto()
    UNLISTED = auto()
    MOVED = auto()
    OTHER_HISTORY = auto()
    OTHER_REF = auto()
    FORMAT_1 = auto()
    UNSIGNED = auto()

    @property
    def is_open_and_complete(self) -> bool:
        return self < Gap.INCOMPLETE


class Grant(NamedTuple):
    """The tasks that a plan's newest approval opens on one ref, and those that are spent."""

    plan: Plan
    contract: Contract  # the approved revision; with none, the latest
    closed: Gap  # why nothing is open, or NONE
    tasks: Collection[str] = ()
    landed: Mapping[str, str] = {}  # the commit of each spent task
    newest: ApprovalFile | None = None
    reopened: Collection[str] = ()  # the open tasks that had landed under an earlier approval

    @property
    def tests_may_change(self) -> bool:
        return self.newest is not None and self.newest.approval.tests_may_change

    @property
    def is_complete(self) -> bool:
        """Whether every task of the approved revision is complete, or has landed."""
        tasks, progress = self.contract.tasks, self.plan.progress
        return all(task in self.landed or progress[self.contract.id, task].complete for task in tasks)

    def prerequisites(self, task: str) -> list[str]:
        """The tasks that one needs, directly or through others, and that have not landed."""
        needed = [task]
        for name in needed:
            needed += [other for other in self.contract.tasks[name].prerequisites if other not in needed]
        return [name for name in needed[1:] if name not in self.landed]

    def gap(self, task: str) -> Gap:
        """Why a task is not open on this ref, or NONE if it is open and unspent."""
        if task in self.landed:
            return Gap.LANDED
        if self.closed:
            return self.closed
        if task not in self.contract.tasks:
            return Gap.UNSIGNED
        return Gap.NONE if task in self.tasks else Gap.NOT_OPENED


def grant_for(change: Change, plan: Plan, policy: Policy, now: float) -> Grant:
    """What a plan grants for a change."""
    if not change.is_protected:
        return unprotected_grant(plan, plan.approved)
    return grant(plan, change.update.ref, change.history, policy.approval_days, now)


def grant(plan: Plan, ref: str, history: History, approval_days: int, now: float) -> Grant:
    """What a plan's newest approval opens on a protected ref, and what has been spent since."""
    newest = newest_approval(plan.approvals, ref)
    opening = newest.approval.opening(ref) if newest else None
    if newest is None or opening is None:
        return Grant(plan, plan.latest, _why_unapproved(plan))
    approval = newest.approval
    contract = plan.contracts.get(approval.contract_id)
    if newest.by is None or contract is None:
        return Grant(plan, plan.latest, Gap.UNLISTED, newest=newest)
    if approval.root != plan.root:
        return Grant(plan, contract, Gap.MOVED, newest=newest)
    if opening.base not in history:
        return Grant(plan, contract, Gap.OTHER_HISTORY, newest=newest)
    landed = dict(opening.landed) | landed_tasks(plan, history[opening.base].landed)
    closed = Gap.WITHDRAWN if approval.withdraws else lapse(approval.signed_at, approval_days, now)
    before = [history[base].landed for base in bases_of(plan, ref) if base in history]
    reopened = {task for earlier in before for task in landed_tasks(plan, earlier)} - landed.keys()
    return Grant(plan, contract, closed, opening.tasks, landed, newest, reopened)


def bases_of(plan: Plan, ref: str) -> set[str]:
    """The tips of a ref on which the plan has been approved."""
    return {opening.base for file in plan.approvals if (opening := file.approval.opening(ref))}


def unprotected_grant(plan: Plan, contract: Contract | None) -> Grant:
    """What a plan grants where no ref is protected.

    Where no ref is protected nothing is spent, so every task of the approved revision is open.
    """
    if contract is None:
        return Grant(plan, plan.latest, Gap.UNSIGNED)
    signed = [file for file in plan.approvals if file.by and not file.approval.signoff]
    newest = max(signed, key=lambda file: (file.approval.signed_at, file.approval.withdraws), default=None)
    closed = Gap.WITHDRAWN if newest and newest.approval.withdraws else Gap.NONE
    return Grant(plan, contract, closed, contract.tasks.keys(), newest=newest)


def landed_tasks(plan: Plan, landed: Mapping[TaskKey, str]) -> dict[str, str]:
    """Of the tasks that have landed, this plan's, each with its commit."""
    return {key.task: commit for key, commit in landed.items() if (key.root, key.plan) == (plan.root, plan.name)}


def lapse(signed_at: str, approval_days: int, now: float) -> Gap:
    """Why a signature of that time does not count now, or NONE if it does.

    One that is dated ahead would outlast approval_days.
    """
    seconds = seconds_of(signed_at)
    if seconds > now + _CLOCKS_DIFFER:
        return Gap.POSTDATED
    return Gap.EXPIRED if seconds < now - approval_days * DAY else Gap.NONE


def newest_approval(approvals: Iterable[ApprovalFile], ref: str) -> ApprovalFile | None:
    """The latest approval for a ref, by the time of signing. One always comes after those that it says it replaces."""
    # A file that repeats an approval with another signature must not hide it.
    listed_last = sorted(approvals, key=lambda file: file.by is not None)
    by_id = {file.approval.id: file for file in listed_last if file.approval.opening(ref)}
    replaced = {name: by_id.keys() & _replaced(file.approval, ref) for name, file in by_id.items()}
    rank: dict[str, tuple[str, int]] = {}
    for name in TopologicalSorter(replaced).static_order():
        after = [(rank[earlier][0], rank[earlier][1] + 1) for earlier in replaced[name]]
        rank[name] = max([(by_id[name].approval.signed_at, 0), *after])

    def order(name: str) -> tuple[tuple[str, int], bool, str, str]:
        approval = by_id[name].approval
        return rank[name], approval.withdraws, approval.signed_at, name

    return by_id[max(by_id, key=order)] if by_id else None


def _replaced(approval: Approval, ref: str) -> tuple[str, ...]:
    opening = approval.opening(ref)
    return opening.replaces if opening else ()


def _why_unapproved(plan: Plan) -> Gap:
    """Why a plan has no approval for the ref."""
    signed = [file.approval for file in plan.approvals if file.by and not file.approval.signoff]
    if any(approval.version > 1 and not approval.withdraws for approval in signed):
        return Gap.OTHER_REF
    return Gap.FORMAT_1 if any(approval.version == 1 for approval in signed) else Gap.UNSIGNED


def open_on(
    plan: Plan,
    contract: Contract,
    ref: str,
    base: str,
    landed: Mapping[TaskKey, str],
    ever_complete: Collection[str],
    reopen: Collection[str],
) -> Opening:
    """What a new approval opens on a ref. `landed` is of the ref's whole history up to the base."""
    closed = {task: commit for task, commit in landed_tasks(plan, landed).items() if task not in reopen}
    unsure = set(may_have_landed(plan, ref, ever_complete)).difference(reopen)
    tasks = tuple(task for task in contract.tasks if task not in closed and task not in unsure)
    earlier = [file.approval for file in plan.approvals if file.approval.opening(ref)]
    replaced = {name for approval in earlier for name in _replaced(approval, ref)}
    return Opening(ref, base, tasks, closed, tuple(sorted({approval.id for approval in earlier} - replaced)))


def may_have_landed(plan: Plan, ref: str, ever_complete: Collection[str]) -> list[str]:
    """The tasks that may have landed with no submission, under an approval of format 1.

    One that a later approval opened has not.
    """
    if not any(file.approval.version == 1 and not file.approval.signoff for file in plan.approvals):
        return []
    openings = (file.approval.opening(ref) for file in plan.approvals if file.by)
    opened = {task for opening in openings if opening for task in opening.tasks}
    return [task for task in ever_complete if task not in opened]
