"""Which commands are worth parsing: any with a word that a denial could rest on, wherever that word stands."""

import re

# The programs of `programs.py`, and the words of `git_commands.py`, that can give an effect.
_WORDS = {
    *("rm", "unlink", "shred", "mv", "cp", "install", "ln", "tee", "truncate", "dd", "sponge", "chmod", "apply_patch"),
    *("delegation-audit", "update-ref", "symbolic-ref", "clean", "husky", "lefthook", "uninstall", "--in-place"),
}
_PARTS = ("--no-veri", "hookspath", "delegation-audit", "$", "{")
_WITH_SWITCH = {"sed": "i", "gsed": "i", "perl": "i", "commit": "n", "am": "n", "sort": "o"}


def could_matter(command: str) -> bool:
    if not command:
        return False
    plain = command.replace("\\\n", "").translate({ord(mark): None for mark in "\"'\\"}).lower()
    if any(part in plain for part in _PARTS) or ">" in re.sub(
        r">>? ?/dev/null(?![\w./-])|>&[12](?![^\s;|)])", "", plain
    ):
        return True
    words = set(re.findall(r"[\w-]+", plain))
    switches = "".join(word for word in words if word[0] == "-")
    return bool(words & _WORDS) or any(name in words and letter in switches for name, letter in _WITH_SWITCH.items())
