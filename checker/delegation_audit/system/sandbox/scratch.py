"""The temporary folder of one run. It goes when the witness ends, however that happens."""

import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip

# Neither rm nor chmod -R follows a link that it meets. A build may leave folders that their owner cannot write.
_REMOVE = 'rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }'
_MOST_REMOVALS = 4  # at once. A change that alters tests discards as many


class Scratch:
    """A run's temporary folder, in which workspaces are made, copied and discarded."""

    def __init__(self, path: str, keep_fd: int) -> None:
        self.path = path
        self.keep_fd = keep_fd  # the folder stays while any process has this open
        self._numbers = itertools.count(1)
        self._removals: list[subprocess.Popen[bytes]] = []

    def new_path(self, kind: str) -> str:
        """A path at which there is nothing yet."""
        return f"{self.path}/{kind}-{next(self._numbers)}"

    def copy(self, source: str, target: str) -> None:
        """Copies links as links, and keeps modes and times, so that make finds built what was built."""
        done = subprocess.run(["cp", "-a", source, target], capture_output=True, pass_fds=[self.keep_fd], check=False)
        if done.returncode:
            cause = " ".join(done.stderr.decode(errors="replace").split())
            raise CannotCheck(f"could not make a fresh copy of the checkout: {clip(cause, 400)}")

    def discard(self, path: str) -> None:
        """Frees the path at once, and removes what was there while the next check runs."""
        if not os.path.lexists(path):
            return
        discarded = self.new_path("discarded")
        os.rename(path, discarded)
        self._removals.append(_start_shell(_REMOVE, discarded, subprocess.DEVNULL))
        for removal in self._removals[:-_MOST_REMOVALS]:  # or a slow disk would fill up with copies
            removal.wait()

    def wait_for_removal(self) -> None:
        for removal in self._removals:
            removal.wait()


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    """Makes a run's temporary folder.

    A process of its own removes the folder once its standard input closes, so even after kill -9.
    """
    path = os.path.realpath(tempfile.mkdtemp(prefix="delegation-audit-witness-"))
    with _start_shell(f"cat >/dev/null; {_REMOVE}", path, subprocess.PIPE) as remover:
        scratch = Scratch(path, cast(IO[bytes], remover.stdin).fileno())
        try:
            yield scratch
        finally:
            scratch.wait_for_removal()


def _start_shell(script: str, path: str, stdin: int) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    words = ["sh", "-c", script, "sh", path]
    return subprocess.Popen(words, cwd="/", stdin=stdin, stdout=quiet, stderr=quiet, start_new_session=True)
