"""Comparing and copying a user's files, so that none is lost when ours takes its name."""

import filecmp
import itertools
import os
import stat

from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import write_whole


def is_same(first: str, second: str) -> bool:
    """Whether two files have the same kind, mode and bytes. Two links must have the same target."""
    if not os.path.lexists(first) or not os.path.lexists(second) or os.lstat(first).st_mode != os.lstat(second).st_mode:
        return False
    if os.path.islink(first):
        return os.readlink(first) == os.readlink(second)
    return filecmp.cmp(first, second, shallow=False)


def duplicate(source: str, target: str) -> None:
    """Gives a file a second name, or copies it. The target appears whole or not at all."""
    if os.path.islink(source):
        return os.symlink(os.readlink(source), target)
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # a file system without hard links, or another user's file
        _copy(source, target)


def _copy(source: str, target: str) -> None:
    with open(source, "rb") as file:
        write_whole(target, file, os.path.dirname(target), stat.S_IMODE(os.stat(source).st_mode))


def save(repo: Repo, path: str) -> str:
    """Keeps a copy of a file, and returns the copy's path.

    It lies outside the hooks folder, where a server might run it.
    """
    folder = f"{repo.common_dir}/delegation-audit-replaced"
    os.makedirs(folder, exist_ok=True)
    names = (f"{folder}/{os.path.basename(path)}.{number}" for number in itertools.count(1))
    copy = next(name for name in names if not os.path.lexists(name) or is_same(name, path))
    if os.path.lexists(copy):
        return copy
    if os.path.islink(path):
        duplicate(path, copy)
    else:
        _copy(path, copy)
    return copy
