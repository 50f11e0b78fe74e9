"""What `witness serve` said while it ran a branch, kept on the server so that `land` can show it.

A report is no record. It is unsigned, accounts for nothing, and is deleted once its branch has moved on.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, read
from delegation_audit.store.refs import NAMESPACE, write_blob, write_commit
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import delete_refs, fetch_refs, push_refs
from delegation_audit.system.leaks.search import LeakSearch

FOLDER = NAMESPACE + "runs/"
_FILE = "report.txt"
_MOST_LINES, _LONGEST_LINE = 400, 1000


class BranchRun(NamedTuple):
    tip: str  # the branch's
    base: str  # the protected ref's

    @property
    def ref(self) -> str:
        return f"{FOLDER}{self.tip}-{self.base}"


def runs_among(refs: Iterable[str]) -> list[BranchRun]:
    names = (ref.removeprefix(FOLDER).partition("-") for ref in refs if ref.startswith(FOLDER))
    return [BranchRun(tip, base) for tip, _, base in names]


def publish(
    repo: Repo, remote: str, run: BranchRun, lines: Sequence[str], variables: Collection[str] = ()
) -> list[str]:
    """Sends a report with its secrets masked, and the values of `variables`. Returns the remote's refusal, if any."""
    lines = LeakSearch(variables).masked_excerpt(lines)
    text = "".join(clip(line, _LONGEST_LINE) + "\n" for line in lines[-_MOST_LINES:])
    commit = write_commit(repo, {_FILE: write_blob(repo, text.encode(errors="replace"))}, [], "Report a run")
    return push_refs(repo, remote, {run.ref: commit})[1]


def fetch(repo: Repo, remote: str, run: BranchRun, commit_id: str) -> list[str]:
    """Nothing, if it has gone or is none."""
    with suppress(CannotCheck, ValueError):
        fetch_refs(repo, remote, [run.ref])
        commit = repo.commit(commit_id)
        entry = repo.tree(commit).listing("").get(_FILE)
        if entry and entry.kind == FILE:
            lines = read(repo.tree(commit), entry).decode(errors="replace").splitlines()
            return [clip(line, _LONGEST_LINE) for line in lines[-_MOST_LINES:]]
    return []


def delete(repo: Repo, remote: str, runs: Iterable[BranchRun]) -> bool:
    return delete_refs(repo, remote, [run.ref for run in runs])
