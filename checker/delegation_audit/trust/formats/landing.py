"""A landing: one update of a protected ref, and the evidence that it drew on. It is an index, and proves nothing."""

from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.journal.records import documents, schemas

VERSION = 1
LARGEST = 1 << 20
PASSED, NOT_ENFORCED, LATE = "passed", "not-enforced", "late"


class LaterFormat(ValueError):
    """A landing that a later release wrote."""


class Landing(NamedTuple):
    """One update of a protected ref, with the records that it drew on."""

    ref: str
    old: str | None  # None if the ref was created
    new: str | None  # None if it was deleted
    start: str | None  # what it was judged from: `old`, or where a new ref began
    time: str  # as ssh-keygen takes a time
    verdict: str  # the server's, or LATE if it was recorded afterwards, at `time`
    default_tip: str | None = None
    records: Mapping[str, str] = {}  # the commit of each checkpoint, statement and signed change, by its ref
    squashed: tuple[str, ...] = ()  # the tips of the signed branches behind a squash or a rebase
    previous: str | None = None  # the commit of the landing before it

    @property
    def seconds(self) -> float:
        return documents.seconds_of(self.time)

    @property
    def kept(self) -> list[str]:
        """The commits that it keeps from being pruned, which are its commit's parents."""
        evidence = [*self.squashed, *sorted(self.records.values())]
        return list(dict.fromkeys(filter(None, [self.previous, self.new, *evidence])))

    def to_bytes(self) -> bytes:
        return documents.pretty({"version": VERSION, **self._asdict(), "records": dict(self.records)})


def parse_landing(data: bytes) -> Landing:
    """Reads a landing. Raises ValueError."""
    document = documents.parse(data)
    match document:
        case {"version": int(version)} if version > VERSION:
            raise LaterFormat(f"it is of format {version}")
    if problem := schemas.problem("landing", document):
        raise ValueError(problem)
    documents.seconds_of(document["time"])
    if document["old"] and document["start"] != document["old"]:
        raise ValueError("its start is not its old tip")
    if document["old"] is None and document["new"] is None:
        raise ValueError("it has neither an old tip nor a new one")
    del document["version"]
    return Landing(**document | {"squashed": tuple(document["squashed"])})
