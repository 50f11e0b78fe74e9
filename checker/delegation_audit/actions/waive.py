"""Whether a waiver has a finding to waive, wherever one can be looked for from here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from delegation_audit.actions.check.disk import check_paths
from delegation_audit.actions.check.index import check_commit
from delegation_audit.actions.check.revisions import check_checkpoints, check_range, check_revision
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import SERVER_LOG, Policy
from delegation_audit.store.checkpoints import checkpoint_refs, share
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git.repo import Repo


def is_waived_anywhere(repo: Repo | None, policy: Policy, fingerprint: str) -> bool:
    """A server has only its log to show for a push that it refused."""
    with suppress(OSError), open(f"{repo.common_dir if repo else '.'}/{SERVER_LOG}", "rb") as log:
        if any(fingerprint.encode() in line for line in log):
            return True
    for look in _looks(repo, policy):
        with suppress(CannotCheck, OSError):
            if fingerprint in look().waived:
                return True
    return False


def _looks(repo: Repo | None, policy: Policy) -> Iterator[Callable[[], Outcome]]:
    yield lambda: check_paths([], policy).outcome
    if repo is None:
        return
    yield partial(check_commit, repo, Cache(), policy, hook=False)
    yield partial(check_revision, repo, "HEAD", policy)
    for start in ("@{upstream}", "refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master"):
        yield partial(check_range, repo, f"{start}..HEAD", policy)
    yield partial(check_checkpoints, repo, policy)

    def secrets() -> Outcome:
        outcome = Outcome(policy)
        outcome.add(
            found for one in checkpoint_refs.list_checkpoints(repo) for found in share.secrets_in(repo, one, None)
        )
        return outcome

    yield secrets
