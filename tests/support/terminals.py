"""A person at a terminal."""

import os
import pty
import select
import subprocess
import sys
from types import SimpleNamespace

from harness import BIN, TIMEOUT

COMMAND = BIN / "delegation-audit"
# The command, with no wait before it draws a progress bar.
BAR_AT_ONCE = (
    sys.executable,
    "-c",
    "from delegation_audit.cli import main, output; output._SECONDS_BEFORE_BAR = -1; main.main()",
)


def shown_on(ours):
    """Each piece that a terminal shows, until all have closed its other end.

    One read may give only the first of them, even after the program has ended.
    """
    while True:
        assert select.select([ours], [], [], TIMEOUT)[0], "the terminal has gone silent"
        try:
            piece = os.read(ours, 4096)
        except OSError:  # how Linux says that the other end is closed
            return
        if not piece:
            return
        yield piece


def on_terminal(*command, streams=("stdin", "stdout", "stderr"), typed="", cwd=None, env=None):
    """Runs a command with those streams on a terminal. `.shown` is all that it showed there."""
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    given = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | dict.fromkeys(streams, theirs)
    with subprocess.Popen(command, cwd=cwd, env=os.environ | {"TERM": "xterm"} | (env or {}), **given) as process:
        os.close(theirs)
        try:
            shown = b"".join(shown_on(ours)).decode()
            stdout, _ = process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()
            os.close(ours)
    assert "Traceback" not in shown and "internal error" not in shown, shown
    return SimpleNamespace(returncode=process.returncode, shown=shown, stdout=(stdout or b"").decode())


def answering(repo, answers, *arguments, expect=0, before_each=lambda: None, stderr=None, env=None, end="\n", typed=""):
    """Runs a command, gives each of its questions the next answer, and returns all that it showed.

    The reason for a no is the next answer too. `stderr` is a file to take that stream in place of the terminal.
    `typed` is there before the command starts.
    """
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    answers, shown, asked = list(answers), b"", 0
    streams = {"stdin": theirs, "stdout": theirs, "stderr": stderr or theirs}
    with subprocess.Popen(
        [COMMAND, *arguments],
        cwd=repo.path,
        env=os.environ | {"NO_COLOR": "1", "TERM": "xterm", "PAGER": "cat"} | (env or {}),
        **streams,
    ) as process:
        os.close(theirs)
        try:
            for piece in shown_on(ours):
                shown += piece
                if shown.count(b"[y/N]") + shown.count(b"it stays for later: ") > asked:
                    asked += 1
                    before_each()
                    os.write(ours, f"{answers.pop(0) if answers else ''}{end}".encode())
            process.wait(TIMEOUT)
        finally:
            process.kill()
            os.close(ours)
    said = shown.decode().replace("\r\n", "\n")
    assert (process.returncode, answers) == (expect, []) and "internal error" not in said, said
    return said
