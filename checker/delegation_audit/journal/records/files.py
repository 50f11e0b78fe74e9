"""How records are read, whether they lie on disk, in the index or in a commit."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

from delegation_audit.journal.records import layout, limits

FILE, FOLDER, LINK, SUBMODULE, SPECIAL = "file", "folder", "symbolic link", "submodule", "FIFO, socket or device"
# Messages show a kind, and fingerprints hash its code. Stored waivers rest on these codes, so they never change.
KIND_CODES = {
    FILE: "file",
    FOLDER: "folder",
    LINK: "symbolic link",
    SUBMODULE: "submodule",
    SPECIAL: "FIFO, socket or device",
}
CHUNK = 1 << 16
TAIL = 512
_MOST_LINKS = 8
_LONGEST_PATH = 4096


class Entry(NamedTuple):
    """One item of a folder's listing."""

    kind: str
    key: str  # an object id, or a path on disk


class Files(Protocol):
    """A tree of files under `/`-separated relative paths. No method follows a link."""

    @property
    def location(self) -> str | None:
        """Where the tree lies on this machine, if it does."""

    def listing(self, folder: str) -> Mapping[str, Entry]:
        """The entries of a folder, by name. Empty if there is no such folder."""

    def size(self, entry: Entry) -> int: ...

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        """A file's bytes, or the target of a link."""

    def tail(self, entry: Entry) -> bytes:
        """The end of a file: at least its last TAIL bytes."""

    def content_id(self, entry: Entry) -> str:
        """The id that git gives to a file's bytes."""

    def flat_id(self, folder: str) -> str | None:
        """The id that git would give to a folder that holds only plain files, where its entry's key is not that id."""

    def filter_of(self, path: str) -> str | None:
        """What git does to a file on checkout, if anything.

        That is `crlf` if it rewrote the line endings, and `lfs` if a pointer may stand for the file.
        """


class Listings:
    """`Files.listing` for a tree that can list the folder behind an entry. Each folder is listed once."""

    def __init__(self, top: Entry) -> None:
        self._top = top
        self._listings: dict[str, Mapping[str, Entry]] = {}

    def _list(self, folder: Entry) -> Mapping[str, Entry]:
        raise NotImplementedError

    def listing(self, folder: str) -> Mapping[str, Entry]:
        listings, unlisted = self._listings, []
        if folder in listings:
            return listings[folder]
        while folder not in listings:
            if not folder:
                listings[""] = self._list(self._top)
                break
            parent, _, name = folder.rpartition("/")
            unlisted.append((folder, name))
            folder = parent
        listing = listings[folder]
        for path, name in reversed(unlisted):
            entry = listing.get(name)
            if entry is None or entry.kind != FOLDER:
                return {}
            listing = listings[path] = self._list(entry)
        return listing


class Found(NamedTuple):
    """A file, folder or link that a path led to."""

    path: str  # where the entry really is, in its Files
    entry: Entry
    link: str | None = None  # the path that was asked for, if a link led here from it


def join(*parts: str) -> str:
    """Joins and normalises the parts of a path. The top of the tree is the empty path."""
    path = posixpath.normpath("/".join(filter(None, parts)))
    return "" if path == "." else path


def is_inside(path: str, folder: str) -> bool:
    """Whether a path is a folder itself, or lies below it."""
    return not folder or path == folder or path.startswith(folder + "/")


def lookup(files: Files, path: str) -> Entry | None:
    folder, _, name = path.rpartition("/")
    return files.listing(folder).get(name)


def read(files: Files, entry: Entry, limit: int = limits.DOCUMENT) -> bytes:
    """A whole file's bytes. Raises LimitExceeded."""
    parts, size = [], 0
    for chunk in files.chunks(entry):
        size += len(chunk)
        limits.check_size(size, limit)
        parts.append(chunk)
    return b"".join(parts)


def walk(files: Files, folder: str) -> Iterator[tuple[str, Entry]]:
    """Everything below a folder, apart from the folders that hold something."""
    pending = [folder]
    while pending:
        parent = pending.pop()
        for name, entry in files.listing(parent).items():
            path = f"{parent}/{name}" if parent else name
            if entry.kind == FOLDER and files.listing(path):
                pending.append(path)
            else:
                yield path, entry


