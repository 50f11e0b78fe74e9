"""The pre-push hook, run by git itself or through pre-commit."""

import os
import sys

from delegation_audit.actions.send import check_before_sending
from delegation_audit.journal.records.policy import Policy
from delegation_audit.report import text
from delegation_audit.store.pushes import PUSH, RefUpdate, parse_updates
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import note_checkout


def pre_push(arguments: list[str], override: Policy | None) -> int:
    """Checks what is about to be pushed, prints the outcome, and returns the hook's exit code."""
    repo = Repo()
    note_checkout(repo)
    remote, updates = _remote_and_updates(repo, arguments)
    outcome, refusal = check_before_sending(repo, remote, updates, override)
    for line in refusal:
        print(text.inert(line))
    return text.show_briefly(outcome) or int(bool(refusal) and outcome.policy.enforce)


def _remote_and_updates(repo: Repo, arguments: list[str]) -> tuple[str, list[RefUpdate]]:
    if arguments:
        remote, updates = arguments[0], parse_updates(sys.stdin.buffer.read(), PUSH)
    else:
        # pre-commit keeps git's input to itself, and tells us of the first ref only.
        remote, env = os.environ.get("PRE_COMMIT_REMOTE_NAME", ""), os.environ
        tip = repo.resolve(env.get("PRE_COMMIT_TO_REF") or env.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD")
        updates = (
            [RefUpdate(env.get("PRE_COMMIT_REMOTE_BRANCH", ""), env.get("PRE_COMMIT_FROM_REF"), tip)] if tip else []
        )
    # A remote's old tip that we lack cannot be compared with. Git refuses that push, unless it is forced.
    return remote, [update._replace(old=_if_present(repo, update.old)) for update in updates]


def _if_present(repo: Repo, oid: str | None) -> str | None:
    return repo.resolve(oid + "^{object}") if oid else None
