"""What an action works with: a repository, a policy, and an auditor under that. Each action builds its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial

from delegation_audit.journal.engine.replay import ProgressCallback, no_progress
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.auditor import Auditor, FinishedPlans
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.git.repo import Repo


class PlanContext:
    """A policy, its auditor and the worktrees, for plans on disk, which may lie outside git."""

    def __init__(
        self, repo: Repo | None, policy: Policy, cache: Cache | None = None, progress: ProgressCallback = no_progress
    ) -> None:
        """Builds the auditor.

        With no cache it keeps no replay, even in memory. `progress` hears of each journal read.
        """
        self.repo = repo
        self.policy = policy
        self.auditor = Auditor(policy, cache, progress, partial(_finished_plans, repo) if repo else None)

    @cached_property
    def worktrees(self) -> WorktreeIndex:
        return WorktreeIndex(self.repo, self.auditor)


class Context(PlanContext):
    """A `PlanContext` that has a repository, under the policy that `store.policy.choice` gave."""

    repo: Repo

    def under(self, policy: Policy) -> "Context":
        """A context with the same repository and cache, for another policy."""
        return self if policy == self.policy else Context(self.repo, policy, self.auditor.cache)

    def plans_on_disk(self, tracked: bool = False) -> list[Place]:
        """The plans in every worktree. Of this worktree's, only those that git ignores, unless `tracked` is given."""
        if not self.repo.has_work_tree:
            return []
        checkout = read_checkout(self.repo, self.policy)
        return self.worktrees.places_elsewhere + (checkout.places if tracked else checkout.untracked)


@contextmanager
def with_stored_cache(repo: Repo, policy: Policy) -> Iterator[Context]:
    """A context whose replays are kept in the git directory, for the hooks and the guard. A plain check trusts none."""
    with Cache(repo.common_dir) as cache:
        yield Context(repo, policy, cache)


def _finished_plans(repo: Repo, auditor: Auditor) -> FinishedPlans:
    """The reader that says which plans are finished.

    This is the one way from a commit hook into `protect`. Few commits ask, so it loads late.
    """
    from delegation_audit.protect.finishing.finished import Finishes

    return Finishes(repo, auditor)
