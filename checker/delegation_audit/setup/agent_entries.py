"""The guard's entries in an agent's settings: what they are, and adding them to a document or taking them out."""

import re
from collections.abc import Iterator
from typing import Any

from delegation_audit.guard.agents import AGENTS
from delegation_audit.guard.call import BEFORE
from delegation_audit.journal.records.documents import Json
from delegation_audit.setup.agent_files import field, listed
from delegation_audit.setup.script import calls_us

PROGRAM = "delegation-audit-hook"
VERSIONED = ("copilot", "cursor")  # their files have a version, and list hooks without groups
_MISSING = f"echo {PROGRAM} is not on PATH, so the guard is off >&2"
# How the command ends when the program is missing or broken, for the agents that could take that for a denial.
# Gemini CLI does so for a code above 1. Copilot CLI does for any but 0, and it also runs Claude Code's entries.
_AFTER_FAILURE = {"claude": 'test -n "$COPILOT_CLI"', "copilot": "true", "gemini": "false"}


def command_for(name: str) -> str:
    """The shell command of an agent's entry. It finds the program by PATH, since the file is shared."""
    if name not in _AFTER_FAILURE:
        return _plain_command(name)
    guard = f"{PROGRAM} agent --agent {name} && exit; test $? = 2 && exit 2"
    return f"sh -c 'if command -v {PROGRAM} >/dev/null; then {guard}; else {_MISSING}; fi; {_AFTER_FAILURE[name]}'"


def _plain_command(name: str) -> str:
    """The command that passes on the program's exit code. Release 0.1.0 wrote this one for every agent."""
    return f"sh -c 'command -v {PROGRAM} >/dev/null || {{ {_MISSING}; exit 1; }}; exec {PROGRAM} agent --agent {name}'"


def _matcher(name: str) -> str:
    """The pattern of the tools to guard.

    Cursor also loads Claude Code's entry, so that lists Cursor's tools too, by the bare names that it can translate.
    """
    if name == "claude":
        return "|".join(dict.fromkeys([*AGENTS["claude"].tools, *AGENTS["cursor"].tools]))
    return "|".join(AGENTS[name].tools) if name == "copilot" else _anchored_matcher(name)


def _anchored_matcher(name: str) -> str:
    return f"^({'|'.join(AGENTS[name].tools)})$"


def _entry(name: str, event: str) -> Json:
    """The entry for one event. Any tool may change a record, so only the hook before a call has a matcher."""
    hook = {"type": "command", "command": command_for(name)}
    matcher = {"matcher": _matcher(name)} if AGENTS[name].events[event] == BEFORE else {}
    return {**matcher, **hook} if name in VERSIONED else {**matcher, "hooks": [hook]}


def add(name: str, settings: Json) -> None:
    """Adds the entries that are missing, and brings those of an earlier release up to date where they stand."""
    if name in VERSIONED:
        settings.setdefault("version", 1)
    for event in AGENTS[name].events:
        for entry in listed(settings, "hooks", event):
            for hook in _hooks_in(entry):
                if _is_outdated(name, hook):
                    hook["command"] = command_for(name)
                    if entry.get("matcher") == _anchored_matcher(name) and len(_hooks_in(entry)) == 1:
                        entry["matcher"] = _matcher(name)
    for event in missing_events(name, settings):
        settings.setdefault("hooks", {}).setdefault(event, []).append(_entry(name, event))


def remove(name: str, settings: Json) -> None:
    """Takes our entries out of the settings, but for any whose command also does something else."""
    for event in AGENTS[name].events:
        if any(map(is_only_ours, hooks_at(settings, event))):
            settings["hooks"][event] = list(_without_ours(settings["hooks"][event]))
            if not settings["hooks"][event]:
                del settings["hooks"][event]
            if not settings["hooks"]:
                del settings["hooks"]
                if name in VERSIONED and list(settings) == ["version"]:
                    settings.clear()


def _without_ours(entries: list[Any]) -> Iterator[Any]:
    for entry in entries:
        others = [hook for hook in _hooks_in(entry) if not is_only_ours(hook)]
        if len(others) == len(_hooks_in(entry)):
            yield entry
        elif others:
            yield entry | {"hooks": others}


def missing_events(name: str, settings: Any) -> list[str]:
    return [event for event in AGENTS[name].events if not any(map(is_ours, hooks_at(settings, event)))]


def has_guard(name: str, settings: Any) -> bool:
    return len(missing_events(name, settings)) < len(AGENTS[name].events)


def has_outdated(name: str, settings: Any) -> bool:
    return any(_is_outdated(name, hook) for event in AGENTS[name].events for hook in hooks_at(settings, event))


def hooks_at(settings: Any, event: str) -> list[Any]:
    return [hook for entry in listed(settings, "hooks", event) for hook in _hooks_in(entry)]


def _hooks_in(entry: Any) -> list[Any]:
    """The hooks in an entry, which is either a group of hooks or a single hook."""
    return listed(entry, "hooks") or [entry]


def _command_of(hook: Any) -> str:
    command = field(hook, "command") or field(hook, "bash")
    return command if isinstance(command, str) else ""


def is_ours(hook: Any) -> bool:
    return calls_us(_command_of(hook), "agent")


def is_only_ours(hook: Any) -> bool:
    """Whether a hook runs the guard and nothing else. A command that does more is the user's."""
    if not is_ours(hook):
        return False
    command = _command_of(hook)
    return command in [*map(command_for, AGENTS), *map(_plain_command, AGENTS)] or not re.search(r"[;&|\n]", command)


def _is_outdated(name: str, hook: Any) -> bool:
    return name in _AFTER_FAILURE and field(hook, "command") == _plain_command(name)
