"""One revision of a contract."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from delegation_audit.journal.records import documents, journal, layout, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, Place, read
from delegation_audit.journal.records.generations import version_of

NO_ID = "0" * 64


class Task(NamedTuple):
    id: str
    title: str
    surface: tuple[str, ...]
    criteria: tuple[str, ...]
    parallel_safe: bool
    checks: tuple[str, ...]  # one for each of the criteria
    prerequisites: tuple[str, ...] = ()

    def checks_of(self, criterion: str) -> list[str]:
        return [check for name, check in zip(self.criteria, self.checks, strict=True) if name == criterion]


class Contract(NamedTuple):
    """The parts of one revision that the rules read."""

    id: str
    revision: int
    generation: int
    tasks: dict[str, Task]
    statements: dict[str, str]  # by criterion
    accepted: dict[str, list[str]]  # the trust that each criterion accepts
    may_delegate: bool
    commands: list[str]
    allowed_paths: list[str]
    invariants: Sequence[str] = ()  # their ids


def from_row(row: list[Any]) -> Contract:
    """Rebuilds a `Contract` that has been through JSON."""
    tasks = (
        Task._make(tuple(field) if isinstance(field, list) else field for field in task) for task in row[3].values()
    )
    return Contract._make([*row[:3], {task.id: task for task in tasks}, *row[4:]])


def compute_id(document: Json) -> str:
    body = {key: value for key, value in document.items() if key != "contract_id"}
    return hashlib.sha256(documents.canonical(body)).hexdigest()


def from_document(document: Json) -> Contract:
    """A `Contract` from a document that has passed its schema."""
    criteria = document["acceptance"]["criteria"]
    tasks = [
        Task(
            task["id"],
            task["title"],
            tuple(task["touched_surface"]),
            tuple(intent["criterion"] for intent in task["gate_intent"]),
            task.get("parallel_safe", False),
            tuple(intent["check"] for intent in task["gate_intent"]),
            tuple(task["prerequisites"]),
        )
        for task in document["tasks"]
    ]
    return Contract(
        id=document.get("contract_id") or compute_id(document),
        revision=int(document["revision"]),
        generation=version_of(document),
        tasks={task.id: task for task in tasks},
        statements={criterion["id"]: criterion["statement"] for criterion in criteria},
        accepted={criterion["id"]: criterion["accepted_evidence"] for criterion in criteria},
        may_delegate="agent_delegation" in document["permissions"]["granted"],
        commands=document["scope"]["allowed_command_classes"],
        allowed_paths=document["scope"]["allowed_paths"],
        invariants=[invariant["id"] for invariant in document["invariants"]],
    )


def check_limits(document: Json) -> None:
    """Checks the lengths of the lists that each event is held against. Raises LimitExceeded.

    The document has to fit its schema.
    """
    from delegation_audit.journal.records import pattern_limits  # a hook that finds the plan in its cache needs none

    tasks, scope = document["tasks"], document["scope"]
    if any(len(task["gate_intent"]) > limits.LISTED for task in tasks):
        raise limits.LimitExceeded(f"has a task with more than {limits.LISTED:,} gate intents")
    if len(scope["allowed_command_classes"]) > limits.LISTED:
        raise limits.LimitExceeded(f"has more than {limits.LISTED:,} command classes")
    pattern_limits.check_surfaces([task["touched_surface"] for task in tasks], scope["allowed_paths"])


def graph_problem(document: Json) -> str | None:
    """Why a contract's parts do not fit together, or None if they do.

    This is what a schema cannot say: ids are unique, references resolve, and prerequisites have no cycle.
    """
    import graphlib  # a hook that finds the plan in its cache does not pay for it

    tasks, criteria = document["tasks"], document["acceptance"]["criteria"]
    for items in (tasks, criteria, document["invariants"], document["resource_envelope"]["limits"]):
        for name, count in Counter(item["id"] for item in items).items():
            if count > 1:
                return f"the id {name} is used {count} times"
    prerequisites = {task["id"]: task["prerequisites"] for task in tasks}
    declared = {criterion["id"] for criterion in criteria}
    for task in tasks:
        for name in task["prerequisites"]:
            if name not in prerequisites:
                return f"{task['id']} needs {name}, which is not a task"
        for intent in task["gate_intent"]:
            if intent["criterion"] not in declared:
                return f"the gate intent of {task['id']} names {intent['criterion']}, which is not a criterion"
    try:
        graphlib.TopologicalSorter(prerequisites).prepare()
    except graphlib.CycleError as cycle:
        return "prerequisites form a cycle: " + documents.clip(" -> ".join(cycle.args[1]))
    if both := set(document["permissions"]["granted"]) & set(document["permissions"]["not_granted"]):
        return f"{min(both)} is both granted and not granted"
    return None


def plan_id(place: Place) -> str:
    """The id of revision 1, which a plan keeps wherever it moves. A broken plan gives it from what is left."""

    def id_in(name: str) -> object:
        entry = place.listing().get(name)
        if not entry or entry.kind != FILE:
            return None
        if name == layout.JOURNAL:
            return documents.parse(next(journal.lines(place), b""))["contract_id"]
        document = documents.parse(read(place.files, entry))
        if name == layout.MANIFEST:
            return document["contract"]["id"]
        return document.get("contract_id") or compute_id(document)

    for name in (layout.MANIFEST, layout.CONTRACT, layout.JOURNAL):
        try:
            stated = id_in(name)
        except (ValueError, KeyError, TypeError, AttributeError):
            continue
        if isinstance(stated, str) and len(stated) == len(NO_ID) and not stated.strip("0123456789abcdef"):
            return stated
    return NO_ID
