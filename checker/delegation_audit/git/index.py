"""What a commit is about to hold."""

from typing import NamedTuple

from delegation_audit.git.objects import Objects, Tree, kind_of
from delegation_audit.git.repo import Repo
from delegation_audit.records.files import FOLDER, Entry


class Staged(NamedTuple):
    tree: Tree
    paths: list[str]  # those that differ from the commit that it was compared with
    unmerged: list[str]


def staged_changes(repo: Repo, commit: str | None) -> tuple[dict[str, Entry | None], list[str]]:
    """Git reads the index for us: it may be split, sparse, or the temporary one of `commit -a` or `commit PATH`."""
    base = commit or repo.text("hash-object", "-t", "tree", "--stdin")
    options = "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", "--ita-invisible-in-index"
    fields = repo.fields("diff-index", *options, base)
    changed: dict[str, Entry | None] = {}
    unmerged = []
    for line, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, oid, status = line.split()
        if status == "U":
            unmerged.append(path)
        else:
            changed[path] = None if status == "D" else Entry(kind_of(mode), oid)
    return changed, unmerged


def read_index(objects: Objects) -> Staged:
    """HEAD's tree with the staged changes laid over it. Unlike `git write-tree`, this writes nothing."""
    head = objects.repo.head
    base = Tree(objects, head.tree if head else "")
    changed, unmerged = staged_changes(objects.repo, head.id if head else None)
    folders: dict[str, dict[str, Entry]] = {"": dict(base.listing(""))}
    for path, entry in changed.items():
        folder, _, name = path.rpartition("/")
        above = folder
        while above not in folders:
            folders[above] = dict(base.listing(above))
            above = above.rpartition("/")[0]
        if entry:
            folders[folder][name] = entry
        else:
            folders[folder].pop(name, None)
    for folder in sorted(folders, key=len, reverse=True):
        objects.made_trees[f"index:{folder}"] = folders[folder]
        parent, _, name = folder.rpartition("/")
        if folder and folders[folder]:
            folders[parent][name] = Entry(FOLDER, f"index:{folder}")
        elif folder and name in folders[parent] and folders[parent][name].kind == FOLDER:
            del folders[parent][name]
    return Staged(Tree(objects, "index:") if changed else base, list(changed), unmerged)
