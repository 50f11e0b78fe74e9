"""The outside world: git, writing files, the clock, signing and the sandbox. Nothing here reads a plan."""

import atexit
import signal
from contextlib import ExitStack

from delegation_audit.errors import CannotCheck

# What has to be tidied away when the process ends. Our commands leave by `os._exit`, so they close this themselves.
AT_EXIT = ExitStack()
atexit.register(AT_EXIT.close)


def keep_exit_codes() -> None:
    """Makes sure that a child's exit code can be read. Call it before starting a program whose failure matters.

    A process inherits an ignored SIGCHLD. The kernel then drops the exit codes, and `subprocess` gives 0 for each.
    """
    if signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN:
        return
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    except ValueError:  # only the main thread may do that
        raise CannotCheck("this process ignores SIGCHLD, so it cannot tell whether a program has failed") from None
