"""A tool call, whichever agent makes it, and what it would do."""

import os
from typing import NamedTuple

BEFORE, AFTER, STOP = "before", "after", "stop"


class Call(NamedTuple):
    """One event that an agent sends to the guard: a tool call, before or after it runs, or a stop."""

    moment: str
    cwd: str
    session_folder: str  # where the agent works, though this call may run in another folder
    session: str = ""
    paths: tuple[str, ...] = ()  # that a file tool or a patch writes
    command: str = ""
    sent_back: bool = False  # a hook has already kept the agent from stopping


class Write(NamedTuple):
    """A path that a call would write, replace or remove."""

    path: str  # absolute, and through any links
    tree: bool = False  # all that is below it goes too
    only_ignored: bool = False  # only what git ignores goes, as by `git clean -x`
    spared: tuple[str, ...] = ()  # the patterns that it leaves

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)


class Denial(NamedTuple):
    """Why a call is denied, and what the agent can do instead."""

    what: str
    instead: str


class Forbidden(NamedTuple):
    """A command that is denied if the repository around `folder` is guarded."""

    folder: str
    denial: Denial


class Signing(NamedTuple):
    """A command that may sign, in the repository around `folder`."""

    folder: str
    command: str
    settings: tuple[tuple[str, str], ...] = ()  # git's settings from the command line, with names in lower case
    only_if: tuple[str, ...] = ()  # the settings of which one must be on. With none, it signs in any case
    key: str = ""  # if the command names one
    resumes: bool = False  # it goes on with earlier work, as `git rebase --continue` does


class CheckoutChange(NamedTuple):
    """A git command that changes the files, the index or the HEAD of the checkout around `folder`."""

    folder: str
    command: str


Effect = Write | Forbidden | Signing | CheckoutChange


def through_links(cwd: str, path: str) -> str:
    """The file that opening a path reaches."""
    return os.path.realpath(os.path.join(cwd, path))


def entry_at(cwd: str, path: str) -> str:
    """What removing or renaming a path acts on: a link itself, not its target."""
    folder, name = os.path.split(os.path.join(cwd, path))
    return through_links(cwd, path) if name in ("", ".", "..") else os.path.join(os.path.realpath(folder), name)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
