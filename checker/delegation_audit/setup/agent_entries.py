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
_FIRST_COMMANDS_FAULT = {
    "claude": "Copilot CLI also runs it, and denies every call where the program is missing",
    "copilot": "Copilot CLI denies every call where the program is missing",
    "gemini": "Gemini CLI denies every call where the program is broken",
}


def command_for(name: str) -> str:
    """The shell command of an agent's entry. It finds the program by PATH, since the file is shared."""
    if name not in _AFTER_FAILURE:
        return _plain_command(name)
    guard = f"{PROGRAM} agent --agent {name} && exit; test $? = 2 && exit 2"
    return f"sh -c 'if command -v {PROGRAM} >/dev/null; then {guard}; else {_MISSING}; fi; {_AFTER_FAILURE[name]}'"


def _plain_command(name: str) -> str:
    """The command that passes on the program's exit code. Release 0.1.0 wrote this one for every agent."""
    return f"sh -c 'command -v {PROGRAM} >/dev/null || {{ {_MISSING}; exit 1; }}; exec {PROGRAM} agent --agent {name}'"


def _entry(name: str, event: str, hook: Json) -> Json:
    """The entry that runs a hook at one event."""
    agent = AGENTS[name]
    matcher = {"matcher": agent.matcher} if agent.matcher and agent.events[event] == BEFORE else {}
    return {**matcher, **hook} if name in VERSIONED else {**matcher, "hooks": [hook]}


def add(name: str, settings: Json) -> None:
    """Adds the entries that are missing, and brings those of an earlier release up to date where they stand."""
    if name in VERSIONED:
        settings.setdefault("version", 1)
    for event in AGENTS[name].events:
        for hook in hooks_at(settings, event):
            if _has_first_command(name, hook):
                hook["command"] = command_for(name)
    for event, entry in _narrow_entries(name, settings):
        ours = [hook for hook in _hooks_in(entry) if is_only_ours(hook)]
        if ours == _hooks_in(entry):
            del entry["matcher"]
        else:  # the user's hooks keep their matcher
            entry["hooks"] = [hook for hook in entry["hooks"] if hook not in ours]
            settings["hooks"][event].append(_entry(name, event, ours[0]))
    for event in missing_events(name, settings):
        hook = {"type": "command", "command": command_for(name)}
        settings.setdefault("hooks", {}).setdefault(event, []).append(_entry(name, event, hook))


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
    return why_outdated(name, settings) is not None


def why_outdated(name: str, settings: Any) -> str | None:
    """What is wrong with the entries that an earlier release wrote. None if there are no such entries."""
    if any(_has_first_command(name, hook) for event in AGENTS[name].events for hook in hooks_at(settings, event)):
        return _FIRST_COMMANDS_FAULT[name]
    if _narrow_entries(name, settings):
        return "the guard sees only the tools that it lists, and others can run a command or write a file too"
    return None


def _narrow_entries(name: str, settings: Any) -> list[tuple[str, Json]]:
    """The entries that run the guard for only some tools where it is to see all, each with its event."""
    if AGENTS[name].matcher:
        return []
    return [
        (event, entry)
        for event in AGENTS[name].events
        for entry in listed(settings, "hooks", event)
        if field(entry, "matcher") not in (None, "", "*", ".*") and any(map(is_only_ours, _hooks_in(entry)))
    ]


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


def _has_first_command(name: str, hook: Any) -> bool:
    return name in _AFTER_FAILURE and field(hook, "command") == _plain_command(name)
