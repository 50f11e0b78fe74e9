"""Which of our hooks git would really run: by our script, by a hook manager, or by git's config."""

import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.setup import lefthook, manual_setup, pre_commit
from delegation_audit.setup.hook_locations import CLIENT_HOOKS, hooks_folder, husky_folder, server_layout
from delegation_audit.setup.pre_commit import LEGACY, Runner, runner_in, runner_of
from delegation_audit.setup.script import KEPT, calls_us, needs_path, read_script, text_of
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.pre_commit_config import read_framework

_HOOK_IDS = {
    "pre-commit": "delegation-audit",
    "pre-merge-commit": "delegation-audit",
    "prepare-commit-msg": "delegation-audit-trailer",
    "commit-msg": "delegation-audit-trailer",
    "pre-push": "delegation-audit-push",
}
_OPTIONAL = "commit-msg"
_INSTALL = "run `delegation-audit install`"
_UNKNOWN_SUBCOMMAND = 129


class DoctorLine(NamedTuple):
    """One line of what `doctor` prints."""

    section: str
    text: str
    fix: str | None = None  # only a hazard has one


class _Installation(NamedTuple):
    """One way in which a hook has been set up, whether or not it works."""

    runs: bool
    text: str
    fix: str | None = None


def client_hooks(repo: Repo) -> dict[str, DoctorLine]:
    """The line for each hook of a clone, keyed by the hook's name.

    If the hooks will be turned off or miss a worktree, one more line says so, under the key "lasting".
    """
    folder = hooks_folder(repo)
    ways = {hook: _best(repo, folder, hook) for hook in CLIENT_HOOKS}
    lines = {hook: DoctorLine("Hooks", f"{hook}: {way.text}", way.fix) for hook, way in ways.items()}
    if ways[_OPTIONAL].text.startswith("not active"):
        lines[_OPTIONAL] = DoctorLine(
            "Hooks", f"{_OPTIONAL}: not active, and optional; to add it, {ways[_OPTIONAL].fix}"
        )
    if any(way.runs for way in ways.values()) and (hazard := _lasting(repo)):
        lines["lasting"] = hazard
    return lines


def is_active(repo: Repo, hook: str) -> bool:
    """Whether git would run this hook of ours. Any failure to tell gives False, so that asking never stops a hook."""
    try:
        return any(way.runs for way in _ways(repo, hooks_folder(repo), hook))
    except Exception:
        return False


def is_set_in_config(repo: Repo, hook: str) -> bool:
    """Whether git's config runs this hook of ours. No hook manager touches that, and every worktree shares it."""
    return any(calls_us(command, hook) for command in _configured_commands(repo, hook))


def server_hook(repo: Repo, hook: str = "pre-receive") -> DoctorLine:
    """The line that says whether a server would run this hook of ours."""
    host, path = server_layout(repo, hook)
    ways = [*_in_script(path, hook, host), *_in_git_config(repo, hook)]
    way = max(
        ways, key=_priority, default=_Installation(False, "not active", "run `delegation-audit install --server`")
    )
    return DoctorLine("Hooks", f"{hook}: {way.text}", way.fix)


def stashes(repo: Repo) -> bool:
    """Whether pre-commit or prek puts unstaged changes away during a commit."""
    script = f"{hooks_folder(repo)}/pre-commit"
    if runner_in(script) or (read_script(script, "pre-commit") and runner_in(script + KEPT)):
        return True
    return any(runner_of(command, "pre-commit") for command in _configured_commands(repo, "pre-commit"))


def _priority(way: _Installation) -> tuple[bool, bool]:
    """The sort key for choosing which installation to show.

    A script that fails ranks highest, since it stops the commit whatever else runs.
    """
    return not way.runs and not way.text.startswith("not active"), way.runs


def _best(repo: Repo, folder: str, hook: str) -> _Installation:
    """The installation of a hook to show or, if there is none, how to make one."""
    if ways := list(_ways(repo, folder, hook)):
        return max(ways, key=_priority)
    framework, wanted = read_framework(repo.top), _HOOK_IDS[hook]
    if not framework.runs(wanted, hook):
        cause = f"; core.hooksPath is {folder}" if repo.config("core.hooksPath") else ""
        return _Installation(False, f"not active{cause}", f"{_INSTALL}, or add the hook {wanted} to {framework.file}")
    name = "prek" if framework.file.endswith(".toml") else "pre-commit"
    fix = f"run `{name} install -t {hook}`, and list the stage under default_install_hook_types"
    return _Installation(False, f"not active; it is configured, but {name} has not installed this stage", fix)


