"""Which commits are due for `witness serve`, and whether one still is while it runs."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

from delegation_audit.actions.land.workplace import REMOTE, Workplace
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import Entry, lookup, walk
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.records import requests
from delegation_audit.protect.records.requests import Posted
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import remote_refs
from delegation_audit.trust.formats.land_request import LandRequest
from delegation_audit.trust.formats.submission import FOLDER

_HEADS = "refs/heads/"
_WATCH_SECONDS = 3


class Due(NamedTuple):
    """A commit that may lack only a witness."""

    name: str  # of its branch or its requests
    ref: str  # the protected one that it may be for
    tip: str
    base: str  # that ref's tip
    posted: Sequence[Posted] = ()  # the requests that it is, or merges


def as_it_is_now(repo: Repo, posted: Posted, listed: Mapping[str, str], policy: Policy) -> Posted | None:
    """A request among the server's refs, or a newer one of the same branch for the same commit."""
    if listed.get(posted.ref) == posted.tip:
        return posted
    found, asked = requests.fetch(repo, REMOTE, listed, policy.approval_days, [posted.request.key]), posted.request
    return next(
        (one for one in found.posted if (one.request.ref, one.request.commit) == (asked.ref, asked.commit)), None
    )


def has_lost_its_branch(request: LandRequest, listed: Mapping[str, str]) -> bool:
    """Whether someone has deleted the branch that `land` pushed with a request, which cancels that."""
    return request.branch is not None and request.branch.tip is not None and request.branch.ref not in listed


def still_wanted(repo: Repo, posted: Posted, listed: Mapping[str, str], policy: Policy) -> Posted | None:
    """A request as it is now, unless it or its branch has gone, or the branch has gained a commit."""
    now = as_it_is_now(repo, posted, listed, policy)
    if now is None or has_lost_its_branch(now.request, listed):
        return None
    tip = listed.get(now.request.branch.ref) if now.request.branch else None
    return None if requests.is_overtaken(repo, now.request, tip) else now


class Branches:
    """The server's branches that have a new submission. One that has not changed is not asked about again."""

    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace
        # Each holds a protected ref with a branch's tip.
        self._idle: set[tuple[str, str]] = set()  # the ref has each of its submissions
        self._tried: set[tuple[str, str]] = set()  # it is behind, and has had its turn

    def look_again(self) -> None:
        """Gives those that are behind another turn, since a plan or a signature may have arrived."""
        self._tried.clear()

    def due(self, repo: Repo, policy: Policy, tips: Mapping[str, str]) -> Iterator[Due]:
        """The branches that have not been run.

        One that is behind comes last, and runs once.
        """
        protected = [ref for ref in tips if policy.protects(ref)]
        names = {(ref, tip): name for ref in protected for name, tip in tips.items() if name not in protected}
        self._idle.intersection_update(names)
        passed = self._idle | self._tried
        behind, done = [], self._workplace.runs_of(set(tips.values()))
        submissions = _Submissions(repo)
        for (ref, tip), name in names.items():
            due = Due(name.removeprefix(_HEADS), ref, tip, tips[ref])
            if (ref, tip) in passed or (tip, due.base) in done:
                continue
            if submissions.are_all_in(tip, due.base):
                self._idle.add((ref, tip))
            elif repo.reaches([tip], due.base):
                yield due
            else:
                behind.append(due)
        for due in behind:
            self._tried.add((due.ref, due.tip))
            if not any(run == due.tip and repo.commit(on) and repo.reaches([due.base], on) for run, on in done):
                yield due


class _Submissions:
    """Compares commits' folders of submissions, with no git process for each."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._files = cache(self._read)
        self._compared: dict[tuple[Entry | None, str], bool] = {}

    def _read(self, commit: str) -> set[tuple[str, Entry]]:
        return set(walk(self._repo.tree(commit), FOLDER))

    def are_all_in(self, commit: str, base: str) -> bool:
        """Whether the base has each submission that a commit has. A tree that cannot be read is left to the judge."""
        try:
            key = lookup(self._repo.tree(commit), FOLDER), base
            if key not in self._compared:
                self._compared[key] = self._read(commit) <= self._files(base)
        except CannotCheck:
            return False
        return self._compared[key]


@contextmanager
def dropped_when_gone(
    repo: Repo, due: Due, policy: Policy, first: Callable[[Repo], None] | None
) -> Iterator[threading.Event]:
    """Watches the server during a run. The event is set once the ref has moved, or nothing names the commit.

    The watching thread calls `first`, with a repository of its own.
    """
    gone, ended, own = threading.Event(), threading.Event(), Repo(repo.top)

    def is_wanted() -> bool:
        listed = remote_refs(own, REMOTE, "refs/")
        is_named = all(still_wanted(own, one, listed, policy) for one in due.posted)
        return is_named and bool(due.posted or due.tip in listed.values()) and listed.get(due.ref) == due.base

    def watch() -> None:
        if first:
            with suppress(CannotCheck, OSError):
                first(own)
        while not ended.wait(_WATCH_SECONDS):
            with suppress(CannotCheck, OSError):  # a server that does not answer has withdrawn nothing
                if not is_wanted():
                    gone.set()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield gone
    finally:
        ended.set()
        watcher.join(_WATCH_SECONDS)
