"""What a ref has done since a base that a person signed: all commits, a merge's sides too, with no rename detection."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout, limits, submission
from delegation_audit.journal.records.files import FILE, Entry, Place, read
from delegation_audit.journal.records.submission import TaskKey
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.repo import Commit, Repo, change_in
from delegation_audit.system.git.walks import UNSHALLOW, is_shallow, new_commits
from delegation_audit.trust.evidence import SinceBase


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
        changed = _own_changes(self._repo, commits, base, pathspecs.at_least(paths)) if paths else ()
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
        added = _own_changes(self._repo, commits, base, [spec])
        folders: dict[tuple[str, str], None] = {}
        for commit, path, entry in added:
            if entry.startswith("100"):
                folders[commit, path.rsplit("/", 2)[0]] = None
        return [Place(self._repo.tree(commit), folder) for commit, folder in folders]

    def _commits_since(self, base: str) -> list[Commit] | None:
        if base not in self._commits:
            self._commits[base] = None
            if self._tip and self._has(self._tip, base):
                self._commits[base] = new_commits(self._repo, [self._tip], [base])
            elif self._tip and is_shallow(self._repo):
                raise CannotCheck(f"this clone is shallow, and may lack the signed base {base[:12]}: {UNSHALLOW}")
        return self._commits[base]

    def _has(self, tip: str, base: str) -> bool:
        return base == tip or (self._repo.resolve(base + "^{commit}") == base and self._repo.reaches([tip], base))


def landed_in(repo: Repo, commits: Sequence[Commit], base: str | None = None) -> dict[TaskKey, str]:
    """For each task, the first of these commits that added a submission of it."""
    first: dict[str, str] = {}
    for commit, _, entry in _own_changes(repo, commits, base, [f":(literal){submission.FOLDER}"]):
        if entry.startswith("100"):
            first.setdefault(entry.split()[1], commit)
    landed: dict[TaskKey, str] = {}
    for blob, commit in first.items():
        with suppress(limits.LimitExceeded):
            for task in submission.tasks_named_in(read(repo.tree(None), Entry(FILE, blob), submission.LARGEST)):
                landed.setdefault(task, commit)
    return landed


def _own_changes(
    repo: Repo, commits: Sequence[Commit], base: str | None, specs: list[str]
) -> Iterator[tuple[str, str, str]]:
    """Each commit with each path that it changes, and the new mode and object.

    A merge answers for all that it brings to a parent that has the base, even from one that is older than the base.
    Other merges answer only for what differs from every parent.
    """
    has_base = {base}
    lines = []
    for commit in commits:
        parents = [parent for parent in commit.parents if parent in has_base]
        if parents:
            has_base.add(commit.id)
            lines += [f"{commit.id} {parent}" for parent in parents]
        else:
            lines.append(commit.id)
    if not lines:
        return
    for commit_id, path, line in repo.diffs(lines, "-c", "--root", "--", *specs):
        yield commit_id, path, change_in(line)
