"""Require: what each path of a change can rest on, and the checks that must pass for that.

- A person answers for a path by signed commits or a signed change. The policy takes a committer.
- A signed change accounts for no submission, so its tasks' checks still have to pass, unless it is `despite_checks`.
- The policy itself accounts for `open_paths`, for records in a plan's folder, and for deleting a submission.
- Anything else takes a task that a submission of this change names. A control file never rests on one.
- A change that rests on a task or on a signed change has to pass the policy's own checks too.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.contract import Contract, Task
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.trust import people
from delegation_audit.trust.evidence import Change, ChangeApproval, PathKinds, Submitted, Update
from delegation_audit.trust.formats.statement import (
    NOT_ALLOWED,
    NOT_RUN,
    POLICY,
    SIGNED_OFF,
    UNSIGNED,
    ContractRef,
    Result,
)
from delegation_audit.trust.formats.submission import FOLDER
from delegation_audit.trust.grant import Gap, Grant, grant_for, lapse

TO_RUN = ""  # in place of an outcome


class Way(Enum):
    """What a changed path can rest on."""

    TASK = "task"
    SHARED = "shared_paths"
    COMMITTER = "committer"
    APPROVER = "approver"
    OPEN = "open_paths"
    RECORDS = "a plan's own folder"
    SUBMISSION = "the folder of submissions"


class TaskPaths(NamedTuple):
    """The changed paths that a task's contract bears on."""

    own: list[str]  # in its surface, and in allowed_paths
    not_allowed: list[str]  # in its surface alone
    shared: list[str]  # in shared_paths and in allowed_paths, which go along with its own


class Delivery(NamedTuple):
    """One task that a submission names."""

    grant: Grant
    contract: Contract
    task: Task
    submission: str | None  # its path
    gap: Gap
    paths: list[str]  # these three are as in `TaskPaths`
    not_allowed: list[str]
    shared: list[str]
    criteria: list[Result]  # each is settled already, or its outcome is TO_RUN
    is_shown: bool = False  # a person has signed a change with its submission

    @property
    def name(self) -> str:
        return f"{self.grant.plan.name}/{self.task.id}"

    @property
    def is_checked(self) -> bool:
        """Whether the task has criteria, and a witness or a sign-off can answer for each."""
        return bool(self.criteria) and all(result.outcome != NOT_RUN for result in self.criteria)


class Requirement(NamedTuple):
    """What each path of a change can rest on, before any witness's statement is read."""

    change: Change
    paths: list[str]  # that need an account: those that change, and the disturbed ones
    disturbed: Mapping[str, str]  # see `people.Committed`
    by_policy: Mapping[str, Way]
    committers: Mapping[str, str]
    approvers: Mapping[str, str]
    signed: Sequence[ChangeApproval]  # the signed changes that count
    deliveries: list[Delivery]
    invalid: Mapping[str, str]  # what is wrong with each file among the submissions
    policy_checks: Sequence[Result] = ()  # none unless the change has to pass them

    def has_person(self, path: str | None) -> bool:
        return path in self.committers or path in self.approvers

    @property
    def despite_checks(self) -> list[str]:
        """The approvers who have signed the whole change whatever its checks do."""
        return sorted({approval.by for approval in self.signed if approval.signed.despite_checks})

    @property
    def tests_signed(self) -> set[str]:
        """The files that the plans' earlier tasks altered, and that a person has since let stand."""
        return {path for approval in self.signed for path in approval.signed.earlier_tests}

    @property
    def grants(self) -> list[Grant]:
        """What the plan of each submission grants."""
        return list({delivery.submission: delivery.grant for delivery in self.deliveries}.values())

    @property
    def for_tasks(self) -> list[str]:
        """The paths that only a task is left to account for."""
        kinds = self.change.kinds
        unsettled = (path for path in self.paths if path not in self.by_policy and not self.has_person(path))
        return [path for path in unsettled if _is_open_to_tasks(path, kinds)]

    @property
    def due(self) -> list[Delivery]:
        """The tasks whose checks have to pass. A person's own submission needs none, if no path rests on it."""
        unsettled = set(self.for_tasks)
        are_commits_whole = all(path in self.by_policy or path in self.approvers for path in self.disturbed)

        def is_needless(delivery: Delivery) -> bool:
            is_persons = self.has_person(delivery.submission) and are_commits_whole
            return is_persons and unsettled.isdisjoint(delivery.paths + delivery.shared)

        return [
            delivery
            for delivery in self.deliveries
            if delivery.gap in (Gap.NONE, Gap.SIGNOFF) and not is_needless(delivery)
        ]

    @property
    def checks(self) -> list[tuple[str, str]]:
        """The root and the command of each check that has to pass."""
        criteria = [*(result for delivery in self.due for result in delivery.criteria), *self.policy_checks]
        return list(
            dict.fromkeys((result.contract.root, result.check) for result in criteria if result.outcome == TO_RUN)
        )

    @property
    def work(self) -> list[str]:
        """The changed paths that are neither a plan's records nor submissions."""
        records = self.change.kinds.records
        return [path for path in self.change.update.changes if path not in records and not is_among_submissions(path)]

    @property
    def without_leave(self) -> set[str]:
        """The changed paths that a second run may put back: those that no person has signed, or allowed to change."""
        allowed = {
            path
            for delivery in self.deliveries
            if delivery.grant.tests_may_change and not delivery.gap
            for path in delivery.paths + delivery.shared
        }
        return {path for path in self.work if path not in allowed and not self.has_person(path)}


