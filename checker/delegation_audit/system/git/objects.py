"""Reading git objects, and a tree as `Files`."""

import fcntl
import math
import os
import re
import subprocess
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sized
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, Generic, NamedTuple, Protocol, TypeVar, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import CHUNK, FILE, FOLDER, LINK, SUBMODULE, TAIL, Entry, Listings

_KINDS = {0o04: FOLDER, 0o10: FILE, 0o12: LINK, 0o16: SUBMODULE}
_RUN = 1 << 20
_WORTH_LIBGIT2 = 4000  # requests; pygit2 takes as long to import as this many round trips to git
_KEPT_BYTES = 64 << 20
_KEPT_TOPS = 4096
K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Sized)
_ALWAYS_KEPT = 16


def kind_of(mode: str | bytes) -> str:
    """The kind of entry that a mode in a git tree stands for."""
    return _KINDS.get(int(mode, 8) >> 12, SUBMODULE)


class Repository(Protocol):
    """What a reader of objects needs of its repository. `repo.Repo` is one."""

    top: str
    common_dir: str
    hash_name: str
    env: dict[str, str]

    @property
    def objects(self) -> "Objects": ...

    def start(self, *arguments: str, stderr: int = ...) -> subprocess.Popen[bytes]: ...

    def run(self, *arguments: str) -> bytes: ...


class StoredCommit(NamedTuple):
    id: str
    data: bytes


class Recent(Generic[K, V]):
    """A cache of the values that were used last, limited in their number and in their total length.

    A few values stay whatever their size.
    """

    def __init__(self, most_values: int, most_items: float = math.inf) -> None:
        self._most_values = most_values
        self._most_items = most_items
        self._values: OrderedDict[K, V] = OrderedDict()
        self._items = 0

    def get(self, key: K, make: Callable[[K], V]) -> V:
        values = self._values
        if key in values:
            values.move_to_end(key)
            return values[key]
        value = values[key] = make(key)
        self._items += len(value)
        while len(values) > self._most_values or (self._items > self._most_items and len(values) > _ALWAYS_KEPT):
            self._items -= len(values.popitem(last=False)[1])
        return value


