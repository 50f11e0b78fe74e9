"""What the witness's statements say of some checks. One run has to pass them all.

| New code and tests | New code, earlier tests | Gap                                                             |
| pass               | pass, or none to run    | none                                                            |
| pass               | fail                    | EARLIER_TESTS, unless a person has since let those files change |
| fail               |                         | FAILED                                                          |

The witness chooses which files to put back, and its statement names them. So no later change of that choice alters
the verdict on a landing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.trust.formats.statement import FAILED, PASSED, TIMED_OUT, PutBack, Result, Statement
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Requirement


class Seen(NamedTuple):
    """How some checks stand with the witness."""

    gap: Gap
    result: Result | None = None  # the criterion that fell short
    put_back: PutBack | None = None  # the files with which it did


def seen_by(statements: Sequence[Statement], wanted: Sequence[Result], requirement: Requirement) -> Seen:
    """How some criteria stand in the statement in which they come nearest to passing."""
    if not wanted:
        return Seen(Gap.NONE)
    standings, without_leave = [Seen(Gap.UNWITNESSED)], requirement.without_leave if statements else set()
    for statement in statements:
        said = {_identity(result): result for result in statement.results}
        results = [said.get(_identity(result)) for result in wanted]
        by_criterion = [_seen(result, statement, requirement, without_leave) for result in results]
        standings.append(max(by_criterion, key=lambda seen: seen.gap))
    return min(standings, key=lambda seen: seen.gap)


def _identity(result: Result) -> tuple[object, ...]:
    return result.contract, result.task, result.criterion, result.check


def _seen(result: Result | None, statement: Statement, requirement: Requirement, without_leave: set[str]) -> Seen:
    """How one criterion stands in one statement."""
    if result is None or not without_leave.isdisjoint(statement.left):
        return Seen(Gap.UNWITNESSED)
    if result.outcome != PASSED:
        return Seen(Gap.FAILED if result.outcome in (FAILED, TIMED_OUT) else Gap.UNWITNESSED, result)
    if statement.version == 2:
        return _in_format_2(result, statement, requirement, without_leave)
    worst = Seen(Gap.NONE, result)
    for files in statement.put_back:
        if (result.contract.root, result.check) in files.checks:
            gap = _gap_with(files, result, requirement, without_leave)
            worst = max(worst, Seen(gap, result, files), key=lambda seen: seen.gap)
    return worst


def _gap_with(files: PutBack, result: Result, requirement: Requirement, without_leave: set[str]) -> Gap:
    """How a check stands by its further run with some files put back."""
    run = result.before_tasks if files.before_tasks else result.earlier_tests
    if run and run.outcome == PASSED:
        return Gap.NONE
    if files.before_tasks:
        has_leave = requirement.tests_signed.issuperset(files.paths)
        is_due = not has_leave and any(not delivery.grant.tests_may_change for delivery in requirement.due)
        is_as_run = True
    else:
        is_due, is_as_run = not without_leave.isdisjoint(files.paths), without_leave.issuperset(files.paths)
    if not is_due:
        return Gap.NONE
    return Gap.EARLIER_TESTS if run and is_as_run else Gap.UNWITNESSED


def _in_format_2(result: Result, statement: Statement, requirement: Requirement, without_leave: set[str]) -> Seen:
    """How a result of format 2 stands. That names no files, so any leave that a person has given since counts."""
    if result.earlier_tests is None or result.earlier_tests.outcome == PASSED or statement.passed:
        return Seen(Gap.NONE, result)
    has_leave = any(delivery.grant.tests_may_change for delivery in requirement.due) or bool(requirement.approvers)
    return Seen(Gap.NONE if has_leave else Gap.EARLIER_TESTS, result, PutBack(tuple(sorted(without_leave)), ()))


def flaky(requirement: Requirement, statements: Sequence[Statement]) -> Iterator[Result]:
    """A result of each required check that has both passed and failed."""
    required = set(requirement.checks) if len(statements) > 1 else set()
    outcomes: dict[tuple[str, str, bool], set[bool]] = {}
    examples: dict[tuple[str, str], Result] = {}
    for result in (result for statement in statements for result in statement.results):
        key = result.contract.root, result.check
        if key in required and result.outcome in (PASSED, FAILED, TIMED_OUT):
            examples[key] = result
            outcomes.setdefault((*key, False), set()).add(result.outcome == PASSED)
            if result.earlier_tests:
                outcomes.setdefault((*key, True), set()).add(result.earlier_tests.outcome == PASSED)
    for key in dict.fromkeys((root, check) for (root, check, _), seen in outcomes.items() if len(seen) > 1):
        yield examples[key]
