"""The commit that lands a branch. It is made beside the branch, which stays as it is."""

from delegation_audit.store.refs import write_commit_of_tree
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named


def merge_onto(repo: Repo, tip: Commit, commit: Commit, name: str) -> Commit | None:
    """The commit itself if it has the tip, or else a stored, unsigned, clean merge. None if they conflict."""
    merges = Merges(repo)
    merged = merges.into(tip, commit)
    if merged is None or merged == commit:
        return merged
    merges.store_tree(merged)
    subject = f"Merge {ascii(name.removeprefix('refs/heads/'))[1:-1]}"
    return commit_named(repo, write_commit_of_tree(repo, merged.tree, merged.parents, subject))
