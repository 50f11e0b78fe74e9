"""`waive`: adding a waiver to a policy, and looking for the finding that it is about."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

from delegation_audit.actions.check.disk import check_paths
from delegation_audit.actions.check.index import check_commit
from delegation_audit.actions.check.revisions import check_checkpoints, check_range, check_revision
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import POLICY_FILE, SERVER_LOG, SERVER_POLICY_FILE, Policy, Waiver
from delegation_audit.protect.history.verify import Verification
from delegation_audit.store.checkpoints import checkpoint_refs, share
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import policies
from delegation_audit.store.policy.editing import add_waiver
from delegation_audit.system.clock import utc, utc_day
from delegation_audit.system.git.repo import Repo, identity


class Waived(NamedTuple):
    """A waiver that was added: where it went, and what the person should know or still do."""

    fingerprint: str
    path: str  # of the policy
    warnings: list[str]
    needs_commit: bool


def waive_finding(fingerprint: str, reason: str, until: str | None, policy_file: str | None) -> Waived:
    """Adds a waiver to the policy. It warns if the waiver has run out, or matches no finding that can be seen here."""
    if reason.encode(errors="replace").decode() != reason:
        raise CannotCheck("--reason is not UTF-8, which the policy has to be")
    repo = _repository(needed=not policy_file)
    fingerprint = fingerprint.strip().lower()
    now = time.time()
    waiver = Waiver(reason, identity(repo), utc(now), _last_day(until) if until is not None else None)
    path = policy_file or _policy_of(repo)
    add_waiver(path, fingerprint, waiver)
    warnings = []
    if waiver.has_expired(utc_day(now)):
        warnings.append(f"{waiver.until} is past, so this waiver has already run out")
    elif not _is_waived_anywhere(repo, policies.from_file(path), fingerprint):
        warnings.append(f"{fingerprint} matches nothing that can be seen here: check it for a typing mistake")
    return Waived(fingerprint, path, warnings, repo is not None and repo.has_work_tree and not policy_file)


def _repository(needed: bool) -> Repo | None:
    try:
        return Repo.around()
    except CannotCheck:
        if needed:
            raise
        return None


def _policy_of(repo: Repo | None) -> str:
    if repo is None:
        return f"./{POLICY_FILE}"
    return f"{repo.top}/{POLICY_FILE}" if repo.has_work_tree else f"{repo.common_dir}/{SERVER_POLICY_FILE}"


def _last_day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise CannotCheck(f"--until takes a date, as in 2030-01-31, not {text}") from None


def _is_waived_anywhere(repo: Repo | None, policy: Policy, fingerprint: str) -> bool:
    """Whether the fingerprint is in the server's log, or is waived by any check that can be run here.

    A server has only its log to show for a push that it refused.
    """
    with suppress(OSError), open(f"{repo.common_dir if repo else '.'}/{SERVER_LOG}", "rb") as log:
        if any(fingerprint.encode() in line for line in log):
            return True
    for check in _checks(repo, policy):
        with suppress(CannotCheck, OSError):
            if fingerprint in check().waived:
                return True
    return False


def _checks(repo: Repo | None, policy: Policy) -> Iterator[Callable[[], Outcome]]:
    """Each check that could report the waived finding, as a function to call."""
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
        checkpoints = checkpoint_refs.list_checkpoints(repo)
        outcome.add([finding for checkpoint in checkpoints for finding in share.secrets_in(repo, checkpoint, None)])
        return outcome

    def history() -> Outcome:
        verification = Verification(repo, None, None, None)
        for _ in verification.updates():
            pass
        outcome = Outcome(policy)
        outcome.add(verification.outcome.findings)
        return outcome

    yield secrets
    yield history
