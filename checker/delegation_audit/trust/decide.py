"""Decide: with the witness's statements, on whose word each path of a change rests.

A statement counts only for the new tree, against the old one, under the judging policy's settings. Each task goes by
its own checks, whatever other tasks' did. One that has none goes by the policy's.
"""

from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.journal.records.policy import NO_ISOLATION, Policy
from delegation_audit.trust.commits import Stray, strays
from delegation_audit.trust.evidence import Change
from delegation_audit.trust.formats.statement import (
    NOT_ALLOWED,
    NOT_RUN,
    VERSION,
    Result,
    Statement,
)
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import TO_RUN, Delivery, Requirement, Way, require
from delegation_audit.trust.reviews import ShortReview, short_reviews
from delegation_audit.trust.runs import Seen, flaky, seen_by


class TaskStanding(NamedTuple):
    """How a task stands once its statements are read."""

    delivery: Delivery
    gap: Gap
    seen: Seen | None = None  # how its own checks stand, if it comes as far as those

    @property
    def as_submitted(self) -> "TaskStanding":
        """How the task stands for its submission.

        One with no check of its own may be spent once its plan is complete, or a person has signed its paths.
        """
        if self.gap not in (Gap.UNCHECKED, Gap.PREREQUISITE) or self.seen is None:
            return self
        is_persons = self.gap is Gap.UNCHECKED and self.delivery.is_shown
        return self._replace(gap=self.seen.gap) if is_persons or self.delivery.grant.is_complete else self


class Account(NamedTuple):
    """The decision on a change: what each path rests on, and the paths that rest on nothing."""

    requirement: Requirement
    ways: dict[str, Way]  # of each path that is accounted for
    unaccounted: list[str]
    nearest: dict[str, TaskStanding]  # for each path that has one, the task that accounts for it or comes nearest
    standings: list[TaskStanding]
    flaky: list[Result]
    passed_over: list[str]  # why each statement that does not count does not
    policy_checks: Seen  # how those stand
    strays: list[Stray]  # the commits that do what nothing accounts for
    unreviewed: list[ShortReview]  # the reviews that lack people
    has_statement: bool  # one counts for this change, whatever it found

    @property
    def lands(self) -> bool:
        faults = self.unaccounted, self.requirement.invalid, self.strays, self.unreviewed, self.policy_checks.gap
        return not any(faults)

    @property
    def lacking_task(self) -> list[str]:
        """The paths that need a task, and for which no submitted one comes as far as a witness."""
        ready = {path for path, standing in self.nearest.items() if standing.gap < Gap.NOT_SUBMITTED}
        return sorted(set(self.requirement.for_tasks).intersection(self.unaccounted) - ready)

    @property
    def failures(self) -> list[Result]:
        """For each task whose check has failed for the witness, and for the policy, one such result."""
        if self.requirement.despite_checks:
            return []
        seen = [*(standing.seen for standing in self.standings), self.policy_checks]
        return [one.result for one in seen if one and one.result and one.gap is Gap.FAILED]


def decide(change: Change, policy: Policy, now: float) -> Account:
    """Accounts for each path and each commit of a change. `refusal.findings` words what the account lacks."""
    requirement, update, statements = require(change, policy, now), change.update, change.statements
    reasons = [why_not_counted(statement, change, policy) for statement, _ in statements or ()]
    counted = [said.statement for said, why in zip(statements or (), reasons, strict=True) if why is None]
    standings = [
        TaskStanding(delivery, delivery.gap) if statements is None else standing_of(delivery, requirement, counted)
        for delivery in requirement.deliveries
    ]
    nearest = _nearest(standings)
    ways = _ways(requirement, standings)
    needed = requirement.paths if _rests_on_commits(requirement, ways) else sorted(update.changes)
    ways |= {path: Way.COMMITTER for path in requirement.committers if ways.get(path) in (None, Way.OPEN)}
    unaccounted = [path for path in needed if path not in ways and path not in requirement.invalid]
    return Account(
        requirement,
        {path: ways[path] for path in needed if path in ways},
        unaccounted,
        nearest,
        standings,
        list(flaky(requirement, counted)),
        list(dict.fromkeys(filter(None, reasons))),
        seen_by(counted, requirement.policy_checks, requirement),
        list(strays(requirement, {*unaccounted, *requirement.invalid}, policy, now)),
        short_reviews(requirement, policy) if change.is_protected else [],
        bool(counted),
    )


def paths_lacking_account(change: Change, policy: Policy, now: float) -> set[str]:
    """The changed paths that the evidence so far leaves open, for a gatherer that could search for more."""
    account = decide(change, policy, now)
    unreviewed = (path for short in account.unreviewed for path in short.paths)
    return change.update.changes.keys() & {*account.unaccounted, *unreviewed}


