"""Putting tests back as the base had them, in a copy of what set-up left.

Any part of a path there may be a link to anywhere. So each part is looked at before it is entered, and a file is made
anew and never opened as it is. No process is running in the copy, so nothing changes between the look and the use.
"""

import os
import re
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, LINK, SUBMODULE, join, lookup, read
from delegation_audit.system.git.objects import kind_of
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.sandbox.scratch import Scratch

# The attributes with which a file in a checkout differs from its blob.
_CONVERTING = re.compile(rb"filter=|eol=crlf|\bident\b|working-tree-encoding=")


class EarlierTests:
    def __init__(self, repo: Repo, base: Commit | None, scratch: Scratch, base_checkout: Callable[[], str]) -> None:
        """`base_checkout` gives a checkout of the base in which nothing has run. Few changes need it."""
        self._repo = repo
        self._base = base
        self._scratch = scratch
        self._base_checkout = base_checkout
        self._sources: dict[tuple[str, str], str] = {}

    def prepare(self, tests: Mapping[str, str]) -> None:
        """Reads the files from git. `put_back` then needs no git, and may be called from any thread."""
        for path, change in tests.items():
            if any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
                raise CannotCheck(f"the test {clip(path)} cannot be put back, since a checkout can have no such path")
            if not _was_absent(change) and (path, change) not in self._sources:
                self._sources[path, change] = self._source(path, *change.split())

    def put_back(self, tests: Mapping[str, str], workspace: str) -> None:
        """All go before any comes back, since a file may have become a folder, or a folder a file."""
        for path in tests:
            target = _make_way(workspace, f"checkout/{path}")
            if _is_folder(target):
                os.chmod(target, stat.S_IRWXU)
                self._scratch.discard(target)
            elif os.path.lexists(target):
                os.unlink(target)
            _remove_empty_folders(f"{workspace}/checkout", os.path.dirname(path))
        for path, change in tests.items():
            if not _was_absent(change):
                target = _make_way(workspace, f"checkout/{path}")
                self._scratch.copy(self._sources[path, change], target)
                os.utime(target, follow_symlinks=False)  # newer than what set-up built from the change's version

    def _source(self, path: str, mode: str, oid: str) -> str:
        kind = kind_of(mode)
        if self._base and (kind == SUBMODULE or self._may_be_converted(path)):
            return f"{self._base_checkout()}/{path}"
        source = self._scratch.new_path("earlier-test")
        if kind == LINK:
            os.symlink(b"".join(self._repo.objects.chunks(oid)), os.fsencode(source))
        else:
            with open(source, "xb") as file:
                file.writelines(self._repo.objects.chunks(oid))
            os.chmod(source, 0o755 if mode == "100755" else 0o644)
        return source

    def _may_be_converted(self, path: str) -> bool:
        tree = self._repo.tree(self._base)
        while path:
            path = os.path.dirname(path)
            attributes = lookup(tree, join(path, ".gitattributes"))
            if attributes and attributes.kind == FILE and _CONVERTING.search(read(tree, attributes)):
                return True
        return False


def _was_absent(change: str) -> bool:
    return not change.split()[0].strip("0")


def _is_folder(path: str) -> bool:
    return not os.path.islink(path) and os.path.isdir(path)


def _make_way(top: str, path: str) -> str:
    """Makes each folder on the way to a path a real one that we can write. Returns the whole path."""
    folder = top
    for part in path.split("/")[:-1]:
        folder = f"{folder}/{part}"
        if _is_folder(folder):
            os.chmod(folder, os.lstat(folder).st_mode | stat.S_IRWXU)
            continue
        if os.path.lexists(folder):
            os.unlink(folder)
        os.mkdir(folder)
    return f"{top}/{path}"


def _remove_empty_folders(checkout: str, folder: str) -> None:
    """As git does when it removes a file."""
    with suppress(OSError):
        while folder:
            os.rmdir(f"{checkout}/{folder}")
            folder = os.path.dirname(folder)
