"""What a replay knows so far, as plain data.

Each part holds only what JSON can, and nests no deeper than a dict of lists, so that a state can be copied and stored.
It holds no line of the journal, but for a few that cite a file: an event is known by its ordinal.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from delegation_audit.journal.model.finding import At, Finding
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import Json

COPIED = ("task", "transport", "via", "kind", "profile", "target", "worktree")
ABSENT = False  # no field of a delegation may be a boolean
_ALL_ABSENT = [ABSENT] * len(COPIED)
T = TypeVar("T")


def copied_fields(event: Json) -> list[Any]:
    """The fields that a terminal event copies from its launch."""
    return list(map(event.get, COPIED, _ALL_ABSENT))


class End(NamedTuple):
    """The event that ended a delegation."""

    state: str
    ordinal: int
    seq: int
    result_path: str | None
    result_digest: str | None


class Delegation(NamedTuple):
    """A launch, and the event that ended it."""

    id: str
    task: str
    via: str
    worktree: str | None
    writes: bool
    copied: list[Any]
    contract_id: str
    prompt_digest: str | None
    ts: str
    ordinal: int
    seq: int
    end: End | None = None

    @staticmethod
    def from_json(row: list[Any]) -> "Delegation":
        *launch, end = row
        return Delegation._make([*launch, End(*end) if end else None])

    @property
    def state(self) -> str:
        return self.end.state if self.end else "launched"

    @property
    def transport(self) -> str:
        return str(self.copied[1])

    @property
    def folder(self) -> str:
        return f"{layout.DELEGATIONS}/{self.id}"

    @property
    def machine(self) -> str:
        """The machine in an interactive delegate's `machine:pane` target; empty for this one."""
        _, transport, _, _, _, target, _ = self.copied
        if transport != "interactive" or not target or ":" not in target:
            return ""
        machine: str = target.partition(":")[0]
        return "" if machine in ("local", "localhost") else machine


class Cited(NamedTuple):
    """A file that an event cites, and what the event recorded of it."""

    path: str
    expected: int | str | None  # of a log, an exit code or a leg's PASS or FAIL; otherwise the start of a digest
    content: str  # for the fingerprint, as Latin-1
    file: str | None
    line: int | None
    seq: int | None
    ordinal: int
    cause: str | None

    @staticmethod
    def by(at: At, path: str, expected: int | str | None, content: bytes = b"") -> "Cited":
        """The citation of a file by the event at that place."""
        return Cited(path, expected, content.decode("latin-1"), at.path, at.line, at.seq, at.ordinal, at.cause)

    @property
    def at(self) -> At:
        return At(self.file, self.content.encode("latin-1"), self.line, self.seq, self.ordinal, self.cause)


class Intake(SimpleNamespace):
    """How far the lines have been read, and the order that they came in."""

    def __init__(self) -> None:
        self.line = 0  # how many have been read of the file in hand
        self.lines = 0  # how many were not blank, in all files
        self.seq = 0  # the highest so far
        self.ts = ""
        self.url: str | None = None  # the events' schema. The first event sets it, since a generation may allow several
        self.stopped = False  # a limit was passed
        self.in_sequence = True  # the next event is in sequence exactly if its seq is the highest plus one
        self.irregular = False  # a seq was repeated or out of order
        self.last_seq = 0
        self.gap = [0, -1]  # the first and last seq of the latest gap
        self.bad_lines = 0
        # The fingerprints of faults that are still going on:
        self.skipped: str | None = None  # that of the line just before, if it was set aside
        self.disorder: str | None = None
        self.conflict: str | None = None
        self.seen: dict[str, int] = {}  # how often each odd line has come, by its digest
        self.odd: dict[str, list[Any]] = {}  # by ordinal: what an odd event's `At` has besides its line


class Losses(SimpleNamespace):
    """Events that are lost or unreadable. They only ever name a finding's cause, and never remove one."""

    def __init__(self) -> None:
        self.ordinal = 0  # of the latest loss
        self.fingerprint: str | None = None
        self.spare: list[str] = []
        self.excused: dict[str, str] = {}

    def add(self, ordinal: int, count: int, fingerprint: str) -> None:
        self.ordinal, self.fingerprint = ordinal, fingerprint
        self.spare += [fingerprint] * min(count, 10_000 - len(self.spare))

    def excuse(self, missing: str) -> str | None:
        """The fingerprint of a loss that would explain a missing event. Each lost event explains only one."""
        if missing not in self.excused and self.spare:
            self.excused[missing] = self.spare.pop()
        return self.excused.get(missing)

    def after(self, ordinal: int) -> str | None:
        """The fingerprint of the latest loss, if that came after an ordinal."""
        return self.fingerprint if self.ordinal > ordinal else None


class Revisions(SimpleNamespace):
    """Which revisions of the contract the events have cited."""

    def __init__(self) -> None:
        self.in_use: str | None = None  # the id that the latest event other than an approval may cite
        self.newest_used = 0
        self.newest_approved = 0
        self.approved: dict[str, int] = {}  # the ordinal of the first approval, by id
        self.unknown: dict[str, str] = {}  # the fingerprint of the first event that cited it, by id
        self.abandoned: dict[str, int] = {}  # the ordinal of the amendment that announced it, by id
        self.acts: dict[str, list[int]] = {}  # by id, the ordinals of the starts and launches under it


