"""DWP's skill: whether it is installed, and what `init` and `doctor` say of it in a clone that has no plan."""

import glob
import os

from delegation_audit.actions.check.no_plans import HOW_TO_INSTALL, WHERE_FROM, has_checkpoints
from delegation_audit.guard.agents import AGENTS
from delegation_audit.store.plans.find import Checkout
from delegation_audit.system.git.repo import Repo

_SKILL = "skills/deepworkplan/SKILL.md"


def introduction(repo: Repo, checkout: Checkout) -> list[str]:
    """The lines that say where plans come from, and how to get the first. Empty once there is a plan."""
    if checkout.places or checkout.sparse or has_checkpoints(repo):
        return []
    if folder := _find(repo.top):
        how = f'DWP is in {folder}. To start a plan, tell your agent: "Create a Deep Work Plan to ..."'
    else:
        how = f"DWP is in none of its usual folders. If agents work in this clone, {HOW_TO_INSTALL}"
    return [f"no plans yet: {WHERE_FROM}", how]


def _find(top: str) -> str | None:
    """The skill's folder, the project's before the user's.

    Installers put it in .agents, or in an agent's own folder such as .claude, which a variable may have moved.
    """
    home = os.path.expanduser("~")
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    patterns = [f"{glob.escape(top)}/.*", f"{glob.escape(home)}/.*", f"{glob.escape(config)}/*"]
    patterns += [glob.escape(agent.user_folder.path) for agent in AGENTS.values()]
    for pattern in patterns:
        if files := list(filter(os.path.isfile, glob.glob(f"{pattern}/{_SKILL}"))):
            return os.path.dirname(min(files)).removeprefix(f"{top}/")
    return None