class Objects:
    """Reads a repository's objects.

    `git cat-file` serves every kind of repository. A long run of small reads moves to libgit2, where it can.
    """

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self.made_trees: dict[str, Mapping[str, Entry]] = {"": {}}  # trees that are in no repository
        self._idle: dict[str, list[subprocess.Popen[bytes]]] = {"--batch": [], "--batch-check": []}
        self._entry = re.compile(rb"([0-7]{5,7}) ([^\0/]+)\0(.{%d})" % (20 if repo.hash_name == "sha1" else 32), re.S)
        self._id = re.compile("[0-9a-f]{40}" if repo.hash_name == "sha1" else "[0-9a-f]{64}")
        self._tops: dict[str, str] = {}
        self.link_free: set[str] = set()  # trees that are known to hold only files and folders
        self._requests = 0
        self._libgit2: Any = None
        self._to_keep = ""
        self._last: tuple[str, list[bytes]] = "", []
        self.size = lru_cache(maxsize=4096)(self._size)
        self._known_commit = lru_cache(maxsize=64)(self._read_commit)
        self._trees: Recent[str, Mapping[str, Entry]] = Recent(1024, 50_000)
        weakref.finalize(self, _end_all, self._idle)

    def _start(self, mode: str) -> subprocess.Popen[bytes]:
        # Below this threshold, git inflates a packed file whole before it sends any of it.
        process = self.repo.start("-c", f"core.bigFileThreshold={_RUN}", "cat-file", mode, stderr=subprocess.DEVNULL)
        # Where the system allows a wider pipe, git inflates the next stretch while we read this one.
        with suppress(OSError, AttributeError):
            fcntl.fcntl(cast(IO[bytes], process.stdout), fcntl.F_SETPIPE_SZ, _RUN)
        return process

    def _ask(self, mode: str, oid: str) -> tuple[subprocess.Popen[bytes], IO[bytes], int]:
        """Asks for an object. Returns the process, its output and the object's size, or raises CannotCheck."""
        process, answer, header = self._send(mode, oid)
        if len(header) != 3:
            raise _unreadable(oid)
        return process, answer, int(header[2])

    def _send(self, mode: str, name: str) -> tuple[subprocess.Popen[bytes], IO[bytes], list[bytes]]:
        """Sends a name to an idle or a new `cat-file`. Returns the process, its output and the words of its header."""
        idle = self._idle[mode]
        process = idle.pop() if idle else self._start(mode)
        question, answer = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        with suppress(BrokenPipeError):  # git has ended, and so gives no header
            os.write(question.fileno(), name.encode() + b"\n")
        return process, answer, answer.readline().split()

    def is_id(self, name: str) -> bool:
        """Whether a name is a full object id."""
        return self._id.fullmatch(name) is not None

    def commit(self, name: str) -> StoredCommit | None:
        """The commit that a full id names, once its tags are peeled, or that HEAD names while no `cat-file` is running.

        None means only that `Repo.commit` has to ask git in another way.
        """
        with suppress(LookupError):
            if self.is_id(name):
                return self._known_commit(name)
            if name == "HEAD" and not self._idle["--batch"]:  # a running git may not see that a ref has moved
                return self._read_commit(name)
        return None

    def _read_commit(self, name: str) -> StoredCommit:
        """Reads a commit. A miss raises LookupError, so that it is not remembered: the commit may yet be fetched."""
        process, answer, header = self._send("--batch", name + "^{commit}")
        if len(header) == 3 and len(data := answer.read(int(header[2]) + 1)) > int(header[2]):
            self._idle["--batch"].append(process)
            return StoredCommit(header[0].decode(), data[:-1])
        if header[1:] == [b"missing"]:
            self._idle["--batch"].append(process)
        else:
            end_process(process)
        raise LookupError(name)

    def _size(self, oid: str) -> int:
        if self._libgit2 is not None:
            import pygit2  # slow to load: see _WORTH_LIBGIT2

            with suppress(KeyError, OSError, pygit2.GitError):
                return int(self._libgit2.read_header(oid)[1])
        process, _, size = self._ask("--batch-check", oid)
        self._idle["--batch-check"].append(process)
        return size

    def _from_libgit2(self, oid: str) -> bytes | None:
        """A small object's bytes, once there have been enough requests for libgit2 to pay. None leaves it to git."""
        self._requests += 1
        if self._requests == _WORTH_LIBGIT2 and self.repo.hash_name == "sha1":
            self._libgit2 = _open_libgit2(self.repo)
        if self._libgit2 is None:
            return None
        import pygit2  # slow to load: see _WORTH_LIBGIT2

        try:
            data: bytes | None = self._libgit2.read(oid)[1] if self._libgit2.read_header(oid)[1] <= CHUNK else None
        except (KeyError, OSError, pygit2.GitError):
            return None  # git may know better, as in a partial clone
        return data

    def keep_once_read(self, oid: str) -> None:
        """Names the one blob that stays in memory after it is read, for a caller that will read it again."""
        self._to_keep = oid

    def chunks(self, oid: str) -> Iterator[bytes]:
        if self._last[0] == oid:
            return iter(self._last[1])
        data = self._from_libgit2(oid)
        return self._stream(oid) if data is None else iter([data])

    def _stream(self, oid: str) -> Iterator[bytes]:
        process, answer, left = self._ask("--batch", oid)
        keep = oid == self._to_keep and left <= _KEPT_BYTES
        kept = []
        try:
            while True:
                chunk = answer.read(min(left, _RUN if left <= _RUN else CHUNK))
                left -= len(chunk)
                if left and not chunk:
                    raise _unreadable(oid)
                if keep:
                    kept.append(chunk)
                if not left:
                    break
                yield chunk
        finally:
            if left:
                end_process(process)
        answer.read(1)
        self._idle["--batch"].append(process)
        if keep:
            self._last = oid, kept
        yield chunk

    def tree(self, oid: str) -> Mapping[str, Entry]:
        return self.made_trees[oid] if oid in self.made_trees else self._trees.get(oid, self._parse_tree)

    def _parse_tree(self, oid: str) -> Mapping[str, Entry]:
        data = b"".join(self.chunks(oid))
        rows = self._entry.findall(data)
        entries = {os.fsdecode(name): Entry(kind_of(mode), key.hex()) for mode, name, key in rows}
        whole = sum(len(mode) + len(name) + len(key) + 2 for mode, name, key in rows) == len(data)
        # Git accepts such trees unless it is told to fsck, and a checkout of one need not be what we checked.
        if not whole or len(entries) != len(rows) or "." in entries or ".." in entries:
            raise CannotCheck(f"the tree {oid} is malformed, or names a file twice")
        return entries

    def header(self, commit: str, field: str) -> list[str]:
        """The values of one field of a commit as it is stored, whatever a shallow clone hides."""
        lines = next(self.chunks(commit)).partition(b"\n\n")[0].decode(errors="replace").split("\n")
        return [line.partition(" ")[2] for line in lines if line.startswith(field + " ")]

    def committed_at(self, commit: str) -> int:
        """A commit's time in seconds, by the committer's own word. It is 0 if the commit states no valid time."""
        words = "".join(self.header(commit, "committer")[:1]).split()
        return int(words[-2]) if len(words) > 2 and words[-2].isdecimal() and len(words[-2]) < 12 else 0

    def tree_of(self, commit: str) -> "Tree":
        return Tree(self, self._tops.get(commit) or self.header(commit, "tree")[0])

    def note_trees(self, by_commit: Mapping[str, str]) -> None:
        """Remembers the trees of commits that git has listed, so that `tree_of` need not read those commits."""
        if len(self._tops) > _KEPT_TOPS:
            self._tops.clear()
        self._tops |= by_commit


