"""Tool calls in each agent's documented payloads, answered in this process."""

import io
import json
import time
from typing import NamedTuple

from delegation_audit.guard.main import answer

PLAN = ".dwp/plans/PLAN_001_gift_cards"
JOURNAL = f"{PLAN}/journal.ndjson"
CLAUDES = {"before": "PreToolUse", "after": "PostToolUse", "stop": "Stop"}
EVENTS = {
    "claude": CLAUDES,
    "codex": CLAUDES,
    "copilot": CLAUDES,
    "cursor": {"before": "preToolUse", "after": "postToolUse", "stop": "stop"},
    "gemini": {"before": "BeforeTool", "after": "AfterTool", "stop": "AfterAgent"},
}
SHELLS = {"cursor": "Shell", "gemini": "run_shell_command"}
# Where an agent that reads JSON finds the text that it shows to its model.
TEXT_FIELDS = {
    "copilot": {"before": "permissionDecisionReason", "after": "additionalContext", "stop": "reason"},
    "cursor": {"before": "agent_message", "after": "additional_context", "stop": "followup_message"},
}


def released_command(agent):
    """As release 0.1.0 wrote it."""
    return (
        "sh -c 'command -v delegation-audit-hook >/dev/null || { echo delegation-audit-hook is not on PATH, "
        f"so the guard is off >&2; exit 1; }}; exec delegation-audit-hook agent --agent {agent}'"
    )


RELEASED_HOOKS = {"hooks": [{"type": "command", "command": released_command("claude")}]}
RELEASED_CLAUDE_SETTINGS = json.dumps(
    {
        "hooks": {"PreToolUse": [{"matcher": "^(Bash|Write|Edit|MultiEdit|NotebookEdit)$"} | RELEASED_HOOKS]}
        | {event: [RELEASED_HOOKS] for event in ("PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop")}
    }
)


class Heard(NamedTuple):
    """In any agent's form: 0 for silence, 1 for a notice to the user, and 2 for what the model is told."""

    code: int
    text: str


def tool_call(agent, command, path):
    if path is None:
        return SHELLS.get(agent, "Bash"), {"command": command or "true"}
    if agent == "codex":
        return "apply_patch", {"command": f"*** Begin Patch\n*** Update File: {path}\n@@\n+x\n*** End Patch\n"}
    if agent == "copilot":
        return "Write", {"path": str(path), "file_text": "x"}
    return "write_file" if agent == "gemini" else "Write", {"file_path": str(path), "content": "x"}


def payload(cwd, moment="before", agent="claude", command=None, path=None, **fields):
    call = {"session_id": "s1", "hook_event_name": EVENTS[agent][moment]}
    if agent == "cursor":
        call |= {"cursor_version": "3.0.0", "workspace_roots": [str(cwd)]}
    else:
        call["cwd"] = str(cwd)
    if agent in ("copilot", "gemini"):
        call["timestamp"] = "2030-01-31T12:00:00.000Z"
    if moment == "stop":
        call |= {"loop_count": 0} if agent == "cursor" else {"stop_hook_active": False}
    else:
        call["tool_name"], call["tool_input"] = tool_call(agent, command, path)
    return json.dumps(call | fields)


def heard_by(agent, moment, code, stdout, stderr):
    if agent not in TEXT_FIELDS:
        assert not stdout
        return Heard(code, stderr)
    assert code == 0 or (agent, code) == ("cursor", 1)
    text = json.loads(stdout or "{}").get(TEXT_FIELDS[agent][moment])
    return Heard(2, text) if text else Heard(int(bool(stderr)), stderr)


def ask(repo, moment="before", agent="claude", **call):
    reply = answer(["--agent", agent], io.BytesIO(payload(repo.path, moment, agent, **call).encode()))
    said = heard_by(agent, moment, *reply)
    assert "internal error" not in said.text and len(said.text.splitlines()) <= 3, said.text
    return said


def denied(repo, **call):
    code, text = ask(repo, **call)
    assert code == 2, (call, text)
    return text


def allowed(repo, moment="before", **call):
    said = ask(repo, moment, **call)
    assert said == (0, ""), (call, said.text)


def settle(repo):
    """Leaves a watch that vouches for the checkout, which it does for no file that changed a moment ago."""
    time.sleep(0.03)
    ask(repo, "after")
