"""Each agent's events, tools and settings files, and its payload read as a call."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.call import AFTER, BEFORE, STOP, Call

_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$"


class Agent(NamedTuple):
    title: str
    settings: str  # the project's file that `install` merges into
    switches: tuple[str, ...]  # other files that can turn its hooks off
    events: Mapping[str, str]  # the moment of each
    shell: str  # the tool that runs a command
    files: Mapping[str, str]  # the tools that write a file, each with the field that names it
    patch: str = ""  # the tool that applies a patch
    to_trust: str = ""  # what each user has to do before it runs a project's hooks

    @property
    def tools(self) -> list[str]:
        return list(filter(None, [self.shell, *self.files, self.patch]))


AGENTS = {
    "claude": Agent(
        "Claude Code",
        ".claude/settings.json",
        (".claude/settings.local.json",),
        {"PreToolUse": BEFORE, "PostToolUse": AFTER, "PostToolUseFailure": AFTER, "Stop": STOP, "SubagentStop": STOP},
        "Bash",
        {"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"},
    ),
    "codex": Agent(
        "Codex",
        ".codex/hooks.json",
        (".codex/config.toml",),
        {"PreToolUse": BEFORE, "PostToolUse": AFTER, "Stop": STOP},
        "Bash",
        {},
        patch="apply_patch",
        to_trust="trust the project, and these hooks with /hooks",
    ),
    "gemini": Agent(
        "Gemini CLI",
        ".gemini/settings.json",
        (),
        {"BeforeTool": BEFORE, "AfterTool": AFTER, "AfterAgent": STOP},
        "run_shell_command",
        {"write_file": "file_path", "replace": "file_path"},
        to_trust="trust the folder",
    ),
}


def agent_named(name: str) -> Agent:
    if name not in AGENTS:
        raise CannotCheck(f"--agent takes one of {', '.join(AGENTS)}, not {name}")
    return AGENTS[name]


def read_call(agent: Agent, data: bytes) -> Call | None:
    """None for an event that is not the guard's."""
    try:
        payload = json.loads(data.decode(errors="surrogateescape"))
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise CannotCheck("the tool call on standard input is not a JSON object")
    moment = agent.events.get(_text(payload, "hook_event_name"))
    if moment is None:
        return None
    tool, given = _text(payload, "tool_name"), payload.get("tool_input")
    cwd, session = os.path.abspath(_text(payload, "cwd")), _text(payload, "session_id")[:100]
    call = Call(moment, cwd, session, sent_back=payload.get("stop_hook_active") is True)
    if tool == agent.shell:
        return call._replace(command=_text(given, "command"), cwd=os.path.join(cwd, _text(given, "dir_path")))
    if tool and tool == agent.patch:
        return call._replace(paths=patched_paths(_text(given, "command")))
    path = _text(given, agent.files[tool]) if tool in agent.files else ""
    return call._replace(paths=(os.path.expanduser(path),) if path else ())


def patched_paths(patch: str) -> tuple[str, ...]:
    """Of Codex's patch format, in which each line of a file's content starts with +, - or a space."""
    return tuple(path.strip() for path in re.findall(_PATCHED, patch))


def _text(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value.partition("\0")[0] if isinstance(value, str) else ""
