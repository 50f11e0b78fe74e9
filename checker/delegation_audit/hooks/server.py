"""The hooks on a server."""

import os
import sys

from delegation_audit.actions.check.moves import Update
from delegation_audit.actions.receive import receive
from delegation_audit.errors import describe
from delegation_audit.hooks.updates import RECEIVE, parse_updates
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.policy import Policy
from delegation_audit.report import text
from delegation_audit.store import server_log
from delegation_audit.system.git.repo import Repo

_MOST_SHOWN = 10


def on_receive(hook: str, arguments: list[str], policy: Policy | None, prefix: str) -> int:
    """`prefix` goes before each line of a refusal."""
    given = os.fsencode(" ".join([*arguments[1:], arguments[0]])) if hook == "update" else sys.stdin.buffer.read()
    repo, updates = Repo(), []
    try:
        updates = parse_updates(given, RECEIVE)
        outcome, warnings = receive(repo, updates, policy)
    except Exception as error:
        _log(repo, updates, {"verdict": "could-not-check", "reason": describe(error)[0]})
        raise
    _log(repo, updates, server_log.verdict_of(outcome))
    code = outcome.exit_code()
    if outcome.findings or outcome.checked["plans"]:
        for line in text.render(outcome, lambda style, words: words, _MOST_SHOWN):
            print(prefix + line if code else line)
    for warning in warnings[:_MOST_SHOWN]:
        print(text.inert(f"delegation-audit: warning: {warning.text}; {warning.fix}"))
    return code


def _log(repo: Repo, updates: list[Update], verdict: Json) -> None:
    try:
        server_log.append(repo, [update._asdict() for update in updates], verdict)
    except OSError as error:
        print(f"delegation-audit: the verdict could not be logged: {error.strerror}", file=sys.stderr)
