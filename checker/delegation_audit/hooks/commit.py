"""The commit hook, run by git itself or through pre-commit.

The rules are imported late, so that they load while git answers the questions that the check will ask.
"""

import os
from typing import TYPE_CHECKING

from delegation_audit.store.plans.folders import start_listing_folders
from delegation_audit.system.git.repo import ASK_BRANCH, Repo
from delegation_audit.system.git.worktrees import note_checkout, start_reading_index

if TYPE_CHECKING:
    from delegation_audit.journal.records.policy import Policy


def pre_commit(policy: "Policy | None") -> int:
    """Checks the commit in the making, prints the outcome, and returns the hook's exit code."""
    # Git names the index for a real commit. Without that, pre-commit was run by hand or in CI.
    if "PRE_COMMIT" in os.environ and "GIT_INDEX_FILE" not in os.environ:
        return _outside_a_commit(policy)
    repo = Repo()
    note_checkout(repo)
    try:
        start_listing_folders(repo)
        repo.start_early(*ASK_BRANCH)
        start_reading_index(repo)
        return _in_a_commit(repo, policy)
    finally:
        repo.stop_early()


def _in_a_commit(repo: Repo, policy: "Policy | None") -> int:
    from delegation_audit.store.checkpoints.checkpoint_refs import start_listing_checkpoints

    start_listing_checkpoints(repo)  # before the rest is loaded

    from delegation_audit.actions.check.index import check_commit
    from delegation_audit.report.text import show_briefly
    from delegation_audit.store.plans.cache import Cache

    with Cache(repo.common_dir) as cache:
        return show_briefly(check_commit(repo, cache, policy))


def _outside_a_commit(policy: "Policy | None") -> int:
    """Checks the range that pre-commit was given, or else the plans on disk."""
    from delegation_audit.actions.check.disk import check_paths
    from delegation_audit.actions.check.revisions import check_range
    from delegation_audit.report.text import show_in_full

    if start := os.environ.get("PRE_COMMIT_FROM_REF"):
        outcome = check_range(Repo(), f"{start}..{os.environ.get('PRE_COMMIT_TO_REF', '')}", policy)
    else:
        outcome = check_paths([], policy).outcome
    show_in_full(outcome)
    return outcome.exit_code()
