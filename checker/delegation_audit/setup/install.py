"""Installing and removing the hooks, keeping any that are already there."""

import os
from collections.abc import Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.setup import active, copies, pinning, steps
from delegation_audit.setup.places import CLIENT_HOOKS, hooks_folder, server_layout
from delegation_audit.setup.pre_commit import LEGACY, UPGRADE_PREK, runner_in, skips_legacy
from delegation_audit.setup.slot import Slot, left_over, put, remove, require_room
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import note_checkout
from delegation_audit.system.lock import folder_lock


def open_repository(folder: str, server: bool) -> Repo:
    """A server's repository is named outright, since its administrator is often not its owner."""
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


def install(repo: Repo, server: bool, policy: str | None) -> Iterator[str]:
    if policy and not server:
        raise CannotCheck("--policy goes with --server; a clone's hooks obey .delegation-audit.toml as it is at HEAD")
    return _alone(repo, _on_server(repo, policy) if server else _in_clone(repo))


def _alone(repo: Repo, work: Iterator[str]) -> Iterator[str]:
    """Each step looks at a file and then replaces it, so no other install, uninstall or waive may come between."""
    with folder_lock(repo.common_dir):
        yield from work


def _in_clone(repo: Repo) -> Iterator[str]:
    note_checkout(repo)
    needed = [hook for hook in CLIENT_HOOKS if not active.is_set_in_config(repo, hook)]
    found = steps.arrangement(repo, needed) if needed else None
    if found and found.steps:
        yield from steps.render(found.steps)
        raise CannotCheck(
            f"nothing was installed: {found.reason}. In {repo.top}, with delegation-audit-hook on PATH, "
            "take the steps above, then install again"
        )
    if needed and not (found and found.in_charge):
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
    plain = [Slot(f"{folder}/{hook}", hook) for hook in hooks]
    for slot in plain:
        _require_way_in(slot)
    for slot in plain:
        if slot.script and runner_in(slot.kept):
            yield from remove(repo, slot)
        yield from _drop_kept_runner(repo, slot)
        yield put(repo, _legacy(slot) if runner_in(slot.path) else slot)


def _legacy(slot: Slot) -> Slot:
    return slot._replace(path=slot.path + LEGACY)


def _require_way_in(slot: Slot) -> None:
    script = slot.kept if slot.script else slot.path
    runner = runner_in(script)
    if runner and not os.access(script, os.X_OK):
        raise CannotCheck(f"{script} is {runner.name}'s, and is not executable: remove it, or run chmod +x on it")
    if runner and skips_legacy(script):
        raise CannotCheck(f"this prek runs no hook but its own: {UPGRADE_PREK}, then install again")
    if not runner_in(slot.kept):
        require_room(_legacy(slot) if runner else slot)


def _drop_kept_runner(repo: Repo, slot: Slot) -> Iterator[str]:
    """The first release kept prek's script as if it were the user's. Once prek runs ours, each would run the other."""
    if not slot.script and (runner := runner_in(slot.kept)):
        copy = copies.save(repo, slot.kept)
        os.unlink(slot.kept)
        yield f"moved an old script of {runner.name}'s to {copy}"


def _on_server(repo: Repo, policy: str | None) -> Iterator[str]:
    host, path = server_layout(repo)
    slot = Slot(path, "pre-receive")
    require_room(slot)
    if policy:
        yield from pinning.pin(repo, policy)
    yield f"{put(repo, slot)} ({host})"
    yield from pinning.warnings(repo)


def uninstall(repo: Repo, server: bool) -> Iterator[str]:
    """A server's policy and log stay, as do checkpoints."""
    return _alone(repo, _remove_hooks(repo, server))


def _remove_hooks(repo: Repo, server: bool) -> Iterator[str]:
    hooks = hooks_folder(repo)
    if server:
        plain = [Slot(f"{hooks}/pre-receive", "pre-receive")]
        moved = [Slot(server_layout(repo)[1], "pre-receive")]
    else:
        plain = [Slot(f"{hooks}/{hook}", hook) for hook in CLIENT_HOOKS]
        # pre-commit and prek move a script to the first name, and lefthook to the second.
        moved = [slot._replace(path=slot.path + ending) for slot in plain for ending in (LEGACY, ".old")]
    if not any(slot.script for slot in plain + moved):
        yield "no hook of ours is installed here"
    for slot in plain:
        yield from _drop_kept_runner(repo, slot)
    for slot in plain + moved:
        yield from remove(repo, slot)
    for slot in plain:
        yield from left_over(slot)
    if still := [slot.hook for slot in plain if active.is_active(repo, slot.hook)]:
        yield f"your own configuration still runs ours at {', '.join(still)}: `delegation-audit doctor` shows how"
