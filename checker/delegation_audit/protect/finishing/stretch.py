"""A stretch of a ref's history, read once for the questions of many plans."""

from contextlib import suppress
from functools import cached_property

from delegation_audit.protect.gather.history import content_of, submissions_added
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats import submission
from delegation_audit.trust.formats.submission import Submission


class Stretch:
    """The commits that `tip` has and `floor` lacks. With no floor, the whole history."""

    def __init__(self, repo: Repo, tip: str, floor: str | None = None) -> None:
        self._repo = repo
        self._tip = tip
        self.floor = floor
        self.parents: dict[str, list[str]] = {}  # a commit comes after its parents
        self.times: dict[str, int] = {}  # by each committer's own word
        options = "--topo-order", "--reverse", "--timestamp", "--parents"
        for line in repo.text("rev-list", *options, tip, *([f"^{floor}"] if floor else []), "--").splitlines():
            time, commit, *parents = line.split()
            self.parents[commit], self.times[commit] = parents, int(time)
        self._order = {commit: number for number, commit in enumerate(self.parents)}

    @cached_property
    def _above_floor(self) -> set[str | None]:
        """The floor, and the commits that descend from it."""
        above = {self.floor}
        for commit, parents in self.parents.items():
            if self.floor is None or not above.isdisjoint(parents):
                above.add(commit)
        return above

    def covers(self, base: str) -> bool:
        """Whether the base is in the ref's history, and every commit since it is here."""
        return base in self._above_floor and self._tip in self._above_floor

    def reaches(self, start: str, commit: str) -> bool:
        """Whether a commit of this stretch is `start` or an ancestor of it."""
        pending, seen = [start], {start}
        while pending:
            current = pending.pop()
            if current == commit:
                return True
            if self._order.get(current, -1) > self._order[commit]:
                unseen = set(self.parents[current]) - seen
                seen |= unseen
                pending += unseen
        return False

    def first_to_reach(self, starts: list[str]) -> dict[str, str]:
        """For each commit, the first of `starts` that is it or descends from it."""
        first: dict[str, str] = {}
        for start in starts:
            pending = [start]
            while pending:
                commit = pending.pop()
                if commit in self.parents and commit not in first:
                    first[commit] = start
                    pending += self.parents[commit]
        return first

    @cached_property
    def arrivals(self) -> dict[str, str]:
        """For each commit, the one that brought it to the ref's first parents: itself, or a merge."""
        line, commit = [], self._tip
        while commit in self.parents:
            line.append(commit)
            commit = next(iter(self.parents[commit]), "")
        return self.first_to_reach(line[::-1])

    @cached_property
    def submissions(self) -> dict[tuple[str, str], list[tuple[str, Submission]]]:
        """By root and plan, each commit that added a valid submission, the earliest first.

        A commit with no parent adds none: it may be where a shallow clone ends, and only seem to add all that it has.
        """
        by_plan: dict[tuple[str, str], list[tuple[str, Submission]]] = {}
        for commit, entry in submissions_added(self._repo, self.parents):
            if not self.parents[commit]:
                continue
            with suppress(ValueError):
                added = submission.parse_submission(content_of(self._repo, entry))
                by_plan.setdefault((added.root, added.plan), []).append((commit, added))
        return by_plan
