"""Where hooks live, in a clone and on a server."""

import os

from delegation_audit.guard.call import is_within
from delegation_audit.guard.checkouts import upwards
from delegation_audit.setup.script import read_script, text_of
from delegation_audit.system.git.repo import Repo

CLIENT_HOOKS = ("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "pre-push")
SERVER_HOOKS = ("pre-receive", "post-receive")


def hooks_folder(repo: Repo) -> str:
    return os.path.normpath(os.path.join(repo.top, repo.text("rev-parse", "--git-path", "hooks")))


def server_layout(repo: Repo, hook: str) -> tuple[str, str]:
    """The name of the server's software, and the path at which our hook goes there.

    Gitolite owns `update`, and leaves our two hooks free.
    """
    hooks = hooks_folder(repo)
    if os.path.isdir(f"{repo.common_dir}/custom_hooks") or "/@hashed/" in repo.common_dir:
        return "GitLab", f"{repo.common_dir}/custom_hooks/{hook}.d/delegation-audit"
    dispatcher = "" if read_script(f"{hooks}/{hook}", hook) else text_of(f"{hooks}/{hook}")
    if os.path.isdir(f"{hooks}/{hook}.d") and ".d/" in dispatcher:
        return "Gitea" if "gitea" in dispatcher.lower() else f"{hook}.d", f"{hooks}/{hook}.d/delegation-audit"
    is_gitolite = os.path.exists(f"{repo.common_dir}/gl-conf") or "Gitolite" in text_of(f"{hooks}/update")
    return "gitolite" if is_gitolite else "plain git", f"{hooks}/{hook}"


def relative_hooks_path(repo: Repo) -> str | None:
    """The setting core.hooksPath if it is relative, or else None. Git looks for such a folder in each worktree."""
    path = repo.config("core.hooksPath", "path")
    return os.path.normpath(path) if path and not os.path.isabs(path) else None


def husky_folder(top: str, hooks: str) -> str | None:
    """The folder that husky 9 has made git's hooks folder, or will at the next `npm install`."""
    if os.path.basename(hooks) == "_" and (hooks.endswith("/.husky/_") or "husky" in text_of(f"{hooks}/h")):
        return hooks
    is_expected = os.path.isdir(f"{top}/.husky") and '"husky"' in text_of(f"{top}/package.json")
    return f"{top}/.husky/_" if is_expected and hooks != f"{top}/.husky" else None


def is_in_a_work_tree(repo: Repo, hooks: str) -> bool:
    """Whether the hooks folder is in a work tree: this repository's, or another's, as with dotfiles."""
    return _work_tree_around(repo, os.path.realpath(hooks)) is not None


def is_ignored(repo: Repo, hooks: str) -> bool:
    """Whether git ignores the hooks folder, or a link on the way to it, so that a clean-up or an install may erase it.

    Hooks that are committed in spite of the rule last, and so do husky's, which live beside its folder. Nothing lasts
    in node_modules.
    """
    links = [path for path in upwards(hooks) if path.startswith(f"{repo.top}/") and os.path.islink(path)]
    entries = [os.path.join(os.path.realpath(os.path.dirname(link)), os.path.basename(link)) for link in links]
    # A folder is asked about by a hook in it, since a rule may name only what the folder holds.
    real = os.path.realpath(hooks)
    for path, asked in [(real, f"{real}/{CLIENT_HOOKS[0]}"), *((entry, entry) for entry in entries)]:
        owner = _work_tree_around(repo, os.path.dirname(asked))
        if owner and owner.fields("check-ignore", "-z", "--no-index", "--stdin", stdin=f"{asked}\0", allow=(1,)):
            if "node_modules" in os.path.relpath(path, owner.top).split("/"):
                return True
            tracked = owner.fields("ls-files", "-z", "--", f":(literal){path}")
            return not tracked and husky_folder(repo.top, hooks) != hooks
    return False


def _work_tree_around(repo: Repo, folder: str) -> Repo | None:
    """The repository whose work tree holds a folder, which need not exist. None inside `repo`'s git directory."""
    if is_within(folder, repo.common_dir):
        return None
    owner = Repo.around(next(filter(os.path.isdir, upwards(folder))))
    return owner if owner and owner.has_work_tree else None
