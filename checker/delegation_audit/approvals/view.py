"""What a person sees before signing.

Every line starts with our words or our indent. A value from the contract is shown whole, is quoted unless it is one
plain word, and is wrapped by us, so that it can neither hide a line nor pass for one.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from delegation_audit.approvals import terms
from delegation_audit.approvals.terms import Change, TaskTerms
from delegation_audit.model.signatures import Signed
from delegation_audit.records.contract import compute_id
from delegation_audit.records.documents import Json
from delegation_audit.records.surface import Surface

_WORD = re.compile(r"[A-Za-z0-9_./*@+=-]+")
_SENSITIVE = (".delegation-audit.toml", ".github/workflows/ci.yml", ".gitlab-ci.yml", ".gitea/workflows/ci.yml")


class Line(NamedTuple):
    text: str
    style: str | None = None


def quoted(value: object) -> str:
    text = str(value)
    if _WORD.fullmatch(text):
        return text
    shown = "".join(
        char if char.isalnum() and char not in "\u115f\u1160\u3164\uffa0" else ascii(char)[1:-1] for char in text
    )
    return '"' + re.sub(r"(?<= ) ", r"\\x20", shown.replace('"', '\\"')).replace("##[", "##\\x5b") + '"'


def _item(text: str, width: int, style: str | None = None, indent: str = "  ") -> Iterator[Line]:
    room = width if text.isascii() else width // 2  # a letter may be two columns wide
    rest = f"{indent}  | "
    for line in textwrap.wrap(
        text, max(room, 20), initial_indent=indent, subsequent_indent=rest, break_on_hyphens=False
    ):
        yield Line(line, style)


def _change(change: Change) -> str:
    return " ".join(filter(None, [change.task, change.what, ", ".join(map(quoted, change.values))]))


def _new_task(name: str, task: TaskTerms) -> str:
    checks = ", ".join(
        quoted(check) + " (or a sign-off)" * (criterion in task.waivable) for criterion, check in task.checks
    )
    paths = ", ".join(map(quoted, task.surface)) or "nothing"
    return (
        f"{name}{' (parallel)' * task.parallel_safe} changes {paths}; {f'runs {checks}' if checks else 'HAS NO CHECK'}"
    )


def _described(found: Iterable[Change], document: Json) -> list[str]:
    tasks = terms.tasks_of(document)
    return [
        _new_task(one.task, tasks[one.task]) if one.task and one.what == terms.NEW_TASK else _change(one)
        for one in found
    ]


def _cautions(document: Json, root: str) -> Iterator[str]:
    tasks = terms.tasks_of(document)
    if unchecked := [name for name, task in tasks.items() if not task.checks]:
        yield f"no check, so complete once started: {', '.join(unchecked)}"
    if whole := [name for name, task in tasks.items() if Surface(task.surface).covers("any/path/at.all")]:
        yield f"may change any path that the plan allows: {', '.join(whole)}"
    if near := [
        name
        for name, task in tasks.items()
        if name not in whole and any(map(Surface(task.surface, root).covers, _SENSITIVE))
    ]:
        yield f"may change CI or the policy: {', '.join(near)}"


def _section(title: str, lines: list[str], width: int, style: str | None = None) -> Iterator[Line]:
    if lines:
        yield Line("")
        yield Line(title, style or "bold")
        for line in lines:
            yield from _item(line, width)


def contract_view(revisions: list[Json], last: Signed | None, root: str, width: int) -> Iterator[Line]:
    """`revisions` are the documents from the first to the one that is to be signed."""
    live, since = revisions[-1], last.contract.revision if last else 0
    old = revisions[since - 1] if since else None
    found = terms.changes(old, live)
    yield from _item(
        f"{quoted(live['plan'])}, revision {live['revision']}, contract {compute_id(live)[:12]}", width, "bold", ""
    )
    yield from _item(f"title: {quoted(live['title'][:200])}", width)
    yield from _item(f"paths are from {quoted(root) if root else 'the top of the repository'}", width)
    against = (
        f"revision {since}, signed by {quoted(last.by)} at {last.approval.when}"
        if last
        else "nothing: none is signed yet"
    )
    yield from _item(f"compared with {against}", width)
    wider = _described((one for one in found if one.widens), live)
    passed = [
        f"revision {one['revision']}: {line}"
        for one in revisions[since:-1]
        for line in _described((change for change in terms.changes(old, one) if change.widens), one)
        if line not in wider
    ]
    cautions = list(_cautions(live, root))
    yield from _section("Widens", wider, width, "warning")
    yield from _section("Unsigned revisions on the way, which this also vouches for, allowed", passed, width, "warning")
    yield from _section("Look twice", cautions, width, "warning")
    yield from _section("Narrows", _described((one for one in found if not one.widens), live), width)
    reworded = terms.other_changes(old, live) if old else []
    yield from _section(
        "Also changed; read these in the contract", [", ".join(map(quoted, reworded))] * bool(reworded), width
    )
    yield Line("")
    renews = "; signing renews the approval" * (since == len(revisions))
    yield Line(f"{len(wider) + len(passed)} widening, {len(cautions)} to look at twice{renews}", "bold")


def signoff_view(event: Json, statement: str, evidence: str, width: int) -> Iterator[Line]:
    yield from _item(f"{quoted(event['plan'])}, the sign-off at seq {event['seq']}", width, "bold", "")
    for name, value in (
        ("task", event["task"]),
        ("criterion", event["criterion"]),
        ("which says", statement),
        ("recorded as by", event["actor"]["identity"]),
        ("at", event["ts"]),
        ("note", event.get("note", "")),
        ("evidence", event.get("evidence_path", "")),
    ):
        yield from _item(f"{name}: {quoted(value)}", width)
    yield from _item(f"that file {evidence}", width)
