"""The clone that `witness serve` works in. It outlasts a restart, and copies of the command take turns in it."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from delegation_audit.actions.witness.signing import WITNESS_KEY
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import clone_without_checkout

REMOTE = "origin"


class Workplace:
    """The witness's own folder for one repository: its clone, and which runs it has begun and made."""

    def __init__(self, url: str, key: str) -> None:
        """`key` is the witness's. The clone's config names it, so that the sandbox hides it."""
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        name = hashlib.sha256(os.fsencode(url)).hexdigest()[:16]
        self.folder = os.path.abspath(f"{state}/delegation-audit/witness/{name}")
        self._url, self._key = url, key
        self._is_ready = False
        for inner in ("attempts", "runs", "arrivals", "notified"):
            os.makedirs(f"{self.folder}/{inner}", mode=0o700, exist_ok=True)

    @contextmanager
    def turn(self) -> Iterator[Repo]:
        """Holds the clone, once any other copy of the command has left it. The lock dies with its holder."""
        with open(f"{self.folder}/lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield self._open()

    def _open(self) -> Repo:
        clone = f"{self.folder}/clone"
        if not os.path.isdir(clone):
            shutil.rmtree(f"{clone}.new", ignore_errors=True)
            clone_without_checkout(self._url, REMOTE, f"{clone}.new")
            os.rename(f"{clone}.new", clone)
            self._is_ready = False
        if self._is_ready:
            return Repo(clone)
        _remove_gits_locks(f"{clone}/.git")
        repo = Repo(clone)
        repo.run("config", WITNESS_KEY, self._key)
        repo.run("config", "gc.autoDetach", "false")  # so that no git outlives its turn
        self._is_ready = True
        return repo

    def distrust(self) -> None:
        """Has the next turn tidy the clone, since a failure may come from what a killed copy has left."""
        self._is_ready = False

    @contextmanager
    def attempt(self, tip: str, base: str) -> Iterator[int]:
        """Gives the number of earlier attempts that never ended, as when a branch has the witness killed."""
        path = f"{self.folder}/attempts/{tip}-{base}"
        with open(path, "ab", buffering=0) as file:
            earlier = file.tell()
            file.write(b".")
        try:
            yield earlier
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def in_order_of_arrival(self, names: Sequence[str]) -> list[str]:
        """Some names, by when this was first asked about each. Any other that it knew is forgotten."""
        folder, places = f"{self.folder}/arrivals", {}
        for file in os.listdir(folder):
            place, _, name = file.partition("-")
            if name in names:
                places[name] = int(place)
            else:
                os.unlink(f"{folder}/{file}")
        for name in names:
            if name not in places:
                places[name] = max(places.values(), default=0) + 1
                open(f"{folder}/{places[name]}-{name}", "w").close()
        return sorted(places, key=places.__getitem__)

    def note_run(self, tip: str, base: str) -> None:
        """Remembers that a commit has been run against a base."""
        open(f"{self.folder}/runs/{tip}-{base}", "w").close()

    def runs_of(self, tips: Collection[str]) -> set[tuple[str, str]]:
        """The tip and the base of each run of these tips. The runs of any other tip are forgotten."""
        runs = set()
        for name in os.listdir(f"{self.folder}/runs"):
            tip, _, base = name.partition("-")
            if tip in tips:
                runs.add((tip, base))
            else:
                os.unlink(f"{self.folder}/runs/{name}")
        return runs


def _remove_gits_locks(git_dir: str) -> None:
    """Deletes git's lock files. It is our turn, so any that is there was left by a killed git."""
    for folder, subfolders, files in os.walk(git_dir):
        subfolders[:] = [
            name for name in subfolders if name not in ("objects", "delegation-audit") or folder != git_dir
        ]
        for name in files:
            if name.endswith(".lock"):
                with suppress(FileNotFoundError):
                    os.unlink(f"{folder}/{name}")
