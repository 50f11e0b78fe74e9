"""What a person sees before signing.

Every line starts with our words or our indent. A value from the contract is shown whole, is quoted unless it is one
plain word, and is wrapped by us, so that it can neither hide a line nor pass for one.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.approvals import terms
from delegation_audit.approvals.terms import Change, TaskTerms
from delegation_audit.model.signatures import Signed
from delegation_audit.records.contract import compute_id
from delegation_audit.records.documents import Json, clip, count
from delegation_audit.records.files import join
from delegation_audit.records.judges import JUDGES
from delegation_audit.records.surface import Surface, surface_of

_WORD = re.compile(r"[A-Za-z0-9_./*@+=-]+")
_NAME_COLUMN = 24
# Many tasks have docs/, and a caution that is usual goes unread.
_JUDGES = tuple(one for one in JUDGES if not one.startswith("docs/"))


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


def _checks(task: TaskTerms) -> str:
    each = (quoted(check) + " (or closed without a run)" * (name in task.waivable) for name, check in task.checks)
    return f"checked by {', '.join(dict.fromkeys(each))}" if task.checks else "with NO CHECK"


def _paths(task: TaskTerms) -> str:
    return ", ".join(map(quoted, task.surface)) or "no path"


def _in_a_line(change: Change, tasks: dict[str, TaskTerms]) -> str:
    if change.task and change.what == terms.NEW_TASK:
        task = tasks[change.task]
        return f"{change.task}{' (parallel)' * task.parallel_safe} may change {_paths(task)}, {_checks(task)}"
    return _change(change)


def _new_tasks(tasks: dict[str, TaskTerms], width: int) -> Iterator[Line]:
    """What tasks have in common is said once, and the odd ones come first."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for name, task in tasks.items():
        groups.setdefault((_checks(task), task.parallel_safe), []).append(name)
    column = min(max(map(len, tasks), default=0), _NAME_COLUMN)
    for (checks, parallel), names in sorted(groups.items(), key=lambda group: len(group[1])):
        yield from _item(f"{count(len(names), 'new parallel task' if parallel else 'new task')}, {checks}:", width)
        for name in names:
            yield from _item(f"{name:{column}}  {_paths(tasks[name])}", width, indent="    ")


def _cautions(document: Json, root: str) -> Iterator[str]:
    tasks = terms.tasks_of(document)
    surfaces = {name: Surface(task.surface, root) for name, task in tasks.items()}
    whole = [name for name, surface in surfaces.items() if surface.covers(join(root, "any/path/at.all"))]
    judges = (name for name, surface in surfaces.items() if surface.overlap(surface_of(_JUDGES), surface_of(())))
    for what, names in (
        ("no check, so complete once started", [name for name, task in tasks.items() if not task.checks]),
        ("may change any path that the plan allows", whole),
        ("may change CI or the policy", [name for name in judges if name not in whole]),
    ):
        if names:
            yield f"{what}: {', '.join(names)}"


def _section(title: str, lines: list[str], width: int, style: str = "bold") -> Iterator[Line]:
    if lines:
        yield from (Line(""), Line(title, style))
        for line in lines:
            yield from _item(line, width)


def _heading(live: Json, last: Signed | None, root: str, width: int) -> Iterator[Line]:
    name = f"{quoted(live['plan'])}, revision {live['revision']}, contract {compute_id(live)[:12]}"
    yield from _item(name, width, "bold", "")
    if "title" in live:
        yield from _item(f"title: {quoted(clip(live['title'], 200))}", width)
    yield from _item(f"paths are from {quoted(root) if root else 'the top of the repository'}", width)
    signed = last and f"revision {last.contract.revision}, signed by {quoted(last.by)} at {last.approval.when}"
    yield from _item(f"compared with {signed}" if signed else "no revision is signed yet, so all of it is new", width)


def _on_the_way(old: Json | None, between: list[Json], live: Json) -> Iterator[str]:
    """What only the revisions in between allowed."""

    def wider(document: Json) -> list[str]:
        tasks = terms.tasks_of(document)
        return [_in_a_line(one, tasks) for one in terms.changes(old, document) if one.widens]

    told = set(wider(live))
    for one in between:
        own = [line for line in wider(one) if line not in told]
        told.update(own)
        yield from (f"revision {one['revision']}: {line}" for line in own)


def contract_view(revisions: list[Json], last: Signed | None, root: str, width: int) -> Iterator[Line]:
    """`revisions` are the documents from the first to the one that is to be signed."""
    live, since = revisions[-1], last.contract.revision if last else 0
    old, tasks = revisions[since - 1] if since else None, terms.tasks_of(live)
    found, cautions = terms.changes(old, live), list(_cautions(live, root))
    new = {one.task: tasks[one.task] for one in found if one.task and one.what == terms.NEW_TASK}
    wider = [_change(one) for one in found if one.widens and one.task not in new]
    passed, reworded = list(_on_the_way(old, revisions[since:-1], live)), terms.other_changes(old, live) if old else []
    yield from _heading(live, last, root, width)
    if wider or new:
        yield from (Line(""), Line("Widens", "warning"))
        yield from (line for one in wider for line in _item(one, width))
        yield from _new_tasks(new, width)
    yield from _section("Also vouches for these unsigned revisions on the way", passed, width, "warning")
    yield from _section("Look twice", cautions, width, "warning")
    yield from _section("Narrows", [_change(one) for one in found if not one.widens], width)
    also = [", ".join(map(quoted, reworded))] * bool(reworded)
    yield from _section("Also changed; read these in the contract", also, width)
    total = count(len(wider) + len(new) + len(passed), "widening")
    renews = "; signing renews the approval" * (since == len(revisions))
    yield from (Line(""), Line(f"{total}, {len(cautions)} to look at twice{renews}", "bold"))


def signoff_view(event: Json, statement: str, evidence: str, width: int) -> Iterator[Line]:
    yield from _item(f"{quoted(event['plan'])}, the sign-off at seq {event['seq']}", width, "bold", "")
    for name, value in (
        ("task", event["task"]),
        ("criterion", event["criterion"]),
        ("which says", statement),
        ("recorded as by", event["actor"]["identity"]),
        ("at", event["ts"]),
        ("verdict", "met" if event["exit_code"] == 0 else "NOT met"),
        ("note", event.get("note", "")),
        ("evidence", event.get("evidence_path", "")),
    ):
        yield from _item(f"{name}: {quoted(value)}", width) if value else ()
    yield from _item(evidence, width)
