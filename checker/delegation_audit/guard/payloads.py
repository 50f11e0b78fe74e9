"""What an agent sends to a hook, read as a call."""

import json
import os
import re
from typing import Any, BinaryIO

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.agents import AGENTS, Agent
from delegation_audit.guard.budget import MOST_PATH_CHARACTERS, MOST_PAYLOAD_BYTES, Budget
from delegation_audit.guard.call import Call

Payload = dict[str, Any]

_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$"
_PATH_FIELDS = ("file_path", "path", "notebook_path")
_PATCH_FIELDS = ("command", "input", "patch")
_FOLDER_FIELDS = ("dir_path", "working_directory", "cwd")


def read_payload(stdin: BinaryIO | None) -> Payload:
    data = stdin.read(MOST_PAYLOAD_BYTES + 1) if stdin else b""
    if stdin and len(data) > MOST_PAYLOAD_BYTES:
        while stdin.read(1 << 20):  # or the agent would meet a broken pipe
            pass
        raise CannotCheck(f"the tool call is over {MOST_PAYLOAD_BYTES >> 20} MiB")
    try:
        payload = json.loads(data.decode(errors="surrogateescape").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise CannotCheck("the tool call on standard input is not a JSON object")
    return payload


def caller_of(named: str, payload: Payload | None) -> str:
    """The name of the agent that runs the hook, which need not be the one that the entry has `named`.

    Copilot CLI and Cursor also run the entries that are written for Claude Code. The environment decides only if there
    is no payload, since an agent hands its variables on to the agents that it starts.
    """
    if named != "claude":
        return named
    if payload is None:
        return "copilot" if os.environ.get("COPILOT_CLI") else named
    if "cursor_version" in payload:
        return "cursor"
    return "copilot" if "timestamp" in payload and "permission_mode" not in payload else named


def read_call(caller: str, payload: Payload) -> Call | None:
    """The call that a payload describes. None for an event that is not the guard's."""
    agent, event = AGENTS[caller], _text(payload, "hook_event_name")
    if not event:
        raise CannotCheck(f"the tool call names no event: `delegation-audit install --agent {caller}` writes the entry")
    moment = agent.events.get(event)
    if moment is None:
        return None
    tool, given = _text(payload, "tool_name"), payload.get("tool_input")
    cwd = os.path.abspath(_path(payload, "cwd") or _workspace(payload))
    session = _text(payload, "session_id") or _text(payload, "conversation_id")
    sent_back = payload.get("stop_hook_active") is True or bool(payload.get("loop_count"))
    call = Call(moment, cwd, _session_folder(caller, payload, cwd), session[:100], sent_back=sent_back)
    if tool == agent.shell:
        folder = next(filter(None, (_path(given, field) for field in _FOLDER_FIELDS)), ".")
        return call._replace(command=_text(given, "command"), cwd=os.path.normpath(os.path.join(cwd, folder)))
    budget, paths = Budget(), _written_paths(agent, tool, given)
    for path in paths:
        budget.spend_on_path(os.path.join(cwd, path))
    return call._replace(paths=tuple(paths))


def _session_folder(caller: str, payload: Payload, cwd: str) -> str:
    """The folder that the agent works in.

    Codex's `cwd` is that of one command, and it starts the hook in the session's folder.
    """
    if caller == "codex":
        return os.getcwd()
    return _workspace(payload) or cwd


def _workspace(payload: Payload) -> str:
    """Cursor's workspace, which is the only folder that it gives for a file tool or a stop."""
    roots = payload.get("workspace_roots")
    return _path({"root": roots[0]}, "root") if isinstance(roots, list) and roots else ""


def _written_paths(agent: Agent, tool: str, given: Any) -> list[str]:
    paths = []
    # Copilot CLI has one tool that both shows and changes a file.
    if tool in agent.file_tools and _text(given, "command") != "view":
        paths += [os.path.expanduser(_path(given, field)) for field in _PATH_FIELDS]
    if tool and tool == agent.patch:
        fields = {"patch": given} if isinstance(given, str) else given
        for field in _PATCH_FIELDS:
            paths += patched_paths(_text(fields, field))
    return [path for path in dict.fromkeys(paths) if 0 < len(path) <= MOST_PATH_CHARACTERS]


def patched_paths(patch: str) -> list[str]:
    """The paths that a patch for `apply_patch` names. Content cannot match: its lines start with +, - or a space."""
    return [path.strip() for path in re.findall(_PATCHED, patch)]


def _text(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value.partition("\0")[0] if isinstance(value, str) else ""


def _path(fields: Any, name: str) -> str:
    path = _text(fields, name)
    if len(path) > MOST_PATH_CHARACTERS:
        raise CannotCheck(f"a path in the tool call is over {MOST_PATH_CHARACTERS} characters")
    return path
