"""What the last look at a checkout saw, so that a call which changes no record costs a few `stat`s.

A watch only ever says "nothing to judge". If it is missing, damaged or out of date, the engine is asked.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from delegation_audit.guard.agents import AGENTS, PROJECT_SETTINGS
from delegation_audit.guard.call import Effect, Forbidden, Signing, Write, is_within
from delegation_audit.guard.checkouts import git_dir_of, upwards

FILE = "delegation-audit.guard"
UNSETTLED = "unsettled"
_FORMAT = 3
_CHANGE_FREELY = ("views", "evidence.jsonl", ".ledger.lock")
_TICK, _COARSE_TICK, _SECOND = 20_000_000, 2_000_000_000, 1_000_000_000  # of file times, in nanoseconds

Stamps = dict[str, str]


class Scope(NamedTuple):
    """A shelf is a folder of plans."""

    shelves: list[str]
    far_shelves: list[str]  # in other worktrees, where only journals and contracts bear on this one
    files: list[str]  # others that a verdict rests on: cited files, the policy, git's state


class Watch(NamedTuple):
    scope: Scope
    stamps: Stamps
    guarded: list[str]  # the paths, besides shelves, in which a write may be denied
    owned: list[str]  # the paths in which an open delegation may forbid an edit
    granted: list[str]  # those among them that are surely this delegate's
    is_delegate: bool
    lists_people: bool  # the policy has a key of a person's
    told: list[str] | None  # the sessions that know of the errors that stand; None if none does

    def is_current(self, top: str, folders: Iterable[str]) -> bool:
        if not {*shelves_around(top, folders)} <= {*self.scope.shelves}:
            return False
        return UNSETTLED not in self.stamps.values() and take_stamps(self.scope) == self.stamps

    def has_news_for(self, session: str) -> bool:
        return self.told is not None and session not in self.told

    def may_be_owned(self, path: str) -> bool:
        granted = "/.dwp/" not in f"{path}/" and any(is_within(path, folder) for folder in self.granted)
        return not granted and any(is_within(path, folder) for folder in self.owned)

    def concerns(self, effect: Effect) -> bool:
        if isinstance(effect, Write):
            return self._concerns_write(effect)
        if isinstance(effect, Signing):
            return self.lists_people
        return isinstance(effect, Forbidden)

    def _concerns_write(self, write: Write) -> bool:
        """A folder that is removed may hold a plan that no look has met."""
        folder, name = os.path.split(write.path)
        if write.tree or name.endswith(".ndjson") or write.path.endswith(PROJECT_SETTINGS):
            return True
        if _is_prose(name) and os.path.dirname(folder) in self.scope.shelves:
            return write.path in self.scope.files
        return any(is_within(write.path, top) for top in (*self.scope.shelves, *self.scope.far_shelves, *self.guarded))


def shelves_around(top: str, folders: Iterable[str]) -> Iterator[str]:
    """Those that DWP would use from these folders."""
    roots = {root for folder in (top, *folders) for root in upwards(folder) if is_within(root, top)}
    for dwp in [*(f"{root}/.dwp" for root in roots), *filter(None, [os.environ.get("DWP_DIR")])]:
        if os.path.isdir(f"{dwp}/plans"):
            yield os.path.realpath(f"{dwp}/plans")


def take_stamps(scope: Scope, since: int = 0) -> Stamps:
    """A file that changed within a tick of `since` could change again and look the same, so it is unsettled."""
    since, paths = since or time.time_ns(), list(scope.files)
    for shelves, deep in ((scope.shelves, True), (scope.far_shelves, False)):
        for plan in (item for shelf in shelves for item in _listing(shelf)):
            paths += _records(plan.path, deep)
    return {path: _stamp(path, since) for path in paths}


def _records(plan: str, deep: bool) -> Iterator[str]:
    pending = [item for item in _listing(plan) if item.name not in _CHANGE_FREELY and not _is_prose(item.name)]
    while pending:
        item = pending.pop()
        if not item.is_dir(follow_symlinks=False):
            yield item.path
        elif deep or item.name == "contracts":
            pending += _listing(item.path)


def _is_prose(name: str) -> bool:
    return name.endswith(".md")


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _stamp(path: str, since: int) -> str:
    """By the time of change, which a program cannot set back."""
    try:
        stat = os.lstat(path)
    except OSError:
        return ""
    changed = stat.st_ctime_ns
    if changed > since - (_TICK if changed % _SECOND else _COARSE_TICK):
        return UNSETTLED
    return f"{changed} {stat.st_size} {stat.st_ino}"


def _setting(top: str) -> list[object]:
    variables = ["DWP_DIR", "HOME", *(agent.user_folder.variable for agent in AGENTS.values())]
    return [_FORMAT, top, *map(os.environ.get, variables)]


def load(top: str) -> Watch | None:
    try:
        with open(os.open(f"{git_dir_of(top)}/{FILE}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            setting, scope, stamps, *rest = json.loads(file.read() or b"")
        return Watch(Scope(*scope), dict(stamps), *rest) if setting == _setting(top) else None
    except (OSError, ValueError, TypeError, RecursionError):
        return None


def pack(top: str, watch: Watch) -> bytes:
    return json.dumps([_setting(top), *watch]).encode()
