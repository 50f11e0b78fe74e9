"""Changing a user's files so that nothing is lost: whatever is replaced or removed is set aside first."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterable

from delegation_audit.checkpoints.store import Checkpoint, ref_part
from delegation_audit.git.repo import Repo
from delegation_audit.host.lock import utc
from delegation_audit.host.writing import write_whole


class Aside:
    """In the git directory, where `git clean` does not reach. Nothing is ever removed from there."""

    def __init__(self, repo: Repo | None, top: str, plan: str) -> None:
        self.folder: str | None = None
        self._top, self._plan = top, ref_part(plan)
        self._store = f"{repo.common_dir}/delegation-audit/set-aside" if repo else f"{top}/.dwp/set-aside"

    def _target(self, path: str) -> str:
        if self.folder is None:
            os.makedirs(self._store, exist_ok=True)
            self.folder = tempfile.mkdtemp(
                prefix=f"{utc(time.time(), '%Y%m%dT%H%M%SZ')}-{self._plan}-", dir=self._store
            )
        target, version = f"{self.folder}/{path}", 1
        while os.path.lexists(target):
            target = f"{self.folder}/{path}.{(version := version + 1)}"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return target

    def keep(self, path: str, chunks: Iterable[bytes]) -> None:
        target = self._target(path)
        write_whole(target, chunks, os.path.dirname(target))

    def remove(self, path: str) -> None:
        if os.path.lexists(f"{self._top}/{path}"):
            shutil.move(f"{self._top}/{path}", self._target(path))

    def replace(self, path: str, chunks: Iterable[bytes], scratch: str) -> None:
        """A plain file stays where it is until the new one is whole."""
        full = f"{self._top}/{path}"
        self.make_folder(path.rpartition("/")[0])
        if os.path.isfile(full) and not os.path.islink(full):
            with open(full, "rb") as file:
                self.keep(path, iter(lambda: file.read(1 << 20), b""))
        else:
            self.remove(path)
        write_whole(full, chunks, scratch)

    def make_folder(self, folder: str) -> None:
        """Nothing is written through a link, other than .dwp itself."""
        path = ""
        for name in filter(None, folder.split("/")):
            path = f"{path}/{name}" if path else name
            full = f"{self._top}/{path}"
            if os.path.lexists(full) and (not os.path.isdir(full) or (os.path.islink(full) and name != ".dwp")):
                self.remove(path)
            os.makedirs(full, exist_ok=True)

    def keep_history(self, repo: Repo, checkpoint: Checkpoint) -> None:
        """As a bundle, from which `git fetch` can take the ref again."""
        repo.run(
            "-c", "core.fsync=all", "bundle", "create", "--quiet", self._target("checkpoints.bundle"), checkpoint.ref
        )
