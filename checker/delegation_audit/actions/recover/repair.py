"""Setting a plan right: back to its baseline where that was changed, and cut before its first new fault.

It goes in rounds. Each audits the plan afresh and takes one step, and within a step the journal changes last. So a
repair that is cut off is finished by running it again.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from delegation_audit.actions.recover.aside import Aside, dropped, lines_of
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records import journal, layout, limits
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, Entry, Place, is_inside, join, lookup, walk
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.chain import read_json
from delegation_audit.journal.rules.history import HISTORY_REWRITTEN
from delegation_audit.journal.rules.records import BROKEN_SEQUENCE
from delegation_audit.store.checkpoints.keep import is_gits
from delegation_audit.store.plans.auditor import Assessment, Auditor, Baseline
from delegation_audit.store.plans.find import afresh, path_of

_MOST_ROUNDS = 50
_NAMED = re.compile(rb'"(?:evidence_path|log|delegation_id|contract_id)":"([^"]*)"')


class Repaired(NamedTuple):
    """A plan after its repair, with the files that were put back and the events that were dropped."""

    assessed: Assessment  # as the plan now stands
    put_back: list[str]
    dropped: list[Json]
    lost_to: int | None  # the last seq that the snapshot had seen, if no copy of the journal has it


class Repair:
    """The repair of one plan on disk. The caller holds the plan's lock.

    Each step takes the plan's faults, and returns whether it changed anything.
    """

    def __init__(self, auditor: Auditor, place: Place, baseline: Baseline | None, aside: Aside) -> None:
        self._auditor = auditor
        self._place = place
        self._baseline = baseline
        self._aside = aside
        self._put_back: list[str] = []

    def run(self) -> Repaired:
        place = afresh(self._place)
        old_lines = [*self._aside.journal_lines(place.folder), *lines_of(place)]
        snapshot_seq = _snapshot_position(place)
        assessed = first = self._assess()
        for _ in range(_MOST_ROUNDS):
            faults = [finding for finding in assessed.graded.errors if RULES[finding.rule].repairable]
            steps = self._records_back, self._files_back, self._cut, self._files_aside
            if not faults or not any(step(assessed, faults) for step in steps):
                break
            assessed = self._assess()
        lost = snapshot_seq > max(first.replay.seq, assessed.replay.seq) and assessed is not first
        return Repaired(
            assessed, self._put_back, dropped(old_lines, lines_of(assessed.place)), snapshot_seq if lost else None
        )

    def _assess(self) -> Assessment:
        return self._auditor.assess(afresh(self._place), list(filter(None, [self._baseline])))

    def _records_back(self, assessed: Assessment, faults: list[Finding]) -> bool:
        """Puts back all of the baseline's records, if its events are no longer the start of the journal."""
        if self._baseline is None:
            return False
        place, base = assessed.place, self._baseline.place
        rewrites = [fault for fault in faults if fault.rule == HISTORY_REWRITTEN.name]
        among_old = any(0 < fault.ordinal <= assessed.recorded and fault.halts for fault in faults)
        replaced = rewrites and plan_id(place) != plan_id(base)
        if not (among_old or replaced or any(_inner(place, fault) == layout.JOURNAL for fault in rewrites)):
            return False
        records = _core_files(base)
        changed = self._put(
            place,
            {f"{place.folder}/{inner}": entry for inner, entry in records.items()},
            self._dependents(assessed, lines_of(base)),
        )
        extra = [name for name, _ in layout.journal_files(place.listing()) if name not in records]
        for name in extra:
            self._aside.remove(f"{place.folder}/{name}")
        return changed or bool(extra)

    def _files_back(self, assessed: Assessment, faults: list[Finding]) -> bool:
        """Puts back the baseline's version of each file that a fault is about, but for the journal."""
        if self._baseline is None:
            return False
        place, base = assessed.place, self._baseline.place
        files: dict[str, Entry] = {}
        for inner in dict.fromkeys(_inner(place, fault) for fault in faults):
            if not inner or layout.journal_files([inner]) or is_gits(inner):
                continue
            homes = [(place.folder, base.folder)]
            if is_inside(inner, layout.RESULTS):  # outside its folder, a plan answers only for the root's own results
                homes.append((place.root, base.root))
            for folder, old in homes:
                entry = lookup(base.files, join(old, inner))
                if entry and entry.kind == FILE:
                    files[join(folder, inner)] = entry
        return self._put(place, files)

    def _put(self, place: Place, files: dict[str, Entry], removing: Iterable[str] = ()) -> bool:
        """Puts back those of the baseline's files that differ, and returns whether there were any."""
        assert self._baseline
        source = self._baseline.place.files
        due = {path: source.chunks(entry) for path, entry in files.items() if not _holds(place, path, entry)}
        self._aside.change(due, self._scratch, removing)
        self._put_back += map(place.shown, due)
        return bool(due)

    @property
    def _scratch(self) -> str:
        return f"{path_of(self._place)}/{layout.LOCK}"

    def cut_from(self, ordinal: int) -> None:
        """Sets aside the event at `ordinal` and all later ones, whether or not it is at fault."""
        self._cut_at(self._assess(), ordinal, set())

    def _cut(self, assessed: Assessment, faults: list[Finding]) -> bool:
        """Cuts the journal before the first new event that a fault is blamed on."""
        place = assessed.place
        blamed = (_blamed(assessed, fault) for fault in faults)
        first = min((ordinal for ordinal in blamed if ordinal > assessed.recorded), default=None)
        misnamed = {
            _inner(place, fault) for fault in faults if not fault.ordinal and fault.rule == BROKEN_SEQUENCE.name
        }
        return self._cut_at(assessed, first, misnamed)

    def _cut_at(self, assessed: Assessment, first: int | None, misnamed: set[str]) -> bool:
        """Cuts the journal before the event `first`, or after a misnamed file. Returns whether there was such a place.

        The file in which the cut falls becomes the live journal, and later files are set aside.
        """
        place = assessed.place
        files = journal.files(place)
        kept: list[bytes] = []
        for at, (name, entry) in enumerate(files):
            own, whole = _lines_in(place, entry, None if first is None else first - 1 - len(kept))
            kept += own
            if name in misnamed or not whole:
                live = {f"{place.folder}/{layout.JOURNAL}": (line + b"\n" for line in own)}
                self._aside.change(live, self._scratch, removing=self._dependents(assessed, kept))
                for archive in reversed([name for name, _ in files[at:] if name != layout.JOURNAL]):
                    self._aside.remove(f"{place.folder}/{archive}")
                return True
        return False

    def _files_aside(self, assessed: Assessment, faults: list[Finding]) -> bool:
        """Sets aside the files at fault that the baseline never had, and that no new event depends on."""
        place = assessed.place
        base = self._baseline.place if self._baseline else None
        moved = False
        for inner in sorted({_inner(place, fault) for fault in faults} - {""}):
            is_new = not (base and lookup(base.files, f"{base.folder}/{inner}"))
            if is_new and not layout.is_core(inner) and lookup(place.files, f"{place.folder}/{inner}"):
                self._aside.remove(f"{place.folder}/{inner}")
                moved = True
        return moved

    def _dependents(self, assessed: Assessment, kept: list[bytes]) -> list[str]:
        """The files that only the dropped events made. The writer would overwrite them, or answer from them."""
        place = assessed.place
        gone = dropped(lines_of(place), kept)
        if not gone:
            return []
        still_named: set[str] = set()
        for line in kept:
            still_named.update(name.decode(errors="replace") for name in _NAMED.findall(line))
        made = [layout.GATE_CACHE]
        for event in gone:
            made += _made_by(assessed, event, still_named)
        paths = [f"{place.folder}/{inner}" for inner in made]
        return [path for path in paths if lookup(place.files, path)]


