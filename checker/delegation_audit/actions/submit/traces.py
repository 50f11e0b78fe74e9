"""What a clone remembers of work that the checked-out branch does not have."""

import math
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.documents import parse_time
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.protect.gather.history import tasks_spent_by
from delegation_audit.protect.judge import Judgement
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.current_branch import uncommitted
from delegation_audit.system.git.repo import Commit, Repo, sides_in
from delegation_audit.system.git.worktrees import list_worktrees
from delegation_audit.trust.formats.submission import FOLDER, TaskKey
from delegation_audit.trust.require import Delivery, is_among_submissions

_MOST_REFLOG_ENTRIES = 1000


def paths_taken_out(judgement: Judgement, submissions: Collection[str]) -> dict[str, list[str]]:
    """By submission, the sorted paths that the branch changed when that file was committed, and changes no longer."""
    if not submissions or judgement.old is None:
        return {}
    repo, had = judgement.repo, dict[str, set[str]]()
    commits = [commit.id for commit in _own_commits(repo, judgement.old)]
    for commit, path, line in repo.diffs(commits, "--", *pathspecs.at_least(submissions)):
        if path in submissions and sides_in(line).is_added:
            fork = repo.tree(repo.merge_base(commit, judgement.old))
            had.setdefault(path, set()).update(repo.path_changes(fork.id, repo.tree(commit).id))
    return {path: sorted(paths - judgement.update.changes.keys()) for path, paths in had.items()}


def tasks_taken_back(judgement: Judgement) -> set[TaskKey]:
    """The tasks of the submissions that this very branch has had and no longer has, though it was squashed since."""
    repo = judgement.repo
    tips = repo.text("rev-list", "--walk-reflogs", f"--max-count={_MOST_REFLOG_ENTRIES}", repo.branch or "HEAD", "--")
    commits = repo.commits(["HEAD", *tips.split(), f"^{judgement.old}"], "--no-merges")
    diffs = repo.diffs([commit.id for commit in commits], "--diff-filter=D", "--", f":(literal){FOLDER}")
    return {task for _, _, line in diffs for task in tasks_spent_by(repo, sides_in(line).old)}


class Trace(NamedTuple):
    """A change of one path that neither the branch nor its target has."""

    time: float
    path: str
    how: str  # completes a sentence that starts with the path


def trace_of(judgement: Judgement, delivery: Delivery, traces: Iterable[Trace]) -> Trace | None:
    """A change in a task's surface since the task started. With none, its work is all in the branch, if it has any."""
    surface = surface_of(delivery.task.surface, delivery.grant.plan.root)
    started = _started(judgement.copy_of(delivery).replay, delivery.task.id)
    return next((trace for trace in traces if trace.time >= started and surface.covers(trace.path)), None)


def find_traces(judgement: Judgement, of_own_tasks: Callable[[list[str]], Collection[str]]) -> list[Trace]:
    """All work that the clone knows of and that the change lacks.

    `of_own_tasks` gives those of some sorted paths that the tasks of the change have.
    """
    repo, target, changes = judgement.repo, judgement.old or "HEAD", judgement.update.changes
    traces = list(_not_committed(repo))
    # What this very branch has put back counts whatever its date.
    history = _traces_in(repo, repo.commits(["HEAD", f"^{target}"], "--no-merges"))
    put_back = sorted({trace.path for trace in history} - changes.keys())
    traces += [
        Trace(math.inf, path, "was changed here and put back") for path in {*put_back} - {*of_own_tasks(put_back)}
    ]
    present = repo.tree_changes("", judgement.new.tree)
    rewritten = _traces_in(repo, _own_commits(repo, target), unless=present)
    traces += [trace for trace in rewritten if trace.path not in changes]
    for tip in _other_tips(repo, target):
        differing = repo.path_changes(judgement.new.tree, repo.tree(tip).id)
        theirs = _traces_in(repo, repo.commits([tip, "^HEAD", f"^{target}"], "--no-merges"))
        traces += [trace for trace in theirs if trace.path in differing]
    in_plan = judgement.policy.globs.enclosing
    return sorted(
        one for one in traces if not is_among_submissions(one.path) and not in_plan(one.path.rpartition("/")[0])
    )


def _traces_in(repo: Repo, commits: Sequence[Commit], unless: Mapping[str, str] | None = None) -> Iterator[Trace]:
    """Each path that each commit changes. `unless` has the files of a tree, and what that has already is left out."""
    for commit, path, line in repo.diffs(commit.id for commit in commits):
        sides = sides_in(line)
        if unless is None or unless.get(path) != (None if sides.is_deleted else sides.new):
            yield Trace(repo.objects.committed_at(commit), path, f"is changed by the commit {commit[:12]}")


def _other_tips(repo: Repo, target: str) -> set[str]:
    """The tips of the branches and worktrees that the target and HEAD lack, but for this branch's pushed copies."""
    options = f"--no-merged={target}", "--no-merged=HEAD", "--format=%(objectname) %(refname)"
    rows = (
        row.partition(" ") for row in repo.text("for-each-ref", *options, "refs/heads/", "refs/remotes/").split("\n")
    )
    pushed_copy = re.compile("refs/remotes/[^/]+/" + re.escape(repo.branch.removeprefix("refs/heads/")))
    detached = {worktree.head for worktree in list_worktrees(repo) if worktree.head and not worktree.branch}
    return detached | {tip for tip, _, ref in rows if tip and not pushed_copy.fullmatch(ref)}


def _not_committed(repo: Repo) -> Iterator[Trace]:
    """The changes in each worktree, and in the stash."""
    for worktree in list_worktrees(repo):
        for path in uncommitted(Repo(worktree.path)):
            file = f"{worktree.path}/{path}"
            changed_at = os.lstat(file).st_ctime if os.path.lexists(file) else math.inf
            yield Trace(changed_at, path, f"has changes that are not committed, in {worktree.path}")
    entries = repo.text("rev-list", "--walk-reflogs", "refs/stash", "--").split() if repo.resolve("refs/stash") else []
    for stash in filter(None, map(repo.commit, entries)):
        # Its first parent is the commit that it was made on, and a third holds the untracked files.
        paths = list(repo.path_changes(repo.tree(next(iter(stash.parents), None)).id, stash.tree))
        paths += [path for untracked in stash.parents[2:] for path in repo.files_in(untracked)]
        yield from (Trace(repo.objects.committed_at(stash.id), path, "has changes in the stash") for path in paths)


def _started(replay: Replay, task: str) -> float:
    """When a task first started. A time that cannot be read, or that lies ahead, rules no commit out."""
    starts = (event for event in map(replay.event, replay.ordinals("task_start")) if event["task"] == task)
    first = next((parse_time(event["ts"]) for event in starts), None)
    return first.timestamp() if first and first.timestamp() <= time.time() else 0


def _own_commits(repo: Repo, target: str) -> list[Commit]:
    """The commits that HEAD has or lately had, merges aside, and that the target lacks."""
    earlier = repo.text("rev-list", "--walk-reflogs", f"--max-count={_MOST_REFLOG_ENTRIES}", "HEAD", "--").split()
    return repo.commits(["HEAD", *dict.fromkeys(earlier), f"^{target}"], "--no-merges")
