"""The logs of a run: where they are kept, and how much of each."""

import hashlib
import os
import shutil
import tempfile
import time

from delegation_audit.errors import CannotCheck
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Commit, Repo

HEAD_BYTES = TAIL_BYTES = 1 << 20
_RUNS_KEPT = 20


class Log:
    """A command's output. The head is written as it comes, and the tail when the command has ended."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._kept = bytearray()
        self._tail = bytearray()
        self._left_out = 0
        self._append(b"")

    def write(self, data: bytes) -> None:
        room = HEAD_BYTES - len(self._kept)
        if room > 0:
            self._append(data[:room])
        self._tail += data[room:]
        excess = len(self._tail) - TAIL_BYTES
        if excess > 0:
            del self._tail[:excess]
            self._left_out += excess

    def finish(self) -> None:
        if self._left_out:
            self._append(f"\n[delegation-audit left out {self._left_out} bytes here]\n".encode())
        self._append(bytes(self._tail))

    @property
    def digest(self) -> str:
        """The SHA-256 of what was kept."""
        return hashlib.sha256(self._kept).hexdigest()

    def ending(self, size: int) -> str:
        return self._kept[-size:].decode(errors="replace")

    def _append(self, data: bytes) -> None:
        try:
            with open(self.path, "ab") as file:
                file.write(data)
        except OSError as error:
            raise CannotCheck(
                f"could not write the log {self.path}, so there is no statement: {error.strerror}. "
                "Make room there, or name another folder with --logs"
            ) from None
        self._kept += data


def new_log_folder(repo: Repo, commit: Commit, named: str | None) -> str:
    """Makes a folder for one run's logs, under `named` or else in the git directory, where only the latest are kept."""
    parent = named or f"{repo.common_dir}/delegation-audit/witness-logs"
    os.makedirs(parent, exist_ok=True)
    if not named:
        for name in sorted(os.listdir(parent), reverse=True)[_RUNS_KEPT - 1 :]:
            shutil.rmtree(f"{parent}/{name}", ignore_errors=True)
    prefix = f"{utc(time.time(), '%Y%m%dT%H%M%SZ')}-{commit.tree[:12]}-"
    return os.path.abspath(tempfile.mkdtemp(prefix=prefix, dir=parent))
