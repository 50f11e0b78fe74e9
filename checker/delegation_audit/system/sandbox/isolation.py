"""The three ways to run a command in a workspace: in the sandbox, behind the caller's runner, or as it is.

A workspace is a folder that holds `checkout` and `home`.
"""

import os
import pwd
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.sandbox import bubblewrap
from delegation_audit.system.sandbox.environment import about_the_sandbox, with_installed
from delegation_audit.system.sandbox.mounts import TEMPORARY, WORKSPACE, Mounts
from delegation_audit.system.sandbox.processes import Exit, Launch
from delegation_audit.system.sandbox.tools import tool_paths

Start = Callable[[Launch], Exit]
_KEY_SETTINGS = r"^(delegationaudit\..*key|user\.signingkey)$"
_KEPT_FIRST = f"{WORKSPACE}/bin"
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_ENDS_THE_COMMAND = re.compile(r"(?:\A|[;&|])\s*\Z|(?:\A|[\s;&|])#[^\n]*\Z")


class ShellCommand(NamedTuple):
    """A check or a set-up, and where it runs. It is a line for the shell, which is how DWP runs a gate."""

    line: str
    workspace: str
    root: str  # where in the checkout it starts
    temporary: str  # an empty folder, for this command alone
    network: bool
    virtualenvs: Sequence[str] | None = None  # where in the checkout set-up may make one. None if there is no set-up


class SandboxFailed(CannotCheck):
    """The sandbox could not be made, so the command never started."""


class Unconfined:
    """Runs commands with no isolation of ours. A runner may bring its own."""

    def __init__(self, env: Mapping[str, str], runner: str | None) -> None:
        self._env = env
        self._runner = _as_prefix(runner) if runner else None

    def run(self, command: ShellCommand, start: Start) -> Exit:
        words = ["sh", "-c", command.line]
        if self._runner:
            words = ["sh", "-c", f'{self._runner} "$@"', "sh", *words]
        places = _places(command.workspace, command.root, command.temporary)
        # A runner is looked up on PATH outside its own isolation, so nothing that set-up wrote may be found there.
        env = self._env if self._runner else _variables(self._env, command, command.workspace)
        return start(Launch(words, places["PWD"], {**places, **env, "PWD": places["PWD"]}))


def _as_prefix(runner: str) -> str:
    """The runner, as the start of a shell command that the check's words complete.

    After a newline or a `;` the check would run by itself, with no isolation. After a comment it would not run at all,
    and the runner's own exit code would pass it.
    """
    prefix = runner.rstrip().removesuffix("\\").rstrip()
    if _ENDS_THE_COMMAND.search(_QUOTED.sub("_", prefix)):
        raise CannotCheck(
            f"no check was run, since --runner {clip(runner)!r} would not be given the command: "
            "it must not be blank, or end in a comment, `;`, `&` or `|`"
        )
    return prefix


class Sandbox:
    """Runs commands under bubblewrap. Every workspace appears at the same path."""

    def __init__(
        self, env: Mapping[str, str], settings: WitnessSettings, private: Iterable[str], committed: set[str]
    ) -> None:
        problem = bubblewrap.isolation_problem()
        if problem:
            raise CannotCheck(
                f"no check was run, since they cannot be isolated here: {problem.cause}. To run them, {problem.fix}. "
                'A person may instead set `isolation = "none"` under [witness] in the policy'
            )
        self._program = os.path.abspath(shutil.which("bwrap") or "bwrap")
        self._env = env
        self.mounts = Mounts(tool_paths(env, committed), settings.read_paths, private)
        self._mount_arguments = [*self.mounts.arguments(), *_same_uv(env)]

    def run(self, command: ShellCommand, start: Start) -> Exit:
        """Runs a command in a sandbox of its own. Raises SandboxFailed if that does not start.

        Before 0.12, bwrap follows a link on the way to a mount point. So no mount point lies in a folder that an
        earlier command could write: none is in the workspace, and /tmp and /var/tmp are new each time.
        """
        places = _places(WORKSPACE, command.root, "/tmp")
        env = {**about_the_sandbox(command.network), **_variables(self._env, command, WORKSPACE), **places}
        env["PATH"] = f"{_KEPT_FIRST}{os.pathsep}{env.get('PATH', os.defpath)}"
        # Landlock would take its privileges from a bwrap that is setuid.
        own_sockets_only = command.network and not os.stat(self._program).st_mode & stat.S_ISUID
        with tempfile.TemporaryFile() as status:
            words = [self._program, *bubblewrap.ISOLATING, "--json-status-fd", str(status.fileno())]
            if command.network:
                words.append("--share-net")
            words += [*_own_folders(command.temporary), *self._mount_arguments, *_own_user(command.temporary)]
            for part in ("checkout", "home"):
                words += ["--bind", f"{command.workspace}/{part}", f"{WORKSPACE}/{part}"]
            words += ["--remount-ro", "/", "--chdir", places["PWD"], "/bin/sh", "-c", command.line]
            ended = start(Launch(words, "/", env, status.fileno(), own_sockets_only))
            status.seek(0)
            # bwrap reports an exit code only for a command that it has started.
            if not ended.timed_out and b'"exit-code"' not in status.read():
                raise SandboxFailed(f"the sandbox for {clip(command.line)} did not start")
        return ended


