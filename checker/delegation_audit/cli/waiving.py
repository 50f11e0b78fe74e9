"""The command waive."""

import shlex
import time
from datetime import date
from typing import Annotated

import typer

from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import POLICY_FILE, SERVER_POLICY_FILE, Waiver
from delegation_audit.store.policy import policies
from delegation_audit.system.git.repo import Repo, identity
from delegation_audit.system.lock import utc


def waive(
    fingerprint: Annotated[str, typer.Argument(metavar="FINGERPRINT", help="As a finding shows it.")],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why this finding is accepted.")],
    until: Annotated[
        str | None, typer.Option("--until", metavar="DATE", help="Its last day, as 2030-01-31, in UTC.")
    ] = None,
    policy: Annotated[str | None, typer.Option("--policy", metavar="FILE", help="The policy file to edit.")] = None,
) -> None:
    """For a person: accept one finding, by adding it to the policy. In a bare repository, to the server's.

    \b
    Example:
      delegation-audit waive 3f2a9c1d5e7b8a60 --reason "the lock went stale during a long gate"
    """
    from delegation_audit.actions.waive import is_waived_anywhere

    if reason.encode(errors="replace").decode() != reason:
        raise CannotCheck("--reason is not UTF-8, which the policy has to be")
    repo, fingerprint = _repository(needed=not policy), fingerprint.strip().lower()
    waiver = Waiver(reason, identity(repo), utc(time.time()), _last_day(until) if until is not None else None)
    on_server = repo is not None and not repo.has_work_tree
    path = policy or _policy_of(repo)
    policies.add_waiver(path, fingerprint, waiver)
    say([f"waived {fingerprint} in {path}"])
    if waiver.expired:
        tell([f"warning: {waiver.until} is past, so this waiver has already run out"])
    elif not is_waived_anywhere(repo, policies.from_file(path), fingerprint):
        tell([f"warning: {fingerprint} matches nothing that can be seen here: check it for a typing mistake"])
    if repo and not policy and not on_server:
        name = shlex.quote(POLICY_FILE)
        say([f"hooks obey the policy at HEAD, so commit it by itself: git add {name}; git commit {name}"])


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
