"""Showing a person what they would sign, and reading their answer."""

import os
import select
import shutil
import subprocess
import sys
import termios
import tty

from delegation_audit.actions.approve.lines import Line
from delegation_audit.errors import Refused
from delegation_audit.report import text


class SaidNo(Refused):
    """A person has turned a request down."""

    def __init__(self, reason: str) -> None:
        super().__init__("nothing was signed")
        self.reason = reason


def screen_width() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused("nothing was signed: approving is for a person at a terminal")


def confirm(
    lines: list[Line],
    warnings: list[str],
    offers_tests: bool,
    *,
    yes: bool = False,
    follows_another: bool = False,
    may_decline: bool = False,
) -> bool:
    """Shows what is to be signed, and raises Refused unless the person agrees. Returns whether the tests may change."""
    paint = text.painter(sys.stdout)
    shown = [paint(line.style, line.text) if line.style else line.text for line in lines]
    has_patch = any(line.style in ("good", "removed") for line in lines)
    is_long = (
        has_patch and not yes and sys.stdin.isatty() and sys.stdout.isatty() and len(shown) > (_rows() or len(shown))
    )
    if not (is_long and _page(shown)):
        print(*shown, sep="\n")
    for warning in warnings:
        print(paint("warning", f"note: {text.inert(warning)}"))
    if yes:
        return False
    require_terminal()
    if follows_another or may_decline or is_long:  # what was typed before this was shown is no answer to it
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    if offers_tests:
        print("To sign it with --tests-may-change, answer t.")
    if may_decline:
        print("y signs it, n says no and why, and any other key leaves it for later.")
    answer = _read_key("Sign this with your key? [y/N] ")
    if answer == "y" or (offers_tests and answer == "t"):
        return answer == "t"
    if may_decline and answer == "n":
        print("Why not? The agent is shown this. With no reason, it stays for later: ", end="", flush=True)
        if reason := sys.stdin.readline().strip():
            raise SaidNo(reason)
    raise Refused("nothing was signed")


def _rows() -> int:
    """The height of the terminal, which is 0 if it has none."""
    return shutil.get_terminal_size((0, 0)).lines


def _page(lines: list[str]) -> bool:
    """Shows lines in the user's pager, and returns whether that worked.

    As under git, less leaves them on the screen.
    """
    sys.stdout.flush()
    env = {"LESS": "FRX", **os.environ}
    data = "".join(f"{line}\n" for line in lines).encode(sys.stdout.encoding, "backslashreplace")
    return not subprocess.run(
        os.environ.get("PAGER") or "less", shell=True, input=data, env=env, check=False
    ).returncode


def _read_key(prompt: str) -> str:
    """Asks a question, and returns the next key in lower case. One that comes within other text is no answer."""
    terminal = sys.stdin.fileno()
    settings = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        print(prompt, end="", flush=True)
        typed = last = os.read(terminal, 1)
        while last not in (b"", b"\n") and select.select([terminal], [], [], 0.05)[0]:
            typed += (last := os.read(terminal, 1))
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, settings)
    word = typed.decode(errors="replace").strip().lower()
    answer = word[:1] if len(word) == 1 or word in ("yes", "no") else ""
    print(answer if answer.isalpha() else "")
    return answer
