"""Decide: with the witness's statements, on whose word each path of a change rests.

A statement counts only for the new tree, against the old one, under the judging policy's settings. Each task goes by
its own checks, whatever other tasks' did.

| New code and tests | New code, earlier tests | Base | Gap                                        |
| pass               | pass, or none to run    |      | none                                       |
| pass               | fail                    | fail | none, if those tests were only added       |
| pass               | fail                    | any  | EARLIER_TESTS                              |
| fail               |                         |      | FAILED                                     |
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.policy import NO_ISOLATION, Policy
from delegation_audit.journal.records.statement import (
    FAILED,
    NOT_ALLOWED,
    PASSED,
    TIMED_OUT,
    VERSION,
    Result,
    Statement,
)
from delegation_audit.trust.commits import NewCommits, Stray, strays
from delegation_audit.trust.evidence import Witnessed
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import TO_RUN, Change, Delivery, Requirement, Way


class TaskStanding(NamedTuple):
    """How a task stands once its statements are read."""

    delivery: Delivery
    gap: Gap
    result: Result | None = None  # the criterion that fell short


class Account(NamedTuple):
    """The decision on a change: what each path rests on, and the paths that rest on nothing."""

    requirement: Requirement
    ways: dict[str, Way]  # of each path that is accounted for
    unaccounted: list[str]
    nearest: dict[str, TaskStanding]  # for each path that has one, the task that accounts for it or comes nearest
    standings: list[TaskStanding]
    flaky: list[Result]
    passed_over: list[str]  # why each statement that does not count does not
    strays: Sequence[Stray] = ()  # see `with_commits`

    @property
    def lands(self) -> bool:
        return not (self.unaccounted or self.requirement.invalid or self.strays)


def decide(requirement: Requirement, statements: Sequence[Witnessed] | None, policy: Policy) -> Account:
    """Accounts for each path of a change. `statements` is None where no witness is asked for."""
    update = requirement.change.update
    reasons = [why_not_counted(statement, requirement.change, policy) for statement, _ in statements or ()]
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
        list(_flaky(requirement, counted)),
        list(dict.fromkeys(filter(None, reasons))),
    )


def with_commits(account: Account, new: NewCommits, policy: Policy) -> Account:
    """Adds to an account of the two end trees what the commits between them answer for."""
    refused = {*account.unaccounted, *account.requirement.invalid}
    return account._replace(strays=list(strays(new, account.requirement, refused, policy)))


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
    """How a task stands in the statement in which it comes nearest. One run has to pass all of its checks."""
    if delivery.gap:
        return TaskStanding(delivery, delivery.gap)
    if not delivery.criteria:
        return TaskStanding(delivery, Gap.UNCHECKED)
    if refused := [result for result in delivery.criteria if result.outcome == NOT_ALLOWED]:
        return TaskStanding(delivery, Gap.NOT_RUNNABLE, refused[0])
    wanted = [result for result in delivery.criteria if result.outcome == TO_RUN]
    if not wanted:
        return TaskStanding(delivery, Gap.NONE)
    standings = [TaskStanding(delivery, Gap.UNWITNESSED)]
    for statement in statements:
        said = {_identity(result): result for result in statement.results}
        results = [said.get(_identity(result)) for result in wanted]
        by_criterion = [TaskStanding(delivery, _gap(result, requirement), result) for result in results]
        standings.append(max(by_criterion, key=lambda standing: standing.gap))
    return min(standings, key=lambda standing: standing.gap)


def _identity(result: Result) -> tuple[object, ...]:
    return result.contract, result.task, result.criterion, result.check


def _gap(result: Result | None, requirement: Requirement) -> Gap:
    check = requirement.checks.get((result.contract.root, result.check)) if result else None
    if result is None or check is None:
        return Gap.UNWITNESSED
    if result.outcome != PASSED:
        return Gap.FAILED if result.outcome in (FAILED, TIMED_OUT) else Gap.UNWITNESSED
    if not check.earlier_tests:
        return Gap.NONE
    if result.earlier_tests is None:
        return Gap.UNWITNESSED
    if result.earlier_tests.outcome == PASSED:
        return Gap.NONE
    only_added = all(requirement.change.update.changes[path].is_added for path in check.earlier_tests)
    is_new_check = result.base is not None and result.base.outcome != PASSED
    return Gap.NONE if only_added and is_new_check else Gap.EARLIER_TESTS


def _nearest(standings: Sequence[TaskStanding]) -> dict[str, TaskStanding]:
    nearest: dict[str, TaskStanding] = {}
    for standing in standings:
        delivery = standing.delivery
        outside = standing._replace(gap=max(standing.gap, Gap.NOT_ALLOWED))
        for paths, own in ((delivery.paths + delivery.shared, standing), (delivery.not_allowed, outside)):
            for path in paths:
                if path not in nearest or own.gap < nearest[path].gap:
                    nearest[path] = own
    for standing in sorted(standings, key=lambda standing: standing.gap):
        if standing.delivery.submission and not _leaves_submission_sound(standing):
            nearest[standing.delivery.submission] = standing
    return nearest


def _leaves_submission_sound(standing: TaskStanding) -> bool:
    """A task that is spent already, as in a stack of pull requests, accounts for nothing and is no error."""
    return standing.gap in (Gap.NONE, Gap.LANDED)


def _ways(requirement: Requirement, standings: Sequence[TaskStanding]) -> dict[str, Way]:
    """What each path rests on, signed commits aside."""
    ways = dict(requirement.by_policy) | dict.fromkeys(requirement.approvers, Way.APPROVER)
    passing = [standing.delivery for standing in standings if not standing.gap]
    ways |= {path: Way.SHARED for delivery in passing for path in delivery.shared if path not in ways}
    ways |= {path: Way.TASK for delivery in passing for path in delivery.paths}
    unsound = {standing.delivery.submission for standing in standings if not _leaves_submission_sound(standing)}
    for path, _, grant in requirement.change.submitted:
        if path and grant and path not in unsound and path not in requirement.invalid:
            ways[path] = Way.SUBMISSION
    return ways


def _rests_on_commits(requirement: Requirement, other_ways: dict[str, Way]) -> bool:
    """Only then does it matter that an unsigned commit has put back a part of a signed one."""
    return any(path not in other_ways for path in requirement.committers)


def _flaky(requirement: Requirement, statements: Sequence[Statement]) -> Iterator[Result]:
    """A result of each required check that has both passed and failed."""
    outcomes: dict[tuple[str, str, bool], set[bool]] = {}
    examples: dict[tuple[str, str], Result] = {}
    for result in (result for statement in statements for result in statement.results):
        key = result.contract.root, result.check
        if key in requirement.checks and result.outcome in (PASSED, FAILED, TIMED_OUT):
            examples[key] = result
            outcomes.setdefault((*key, False), set()).add(result.outcome == PASSED)
            if result.earlier_tests:
                outcomes.setdefault((*key, True), set()).add(result.earlier_tests.outcome == PASSED)
    for key in dict.fromkeys((root, check) for (root, check, _), seen in outcomes.items() if len(seen) > 1):
        yield examples[key]
