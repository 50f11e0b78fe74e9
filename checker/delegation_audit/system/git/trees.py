"""Comparing trees. A folder whose id has not changed is never opened."""

from collections.abc import Iterator
from typing import TypeVar

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import FILE, FOLDER, Entry
from delegation_audit.journal.records.globs import Globs, State
from delegation_audit.system.git.objects import Objects, Tree

Change = tuple[str, Entry | None, Entry | None]
T = TypeVar("T")
_MOST_FOLDERS = 250_000


def drain(pending: list[T]) -> Iterator[T]:
    """Takes folders off a stack that grows as we go. A few kilobytes of trees can name billions of folders."""
    for _ in range(_MOST_FOLDERS):
        if not pending:
            return
        yield pending.pop()
    raise CannotCheck(f"a commit changes more than {_MOST_FOLDERS:,} folders, which is past the limit")


def _differing(objects: Objects, folder: str, old: Entry | None, new: Entry | None) -> Iterator[Change]:
    before, after = (objects.tree(side.key) if side and side.kind == FOLDER else {} for side in (old, new))
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        yield f"{folder}/{name}" if folder else name, before.get(name), after.get(name)


def _is_folder(*entries: Entry | None) -> bool:
    return any(entry and entry.kind == FOLDER for entry in entries)


def changes(objects: Objects, folder: str, old: Entry | None, new: Entry | None) -> Iterator[Change]:
    """Every file and folder that differs below a folder."""
    pending = [(folder, old, new)]
    for parent in drain(pending):
        for change in _differing(objects, *parent):
            yield change
            if _is_folder(*change[1:]):
                pending.append(change)


def plain_changes(objects: Objects, old: Entry, new: Entry) -> list[str] | None:
    """The paths that differ below a stored folder, or None if either version holds a link or a submodule."""
    if old.key not in objects.link_free:
        modes = objects.repo.run("ls-tree", "-r", "--full-tree", "--format=%(objectmode)", old.key)
        if not set(modes.split()) <= {b"100644", b"100755"}:
            return None
        objects.link_free.add(old.key)
    differing = list(changes(objects, "", old, new))
    if any(entry and entry.kind not in (FILE, FOLDER) for _, _, entry in differing):
        return None
    objects.link_free.add(new.key)
    return [path for path, _, _ in differing]


def differing_folders(old: Tree, new: Tree, globs: Globs) -> Iterator[tuple[Change, bool]]:
    """Each folder, link or submodule that differs on the way to what the globs match, and whether it matches."""
    pending: list[tuple[Change, State]] = []
    if old.id != new.id:
        pending.append((("", Entry(FOLDER, old.id), Entry(FOLDER, new.id)), globs.start))
    for parent, parent_state in drain(pending):
        for change in _differing(new.objects, *parent):
            path, *sides = change
            if any(entry and entry.kind != FILE for entry in sides):
                state = globs.step(parent_state, path.rpartition("/")[2])
                yield change, globs.accepts(state)
                if state and not globs.accepts(state):
                    pending.append((change, state))


def matching_folders(tree: Tree, globs: Globs) -> list[str]:
    differing = differing_folders(Tree(tree.objects), tree, globs)
    return sorted(path for (path, _, entry), matches in differing if matches and _is_folder(entry))
