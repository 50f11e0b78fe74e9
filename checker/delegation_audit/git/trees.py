"""Comparing trees. A folder whose id has not changed is never opened."""

from collections.abc import Iterator
from typing import TypeVar

from delegation_audit.errors import CannotCheck
from delegation_audit.git.objects import Objects, Tree
from delegation_audit.records.files import FILE, FOLDER, Entry
from delegation_audit.records.globs import Globs, State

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


def changed_plans(old: Tree, new: Tree, globs: Globs) -> Iterator[Change]:
    """The plan folders that differ, and any link or submodule that has come to stand where plans would be."""
    pending: list[tuple[Change, State]] = []
    if old.id != new.id:
        pending.append((("", Entry(FOLDER, old.id), Entry(FOLDER, new.id)), globs.start))
    for parent, parent_state in drain(pending):
        for change in _differing(new.objects, *parent):
            path, before, after = change
            odd = after is not None and after.kind not in (FILE, FOLDER)
            if not odd and not _is_folder(before, after):
                continue
            state = globs.step(parent_state, path.rpartition("/")[2])
            if globs.accepts(state):
                yield change
                continue
            if odd and f"/{path}".endswith(("/.dwp", "/.dwp/plans")):
                yield path, None, after
            if state:
                pending.append((change, state))


def all_plans(tree: Tree, globs: Globs) -> list[str]:
    found = changed_plans(Tree(tree.objects), tree, globs)
    return sorted(path for path, _, entry in found if _is_folder(entry))
