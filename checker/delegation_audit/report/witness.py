"""Witness statements, for people and programs."""

from collections.abc import Iterator

from delegation_audit.records.documents import Json, clip, count
from delegation_audit.records.statement import NOT_ALLOWED, SIGNED_OFF, UNSIGNED, Statement
from delegation_audit.witness.store import Stored

_WORDS = {
    NOT_ALLOWED: "not run, since it is no command of an allowed class",
    SIGNED_OFF: "signed off, and not run",
    UNSIGNED: "signed off with no listed person's signature",
}


def describe(statement: Statement) -> Iterator[str]:
    for one in statement.results:
        code = f" (exit {one.exit_code})" * bool(one.exit_code)
        yield f"{one.name}: {_WORDS.get(one.outcome, one.outcome)}{code}: {clip(one.check)}"
    failed = sum(not one.is_good for one in statement.results)
    if statement.passed and not statement.results:
        yield f"tree {statement.tree[:12]}: there was nothing to run"
    else:
        verdict = "passed" if statement.passed else f"FAILED ({failed} failed)" if failed else "FAILED its audit"
        yield f"tree {statement.tree[:12]}: {count(len(statement.results), 'check')}, {verdict}"


def as_text(tree: str, stored: list[Stored]) -> Iterator[str]:
    for one in stored:
        when = f", run at {one.statement.finished}" if one.statement else ""
        yield f"witnessed by {one.by}{when}" if one.by else f"this counts for nothing: it {one.problem}{when}"
        yield from (f"  {line}" for line in (describe(one.statement) if one.statement else ()))
    if not stored:
        yield f"tree {tree[:12]} has no witness statement here; `delegation-audit fetch` gets the published ones"


def as_json(tree: str, stored: list[Stored]) -> Json:
    def statement(one: Stored) -> Json:
        said = one.statement
        results = [each.terms._asdict() | each.to_json() for each in said.results] if said else []
        return {
            "witness": one.by,
            "problem": one.problem,
            "passed": bool(said and said.passed),
            "at": said and said.finished,
            "results": results,
        }

    return {"version": 1, "tree": tree, "statements": list(map(statement, stored))}
