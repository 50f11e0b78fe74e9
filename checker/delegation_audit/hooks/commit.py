"""The commit hook, run by git itself or through pre-commit."""

import os

from delegation_audit.compare.index import check_commit
from delegation_audit.git.repo import Repo
from delegation_audit.git.worktrees import note_checkout
from delegation_audit.plans.cache import Cache
from delegation_audit.plans.outcome import Outcome
from delegation_audit.records.policy import Policy
from delegation_audit.report.text import show_briefly, show_in_full


def pre_commit(policy: Policy | None) -> int:
    # Git names the index for a real commit. Without that, pre-commit was run by hand or in CI.
    if "PRE_COMMIT" in os.environ and "GIT_INDEX_FILE" not in os.environ:
        show_in_full(outcome := _outside_a_commit(policy))
        return outcome.exit_code()
    note_checkout(repo := Repo())
    with Cache(repo.common_dir) as cache:
        return show_briefly(check_commit(repo, cache, policy))


def _outside_a_commit(policy: Policy | None) -> Outcome:
    from delegation_audit.compare.disk import check_paths
    from delegation_audit.compare.revisions import check_range

    if start := os.environ.get("PRE_COMMIT_FROM_REF"):
        return check_range(Repo(), f"{start}..{os.environ.get('PRE_COMMIT_TO_REF', '')}", policy)
    return check_paths([], policy).outcome
