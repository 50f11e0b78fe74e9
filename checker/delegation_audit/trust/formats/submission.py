"""A submission: the file by which a change says which tasks it delivers."""

from typing import NamedTuple

from delegation_audit.journal.records import documents, formatted, schemas

VERSION = 1
FOLDER = ".delegation-audit/submissions"
LARGEST = 1 << 20


class TaskKey(NamedTuple):
    """What identifies a task across contracts. A task lands once, under whatever contract."""

    root: str
    plan: str
    task: str


class Submission(NamedTuple):
    """The tasks of one plan that a change delivers."""

    plan: str
    root: str
    contract_id: str
    tasks: tuple[str, ...]

    def to_bytes(self) -> bytes:
        return formatted.to_bytes({"version": VERSION, **self._asdict()})


def parse_submission(data: bytes) -> Submission:
    """Reads a submission. Raises ValueError."""
    document = documents.parse(data)
    if problem := schemas.problem("submission", document):
        raise ValueError(problem)
    return Submission(document["plan"], document["root"], document["contract_id"], tuple(document["tasks"]))


def tasks_named_in(data: bytes) -> list[TaskKey]:
    """The tasks that a file in a ref's history has spent. It need not be valid: another release may have taken it."""
    try:
        document = documents.parse(data)
    except ValueError:
        return []
    match document:
        case {"root": str(root), "plan": str(plan), "tasks": list(tasks)}:
            return [TaskKey(root, plan, task) for task in tasks if isinstance(task, str)]
    return []
