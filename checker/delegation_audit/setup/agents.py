"""Putting the guard in an agent's settings, for a project or for the user, and taking it out."""

import copy
import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress

from delegation_audit.actions.approve import custody
from delegation_audit.actions.people.committing import git_add, with_links
from delegation_audit.errors import CannotCheck
from delegation_audit.guard.agents import agent_named
from delegation_audit.guard.call import is_within
from delegation_audit.journal.records.documents import Json
from delegation_audit.setup import agent_entries, agent_files, codex_trust
from delegation_audit.setup.agent_entries import PROGRAM
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import folder_lock

ON_PATH = f"put {PROGRAM} on the PATH that the agent starts with"


def install(repo: Repo, name: str) -> Iterator[str]:
    """Adds the guard to the project's settings for an agent, and yields the lines to print."""
    agent = agent_named(name)
    yield from add_to_project(repo, name)
    yield f"so that delegates' worktrees and other clones have it, {how_to_commit(repo, agent.settings)}"
    if agent.to_trust:
        yield f"{agent.title} runs it only once you {agent.to_trust}"
    yield f"{agent.title} skips a project's hooks {agent.gap}: `{user_command(name)}` covers that"
    yield from _warnings(repo)


def add_to_project(repo: Repo, name: str) -> Iterator[str]:
    settings = agent_named(name).settings
    with folder_lock(repo.top):
        yield from _add(name, f"{repo.top}/{settings}", settings)


def is_in_project(repo: Repo, name: str) -> bool:
    settings = agent_files.read_loosely(f"{repo.top}/{agent_named(name).settings}")
    return not agent_entries.missing_events(name, settings) and not agent_entries.has_outdated(name, settings)


def install_for_user(repo: Repo | None, name: str) -> Iterator[str]:
    """Adds the guard to the user's own settings. `repo`, if any, is only asked which keys are people's."""
    agent = agent_named(name)
    with folder_lock(os.path.expanduser("~")):
        yield from _add(name, agent.user_path, agent.user_path)
        if name == "codex":
            yield from _trust_in_codex()
    yield f"{agent.title} runs it in every folder. It denies nothing in a repository with no plan and no approvers"
    yield from _warnings(repo)


def uninstall(repo: Repo, name: str) -> Iterator[str]:
    agent = agent_named(name)
    with folder_lock(repo.top):
        yield from _remove(name, f"{repo.top}/{agent.settings}", agent.settings)


def uninstall_for_user(name: str) -> Iterator[str]:
    agent = agent_named(name)
    with folder_lock(os.path.expanduser("~")):
        before = agent_files.read_loosely(agent.user_path)
        yield from _remove(name, agent.user_path, agent.user_path)
        if name == "codex":
            codex_trust.distrust(before)


def user_command(name: str) -> str:
    return f"delegation-audit install --agent {name} --user"


def how_to_commit(repo: Repo, settings: str) -> str:
    """The advice on committing a settings file.

    Git adds no path that goes through a link, so the file is named where it really is, and so is each link.
    """
    real = os.path.realpath(f"{repo.top}/{settings}")
    if not is_within(real, repo.top):
        return f"keep {settings} in the repository: it leads to {real}, which git cannot commit"
    paths = with_links(repo, settings)
    return f"commit that file: `{shlex.join([*git_add(repo, paths), *paths])}`"


def _add(name: str, path: str, shown: str) -> Iterator[str]:
    """Merges our entries into a settings file. If the file cannot be changed, they are printed for the user to add."""
    try:
        text, settings = agent_files.read_to_change(path)
    except CannotCheck:
        entries: Json = {}
        agent_entries.add(name, entries)
        yield from json.dumps(entries, indent=2).split("\n")
        raise
    before = copy.deepcopy(settings)
    agent_entries.add(name, settings)
    if settings == before:
        yield f"the guard is already in {shown}"
        return
    agent_files.write_settings(path, text, settings)
    yield f"updated the guard in {shown}" if agent_entries.has_outdated(name, before) else f"added the guard to {shown}"


def _trust_in_codex() -> Iterator[str]:
    path = codex_trust.user_hooks_path()
    settings = agent_files.read_loosely(path)
    codex_trust.trust(settings)
    if codex_trust.is_trusted(path, settings):
        yield f"the guard's own entries, and no others, are marked as trusted in {codex_trust.config_path()}"
    else:
        yield "your own entries for the guard run only once you trust them in Codex, with /hooks"


def _remove(name: str, path: str, shown: str) -> Iterator[str]:
    text, settings = agent_files.read_to_change(path)
    before = copy.deepcopy(settings)
    agent_entries.remove(name, settings)
    missing = agent_entries.missing_events(name, settings)
    if mixed := [event for event in agent_named(name).events if event not in missing]:
        yield f"left your own command at {', '.join(mixed)} in {shown}: take the guard out of it by hand"
    if settings == before:
        if not mixed:
            yield f"the guard is not in {shown}"
        return
    if settings or os.path.islink(path):
        agent_files.write_settings(path, text, settings)
    else:
        os.unlink(path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(path))
    yield f"removed the guard from {shown}"
    if name == "codex" and codex_trust.moves_others(before, settings):
        yield "Codex knows a hook by its position, so trust those that followed the guard again, with /hooks"


def _warnings(repo: Repo | None) -> Iterator[str]:
    if not shutil.which(PROGRAM):
        yield f"it will not run until you {ON_PATH}"
    if repo and repo.has_work_tree:
        try:
            yield from (f"warning: {key}" for key in custody.usable_keys(repo, choice.on_disk(repo.top)))
        except CannotCheck as error:
            yield f"warning: people's keys were not looked for: {error}"
