"""Comparing trees: by our own walk, which opens no folder whose id is unchanged, or in a running `git diff-tree`."""

import os
import re
import subprocess
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple, TypeVar, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.changes import PathChange
from delegation_audit.journal.records.files import FILE, FOLDER, Entry
from delegation_audit.journal.records.globs import Globs, State
from delegation_audit.system.git.objects import Objects, Recent, Repository, Tree, end_process

Change = tuple[str, Entry | None, Entry | None]
T = TypeVar("T")
_MOST_FOLDERS = 250_000
RAW = "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"
_DONE = b"done\n"  # git sends back a line that names no object
_RECORDS = re.compile(rb"(?::[^\0]*+\0[^\0]*+\0)*+")
_SMALL_CACHE = "-c", "core.deltaBaseCacheLimit=16m"  # with the default, a long history takes git to 200 MiB
_PAIRS_TO_A_PROCESS = 500  # git frees no tree that it was given


def drain(pending: list[T]) -> Iterator[T]:
    """Takes folders off a stack that grows as we go, up to a limit. A few kilobytes of trees can name billions."""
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
    """The paths of the folders in a tree that the globs match, sorted."""
    differing = differing_folders(Tree(tree.objects), tree, globs)
    return sorted(path for (path, _, entry), matches in differing if matches and _is_folder(entry))


class Difference(NamedTuple):
    """The change of one file between two trees. A malformed tree can have several for one path."""

    path: str
    change: PathChange


class TreeDiffs:
    """Compares whole trees, pair after pair, in one running `git diff-tree`."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._running: list[subprocess.Popen[bytes]] = []  # at most one
        self._asked = 0
        self._recent: Recent[tuple[str, str], Sequence[Difference]] = Recent(1024, 20_000)
        weakref.finalize(self, _end, self._running)

    def between(self, old: str, new: str) -> Sequence[Difference]:
        """The differences between two trees, given by their full ids."""
        return self._recent.get((old, new), self._compare)

    def once(self, old: str, new: str, specs: Iterable[str] = ()) -> list[Difference]:
        """The differences between two trees, from a git of their own, which takes any name and says what went wrong."""
        return _parse(self._repo.run("diff-tree", *RAW, old, new, "--", *specs))

    def _compare(self, pair: tuple[str, str]) -> list[Difference]:
        answer = self._ask(" ".join(pair).encode() + b"\n")
        self._asked += 1
        if answer is None or not self._asked % _PAIRS_TO_A_PROCESS:
            _end(self._running)
        return self.once(*pair) if answer is None else _parse(answer)

    def _ask(self, line: bytes) -> bytes | None:
        """The running git's records for a line that names two trees. None unless it has compared them to the end."""
        if not self._running:
            self._running.append(
                self._repo.start(*_SMALL_CACHE, "diff-tree", "--stdin", *RAW, stderr=subprocess.DEVNULL)
            )
        question, answer = (cast(IO[bytes], pipe) for pipe in (self._running[0].stdin, self._running[0].stdout))
        try:
            os.write(question.fileno(), line + _DONE)
        except BrokenPipeError:
            return None
        received, parsed = bytearray(), len(line)
        while chunk := os.read(answer.fileno(), 1 << 16):
            received += chunk
            if not line.startswith(received[: len(line)]):  # git repeats the line if it names two trees
                return None
            # A path may be spelled like the last line, so that is looked for only after a whole record.
            if len(received) > parsed and (records := _RECORDS.match(received, parsed)):
                parsed = records.end()
            if received[parsed:] == _DONE:
                return bytes(received[len(line) : parsed])
        return None


def sides_in(line: str) -> PathChange:
    """The old and the new side in a line of --raw for one parent."""
    old_mode, new_mode, old_object, new_object, _ = line.removeprefix(":").split()
    return PathChange(f"{old_mode} {old_object}", f"{new_mode} {new_object}")


def _parse(output: bytes) -> list[Difference]:
    fields = os.fsdecode(output).split("\0")[:-1]
    return [Difference(path, sides_in(line)) for line, path in zip(fields[::2], fields[1::2], strict=True)]


def _end(running: list[subprocess.Popen[bytes]]) -> None:
    while running:
        end_process(running.pop())
