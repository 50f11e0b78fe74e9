"""Which commands are worth parsing: any with a word that a denial could rest on, wherever that word stands."""

import re

# The programs of `programs.py`, and the words of `git_commands.py`, that can give an effect.
_WORDS = {
    *("rm", "unlink", "shred", "mv", "cp", "install", "ln", "tee", "truncate", "dd", "sponge", "chmod", "apply_patch"),
    *("delegation-audit", "update-ref", "symbolic-ref", "clean", "husky", "lefthook", "uninstall", "--in-place"),
}
_PARTS = ("--no-veri", "hookspath", "delegation-audit", "$", "{")
_WITH_SWITCH = {"sed": "i", "gsed": "i", "perl": "i", "sort": "o", "ssh-keygen": "y"}
_MOVES = {"cd", "pushd", "-c", "--chdir", "--git-dir", "--work-tree", "git_dir", "git_work_tree"}

_COMMITS = {"commit", "merge", "pull", "rebase", "cherry-pick", "revert", "am", "subtree"}
SIGNS = {*_COMMITS, "commit-tree", "tag"}
CHANGES_CHECKOUT = {*_COMMITS, "add", "apply", "checkout", "clean", "mv", "reset", "restore", "rm", "stash", "switch"}


def could_matter(command: str, elsewhere: bool = False) -> bool:
    """`elsewhere` says that it starts in another folder than the session's."""
    if not command:
        return False
    plain = command.replace("\\\n", "").translate({ord(mark): None for mark in "\"'\\"}).lower()
    if any(part in plain for part in _PARTS) or ">" in re.sub(
        r">>? ?/dev/null(?![\w./-])|>&[12](?![^\s;|)])", "", plain
    ):
        return True
    words = set(re.findall(r"[\w-]+", plain))
    if "git" in words and (words & SIGNS or (words & CHANGES_CHECKOUT and (elsewhere or words & _MOVES))):
        return True
    switches = "".join(word for word in words if word[0] == "-")
    return bool(words & _WORDS) or any(name in words and letter in switches for name, letter in _WITH_SWITCH.items())
