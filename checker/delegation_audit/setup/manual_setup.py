"""What a user has to add where a script of ours would not last, or would not reach a delegate's worktree.

Hooks that are shared through git are not ours to write, and the lines for them name nothing of this machine.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.setup import lefthook, pre_commit
from delegation_audit.setup.hook_locations import (
    hooks_folder,
    husky_folder,
    is_ignored,
    is_in_a_work_tree,
    relative_hooks_path,
)
from delegation_audit.setup.script import calls_us, read_script, text_of
from delegation_audit.system.git.repo import Repo

_INSTALL = "delegation-audit install"
_LASTING_FOLDER = "local-hooks"  # in the git directory. Its own `hooks` may hold scripts that were meant to stay off
_SHARE_INPUT = 'refs=$(mktemp); cat >"$refs"; exec <"$refs" 3<"$refs"; rm "$refs"'


class ManualStep(NamedTuple):
    """One step for a person: what to do, and the lines to run or to write."""

    what: str
    lines: list[str]

    @property
    def heading(self) -> str:
        """The shell comment that stands above the step's lines."""
        return f"# {self.what}{':' if self.lines else ''}"


class ManualSetup(NamedTuple):
    """Why our own scripts will not do, and what the user has to do instead."""

    reason: str
    steps: list[ManualStep]  # those that are still to do
    is_in_use: bool  # if not, the manager is configured, but this clone has not installed it yet
    needed_files: Sequence[str] = ()  # the files that a worktree needs in order to run the hooks


def needed_for(repo: Repo, hooks: Sequence[str]) -> ManualSetup | None:
    """The manual set-up that these hooks need in this repository. None where our own scripts do the job."""
    folder, config = hooks_folder(repo), lefthook.find_config(repo.top)
    if is_ignored(repo, folder):
        return _for_ignored_folder(repo, hooks, folder)
    husky = husky_folder(repo.top, folder)
    if husky and (husky == folder or not config):
        return _for_husky(repo, hooks, husky, husky == folder)
    if config:
        return _for_lefthook(repo, hooks, folder, config)
    if is_in_a_work_tree(repo, folder):
        return _for_shared_folder(repo, hooks, folder)
    if relative := relative_hooks_path(repo):
        folder = repo.common_dir + relative.removeprefix(".git") if relative.startswith(".git/") else folder
        command = f"git config core.hooksPath {shlex.quote(folder)}"
        reason = "core.hooksPath is relative, so a linked worktree has no hooks"
        return ManualSetup(reason, _run(command, _INSTALL), True)
    return None


def _for_ignored_folder(repo: Repo, hooks: Sequence[str], folder: str) -> ManualSetup:
    """The move to a folder in the git directory, from which the hooks that the old one has now are still run."""
    reason = f"the hooks are in {_shown(repo, folder)}, which git ignores, so a clean-up or an install can erase them"
    commands = ["delegation-audit uninstall"] if _has_our_scripts(folder, hooks) else []
    lasting, old = f"{repo.common_dir}/{_LASTING_FOLDER}", relative_hooks_path(repo) or folder
    commands.append(shlex.join(["mkdir", "-p", lasting]))
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else []:
        if "." not in name and os.path.isfile(f"{folder}/{name}") and os.access(f"{folder}/{name}", os.X_OK):
            earlier, script = shlex.quote(os.path.join(".", old, name)), shlex.quote(f"{lasting}/{name}")
            lines = shlex.join(["#!/bin/sh", f'test ! -x {earlier} || exec {earlier} "$@"'])
            commands.append(f"printf '%s\\n' {lines} >{script} && chmod +x {script}")
    # A package's install script sets the path again, in [core]. A file that is included after that has the last word.
    commands.append(shlex.join(["git", "config", "--file", f"{lasting}.config", "core.hooksPath", lasting]))
    commands.append(shlex.join(["git", "config", "--add", "include.path", f"{lasting}.config"]))
    return ManualSetup(reason, _run(*commands, _INSTALL), True)


