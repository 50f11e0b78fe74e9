"""Tool calls in each agent's documented payloads, answered in this process."""

import io
import json
import time

from delegation_audit.guard.main import answer

PLAN = ".dwp/plans/PLAN_001_gift_cards"
JOURNAL = f"{PLAN}/journal.ndjson"
EVENTS = {
    "claude": {"before": "PreToolUse", "after": "PostToolUse", "stop": "Stop"},
    "codex": {"before": "PreToolUse", "after": "PostToolUse", "stop": "Stop"},
    "gemini": {"before": "BeforeTool", "after": "AfterTool", "stop": "AfterAgent"},
}


def payload(cwd, moment="before", agent="claude", command=None, path=None, **fields):
    if path is None:
        tool, given = "run_shell_command" if agent == "gemini" else "Bash", {"command": command or "true"}
    elif agent == "codex":
        tool, given = "apply_patch", {"command": f"*** Begin Patch\n*** Update File: {path}\n@@\n+x\n*** End Patch\n"}
    else:
        tool, given = "write_file" if agent == "gemini" else "Write", {"file_path": str(path), "content": "x"}
    own = {"stop_hook_active": False} if moment == "stop" else {"tool_name": tool, "tool_input": given}
    return json.dumps({"session_id": "s1", "cwd": str(cwd), "hook_event_name": EVENTS[agent][moment]} | own | fields)


def ask(repo, moment="before", agent="claude", **call):
    said = answer(["--agent", agent], io.BytesIO(payload(repo.path, moment, agent, **call).encode()))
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
