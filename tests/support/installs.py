"""Installs for tests: as the first release made them, and by following the steps that `install` prints."""

import re
import shutil
import sys

from harness import PROJECT, run
from plans import write

KEPT = ".before-delegation-audit"
FIRST_HOOKS = ("pre-commit", "pre-merge-commit", "prepare-commit-msg", "pre-push")


def as_released(folder, sample="v1-hook.sh"):
    text = re.sub("(?m)^python=.*", f"python={sys.executable}", (PROJECT / "tests/stored" / sample).read_text())
    for hook in FIRST_HOOKS:
        if (folder / hook).exists():
            shutil.move(folder / hook, folder / f"{hook}{KEPT}")
        write(folder / hook, text.replace("hook=pre-commit", f"hook={hook}")).chmod(0o755)


def follow(repo):
    """Does to the letter what a refused install asks for, and returns what it printed."""
    before = repo.text("status", "--porcelain", "--ignored")
    said = repo.cli("install", expect=2).stdout
    assert said and repo.text("status", "--porcelain", "--ignored") == before
    for what, lines in re.findall(r"(?ms)^# ([^\n]*):\n(.*?\n)\n", said):
        if what == "Run":
            run("sh", "-ec", lines, cwd=repo.path)
        elif what.startswith("Write "):
            repo.write(what.removeprefix("Write "), lines)
        else:
            name, where = what.removeprefix("Add to ").split(", ")
            (repo.path / name).write_text(_added((repo.path / name).read_text(), lines, where))
    return said


def _added(text, lines, where):
    after = {
        "before its first command": r"(#!.*\n)?",
        "at the start": "",
        "at the end": r"(?s).*",
        "after the first brace": r"[^{]*\{",
        "in the list named extends": r"(?s).*extends: \[",
    }
    at = re.match(after[where], text).end()
    return text[:at] + lines + "," * ("list" in where) + text[at:]
