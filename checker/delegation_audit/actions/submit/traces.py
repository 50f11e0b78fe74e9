"""What a clone remembers of work that the checked-out branch does not have."""

from collections.abc import Collection

from delegation_audit.actions.protect.judge import Judge
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.repo import Commit, Repo, sides_in

_MOST_REFLOG_ENTRIES = 1000


def paths_taken_out(judge: Judge, submissions: Collection[str]) -> dict[str, list[str]]:
    """By submission, the sorted paths that the branch changed when that file was committed, and changes no longer."""
    if not submissions or judge.old is None:
        return {}
    repo, had = judge.repo, dict[str, set[str]]()
    commits = [commit.id for commit in _own_commits(repo, judge.old)]
    for commit, path, line in repo.diffs(commits, "--", *pathspecs.at_least(submissions)):
        if path in submissions and sides_in(line).is_added:
            fork = repo.tree(repo.merge_base(commit, judge.old))
            had.setdefault(path, set()).update(repo.path_changes(fork.id, repo.tree(commit).id))
    return {path: sorted(paths - judge.update.changes.keys()) for path, paths in had.items()}


def _own_commits(repo: Repo, target: str) -> list[Commit]:
    """The commits that HEAD has or lately had, merges aside, and that the target lacks."""
    earlier = repo.text("rev-list", "--walk-reflogs", f"--max-count={_MOST_REFLOG_ENTRIES}", "HEAD", "--").split()
    return repo.commits(["HEAD", *dict.fromkeys(earlier), f"^{target}"], "--no-merges")
