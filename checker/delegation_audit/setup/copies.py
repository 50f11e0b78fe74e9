"""Comparing and copying a user's files, so that none is lost when ours takes its name."""

import filecmp
import itertools
import os
import stat

from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import write_whole


def is_same(one: str, other: str) -> bool:
    """In kind, mode and every byte. Links are the same if they say the same."""
    if not os.path.lexists(one) or not os.path.lexists(other) or os.lstat(one).st_mode != os.lstat(other).st_mode:
        return False
    if os.path.islink(one):
        return os.readlink(one) == os.readlink(other)
    return filecmp.cmp(one, other, shallow=False)


def duplicate(source: str, target: str) -> None:
    """The target appears whole or not at all, and the source stays where it is."""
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
    """Returns where the copy is. That is outside the hooks folder, where a server might run it."""
    folder = f"{repo.common_dir}/delegation-audit-replaced"
    os.makedirs(folder, exist_ok=True)
    names = (f"{folder}/{os.path.basename(path)}.{number}" for number in itertools.count(1))
    copy = next(name for name in names if not os.path.lexists(name) or is_same(name, path))
    if not os.path.lexists(copy):
        (duplicate if os.path.islink(path) else _copy)(path, copy)
    return copy
