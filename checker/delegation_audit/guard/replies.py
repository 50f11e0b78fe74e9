"""The guard's decision, in the form that each agent understands."""

import json
from typing import NamedTuple

from delegation_audit.guard.call import AFTER, BEFORE, STOP


class Decision(NamedTuple):
    """What the guard has to say. With no text, all is well. Text that is not enforced stops nothing."""

    text: str = ""
    enforced: bool = False


class Reply(NamedTuple):
    """What the hook prints, and its exit code."""

    code: int = 0
    stdout: str = ""
    stderr: str = ""


def reply_to(caller: str, moment: str, decision: Decision) -> Reply:
    """Puts a decision in the caller's form. `moment` is empty if the call could not be read."""
    if caller == "copilot":
        return _to_copilot(moment, decision)
    if caller == "cursor":
        return _to_cursor(moment, decision)
    return _by_exit_code(decision)


def _by_exit_code(decision: Decision) -> Reply:
    """The reply for the agents that go by the exit code.

    Exit 2 shows standard error to the model, and blocks a call that has not yet run. Exit 1 blocks nothing.
    """
    if not decision.text:
        return Reply()
    return Reply(2 if decision.enforced else 1, stderr=decision.text)


def _to_copilot(moment: str, decision: Decision) -> Reply:
    """The reply for Copilot CLI, as JSON with exit 0.

    Before a call, it takes any other exit code for a denial. Its model never sees standard error.
    """
    if not decision.text:
        return Reply()
    if not decision.enforced:
        return Reply(stdout=json.dumps({"type": "progress", "message": decision.text}), stderr=decision.text)
    forms = {
        BEFORE: {"permissionDecision": "deny", "permissionDecisionReason": decision.text},
        AFTER: {"additionalContext": decision.text},
        STOP: {"decision": "block", "reason": decision.text},
    }
    return Reply(stdout=json.dumps(forms[moment]))


def _to_cursor(moment: str, decision: Decision) -> Reply:
    """The reply for Cursor, which takes silence for a hook that failed.

    After exit 1 it logs standard error, and goes on.
    """
    if not decision.text:
        return Reply(stdout=json.dumps({"permission": "allow"} if moment == BEFORE else {}))
    if not decision.enforced:
        return Reply(1, stderr=decision.text)
    forms = {
        BEFORE: {"permission": "deny", "user_message": decision.text, "agent_message": decision.text},
        AFTER: {"additional_context": decision.text},
        STOP: {"followup_message": decision.text},
    }
    return Reply(stdout=json.dumps(forms[moment]))