def _ways(repo: Repo, folder: str, hook: str) -> Iterator[_Installation]:
    """Each way in which a hook is set up, with the cheapest to find first."""
    path = f"{folder}/{hook}"
    yield from _in_script(path, hook, "native")
    if os.access(path, os.X_OK):
        if runner := runner_in(path):
            yield from _in_legacy(path, hook)
            yield from _in_framework(repo, runner, hook)
        elif lefthook.is_its_script(path):
            yield from _in_lefthook(repo, hook)
        elif husky_folder(repo.top, folder) == folder:
            yield from _in_call(text_of(f"{os.path.dirname(folder)}/{hook}"), hook, "husky", "HUSKY")
    yield from _in_git_config(repo, hook)


def _in_script(path: str, hook: str, how: str) -> Iterator[_Installation]:
    script, kept = read_script(path, hook), f"{os.path.dirname(path)}/{hook}{KEPT}"
    if script is None:
        if os.access(path, os.X_OK):
            yield from _in_call(text_of(path), hook, "your own script")
    elif not script.can_run:
        yield _Installation(False, "installed, but it or its Python cannot be run", "install the hooks again")
    elif not (runner := runner_in(kept)):
        yield _Installation(True, f"active ({how})")
    elif path.endswith(LEGACY):
        yield _Installation(False, f"it and {runner.name} run each other, so it always fails", _INSTALL)
    else:
        yield _Installation(True, f"active ({how}), but the next `{runner.name} install` will break it", _INSTALL)


def _in_call(text: str, hook: str, through: str, switch: str | None = None) -> Iterator[_Installation]:
    """The installation, if any, in which a user's script or command calls our hook.

    `switch` is the variable that turns its hook manager off.
    """
    if not calls_us(text, hook):
        return
    if switch and os.environ.get(switch) == "0":
        yield _Installation(False, f"not active; {switch}=0 turns it off", f"unset {switch}")
    elif needs_path(text) and not shutil.which("delegation-audit-hook"):
        yield _Installation(
            False, f"{through} runs delegation-audit-hook, which is not on PATH", "add its folder to PATH"
        )
    else:
        yield _Installation(True, f"active (through {through})")


def _in_legacy(path: str, hook: str) -> Iterator[_Installation]:
    for way in _in_script(path + LEGACY, hook, "native"):
        if pre_commit.skips_legacy(path):
            yield _Installation(False, f"not active; prek never runs {hook}{LEGACY}", pre_commit.UPGRADE_PREK)
        else:
            yield way


def _in_framework(repo: Repo, runner: Runner, hook: str) -> Iterator[_Installation]:
    wanted = _HOOK_IDS.get(hook)
    if not wanted or not read_framework(repo.top, runner.config).runs(wanted, hook):
        return
    switches = ["SKIP", "PREK_SKIP"] if runner.name == "prek" else ["SKIP"]
    for switch in switches:
        if wanted in map(str.strip, os.environ.get(switch, "").split(",")):
            yield _Installation(False, f"not active; {switch} names it", f"unset {switch}")
            return
    yield _Installation(True, f"active (through {runner.name})")


def _in_lefthook(repo: Repo, hook: str) -> Iterator[_Installation]:
    documents = lefthook.configs(repo.top, lefthook.find_config(repo.top), lefthook.find_config(repo.top, "-local"))
    if command := lefthook.our_command(documents, hook):
        yield from _in_call(command, hook, "lefthook", "LEFTHOOK")


def _in_git_config(repo: Repo, hook: str) -> Iterator[_Installation]:
    for command in _configured_commands(repo, hook):
        yield from _in_call(command, hook, "git's config")
        if runner := runner_of(command, hook):
            yield from _in_framework(repo, runner, hook)


def _lasting(repo: Repo) -> DoctorLine | None:
    """The hazard, if any, that a hook manager will turn the hooks off or that a worktree lacks them."""
    needed = [hook for hook in CLIENT_HOOKS if hook != _OPTIONAL and not is_set_in_config(repo, hook)]
    manual = manual_setup.needed_for(repo, needed) if needed else None
    if manual is None:
        return None
    if manual.steps:
        return DoctorLine(
            "Hooks", f"they may not last, or reach a delegate: {manual.reason}", f"{_INSTALL} for the steps"
        )
    if manual.is_in_use and (behind := manual_setup.worktrees_without(repo, manual.needed_files)):
        return DoctorLine("Hooks", f"they do not run in {', '.join(behind)}", "there, merge the commit that added them")
    return None


def _configured_commands(repo: Repo, hook: str) -> list[str]:
    """The configured commands that git runs for a hook.

    Git is asked, since it knows what is disabled, and a git before 2.54 runs none.
    """
    settings = repo.fields("config", "-z", "--get-regexp", r"^hook\..*\.command$", allow=(1,))
    if not settings:
        return []
    command_of = {key: command for key, _, command in (setting.partition("\n") for setting in settings)}
    keys = (f"hook.{name}.command" for name in repo.fields("hook", "list", "-z", hook, allow=(1, _UNKNOWN_SUBCOMMAND)))
    return [command_of[key] for key in keys if key in command_of]
