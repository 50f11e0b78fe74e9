"""Where hooks live, in a clone and on a server."""

import os

from delegation_audit.git.repo import Repo
from delegation_audit.setup.script import read_script, text_of

CLIENT_HOOKS = ("pre-commit", "pre-merge-commit", "prepare-commit-msg", "pre-push")


def hooks_folder(repo: Repo) -> str:
    return os.path.normpath(os.path.join(repo.top, repo.text("rev-parse", "--git-path", "hooks")))


def server_layout(repo: Repo) -> tuple[str, str]:
    """The host, and where its hook goes. Gitolite owns `update`, and leaves pre-receive free."""
    hooks = hooks_folder(repo)
    if os.path.isdir(f"{repo.common_dir}/custom_hooks") or "/@hashed/" in repo.common_dir:
        return "GitLab", f"{repo.common_dir}/custom_hooks/pre-receive.d/delegation-audit"
    dispatcher = "" if read_script(f"{hooks}/pre-receive", "pre-receive") else text_of(f"{hooks}/pre-receive")
    if os.path.isdir(f"{hooks}/pre-receive.d") and ".d/" in dispatcher:
        return "Gitea" if "gitea" in dispatcher.lower() else "pre-receive.d", f"{hooks}/pre-receive.d/delegation-audit"
    is_gitolite = os.path.exists(f"{repo.common_dir}/gl-conf") or "Gitolite" in text_of(f"{hooks}/update")
    return "gitolite" if is_gitolite else "plain git", f"{hooks}/pre-receive"
