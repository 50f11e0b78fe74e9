"""How every command and hook ends."""

import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from delegation_audit.errors import describe
from delegation_audit.system import AT_EXIT


def run_to_exit(command: Callable[[], int], prefix: str = "") -> NoReturn:
    """Runs a command, and ends the process with its exit code.

    A replay makes many objects and no garbage cycles. The process is short, so we neither collect nor free them.
    """
    gc.disable()
    code = _exit_code_of(command, prefix)
    with suppress(OSError):
        AT_EXIT.close()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)


def _exit_code_of(command: Callable[[], int], prefix: str) -> int:
    """Runs a command, and returns its exit code. This is the one place where a failure becomes a line and a code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 2
    except Exception as error:
        if os.environ.get("DELEGATION_AUDIT_TRACEBACK"):
            raise
        from delegation_audit.report.text import inert  # deferred: most hooks end without loading it

        message, code = describe(error)
        print(f"{prefix}delegation-audit: {inert(message)}", file=sys.stderr)
    return code