def require(change: Change, policy: Policy, now: float) -> Requirement:
    """Works out what each path of a change can rest on, and which checks that takes."""
    update, kinds = change.update, change.kinds
    committed = people.committed_paths(update, change.people)
    signed = people.holding(change, policy.approval_days, now)
    approved = dict(_approved_paths(signed, kinds))
    paths = sorted({*update.changes, *committed.disturbed})
    deleted = [path for path in paths if is_among_submissions(path) and _is_gone(path, update)]
    settled = by_policy(paths, kinds, policy) | dict.fromkeys(deleted, Way.SUBMISSION)
    for_tasks = work_among(paths, kinds)
    deliveries = [
        delivery
        for submitted in change.submitted
        for delivery in _deliveries(change, policy, submitted, for_tasks, now)
    ]
    bound = {path for approval in signed for path in approval.signed.change.paths}
    deliveries = [delivery._replace(is_shown=delivery.submission in bound) for delivery in deliveries]
    requirement = Requirement(
        change, paths, committed.disturbed, settled, committed.signers, approved, signed, deliveries, {}
    )
    checks = policy_checks(policy) if policy.witness.checks and _needs_policy_checks(requirement) else []
    return requirement._replace(invalid=dict(_invalid(requirement)), policy_checks=checks)


def _approved_paths(approvals: Sequence[ChangeApproval], kinds: PathKinds) -> Iterator[tuple[str, str]]:
    """Each path that a signed change accounts for, with its signer. Format 1 also accounted for submissions."""
    for signed, by, _ in approvals:
        overrules_checks = signed.despite_checks or signed.version == 1
        for path in signed.change.paths:
            if path not in kinds.policy and (overrules_checks or not is_among_submissions(path)):
                yield path, by


def is_among_submissions(path: str) -> bool:
    """Whether a path is in the folder of submissions, or stands where that folder belongs."""
    return is_inside(path, FOLDER) or is_inside(FOLDER, path)


def work_among(paths: Iterable[str], kinds: PathKinds) -> list[str]:
    """The paths that a task could account for, sorted."""
    return sorted(path for path in paths if _is_open_to_tasks(path, kinds) and path not in kinds.records)


