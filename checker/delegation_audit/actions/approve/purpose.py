"""A plan in words, for the person who is to sign it: what it is for, its tasks, and which of them hold their tests."""

from collections.abc import Iterator, Sequence

from delegation_audit.actions.approve.lines import Line, item, quoted, section
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import join
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.trust.earlier_tests import choice as earlier_tests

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


def holding_their_tests(contract: Contract, root: str, policy: Policy, files: Sequence[str]) -> dict[str, str]:
    """For each task that may change what checks it, one such path. `files` are the repository's, sorted."""
    holding = {}
    for task in contract.tasks.values():
        own = surface_of(task.surface, root).among(files)
        named = sorted(join(root, pattern, "a" if pattern.endswith("/") else "") for pattern in task.surface)
        tests = earlier_tests.in_test_paths(policy.witness, own)
        tests += [path.removesuffix("/a") for path in earlier_tests.in_test_paths(policy.witness, named)]
        if task.checks and tests:
            holding[task.id] = tests[0]
    return holding
