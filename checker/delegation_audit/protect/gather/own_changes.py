"""What a commit itself changes. For a merge, that is how it differs from git's own merge of its parents."""

from collections.abc import Collection, Sequence

from delegation_audit.journal.records.changes import ABSENT_MODE, Changes, PathChange
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo, sides_in

_FEW_COMMITS = 20  # up to so many, asking the git that is already running is quicker than starting one for them all


class OwnChanges:
    """The changes of each commit that has been read."""

    def __init__(self, merges: Merges) -> None:
        self._merges = merges
        self._changes: dict[Commit, dict[str, PathChange]] = {}
        self.without_base: set[str] = set()  # the merges, of those that were read, whose parents share no history

    def of(self, commit: Commit) -> Changes:
        if commit not in self._changes:
            self.read([commit])
        return self._changes[commit]

    def read(self, commits: Sequence[Commit]) -> None:
        """Reads many commits in one go, for `of` to give."""
        repo = self._merges.repo
        unread = [commit for commit in commits if commit not in self._changes]
        plain = {commit.id: commit for commit in unread if len(commit.parents) < 2}
        if len(plain) > _FEW_COMMITS:
            self._changes |= {commit: {} for commit in plain.values()}
            pairs = (" ".join([commit.id, *commit.parents]) for commit in plain.values())
            for commit_id, path, line in repo.diffs(pairs, "--root"):
                self._changes[plain[commit_id]][path] = sides_in(line)
        else:
            for commit in plain.values():
                self._changes[commit] = repo.path_changes(repo.tree(next(iter(commit.parents), None)).id, commit.tree)
        self._changes |= {commit: self._of_merge(commit) for commit in unread if len(commit.parents) > 1}

    def _of_merge(self, merge: Commit) -> dict[str, PathChange]:
        """What a merge itself changes. A merge with no base answers for all that differs from any parent."""
        changes = self.beyond_merge(merge, merge.parents)
        if changes is not None:
            return changes
        self.without_base.add(merge.id)
        return {path: sides for changes in self.against_parents(merge) for path, sides in changes.items()}

    def beyond_merge(self, commit: Commit, ends: Sequence[str]) -> dict[str, PathChange] | None:
        """How a commit differs from git's merge of some others, with each path that conflicts. None with no base."""
        merged = self._merges.of_commits(*ends)
        if merged is None:
            return None
        repo = self._merges.repo
        resolved = entries_of(repo, commit.tree, merged.conflicts)
        changes = {path: PathChange(entry, entry) for path, entry in resolved.items()}
        return changes | repo.path_changes(merged.tree, commit.tree)

    def against_parents(self, merge: Commit) -> list[dict[str, PathChange]]:
        """How a merge differs from each of its parents."""
        repo = self._merges.repo
        return [repo.path_changes(repo.tree(parent).id, merge.tree) for parent in merge.parents]


def entries_of(repo: Repo, tree: str, paths: Collection[str]) -> dict[str, str]:
    """The mode and the object of each path in a tree, which are zeros where there is no file."""
    there = repo.tree_changes("", tree, pathspecs.at_least(paths)) if paths else {}
    absent = f"{ABSENT_MODE} {'0' * len(repo.empty_tree)}"
    return {path: there.get(path, absent) for path in paths}
