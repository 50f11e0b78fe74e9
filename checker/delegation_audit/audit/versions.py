"""Versions of a plan in git, with one replay carried from each to the next where that only appends."""

from collections.abc import Sequence

from delegation_audit.audit.baselines import Baseline, Judged, judge
from delegation_audit.audit.session import Session
from delegation_audit.git import trees
from delegation_audit.git.objects import Tree
from delegation_audit.records import layout
from delegation_audit.records.files import FILE, FOLDER, Place, lookup
from delegation_audit.rules.replay import Audit, Replay

_LIVE_REPLAYS = 16
_REWRITTEN_BY_THE_WRITER = (layout.JOURNAL, layout.SNAPSHOT, layout.SEAL, layout.PENDING_SEAL)


class Versions:
    def __init__(self, session: Session, thorough: bool = True) -> None:
        """Unless `thorough`, files that a change leaves alone are not read again: their faults could only be old."""
        self.session = session
        self._thorough = thorough
        self._latest: dict[str, tuple[Replay, Audit]] = {}

    def journals(self) -> list[str]:
        """Those of the plans that were judged last."""
        return [f"{folder}/{layout.JOURNAL}" for folder in list(self._latest)[-2:]]

    def audit(self, place: Place, as_baseline: bool = False) -> Audit:
        return self._at(place, defer=as_baseline and not self._thorough)[1]

    def judge(self, place: Place, earlier: Sequence[Place], witnesses: Sequence[Place] = (), **how: bool) -> Judged:
        context = self.session.context
        bases, others = ([Baseline(one, context) for one in each] for each in (earlier, witnesses))
        if bases and bases[0].place.folder == place.folder:
            replay, before = self._at(bases[0].place, not self._thorough, following=place)
            bases[0].audit, audit = self._move(replay, before, place)
            if audit.state is replay.state:
                bases[0].appended_to = before.events
        else:
            audit = self.audit(place)
        return judge(audit, bases, self.session.policy, witnesses=others, **how)

    def _at(self, place: Place, defer: bool, following: Place | None = None) -> tuple[Replay, Audit]:
        if place.folder not in self._latest:
            return self._start(place, defer, following)
        replay, latest = self._latest[place.folder]
        if _top(latest.place) != _top(place):
            self._move(replay, latest, place)
        return self._latest[place.folder]

    def _start(self, place: Place, defer: bool = False, following: Place | None = None) -> tuple[Replay, Audit]:
        replay = Replay(place, self.session.context, resumable=True, following=following)
        if defer:
            replay.claims.defer()
        self._latest.pop(place.folder, None)
        self._latest[place.folder] = replay, replay.audit()
        if len(self._latest) > _LIVE_REPLAYS:
            del self._latest[next(iter(self._latest))]
        return self._latest[place.folder]

    def _move(self, replay: Replay, before: Audit, place: Place) -> tuple[Audit, Audit]:
        """The version that the replay is at, with all that bears on the next one, and that next one."""
        entries = (lookup(one.files, one.folder) for one in (before.place, place))
        changes = list(trees.changes(self.session.objects, place.folder, *entries))
        paths, free = [path for path, _, _ in changes], {f"{place.folder}/{name}" for name in _REWRITTEN_BY_THE_WRITER}
        only_adds = all(old is None or old.kind == FOLDER or path in free for path, old, _ in changes)
        # A link changes what other paths mean.
        plain = all(side.kind in (FILE, FOLDER) for _, *sides in changes for side in sides if side)
        if replay.claims.wake(paths if only_adds else None):
            before = replay.audit()
        if plain and replay.advance(place, paths):
            self._latest[place.folder] = replay, replay.audit()
            return before, self._latest[place.folder][1]
        return replay.audit() if replay.claims.wake() else before, self._start(place)[1]


def _top(place: Place) -> str:
    assert isinstance(place.files, Tree)
    return place.files.id
