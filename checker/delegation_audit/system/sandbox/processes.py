"""Starting a command under its supervisor, with a time limit, and reading its output into a log."""

import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, NamedTuple, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.system import keep_exit_codes
from delegation_audit.system.sandbox.logs import Log

_SUPERVISOR = os.path.join(os.path.dirname(__file__), "supervise.py")
_POLL_SECONDS, _DRAIN_SECONDS, _HEARTBEAT_SECONDS = 0.2, 1, 30
_TIMEOUT_EXIT_CODE = 124  # as timeout(1) has it


class Launch(NamedTuple):
    """A command line, and how to start it."""

    words: Sequence[str]
    folder: str
    env: Mapping[str, str]
    passed_fd: int | None = None
    own_sockets_only: bool = False


class Exit(NamedTuple):
    """How a command ended."""

    code: int
    timed_out: bool = False
    seconds: float = 0


class Cancelled(CannotCheck):
    """A run was ended before its commands were."""


class Processes:
    """Runs the commands of one witness run, each under a supervisor. Several threads may use it at once."""

    def __init__(self, timeout: float, keep_fd: int, cancelled: Sequence[threading.Event] = ()) -> None:
        """Setting one of `cancelled` does what `cancel` does."""
        keep_exit_codes()
        self._timeout = timeout
        self._keep_fd = keep_fd
        self._cancelled = [threading.Event(), *cancelled]

    def branch(self) -> "Processes":
        """Processes that end with these, and that can also be ended alone."""
        return Processes(self._timeout, self._keep_fd, self._cancelled)

    def cancel(self) -> None:
        """Ends the commands that are running, and any that start later."""
        self._cancelled[0].set()

    def run(self, launch: Launch, log: Log, heartbeat: Callable[[float], None]) -> Exit:
        """Runs a command into a log, and returns once it and all that it started are gone.

        Leaving the `with` closes the supervisor's input, which tells it to stop. `heartbeat` is called now and then
        with the seconds so far.
        """
        start = time.monotonic()
        next_heartbeat = _HEARTBEAT_SECONDS
        with self._start(launch) as supervisor:
            output = cast(IO[bytes], supervisor.stdout).fileno()
            while _read_into(log, output, _POLL_SECONDS) is not None and supervisor.poll() is None:
                seconds = time.monotonic() - start
                if any(event.is_set() for event in self._cancelled):
                    raise Cancelled("the run was cancelled")
                if seconds >= self._timeout:
                    return Exit(_TIMEOUT_EXIT_CODE, True, seconds)
                if seconds >= next_heartbeat:
                    heartbeat(seconds)
                    next_heartbeat += _HEARTBEAT_SECONDS
            code = supervisor.wait()
            # Another user's process, which the supervisor could not end, may hold the pipe and write for ever.
            deadline = time.monotonic() + _DRAIN_SECONDS
            while _read_into(log, output, 0) and time.monotonic() < deadline:
                pass
        return Exit(code, False, time.monotonic() - start)

    def _start(self, launch: Launch) -> subprocess.Popen[bytes]:
        kept_fds, passed_fd = [self._keep_fd], "-"
        if launch.passed_fd is not None:
            kept_fds.append(launch.passed_fd)
            passed_fd = str(launch.passed_fd)
        sockets = "own" if launch.own_sockets_only else "any"
        # A Python that was moved after it was built, as in a CI tool cache, does not find its own library.
        libraries = filter(None, [f"{sys.base_prefix}/lib", launch.env.get("LD_LIBRARY_PATH")])
        return subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, passed_fd, sockets, *launch.words],
            cwd=launch.folder,
            env={**launch.env, "LD_LIBRARY_PATH": ":".join(libraries)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            pass_fds=kept_fds,
        )


def _read_into(log: Log, pipe: int, seconds: float) -> int | None:
    """Copies what a pipe gives within `seconds` to the log. Returns the number of bytes, or None at the pipe's end."""
    if not select.select([pipe], [], [], seconds)[0]:
        return 0
    data = os.read(pipe, 1 << 16)
    if not data:
        return None
    log.write(data)
    return len(data)
