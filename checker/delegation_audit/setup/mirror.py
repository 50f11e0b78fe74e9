"""A view of the hooks folder in which kept hooks have their own names again, made of hard links for one run."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from delegation_audit.setup.script import KEPT

_MOST_FILES = 500


class _Made(NamedTuple):
    """A file that was put in the mirror: the real path, and both files' identities at that time."""

    real: str
    identity: tuple[int, int]
    real_identity: tuple[int, int]


@contextmanager
def mirrored(folder: str, mirror: str) -> Iterator[None]:
    """Fills `mirror` with the hooks of `folder`.

    What is then made, replaced or removed there happens to `folder` too.
    """
    names = sorted(os.listdir(folder), key=lambda name: name.endswith(KEPT))
    made = dict(_fill(folder, mirror, {name.removesuffix(KEPT): name for name in names}))
    try:
        yield
    finally:
        _carry_changes(mirror, folder, made)
        _carry_removals(made)


def _identity(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_ino, status.st_mode >> 12


def _fill(folder: str, mirror: str, names: dict[str, str]) -> Iterator[tuple[str, _Made]]:
    for shown, name in names.items():
        real, path = f"{folder}/{name}", f"{mirror}/{shown}"
        with suppress(FileNotFoundError):  # another run has just removed it
            if os.path.islink(real):
                os.symlink(_target(real), path)
            elif os.path.isdir(real) and _is_small(real):
                os.mkdir(path)
                yield from _fill(real, path, {child: child for child in os.listdir(real)})
            else:
                _link(real, path)
            yield path, _Made(real, _identity(path), _identity(real))


def _target(link: str) -> str:
    """The target for a link's copy.

    A link to a neighbour must lead to the mirror's neighbour, however it is spelled.
    """
    target = os.readlink(link)
    folder, name = os.path.split(os.path.join(os.path.dirname(link), target))
    return name if name and os.path.realpath(folder) == os.path.dirname(link) else target


def _is_small(folder: str) -> bool:
    entries = (name for _, folders, files in os.walk(folder) for name in folders + files)
    return os.access(folder, os.R_OK | os.X_OK) and next(itertools.islice(entries, _MOST_FILES, None), None) is None


def _link(real: str, path: str) -> None:
    try:
        os.link(real, path)
    except OSError:  # a large folder, another user's file, or a file system without hard links
        os.symlink(real, path)


def _carry_changes(mirror: str, folder: str, made: dict[str, _Made]) -> None:
    for name in os.listdir(mirror):
        path = f"{mirror}/{name}"
        before = made.get(path)
        real = before.real if before else f"{folder}/{name}"
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if is_folder and os.path.isdir(real):
            _carry_changes(path, real, made)
        elif not before or before.identity != _identity(path):
            os.replace(path, real)
            made.pop(path, None)


def _carry_removals(made: dict[str, _Made]) -> None:
    for path, before in made.items():
        with suppress(OSError):
            if not os.path.lexists(path) and _identity(before.real) == before.real_identity:
                if os.path.isdir(before.real) and not os.path.islink(before.real):
                    os.rmdir(before.real)
                else:
                    os.unlink(before.real)
