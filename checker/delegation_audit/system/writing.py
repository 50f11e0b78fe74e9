"""Replacing a file so that readers, and whoever comes after a crash, see the old one or the new.

The new content waits in a temporary file, which its writer keeps locked. So one that nobody has locked was left by a
killed command, and the next write in that folder removes it.
"""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout

_LOCK_WAIT_SECONDS = 120.0
_TEMPORARY = re.compile(re.escape(layout.SCRATCH) + "[0-9a-f]{16}")


def scratch_name(folder: str) -> str:
    """A new path in a folder, for a file that the caller puts in place or removes. No write takes it for a leftover."""
    return _temporary_name(folder) + "-held"


def _temporary_name(folder: str) -> str:
    """A new path in a folder. It is random, since containers that share a folder repeat their pids."""
    return f"{folder}/{layout.SCRATCH}{os.urandom(8).hex()}"


def write_whole(
    path: str, chunks: Iterable[bytes], scratch: str, mode: int = 0, last_look: Callable[[], None] = lambda: None
) -> None:
    """Replaces a file in one step. `scratch` is a folder on the same file system.

    With no `mode`, the file keeps its own. `last_look` runs just before the rename, and may stop it by raising.
    """
    _remove_leftovers(scratch)
    with _temporary(scratch) as file:
        file.writelines(chunks)
        file.flush()
        with suppress(FileNotFoundError):
            os.fchmod(file.fileno(), mode or os.stat(path).st_mode & 0o777)
        os.fsync(file.fileno())
        os.makedirs(os.path.dirname(path), exist_ok=True)
        last_look()
        rename(file.name, path)


@contextmanager
def _temporary(folder: str) -> Iterator[BinaryIO]:
    """A new, locked file in a folder. It is removed afterwards, unless it was renamed."""
    while True:
        with open(_temporary_name(folder), "xb") as file:
            try:
                with suppress(OSError):  # where there are no locks, nothing is taken for a leftover either
                    fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.lexists(file.name):  # or else it was removed in the moment before we locked it
                    yield file
                    return
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(file.name)


def _remove_leftovers(folder: str) -> None:
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in filter(_TEMPORARY.fullmatch, names):
        with suppress(OSError):
            leftover = os.open(f"{folder}/{name}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                fcntl.flock(leftover, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(f"{folder}/{name}")
            finally:
                os.close(leftover)


def replace_file(path: str, data: bytes) -> None:
    """Writes to a path that the user named. A link stays a link, and a device or a pipe is written to as it is.

    In a repository the new content waits in the git directory, so that a killed command leaves nothing untracked.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.write(data)
        return
    real = os.path.realpath(path)
    folder = os.path.dirname(real)
    if git_dir := _own_git_dir(folder):
        _remove_leftovers(folder)
        with suppress(OSError):  # it is read-only, as in an agent's sandbox, or on another file system
            write_whole(real, [data], git_dir)
            return
    write_whole(real, [data], folder)


def _own_git_dir(folder: str) -> str | None:
    """The git directory of the repository around a folder, if the folder exists and this user owns the repository."""
    with suppress(OSError):
        group = os.stat(folder).st_gid
        while not (os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/refs")):
            if os.path.lexists(f"{folder}/.git"):
                folder = _named_by(f"{folder}/.git")
                break
            if folder == os.path.dirname(folder):
                return None
            folder = os.path.dirname(folder)
        stat = os.stat(folder)
        if (stat.st_uid, stat.st_gid) == (os.geteuid(), group):  # a new file may take its folder's group
            return folder
    return None


def _named_by(dot_git: str) -> str:
    """The git directory that a .git is or names. In a linked worktree or a submodule, .git is a file."""
    if not os.path.isfile(dot_git):
        return dot_git
    with open(dot_git, "rb") as file:
        named = os.fsdecode(file.readline(4096)).removeprefix("gitdir:").strip()
    return os.path.join(os.path.dirname(dot_git), named)


def rename(source: str, target: str) -> None:
    """Renames a file, and waits until its folder has the new name on disk."""
    os.replace(source, target)
    folder = os.open(os.path.dirname(target), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def folder_lock(folder: str) -> Iterator[None]:
    """Locks a folder, for a command that reads files in it and writes them anew.

    The lock makes no file, and dies with its holder. A process must not take it twice.
    """
    queue = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise CannotCheck(f"another delegation-audit is still writing in {folder}: try again")
            time.sleep(0.02)
        yield
    finally:
        os.close(queue)
