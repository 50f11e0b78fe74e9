"""What a ref has done since a base that a person signed: all commits, a merge's sides too, with no rename detection."""

from collections.abc import Collection, Iterator, Sequence

from delegation_audit.actions.protect.submissions import tasks_spent_by
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout, submission
from delegation_audit.journal.records.files import Place, is_inside
from delegation_audit.journal.records.submission import TaskKey
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.repo import Commit, Repo, change_in
from delegation_audit.system.git.walks import UNSHALLOW, is_shallow, new_commits
from delegation_audit.trust.evidence import SinceBase

_FEW_COMMITS = 200


class RefHistory:
    def __init__(self, repo: Repo, tip: str | None) -> None:
        self._repo = repo
        self._tip = tip
        self._commits: dict[str, list[Commit] | None] = {}
        self.since: dict[str, SinceBase] = {}  # for each base that was read, and is an ancestor of the tip

    def read(self, base: str, paths: Collection[str] = ()) -> None:
        """Adds a base to `since`, with whether the ref has touched each of these paths."""
        commits = self._commits_since(base)
        if commits is None:
            return
        known = self.since.get(base) or SinceBase(landed_in(self._repo, commits, base))
        changed = own_changes_in_one_go(self._repo, commits, base, pathspecs.at_least(paths)) if paths else ()
        self.since[base] = known._replace(touched={*known.touched, *(path for _, path, _ in changed)})

    def approved_copies(self, base: str, plan: str, also: str | None) -> list[Place]:
        """A tracked plan, wherever it has gained an approval since the base, here or up to another tip.

        The plan may have been removed since, and that must not take a withdrawal away.
        """
        commits = self._commits_since(base)
        if commits is None:
            return []
        if also and also != self._tip:
            commits = new_commits(self._repo, [also, *filter(None, [self._tip])], [base])
        spec = f":(glob)**/{pathspecs.escaped(plan)}/{layout.APPROVALS}/*"
        added = own_changes(self._repo, commits, base, [spec])
        folders: dict[tuple[str, str], None] = {}
        for commit, path, entry in added:
            above = path.rpartition("/")[0]
            if entry.startswith("100") and f"/{above}".endswith(f"/{plan}/{layout.APPROVALS}"):
                folders[commit, above.rpartition("/")[0]] = None
        return [Place(self._repo.tree(commit), folder) for commit, folder in folders]

    def _commits_since(self, base: str) -> list[Commit] | None:
        if base not in self._commits:
            self._commits[base] = None
            if base == self._tip:
                self._commits[base] = []
            elif self._tip and self._has(self._tip, base):
                self._commits[base] = new_commits(self._repo, [self._tip], [base])
            elif self._tip and is_shallow(self._repo):
                raise CannotCheck(f"this clone is shallow, and may lack the signed base {base[:12]}: {UNSHALLOW}")
        return self._commits[base]

    def _has(self, tip: str, base: str) -> bool:
        commit = self._repo.commit(base)
        return commit is not None and commit.id == base and self._repo.reaches([tip], base)


def landed_in(repo: Repo, commits: Sequence[Commit], base: str | None = None) -> dict[TaskKey, str]:
    """For each task, the first of these commits that added a submission of it."""
    first: dict[str, str] = {}
    # Without a wildcard, git stops early in a tree whose entries are out of order.
    specs = [f":(glob){submission.FOLDER}/*", f":(literal){submission.FOLDER}"]
    for commit, path, entry in own_changes(repo, commits, base, specs):
        if is_inside(path, submission.FOLDER):
            first.setdefault(entry, commit)
    landed: dict[TaskKey, str] = {}
    for entry, commit in first.items():
        for task in tasks_spent_by(repo, entry):
            landed.setdefault(task, commit)
    return landed


def own_changes(
    repo: Repo, commits: Sequence[Commit], base: str | None, specs: list[str]
) -> Iterator[tuple[str, str, str]]:
    """Each commit with each path that it changes, and the new mode and object. Paths beyond `specs` may be among them.

    The commits of a short range are compared one by one, since the next update's range has most of them too.
    """
    steps = list(_steps(commits, base))
    if len(steps) > _FEW_COMMITS or any(len(commit.parents) > 1 and not parent for commit, parent in steps):
        yield from own_changes_in_one_go(repo, commits, base, specs)
        return
    for commit, parent in steps:
        before = repo.tree(parent or next(iter(commit.parents), None))
        for path, change in repo.differences(before.id, commit.tree):
            yield commit.id, path, change.new


def own_changes_in_one_go(
    repo: Repo, commits: Sequence[Commit], base: str | None, specs: list[str]
) -> Iterator[tuple[str, str, str]]:
    """The same, of just the paths that `specs` match."""
    lines = [f"{commit.id} {parent}" if parent else commit.id for commit, parent in _steps(commits, base)]
    if not lines:
        return
    for commit_id, path, line in repo.diffs(lines, "-c", "--root", "--", *specs):
        yield commit_id, path, change_in(line)


def _steps(commits: Sequence[Commit], base: str | None) -> Iterator[tuple[Commit, str | None]]:
    """Each commit with each parent that has the base, or with None if no parent has.

    A merge answers for all that it brings to a parent that has the base, even from one that is older than the base.
    Other merges answer only for what differs from every parent.
    """
    has_base = {base}
    for commit in commits:
        parents = [parent for parent in commit.parents if parent in has_base]
        if parents:
            has_base.add(commit.id)
        else:
            yield commit, None
        for parent in parents:
            yield commit, parent
