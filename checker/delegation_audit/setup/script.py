"""Our hook script: making one, and telling one from a user's file."""

import hashlib
import os
import pkgutil
import re
import shlex
import shutil
import sys
from typing import NamedTuple

KEPT = ".before-delegation-audit"
_CHECKSUM = "# By this line, install and uninstall see whether you have changed the script: "
_MOST_READ = 1 << 20
_WORD = r"""(?:[\w@%+=:,./-]|'[^'\n]*'|"'")+"""
SHELL = r"(?:/usr/bin/env +|\S*/)(?:ba|da)?sh(?: +-[eu]+)?"
_SOURCED = r''' -c "kept=\$1; shift; . \"\$kept\"" "$0" "$kept"'''

# A script with no checksum is known by its template: what is left once the values are taken out again.
_FIRST_TEMPLATE = "69b809f56a783cd03bb9b313243870857bb7ece6393e0f59b1e0738ee072cf0c"
_FIRST_VALUES = {
    rf"^python={_WORD}$": "python=@PYTHON@",
    r"^hook=[a-z-]+$": "hook=@HOOK@",
    r"^PATH=\$PATH:(?:(?:[\w@%+=,./-]+:){1,2}/usr/bin:/bin|'(?:[^':\n]+:){1,2}/usr/bin:/bin')$": "PATH=$PATH:@TOOLS@",
    rf'(?:"\$kept"|(?<!\S){SHELL}{re.escape(_SOURCED)}) "\$@"': '@RUN_KEPT@ "$@"',
}


class Script(NamedTuple):
    """The state of an installed script of ours."""

    edited: bool  # the user has changed it, or made it a link
    can_run: bool


def text_of(path: str) -> str:
    """The first mebibyte of a file, or "".

    That is enough to see what kind of hook it is, but not to compare two files.
    """
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(_MOST_READ))


def read_script(path: str, hook: str) -> Script | None:
    """The state of our script for this hook. None if the file is anything else."""
    text = text_of(path)
    marks = r"^# Installed by delegation-audit\.", rf"^hook={hook}$", r"^[^#\n]* -m delegation_audit\.hooks "
    if not all(re.search(mark, text, re.MULTILINE) for mark in marks):
        return None
    python = re.search(rf"^python=({_WORD})$", text, re.MULTILINE)
    # A line that the user has made more than a path is taken on trust.
    has_python = not python or os.access(shlex.split(python[1])[0], os.X_OK)
    return Script(os.path.islink(path) or not _is_as_written(text), os.access(path, os.X_OK) and has_python)


def calls_us(text: str, hook: str) -> bool:
    """Whether a user's script or command runs this hook of ours."""
    call = rf"(?:delegation-audit-hook|delegation_audit\.hooks)[\"', ]+{hook}(?![\w-])"
    return bool(re.search(call, _without_comments(text)))


def needs_path(text: str) -> bool:
    """Whether a script or command finds our program through PATH."""
    return bool(re.search(r"(?<!/)delegation-audit-hook", _without_comments(text)))


def _without_comments(text: str) -> str:
    return re.sub(r"(?<!\S)#.*", "", text)


def _is_as_written(text: str) -> bool:
    body, _, checksum = text.rpartition(_CHECKSUM)
    if body:
        return checksum == _digest(body) + "\n"
    for value, name in _FIRST_VALUES.items():
        text = re.sub(value, name, text, flags=re.MULTILINE)
    return _digest(text) == _FIRST_TEMPLATE


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def make_script(hook: str) -> bytes:
    programs = [shutil.which("git"), shutil.which("ssh-keygen")]
    tools = dict.fromkeys(os.path.dirname(program) for program in programs if program)
    values = {
        "PYTHON": shlex.quote(sys.executable),
        "HOOK": hook,
        "TOOLS": shlex.quote(":".join([*tools, "/usr/bin", "/bin"])),
    }
    template = (pkgutil.get_data("delegation_audit._scripts", "hook.sh") or b"").decode()
    body = re.sub("@([A-Z_]+)@", lambda name: values[name[1]], template)
    return os.fsencode(f"{body}{_CHECKSUM}{_digest(body)}\n")
