"""Open delegations, matched to this machine's worktrees."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from delegation_audit.audit.baselines import Judged, has_records
from delegation_audit.audit.checkout import places_in, plans_of, read_checkout
from delegation_audit.audit.session import Session
from delegation_audit.git import worktrees
from delegation_audit.git.repo import GitFailed, Repo
from delegation_audit.git.worktrees import Worktree
from delegation_audit.host.disk import Disk
from delegation_audit.records import journal, limits
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import Place, is_inside
from delegation_audit.rules import ownership
from delegation_audit.rules.commits import Recorded
from delegation_audit.rules.finding import ERROR
from delegation_audit.rules.ownership import Clash, Holder
from delegation_audit.rules.state import State
from delegation_audit.rules.verdict import grades, sift


def longest(places: Iterable[Place]) -> list[Place]:
    """Copies of a plan lag behind the live one. Of each plan, the copy with most events, or the first."""

    def length(place: Place) -> int:
        with suppress(limits.LimitExceeded):
            return sum(1 for _ in journal.lines(place))
        return 0

    copies: dict[tuple[str, str], list[Place]] = {}
    for place in filter(has_records, places):
        copies.setdefault((place.name, plan_id(place)), []).append(place)
    return [max(each, key=length) if len(each) > 1 else each[0] for each in copies.values()]


def writers(states: Iterable[State]) -> list[Recorded]:
    return [Recorded(state, one) for state in states for one in state.open.values() if one.writes]


def branch_delegation(ref: str | None) -> str | None:
    """`<plan>/<id>`, for a local or remote-tracking branch that is named for a delegation."""
    parts = (ref or "").split("/")
    named = parts[2:] if parts[:2] == ["refs", "heads"] else parts[3:] if parts[:2] == ["refs", "remotes"] else []
    return "/".join(named[1:]) if len(named) == 3 and named[0] == "dwp" and named[1].startswith("PLAN_") else None


class Site:
    def __init__(self, session: Session) -> None:
        self.session = session

    @cached_property
    def worktrees(self) -> list[Worktree]:
        if not self.session.in_git or not self.session.repo.has_work_tree:
            return []
        repo = self.session.repo
        if not os.path.isdir(f"{repo.common_dir}/worktrees"):
            return [Worktree(repo.top, None, None, linked=False)]
        return worktrees.list_worktrees(repo)

    @property
    def is_linked(self) -> bool:
        return self.session.in_git and not os.path.samefile(self.session.repo.git_dir, self.session.repo.common_dir)

    @cached_property
    def places_elsewhere(self) -> list[Place]:
        places = []
        for worktree in self.worktrees:
            if worktree.path == self.session.repo.top:
                continue
            try:
                places += read_checkout(self.session, Repo(worktree.path)).places
            except GitFailed:
                # Git will not open a worktree that is broken or is someone else's. Its usual root can still be read.
                globs = self.session.globs
                places += places_in(Disk(worktree.path), worktrees.probe(worktree.path, "", globs.start, globs))[0]
        named = worktrees.dwp_dir()
        if self.is_linked and named and not any(is_inside(named, worktree.path) for worktree in self.worktrees):
            places += plans_of(named)[0]
        return longest(places)

    @cached_property
    def elsewhere(self) -> list[State]:
        """The live journals of the other worktrees."""
        return [self.session.state_of(place) for place in self.places_elsewhere]

    def live(self, own: list[State]) -> list[State]:
        """Each plan of the repository, from the checkout that has most of it."""
        if not self.elsewhere:
            return own
        by_place = {state.place: state for state in own + self.elsewhere}
        return [by_place[place] for place in longest(by_place)]

    def without_stale_copies(self, own: list[Place]) -> list[Place]:
        """Some tools copy ignored files into a new worktree. Such a copy lags, and is not the plan."""
        if not self.is_linked or not own:
            return own
        ahead = {(one.name, plan_id(one)) for one in longest([*own, *self.places_elsewhere]) if one not in own}
        return [place for place in own if (place.name, plan_id(place)) not in ahead]

    def location(self, recorded: Recorded) -> str | None:
        """Where a delegate's worktree is, or will be. None if it has none, or works on another machine."""
        place, delegation = recorded.state.place, recorded.delegation
        host = os.uname().nodename
        if not delegation.worktree or delegation.machine not in ("", host, host.partition(".")[0]):
            return None
        with suppress(ValueError):  # a NUL or a lone surrogate, which no path can hold
            return os.path.realpath(os.path.join(self._root(place), os.path.expanduser(delegation.worktree)))
        return None

    def _root(self, place: Place) -> str:
        return os.path.join(place.files.location or self.session.repo.top, place.root)

    def worktree_at(self, path: str | None) -> Worktree | None:
        """The innermost worktree around a folder that exists."""
        around = [one for one in self.worktrees if path and is_inside(path, one.path) and os.path.lexists(path)]
        return max(around, key=lambda one: len(one.path), default=None)

    def worktree_of(self, recorded: Recorded) -> Worktree | None:
        found = self.worktree_at(self.location(recorded))
        return found if found and found.linked and not self._is_home(recorded, found) else None

    def _is_home(self, recorded: Recorded, worktree: Worktree) -> bool:
        return worktree == self.worktree_at(os.path.realpath(self._root(recorded.state.place)))

    def delegates_here(self) -> list[Recorded]:
        """The open delegations whose worktree this is, or whose branch is checked out. Their own copy has no say."""
        repo = self.session.repo
        named = branch_delegation(repo.branch)
        if not named and not self.is_linked:
            return []
        here = [one for one in writers(self.elsewhere) if (at := self.worktree_of(one)) and at.path == repo.top]
        if here or not named:
            return here
        return [one for one in writers(self.records_of(named.partition("/")[0])) if one.name == named]

    def records_of(self, plan: str) -> list[State]:
        """A plan in the other worktrees; failing that, as this one has it committed or ignored."""
        if states := [state for state in self.elsewhere if state.place.name == plan]:
            return states
        checkout, head = read_checkout(self.session), self.session.tree(self.session.repo.head)
        places = [Place(head, folder) for folder in checkout.in_index] + checkout.untracked
        return [self.session.state_of(place) for place in places if place.name == plan and has_records(place)]

    def clashes(self, states: list[State]) -> list[Clash]:
        """Across plans, and by where each worktree really is."""
        holders, found = [], []
        for recorded in writers(states):
            holder = ownership.holder_of(*recorded)
            if path := self.location(recorded):
                worktree = self.worktree_of(recorded)
                holder = holder._replace(worktree=("", worktree.path if worktree else path))
                if not worktree and (problem := self._not_dedicated(recorded, path)):
                    found.append(ownership.not_dedicated(holder, problem))
            holders.append(holder)
        return found + list(ownership.clashes(holders))

    def _not_dedicated(self, recorded: Recorded, path: str) -> str | None:
        around = self.worktree_at(path)
        if around and around.linked and branch_delegation(around.branch) == recorded.name:
            return None  # the delegate's own copy of a tracked plan
        if is_inside(os.path.realpath(self._root(recorded.state.place)), path):
            return None if self._is_copy(recorded.state.place) else "is the parent's own checkout"
        # `git worktree add` takes an empty folder, so that is one not made yet.
        if not self.worktrees or not os.path.exists(path) or (os.path.isdir(path) and not os.listdir(path)):
            return None
        return "exists, and is no linked worktree of this repository"

    def _is_copy(self, place: Place) -> bool:
        return self.is_linked and any(other.name == place.name for other in self.places_elsewhere)

    def with_clashes(self, judged: list[Judged], everything: bool = False) -> list[Judged]:
        """A clash is old if a baseline has each of its launches."""
        by_state = {one.audit.state: one for one in judged if one.audit.state}
        if not writers(by_state):
            return judged
        policy, extra = self.session.policy, {state: list[Clash]() for state in by_state}

        def is_new(holder: Holder) -> bool:
            one = by_state.get(holder.state)
            return one is not None and (everything or holder.delegation.launch.ordinal > one.recorded)

        for clash in self.clashes(self.live(list(by_state))):
            blamed = [h for h in clash.holders if is_new(h)] or [h for h in clash.holders if h.state in by_state]
            if blamed:
                extra[blamed[0].state].append(clash)
        result = []
        for one in judged:
            clashes = extra[one.audit.state] if one.audit.state else []
            own = {found.fingerprint for found in one.audit.findings if found.severity == ERROR} if clashes else ()
            old = grades((clash.finding for clash in clashes if not any(map(is_new, clash.holders))), policy)
            more = sift((clash.finding for clash in clashes if clash.finding.fingerprint not in own), policy, old)
            result.append(one._replace(sifted=type(more)(*(a + b for a, b in zip(one.sifted, more, strict=True)))))
        return result
