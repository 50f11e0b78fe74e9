"""The replay: could the gated writer have written each event, given all that came before?

In order:
1. The manifest and the contract revisions are loaded.
2. The archives, oldest first, and the live journal are streamed once. A line that is no event of this plan is set
   aside. Any other is judged by the revision that it cites, and then changes the state.
3. What events claim about files is looked into.
4. What depends on how the journal ends is judged: open delegations, the snapshot and the seal.

A replay can be carried forward to a version of the plan that only appends, with the result of a fresh one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import compress
from operator import itemgetter, not_
from typing import Any, NamedTuple

from delegation_audit.records import journal, layout, limits, schemas, shapes
from delegation_audit.records.documents import Json
from delegation_audit.records.files import FILE, Entry, Place
from delegation_audit.rules import contract, evidence, launch, ownership, seals, transitions
from delegation_audit.rules.chain import load_chain
from delegation_audit.rules.claims import Claims
from delegation_audit.rules.context import Context
from delegation_audit.rules.finding import At, Finding, at_file
from delegation_audit.rules.records import LIMIT_EXCEEDED, Intake
from delegation_audit.rules.snapshot import check_snapshot
from delegation_audit.rules.state import Chain, State

Handler = Callable[[State, Json, At], None]
_HANDLERS: dict[str, Handler] = {
    "approval": contract.on_approval,
    "amendment": contract.on_amendment,
    "task_start": launch.on_task_start,
    "delegation": transitions.on_delegation,
    "gate_run": evidence.on_gate_run,
    "control_pair": evidence.on_control_pair,
    "observation": evidence.on_statement,
    "resource_sample": evidence.on_statement,
}
_envelope = itemgetter("contract_id", "schema", "plan")
_WITHOUT_NUMBERS = ("approval", "amendment", "task_start", "delegation", "observation", "intervention")


class Audit(NamedTuple):
    """One version of a plan, judged. `state`, `cited` and `verified` move on with the replay; the rest stays."""

    place: Place
    findings: list[Finding]
    state: State | None = None  # None for a plan that is skipped
    events: int = 0
    digests: int = 0
    removable: int = 0  # the ordinal of the last line, if neither the snapshot nor the seal has seen it
    sealing: seals.Sealing = seals.Sealing()
    cited: Collection[str] = ()
    verified: Collection[str] = ()
    open: tuple[str, ...] = ()  # the ids of the open delegations


class Replay:
    def __init__(self, place: Place, context: Context, resumable: bool = False, following: Place | None = None) -> None:
        """`following` is the version that it is likely to advance to."""
        chain, findings = load_chain(place)
        self._skipped = chain is None
        self.state = State(place, context, chain or Chain({}, []))
        self.state.findings += findings
        self._intake = Intake(self.state)
        self.claims = Claims(self.state, resumable)
        self._kinds: dict[str, tuple[Callable[[Any], bool], Handler | None, bool, str]] = {}
        self._settled_id: str | None = None  # a contract id that the next event may cite with no further look
        self._shapes: defaultdict[tuple[str | None, ...], shapes.Shapes] = defaultdict(shapes.Shapes)  # by envelope
        self._line = self._bytes = 0
        self._growth: dict[tuple[Entry, Entry], journal.Growth] = {}
        self.stopped = chain is None or (chain.generation or 0) > schemas.NEWEST
        if not self.stopped:
            self._read_all(following)

    @property
    def event_url(self) -> str:
        """The `schema` that the next event must have."""
        return self._intake.url or schemas.EVENT_URL.format(self.state.chain.generation)

    def _read_all(self, following: Place | None) -> None:
        place = self.state.place
        if journal.size(place) > limits.EVENTS:
            return self._stop(layout.JOURNAL, None, "the plan has more than 1 GiB of events")
        for name, last in layout.journal_files(place.listing()):
            entry, self._line = place.listing()[name], 0
            if entry.kind == FILE and not self.stopped:
                chunks = place.files.chunks(entry)
                new = following.listing().get(name) if following and name == layout.JOURNAL else None
                if following and new and new.kind == FILE and new != entry:
                    growth = self._growth[entry, new] = journal.Growth(following.files.chunks(new))
                    chunks = growth.beside(chunks)
                self.feed(chunks, name)
            if last is not None and not self.stopped:
                self._intake.end_archive(f"{place.label}/{name}", last)
        return None

    def _stop(self, name: str, line: int | None, message: str) -> None:
        self.stopped = True
        at = at_file(f"{self.state.place.label}/{name}", message, line)._replace(ordinal=self.state.lines + 1)
        self.state.report(LIMIT_EXCEEDED, at, message, halts=True)

    def feed(self, chunks: Iterable[bytes], name: str = layout.JOURNAL) -> None:
        """Replays more bytes of a journal file."""
        path, progress = f"{self.state.place.label}/{name}", self.state.context.progress
        try:
            for block, finished in journal.batches(chunks):
                self._replay(block, path, finished or name != layout.JOURNAL)
                if progress:
                    self._bytes += len(block)
                    progress(self.state.place.name, self._bytes, journal.size(self.state.place))
        except limits.LimitExceeded as error:
            subject = "the journal" if "lines that" in str(error) else "a line"
            self._stop(name, self._line + 1, f"{subject} {error}, so the replay stops here")

    def _replay(self, block: bytes, path: str, finished: bool) -> None:
        """Nearly every line is the next event in the writer's bytes, and takes one of two short cuts."""
        state, intake, kinds, lines = self.state, self._intake, self._kinds, block.split(b"\n")
        number, note_type, new_at = self._line, state.types.append, tuple.__new__
        seq, count, expected, ts = state.seq, state.lines, self._expected(), intake.ts
        shaped_for, known = expected, self._shapes[expected]
        learning, stamp = count > shapes.LEARN_AFTER and known.wants_more, b""
        matches = list(map(known.match, lines)) if known.match else [None] * len(lines)
        parsed = iter(journal.parse_batch(block, list(compress(lines, map(not_, matches)))))
        for line, match in zip(lines, matches, strict=True):
            number += 1
            # It has the shape of an accepted event that changed nothing but the seq and the clock.
            if match and expected is shaped_for and int(match[(last := match.lastindex or 0) - 1]) == seq + 1:
                if match[last] != stamp and intake.tick(match[last].decode()):
                    stamp, ts = match[last], intake.ts
                if match[last] == stamp:
                    seq += 1
                    count += 1
                    note_type(known.kinds[last])
                    continue
            # It survived a round trip, and has the usual envelope.
            event: Any = None if match else next(parsed)
            stamp = b""
            try:
                is_valid, handler, has_numbers, kind = kinds[event["type"]]
                usual = (
                    event["seq"] == seq + 1
                    and _envelope(event) == expected
                    and is_valid(event)
                    and (not journal.FLOAT.search(line) if has_numbers else type(event["seq"]) is int)
                    and (event["ts"] == ts or intake.tick(ts := event["ts"]))
                )
            except (KeyError, TypeError):
                usual = False
            if usual:
                seq += 1
                count += 1
                note_type(kind)
                if handler and (kind != "observation" or "evidence_path" in event or event["trust"] != "asserted"):
                    state.seq, state.lines = seq, count
                    handler(state, event, new_at(At, (path, line, number, seq, count, None)))
                elif learning and expected is shaped_for:
                    known.learn(event)
                    learning = False
            elif line.strip():
                self._line, state.seq, state.lines = number - 1, seq, count + 1
                self._replay_line(At(path, line, number, None, state.lines), finished)
                seq, count, expected, ts = state.seq, state.lines, self._expected(), intake.ts
                expected = shaped_for if expected == shaped_for else expected
        self._line, state.seq, state.lines = number, seq, count

    def _expected(self) -> tuple[str | None, ...]:
        """The envelope of an event that needs no further look."""
        return (
            (self._settled_id, self._intake.url, self._intake.plan) if self._intake.steady and self._settled_id else ()
        )

    def _replay_line(self, at: At, finished: bool) -> None:
        examined = self._intake.examine(at, finished)
        if examined is None:
            return
        event, at = examined
        kind, handler = event["type"], _HANDLERS.get(event["type"])
        self._kinds[kind] = schemas.validator(f"event:{kind}"), handler, kind not in _WITHOUT_NUMBERS, kind
        self._intake.set_clock(event["ts"], at)
        self._settled_id = event["contract_id"] if contract.cite(self.state, event, at) else None
        self.state.types.append(kind)
        if handler:
            handler(self.state, event, at)

    def advance(self, place: Place, changed: Collection[str]) -> bool:
        """Moves to another version of the plan, unless it needs a fresh replay. `changed` has paths in the tree."""
        before, now = self.state.place, place.listing()
        old, new = before.listing().get(layout.JOURNAL), now.get(layout.JOURNAL)
        core = [path.removeprefix(place.folder + "/") for path in changed]
        if (
            self.stopped
            or self.state.chain.fault
            or not self.state.lines
            or (before.folder, before.label) != (place.folder, place.label)
            or any(layout.is_core(name) for name in core if name != layout.JOURNAL)
            or not (old and new and old.kind == new.kind == FILE)
            or journal.size(place) > limits.EVENTS
        ):
            return False
        if growth := self._growth.pop((old, new), None):
            more = growth.appended()
        else:
            more = iter(()) if old == new else journal.appended(before.files.chunks(old), place.files.chunks(new))
        if more is None:
            return False
        self.state.place = place
        self.claims.reopen(changed)
        self.feed(more)
        return True

    def audit(self) -> Audit:
        state = self.state
        if self._skipped:
            return Audit(state.place, [])
        claims, sealed, position = self.claims, seals.Sealing(), 0
        found = state.findings + claims.settle()
        if not self.stopped:
            position, faults = check_snapshot(state)
            found += [*ownership.standing(state), *launch.disabled_addons(state), *faults]
            if signers := state.context.policy.signers:
                sealed = seals.sealing(state, signers)
                found += seals.check_seal(state, sealed)
        removable = state.lines if position < max(state.seq, 1) and sealed.events < state.lines else 0
        digests = claims.verified.total()
        files = claims.cited, claims.verified
        return Audit(state.place, found, state, state.lines, digests, removable, sealed, *files, tuple(state.open))


def audit(place: Place, context: Context) -> Audit:
    return Replay(place, context).audit()