def _same_uv(env: Mapping[str, str]) -> Iterator[str]:
    """Arguments that keep the witness's uv first on PATH.

    A uv that set-up installs may not read the cache it filled.
    """
    for name in ("uv", "uvx"):
        if program := shutil.which(name, path=env.get("PATH")):
            yield from ("--symlink", program, f"{_KEPT_FIRST}/{name}")


def _own_folders(temporary: str) -> Iterator[str]:
    """Makes the command's temporary folders, and yields bwrap's arguments for them."""
    for number, path in enumerate(TEMPORARY):
        os.mkdir(f"{temporary}/{number}")
        yield from ("--bind", f"{temporary}/{number}", path)


def _own_user(temporary: str) -> list[str]:
    """Arguments for an /etc/passwd in which the user's home is the sandbox's. Java and ssh look there, not at HOME."""
    try:
        with open("/etc/passwd", "rb") as file:
            others = file.read()
        name = pwd.getpwuid(os.getuid()).pw_name
    except (OSError, KeyError):
        return []
    with open(f"{temporary}/passwd", "wb") as file:
        file.write(os.fsencode(f"{name}:x:{os.getuid()}:{os.getgid()}::{WORKSPACE}/home:/bin/sh\n") + others)
    return ["--ro-bind", f"{temporary}/passwd", os.path.realpath("/etc/passwd")]


def _variables(env: Mapping[str, str], command: ShellCommand, workspace: str) -> Mapping[str, str]:
    if command.virtualenvs is None:
        return env
    return with_installed(env, f"{workspace}/home", [f"{workspace}/checkout/{path}" for path in command.virtualenvs])


def _places(workspace: str, root: str, temporary: str) -> dict[str, str]:
    checkout = f"{workspace}/checkout"
    folder = os.path.normpath(os.path.join(checkout, root))
    return {"HOME": f"{workspace}/home", "TMPDIR": temporary, "WITNESS_CHECKOUT": checkout, "PWD": folder}


def private_paths(repo: Repo) -> list[str]:
    """The paths of the witness's clone, home, keys and ssh-agent. They stay hidden even among the system's files."""
    homes = [os.path.expanduser("~")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    paths = [repo.top, repo.git_dir, repo.common_dir, *homes, *(f"{home}/.ssh" for home in homes)]
    for setting in repo.fields("config", "-z", "--get-regexp", _KEY_SETTINGS, allow=(1,)):
        key = os.path.join(repo.top, os.path.expanduser(setting.partition("\n")[2]))
        paths += [key, key.removesuffix(".pub")]
    paths += [os.environ[name] for name in ("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR") if os.environ.get(name)]
    return paths


def committed_paths(repo: Repo) -> set[str]:
    """The real path of each file that the clone tracks, and of each folder that holds one."""
    top, paths = os.path.realpath(repo.top), set[str]()
    for path in repo.fields("ls-files", "-z", "--recurse-submodules"):
        while path and path not in paths:
            paths.add(path)
            path = os.path.dirname(path)
    return {f"{top}/{path}" for path in paths}
