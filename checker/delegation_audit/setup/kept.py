"""Running a kept hook as if it still had its name. Installed scripts call this module, so its arguments must stay."""

import os
import re
import subprocess
import sys
import tempfile

from delegation_audit.report.exiting import run_to_exit
from delegation_audit.report.text import inert
from delegation_audit.setup.mirror import mirrored
from delegation_audit.setup.script import SHELL, text_of

_NAME_OR_FOLDER = re.compile(r"""(?:dirname|basename) +(?:-- +)?"?\$(?:0|\{0\})|\$\{0(?:##\*/|%/\*)\}""")
_ITSELF = re.compile(r"\$\{?0|BASH_SOURCE|BASH_ARGV0")


def run_kept(kept: str, name: str, arguments: list[str]) -> int:
    """Runs the user's hook at `kept` as if it were still called `name`, and returns its exit code."""
    folder = os.path.dirname(kept)
    if shell := _shell_that_only_needs_a_name(kept):
        return _run(*shell, "-c", 'kept=$1; shift; . "$kept"', f"{folder}/{name}", kept, *arguments)
    folder = os.path.realpath(folder)
    try:
        # Beside the hooks folder, so that a path that starts with .. leads to the same place.
        scratch = tempfile.TemporaryDirectory(
            prefix=".delegation-audit-", dir=os.path.dirname(folder), ignore_cleanup_errors=True
        )
    except OSError as error:
        cause = f"{os.path.dirname(folder)}: {error.strerror}"
        print(inert(f"delegation-audit: {kept} runs under that name, not as {name} ({cause})"), file=sys.stderr)
        return _run_file(kept, arguments)
    with scratch as mirror, mirrored(folder, mirror):
        return _run_file(f"{mirror}/{name}", arguments)


def _shell_that_only_needs_a_name(kept: str) -> list[str]:
    """The shell of a script that never opens or resolves its $0, so that any $0 will do. Otherwise empty."""
    text = text_of(kept)
    shell = re.match(rf"#! ?({SHELL})\s*\n", text)
    if not shell or os.path.islink(kept) or _ITSELF.search(_NAME_OR_FOLDER.sub("", text)):
        return []
    return shell[1].split()


def _run_file(path: str, arguments: list[str]) -> int:
    """Runs a file through a shell, since git too runs a script that has no #! line."""
    return _run("/bin/sh", "-c", 'exec "$0" "$@"', path, *arguments)


def _run(*command: str) -> int:
    code = subprocess.run(command, close_fds=False, check=False).returncode
    return 128 - code if code < 0 else code


if __name__ == "__main__":
    run_to_exit(lambda: run_kept(sys.argv[1], sys.argv[2], sys.argv[3:]))
