"""The guard in an agent's project settings: putting it there, taking it out, and whether it would run."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from delegation_audit.errors import CannotCheck
from delegation_audit.git.repo import Repo
from delegation_audit.guard.agents import AGENTS, Agent, agent_named
from delegation_audit.guard.call import BEFORE
from delegation_audit.host.writing import replace_file
from delegation_audit.records.documents import Json
from delegation_audit.records.files import Place, read
from delegation_audit.setup.active import Line
from delegation_audit.setup.script import calls_us, text_of

_PROGRAM = "delegation-audit-hook"
_SECTION = "Guard"
_ON_PATH = f"put {_PROGRAM} on the PATH that the agent starts with"
_STRING_OR_COMMENT = r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*[\s\S]*?\*/'


def command_for(name: str) -> str:
    """By PATH, as the file is shared. Gemini CLI takes a shell's 127 for a denial, so a missing program gives 1."""
    missing = f"echo {_PROGRAM} is not on PATH, so the guard is off >&2; exit 1"
    return f"sh -c 'command -v {_PROGRAM} >/dev/null || {{ {missing}; }}; exec {_PROGRAM} agent --agent {name}'"


def _groups(name: str) -> dict[str, Json]:
    """Any tool may change a record, so only the hook before a call has a matcher."""
    agent, hooks = AGENTS[name], {"hooks": [{"type": "command", "command": command_for(name)}]}
    matcher = {"matcher": f"^({'|'.join(agent.tools)})$"}
    return {event: matcher | hooks if moment == BEFORE else hooks for event, moment in agent.events.items()}


def install(repo: Repo, name: str) -> Iterator[str]:
    agent = agent_named(name)
    path = f"{repo.top}/{agent.settings}"
    try:
        text, settings = _read(path)
    except CannotCheck:
        yield from json.dumps({"hooks": {event: [one] for event, one in _groups(name).items()}}, indent=2).split("\n")
        raise
    if missing := _missing(agent, settings):
        for event in missing:
            settings.setdefault("hooks", {}).setdefault(event, []).append(_groups(name)[event])
        _write(path, text, settings)
    yield f"{'added the guard to' if missing else 'the guard is already in'} {agent.settings}"
    yield "commit that file, so that delegates' worktrees and other clones have it"
    if agent.to_trust:
        yield f"{agent.title} runs it only once you {agent.to_trust}"
    if not shutil.which(_PROGRAM):
        yield f"it will not run until you {_ON_PATH}"


def uninstall(repo: Repo, name: str) -> Iterator[str]:
    agent = agent_named(name)
    path = f"{repo.top}/{agent.settings}"
    text, settings = _read(path)
    hooks = [(event, hook) for event in settings.get("hooks", {}) for hook in _hooks_at(settings, event)]
    events = list(dict.fromkeys(event for event, hook in hooks if _is_only_ours(hook)))
    mixed = list(dict.fromkeys(event for event, hook in hooks if _is_ours(hook) and not _is_only_ours(hook)))
    if mixed:
        yield f"left your own command at {', '.join(mixed)} in {agent.settings}: take the guard out of it by hand"
    if not events:
        yield from [f"the guard is not in {agent.settings}"] * (not mixed)
        return
    for event in events:
        settings["hooks"][event] = list(_without_ours(settings["hooks"][event]))
        if not settings["hooks"][event]:
            del settings["hooks"][event]
    if not settings["hooks"]:
        del settings["hooks"]
    if settings or os.path.islink(path):
        _write(path, text, settings)
    else:
        os.unlink(path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(path))
    yield f"removed the guard from {agent.settings}"


def _without_ours(groups: list[Any]) -> Iterator[Any]:
    for group in groups:
        if not any(map(_is_only_ours, _listed(group, "hooks"))):
            yield group
        elif others := [hook for hook in group["hooks"] if not _is_only_ours(hook)]:
            yield group | {"hooks": others}


def _field(document: Any, *names: str) -> Any:
    for name in names:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _listed(document: Any, *names: str) -> list[Any]:
    return found if isinstance(found := _field(document, *names), list) else []


def _is_ours(hook: Any) -> bool:
    return calls_us(str(_field(hook, "command")), "agent")


def _is_only_ours(hook: Any) -> bool:
    """A command that also does something else is the user's."""
    command = str(_field(hook, "command"))
    return command in map(command_for, AGENTS) or (_is_ours(hook) and not re.search(r"[;&|\n]", command))


