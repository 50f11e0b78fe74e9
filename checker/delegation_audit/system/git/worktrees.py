"""A repository's worktrees, and the files of one."""

import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from delegation_audit.system.disk import Disk
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import write_whole

_NOTE = "delegation-audit.checkout"


class Worktree(NamedTuple):
    path: str
    head: str | None
    branch: str | None
    linked: bool


def list_worktrees(repo: Repo) -> list[Worktree]:
    """The worktrees that are on disk. A bare repository has no main worktree."""
    worktrees = []
    for number, record in enumerate(repo.text("worktree", "list", "--porcelain", "-z").split("\0\0")):
        fields = {key: value for key, _, value in (line.partition(" ") for line in record.split("\0"))}
        if "worktree" not in fields:
            continue
        path = os.path.realpath(fields["worktree"])
        known = None if number else main_checkout(repo)
        if known or path == repo.top or ("bare" not in fields and os.path.lexists(f"{path}/.git")):
            head = fields["HEAD"] if fields.get("HEAD", "").strip("0") else None  # zeros: no commit yet
            worktrees.append(Worktree(known or path, head, fields.get("branch"), number > 0))
    return worktrees


def main_checkout(repo: Repo) -> str | None:
    """Where the main worktree is, or None if nothing says more than git's own list does.

    Git lists it as the folder around the git directory, whether or not that is so. A submodule has core.worktree. Of
    --separate-git-dir, a linked .git or GIT_WORK_TREE, git keeps no trace.
    """
    if not repo.is_linked:
        return repo.top
    if os.path.isdir(noted := _noted(repo)):
        return noted
    if repo.common_dir.endswith("/.git"):
        return None
    for config in ("config", "config.worktree"):
        named = repo.text("config", "--file", f"{repo.common_dir}/{config}", "core.worktree", allow=(1,))
        if named and os.path.isdir(path := os.path.realpath(os.path.join(repo.common_dir, named))):
            return path
    return None


def note_checkout(repo: Repo) -> None:
    """Leaves word for linked worktrees of where the main one is, if git cannot tell them."""
    if not repo.has_work_tree or repo.is_linked:
        return
    noted = _noted(repo)
    if noted != repo.top and (noted or repo.common_dir != f"{repo.top}/.git"):
        with suppress(OSError):
            write_whole(f"{repo.common_dir}/{_NOTE}", [os.fsencode(repo.top)], repo.common_dir)


def _noted(repo: Repo) -> str:
    with suppress(OSError), open(f"{repo.common_dir}/{_NOTE}", "rb") as file:
        return os.fsdecode(file.read(4096))
    return ""


def checkout_disk(repo: Repo, note_ids: bool = False) -> Disk:
    @cache
    def filter_of(path: str) -> str | None:
        listed = repo.fields("ls-files", "-z", "--eol", "--", f":(literal){path}")
        if not listed:
            return None
        if repo.fields("check-attr", "-z", "filter", "--", path)[2] == "lfs":
            return "lfs"
        in_index, on_disk, attribute = listed[0].partition("\t")[0].split(maxsplit=2)
        if (in_index, on_disk) != ("i/lf", "w/crlf") or "-text" in attribute:
            return None
        return "crlf" if "text" in attribute or repo.config("core.autocrlf", "bool-or-str") == "true" else None

    return Disk(repo.top, repo.hash_name, filter_of, note_ids)
