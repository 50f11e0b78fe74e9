"""Installing and removing the hooks, keeping any that are already there."""

import os
from collections.abc import Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.setup import active, copies, manual_setup, server_policy
from delegation_audit.setup.hook_file import HookFile, put_script, remove_script, report_orphan, require_replaceable
from delegation_audit.setup.hook_locations import CLIENT_HOOKS, SERVER_HOOKS, hooks_folder, server_layout
from delegation_audit.setup.pre_commit import LEGACY, UPGRADE_PREK, runner_in, skips_legacy
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import note_checkout
from delegation_audit.system.writing import folder_lock


def open_repository(folder: str, server: bool) -> Repo:
    """The repository at `folder`. A server's is named outright, since its administrator is often not its owner."""
    if not os.path.isdir(folder):
        raise CannotCheck(f"{folder} is not a folder")
    if server and os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects"):
        return Repo(folder, git_dir=True)
    repo = Repo.around(folder)
    if repo is None:
        raise CannotCheck(f"{os.path.abspath(folder)} is not a git repository")
    if not server and not repo.has_work_tree:
        raise CannotCheck("this repository has no work tree: for a server, add --server")
    return repo


def install(repo: Repo, server: bool, policy: str | None, follow: bool = False) -> Iterator[str]:
    """Installs the hooks as it is iterated, and yields the lines to print."""
    if policy and not server:
        raise CannotCheck("--policy goes with --server; a clone's hooks obey .delegation-audit.toml as it is at HEAD")
    if follow and (policy or not server):
        raise CannotCheck("--follow goes with --server, and not with --policy")
    return _under_lock(repo, _on_server(repo, policy, follow) if server else _in_clone(repo))


def _under_lock(repo: Repo, work: Iterator[str]) -> Iterator[str]:
    """Does the work with no other install, uninstall or waive between its reading a file and replacing it."""
    with folder_lock(repo.common_dir):
        yield from work


def _in_clone(repo: Repo) -> Iterator[str]:
    note_checkout(repo)
    needed = [hook for hook in CLIENT_HOOKS if not active.is_set_in_config(repo, hook)]
    manual = manual_setup.needed_for(repo, needed) if needed else None
    if manual and manual.steps:
        yield from manual_setup.render(manual.steps)
        raise CannotCheck(
            f"nothing was installed: {manual.reason}. In {repo.top}, with delegation-audit-hook on PATH, "
            "take the steps above, then install again"
        )
    if needed and not (manual and manual.is_in_use):
        yield from _put_scripts(repo, needed)
        return
    lines = active.client_hooks(repo).values()
    if hazard := next((line for line in lines if line.fix), None):
        raise CannotCheck(f"the hooks are set up, but {hazard.text}: {hazard.fix}")
    yield from (line.text for line in lines)


def _put_scripts(repo: Repo, hooks: list[str]) -> Iterator[str]:
    folder = hooks_folder(repo)
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise CannotCheck(f"git looks for hooks in {folder}, which is not a folder: unset core.hooksPath")
    plain = [HookFile(f"{folder}/{hook}", hook) for hook in hooks]
    for hook_file in plain:
        _require_installable(hook_file)
    for hook_file in plain:
        if hook_file.script and runner_in(hook_file.kept):
            yield from remove_script(repo, hook_file)
        yield from _drop_kept_runner(repo, hook_file)
        yield put_script(repo, _legacy(hook_file) if runner_in(hook_file.path) else hook_file)


def _legacy(hook_file: HookFile) -> HookFile:
    return hook_file._replace(path=hook_file.path + LEGACY)


def _require_installable(hook_file: HookFile) -> None:
    """Raises CannotCheck if our script would not run at this path, or the file that is there could not be kept."""
    script = hook_file.kept if hook_file.script else hook_file.path
    runner = runner_in(script)
    if runner and not os.access(script, os.X_OK):
        raise CannotCheck(f"{script} is {runner.name}'s, and is not executable: remove it, or run chmod +x on it")
    if runner and skips_legacy(script):
        raise CannotCheck(f"this prek runs no hook but its own: {UPGRADE_PREK}, then install again")
    if not runner_in(hook_file.kept):
        require_replaceable(_legacy(hook_file) if runner else hook_file)


def _drop_kept_runner(repo: Repo, hook_file: HookFile) -> Iterator[str]:
    """Moves away a script of prek's that the first release kept as the user's. Each would run the other."""
    if not hook_file.script and (runner := runner_in(hook_file.kept)):
        copy = copies.save(repo, hook_file.kept)
        os.unlink(hook_file.kept)
        yield f"moved an old script of {runner.name}'s to {copy}"


def _on_server(repo: Repo, policy: str | None, follow: bool) -> Iterator[str]:
    layouts = {hook: server_layout(repo, hook) for hook in SERVER_HOOKS}
    hosts = {HookFile(path, hook): host for hook, (host, path) in layouts.items()}
    for hook_file in hosts:
        require_replaceable(hook_file)
    if policy:
        yield from server_policy.install_policy(repo, policy)
    else:
        yield from server_policy.follow(repo, asked=follow)
    for hook_file, host in hosts.items():
        yield f"{put_script(repo, hook_file)} ({host})"
    yield from server_policy.warnings(repo)


def uninstall(repo: Repo, server: bool) -> Iterator[str]:
    """Removes the hooks as it is iterated. A server's policy and log stay, as do checkpoints and landings."""
    return _under_lock(repo, _remove_hooks(repo, server))


def _remove_hooks(repo: Repo, server: bool) -> Iterator[str]:
    hooks = hooks_folder(repo)
    if server:
        plain = [HookFile(f"{hooks}/{hook}", hook) for hook in SERVER_HOOKS]
        moved = [HookFile(server_layout(repo, hook)[1], hook) for hook in SERVER_HOOKS]
    else:
        plain = [HookFile(f"{hooks}/{hook}", hook) for hook in CLIENT_HOOKS]
        # pre-commit and prek move a script to the first name, and lefthook to the second.
        moved = [hook_file._replace(path=hook_file.path + ending) for hook_file in plain for ending in (LEGACY, ".old")]
    if not any(hook_file.script for hook_file in plain + moved):
        yield "no hook of ours is installed here"
    for hook_file in plain:
        yield from _drop_kept_runner(repo, hook_file)
    for hook_file in plain + moved:
        yield from remove_script(repo, hook_file)
    for hook_file in plain:
        yield from report_orphan(hook_file)
    if still := [hook_file.hook for hook_file in plain if active.is_active(repo, hook_file.hook)]:
        yield f"your own configuration still runs ours at {', '.join(still)}: `delegation-audit doctor` shows how"