def _end_all(idle: dict[str, list[subprocess.Popen[bytes]]]) -> None:
    for processes in idle.values():
        while processes:
            end_process(processes.pop())


def end_process(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _unreadable(oid: str) -> CannotCheck:
    return CannotCheck(
        f"git cannot read the object {oid}: fetch it if the clone is partial or shallow, or run git fsck"
    )


def _open_libgit2(repo: Repository) -> Any:
    """Opens the object store with libgit2, or returns None if that fails.

    The store alone opens whatever the ref format, and whoever owns the repository.
    """
    import pygit2  # slow to load: see _WORTH_LIBGIT2

    # By default it keeps mapped or cached almost all that it has read.
    pygit2.settings.mwindow_size, pygit2.settings.mwindow_mapped_limit = 1 << 20, 8 << 20
    pygit2.settings.cache_max_size(1 << 20)
    try:
        store = pygit2.Odb(f"{repo.common_dir}/objects")
        if quarantine := repo.env.get("GIT_OBJECT_DIRECTORY"):
            store.add_disk_alternate(os.path.join(repo.top, quarantine))
    except (OSError, ValueError, pygit2.GitError):
        return None
    return store


class Tree(Listings):
    """A git tree, as `Files`. With no id, it is the empty tree."""

    location = None

    def __init__(self, objects: Objects, oid: str = "") -> None:
        super().__init__(Entry(FOLDER, oid))
        self.objects = objects
        self.id = oid

    def _list(self, folder: Entry) -> Mapping[str, Entry]:
        return self.objects.tree(folder.key)

    def size(self, entry: Entry) -> int:
        return self.objects.size(entry.key)

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        return self.objects.chunks(entry.key)

    def tail(self, entry: Entry) -> bytes:
        end = b""
        for chunk in self.chunks(entry):
            end = (end + chunk)[-TAIL:]
        return end

    def content_id(self, entry: Entry) -> str:
        return entry.key

    def flat_id(self, folder: str) -> str | None:
        return None

    def filter_of(self, path: str) -> str | None:
        return "lfs"