class Tasks(SimpleNamespace):
    """What happened to each task, as rising seqs, since a snapshot asks how things stood at an earlier one."""

    def __init__(self) -> None:
        self.starts: dict[str, list[int]] = {}
        self.passes: dict[str, list[int]] = {}  # by "task criterion trust"
        self.invalidations: dict[str, list[int]] = {}  # by criterion: every amendment that names it
        # By criterion: when an amendment of it took effect, and at the same index the latest one then in effect.
        self.effective_at: dict[str, list[int]] = {}
        self.effective: dict[str, list[int]] = {}
        self.awaiting: dict[str, list[str]] = {}  # by the id of a revision with no approval yet: "seq criterion"
        self.evaluations: dict[str, list[int]] = {}  # by invariant: the seq of the latest, and whether it passed
        self.blocks: dict[str, list[int]] = {}  # by task: raised and resolved in turn
        self.first_raised: dict[str, int] = {}  # by task
        self.blocked: list[str] = []  # the tasks with an active blocker, in that order
        self.signoffs: list[int] = []  # ordinals
        self.other_command_passes: dict[str, list[int]] = {}  # by "task criterion": passes that did not run the check


class Holdings(SimpleNamespace):
    """The open delegations, by id, and what they hold."""

    def __init__(self) -> None:
        self.open: dict[str, int] = {}  # the ordinal of the launch
        self.by_via: dict[str, int] = {}  # how many are open, by addon
        self.by_task: dict[str, list[str]] = {}  # the ids of those that write
        self.at_worktree: dict[str, list[str]] = {}
        self.worktree_of: dict[str, str] = {}


class Results(SimpleNamespace):
    """The results that lie outside their delegation's own folder."""

    def __init__(self) -> None:
        self.elsewhere: dict[str, str] = {}  # the delegation, by each path that it may be at
        self.outside_folder: list[str] = []  # the ids of those delegations


class Rows(Mapping[str, T]):
    """A table whose rows stay packed as JSON until they are needed.

    A row is replaced, never changed, so copies of the table share their rows.
    """

    def __init__(self, from_json: Callable[[Any], T], rows: dict[str, T | bytes] | None = None) -> None:
        self._from_json = from_json
        self._rows = rows or {}

    def __getitem__(self, key: str) -> T:
        row = self._rows[key]
        return self._from_json(json.loads(row)) if isinstance(row, bytes) else row

    def __setitem__(self, key: str, row: T) -> None:
        self._rows[key] = row

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def copy(self) -> "Rows[T]":
        return Rows(self._from_json, dict(self._rows))

    def pack(self) -> list[bytes]:
        """The table as lines of JSON: one with the keys, then one for each row."""
        rows = (row if isinstance(row, bytes) else json.dumps(row).encode() for row in self._rows.values())
        return [json.dumps(list(self._rows)).encode(), *rows]

    def unpack(self, lines: Iterator[bytes]) -> None:
        self._rows = dict(zip(json.loads(next(lines)), lines, strict=False))


_PARTS = ("intake", "losses", "revisions", "tasks", "holdings", "results")
_TABLES = ("delegations", "logs", "citations", "findings", "past_clashes")


class State:
    """All that a replay knows after some lines of a journal."""

    def __init__(self) -> None:
        self.intake, self.losses, self.revisions = Intake(), Losses(), Revisions()
        self.tasks, self.holdings, self.results = Tasks(), Holdings(), Results()
        self.types = bytearray()  # by ordinal, the code of each event's type; 0 for a line that was set aside
        self.delegations = Rows(Delegation.from_json)  # by id
        self.logs = Rows(lambda row: [Cited(*cited) for cited in row])  # by path
        self.citations = Rows(Cited._make)  # by ordinal
        self.findings = Rows(Finding._make)  # by their number, before the policy grades them
        self.past_clashes = Rows(Finding._make)  # by fingerprint

    def copy(self) -> "State":
        new = State()
        for part in _PARTS:
            vars(getattr(new, part)).update({name: _copy(value) for name, value in vars(getattr(self, part)).items()})
        for name in ("types", *_TABLES):
            setattr(new, name, getattr(self, name).copy())
        return new

    def pack(self) -> Iterator[bytes]:
        """The state as lines for `unpack`. None of them holds a newline."""
        yield json.dumps([vars(getattr(self, part)) for part in _PARTS]).encode()
        yield self.types.hex().encode()
        for name in _TABLES:
            yield from getattr(self, name).pack()

    @staticmethod
    def unpack(lines: Iterator[bytes]) -> "State":
        state = State()
        for part, values in zip(_PARTS, json.loads(next(lines)), strict=True):
            vars(getattr(state, part)).update(values)
        state.types = bytearray.fromhex(next(lines).decode())
        for name in _TABLES:
            getattr(state, name).unpack(lines)
        return state


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item[:] if isinstance(item, list) else item for key, item in value.items()}
    return value[:] if isinstance(value, list) else value
