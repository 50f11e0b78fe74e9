"""A server's log: a line of JSON for each push."""

import json
import os
import time
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.policy import SERVER_LOG
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Repo

if TYPE_CHECKING:
    from delegation_audit.trust.basis import Basis

_VERSION = 2  # version 1 said `accepted` for `passed`, though git may still turn such a push down
_PUSHER = ("GL_USERNAME", "GL_USER", "GITEA_PUSHER_NAME", "GITHUB_USER_LOGIN", "REMOTE_USER", "USER")
_MOST = 100  # refs or findings in a line


def verdict_of(outcome: Outcome, accounts: "Mapping[str, Basis]") -> Json:
    """The fields of a log line that say how a push fared."""
    verdict = "passed"
    if outcome.errors:
        verdict = "rejected" if outcome.exit_code() else "not-enforced"
    findings = [f"{finding.severity}[{finding.rule}] {finding.fingerprint}" for finding in outcome.findings[:_MOST]]
    waivers = [waiver._asdict() for waiver in outcome.exceptions]
    return {
        "verdict": verdict,
        "checked": outcome.checked,
        "errors": outcome.errors,
        "findings": findings,
        "waivers": waivers,
        "accounts": {ref: _account(basis) for ref, basis in islice(accounts.items(), _MOST)},
    }


def _account(basis: "Basis") -> Json:
    return basis._asdict() | {"tasks": [task._asdict() for task in basis.tasks[:_MOST]]}


def append(repo: Repo, refs: list[Json], verdict: Json) -> None:
    """Adds one push's line to the log. Raises OSError."""
    pusher = next((os.environ[name] for name in _PUSHER if os.environ.get(name)), None)
    entry = {"version": _VERSION, "time": utc(time.time()), "pusher": pusher, "refs": refs[:_MOST]}
    with open(f"{repo.common_dir}/{SERVER_LOG}", "ab", buffering=0) as file:
        file.write(json.dumps(entry | verdict).encode() + b"\n")
