"""Runs one command, and ends all that it started: when it exits, or when standard input closes.

    supervise.py FD SOCKETS COMMAND...

The command inherits the file descriptor FD, unless that is "-". With SOCKETS "own", it cannot connect to an abstract
Unix socket of any other process. The first folder of LD_LIBRARY_PATH is for this interpreter, and is not passed on.

It is a program of its own, so that it outlives a witness that is killed. It imports nothing of the package.
"""

import os
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

try:
    import ctypes
except ImportError:  # a Python that was built without libffi
    _LIBC = None
else:
    _LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None

_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_CREATE_RULESET, _LANDLOCK_RESTRICT_SELF = 444, 446
_LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET = 1
_GRACE_SECONDS = 2  # for a container's client to stop its container


def _adopt_orphans() -> None:
    """Makes this process the parent of its orphaned descendants, even those that leave its session. Linux only."""
    if _LIBC:
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def close_abstract_sockets() -> bool:
    """Cuts this process and its children off from other processes' abstract sockets. Returns whether it could.

    Such sockets come with the machine's network, and no mount hides them. Landlock can, from Linux 6.12.
    """
    if not _LIBC:
        return False
    attributes = struct.pack("QQQ", 0, 0, _LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = _LIBC.syscall(_LANDLOCK_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)
    if ruleset < 0:
        return False
    _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    return not _LIBC.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0)


def _restore_library_path() -> None:
    callers = os.environ.pop("LD_LIBRARY_PATH", "").partition(":")[2]
    if callers:
        os.environ["LD_LIBRARY_PATH"] = callers


def _children() -> list[int]:
    if not os.path.isdir("/proc/self"):
        return []
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _end_when_told(leader: int) -> None:
    os.read(0, 1)
    _signal_group(leader, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    _signal_group(leader, signal.SIGKILL)


def _wait_for(leader: int) -> int:
    """Waits for the command, and returns its exit code.

    Orphans are reaped meanwhile, as init would reap them: a check may be waiting for its daemon to be gone.
    """
    while (ended := os.wait())[0] != leader:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def main() -> None:
    passed_fd, sockets, *words = sys.argv[1:]
    _restore_library_path()
    _adopt_orphans()
    if sockets == "own":
        close_abstract_sockets()
    passed_fds = [] if passed_fd == "-" else [int(passed_fd)]
    process = subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True, pass_fds=passed_fds)
    threading.Thread(target=_end_when_told, args=[process.pid], daemon=True).start()
    code = _wait_for(process.pid)
    _signal_group(process.pid, signal.SIGKILL)
    spared: set[int] = set()  # another user's, as after sudo
    while children := set(_children()) - spared:
        for child in children:
            try:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            except OSError:
                spared.add(child)
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
