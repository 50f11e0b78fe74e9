"""The guard's verdict, in the form that each agent understands."""

import json
from typing import NamedTuple

from delegation_audit.guard.call import AFTER, BEFORE, STOP


class Verdict(NamedTuple):
    """With no text, all is well. Text that is not enforced is for the user, and stops nothing."""

    text: str = ""
    enforced: bool = False


class Reply(NamedTuple):
    code: int = 0
    stdout: str = ""
    stderr: str = ""


def reply_to(caller: str, moment: str, verdict: Verdict) -> Reply:
    """`moment` is empty if the call could not be read."""
    if caller == "copilot":
        return _to_copilot(moment, verdict)
    if caller == "cursor":
        return _to_cursor(moment, verdict)
    return _by_exit_code(verdict)


def _by_exit_code(verdict: Verdict) -> Reply:
    """Exit 2 shows standard error to the model, and blocks a call that has not yet run. Exit 1 blocks nothing."""
    if not verdict.text:
        return Reply()
    return Reply(2 if verdict.enforced else 1, stderr=verdict.text)


def _to_copilot(moment: str, verdict: Verdict) -> Reply:
    """Before a call, it takes any exit code but 0 for a denial, and the model never sees standard error."""
    if not verdict.text:
        return Reply()
    if not verdict.enforced:
        return Reply(stdout=json.dumps({"type": "progress", "message": verdict.text}), stderr=verdict.text)
    forms = {
        BEFORE: {"permissionDecision": "deny", "permissionDecisionReason": verdict.text},
        AFTER: {"additionalContext": verdict.text},
        STOP: {"decision": "block", "reason": verdict.text},
    }
    return Reply(stdout=json.dumps(forms[moment]))


def _to_cursor(moment: str, verdict: Verdict) -> Reply:
    """It takes silence for a hook that failed. After exit 1 it logs standard error, and goes on."""
    if not verdict.text:
        return Reply(stdout=json.dumps({"permission": "allow"} if moment == BEFORE else {}))
    if not verdict.enforced:
        return Reply(1, stderr=verdict.text)
    forms = {
        BEFORE: {"permission": "deny", "user_message": verdict.text, "agent_message": verdict.text},
        AFTER: {"additional_context": verdict.text},
        STOP: {"followup_message": verdict.text},
    }
    return Reply(stdout=json.dumps(forms[moment]))
