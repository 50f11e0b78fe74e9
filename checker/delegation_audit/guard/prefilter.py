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
_DROP_QUOTING = str.maketrans("", "", "\"'\\")
_HARMLESS_REDIRECTION = r">>? ?/dev/null(?![\w./-])|>&[12](?![^\s;|)])"

_COMMITS = {"commit", "merge", "pull", "rebase", "cherry-pick", "revert", "am", "subtree"}
SIGNS = {*_COMMITS, "commit-tree", "tag"}
CHANGES_CHECKOUT = {*_COMMITS, "add", "apply", "checkout", "clean", "mv", "reset", "restore", "rm", "stash", "switch"}


def could_matter(command: str, elsewhere: bool = False) -> bool:
    """Whether a command has to be parsed. `elsewhere` says that it starts in another folder than the session's."""
    if not command:
        return False
    plain = command.replace("\\\n", "").translate(_DROP_QUOTING).lower()
    if any(part in plain for part in _PARTS) or ">" in re.sub(_HARMLESS_REDIRECTION, "", plain):
        return True
    words = set(re.findall(r"[\w-]+", plain))
    if words & _WORDS:
        return True
    if "git" in words:
        may_leave_checkout = elsewhere or words & _MOVES
        if words & SIGNS or (words & CHANGES_CHECKOUT and may_leave_checkout):
            return True
    switches = "".join(word for word in words if word[0] == "-")
    return any(name in words and letter in switches for name, letter in _WITH_SWITCH.items())
