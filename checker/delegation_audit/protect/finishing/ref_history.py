"""One protected ref's history: when a plan's tasks landed on it, and which policy it had then.

A period covers only the commits that the change which ended it descends from. So no policy is read from beside a
submission, where an agent could have put one.
"""

from collections.abc import Collection
from functools import cache, cached_property
from typing import NamedTuple

from delegation_audit.journal.model.signatures import Verify
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.finishing.stretch import Stretch
from delegation_audit.store.commit_signers import signer_of
from delegation_audit.store.policy.timeline import Period, PolicyTimeline, policy_at
from delegation_audit.system.git.repo import Repo

_MOST_STRETCHES = 4  # after so many, the whole history is read once


class LandedTask(NamedTuple):
    """Where and when a task landed."""

    commit: str  # that added the submission
    time: int  # of the commit that brought it to the ref


class RefHistory:
    """Answers for many plans from one ref's history, which it reads only as far back as they need."""

    def __init__(self, repo: Repo, tip: str, verify: Verify) -> None:
        self._repo = repo
        self._tip = tip
        self._verify = verify
        self._stretches: list[Stretch] = []
        self._timeline = PolicyTimeline(repo, tip)
        self._has_changed_since = cache(self._timeline.has_changed_since)

    def landed_since(self, base: str, place: Place, contracts: Collection[str]) -> dict[str, LandedTask]:
        """Each of a plan's tasks as it first landed since a base, under one of its own contracts."""
        stretch = self._stretch_from(base)
        if stretch is None:
            return {}
        landed: dict[str, LandedTask] = {}
        for commit, added in stretch.submissions.get((place.root, place.name), ()):
            if added.contract_id in contracts and not stretch.reaches(base, commit):
                for task in added.tasks:
                    landed.setdefault(task, LandedTask(commit, stretch.times[stretch.arrivals[commit]]))
        return landed

    def _stretch_from(self, base: str) -> Stretch | None:
        """A stretch with every commit since a base. None if the base is not in the ref's history."""
        for stretch in reversed(self._stretches):
            if stretch.covers(base):
                return stretch
        if len(self._stretches) == _MOST_STRETCHES:
            return self._whole if self._whole.covers(base) else None
        if self._repo.resolve(base + "^{commit}") != base:
            return None
        stretch = Stretch(self._repo, self._tip, base)
        self._stretches.append(stretch)
        return stretch if stretch.covers(base) else None

    @cached_property
    def _whole(self) -> Stretch:
        return Stretch(self._repo, self._tip)

    @cached_property
    def present(self) -> Period:
        return Period(policy_at(self._repo, self._tip))

    def period_of(self, commit: str) -> Period:
        """The period that a commit of this ref falls in."""
        floors = (stretch.floor for stretch in self._stretches if commit in stretch.parents)
        if any(floor and not self._has_changed_since(floor) for floor in floors):
            return self.present
        return self._past.get(self._ended_by.get(commit, ""), self.present)

    def period_at(self, time: int) -> Period:
        """The period at a time, for a commit of another ref that this ref's policy governs."""
        return next((period for period in reversed(self._past.values()) if time < period.ended_at), self.present)

    @cached_property
    def _ended_by(self) -> dict[str, str]:
        return self._whole.first_to_reach(list(reversed(self._past)))

    @cached_property
    def _past(self) -> dict[str, Period]:
        """The past periods by the commit that ended each, the latest first."""
        return {period.ended_by or "": period for period in self._timeline.past_periods(self._is_signed)}

    def _is_signed(self, commit: str, policy: Policy) -> bool:
        return bool(policy.protect and signer_of(self._repo, commit, policy.protect, self._verify, None))