def why_not_counted(statement: Statement, change: Change, policy: Policy) -> str | None:
    """Why a statement does not count for a change, as the end of a sentence that starts "a statement"."""
    update, conditions = change.update, statement.conditions
    if statement.tree != update.new_tree:
        return f"is about the tree {statement.tree[:12]}"
    if conditions is None or (statement.version < VERSION and not change.is_past):
        return (
            f"is of format {statement.version}, which accounts for nothing new: upgrade the witness's delegation-audit"
        )
    if conditions.base_tree != update.old_tree:
        return "was made against another base than the ref's tip"
    if conditions.settings != policy.witness:
        return "was made under other [witness] settings than this policy has"
    if conditions.isolation == NO_ISOLATION and policy.witness.isolation != NO_ISOLATION:
        return "was made with no isolation"
    return None


def standing_of(delivery: Delivery, requirement: Requirement, statements: Sequence[Statement]) -> TaskStanding:
    """How a task stands once the statements are read."""
    if delivery.gap:
        return TaskStanding(delivery, delivery.gap)
    if refused := [result for result in delivery.criteria if result.outcome == NOT_ALLOWED]:
        return TaskStanding(delivery, Gap.NOT_RUNNABLE, Seen(Gap.NOT_RUNNABLE, refused[0]))
    if requirement.change.is_past and delivery.criteria and not delivery.is_checked:
        # Release 0.3.0 also ran a check that names a file in the plan's folder, and such a check can pass.
        ran = seen_by(statements, [one for one in delivery.criteria if one.outcome in (TO_RUN, NOT_RUN)], requirement)
        if not ran.gap:
            return TaskStanding(delivery, ran.gap, ran)
    seen = seen_by(statements, [result for result in delivery.criteria if result.outcome == TO_RUN], requirement)
    return TaskStanding(delivery, _without_own_checks(delivery, requirement) or seen.gap, seen)


def _without_own_checks(delivery: Delivery, requirement: Requirement) -> Gap:
    """Why the policy's checks do not stand in for a task's own, where it lacks those.

    Such a task is complete as soon as it starts. So it must not bring earlier tasks' work in past their checks.
    """
    if delivery.is_checked:
        return Gap.NONE
    if not requirement.policy_checks:
        return Gap.UNCHECKED
    plan = delivery.grant.plan
    with_it = {
        other.task.id
        for other in requirement.deliveries
        if (other.grant.plan.root, other.grant.plan.name) == (plan.root, plan.name) and not other.gap
    }
    return Gap.NONE if with_it.issuperset(delivery.grant.prerequisites(delivery.task.id)) else Gap.PREREQUISITE


def _nearest(standings: Sequence[TaskStanding]) -> dict[str, TaskStanding]:
    """For each path, the submitted task that accounts for it or comes nearest."""
    nearest: dict[str, TaskStanding] = {}
    for standing in standings:
        delivery = standing.delivery
        outside = standing._replace(gap=max(standing.gap, Gap.NOT_ALLOWED))
        for paths, own in ((delivery.paths + delivery.shared, standing), (delivery.not_allowed, outside)):
            for path in paths:
                if path not in nearest or own.gap < nearest[path].gap:
                    nearest[path] = own
    for standing in sorted((standing.as_submitted for standing in standings), key=lambda standing: standing.gap):
        if standing.delivery.submission and not _leaves_submission_sound(standing):
            nearest[standing.delivery.submission] = standing
    return nearest


def _leaves_submission_sound(standing: TaskStanding) -> bool:
    """Whether a submission may name a task. One that is spent already, as in a stack of pull requests, is no error."""
    return standing.as_submitted.gap in (Gap.NONE, Gap.LANDED)


def _ways(requirement: Requirement, standings: Sequence[TaskStanding]) -> dict[str, Way]:
    """What each path rests on, signed commits aside."""
    ways = dict(requirement.by_policy) | dict.fromkeys(requirement.approvers, Way.APPROVER)
    passing = [standing.delivery for standing in standings if not standing.gap]
    ways |= {path: Way.SHARED for delivery in passing for path in delivery.shared if path not in ways}
    ways |= {path: Way.TASK for delivery in passing for path in delivery.paths}
    unsound = {standing.delivery.submission for standing in standings if not _leaves_submission_sound(standing)}
    for path, _, plan in requirement.change.submitted:
        if path and plan and path not in unsound and path not in requirement.invalid:
            ways[path] = Way.SUBMISSION
    return ways


def _rests_on_commits(requirement: Requirement, other_ways: dict[str, Way]) -> bool:
    """Whether some path rests on signed commits alone.

    Only then does it matter that an unsigned commit has put back a part of a signed one.
    """
    return any(path not in other_ways for path in requirement.committers)