def _for_husky(repo: Repo, hooks: Sequence[str], folder: str, is_in_use: bool) -> ManualSetup:
    own = _shown(repo, folder)
    reason = f"husky rewrites {own}, and a new worktree has that folder only if it is committed"
    if _has_our_scripts(folder, hooks):
        return ManualSetup(reason, _run("delegation-audit uninstall"), is_in_use)
    scripts = {hook: os.path.normpath(f"{own}/../{hook}") for hook in hooks}
    steps = [step for hook, path in scripts.items() for step in _call_from(repo, path, hook, by_sh=True)]
    its_own = [f"{own}/{name}" for name in ("h", *hooks)]
    is_whole = all(os.path.isfile(os.path.join(repo.top, path)) for path in its_own)
    commands = [] if is_whole else [shlex.join(["npx", "husky", os.path.dirname(own)])]
    needed_files = [] if os.path.isabs(own) else [*scripts.values(), *its_own]
    commands += _commit(repo, needed_files, bool(steps), [*scripts.values(), own])
    return ManualSetup(reason, steps + _run(*commands), is_in_use, needed_files)


def _for_lefthook(repo: Repo, hooks: Sequence[str], folder: str, config: str) -> ManualSetup:
    documents = lefthook.configs(repo.top, config)
    needed_files = [name for name in documents if name == config or "delegation-audit" in str(documents[name])]
    steps = []
    if not all(lefthook.our_command(documents, hook) for hook in hooks):
        steps = [ManualStep(f"Write {lefthook.OUR_CONFIG}", list(lefthook.our_config()))]
        if lefthook.OUR_CONFIG not in documents:
            steps.append(_extend(config, "extends" in documents[config]))
        needed_files = list(dict.fromkeys([*needed_files, lefthook.OUR_CONFIG]))
    needed_files = [name for name in needed_files if not os.path.isabs(name)]
    installed = [lefthook.is_its_script(f"{folder}/{hook}") for hook in hooks]
    commands = _commit(repo, needed_files, bool(steps), needed_files)
    if steps or (any(installed) and not all(installed)):
        is_from_npm = 'lefthook"' in text_of(f"{repo.top}/package.json")
        commands.append("npx lefthook install" if is_from_npm else "lefthook install")
    reason = "lefthook turns off any script but its own"
    return ManualSetup(reason, steps + _run(*commands), any(installed), needed_files)


def _extend(config: str, has_list: bool) -> ManualStep:
    name = f'"{lefthook.OUR_CONFIG}"'
    if has_list:
        return ManualStep(f"Add to {config}, in the list named extends", [name])
    if config.endswith(".toml"):
        return ManualStep(f"Add to {config}, at the start", [f"extends = [{name}]"])
    if config.endswith((".json", ".jsonc")):
        return ManualStep(f"Add to {config}, after the first brace", [f'"extends": [{name}],'])
    return ManualStep(f"Add to {config}, at the end", [f"extends: [{name}]"])


def _for_shared_folder(repo: Repo, hooks: Sequence[str], folder: str) -> ManualSetup:
    shown = _shown(repo, os.path.realpath(folder))
    reason = f"the hooks are in {shown}, where git can track them, and our scripts name paths of this machine"
    if _has_our_scripts(folder, hooks):
        return ManualSetup(reason, _run("delegation-audit uninstall"), True)
    scripts = {}
    for hook in hooks:
        ending = pre_commit.LEGACY if pre_commit.runner_in(f"{folder}/{hook}") else ""
        scripts[hook] = f"{shown}/{hook}{ending}"
    steps = [step for hook, path in scripts.items() for step in _call_from(repo, path, hook, by_sh=False)]
    not_executable = [path for path in scripts.values() if not os.access(os.path.join(repo.top, path), os.X_OK)]
    commands = [shlex.join(["chmod", "+x", *not_executable])] if not_executable else []
    needed_files = []
    if relative_hooks_path(repo) and not os.path.isabs(shown):
        targets = (_shown(repo, os.path.realpath(f"{repo.top}/{path}")) for path in scripts.values())
        needed_files = list(dict.fromkeys([*scripts.values(), *(path for path in targets if not os.path.isabs(path))]))
    commands += _commit(repo, needed_files, bool(steps or not_executable), needed_files)
    return ManualSetup(reason, steps + _run(*commands), True, needed_files)


