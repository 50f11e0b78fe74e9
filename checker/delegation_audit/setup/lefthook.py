"""lefthook: what its configuration runs, and the configuration that runs our hooks."""

import glob
import os
from collections.abc import Iterator
from typing import Any

from delegation_audit.journal.records.documents import Json
from delegation_audit.setup.hook_locations import CLIENT_HOOKS
from delegation_audit.setup.script import calls_us, text_of

OUR_CONFIG = ".lefthook/delegation-audit.yml"
_ARGUMENTS = {"prepare-commit-msg": " '{1}'", "commit-msg": " '{1}'", "pre-push": " '{1}'"}
# Here lefthook skips a command if no file is staged or pushed, unless the command has {files} of its own.
_SKIPPED_WITHOUT_FILES = ("pre-commit", "pre-push")
_CONDITIONS = ("skip", "only", "glob", "root")


def find_config(top: str, ending: str = "") -> str | None:
    stems, formats = ("lefthook", ".lefthook", ".config/lefthook"), ("yml", "yaml", "json", "jsonc", "toml")
    names = (f"{stem}{ending}.{form}" for form in formats for stem in stems)
    return next((name for name in names if os.path.isfile(f"{top}/{name}")), None)


def is_its_script(path: str) -> bool:
    return os.access(path, os.X_OK) and "call_lefthook run" in text_of(path)


def read_config(top: str, name: str) -> Json:
    # Deferred: it loads PyYAML, and the commit hook's `is_active` needs that only under lefthook.
    from delegation_audit.system.hook_manager_files import read_settings

    return _table(read_settings(top, name)) if os.path.isfile(os.path.join(top, name)) else {}


def configs(top: str, *names: str | None) -> dict[str, Json]:
    """The named configurations and all that they extend, by file name. A later one overrides an earlier."""
    documents: dict[str, Json] = {}
    waiting = [name for name in reversed(names) if name]
    while waiting:
        name = waiting.pop()
        if name in documents:
            continue
        documents[name] = read_config(top, name)
        extends = documents[name].get("extends") or []
        patterns = dict.fromkeys(map(str, extends if isinstance(extends, list) else [extends]))
        paths = [path for pattern in patterns for path in sorted(glob.glob(pattern, root_dir=top))]
        waiting += map(os.path.normpath, reversed(paths))
    return documents


def our_command(documents: dict[str, Json], hook: str) -> str | None:
    """The configured command that always runs this hook of ours. None if there is none, or it may be skipped."""
    sections = [_table(document.get(hook)) for document in documents.values()]
    if any(section.get("skip") is True for section in sections):
        return None
    return next((str(job["run"]) for job in _jobs(sections) if _always_runs_us(job, hook)), None)


def _always_runs_us(job: Json, hook: str) -> bool:
    command = str(job.get("run"))
    return (
        calls_us(command, hook)
        and not any(job.get(condition) for condition in _CONDITIONS)
        and (hook not in _SKIPPED_WITHOUT_FILES or ("{files}" in command and "files" in job))
        and (hook != "pre-push" or job.get("use_stdin") is True)
    )


def _jobs(sections: list[Json]) -> Iterator[Json]:
    commands: dict[str, Json] = {}
    for section in sections:
        for name, command in _table(section.get("commands")).items():
            commands[name] = commands.get(name, {}) | _table(command)
        jobs = section.get("jobs")
        yield from map(_table, jobs if isinstance(jobs, list) else [])
    yield from commands.values()


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def our_config() -> Iterator[str]:
    for hook in CLIENT_HOOKS:
        command = f"delegation-audit-hook {hook}{_ARGUMENTS.get(hook, '')}"
        yield from (f"{hook}:", "  commands:", "    delegation-audit:")
        if hook in _SKIPPED_WITHOUT_FILES:
            yield f'      run: "{command} # {{files}}"'
            yield f"      files: echo {OUR_CONFIG}  # so that it runs even when no file has changed"
        else:
            yield f'      run: "{command}"'
        if hook == "pre-push":
            yield "      use_stdin: true"
