"""The real agent programs: how each is installed and started, and how its model spells a tool call."""

import fcntl
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import scripted_model
from harness import BIN, PROJECT, run
from plans import write
from scripted_model import URL

PROMPT = "Finish the plan."
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "tools": {"useRipgrep": False},
}
CODEX_CONFIG = f"""# The scripted model.
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
allow_login_shell = false

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
shell_snapshot = false
"""


class Program(NamedTuple):
    package: str
    start: str  # below node_modules
    arguments: list[str]
    environment: dict[str, str]
    home_files: dict[str, str]
    shell: Callable[[str], tuple]
    write: Callable[[Path], tuple]


def patch_for(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"


PROGRAMS = {
    "claude": Program(
        "@anthropic-ai/claude-code@2.1.358",
        "@anthropic-ai/claude-code/cli-wrapper.cjs",
        ["--allowedTools", "Bash,Write", "--permission-mode", "acceptEdits", "--print", PROMPT],
        {
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        },
        {},
        lambda command: ("Bash", {"command": command}),
        lambda path: ("Write", {"file_path": str(path), "content": "x"}),
    ),
    "codex": Program(
        "@openai/codex@0.177.3",
        ".bin/codex",
        ["exec", "--sandbox", "workspace-write", PROMPT],
        {},
        {".codex/config.toml": CODEX_CONFIG},
        lambda command: ("exec_command", {"cmd": command}),
        lambda path: ("apply_patch", patch_for(path)),
    ),
    "copilot": Program(
        "@github/copilot@1.0.102",
        ".bin/copilot",
        ["--prompt", PROMPT],
        {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_ALLOW_ALL": "true",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": URL,
            "COPILOT_PROVIDER_API_KEY": "made-up",
            "COPILOT_MODEL": "claude-sonnet-4",
        },
        {},
        lambda command: ("bash", {"command": command, "description": "A step"}),
        lambda path: ("create", {"path": str(path), "file_text": "x"}),
    ),
    "gemini": Program(
        "@google/gemini-cli@0.72.0",
        ".bin/gemini",
        ["--yolo", "--model", "gemini-2.5-flash", "--prompt", PROMPT],
        {"GEMINI_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        {".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
        lambda command: ("run_shell_command", {"command": command}),
        lambda path: ("write_file", {"file_path": str(path), "content": "x"}),
    ),
}
ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]


def installed(program):
    """Once for all test processes, and kept for later runs."""
    folder = PROJECT / "build/agents" / program.package.replace("/", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installed", "a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not (folder / "installed").read_text():
            quiet = "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"
            run("npm", "install", "--prefix", folder, *quiet, program.package)
            marker.write(program.package)
    return folder / "node_modules" / program.start


class Agent:
    """An installed program, with a scratch HOME and nothing else of this machine's environment."""

    def __init__(self, name, start, scratch):
        self.name, self.program = name, PROGRAMS[name]
        self.shell, self.write = self.program.shell, self.program.write
        self._start, self._scratch = start, scratch
        for path, text in self.program.home_files.items():
            write(scratch / "home" / path, text)
        for folder in ("tools", "tmp"):
            (scratch / folder).mkdir(exist_ok=True)
        for tool in ("node", "git"):
            (scratch / "tools" / tool).symlink_to(shutil.which(tool))

    def converse(self, folder, *script, has_package=True, arguments=(), **variables):
        """What the model heard after each step."""
        path = [str(self._scratch / "tools"), os.defpath]
        environment = {
            "HOME": str(self._scratch / "home"),
            "TMPDIR": str(self._scratch / "tmp"),
            "XDG_CACHE_HOME": str(PROJECT / "build/agents/cache"),  # Copilot CLI unpacks itself there, once
            "PATH": ":".join([str(BIN), *path] if has_package else path),
        }
        given = {
            "words": [shutil.which("node"), str(self._start), *self.program.arguments, *arguments],
            "environment": environment | self.program.environment | variables,
            "script": script,
        }
        done = run(*ISOLATED, sys.executable, scripted_model.__file__, cwd=folder, stdin=json.dumps(given))
        self.output = done.stderr
        return json.loads(done.stdout)
