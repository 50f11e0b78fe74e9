"""A checkout as the commit hook would find it: its policy, its plans, and those of its other worktrees."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from delegation_audit.actions.context import with_stored_cache
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.find import Checkout, path_of, read_checkout
from delegation_audit.store.policy import choice
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.git.repo import Repo


class CheckoutContext(NamedTuple):
    """One checkout, opened for the guard: its repository, the plans in it, and the index of its worktrees."""

    repo: Repo
    worktrees: WorktreeIndex
    checkout: Checkout

    @property
    def policy(self) -> Policy:
        return self.worktrees.auditor.policy

    @property
    def is_guarded(self) -> bool:
        """Whether there is anything to guard: a plan, a delegation, or a policy that asks for signatures."""
        if self.policy.approvers is not None:
            return True
        return bool(self.checkout.places or self.worktrees.places_elsewhere or self.worktrees.delegates_here)

    def replays(self) -> list[Replay]:
        return [self.worktrees.auditor.replay(place) for place in self.checkout.places if place.has_records]


@contextmanager
def open_checkout(top: str) -> Iterator[CheckoutContext]:
    repo = Repo(top)
    with with_stored_cache(repo, choice.at_head(repo)) as shared:
        yield CheckoutContext(repo, shared.worktrees, read_checkout(repo, shared.policy, note_ids=True))


def not_ignored(repo: Repo, paths: list[str]) -> list[str]:
    """The paths, among those given from the top, that a commit could hold."""
    paths = [path for path in paths if path.partition("/")[0] != ".git"]
    listed = "".join(f"./{path}\0" for path in paths)
    ignored = set(repo.fields("check-ignore", "-z", "--stdin", stdin=listed, allow=(1,)))
    return [path for path in paths if f"./{path}" not in ignored]


def folder_of(place: Place) -> str:
    return os.path.realpath(path_of(place))
