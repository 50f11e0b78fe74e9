"""Stored replays, in the git directory. Whatever goes wrong here is a miss, and costs only time.

An entry's name says what it was made from: a key for all but the live journal, and a cursor in that. Its last line is
a digest of its name and content. Entries are never changed, so hooks that run at once need no lock.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import Any, NamedTuple

import delegation_audit
from delegation_audit.journal.model.replay import Chain
from delegation_audit.journal.model.state import State
from delegation_audit.journal.records import contract
from delegation_audit.system.writing import scratch_name

MOST_BYTES, MOST_ENTRIES = 512 << 20, 8192
_OF_ONE_KEY = 4  # branches of one plan
_LINES_IN_MEMORY = 3_000_000
_REPLAY_CODE = "journal/records", "journal/model", "journal/rules", "journal/engine", "store/plans"
_LIBRARIES = ("jsonschema", "jsonschema_rs", "orjson")  # they word findings


class Cursor(NamedTuple):
    """How far a stored replay has read, and under which key."""

    key: str
    size: int  # of the live journal's prefix that was replayed
    digest: str  # its SHA-256
    blob: str  # the id that git gives to it

    @property
    def name(self) -> str:
        return ".".join(map(str, self))


class StoredReplay(NamedTuple):
    chain: Chain
    state: State


class Cache:
    """Replays and small notes, in memory and in the git directory. Replays are written when the `with` block ends.

    With no git directory, it lasts as long as the command, and holds only what the command has worked out itself.
    """

    def __init__(self, git_dir: str | None = None) -> None:
        self._git_dir = git_dir
        self._folder = git_dir and f"{git_dir}/delegation-audit/cache"
        self._recent: dict[str, dict[Cursor, StoredReplay]] = {}
        self._due: dict[str, list[Cursor]] = {}  # of each key the last two: a version, and its baseline
        self._lines = 0
        self._grown = False

    def key(self, facts: object) -> str:
        """A digest of the facts that an entry depends on, and for a cache on disk of our code too."""
        return hashlib.sha256(ascii((self._folder and _code_digest(), facts)).encode()).hexdigest()[:40]

    @cached_property
    def _on_disk(self) -> dict[str, list[Cursor]]:
        by_key: dict[str, list[Cursor]] = {}
        if not self._folder:
            return by_key
        with suppress(OSError):
            for name in os.listdir(self._folder):
                with suppress(ValueError):
                    key, size, digest, blob = name.split(".")
                    by_key.setdefault(key, []).append(Cursor(key, int(size), digest, blob))
        return by_key

    def cursors(self, key: str) -> list[Cursor]:
        """The cursors of the replays under a key, the furthest first."""
        return sorted({*self._recent.get(key, ()), *self._on_disk.get(key, ())}, reverse=True)

    def get(self, cursor: Cursor) -> StoredReplay | None:
        """The replay that is stored at a cursor, or None. Its state is shared: copy it before you advance it."""
        if stored := self._recent.get(cursor.key, {}).get(cursor):
            return stored
        with suppress(OSError, ValueError, TypeError, LookupError, AttributeError, StopIteration, RecursionError):
            lines = self._read(cursor.name)
            return self._remember(cursor, StoredReplay(_unpack_chain(next(lines)), State.unpack(lines)))
        return None

    def put(self, cursor: Cursor, stored: StoredReplay) -> None:
        self._due[cursor.key] = [*self._due.get(cursor.key, [])[-1:], cursor]
        self._remember(cursor, stored)

    def _remember(self, cursor: Cursor, stored: StoredReplay) -> StoredReplay:
        own = self._recent[cursor.key] = self._recent.pop(cursor.key, {})
        if cursor not in own:
            self._lines += stored.state.intake.lines
        own[cursor] = stored
        if len(own) > _OF_ONE_KEY:
            spare = next(other for other in own if other not in self._due.get(cursor.key, ()))
            self._lines -= own.pop(spare).state.intake.lines
        while self._lines > _LINES_IN_MEMORY and len(self._recent) > 1:
            oldest = next(iter(self._recent))
            self._flush(oldest)
            self._lines -= sum(dropped.state.intake.lines for dropped in self._recent.pop(oldest).values())
        return stored

    def get_note(self, key: str) -> Any:
        """The JSON value that `put_note` stored under a key, or None."""
        with suppress(OSError, ValueError, StopIteration, RecursionError):
            return json.loads(next(self._read(key)))
        return None

    def put_note(self, key: str, value: object) -> None:
        self._write(key, [json.dumps(value).encode()])

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, *_: object) -> None:
        for key in list(self._due):
            self._flush(key)
        if self._grown:
            with suppress(OSError):
                self._evict()

    def _flush(self, key: str) -> None:
        if not self._folder:
            return
        for cursor in self._due.pop(key, ()):
            chain, state = self._recent[key][cursor]
            self._write(cursor.name, [_pack_chain(chain), *state.pack()])

    def _read(self, name: str) -> Iterator[bytes]:
        if self._folder is None:
            raise FileNotFoundError
        with open(os.open(f"{self._folder}/{name}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, MOST_BYTES)) or b""
            with suppress(OSError):
                os.utime(file.fileno())  # eviction goes by this
        digest = hashlib.sha256(name.encode())
        digest.update(memoryview(data)[:-64])
        if digest.hexdigest().encode() != data[-64:]:
            raise ValueError("the entry is damaged")
        return iter(data.split(b"\n"))

    def _write(self, name: str, lines: list[bytes]) -> None:
        if self._folder is None:
            return
        scratch, digest = scratch_name(self._folder), hashlib.sha256(name.encode())
        self._grown = True
        try:
            mode = self._make_folder(self._folder)
            with open(scratch, "xb") as file:
                os.fchmod(file.fileno(), mode & 0o666)
                for start in range(0, len(lines), 4096):
                    block = b"\n".join([*lines[start : start + 4096], b""])
                    digest.update(block)
                    file.write(block)
                file.write(digest.hexdigest().encode())
            os.replace(scratch, f"{self._folder}/{name}")
        except OSError:
            with suppress(OSError):
                os.unlink(scratch)

    def _make_folder(self, folder: str) -> int:
        """Makes the cache's folder, and returns its mode.

        That is the mode of the objects' folder, which is how git has applied core.sharedRepository.
        """
        mode = os.stat(f"{self._git_dir}/objects").st_mode & 0o7777
        for path in (os.path.dirname(folder), folder):
            with suppress(FileExistsError):
                os.mkdir(path)
                os.chmod(path, mode)
        return mode

    def _evict(self) -> None:
        """Removes the least recently used entries past the limits.

        So, in time, goes what a killed hook left half written.
        """
        entries = []
        for item in os.scandir(self._folder):
            with suppress(OSError):
                entries.append((item.stat(follow_symlinks=False), item))
        size = kept = 0
        by_key: dict[str, int] = {}
        for stat, item in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            key = item.name.partition(".")[0] or item.name
            by_key[key] = by_key.get(key, 0) + 1
            if by_key[key] > _OF_ONE_KEY or size + stat.st_size > MOST_BYTES or kept == MOST_ENTRIES:
                with suppress(OSError):
                    os.unlink(item.path)
            else:
                size, kept = size + stat.st_size, kept + 1


def _pack_chain(chain: Chain) -> bytes:
    return json.dumps([list(chain.by_id.values()), *chain[1:]]).encode()


def _unpack_chain(line: bytes) -> Chain:
    rows, final, *rest = json.loads(line)
    by_id = {revision.id: revision for revision in map(contract.from_row, rows)}
    return Chain(by_id, list(map(contract.from_row, final)), *rest)


@cache
def _code_digest() -> str:
    """A digest of the code, the schemas and the libraries that a replay runs on."""
    digest, package = hashlib.sha256(sys.version.encode()), delegation_audit.__path__[0]
    layers = (f"{package}/{layer}" for layer in _REPLAY_CODE)
    for path in _files([*layers, *_schema_folders()]):
        with open(path, "rb") as file:
            digest.update(file.read())
    for spec in map(PathFinder.find_spec, _LIBRARIES):
        digest.update(b"%d" % os.stat(spec.origin).st_mtime_ns if spec and spec.origin else b"")
    return digest.hexdigest()


def _files(folders: Iterable[str]) -> list[str]:
    return [f"{folder}/{name}" for folder in folders for name in sorted(os.listdir(folder)) if "." in name]


def _schema_folders() -> list[str]:
    spec = find_spec("delegation_audit._schemas")
    assert spec is not None and spec.submodule_search_locations is not None
    return list(spec.submodule_search_locations)
