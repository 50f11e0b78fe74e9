"""The way from one commit of a ref to a later one, through its landings.

Landings are joined by their tips, not by their place in the chain, since one that fills a gap is written later.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from delegation_audit.protect.landings.chain import links_from
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.walks import new_commits


class ChainEntry(NamedTuple):
    """As much of a landing as it takes to find the way. A long history's landings are not all kept in memory."""

    id: str
    start: str | None
    new: str | None
    is_readable: bool
    creates: bool
    problem: str | None


class Step(NamedTuple):
    """One stretch of a route: a landing, or a gap."""

    old: str | None
    new: str | None
    link: str | None  # the landing's commit. None for a gap, which may be several updates
    after: str | None = None  # the last landing on the way before it
    since: str | None = None  # the route's start, where that lies inside this landing


class Route(NamedTuple):
    """The steps from one commit to another, and the landings that have no place among them."""

    steps: list[Step]
    damaged: list[ChainEntry]  # those with a problem of their own
    strays: list[ChainEntry]  # those that do not fit the ref's history
    beyond: list[ChainEntry]  # those that go on from the end


def entries_of(repo: Repo, ref: str, chain_tip: str | None) -> list[ChainEntry]:
    """The landings of a chain, oldest first."""
    entries = []
    for link_id, landing, problem in links_from(repo, ref, chain_tip):
        if landing:
            entries.append(ChainEntry(link_id, landing.start, landing.new, True, landing.old is None, problem))
        else:
            entries.append(ChainEntry(link_id, None, None, False, False, problem))
    return entries[::-1]


def route(repo: Repo, entries: Sequence[ChainEntry], start: str | None, end: str) -> Route:
    """Lines a ref's landings up with its history between two commits.

    `start` is an ancestor of `end`, or None for the ref's very beginning.
    """
    return _Router(repo, entries, start, end).route()


class _Router:
    """The state of one call of `route`."""

    def __init__(self, repo: Repo, entries: Sequence[ChainEntry], start: str | None, end: str) -> None:
        self._repo, self._entries, self._start, self._end = repo, entries, start, end
        self._unused: dict[str | None, list[ChainEntry]] = {}  # by the tip that each leads on from
        after_deletion = False
        for entry in entries:
            if entry.is_readable:
                self._unused.setdefault(None if entry.creates and after_deletion else entry.start, []).append(entry)
                after_deletion = entry.new is None
        self._steps: list[Step] = []
        self._beyond: list[ChainEntry] = []
        self._last = next((entry.id for entry in reversed(entries) if start and entry.new == start), None)

    def route(self) -> Route:
        position = self._start
        if position != self._end and position not in self._unused and (around := self._around_start()):
            self._unused[around.start].remove(around)
            self._add(around, since=position)
            position = around.new
        resumptions = self._resumptions()
        while True:
            position = self._follow(position)
            if position == self._end:
                return self._with_leftovers()
            if not self._unused.get(position):
                resumed = next(tip for tip in resumptions if self._leads_to(position, tip))
                self._steps.append(Step(position, resumed, None, self._last))
                position = resumed

    @cached_property
    def _between(self) -> dict[str, None]:
        """The commits after the start, parents first. Where the landings join up, it is never asked for."""
        commits = new_commits(self._repo, [self._end], [self._start] if self._start else [])
        return dict.fromkeys(commit.id for commit in commits)

    def _around_start(self) -> ChainEntry | None:
        """The landing that brought the start, if that never was a tip itself."""
        if self._start is None or any(entry.new == self._start for entry in self._entries):
            return None
        for entry in self._entries:
            if entry.new and entry.new in self._between and entry.start not in self._between:
                is_before = entry.start is None or self._leads_to(entry.start, self._start)
                if is_before and self._leads_to(self._start, entry.new):
                    return entry
        return None

    def _follow(self, position: str | None) -> str | None:
        """Takes the landings that lead on from a tip: up to the end, or else as far as they stay in the history."""
        run, tip = [], position
        while self._unused.get(tip):
            run.append(self._unused[tip].pop(0))
            tip = run[-1].new
        tips = [position, *(entry.new for entry in run)]
        if self._end in tips:
            taken = max(number for number, tip in enumerate(tips) if tip == self._end)
            self._beyond = run[taken:]
        else:
            taken = max(number for number, tip in enumerate(tips) if not number or tip in self._between)
        for entry in run[:taken]:
            self._add(entry)
        return tips[taken]

    def _add(self, entry: ChainEntry, since: str | None = None) -> None:
        self._steps.append(Step(entry.start, entry.new, entry.id, self._last, since))
        self._last = entry.id

    def _resumptions(self) -> Iterator[str]:
        """The commits at which a gap may end, in order."""
        yield from (commit for commit in self._between if self._unused.get(commit))
        while True:
            yield self._end

    def _leads_to(self, commit: str | None, later: str) -> bool:
        if commit is None or later == self._end:
            return True
        return self._repo.commit(commit) is not None and self._repo.reaches([later], commit)

    def _with_leftovers(self) -> Route:
        """The route, with the landings that it did not use sorted by their fault.

        What the chain has before the landing that led to the start is not this route's concern.
        """
        used = {step.link for step in self._steps}
        before = self._before_start([entry for entry in self._entries if entry.id not in used])
        sound = [number for number, entry in enumerate(self._entries) if entry.id in before and not entry.problem]
        at_start = [number for number in sound if self._entries[number].new == self._start]
        first = at_start[0] if at_start else max(sound, default=-1)
        concerned = [entry for number, entry in enumerate(self._entries) if number > first or entry.id in used]
        placed = used | before | {entry.id for entry in self._beyond}
        strays = [entry for entry in concerned if entry.is_readable and entry.id not in placed]
        return Route(self._steps, [entry for entry in concerned if entry.problem], strays, self._beyond)

    def _before_start(self, entries: Sequence[ChainEntry]) -> set[str]:
        """The ids of those landings whose new tip the start already has."""
        tips = {entry.new for entry in entries if entry.new}
        if self._start is None or not tips:
            return set()
        listed = "".join(f"{revision}\n" for revision in (*tips, f"^{self._start}"))
        others = set(self._repo.text("rev-list", "--stdin", stdin=listed).split())
        return {entry.id for entry in entries if entry.new and entry.new not in others}


def line_between(repo: Repo, old: str | None, new: str) -> list[str]:
    """One way from a commit to a descendant, by first parents where there is a choice. It leaves out `old`."""
    if old is None:
        return repo.text("rev-list", "--first-parent", "--reverse", new, "--").split()
    rows = map(str.split, repo.text("rev-list", "--parents", "--ancestry-path", new, f"^{old}", "--").splitlines())
    parents = {commit: others for commit, *others in rows}
    line, commit = [], new
    while commit in parents:
        line.append(commit)
        commit = next(parent for parent in parents[commit] if parent in parents or parent == old)
    return line[::-1]
