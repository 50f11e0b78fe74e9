"""Which checkouts a call is about, found without starting git."""

import os
import re
from collections.abc import Iterable, Iterator

from delegation_audit.guard.budget import MOST_COMMAND_CHARACTERS, MOST_PATH_CHARACTERS
from delegation_audit.guard.call import Call, through_links

_MOST_MENTIONS = 32


def upwards(folder: str) -> Iterator[str]:
    while True:
        yield folder
        parent = os.path.dirname(folder)
        if parent == folder:
            return
        folder = parent


def top_of(folder: str) -> str | None:
    """The top of the checkout around a folder, which need not exist yet."""
    return next((above for above in upwards(os.path.realpath(folder)) if os.path.lexists(f"{above}/.git")), None)


def tops_of(folders: Iterable[str]) -> list[str]:
    tops = (top_of(folder) for folder in dict.fromkeys(folders))
    return list(dict.fromkeys(top for top in tops if top))


def git_dir_of(top: str) -> str:
    if os.path.isdir(f"{top}/.git"):
        return f"{top}/.git"
    with open(f"{top}/.git", "rb") as file:
        return os.path.join(top, os.fsdecode(file.read(8192)).removeprefix("gitdir: ").rstrip("\r\n"))


def folders_of(call: Call) -> list[str]:
    """The folders that a call is about: where it ran, where it wrote, and each root whose .dwp its command names."""
    command = call.command[:MOST_COMMAND_CHARACTERS]
    words = re.split(r"""[\s'"`=(),;&|<>]+""", command) if ".dwp" in command else []
    named = (word.partition(".dwp")[0] for word in words if ".dwp" in word and len(word) <= MOST_PATH_CHARACTERS)
    roots = list(dict.fromkeys(named))[:_MOST_MENTIONS]
    written = (os.path.dirname(through_links(call.cwd, path)) for path in call.paths)
    return [os.path.realpath(call.cwd), *written, *(through_links(call.cwd, root) for root in roots)]
