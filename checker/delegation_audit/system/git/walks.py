"""Walks through history that a shallow clone cannot cut short unnoticed."""

from collections.abc import Sequence

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Commit, Repo

UNSHALLOW = "run `git fetch --unshallow`; with actions/checkout set fetch-depth: 0, and in GitLab CI, GIT_DEPTH: 0"


def is_shallow(repo: Repo) -> bool:
    return repo.text("rev-parse", "--is-shallow-repository") == "true"


def commit_named(repo: Repo, revision: str) -> Commit:
    """The commit that a revision names, or HEAD for an empty one. Raises CannotCheck if it is not here."""
    if commit := repo.commit(revision or "HEAD"):
        return commit
    way_on = f"the clone is shallow, so {UNSHALLOW}" if is_shallow(repo) else "fetch it"
    raise CannotCheck(f"{revision} is not a commit here: {way_on}")


def new_commits(repo: Repo, tips: Sequence[str], had: Sequence[str]) -> list[Commit]:
    """The commits that `tips` add to `had`, parents first. Raises where a shallow clone hides some of them."""
    left_out = [f"^{tip}" for tip in dict.fromkeys(had)]
    commits = repo.commits([*tips, *left_out])
    for at, commit in enumerate(commits):
        if not commit.parents and (hidden := repo.objects.header(commit.id, "parent")):
            if not all(map(repo.commit, hidden)) or repo.commits([*hidden, *left_out], "-1"):
                raise CannotCheck(f"this clone is shallow, and lacks the history before {commit.id[:12]}: {UNSHALLOW}")
            commits[at] = commit._replace(parents=tuple(hidden))
    return commits
