"""What `doctor` says of the guard: for which agents it is installed, and whether they would run it."""

import os
import shutil
from collections.abc import Iterator
from typing import Any

from delegation_audit.guard.agents import AGENTS
from delegation_audit.journal.records.files import FILE, Place, read
from delegation_audit.setup import agent_entries, codex_trust
from delegation_audit.setup.active import DoctorLine
from delegation_audit.setup.agent_entries import PROGRAM, has_guard, has_outdated
from delegation_audit.setup.agent_files import MOST_BYTES, field, listed, parse_loosely, read_loosely, read_text
from delegation_audit.setup.agents import ON_PATH, how_to_commit, user_command
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import list_worktrees

_SECTION = "Guard"


def examine(repo: Repo) -> Iterator[DoctorLine]:
    lines = [line for name in AGENTS for line in _of_agent(repo, name)]
    yield from lines or [
        DoctorLine(_SECTION, "not installed for any agent; to add it, give `install` the option --agent")
    ]


def _of_agent(repo: Repo, name: str) -> Iterator[DoctorLine]:
    agent = AGENTS[name]
    project_path = f"{repo.top}/{agent.settings}"
    yield from _unreadable(project_path, agent.user_path)
    project, user = read_loosely(project_path), read_loosely(agent.user_path)
    in_project, for_user = has_guard(name, project), has_guard(name, user)
    if not in_project and not for_user:
        return
    hazards = list(_in_every_place(repo, name))
    if in_project:
        hazards += _of_entries(name, project, agent.settings, f"delegation-audit install --agent {name}")
        hazards += _uncommitted(repo, name, project)
    if for_user:
        hazards += _of_entries(name, user, agent.user_path, user_command(name))
        if name == "codex" and not codex_trust.is_trusted(codex_trust.user_hooks_path(), user):
            text = f"Codex does not trust the guard in {agent.user_path}, and `codex exec` skips it in silence"
            hazards.append(DoctorLine(_SECTION, text, f"run `{user_command(name)}`, or trust it in Codex with /hooks"))
    if hazards:
        yield from hazards
    elif for_user:
        yield DoctorLine(_SECTION, f"{agent.title} runs it in every folder, by {agent.user_path}")
    else:
        trust = f", once you {agent.to_trust}" if agent.to_trust else ""
        yield DoctorLine(_SECTION, f"{agent.title} runs it, by {agent.settings}{trust}")
    if not for_user and not (name == "codex" and _codex_trusts_project(repo)):
        yield _gap(name)


def _gap(name: str) -> DoctorLine:
    """Says when an agent skips a project's hooks. That is a hazard only if the user has the agent's folder."""
    agent, fix = AGENTS[name], f"run `{user_command(name)}`"
    text = f"{agent.title} skips a project's hooks {agent.gap}"
    if os.path.isdir(agent.user_folder.path):
        return DoctorLine(_SECTION, text, fix)
    return DoctorLine(_SECTION, f"{text}; if you use it, {fix}")


def _codex_trusts_project(repo: Repo) -> bool:
    """Whether Codex trusts the project and its entries. In a linked worktree, it goes by the main checkout."""
    top = next((worktree.path for worktree in list_worktrees(repo) if not worktree.linked), repo.top)
    path = f"{top}/{AGENTS['codex'].settings}"
    settings = read_loosely(path)
    return (
        has_guard("codex", settings) and codex_trust.is_project_trusted(top) and codex_trust.is_trusted(path, settings)
    )


def _unreadable(*paths: str) -> Iterator[DoctorLine]:
    """Lines for the settings files that cannot be read. An agent loads no hook from a file that it cannot parse."""
    for path in paths:
        try:
            text = read_text(path)
        except (ValueError, OSError) as error:
            yield DoctorLine(_SECTION, f"{path} was not read: {error}")
            continue
        if PROGRAM in text and parse_loosely(path, text) is None:
            yield DoctorLine(
                _SECTION, f"{path} names the guard, and is not valid JSON", "ask a person to mend that file"
            )


def _in_every_place(repo: Repo, name: str) -> Iterator[DoctorLine]:
    """The hazards that stop the guard wherever it is installed: a missing program, or hooks that are turned off."""
    if not shutil.which(PROGRAM):
        yield DoctorLine(
            _SECTION, f"{PROGRAM} is not on PATH, so {AGENTS[name].title} carries on without the guard", ON_PATH
        )
    if switch := _turned_off_by(repo, name):
        yield DoctorLine(_SECTION, f"{switch} turns it off", "ask a person to take that setting out")


def _of_entries(name: str, settings: Any, shown: str, command: str) -> Iterator[DoctorLine]:
    if missing := agent_entries.missing_events(name, settings):
        yield DoctorLine(_SECTION, f"{AGENTS[name].title} does not run it at {', '.join(missing)}", f"run `{command}`")
    if fault := agent_entries.why_outdated(name, settings):
        yield DoctorLine(_SECTION, f"the entry in {shown} is out of date: {fault}", f"run `{command}`")


def _uncommitted(repo: Repo, name: str, on_disk: Any) -> Iterator[DoctorLine]:
    path, head, committed = AGENTS[name].settings, repo.tree(repo.head), None
    file = Place(head, "").follow(path)
    if file and file.entry.kind == FILE and head.size(file.entry) <= MOST_BYTES:
        committed = parse_loosely(path, read(head, file.entry).decode(errors="replace"))
    if not has_guard(name, committed):
        text = f"HEAD's {path} lacks it, so delegates' worktrees and other clones do too"
        yield DoctorLine(_SECTION, text, how_to_commit(repo, path))
    elif has_outdated(name, committed) and not has_outdated(name, on_disk):
        yield DoctorLine(_SECTION, f"HEAD's {path} has an earlier release's entry", how_to_commit(repo, path))


def _turned_off_by(repo: Repo, name: str) -> str | None:
    """The settings file that turns the agent's hooks off, if any. The nearest that says on or off decides."""
    agent = AGENTS[name]
    project = [f"{repo.top}/{path}" for path in (*agent.switches, agent.settings)]
    for path in (*project, *agent.user_switch_paths, agent.user_path):
        settings = read_loosely(path)
        if isinstance(off := field(settings, "disableAllHooks"), bool):
            return path if off else None
        if any(agent_entries.is_ours({"command": command}) for command in listed(settings, "hooksConfig", "disabled")):
            return path
        for switch in (("hooksConfig", "enabled"), ("features", "hooks"), ("features", "codex_hooks")):
            if isinstance(on := field(settings, *switch), bool):
                return None if on else path
    return None