def paths_of(task: Task, contract: Contract, root: str, policy: Policy, work: list[str]) -> TaskPaths:
    """Which of some sorted paths a task has."""
    allowed = surface_of(tuple(contract.allowed_paths), root)
    surface = surface_of(task.surface, root).among(work)
    own = [path for path in surface if allowed.covers(path)]
    shared = allowed.among(surface_of(policy.shared_paths).among(work)) if own else []
    return TaskPaths(own, [path for path in surface if not allowed.covers(path)], shared)


def _is_open_to_tasks(path: str, kinds: PathKinds) -> bool:
    return path not in kinds.policy and path not in kinds.control and not is_among_submissions(path)


def by_policy(paths: Iterable[str], kinds: PathKinds, policy: Policy) -> dict[str, Way]:
    """Those of some paths that anyone may change: records in a plan's folder, and `open_paths`."""
    open_paths = surface_of(policy.protect.open_paths if policy.protect else ())
    return {
        path: Way.RECORDS if path in kinds.records else Way.OPEN
        for path in paths
        if _is_open_to_tasks(path, kinds) and (path in kinds.records or open_paths.covers(path))
    }


def _is_gone(path: str, update: Update) -> bool:
    """Whether the update deletes a path, or only signed commits that it puts back had it."""
    return path not in update.changes or update.changes[path].is_deleted


def _invalid(requirement: Requirement) -> Iterator[tuple[str, str]]:
    """Each file among the submissions that the change may not have, with the reason."""
    change = requirement.change
    for path, sides in change.update.changes.items():
        if not is_among_submissions(path) or sides.is_deleted:
            continue
        if not sides.is_added:
            yield path, "is changed, and a submission is only ever added or deleted"
        elif path in change.malformed:
            yield path, change.malformed[path]
    for submitted in change.submitted:
        # A person may put an old submission back, as in the revert of a revert, when its plan is long gone.
        if submitted.path and not requirement.has_person(submitted.path) and (problem := _not_found(submitted)):
            yield submitted.path, problem


def _not_found(submitted: Submitted) -> str | None:
    """What a submission names that does not exist, if anything."""
    plan, _, contract_id, tasks = submitted.submission
    if submitted.plan is None:
        return f"names {plan} with the contract {contract_id[:12]}, which is neither published nor tracked at that root"
    known = submitted.plan.contracts[contract_id].tasks
    if unknown := [task for task in tasks if task not in known]:
        return f"names the task {unknown[0][:100]}, which that contract of {plan} does not have"
    return None


def _deliveries(
    change: Change, policy: Policy, submitted: Submitted, paths: list[str], now: float
) -> Iterator[Delivery]:
    """How each task that a submission names stands, before any statement is read."""
    if submitted.plan is None:
        return
    grant = grant_for(change, submitted.plan, policy, now)
    named, root = grant.plan.contracts[submitted.submission.contract_id], grant.plan.root
    days = policy.approval_days
    current = [approval for approval, by in grant.plan.approvals if by and not lapse(approval.signed_at, days, now)]
    for name in dict.fromkeys(submitted.submission.tasks):
        contract = grant.contract if name in grant.contract.tasks else named
        if name not in contract.tasks:
            continue
        task = contract.tasks[name]
        own, not_allowed, shared = paths_of(task, contract, root, policy, paths)
        gap = grant.gap(name)
        criteria: list[Result] = []
        if not gap and not grant.plan.progress[contract.id, name].complete:
            gap = Gap.INCOMPLETE
        if not gap:
            criteria, seen = _criteria(change, grant, current, task, own)
            if any(result.outcome == UNSIGNED for result in criteria):
                gap = Gap.SIGNOFF
            elif criteria and all(result.outcome == SIGNED_OFF for result in criteria):
                shared = [path for path in shared if path in seen]  # nothing runs, so it goes on the person's word
        yield Delivery(grant, contract, task, submitted.path, gap, own, not_allowed, shared, criteria)


