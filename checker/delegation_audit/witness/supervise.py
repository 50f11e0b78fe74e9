"""Runs one command, and ends all that it started: when it exits, or when standard input closes.

It is a program of its own, so that it outlives a witness that is killed. It imports nothing of the package.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2  # for a container's client to stop its container


def _adopt_orphans() -> None:
    """On Linux, even a process that leaves its session and its parent then stays ours."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc/self") else ()):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _end_when_told(leader: int) -> None:
    os.read(0, 1)
    _signal_group(leader, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    _signal_group(leader, signal.SIGKILL)


def _copy_output(source: int) -> None:
    """Given the log itself, a command that writes to /dev/stderr would open it anew, and empty it."""
    with suppress(OSError), open(source, "rb", buffering=0) as output:
        while data := output.read(1 << 16):
            while data:
                data = data[os.write(1, data) :]


def _wait_for(leader: int) -> int:
    """Reaps orphans meanwhile, as init would: a check may be waiting for its daemon to be gone."""
    while (ended := os.wait())[0] != leader:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def main() -> None:
    _adopt_orphans()
    source, sink = os.pipe()
    process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, start_new_session=True)
    os.close(sink)
    (copier := threading.Thread(target=_copy_output, args=[source], daemon=True)).start()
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
    copier.join(_GRACE_SECONDS)  # a process that was spared may hold the pipe for ever
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
