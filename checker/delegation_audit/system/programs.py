"""Running ssh-keygen or gpg to its end."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from delegation_audit.errors import CannotCheck
from delegation_audit.system import keep_exit_codes


def run_program(
    command: Sequence[str], data: bytes, *, env: Mapping[str, str], seconds: int, if_missing: str
) -> subprocess.CompletedProcess[bytes]:
    """Runs a program on `data`, with `env` added to our variables, and returns the result whatever its exit code.

    Raises CannotCheck if the program cannot be started, or does not end in time.
    """
    keep_exit_codes()
    try:
        return subprocess.run(command, input=data, capture_output=True, timeout=seconds, env={**os.environ, **env})
    except FileNotFoundError:
        raise CannotCheck(if_missing) from None
    except OSError as error:
        raise CannotCheck(f"{command[0]} cannot be started: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise CannotCheck(f"{command[0]} did not answer within {seconds} s") from None
