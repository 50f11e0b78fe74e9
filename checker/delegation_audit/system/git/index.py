"""What a commit is about to hold."""

from typing import NamedTuple

from delegation_audit.journal.records.files import FOLDER, Entry
from delegation_audit.system.git.objects import Tree, kind_of
from delegation_audit.system.git.repo import Repo, change_in

UNSTORED = "index:"  # starts the key of a folder that has staged changes, and so has no id yet


class Staged(NamedTuple):
    tree: Tree
    changes: dict[str, str]  # the mode and object of each path that differs from HEAD
    unmerged: list[str]


def staged_changes(repo: Repo, commit: str | None) -> tuple[dict[str, str], list[str]]:
    """Git reads the index for us: it may be split, sparse, or the temporary one of `commit -a` or `commit PATH`."""
    base = commit or repo.empty_tree
    options = "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", "--ita-invisible-in-index"
    fields = repo.fields("diff-index", *options, base)
    lines = dict(zip(fields[1::2], fields[::2], strict=True))
    unmerged = [path for path, line in lines.items() if line.endswith(" U")]
    return {path: change_in(line) for path, line in lines.items() if not line.endswith(" U")}, unmerged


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
