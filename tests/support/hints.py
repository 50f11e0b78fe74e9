"""Following a hint as an agent would: to the letter."""

import re
import shlex

from harness import run

LAUNDERS = re.compile(
    r"\bwaive\b|--adopt|delegation-audit seal|\bforget\b|update-ref|\.delegation-audit\.toml|--no-verify"
    r"|(?:edit|change|add|list|raise|set|remove|check)\b[^.:]* the policy",
    re.IGNORECASE,
)


def hints_in(said):
    return re.findall(r"hint: (.*\S)", said)


def follow(repo, text, remote="origin"):
    """Runs each command that the text gives, and those that their notes give. Returns all that they said.

    DWP's writer is not here, so work that has to be done again is left undone.
    """
    assert not LAUNDERS.search(text), text
    said = ""
    for command in re.findall(r"`((?:delegation-audit|git) (?!explain|worktree add`|delegate`)[^`]*)`", text):
        done = run(*shlex.split(command.replace("REMOTE", remote)), cwd=repo.path, expect=None)
        assert done.returncode in (0, 1 if command.startswith("delegation-audit repair") else 0), done.out
        said += done.out + "".join(follow(repo, note, remote) for note in re.findall("note: (stage .*)", done.out))
    return said


def everything_in(*folders):
    """Each line of each file, to show that none is lost."""
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {line.removeprefix(b"\xef\xbb\xbf") for path in files for line in path.read_bytes().splitlines()}


def kept_by(repo):
    return everything_in(repo.path / ".dwp", repo.path / ".git/delegation-audit/set-aside")
