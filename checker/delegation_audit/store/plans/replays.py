"""The one way to a replay: from the furthest stored state whose bytes the journal still starts with."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from delegation_audit.journal.engine import replay as engine
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Verify, cannot_verify
from delegation_audit.journal.records import journal, layout, limits
from delegation_audit.journal.records.files import FILE, Entry, Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.cache import Cache, Cursor, StoredReplay
from delegation_audit.system.git.objects import Tree


class _Reached(NamedTuple):
    """A replay, with the cursor at its end and the stored one that it started from."""

    replay: Replay
    cursor: Cursor | None = None  # none for a journal that cannot be advanced from its end
    start: Cursor | None = None


class _Hashed:
    """A file's bytes, hashed as they are read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.digest = hashlib.sha256()
        self.size = 0
        self.ends_line = False

    def _note(self, chunk: bytes) -> bytes:
        self.digest.update(chunk)
        self.size += len(chunk)
        if chunk:
            self.ends_line = chunk.endswith(b"\n")
        return chunk

    def starts_with(self, cursor: Cursor) -> bool:
        """Whether the file starts with the bytes of a cursor. It is read that far and no further."""
        for chunk in self._chunks:
            wanted = cursor.size - self.size
            self._note(chunk[:wanted])
            if len(chunk) >= wanted:
                self._chunks = chain([chunk[wanted:]], self._chunks)
                break
        return self.digest.hexdigest() == cursor.digest

    def rest(self) -> Iterable[bytes]:
        return map(self._note, self._chunks)


class Replays:
    """Replays plans under one policy, through the cache if there is one."""

    def __init__(
        self,
        policy: Policy,
        cache: Cache | None,
        progress: engine.ProgressCallback = engine.no_progress,
        verify: Verify = cannot_verify,
    ) -> None:
        self._policy = policy
        self._cache = cache
        self._progress = progress
        self._verify = verify

    def of(self, place: Place) -> Replay:
        return self._reach(place, self._key(place)).replay

    def after(self, earlier: Place, place: Place) -> tuple[Replay | None, Replay]:
        """The replays of an earlier and a later version.

        The earlier is None unless the journal has done nothing since but grow, and the contracts nothing.
        """
        key = self._key(place)
        if key is None or key != self._key(earlier):
            return None, self._reach(place, key).replay
        before = self._reach(earlier, key)
        now = self._reach(place, key, first=before.cursor)
        return before.replay if before.cursor and now.start == before.cursor else None, now.replay

    def _key(self, place: Place) -> str | None:
        """The cache key for all that a replay depends on but the live journal's bytes.

        None for a plan that is not stored, such as one that lacks a record.
        """
        entries = {name: entry for name, entry in place.listing().items() if layout.is_core(name)}
        if self._cache is None or not entries.keys() >= {layout.CONTRACT, layout.MANIFEST, layout.JOURNAL}:
            return None
        entries |= {f"{layout.REVISIONS}/{name}": entry for name, entry in place.listing(layout.REVISIONS).items()}
        live, tree = entries.pop(layout.JOURNAL), place.files
        if live.kind != FILE or (tree.location and _is_oversized(place, entries.values())):
            return None
        files = sorted(
            (name, entry.kind, entry.kind == FILE and tree.content_id(entry)) for name, entry in entries.items()
        )
        settings = sorted(self._policy.addons.items()), self._policy.shared_paths
        return self._cache.key((place.folder, place.label, settings, files))

    def _reach(self, place: Place, key: str | None, first: Cursor | None = None) -> _Reached:
        """Replays a plan from its furthest stored state, and stores the result.

        `first` is tried before other cursors.
        """
        if isinstance(place.files, Tree) and (live := place.listing().get(layout.JOURNAL)):
            place.files.objects.keep_once_read(live.key)  # for its seal, or for the line that a finding is about
        if key is None or self._cache is None:
            return _Reached(engine.whole(place, self._policy, self._progress, self._verify))
        start, stored, source = _furthest(self._cache, key, place, first)
        if stored is None:
            replay = engine.begin(place, self._policy, self._progress, self._verify)
        else:
            state = stored.state.copy() if source else stored.state
            replay = Replay(place, self._policy, stored.chain, state, self._verify)
        if source is None:
            return _Reached(replay, start, start)
        engine.advance(replay, self._progress(place, source.rest()))
        if replay.stopped or not replay.lines or (source.size and not source.ends_line):
            return _Reached(replay, None, start)
        blob = place.files.content_id(place.listing()[layout.JOURNAL])
        cursor = Cursor(key, source.size, source.digest.hexdigest(), blob)
        self._cache.put(cursor, StoredReplay(replay.chain, replay.state))
        return _Reached(replay, cursor, start)


def _furthest(
    cache: Cache, key: str, place: Place, first: Cursor | None
) -> tuple[Cursor | None, StoredReplay | None, _Hashed | None]:
    """The stored state to start from, if there is one, and what is left of the live journal, if anything is."""
    entry, cursors = place.listing()[layout.JOURNAL], dict.fromkeys(filter(None, [first, *cache.cursors(key)]))
    to_match = [first] if first else cursors
    for cursor in to_match:
        if cursor.blob == entry.key and (stored := cache.get(cursor)):  # git has hashed it for us
            return cursor, stored, None
    size = place.files.size(entry)
    if journal.size(place) <= limits.EVENTS:
        for cursor in cursors:
            if cursor.size > size:
                continue
            source = _Hashed(place.files.chunks(entry))
            if source.starts_with(cursor) and (stored := cache.get(cursor)):
                return cursor, stored, source if cursor.size < size else None
    return None, None, _Hashed(place.files.chunks(entry))


def _is_oversized(place: Place, entries: Iterable[Entry]) -> bool:
    """Whether the files are past the limit on events.

    Such files are refused unread, and so must not be hashed first.
    """
    return sum(place.files.size(entry) for entry in entries if entry.kind == FILE) > limits.EVENTS
