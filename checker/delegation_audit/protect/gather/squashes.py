"""Finding the signed branch behind a host's squash or rebase.

Unsigned commits that leave exactly the clean merge of a branch add nothing to it. So they are read as that merge, and
the branch's own commits take their place.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.changes import PathChange
from delegation_audit.protect.gather.committers import CommitReader
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import new_commits
from delegation_audit.trust.evidence import People, Update
from delegation_audit.trust.people import committed_paths, counts

PULL_FOLDERS = "refs/pull/", "refs/merge-requests/"  # where hosts keep the head of each pull request
_HOSTS_REFS = ("refs/heads/", "refs/remotes/", *PULL_FOLDERS)


class Unsquashed(NamedTuple):
    """An update's commits, with each squash given as a merge of the signed branch behind it."""

    people: People
    commits: list[Commit]  # parents first
    tips: Mapping[str, str] = {}  # by the last commit of each squash, the tip of its branch


def with_branches(
    merges: Merges,
    reader: CommitReader,
    update: Update,
    old: str,
    commits: list[Commit],
    wanted: Collection[str],
    branches: Iterable[str],
) -> Unsquashed:
    """The update's commits, with each squash replaced where that brings the `wanted` paths nearer to a signer.

    `branches` are the tips to try.
    """
    repo, best = merges.repo, Unsquashed(reader.people(update, commits), commits)

    def progress(trial: Unsquashed) -> tuple[int, int]:
        """Where two squashes change one file, replacing the first gives it no signer yet."""
        counted = {commit.id for commit in trial.people.commits if counts(commit)}
        unsigned = [commit for commit in trial.commits if commit.id not in counted]
        in_the_way = sum(not set(wanted).isdisjoint(reader.changes.of(commit)) for commit in unsigned)
        return len(committed_paths(update, trial.people).signers.keys() & wanted), -in_the_way

    for tip in _signed_branches(repo, reader, old, wanted, branches):
        reader.changes.read(best.commits)
        so_far = progress(best)
        if so_far[0] == len(wanted):
            break
        for merge, replaced in _squashes_of(merges, reader, old, best.commits, tip):
            branch = new_commits(repo, [tip], [old])
            left_out = {*replaced, *(commit.id for commit in branch)} - {merge.id}
            rest = [merge if commit.id == merge.id else commit for commit in best.commits if commit.id not in left_out]
            tips = {**best.tips, merge.id: tip}
            trial = Unsquashed(reader.people(update, branch + rest, tips), branch + rest, tips)
            if progress(trial) > so_far:
                best = trial
                break
    return best


def repeated_paths(
    merges: Merges, reader: CommitReader, real: Sequence[Commit], unsquashed: Unsquashed
) -> dict[str, set[str]]:
    """By commit of a squash or a rebase, the paths on which it only does again what signed commits did."""
    originals: dict[str, list[PathChange]] = {}
    for commit in unsquashed.commits:
        if commit.id not in unsquashed.tips and reader.is_by_committer(commit.id):
            for path, change in reader.changes.of(commit).items():
                originals.setdefault(path, []).append(change)
    kept = set(unsquashed.commits)
    repeats: dict[str, set[str]] = {}
    for commit in (commit for commit in real if commit not in kept):
        own = repeats[commit.id] = set()
        for path, change in reader.changes.of(commit).items():
            if commit.id in unsquashed.tips:
                own.add(path)
            elif original := next((one for one in originals.get(path, ()) if merges.repeats(change, one)), None):
                own.add(path)
                originals[path].remove(original)
    return repeats


def unmerged_branches(repo: Repo, old: str, landed: str | None = None) -> list[str]:
    """The tips of the branches that the ref lacks, newest first.

    With a commit that has `landed`, only those that lack it.
    """
    options = [f"--no-merged={old}", "--sort=-committerdate", "--format=%(objectname)"]
    if landed:
        options.append(f"--no-contains={landed}")
    return repo.text("for-each-ref", *options, *_HOSTS_REFS).split()


def _signed_branches(
    repo: Repo, reader: CommitReader, old: str, paths: Collection[str], branches: Iterable[str]
) -> Iterator[str]:
    """The tips that have a signed commit which the ref lacks and which changes one of the paths."""
    tips = list(dict.fromkeys(branches))
    unmerged = repo.commits([*tips, f"^{old}"])
    changing = repo.diffs([commit.id for commit in unmerged], "-c", "--root", "--", *pathspecs.at_least(paths))
    touching = {commit_id for commit_id, path, _ in changing if path in paths}
    reaches_signed = {commit_id for commit_id in touching if reader.has_signature(commit_id)}
    for commit in unmerged:
        if reaches_signed.intersection(commit.parents):
            reaches_signed.add(commit.id)
    return (tip for tip in tips if tip in reaches_signed)


def _squashes_of(
    merges: Merges, reader: CommitReader, old: str, commits: Sequence[Commit], tip: str
) -> Iterator[tuple[Commit, set[str]]]:
    """The sets of commits that leave the clean merge of a branch: the whole update, or a run of unsigned commits.

    Each comes with its last commit, given as that merge. A host's own signature on a squash makes no difference.
    """
    repo, by_id = merges.repo, {commit.id: commit for commit in commits}

    def gives(start: str, tree: str) -> bool:
        merged = merges.of_commits(start, tip)
        return merged is not None and merged.is_clean and merged.tree == tree

    def is_plain(commit: Commit) -> bool:
        return len(commit.parents) == 1 and not reader.is_by_committer(commit.id)

    if tip in by_id:
        return
    if gives(old, commits[-1].tree):
        yield commits[-1]._replace(parents=(old, tip)), set(by_id)
    if len(commits) == 1:
        return
    paths = repo.tree_changes(repo.tree(repo.merge_base(old, tip)).id, repo.tree(tip).id).keys()
    for last in filter(is_plain, commits):
        run: list[Commit] = []
        first: Commit | None = last
        while first and is_plain(first) and paths >= reader.changes.of(first).keys():
            if not gives(first.parents[0], last.tree):
                break
            run.append(first)
            first = by_id.get(first.parents[0])
        if run:
            yield last._replace(parents=(run[-1].parents[0], tip)), {commit.id for commit in run}
