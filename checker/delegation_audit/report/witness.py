"""Witness statements, for people and programs."""

from collections.abc import Iterator

from delegation_audit.journal.records.documents import Json, clip, count
from delegation_audit.journal.records.policy import NO_ISOLATION, SANDBOX
from delegation_audit.protect.records.statements import StoredStatement
from delegation_audit.trust.formats.statement import (
    NOT_ALLOWED,
    NOT_RUN,
    PASSED,
    RUNNER,
    SIGNED_OFF,
    TIMED_OUT,
    UNSIGNED,
    Conditions,
    Result,
    Run,
    Statement,
)

_OUTCOMES = {
    NOT_ALLOWED: "not run, since it is no command of an allowed class",
    NOT_RUN: "not run, since it names a file in the plan's folder, which git does not track",
    SIGNED_OFF: "signed off, and not run",
    UNSIGNED: "signed off with no listed person's signature",
}
_ISOLATIONS = {SANDBOX: "in the sandbox", RUNNER: "behind the caller's runner", NO_ISOLATION: "with no isolation"}


def describe(statement: Statement) -> Iterator[str]:
    """The lines that say how a statement's checks were run, how each ended, and the result."""
    if statement.conditions and any(result.log for result in statement.results):
        yield _conditions(statement.conditions)
    for result in statement.results:
        outcome = _OUTCOMES.get(result.outcome, result.outcome)
        if result.exit_code:
            outcome += f" (exit {result.exit_code})"
        yield f"{result.name}: {outcome}: {clip(result.check)}"
        yield from (f"  {line}" for line in _further_runs(result))
    if _is_empty(statement):
        yield f"tree {statement.tree[:12]}: there was nothing to run"
    else:
        yield f"tree {statement.tree[:12]}: {count(len(statement.results), 'check')}, {_result(statement)}"


def kind_of(statement: Statement) -> str:
    if _is_empty(statement):
        return "a statement that there was nothing to run"
    return "a passing statement" if statement.passed else "a failing statement"


def _is_empty(statement: Statement) -> bool:
    return statement.passed and not statement.results


def _conditions(conditions: Conditions) -> str:
    parts = [f"run {_ISOLATIONS[conditions.isolation]}"]
    if conditions.isolation == SANDBOX:
        parts.append("with the network" if conditions.settings.network else "with no network")
        if conditions.settings.read_paths:
            parts.append(f"reading {clip(' '.join(conditions.settings.read_paths))}")
    parts.append(f"against the base {conditions.base_commit[:12]}" if conditions.base_commit else "with no base")
    if conditions.setup:
        whose = "the set-up" if conditions.setup == conditions.settings.setup else "a set-up that is not the policy's"
        parts.append(f"after {whose}: {clip(conditions.setup)}")
    return ", ".join(parts)


def _further_runs(result: Result) -> Iterator[str]:
    if result.earlier_tests:
        yield f"with the tests as the base had them, it {_how_it_ends(result.earlier_tests)}"
    if result.before_tasks:
        yield f"with the tests as they were before the plan's earlier tasks, it {_how_it_ends(result.before_tasks)}"
    if result.base and result.base.outcome == PASSED:
        yield "it passes on the base"
    elif result.base:
        yield f"it fails on the base too ({_cause(result.base)})"


def _how_it_ends(run: Run) -> str:
    return "passes too" if run.outcome == PASSED else f"fails ({_cause(run)})"


def _cause(run: Run) -> str:
    return "timed out" if run.outcome == TIMED_OUT else f"exit {run.exit_code}"


def _result(statement: Statement) -> str:
    if statement.passed:
        return "passed"
    if failed := sum(not result.is_good for result in statement.results):
        return f"FAILED ({failed} failed)"
    further = (run for result in statement.results for run in (result.earlier_tests, result.before_tasks))
    if any(run and run.outcome != PASSED for run in further):
        return "FAILED with the earlier tests"
    return "FAILED its audit"


def _in_time_order(statements: list[StoredStatement]) -> list[StoredStatement]:
    """The statements with the oldest first, after any that cannot be read."""
    return sorted(statements, key=lambda stored: stored.statement.finished if stored.statement else "")


def as_text(tree: str, statements: list[StoredStatement]) -> Iterator[str]:
    for stored in _in_time_order(statements):
        heading = f"witnessed by {stored.by}" if stored.by else f"this counts for nothing: it {stored.problem}"
        if stored.statement is None:
            yield heading
            continue
        yield f"{heading}, run at {stored.statement.finished}"
        if stored.statement.conditions is None:
            yield "  in format 1, which does not say how the checks were run"
        yield from (f"  {line}" for line in describe(stored.statement))
    if not statements:
        yield f"tree {tree[:12]} has no witness statement here; `delegation-audit fetch` gets the published ones"


def as_json(tree: str, statements: list[StoredStatement]) -> Json:
    return {"version": 1, "tree": tree, "statements": list(map(_stored_as_json, _in_time_order(statements)))}


def _stored_as_json(stored: StoredStatement) -> Json:
    signer: Json = {"witness": stored.by, "problem": stored.problem}
    statement = stored.statement
    if statement is None:
        return signer | {"passed": False, "at": None, "results": [], "conditions": None}
    return signer | {
        "passed": statement.passed,
        "at": statement.finished,
        "results": [result.contract._asdict() | result.to_json() for result in statement.results],
        "conditions": statement.conditions.to_json() if statement.conditions else None,
    }