def _core_files(place: Place) -> dict[str, Entry]:
    """A plan's core records, keyed by their path in the plan, with the live journal last."""
    files = {path.removeprefix(place.folder + "/"): entry for path, entry in walk(place.files, place.folder)}
    core = [inner for inner, entry in files.items() if entry.kind == FILE and layout.is_core(inner.partition("/")[0])]
    return {inner: files[inner] for inner in sorted(core, key=lambda inner: inner == layout.JOURNAL)}


def _holds(place: Place, path: str, entry: Entry) -> bool:
    now = lookup(place.files, path)
    return now is not None and now.kind == FILE and place.files.content_id(now) == entry.key


def _lines_in(place: Place, entry: Entry, most: int | None) -> tuple[list[bytes], bool]:
    """A journal file's first lines, and whether they are all that it has."""
    blocks = (block.split(b"\n") for block, _ in journal.batches(place.files.chunks(entry)))
    lines: list[bytes] = []
    with suppress(limits.LimitExceeded):
        for line in filter(bytes.strip, chain.from_iterable(blocks)):
            if len(lines) == most:
                return lines, False
            lines.append(line)
        return lines, True
    return lines, most is None


def _made_by(assessed: Assessment, event: Json, still_named: set[str]) -> Iterator[str]:
    replay = assessed.replay
    logs = [str(event.get("evidence_path"))]
    for leg in (event.get("old_leg"), event.get("new_leg")):
        if isinstance(leg, dict):
            logs.append(str(leg.get("log")))
    for log in logs:
        if is_inside(log, layout.GATES) and log != layout.GATES and log not in still_named:
            yield log
    if delegation := replay.state.delegations.get(str(event.get("delegation_id"))):
        if delegation.id not in still_named:
            yield delegation.folder
        elif delegation.end and delegation.end.seq == event.get("seq") and delegation.end.ordinal > assessed.recorded:
            yield f"{delegation.folder}/{layout.RECEIPT}"
    contract = replay.chain.by_id.get(str(event.get("contract_id")))
    if contract and contract.revision > 1 and contract.id not in still_named:
        yield f"{layout.REVISIONS}/contract.r{contract.revision}.json"


def _inner(place: Place, finding: Finding) -> str:
    """The file that a finding is about, as an event would cite it."""
    if finding.subject:
        folder = place.folder if is_inside(finding.subject, place.folder) else place.root
        return finding.subject.removeprefix(f"{folder}/")
    if finding.path and is_inside(finding.path, place.label):
        return finding.path.removeprefix(place.label + "/")
    return ""


def _blamed(assessed: Assessment, finding: Finding) -> int:
    """The ordinal of the event at fault, or 0.

    A request stands or falls with its launch, and a receipt with its end.
    """
    folder, _, name = _inner(assessed.place, finding).rpartition("/")
    delegation = assessed.replay.state.delegations.get(folder.removeprefix(layout.DELEGATIONS + "/"))
    if finding.ordinal or delegation is None:
        return finding.ordinal
    ends = delegation.end.ordinal if delegation.end else 0
    return {layout.REQUEST: delegation.ordinal, layout.RECEIPT: ends}.get(name, 0)


def _snapshot_position(place: Place) -> int:
    """The last seq that the plan's snapshot has seen, or 0 if that cannot be read."""
    with suppress(TypeError, KeyError, AttributeError, ValueError, OverflowError):
        return max(int(position.get("seq", 0)) for position in read_json(place, layout.SNAPSHOT)["positions"].values())
    return 0
