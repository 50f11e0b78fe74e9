"""The replay: could the gated writer have written each event, given all that came before?

In order:
1. The manifest and the contract revisions are loaded.
2. The archives, oldest first, and the live journal are streamed once. A line that is no event of this plan is set
   aside. Any other is judged by the revision that it cites, and then changes the state.
3. What events claim about files is looked into.
4. What depends on how the journal ends is judged: open delegations, the snapshot and the seal.

A replay can be carried forward to a version of the plan that only appends, with the result of a fresh one.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from delegation_audit.records import journal, layout, limits, schemas
from delegation_audit.records.documents import Json
from delegation_audit.records.files import FILE, Place, is_inside
from delegation_audit.rules import contract, evidence, launch, ownership, seals, transitions
from delegation_audit.rules.chain import load_chain
from delegation_audit.rules.context import Context
from delegation_audit.rules.finding import At, Finding, at_file
from delegation_audit.rules.inspection import Inspection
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
    def __init__(self, place: Place, context: Context, resumable: bool = False) -> None:
        chain, findings = load_chain(place)
        self._skipped = chain is None
        self.state = State(place, context, chain or Chain({}, []))
        self.state.findings += findings
        self._intake = Intake(self.state)
        self._claims = _Claims(self.state, resumable)
        self._kinds: dict[str, tuple[Callable[[Any], bool], Handler | None, bool, str]] = {}
        self._settled_id: str | None = None  # a contract id that the next event may cite with no further look
        self._line = self._bytes = 0
        self.stopped = chain is None or (chain.generation or 0) > schemas.NEWEST
        if not self.stopped:
            self._read_all()

    @property
    def event_url(self) -> str:
        """The `schema` that the next event must have."""
        return self._intake.url or schemas.EVENT_URL.format(self.state.chain.generation)

    def defer_claims(self) -> None:
        """For a baseline: a closed delegation or a gate log is looked into only once `wake` says that it may differ."""
        state, deferred = self.state, self._claims.deferred
        home = f"{state.place.folder}/{layout.DELEGATIONS}"
        for one in state.delegations.values():
            if one.end and (one.result_path is None or one.result_path.startswith(f"{one.folder}/")):
                deferred.setdefault(f"{home}/{one.id}", []).append(one.launch.ordinal)
        for path, ordinal in state.logs.items():
            deferred.setdefault(f"{state.place.folder}/{path}", []).append(ordinal)
        for ordinals in deferred.values():
            for ordinal in filter(state.claims.__contains__, ordinals):
                self._claims.asleep[ordinal] = state.claims.pop(ordinal)

    def wake(self, added: Iterable[str] | None = None) -> bool:
        """Takes up the deferred claims that new paths bear on, or all of them. True if there were any."""
        claims = self._claims
        woken = (
            list(claims.asleep) if added is None else [one for path in added for one in claims.deferred.get(path, ())]
        )
        woken = [ordinal for ordinal in dict.fromkeys(woken) if ordinal in claims.asleep]
        self.state.claims |= {ordinal: claims.asleep.pop(ordinal) for ordinal in woken}
        return bool(woken)

    def reopen(self, changed: Iterable[str]) -> None:
        """Has the next audit look again into the claims about these paths."""
        self._claims.reopen(changed)

    def _read_all(self) -> None:
        place = self.state.place
        if journal.size(place) > limits.EVENTS:
            return self._stop(layout.JOURNAL, None, "the plan has more than 1 GiB of events")
        for name, last in layout.journal_files(place.listing()):
            entry, self._line = place.listing()[name], 0
            if entry.kind == FILE and not self.stopped:
                self.feed(place.files.chunks(entry), name)
            if last is not None and not self.stopped:
                self._intake.end_archive(f"{place.label}/{name}", last)
        return None

    def _stop(self, name: str, line: int | None, message: str) -> None:
        self.stopped = True
        self.state.report(
            LIMIT_EXCEEDED, at_file(f"{self.state.place.label}/{name}", message, line), message, halts=True
        )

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
        state, intake, kinds, lines = self.state, self._intake, self._kinds, block.split(b"\n")
        number, note_type, new_at = self._line, state.types.append, tuple.__new__
        seq, count, expected, ts = state.seq, state.lines, self._expected(), intake.ts
        for event, line in zip(journal.parse_batch(block, lines), lines, strict=True):
            number += 1
            # Nearly every line is the next event in the writer's bytes. `_replay_line` can judge any line.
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
            elif line.strip():
                self._line, state.seq, state.lines = number - 1, seq, count + 1
                self._replay_line(At(path, line, number, None, state.lines), finished)
                seq, count, expected, ts = state.seq, state.lines, self._expected(), intake.ts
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
        more = () if old == new else journal.appended(before.files.chunks(old), place.files.chunks(new))
        if more is None:
            return False
        self.state.place = place
        self.reopen(changed)
        self.feed(more)
        return True

    def audit(self) -> Audit:
        state = self.state
        if self._skipped:
            return Audit(state.place, [])
        claims, sealed, position = self._claims, seals.Sealing(), 0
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


class _Claims:
    """Looks into each claim once, and again only when a path that it consulted has changed."""

    def __init__(self, state: State, resumable: bool) -> None:
        self.state = state
        self.cited: set[str] = set()
        self.verified: Counter[str] = Counter()
        self.deferred: dict[str, list[int]] = {}  # by the folder or the log that they are about
        self.asleep: dict[int, Any] = {}
        self._resumable = resumable
        self._findings: dict[int, list[Finding]] = {}
        self._done: dict[int, tuple[Any, list[str]]] = {}
        self._by_path: dict[str, list[int]] = {}  # under "" are those that looked outside the plan folder

    def reopen(self, changed: Iterable[str]) -> None:
        for path in ("", *changed):
            for ordinal in self._by_path.pop(path, ()):
                self.state.claims.setdefault(ordinal, self._done[ordinal][0])

    def settle(self) -> list[Finding]:
        state, place = self.state, self.state.place
        for ordinal, claim in state.claims.items():
            look = Inspection(state)
            place.consulted.clear()
            claim[0](look, claim[1])
            if ordinal in self._done:
                self._forget(ordinal)
            if look.findings:
                self._findings[ordinal] = look.findings
            self.cited.update(look.cited)
            for path in look.verified:
                self.verified[path] += 1
            if self._resumable:
                self._done[ordinal] = claim, look.verified
                for path in place.consulted:
                    self._by_path.setdefault(path if is_inside(path, place.folder) else "", []).append(ordinal)
        state.claims.clear()
        return [found for _, findings in sorted(self._findings.items()) for found in findings]

    def _forget(self, ordinal: int) -> None:
        self._findings.pop(ordinal, None)
        for path in self._done[ordinal][1]:
            self.verified[path] -= 1
            if not self.verified[path]:
                del self.verified[path]


def audit(place: Place, context: Context) -> Audit:
    return Replay(place, context).audit()
