"""What a ref has done since a base that a person signed: all commits, a merge's sides too, with no rename detection."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout, limits
from delegation_audit.journal.records.changes import PathChange
from delegation_audit.journal.records.files import FILE, Entry, Place, is_inside, read
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.repo import Commit, Repo, change_in
from delegation_audit.system.git.walks import UNSHALLOW, is_shallow, new_commits
from delegation_audit.trust.evidence import SinceBase
from delegation_audit.trust.formats import submission
from delegation_audit.trust.formats.submission import Submission, TaskKey

_FEW_COMMITS = 200

Parents = Mapping[str, Sequence[str]]  # of each of some commits, which come after their parents


class SinceBases:
    """What a ref has done since each base that it was asked about."""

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
        changed = _changes_in_one_go(self._repo, _parents_of(commits), base, pathspecs.at_least(paths)) if paths else ()
        self.since[base] = known._replace(touched={*known.touched, *(path for _, path, _ in changed)})

    def approved_copies(self, base: str, plan: str, also: str | None) -> list[Place]:
        """The copies of a tracked plan wherever it has gained an approval since the base, here or up to the tip `also`.

        The plan may have been removed since, and that must not take a withdrawal away.
        """
        commits = self._commits_since(base)
        if commits is None:
            return []
        if also and also != self._tip:
            commits = new_commits(self._repo, [also, *filter(None, [self._tip])], [base])
        spec = f":(glob)**/{pathspecs.escaped(plan)}/{layout.APPROVALS}/*"
        added = _changes_of(self._repo, _parents_of(commits), base, [spec])
        folders: dict[tuple[str, str], None] = {}
        for commit, path, entry in added:
            above = path.rpartition("/")[0]
            if entry.startswith("100") and f"/{above}".endswith(f"/{plan}/{layout.APPROVALS}"):
                folders[commit, above.rpartition("/")[0]] = None
        return [Place(self._repo.tree(commit), folder) for commit, folder in folders]

    def _commits_since(self, base: str) -> list[Commit] | None:
        """The commits since a base, or None if the ref does not descend from it."""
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


def submissions_added(repo: Repo, parents: Parents, base: str | None = None) -> Iterator[tuple[str, str]]:
    """Each commit with the mode and the object of each file that it puts among the submissions."""
    # Without a wildcard, git stops early in a tree whose entries are out of order.
    specs = [f":(top,glob){submission.FOLDER}/*", f":(top,literal){submission.FOLDER}"]
    for commit, path, entry in _changes_of(repo, parents, base, specs):
        if is_inside(path, submission.FOLDER):
            yield commit, entry


def landed_in(repo: Repo, commits: Sequence[Commit], base: str | None = None) -> dict[TaskKey, str]:
    """For each task, the first of these commits that added a submission of it."""
    first: dict[str, str] = {}
    for commit, entry in submissions_added(repo, _parents_of(commits), base):
        first.setdefault(entry, commit)
    landed: dict[TaskKey, str] = {}
    for entry, commit in first.items():
        for task in tasks_spent_by(repo, entry):
            landed.setdefault(task, commit)
    return landed


def _parents_of(commits: Sequence[Commit]) -> Parents:
    return {commit.id: commit.parents for commit in commits}


def _changes_of(repo: Repo, parents: Parents, base: str | None, specs: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each commit with each path that it changes, and the new mode and object. Paths beyond `specs` may be among them.

    The commits of a short range are compared one by one, since the next update's range has most of them too.
    """
    steps = list(_steps(parents, base))
    if len(steps) > _FEW_COMMITS or any(len(parents[commit]) > 1 and not parent for commit, parent in steps):
        yield from _changes_in_one_go(repo, parents, base, specs)
        return
    for commit, parent in steps:
        before = repo.tree(parent or next(iter(parents[commit]), None))
        for path, change in repo.differences(before.id, repo.tree(commit).id):
            yield commit, path, change.new


def _changes_in_one_go(
    repo: Repo, parents: Parents, base: str | None, specs: list[str]
) -> Iterator[tuple[str, str, str]]:
    """As `_changes_of`, with one git command, and of just the paths that `specs` match."""
    lines = [f"{commit} {parent}" if parent else commit for commit, parent in _steps(parents, base)]
    if not lines:
        return
    for commit, path, line in repo.diffs(lines, "-c", "--root", "--", *specs):
        yield commit, path, change_in(line)


def _steps(parents: Parents, base: str | None) -> Iterator[tuple[str, str | None]]:
    """Each commit with each parent that has the base, or with None if no parent has.

    A merge answers for all that it brings to a parent that has the base, even from one that is older than the base.
    Other merges answer only for what differs from every parent.
    """
    has_base = {base}
    for commit, own in parents.items():
        with_base = [parent for parent in own if parent in has_base]
        if with_base:
            has_base.add(commit)
        else:
            yield commit, None
        for parent in with_base:
            yield commit, parent


def read_submission(repo: Repo, path: str, sides: PathChange) -> Submission:
    """The submission that a change leaves at a path. Raises ValueError if the file is none."""
    if not (path.startswith(f"{submission.FOLDER}/") and path.endswith(".json") and sides.is_plain):
        raise ValueError("that is a plain file in the folder of submissions, whose name ends in .json")
    return submission.parse_submission(read(repo.tree(None), Entry(FILE, sides.new_object), submission.LARGEST))


def tasks_spent_by(repo: Repo, entry: str) -> list[TaskKey]:
    """The tasks that a file spends once a ref's history has it, valid or not. `entry` is its mode and its object."""
    return submission.tasks_named_in(content_of(repo, entry))


def content_of(repo: Repo, entry: str) -> bytes:
    """The bytes of a file among the submissions. They are empty for a link, and for a file past the limit."""
    mode, blob = entry.split()
    with suppress(limits.LimitExceeded):
        if mode.startswith("100"):
            return read(repo.tree(None), Entry(FILE, blob), submission.LARGEST)
    return b""
