"""Reading plans and policies as they lie on disk."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice

from delegation_audit.journal.records.files import CHUNK, FILE, FOLDER, LINK, SPECIAL, TAIL, Entry, Listings
from delegation_audit.system.git.repo import Repo

# A file that becomes a link or a FIFO after it was listed must still not be followed, or waited for.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Disk(Listings):
    """A folder, as `Files`. A listing or a size is taken once, so an append during a check is not half seen.

    With `note_ids`, `content_id` answers for the bytes that were first read, not for later ones.
    """

    def __init__(
        self,
        location: str,
        hash_name: str = "sha1",
        filter_of: Callable[[str], str | None] = lambda path: None,
        note_ids: bool = False,
    ) -> None:
        super().__init__(Entry(FOLDER, location))
        self.location = location
        self._hash_name = hash_name
        self._filter_of = filter_of
        self._note_ids = note_ids
        self._sizes: dict[str, int] = {}
        self._ids: dict[str, str] = {}
        self._held: dict[str, bytes] = {}

    def again(self) -> "Disk":
        """The same folder, with nothing remembered of it."""
        return Disk(self.location, self._hash_name, self._filter_of, self._note_ids)

    def _list(self, folder: Entry) -> Mapping[str, Entry]:
        try:
            with os.scandir(folder.key) as items:
                return {item.name: Entry(_kind(item), item.path) for item in items}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def leave_out(self, folder: str, name: str) -> None:
        """Hides a name from a folder's listing."""
        self._listings[folder] = {other: entry for other, entry in self.listing(folder).items() if other != name}

    def overlay(self, path: str, source: str) -> list[str]:
        """Shows the file `source` at a path, with any folders that it needs. Returns the paths that this changes."""
        folder, changed = "", []
        for name in path.split("/"):
            inner, listing = f"{folder}/{name}" if folder else name, self.listing(folder)
            if inner == path or name not in listing:
                entry = Entry(FILE, source) if inner == path else Entry(FOLDER, f"{self.location}/{inner}")
                self._listings[folder] = {**listing, name: entry}
            changed.append(inner)
            folder = inner
        return changed

    def end_at(self, entry: Entry, size: int) -> None:
        """Shows only the first `size` bytes of a file."""
        self._sizes[entry.key] = size
        self._ids.pop(entry.key, None)

    def hold(self, entry: Entry, limit: int) -> None:
        """Reads a file now, so that a later reader gets these bytes. A file past the limit is not held."""
        data = b"".join(islice(self._read(entry), limit // CHUNK + 1))
        if len(data) <= limit:
            self._held[entry.key], self._sizes[entry.key] = data, len(data)

    def size(self, entry: Entry) -> int:
        if entry.key not in self._sizes:
            self._sizes[entry.key] = os.lstat(entry.key).st_size
        return self._sizes[entry.key]

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        if entry.kind == LINK:
            return iter([os.fsencode(os.readlink(entry.key))])
        if self._note_ids and entry.key not in self._ids:
            return self._hashing(entry)
        return self._read(entry)

    def _read(self, entry: Entry, start: int = 0) -> Iterator[bytes]:
        if entry.key in self._held:
            yield self._held[entry.key][start:]
            return
        end = self._sizes.get(entry.key, 1 << 62)
        descriptor = os.open(entry.key, _READ)
        try:
            while chunk := os.pread(descriptor, min(CHUNK, end - start), start):
                start += len(chunk)
                yield chunk
                if start == end:
                    break
        finally:
            os.close(descriptor)

    def _hashing(self, entry: Entry) -> Iterator[bytes]:
        digest = hashlib.new(self._hash_name, b"blob %d\0" % self.size(entry))
        for chunk in self._read(entry):
            digest.update(chunk)
            yield chunk
        self._ids[entry.key] = digest.hexdigest()

    def tail(self, entry: Entry) -> bytes:
        size = self.size(entry)
        return b"".join(self.chunks(entry) if size <= CHUNK else self._read(entry, size - TAIL))

    def content_id(self, entry: Entry) -> str:
        if entry.key not in self._ids:
            for _ in self._hashing(entry):
                pass
        return self._ids[entry.key]

    def flat_id(self, folder: str) -> str | None:
        """The id that git would give to a folder of plain files. None if it holds anything else."""
        rows = []
        for name, entry in self.listing(folder).items():
            if entry.kind != FILE:
                return None
            rows.append(b"100644 %s\0%s" % (os.fsencode(name), bytes.fromhex(self.content_id(entry))))
        body = b"".join(sorted(rows))
        return hashlib.new(self._hash_name, b"tree %d\0%s" % (len(body), body)).hexdigest()

    def filter_of(self, path: str) -> str | None:
        return self._filter_of(path)


def _kind(item: os.DirEntry[str]) -> str:
    if item.is_file(follow_symlinks=False):
        return FILE
    # A linked .dwp is one more way to say where the plans are, like DWP_DIR.
    if item.is_dir(follow_symlinks=item.name == ".dwp"):
        return FOLDER
    return LINK if item.is_symlink() else SPECIAL


def checkout_disk(repo: Repo, note_ids: bool = False) -> Disk:
    """A repository's checkout as a `Disk`, which asks git whether LFS or line endings change a file on its way in."""

    @cache
    def filter_of(path: str) -> str | None:
        listed = repo.fields("ls-files", "-z", "--eol", "--", f":(literal){path}")
        if not listed:
            return None
        if repo.fields("check-attr", "-z", "filter", "--", path)[2] == "lfs":
            return "lfs"
        in_index, on_disk, attribute = listed[0].partition("\t")[0].split(maxsplit=2)
        if (in_index, on_disk) != ("i/lf", "w/crlf") or "-text" in attribute:
            return None
        return "crlf" if "text" in attribute or repo.config("core.autocrlf", "bool-or-str") == "true" else None

    return Disk(repo.top, repo.hash_name, filter_of, note_ids)