class Place:
    """One plan folder in one tree of files."""

    def __init__(self, files: Files, folder: str, label: str | None = None) -> None:
        self.files = files
        self.folder = folder
        self.label = folder if label is None else label  # the folder as findings show it
        parts = folder.split("/")
        self.name = parts[-1]
        self.root = "/".join(parts[:-3]) if parts[-2:-1] == ["plans"] else ""
        self.digests: dict[Entry, str] = {}  # so that a file is hashed once, however often it is cited

    @property
    def has_records(self) -> bool:
        return any(map(layout.is_core, self.listing()))

    def listing(self, inner: str = "") -> Mapping[str, Entry]:
        return self.files.listing(f"{self.folder}/{inner}" if inner else self.folder)

    def shown(self, path: str) -> str:
        """A path of the tree, as findings show it."""
        if is_inside(path, self.folder):
            return self.label + path[len(self.folder) :]
        return self.label.removesuffix(self.folder) + path

    def cited(self, path: str) -> Iterator[Found]:
        """What a path in an event may mean: a file in the plan folder, then one in the root."""
        candidates = self.candidates(path)
        if not candidates and path.startswith("/") and len(path) <= _LONGEST_PATH:
            inside = self._from_top(posixpath.normpath(path))
            candidates = [inside] if inside and is_inside(inside, self.root) else []
        return filter(None, map(self.follow, candidates))

    def candidates(self, path: str) -> list[str]:
        """The paths of the tree that a path in an event may mean, on any machine."""
        if len(path) > _LONGEST_PATH:
            return []
        path = posixpath.normpath(path)
        if path.startswith("/"):
            _, in_plan, inner = path.partition(f"/plans/{self.name}/")
            return [join(self.folder, inner)] if in_plan else []
        if not path.startswith("."):
            return [f"{self.folder}/{path}", f"{self.root}/{path}" if self.root else path]
        both = join(self.folder, path), join(self.root, path)
        return [candidate for candidate in both if is_inside(candidate, self.root) and not candidate.startswith("../")]

    def _from_top(self, absolute: str) -> str | None:
        top = self.files.location
        return absolute[len(top) + 1 :] if top and is_inside(absolute, top) else None

    def follow(self, path: str) -> Found | None:
        """The entry at a path, through links that stay inside the root. Any other link is returned as it is."""
        folder, _, name = path.rpartition("/")
        entry, link = self.files.listing(folder).get(name), None
        if entry and entry.kind == FILE:
            return Found(path, entry)
        for _, at, entry in self._steps(path):
            if entry is None:
                break
            if entry.kind != LINK:
                return Found(at, entry, path if link else None)
            link = link or Found(at, entry)
        return link

    def way_to(self, path: str) -> set[str]:
        """The paths on which `follow` depends: the one that is given, each link on the way, and each link's target."""
        return {step for asked, at, _ in self._steps(path) for step in (asked, at)}

    def _steps(self, path: str) -> Iterator[tuple[str, str, Entry | None]]:
        """The path and then each link's target, each with its first obstacle."""
        for _ in range(_MOST_LINKS):
            at, entry = self._first_obstacle(path)
            yield path, at, entry
            if entry is None or entry.kind != LINK:
                return
            target = next(self.files.chunks(entry), b"").decode(errors="surrogateescape") + path[len(at) :]
            inside = self._from_top(posixpath.normpath(target)) if target.startswith("/") else join(at, "..", target)
            if not inside or inside.startswith("../") or not is_inside(inside, self.root):
                return
            path = inside

    def _first_obstacle(self, path: str) -> tuple[str, Entry | None]:
        """The entry at a path, or the link or submodule that stands in for a folder above it."""
        if entry := lookup(self.files, path):
            return path, entry
        folder = ""
        for name in path.split("/")[:-1]:
            entry = self.files.listing(folder).get(name)
            folder = f"{folder}/{name}" if folder else name
            if entry is None or entry.kind != FOLDER:
                return folder, entry if entry and entry.kind in (LINK, SUBMODULE) else None
        return path, None
