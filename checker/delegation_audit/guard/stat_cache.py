"""What the last audit of a checkout saw, so that a call which changes no record costs a few `stat`s.

The cache only ever says "nothing to audit". If it is missing, damaged or out of date, the engine is asked.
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
    """The folders and files whose change makes the cache out of date."""

    plans_dirs: list[str]  # folders that hold plans, such as .dwp/plans
    other_plans_dirs: list[str]  # in other worktrees, where only journals and contracts bear on this one
    files: list[str]  # others that an audit rests on: cited files, the policy, git's state


class StatCache(NamedTuple):
    """The stamp of each file in a scope, and what the guard needs in order to pass a harmless call."""

    scope: Scope
    stamps: Stamps
    guarded: list[str]  # the paths, besides folders of plans, in which a write may be denied
    owned: list[str]  # the paths in which an open delegation may forbid an edit
    granted: list[str]  # those among them that are surely this delegate's
    is_delegate: bool
    lists_people: bool  # the policy has a key of a person's
    told: list[str] | None  # the sessions that know of the errors that stand; None if there are none

    def is_current(self, top: str, folders: Iterable[str]) -> bool:
        """Whether the cache covers the plans around these folders, and no file in its scope has changed."""
        if not set(plans_dirs_around(top, folders)).issubset(self.scope.plans_dirs):
            return False
        return UNSETTLED not in self.stamps.values() and take_stamps(self.scope) == self.stamps

    def has_news_for(self, session: str) -> bool:
        """Whether errors stand that this session has not been told of."""
        return self.told is not None and session not in self.told

    def may_be_owned(self, path: str) -> bool:
        granted = "/.dwp/" not in f"{path}/" and any(is_within(path, folder) for folder in self.granted)
        return not granted and any(is_within(path, folder) for folder in self.owned)

    def concerns(self, effect: Effect) -> bool:
        """Whether an effect might be denied, so that the engine has to be asked."""
        if isinstance(effect, Write):
            return self._concerns_write(effect)
        if isinstance(effect, Signing):
            return self.lists_people
        return isinstance(effect, Forbidden)

    def _concerns_write(self, write: Write) -> bool:
        """Whether a write might be denied. A folder that is removed may hold a plan that no audit has met."""
        folder, name = os.path.split(write.path)
        if write.tree or name.endswith(".ndjson") or write.path.endswith(PROJECT_SETTINGS):
            return True
        if _is_markdown(name) and os.path.dirname(folder) in self.scope.plans_dirs:
            return write.path in self.scope.files
        return any(
            is_within(write.path, top) for top in (*self.scope.plans_dirs, *self.scope.other_plans_dirs, *self.guarded)
        )


def plans_dirs_around(top: str, folders: Iterable[str]) -> Iterator[str]:
    """The folders of plans that DWP would use from these folders."""
    roots = {root for folder in (top, *folders) for root in upwards(folder) if is_within(root, top)}
    dwp_dirs = [f"{root}/.dwp" for root in roots]
    if named := os.environ.get("DWP_DIR"):
        dwp_dirs.append(named)
    for dwp in dwp_dirs:
        if os.path.isdir(f"{dwp}/plans"):
            yield os.path.realpath(f"{dwp}/plans")


def take_stamps(scope: Scope, since: int = 0) -> Stamps:
    """The stamp of each file in a scope.

    A file that changed within a tick of `since` could change again and look the same, so it is unsettled.
    """
    since, paths = since or time.time_ns(), list(scope.files)
    for plans_dir in scope.plans_dirs:
        for plan in _listing(plans_dir):
            paths += _records(plan.path, deep=True)
    for plans_dir in scope.other_plans_dirs:
        for plan in _listing(plans_dir):
            paths += _records(plan.path, deep=False)
    return {path: _stamp(path, since) for path in paths}


def _records(plan: str, deep: bool) -> Iterator[str]:
    pending = [item for item in _listing(plan) if item.name not in _CHANGE_FREELY and not _is_markdown(item.name)]
    while pending:
        item = pending.pop()
        if not item.is_dir(follow_symlinks=False):
            yield item.path
        elif deep or item.name == "contracts":
            pending += _listing(item.path)


def _is_markdown(name: str) -> bool:
    return name.endswith(".md")


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _stamp(path: str, since: int) -> str:
    """A file's time of change, which a program cannot set back, with its size and inode. Empty if it is missing."""
    try:
        stat = os.lstat(path)
    except OSError:
        return ""
    changed = stat.st_ctime_ns
    if changed > since - (_TICK if changed % _SECOND else _COARSE_TICK):
        return UNSETTLED
    return f"{changed} {stat.st_size} {stat.st_ino}"


def _cache_key(top: str) -> list[object]:
    """What must be the same for a stored cache to be used."""
    variables = ["DWP_DIR", "HOME", *(agent.user_folder.variable for agent in AGENTS.values())]
    return [_FORMAT, top, *map(os.environ.get, variables)]


def load(top: str) -> StatCache | None:
    """The checkout's stored cache. None if it is missing or damaged, or was made under other settings."""
    try:
        with open(os.open(f"{git_dir_of(top)}/{FILE}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            key, scope, stamps, *rest = json.loads(file.read() or b"")
        return StatCache(Scope(*scope), dict(stamps), *rest) if key == _cache_key(top) else None
    except (OSError, ValueError, TypeError, RecursionError):
        return None


def pack(top: str, cache: StatCache) -> bytes:
    return json.dumps([_cache_key(top), *cache]).encode()
