"""A clean checkout of one commit, and running commands in it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.witness import supervise

# Where tools are, and how to speak. Nothing else is passed on, so a token of any name stays behind.
_PASSED_ON = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|CI|LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX|JAVA_HOME|GOROOT|RUSTUP_HOME|"
    r"PYENV_ROOT|SSL_CERT_(FILE|DIR)"
)
_JANITOR = 'cat >/dev/null; chmod -R u+rwx "$1" 2>/dev/null; rm -rf "$1"'
_HEARTBEAT_SECONDS = 30


class Ran(NamedTuple):
    exit_code: int
    timed_out: bool
    seconds: float


class Bench(NamedTuple):
    checkout: str
    env: dict[str, str]
    runner: str | None
    leash: int  # the scratch folder goes once no process has this open
    lifelines: set[IO[bytes]]  # a command ends when its own is closed

    def remember(self) -> None:
        """The tracked files as they are now, which is after --setup."""
        self._own_git("add", "--update")

    def put_back(self) -> None:
        """So that no check passes on what an earlier one made of a tracked file."""
        self._own_git("checkout-index", "--all", "--force", "--index")

    def _own_git(self, *arguments: str) -> None:
        """Never through the checkout's .git, where a check in a container could set commands for us to run."""
        _git(self.checkout, self.leash, f"--git-dir={self.checkout}.git", "--work-tree=.", *arguments)

    def abandon(self) -> None:
        for lifeline in list(self.lifelines):
            lifeline.close()

    def run(self, command: str, folder: str, log: IO[bytes], timeout: float, alive: Callable[[float], None]) -> Ran:
        """In a shell, as DWP runs a gate. Output goes straight to the log, so its size is no matter."""
        words = (
            ["sh", "-c", command]
            if self.runner is None
            else ["sh", "-c", f'{self.runner} "$@"', "sh", "sh", "-c", command]
        )
        program, start = [sys.executable, "-I", "-S", supervise.__file__, *words], time.monotonic()
        with subprocess.Popen(
            program,
            cwd=folder,
            env=self.env | {"PWD": folder},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
            pass_fds=[self.leash],
        ) as process:
            self.lifelines.add(cast(IO[bytes], process.stdin))
            while (left := start + timeout - time.monotonic()) > 0:
                try:
                    return Ran(process.wait(min(left, _HEARTBEAT_SECONDS)), False, time.monotonic() - start)
                except subprocess.TimeoutExpired:
                    alive(time.monotonic() - start)
        return Ran(124, True, time.monotonic() - start)


@contextmanager
def bench_for(repo: Repo, commit: Commit, runner: str | None, more_env: Sequence[str]) -> Iterator[Bench]:
    """A janitor removes it all when we end, however we end."""
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="delegation-audit-witness-"))
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["sh", "-c", _JANITOR, "sh", scratch],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    ) as janitor:
        for name in ("home", "tmp"):
            os.mkdir(f"{scratch}/{name}")
        env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name) or name in more_env}
        env = {"HOME": f"{scratch}/home", "TMPDIR": f"{scratch}/tmp", "WITNESS_CHECKOUT": f"{scratch}/checkout"} | env
        leash = cast(IO[bytes], janitor.stdin).fileno()
        _check_out(repo, commit, f"{scratch}/checkout", leash)
        yield Bench(f"{scratch}/checkout", env, runner, leash, set())


def _git(folder: str, leash: int, *arguments: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> None:
    """With none of the user's settings."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        ["git", "-C", folder, *arguments], env=env, stdin=stdin, capture_output=True, pass_fds=[leash], check=False
    )
    if done.returncode:
        raise CannotCheck(f"could not make a clean checkout: {' '.join(done.stderr.decode(errors='replace').split())}")


def _check_out(repo: Repo, commit: Commit, folder: str, leash: int) -> None:
    """A repository of that one commit, with no way back to the user's. A copy of its .git lies beside it."""
    git = partial(_git, folder, leash)
    os.mkdir(folder)
    git("init", "--quiet", "--template=", f"--object-format={repo.hash_name}")
    with open(f"{folder}/.git/shallow", "w") as file:
        file.write(commit.id + "\n")
    with repo.start("pack-objects", "--quiet", "--revs", "--window=0", "--stdout", stderr=subprocess.DEVNULL) as packer:
        with cast(IO[bytes], packer.stdin) as wanted:
            wanted.write(f"--shallow {commit.id}\n{commit.id}\n".encode())
        git("index-pack", "--stdin", stdin=cast(IO[bytes], packer.stdout))
    git("checkout", "--quiet", "--detach", commit.id)
    shutil.copytree(f"{folder}/.git", f"{folder}.git")
