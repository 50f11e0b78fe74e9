"""Changing a user's files so that nothing is lost, and telling which events a journal no longer has.

Whatever is replaced or removed is set aside first.
"""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from delegation_audit.journal.records import journal, layout, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import Place
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.write import is_read_only
from delegation_audit.store.refs import ref_part
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import rename, scratch_name, write_whole

_UNREPORTED = ".unreported"  # in a folder whose command was cut off before it said what it had set aside


class Aside:
    """Changes files below `top`, and keeps what was there in a folder for this run. Nothing there is ever removed.

    That folder is in the git directory, where `git clean` does not reach. If there is no git directory that can be
    written, it is in the `.dwp` of the plan's `root`, and hidden from git.
    """

    def __init__(self, repo: Repo | None, top: str, plan: str, root: str = "") -> None:
        self.folder: str | None = None
        self._resumable = False
        self._top, self._plan = top, ref_part(plan)
        self._is_in_work_tree = repo is not None and is_read_only(repo)
        # The search for plans looks one level into an ignored folder, and would take these copies for plans.
        self._below = "files/" if self._is_in_work_tree else ""
        if repo and not self._is_in_work_tree:
            self._store = f"{repo.common_dir}/delegation-audit/set-aside"
        else:
            self._store = os.path.join(top, root, ".dwp/set-aside")

    def resume(self) -> "Aside":
        """Goes on in the folder of a run that was cut off, if there is one. `reported` ends the run."""
        marks = glob.glob(f"{glob.escape(self._store)}/*Z-{self._plan}-{'?' * 8}/{_UNREPORTED}")
        self.folder = os.path.dirname(max(marks)) if marks else None
        self._resumable = True
        return self

    def reported(self) -> None:
        """Ends the run, once the user has been told what was set aside."""
        if self.folder:
            with suppress(FileNotFoundError):
                os.unlink(f"{self.folder}/{_UNREPORTED}")

    def journal_lines(self, plan_folder: str) -> Iterator[bytes]:
        """The lines of every version of the plan's journal files that has been set aside so far."""
        folder = f"{self.folder}/{self._below}{plan_folder}"
        names = os.listdir(folder) if self.folder and os.path.isdir(folder) else []
        for name in sorted(names):
            unversioned = name.rstrip("0123456789").rstrip(".")
            if not layout.journal_files([unversioned]):
                continue
            path = f"{folder}/{name}"
            if os.path.isfile(path) and not os.path.islink(path):
                with suppress(limits.LimitExceeded):
                    for block, _ in journal.batches(_chunks(path)):
                        yield from filter(bytes.strip, block.split(b"\n"))

    def _target(self, path: str) -> str:
        """A free path at which to keep a copy of `path`. The run's folder is made on first use."""
        if self.folder is None:
            os.makedirs(self._store, exist_ok=True)
            if self._is_in_work_tree:
                with open(f"{self._store}/.gitignore", "w") as file:
                    file.write("*\n")
            prefix = f"{utc(time.time(), '%Y%m%dT%H%M%SZ')}-{self._plan}-"
            self.folder = tempfile.mkdtemp(prefix=prefix, dir=self._store)
            if self._resumable:
                open(f"{self.folder}/{_UNREPORTED}", "x").close()
        path = self._below + path
        target, version = f"{self.folder}/{path}", 1
        while os.path.lexists(target):
            version += 1
            target = f"{self.folder}/{path}.{version}"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return target

    def keep(self, path: str, chunks: Iterable[bytes]) -> None:
        target = self._target(path)
        write_whole(target, chunks, os.path.dirname(target))

    def remove(self, path: str) -> None:
        if os.path.lexists(f"{self._top}/{path}"):
            shutil.move(f"{self._top}/{path}", self._target(path))

    def change(self, files: Mapping[str, Iterable[bytes]], scratch: str, removing: Iterable[str] = ()) -> None:
        """Writes some files and removes others, setting aside what was there.

        All that needs space comes first, so a full disk changes nothing. Then come the removals, and then each file.
        """
        ready = {path: self._prepare(path, chunks, scratch) for path, chunks in files.items()}
        for path in removing:
            self.remove(path)
        for path, new in ready.items():
            self.make_folder(path.rpartition("/")[0])
            if not _is_plain(f"{self._top}/{path}"):
                self.remove(path)
            rename(new, f"{self._top}/{path}")

    def _prepare(self, path: str, chunks: Iterable[bytes], scratch: str) -> str:
        """Copies the old file aside, and returns where the new one waits."""
        full, new, mode = f"{self._top}/{path}", scratch_name(scratch), 0
        if _is_plain(full):
            self.keep(path, _chunks(full))
            mode = os.stat(full).st_mode & 0o777
        write_whole(new, chunks, scratch, mode)
        return new

    def make_folder(self, folder: str) -> None:
        """Makes a folder, setting aside any file or link in its way. Only .dwp itself may be a link."""
        path = ""
        for name in filter(None, folder.split("/")):
            path = f"{path}/{name}" if path else name
            full = f"{self._top}/{path}"
            if os.path.lexists(full) and (not os.path.isdir(full) or (os.path.islink(full) and name != ".dwp")):
                self.remove(path)
            os.makedirs(full, exist_ok=True)

    def keep_history(self, repo: Repo, checkpoint: Checkpoint) -> None:
        """Sets a checkpoint's history aside as a bundle, from which `git fetch` can take the ref again."""
        repo.run(
            "-c", "core.fsync=all", "bundle", "create", "--quiet", self._target("checkpoints.bundle"), checkpoint.ref
        )


def _is_plain(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def lines_of(place: Place) -> list[bytes]:
    """The lines of a plan's journal, as far as they can be read within the limits."""
    lines: list[bytes] = []
    with suppress(limits.LimitExceeded):
        for batch in journal.line_lists(place):
            lines += batch
    return lines


def dropped(before: Iterable[bytes], after: Iterable[bytes]) -> list[Json]:
    """The events that the journal lines `before` have and those `after` lack."""
    kept = set(after)
    lines = (line.removeprefix(b"\xef\xbb\xbf") for line in before)
    return [event for line in dict.fromkeys(lines) if line not in kept and (event := journal.as_event(line))]