def _criteria(
    change: Change, grant: Grant, current: list[Approval], task: Task, paths: list[str]
) -> tuple[list[Result], set[str]]:
    """How each criterion is to be met, and the paths that the task's sign-offs bind just as the update has them.

    `current` are the plan's approvals that a listed person signed and that have not expired.
    """
    plan, contract = grant.plan, grant.contract
    progress = plan.progress[contract.id, task.id]
    results: list[Result] = []
    seen: set[str] = set()
    for criterion, check in zip(task.criteria, task.checks, strict=True):
        in_its_words = [one for one in current if one.signoff and _has_approved_words(change, grant, one, criterion)]
        bound = _signed_off(change, plan.root, in_its_words, progress.signoffs.get(criterion, ()), paths)
        if bound is not None:
            outcome = SIGNED_OFF
            seen.update(bound)
        elif criterion in progress.never_run:
            outcome = UNSIGNED
        else:
            outcome = _how_run(check, grant)
        results.append(Result(ContractRef(plan.name, plan.root, contract.id), task.id, criterion, check, outcome))
    return results, seen


def _has_approved_words(change: Change, grant: Grant, signoff: Approval, criterion: str) -> bool:
    """Whether the signer of a sign-off was shown a criterion as the approved revision words it.

    Release 0.3.0 also let the words of an earlier revision stand, which that approval vouches for.
    """
    shown, approved = grant.plan.contracts.get(signoff.contract_id), grant.contract
    if shown is None:
        return False
    is_earlier = change.is_past and shown.revision < approved.revision
    return is_earlier or shown.statements.get(criterion) == approved.statements.get(criterion)


def _signed_off(
    change: Change, root: str, current: list[Approval], lines: Collection[str], paths: list[str]
) -> list[str] | None:
    """The paths that a signed sign-off binds, if there is one for exactly the work in the task's surface."""
    if lines and not change.is_protected:
        return list(change.update.changes)
    work = [path for path in paths if path in change.update.changes]
    for approval in current:
        if approval.root == root and approval.signoff and approval.signoff[1] in lines:
            holding = [bound for bound in approval.changes if people.holds(bound, change.update, change.history)]
            if any(all(path in bound.paths for path in work) for bound in holding):
                return [path for bound in holding for path in bound.paths]
    return None


def _how_run(check: str, grant: Grant) -> str:
    """Whether a witness is to run a check, and if not, why not."""
    plan = grant.plan
    if not plan.is_tracked and names_plan_file(check, plan.root, plan.folder):
        return NOT_RUN
    return TO_RUN if _is_allowed(check, grant.contract) else NOT_ALLOWED


def policy_checks(policy: Policy) -> list[Result]:
    """The policy's own checks, as criteria that are still to be run."""
    return [Result(POLICY, "", str(number), check, TO_RUN) for number, check in enumerate(policy.witness.checks, 1)]


def _needs_policy_checks(requirement: Requirement) -> bool:
    """Whether the change rests on a task or on a signed change. Signed commits and the policy's paths need no check."""
    if requirement.despite_checks:
        return False
    if any(not delivery.gap for delivery in requirement.due):
        return True
    return any(
        path not in requirement.by_policy and path not in requirement.committers for path in requirement.approvers
    )


def _is_allowed(check: str, contract: Contract) -> bool:
    """Whether a check is a command of a class that its contract allows."""
    program = (check.split(maxsplit=1) or [""])[0].rpartition("/")[2]
    return program in contract.commands and "\0" not in check and check.encode(errors="replace").decode() == check


def names_plan_file(check: str, root: str, folder: str) -> bool:
    """Whether a check names something in the plan's folder, or in that of a plan beside it.

    The witness has only what git tracks, so it cannot run such a check of a plan that git ignores.
    """
    plans, name = posixpath.split(posixpath.relpath(f"/{folder}", f"/{root}"))
    own = posixpath.join(posixpath.basename(plans), name)  # as after `cd .dwp`
    ways = [rf"(?<![\w.-]){re.escape(own)}/", r"\$\{?DWP_DIR\b"]
    if plans:
        ways.append(rf"""(?<![\w.-]){re.escape(plans)}/[^\s'"]""")
    return re.search("|".join(ways), check) is not None
