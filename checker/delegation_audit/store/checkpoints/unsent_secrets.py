"""The secrets that sending a checkpoint would give away. What the remote already has is no finding."""

from collections.abc import Iterator
from functools import cached_property

from delegation_audit.journal.model.audit import Secret
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import FILE, FOLDER, Entry, Files, Place, lookup, read, walk
from delegation_audit.journal.rules.briefs import secret_finding, way_to_send
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.system.git import trees
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.leaks.search import LeakSearch, marks_of


class UnsentSecrets:
    """Searches the files of one plan, against its published checkpoint if it has one."""

    def __init__(self, repo: Repo, published: Checkpoint | None) -> None:
        self._repo, self._published = repo, published
        self._marks: dict[str, set[str]] = {}

    @cached_property
    def _place(self) -> Place | None:
        return checkpoint_refs.open_checkpoint(self._repo, self._published) if self._published else None

    @cached_property
    def search(self) -> LeakSearch:
        """The search for secrets. A value in a published contract counts as public: each run of a check repeats it."""
        if (place := self._place) is None:
            return LeakSearch()
        entries = [place.listing().get(layout.CONTRACT)]
        entries += [entry for _, entry in walk(place.files, f"{place.folder}/{layout.REVISIONS}")]
        contracts = (read(place.files, entry) for entry in entries if entry and entry.kind == FILE)
        return LeakSearch(public=b"\n".join(contracts))

    def in_file(self, path: str, files: Files, entry: Entry, seen: set[int] | None = None) -> Iterator[Secret]:
        """The secrets in a file, less those on lines that are already published."""
        for secret in self.search.scan(files.chunks(entry), seen):
            if secret.mark not in self._published_lines(path):
                yield secret

    def _published_lines(self, path: str) -> set[str]:
        """The marks of a file's published lines. A journal's lines may have moved into an archive since."""
        if path not in self._marks:
            self._marks[path] = set()
            if place := self._place:
                is_journal = layout.journal_files([path.removeprefix(place.folder + "/")])
                journals = [f"{place.folder}/{name}" for name, _ in layout.journal_files(place.listing())]
                for entry in (lookup(place.files, name) for name in (journals if is_journal else [path])):
                    if entry and entry.kind == FILE:
                        self._marks[path].update(marks_of(place.files.chunks(entry)))
        return self._marks[path]

    def in_history(self, checkpoint: Checkpoint) -> Iterator[Finding]:
        """The secrets in every commit that would be sent.

        Taking a secret out of a file leaves it in earlier checkpoints.
        """
        repo, seen = self._repo, dict[str, set[int]]()
        unsent = [checkpoint.commit, f"^{self._published.commit}"] if self._published else [checkpoint.commit]
        for commit in reversed(repo.commits(unsent)):
            before = Entry(FOLDER, repo.tree(commit.parents[0]).id) if commit.parents else None
            for path, _, entry in trees.changes(repo.objects, "", before, Entry(FOLDER, commit.tree)):
                if entry and entry.kind == FILE:
                    for secret in self.in_file(path, repo.tree(commit), entry, seen.setdefault(path, set())):
                        finding = secret_finding(checkpoint.plan, path, secret)
                        yield finding._replace(hint=way_to_send(checkpoint.plan, path), commit=commit.id)
