"""Which policy a branch had when. This is the one reader of a policy's history.

The policy may be a symbolic link. So a commit changes it by changing any file on the way to its text.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.files import FILE, Files, Place, read
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.store.policy import policies
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.walks import is_shallow


class PolicyVersion(NamedTuple):
    """A policy, with a commit that has it."""

    commit: str
    policy: Policy


class Period(NamedTuple):
    """The time during which a ref had one policy."""

    policy: Policy
    age: int = 0  # how many changes of policy have come since
    ended_by: str | None = None  # the commit that replaced it
    ended_at: int = 0


def policy_bytes(tree: Files) -> bytes:
    """The text of a tree's policy. It is empty where the tree has none that is a file within the limit."""
    return _text_of(tree) or b""


def policy_at(repo: Repo, commit: str | None) -> Policy:
    """A commit's policy. One that cannot be read is given as the defaults, which protect nothing."""
    return _sound_policy(repo.tree(commit)) or Policy()


def _text_of(tree: Files) -> bytes | None:
    """The text of a tree's policy, which is empty if it has none. None if that is no file within the limit."""
    file = Place(tree, "").follow(POLICY_FILE)
    if file is None:
        return b""
    with suppress(limits.LimitExceeded):
        if file.entry.kind == FILE:
            return read(tree, file.entry)
    return None


def _sound_policy(tree: Files) -> Policy | None:
    """A tree's policy, or the defaults if it has none. None if it cannot be read or is invalid."""
    text = _text_of(tree)
    with suppress(CannotCheck):
        return None if text is None else policies.from_bytes(text, POLICY_FILE)
    return None


class PolicyTimeline:
    """The policies in the history of one tip. Git is asked only when the tip's own policy is no answer."""

    def __init__(self, repo: Repo, tip: str) -> None:
        self._repo, self._tip = repo, tip

    @cached_property
    def graph(self) -> dict[str, list[str]]:
        """The commits that change the policy and the merges between them, parents first, each with those before it."""
        rows = self._walk("--full-history", "--simplify-merges", "--parents", "--topo-order", "--reverse")
        return {commit: earlier for commit, *earlier in rows}

    @cached_property
    def versions(self) -> list[PolicyVersion]:
        """The policy of each commit of the graph. Anyone can merge in a side that has one of its own."""
        return [PolicyVersion(commit, policy_at(self._repo, commit)) for commit in self.graph]

    def last_sound(self) -> Policy:
        """The latest policy that can be read, along the tip's first parents. With none, the defaults."""
        return next(self._sound_on_first_parents(), Policy())

    def last_protecting(self, ref: str) -> Policy | None:
        """The latest policy that protects a ref, along the tip's first parents."""
        return next((policy for policy in self._sound_on_first_parents() if policy.protects(ref)), None)

    def has_changed_since(self, floor: str) -> bool:
        """Whether any commit that `floor` lacks changes the policy."""
        return bool(self._walk("--full-history", "-1", f"^{floor}"))

    def past_periods(self, is_signed: Callable[[str, Policy], bool]) -> list[Period]:
        """The periods of the protected past, the latest first. They stop at a change whose origin is in doubt.

        The commits between two tips may hold any policy, and an agent may choose which parent of a merge comes first.
        So an earlier policy is found only by going back from the tip's, one change at a time. `is_signed` says
        whether a committer of a policy has signed a commit.
        """
        repo, periods = self._repo, list[Period]()
        commit, policy = self._tip, policy_at(repo, self._tip)
        while policy.protect and (change := self._origin(commit, policy, is_signed)) and self._parents(change):
            commit = self._parents(change)[0]
            policy = policy_at(repo, commit)
            periods.append(Period(policy, len(periods) + 1, change, repo.objects.committed_at(change)))
        return periods

    def _origin(self, commit: str, policy: Policy, is_signed: Callable[[str, Policy], bool]) -> str | None:
        """The commit by which a person made the policy that `commit` has.

        Whoever changes the policy between two tips has to put it back, and so makes it a second time. Where several
        commits made it, or a shallow clone may hide one, only a committer's signature tells which.
        """
        makers = self._makers.get(policy_bytes(self._repo.tree(commit)), [])
        earlier = [maker for maker in makers if self._repo.reaches([commit], maker)]
        if len(earlier) == 1 and not self._is_shallow:
            return earlier[0]
        return next((maker for maker in reversed(earlier) if is_signed(maker, policy)), None)

    @cached_property
    def _makers(self) -> dict[bytes, list[str]]:
        """By a policy's text, the commits that have it while none of their parents does, the earliest first."""
        makers: dict[bytes, list[str]] = {}
        for commit in self.graph:
            text = policy_bytes(self._repo.tree(commit))
            if all(policy_bytes(self._repo.tree(parent)) != text for parent in self._parents(commit)):
                makers.setdefault(text, []).append(commit)
        return makers

    @cached_property
    def _is_shallow(self) -> bool:
        return is_shallow(self._repo)

    def _parents(self, commit: str) -> list[str]:
        """A commit's parents, less those that a shallow clone lacks."""
        return [parent for parent in self._repo.objects.header(commit, "parent") if self._repo.commit(parent)]

    def _sound_on_first_parents(self) -> Iterator[Policy]:
        """The policies that can be read, from the tip's back."""
        if policy := _sound_policy(self._repo.tree(self._tip)):
            yield policy
        for commit, *_ in self._walk("--first-parent"):
            if policy := _sound_policy(self._repo.tree(commit)):
                yield policy

    def _walk(self, *options: str) -> list[list[str]]:
        """The rows of `git rev-list` for the commits that change any file through which the policy has been read."""
        paths: set[str] = set()
        rows: list[list[str]] = []
        while True:
            commits = [self._tip, *(row[0] for row in rows)]
            ways = [Place(self._repo.tree(commit), "").way_to(POLICY_FILE) for commit in commits]
            if all(way <= paths for way in ways):
                return rows
            paths = paths.union(*ways)
            specs = [f":(top,literal){path}" for path in sorted(paths) if "\0" not in path]
            listed = self._repo.text("rev-list", *options, self._tip, "--", *specs)
            rows = [row.split() for row in listed.splitlines()]
