"""The branch that is checked out: what is unfinished on it, and bringing it up to date. Nothing here signs."""

import os

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Commit, GitFailed, Repo
from delegation_audit.system.git.walks import commit_named

_HEADS = "refs/heads/"
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisection",
}


def unfinished_operation(repo: Repo) -> str | None:
    """The merge, rebase or the like that is under way, if any. HEAD then has only a part of the branch."""
    return next((name for file, name in _OPERATIONS.items() if os.path.lexists(f"{repo.git_dir}/{file}")), None)


def uncommitted(repo: Repo) -> list[str]:
    """The paths that differ from HEAD, sorted, with the files that git neither tracks nor ignores."""
    rows = repo.fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return sorted(row[len("XY ") :] for row in rows)


def bring_up_to_date(repo: Repo, ref: str, tip: Commit) -> list[str]:
    """Merges a ref's tip into HEAD. Returns the paths that conflict, and then has changed nothing.

    The ref's tip is the merge's first parent, so that the ref's own line of history goes on when the branch lands.
    """
    head = commit_named(repo, "HEAD")
    merging = "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", tip.id, head.id
    try:
        tree = repo.fields(*merging)[0]
    except GitFailed:
        return list(filter(None, repo.fields(*merging, allow=(1,))[1:])) or ["a folder that was renamed"]
    message = f"Merge {repo.branch.removeprefix(_HEADS) or head.id[:12]} into {ref.removeprefix(_HEADS)}"
    merge = repo.text("commit-tree", "--no-gpg-sign", "-m", message, "-p", tip.id, "-p", head.id, tree)
    try:
        repo.run("merge", "--quiet", "--ff-only", "--no-verify-signatures", "--no-overwrite-ignore", merge)
    except GitFailed as error:
        raise CannotCheck(f"{ref} could not be merged into this checkout: {error}") from None
    return []
