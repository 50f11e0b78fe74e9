"""What an agent sends to a hook, read as a call.

Agents keep adding tools, so a tool that we do not know is read by the shape of its input.
"""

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
_CONTENT_FIELDS = ("content", "contents", "file_text", "new_string", "new_str", "new_source", "edits")
_TYPED_FIELDS = ("input", "chars")
_FOLDER_FIELDS = ("dir_path", "working_directory", "cwd")
_PROMPTING = ("SlashCommand", "Skill")  # their `command` is words for the model
_SHELL_WORDS = ("bash", "shell", "stdin", "terminal")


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
    if command := _command(agent, tool, given):
        folder = next(filter(None, (_path(given, field) for field in _FOLDER_FIELDS)), ".")
        return call._replace(command=command, cwd=os.path.normpath(os.path.join(cwd, folder)))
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


def _command(agent: Agent, tool: str, given: Any) -> str:
    """The command that a tool runs, or types into a running shell.

    An MCP server's is not read, since it may run on another machine, or not be shell at all. Copilot CLI names such a
    tool SERVER-TOOL.
    """
    name = tool.lower()
    if tool in (*agent.file_tools, agent.patch, *_PROMPTING) or name.startswith(("mcp_", "mcp:")) or "-" in name:
        return ""
    if command := _text(given, "command"):
        return command
    if any(word in name for word in _SHELL_WORDS):
        return "".join(_text(given, field) for field in _TYPED_FIELDS).replace("{enter}", "\n")
    return ""


def _written_paths(agent: Agent, tool: str, given: Any) -> list[str]:
    """The paths that a tool writes.

    A tool that we do not know has to bring a patch, or content and an absolute path. A relative path could be one in a
    store elsewhere, such as a repository on a host.
    """
    paths = []
    if tool in agent.file_tools:
        if _text(given, "command") != "view":  # Copilot CLI has one tool that both shows and changes a file
            paths += [os.path.expanduser(_path(given, field)) for field in _PATH_FIELDS]
    elif isinstance(given, dict) and any(field in given for field in _CONTENT_FIELDS):
        paths += filter(os.path.isabs, (os.path.expanduser(_text(given, field)) for field in _PATH_FIELDS))
    fields = {"patch": given} if isinstance(given, str) else given
    for field in _PATCH_FIELDS:
        patch = _text(fields, field)
        if (tool and tool == agent.patch) or (field != "command" and patch.startswith("*** Begin Patch")):
            paths += patched_paths(patch)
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