def _hooks_at(settings: Any, event: str) -> list[Any]:
    return [hook for group in _listed(settings, "hooks", event) for hook in _listed(group, "hooks")]


def _runs_at(settings: Any, event: str) -> bool:
    return any(map(_is_ours, _hooks_at(settings, event)))


def _missing(agent: Agent, settings: Any) -> list[str]:
    return [event for event in agent.events if not _runs_at(settings, event)]


def _read(path: str) -> tuple[str, Json]:
    """Refuses a file that could not be written back whole, such as one with comments."""
    if not os.path.exists(path):
        return "", {}
    try:
        if not os.path.isfile(path):
            raise ValueError("it is not a file")
        with open(path, encoding="utf-8-sig", newline="") as file:
            text = file.read()
        settings = json.loads(text.strip() or "{}", object_pairs_hook=_each_key_once, parse_float=_exact)
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        events = {event for agent in AGENTS.values() for event in agent.events}
        if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in events):
            raise ValueError("its hooks are not lists by event")
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise CannotCheck(f"{path} is not plain JSON settings ({error}), so it was left: edit it by hand") from None
    return text, settings


def _each_key_once(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _exact(number: str) -> float:
    if Decimal(repr(float(number))) != Decimal(number):
        raise ValueError("a number would be rounded")
    return float(number)


def _write(path: str, before: str, settings: Json) -> None:
    indent = re.search(r'(?m)^[ \t]+(?=")', before)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    replace_file(path, text.replace("\n", "\r\n" if "\r\n" in before else "\n").encode(errors="backslashreplace"))


def examine(repo: Repo) -> Iterator[Line]:
    found = [name for name, agent in AGENTS.items() if _has_guard(agent, text_of(f"{repo.top}/{agent.settings}"))]
    if not found:
        yield Line(_SECTION, "not installed for any agent; to add it, give `install` the option --agent")
    for name in found:
        agent = AGENTS[name]
        trust = f", once you {agent.to_trust}" * bool(agent.to_trust)
        yield from list(_hazards(repo, name)) or [Line(_SECTION, f"{agent.title} runs it, by {agent.settings}{trust}")]


def _has_guard(agent: Agent, text: str) -> bool:
    return len(_missing(agent, _parsed(agent.settings, text))) < len(agent.events)


def _hazards(repo: Repo, name: str) -> Iterator[Line]:
    agent = AGENTS[name]
    if missing := _missing(agent, _parsed(agent.settings, text_of(f"{repo.top}/{agent.settings}"))):
        fix = f"run `delegation-audit install --agent {name}`"
        yield Line(_SECTION, f"{agent.title} does not run it at {', '.join(missing)}", fix)
    if not shutil.which(_PROGRAM):
        yield Line(_SECTION, f"{_PROGRAM} is not on PATH, so {agent.title} carries on without the guard", _ON_PATH)
    if switch := _turned_off_by(repo, name):
        yield Line(_SECTION, f"{switch} turns it off", "ask a person to take that setting out")
    head = repo.tree(repo.head)
    committed = Place(head, "").follow(agent.settings)
    if not (committed and _has_guard(agent, read(head, committed.entry).decode(errors="replace"))):
        text = f"HEAD's {agent.settings} lacks it, so delegates' worktrees and other clones do too"
        yield Line(_SECTION, text, "commit that file")


def _turned_off_by(repo: Repo, name: str) -> str | None:
    """The nearest file that says on or off decides."""
    agent = AGENTS[name]
    for path in (
        f"{top}/{one}" for top in (repo.top, os.path.expanduser("~")) for one in (*agent.switches, agent.settings)
    ):
        settings = _parsed(path, text_of(path))
        if isinstance(off := _field(settings, "disableAllHooks"), bool):
            return path if off else None
        if command_for(name) in _listed(settings, "hooksConfig", "disabled"):
            return path
        for switch in (("hooksConfig", "enabled"), ("features", "hooks"), ("features", "codex_hooks")):
            if isinstance(on := _field(settings, *switch), bool):
                return None if on else path
    return None


def _parsed(path: str, text: str) -> Any:
    """Only to look at, so comments are dropped."""
    with suppress(ValueError, RecursionError):
        plain = text.removeprefix("\ufeff")
        return tomllib.loads(plain) if path.endswith(".toml") else json.loads(re.sub(_STRING_OR_COMMENT, r"\1", plain))
    return None
