"""The pre-receive and update hooks, on a server."""

import os
import sys

from delegation_audit.actions.receive import receive
from delegation_audit.errors import describe
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.records import server_log
from delegation_audit.report import text
from delegation_audit.store.policy.hazards import NOT_RECORDING
from delegation_audit.store.pushes import RECEIVE, RefUpdate, parse_updates
from delegation_audit.system.git.repo import Repo

_MOST_SHOWN = 10
_PILE = 5


def on_receive(hook: str, arguments: list[str], policy: Policy | None, prefix: str) -> int:
    """Checks a push, logs and prints the verdict, and returns the exit code. `prefix` starts each line of a refusal."""
    given = os.fsencode(" ".join([*arguments[1:], arguments[0]])) if hook == "update" else sys.stdin.buffer.read()
    repo, updates = Repo(), []
    try:
        updates = parse_updates(given, RECEIVE)
        outcome, warnings, bases = receive(repo, updates, policy)
    except Exception as error:
        _log(repo, updates, {"verdict": "could-not-check", "reason": describe(error)[0]})
        raise
    _log(repo, updates, server_log.verdict_of(outcome, bases))
    code = outcome.exit_code()
    if outcome.findings or outcome.checked["plans"]:
        for line in text.render(outcome, lambda style, words: words, _MOST_SHOWN):
            print(prefix + line if code else line)
    if bases and not _is_recording(repo, is_gitlab=bool(prefix)):
        warnings.insert(0, NOT_RECORDING)
    for warning in warnings[:_MOST_SHOWN]:
        print(text.inert(f"delegation-audit: warning: {warning.text}; {warning.fix}"))
    return code


def _is_recording(repo: Repo, is_gitlab: bool) -> bool:
    """Whether our post-receive hook seems to be installed.

    GitLab's hooks for all repositories cannot be seen from here, so there only a pile of notes shows that it is
    missing.
    """
    from delegation_audit.protect.landings import notes
    from delegation_audit.setup.active import server_hook  # deferred: only a protected push asks

    if is_gitlab:
        return sum(map(len, notes.by_ref(repo).values())) < _PILE
    return server_hook(repo, "post-receive").fix is None


def _log(repo: Repo, updates: list[RefUpdate], verdict: Json) -> None:
    try:
        server_log.append(repo, [update._asdict() for update in updates], verdict)
    except OSError as error:
        print(f"delegation-audit: the verdict could not be logged: {error.strerror}", file=sys.stderr)