def _has_our_scripts(folder: str, hooks: Sequence[str]) -> bool:
    """Whether any of these hooks in a folder, or pre-commit's legacy copy of one, is our script."""
    return any(read_script(f"{folder}/{hook}{ending}", hook) for hook in hooks for ending in ("", pre_commit.LEGACY))


def _call_from(repo: Repo, script: str, hook: str, by_sh: bool) -> Iterator[ManualStep]:
    """The step that makes a user's script call our hook, unless it already does.

    Ours goes first, since a script may end early, and what follows it must still get the refs of a push.
    """
    path = os.path.join(repo.top, script)
    text, call = text_of(path), f'delegation-audit-hook {hook} "$@"'
    if calls_us(text, hook):
        return
    lines = [_SHARE_INPUT, f"{call} <&3 || exit"] if hook == "pre-push" else [f"{call} || exit"]
    if os.path.islink(path):  # other hooks may be links to the same file
        lines = [f'if [ "${{0##*/}}" = {hook} ]; then {"; ".join(lines)}; fi']
    if not text:
        yield ManualStep(f"Write {script}", lines if by_sh else ["#!/bin/sh", *lines])
    elif by_sh or not text.startswith("#!") or re.match(r"#!.*\b(ba|da|k|z)?sh\b", text):
        yield ManualStep(f"Add to {script}, before its first command", lines)
    else:
        yield ManualStep(
            f"Make {script} run this first, with its own arguments and input, and fail if this fails", [call]
        )


def _commit(repo: Repo, needed_files: Sequence[str], changed: bool, paths: Sequence[str]) -> list[str]:
    """The commands that commit `paths`. There are none if nothing has changed and HEAD has the needed files."""
    committed = (repo.text("cat-file", "blob", f"HEAD:{path}", allow=(128,)) for path in needed_files)
    if not needed_files or (not changed and _has_all(repo, needed_files, committed)):
        return []
    listed = shlex.join(paths)
    return [f"git add -f {listed}", f"git commit -m 'Run the delegation-audit hooks' {listed}"]


def worktrees_without(repo: Repo, needed_files: Sequence[str]) -> list[str]:
    """The other worktrees that are on a commit from before the hooks."""
    fields = repo.fields("worktree", "list", "--porcelain", "-z") if needed_files else []
    tops = (field.removeprefix("worktree ") for field in fields if field.startswith("worktree "))
    present = (top for top in tops if os.path.exists(f"{top}/.git"))
    return [
        top for top in present if not _has_all(repo, needed_files, (text_of(f"{top}/{path}") for path in needed_files))
    ]


def _has_all(repo: Repo, needed_files: Sequence[str], versions: Iterator[str]) -> bool:
    """Whether each of these versions of the needed files exists, and names us wherever this checkout's file does."""

    def names_us(path: str) -> bool:
        return not os.path.islink(path) and "delegation-audit" in text_of(path)

    return all(
        text and ("delegation-audit" in text or not names_us(f"{repo.top}/{path}"))
        for path, text in zip(needed_files, versions, strict=True)
    )


def _run(*commands: str) -> list[ManualStep]:
    return [ManualStep("Run", list(commands))] if commands else []


def _shown(repo: Repo, path: str) -> str:
    return path.removeprefix(f"{repo.top}/")


def render(steps: list[ManualStep]) -> Iterator[str]:
    """The steps as lines. Nothing is indented, so that a line can be copied as it stands."""
    for step in steps:
        yield from (step.heading, *step.lines, "")
