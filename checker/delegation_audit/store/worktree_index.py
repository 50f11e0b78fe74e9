"""This machine's worktrees, the plans in each, and where each delegate works. It only looks things up."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import journal, limits
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place, is_inside
from delegation_audit.journal.rules.commits import Recorded, writers
from delegation_audit.store.disk import Disk
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.find import places_in, plans_of, read_checkout
from delegation_audit.store.plans.folders import dwp_dir, probe
from delegation_audit.system.git.repo import GitFailed, Repo
from delegation_audit.system.git.worktrees import Worktree, list_worktrees


def longest(places: Iterable[Place]) -> list[Place]:
    """Of each plan, the copy with most events, and then most signatures. Copies of a plan lag behind the live one."""

    def length(place: Place) -> tuple[int, int]:
        with suppress(limits.LimitExceeded):
            return sum(map(len, journal.line_lists(place))), len(approval_files(place))
        return 0, 0

    copies: dict[tuple[str, str], list[Place]] = {}
    for place in places:
        if place.has_records:
            copies.setdefault((place.name, plan_id(place)), []).append(place)
    return [max(group, key=length) if len(group) > 1 else group[0] for group in copies.values()]


def branch_delegation(ref: str | None) -> str | None:
    """The `<plan>/<id>` that a local or remote-tracking branch is named for, or None for any other ref."""
    parts = (ref or "").split("/")
    if parts[:2] == ["refs", "heads"]:
        named = parts[2:]
    elif parts[:2] == ["refs", "remotes"]:
        named = parts[3:]
    else:
        return None
    return "/".join(named[1:]) if len(named) == 3 and named[0] == "dwp" and named[1].startswith("PLAN_") else None


def open_worktree(path: str) -> Repo | None:
    """The repository whose worktree starts at a path, or None.

    Git will not open a worktree that is broken or is someone else's, nor find one that only GIT_WORK_TREE names.
    """
    with suppress(GitFailed):
        repo = Repo(path)
        return repo if repo.has_work_tree and repo.top == path else None
    return None


class WorktreeIndex:
    """The worktrees of a repository as seen from one of them, with their plans and their delegates."""

    def __init__(self, repo: Repo | None, auditor: Auditor) -> None:
        self.repo = repo if repo and repo.has_work_tree else None
        self.auditor = auditor
        self.is_linked = self.repo is not None and self.repo.is_linked

    @cached_property
    def all(self) -> list[Worktree]:
        if self.repo and not os.path.isdir(f"{self.repo.common_dir}/worktrees"):
            return [Worktree(self.repo.top, None, None, linked=False)]
        return list_worktrees(self.repo) if self.repo else []

    @property
    def others(self) -> list[Worktree]:
        return [worktree for worktree in self.all if self.repo and worktree.path != self.repo.top]

    @property
    def lacks_main(self) -> bool:
        """Whether there is a main checkout that git cannot lead us to."""
        has_main = not self.is_linked or any(not worktree.linked for worktree in self.all)
        return not has_main and self.repo is not None and self.repo.config("core.bare", "bool") != "true"

    @cached_property
    def places_elsewhere(self) -> list[Place]:
        """The plans in the other worktrees, each as its longest copy."""
        places, policy = [], self.auditor.policy
        for worktree in self.others:
            if repo := open_worktree(worktree.path):
                places += read_checkout(repo, policy, own=False).places
            else:
                places += places_in(Disk(worktree.path), probe(worktree.path, "", policy.globs.start, policy.globs))[0]
        named = dwp_dir()
        if self.is_linked and named and not any(is_inside(named, worktree.path) for worktree in self.all):
            places += plans_of(named)[0]
        return longest(places)

    @cached_property
    def elsewhere(self) -> list[Replay]:
        """The replays of the plans in the other worktrees."""
        return list(map(self.auditor.replay, self.places_elsewhere))

    def live(self, own: list[Replay]) -> list[Replay]:
        """Each plan of the repository, from the checkout that has most of it."""
        if not self.elsewhere:
            return own
        by_place = {replay.place: replay for replay in own + self.elsewhere}
        return [by_place[place] for place in longest(by_place)]

    def without_stale_copies(self, own: list[Place]) -> list[Place]:
        """This worktree's plans, less those that another worktree has more of.

        Some tools copy ignored files into a new worktree. Such a copy lags, and is not the plan.
        """
        if not self.is_linked or not own:
            return own
        ahead = {(copy.name, plan_id(copy)) for copy in longest([*own, *self.places_elsewhere]) if copy not in own}
        return [place for place in own if (place.name, plan_id(place)) not in ahead]

    def location(self, recorded: Recorded) -> str | None:
        """Where a delegate's worktree is, or will be. None if it has none, or works on another machine."""
        delegation, host = recorded.delegation, os.uname().nodename
        if not delegation.worktree or delegation.machine not in ("", host, host.partition(".")[0]):
            return None
        with suppress(ValueError):  # a NUL or a lone surrogate, which no path can hold
            path = os.path.join(self.root_of(recorded.replay.place), os.path.expanduser(delegation.worktree))
            return os.path.realpath(path)
        return None

    def root_of(self, place: Place) -> str:
        """The real path of the folder that a plan's own paths start from."""
        return os.path.realpath(os.path.join(place.files.location or (self.repo.top if self.repo else ""), place.root))

    def worktree_at(self, path: str | None) -> Worktree | None:
        """The innermost worktree around a folder that exists."""
        around = [
            worktree for worktree in self.all if path and is_inside(path, worktree.path) and os.path.lexists(path)
        ]
        return max(around, key=lambda worktree: len(worktree.path), default=None)

    def home_of(self, recorded: Recorded) -> Worktree | None:
        """The checkout of a delegation's parent: the worktree that holds its plan."""
        return self.worktree_at(self.root_of(recorded.replay.place))

    def worktree_of(self, recorded: Recorded) -> Worktree | None:
        """The linked worktree in which a delegate works, if it exists and is not the parent's."""
        worktree = self.worktree_at(self.location(recorded))
        return worktree if worktree and worktree.linked and worktree != self.home_of(recorded) else None

    @cached_property
    def delegates_here(self) -> list[Recorded]:
        """The open delegations whose worktree this is, or whose branch is checked out.

        The delegate's own copy of the plan has no say.
        """
        named = branch_delegation(self.repo.branch) if self.repo else None
        if not self.repo or not (named or self.is_linked):
            return []
        here = [
            writer
            for writer in writers(self.elsewhere)
            if (worktree := self.worktree_of(writer)) and worktree.path == self.repo.top
        ]
        if here or not named:
            return here
        return [writer for writer in writers(self.records_of(named.partition("/")[0])) if writer.name == named]

    def records_of(self, plan: str) -> list[Replay]:
        """The replays of the plans of that name in the other worktrees, or else of those committed or ignored here."""
        replays = [replay for replay in self.elsewhere if replay.place.name == plan]
        if replays or not self.repo:
            return replays
        checkout, head = read_checkout(self.repo, self.auditor.policy), self.repo.tree(self.repo.head)
        places = [Place(head, folder) for folder in checkout.in_index] + checkout.untracked
        return [self.auditor.replay(place) for place in places if place.name == plan and place.has_records]

    def tips_of(self, recorded: Recorded, refs: dict[str, str]) -> set[str]:
        """The tips of a delegate's work so far: the HEAD of its worktree, and its branch here or on a remote."""
        worktree = self.worktree_of(recorded)
        tips = {tip for ref, tip in refs.items() if branch_delegation(ref) == recorded.name}
        return tips | ({worktree.head} if worktree and worktree.head else set())
