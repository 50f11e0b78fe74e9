"""A plan in words, for the person who is to sign it: what it is for, and its tasks."""

from collections.abc import Iterator

from delegation_audit.actions.approve.lines import Line, item, quoted, section
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.documents import Json

_LONGEST = 2000  # characters of one statement, so that none can scroll the rest away


def _words(text: object) -> str:
    whole = str(text)
    if len(whole) <= _LONGEST:
        return quoted(whole)
    return f"{quoted(whole[:_LONGEST])} and {len(whole) - _LONGEST:,} more characters that are NOT SHOWN"


def purpose(document: Json, width: int) -> Iterator[Line]:
    outcome = document.get("outcome", {})
    lines = [_words(outcome["statement"])] if outcome.get("statement") else []
    if outcome.get("success_definition"):
        lines.append(f"done when: {_words(outcome['success_definition'])}")
    lines += [f"not for: {_words(what)}" for what in outcome.get("out_of_scope", ())]
    yield from section("What it is for", lines, width)


def tasks_in_words(contract: Contract, width: int) -> Iterator[Line]:
    yield from (Line(""), Line("Tasks", "bold"))
    for task in contract.tasks.values():
        yield from item(f"{task.id}  {_words(task.title)}", width)
        for criterion in task.criteria:
            yield from item(f"- {_words(contract.statements.get(criterion, criterion))}", width, indent="    ")
