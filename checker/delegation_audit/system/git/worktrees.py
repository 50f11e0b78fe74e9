"""A repository's worktrees, and what the index of one is about to commit."""

import os
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.journal.records.files import FOLDER, Entry
from delegation_audit.system.git.objects import Tree, kind_of
from delegation_audit.system.git.repo import Repo, change_in
from delegation_audit.system.git.trees import RAW
from delegation_audit.system.writing import write_whole

_DIFF_INDEX = "diff-index", "--cached", "--ita-invisible-in-index", *RAW
_NOTE = "delegation-audit.checkout"
UNSTORED = "index:"  # starts the key of a folder that has staged changes, and so has no id yet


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
    """The main worktree's path as `note_checkout` left it, or empty."""
    with suppress(OSError), open(f"{repo.common_dir}/{_NOTE}", "rb") as file:
        return os.fsdecode(file.read(4096))
    return ""


class Staged(NamedTuple):
    """The index, as the tree that a commit of it would have."""

    tree: Tree
    changes: dict[str, str]  # the mode and object of each path that differs from HEAD
    unmerged: list[str]


def staged_changes(repo: Repo, commit: str | None) -> tuple[dict[str, str], list[str]]:
    """The mode and object of each path in which the index differs from a commit, and the unmerged paths.

    Git reads the index for us: it may be split, sparse, or the temporary one of `commit -a` or `commit PATH`.
    """
    fields = repo.fields(*_DIFF_INDEX, commit or repo.empty_tree)
    lines = dict(zip(fields[1::2], fields[::2], strict=True))
    unmerged = [path for path, line in lines.items() if line.endswith(" U")]
    return {path: change_in(line) for path, line in lines.items() if not line.endswith(" U")}, unmerged


def start_reading_index(repo: Repo) -> None:
    """Sets git to work for the next `read_index`."""
    repo.start_early(*_DIFF_INDEX, repo.head.id if repo.head else repo.empty_tree)


def read_index(repo: Repo) -> Staged:
    """HEAD's tree with the staged changes laid over it. Unlike `git write-tree`, this writes nothing."""
    head, objects, base = repo.head, repo.objects, repo.tree(repo.head)
    changed, unmerged = staged_changes(repo, head.id if head else None)
    folders: dict[str, dict[str, Entry]] = {"": dict(base.listing(""))}
    for path, change in changed.items():
        folder, _, name = path.rpartition("/")
        above = folder
        while above not in folders:
            folders[above] = dict(base.listing(above))
            above = above.rpartition("/")[0]
        mode, oid = change.split()
        if int(mode):
            folders[folder][name] = Entry(kind_of(mode), oid)
        else:
            folders[folder].pop(name, None)
    for folder in sorted(folders, key=len, reverse=True):
        objects.made_trees[UNSTORED + folder] = folders[folder]
        parent, _, name = folder.rpartition("/")
        if folder and folders[folder]:
            folders[parent][name] = Entry(FOLDER, UNSTORED + folder)
        elif folder and name in folders[parent] and folders[parent][name].kind == FOLDER:
            del folders[parent][name]
    return Staged(Tree(objects, UNSTORED) if changed else base, changed, unmerged)
