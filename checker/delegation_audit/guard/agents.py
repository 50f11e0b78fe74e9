"""Each agent's events, tools and settings files."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.call import AFTER, BEFORE, STOP


class UserFolder(NamedTuple):
    """Where an agent keeps the settings that apply in every project."""

    name: str  # in the home folder
    variable: str = ""  # the environment variable that moves the folder
    below_variable: str = ""  # its name in that variable's folder, if it is not that folder itself

    @property
    def path(self) -> str:
        if moved := os.environ.get(self.variable):
            return os.path.abspath(os.path.join(moved, self.below_variable))
        return os.path.join(os.path.expanduser("~"), self.name)


class Agent(NamedTuple):
    """What the guard and `install` need to know about one coding agent."""

    title: str
    settings: str  # the project's file that `install` merges into
    user_folder: UserFolder
    user_settings: str  # in that folder, the file that `install --user` merges into
    events: Mapping[str, str]  # each event's moment: BEFORE, AFTER or STOP
    file_tools: tuple[str, ...] = ()  # the tools that are known to write or remove one file
    patch: str = ""  # the tool that is known to apply a patch
    matcher: str = ""  # the tools before which it runs the guard, if not all
    switches: tuple[str, ...] = ()  # the project's other files that can turn its hooks off
    user_switches: tuple[str, ...] = ()  # the user's files that can do so
    to_trust: str = ""  # what each user has to do before it runs a project's hooks
    gap: str = ""  # when it passes over a project's hooks in silence

    @property
    def user_path(self) -> str:
        return os.path.join(self.user_folder.path, self.user_settings)

    @property
    def user_switch_paths(self) -> list[str]:
        return [os.path.join(self.user_folder.path, name) for name in self.user_switches]


_CLAUDE_EVENTS = {
    "PreToolUse": BEFORE,
    "PostToolUse": AFTER,
    "PostToolUseFailure": AFTER,
    "Stop": STOP,
    "SubagentStop": STOP,
}
AGENTS = {
    "claude": Agent(
        title="Claude Code",
        settings=".claude/settings.json",
        user_folder=UserFolder(".claude", "CLAUDE_CONFIG_DIR"),
        user_settings="settings.json",
        events=_CLAUDE_EVENTS,
        file_tools=("Write", "Edit", "MultiEdit", "NotebookEdit"),
        switches=(".claude/settings.local.json",),
        gap="when it is started in a subfolder",
    ),
    "codex": Agent(
        title="Codex",
        settings=".codex/hooks.json",
        user_folder=UserFolder(".codex", "CODEX_HOME"),
        user_settings="hooks.json",
        events={"PreToolUse": BEFORE, "PostToolUse": AFTER, "Stop": STOP},
        patch="apply_patch",
        # Of its own tools, only these show a hook a command or a write. An entry that changes loses its users' trust.
        matcher="^(Bash|apply_patch)$",
        switches=(".codex/config.toml",),
        user_switches=("config.toml",),
        to_trust="trust the project, and these hooks with /hooks",
        gap="while they are not trusted, and `codex exec` does not ask",
    ),
    # Under these names of events, Copilot CLI also gives its tools the names that Claude Code has for them.
    "copilot": Agent(
        title="Copilot CLI",
        settings=".github/hooks/delegation-audit.json",
        user_folder=UserFolder(".copilot", "COPILOT_HOME"),
        user_settings="hooks/delegation-audit.json",
        events=_CLAUDE_EVENTS,
        file_tools=("Write", "Edit"),
        patch="Edit",
        switches=(".github/copilot/settings.local.json", ".github/copilot/settings.json"),
        user_switches=("settings.json", "config.json"),
        to_trust="trust the folder",
        gap="in a folder that is not trusted, and `copilot -p` does not ask",
    ),
    "cursor": Agent(
        title="Cursor",
        settings=".cursor/hooks.json",
        user_folder=UserFolder(".cursor"),
        user_settings="hooks.json",
        events={
            "preToolUse": BEFORE,
            "postToolUse": AFTER,
            "postToolUseFailure": AFTER,
            "stop": STOP,
            "subagentStop": STOP,
        },
        file_tools=("Write", "Delete"),
        to_trust="trust the workspace",
        gap="when a subfolder is opened as the workspace",
    ),
    "gemini": Agent(
        title="Gemini CLI",
        settings=".gemini/settings.json",
        user_folder=UserFolder(".gemini", "GEMINI_CLI_HOME", ".gemini"),
        user_settings="settings.json",
        events={"BeforeTool": BEFORE, "AfterTool": AFTER, "AfterAgent": STOP},
        file_tools=("write_file", "replace"),
        to_trust="trust the folder",
        gap="when it is started in a subfolder",
    ),
}
# The files of a project that hold the guard or can turn it off.
PROJECT_SETTINGS = tuple(name for agent in AGENTS.values() for name in (agent.settings, *agent.switches))


def agent_named(name: str) -> Agent:
    if name not in AGENTS:
        raise CannotCheck(f"--agent takes one of {', '.join(AGENTS)}, not {name}")
    return AGENTS[name]
