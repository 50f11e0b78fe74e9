"""Who may change the paths of a commit in the making."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.files import Place, lookup
from delegation_audit.journal.rules import commits as rules
from delegation_audit.journal.rules.commits import Changes, Recorded, writers
from delegation_audit.journal.rules.launch import READ_ONLY_NOTE
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.worktree_index import WorktreeIndex, branch_delegation
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Repo

_INTEGRATING = ("SQUASH_MSG", "CHERRY_PICK_HEAD", "REBASE_HEAD")
LOST_MAIN = (
    "git keeps no trace of where this repository's main checkout is, so its plans were not seen: "
    "run `delegation-audit checkpoint` there once"
)


class PendingCommit(NamedTuple):
    """A commit in the making."""

    repo: Repo
    tree: Tree
    changes: Changes  # those that differ from every parent
    merging: list[str]


def check_delegate(worktrees: WorktreeIndex, pending: PendingCommit) -> Iterator[Finding]:
    """The findings for a commit that a delegate is making: paths that it may not change, and launches of its own.

    A delegate answers for its own commit, never for the parent's faults.
    """
    delegates = worktrees.delegates_here
    if faults := list(rules.delegate_faults(delegates, pending.changes, made=False)):
        undone = _undone(worktrees, delegates[0], pending, [fault.path or "" for fault in faults])
        yield from (fault for fault in faults if fault.path not in undone)
    yield from (rules.nested(delegates[0], child) for child in _own_launches(worktrees, pending))


def _undone(worktrees: WorktreeIndex, delegate: Recorded, pending: PendingCommit, paths: list[str]) -> set[str]:
    """Paths that go back to how they were before the delegate's first commit, as when it amends away a stray change."""
    repo, home = pending.repo, worktrees.worktree_at(delegate.replay.place.files.location)
    theirs = home.head if home and home.path != repo.top else None
    if not (repo.head and theirs):
        return set()
    fork = repo.merge_base(repo.head.id, theirs)
    if not fork:
        return set()
    was, now = repo.tree(fork), repo.tree(repo.head)
    return {path for path in paths if lookup(was, path) == lookup(pending.tree, path) != lookup(now, path)}


def _own_launches(worktrees: WorktreeIndex, pending: PendingCommit) -> Iterator[Recorded]:
    """Launches in this worktree's plans that neither another worktree nor a parent commit has."""
    repo, auditor = pending.repo, worktrees.auditor
    committed = [repo.tree(commit) for commit in (repo.head, *pending.merging)]
    if not worktrees.is_linked:
        return
    for place in read_checkout(repo, auditor.policy).places:
        replay = auditor.replay(place)
        new = set(replay.state.delegations)
        for other in worktrees.elsewhere:
            if other.place.name == replay.place.name:
                new.difference_update(other.state.delegations)
        if not new:
            continue
        for tree in committed:
            new.difference_update(auditor.replay(Place(tree, replay.place.folder)).state.delegations)
        yield from (Recorded(replay, replay.state.delegations[name]) for name in sorted(new))


def check_owned_paths(worktrees: WorktreeIndex, pending: PendingCommit, replays: list[Replay]) -> Iterator[Finding]:
    """A finding for each staged path that an open delegation owns, unless the change comes from that delegate."""
    for owner in writers(replays):
        if faults := list(rules.owned_path_faults(owner, pending.changes)):
            theirs = _integrated(worktrees, owner, pending)
            yield from (fault for fault in faults if fault.path not in theirs)


def _integrated(worktrees: WorktreeIndex, owner: Recorded, pending: PendingCommit) -> set[str]:
    """Paths that come from the delegate's own commits, by merge, squash, cherry-pick or rebase."""
    repo = pending.repo
    tips = worktrees.tips_of(owner, repo.refs("refs/heads/", "refs/remotes/"))
    commits = []
    if tips:
        exclusions = [f"^{repo.head.id}"] if repo.head else []
        commits = repo.commits([*tips, *exclusions])
    being_integrated = " ".join([*pending.merging, *map(repo.state_file, _INTEGRATING)])
    changed = repo.changed_paths(commit.id for commit in commits)
    if any(commit.id in being_integrated for commit in commits):
        return {path for paths in changed.values() for path in paths}
    integrated = set()
    for changes in changed.values():
        for path, change in changes.items():
            if pending.changes.get(path) == change:
                integrated.add(path)
    return integrated


def check_borrowed(worktrees: WorktreeIndex, pending: PendingCommit, names: Sequence[str]) -> Iterator[Finding]:
    """Holds a commit that is no delegate's to the delegations whose trailers it carries."""
    authors = []
    for name in names:
        plan, _, delegation_id = name.partition("/")
        for replay in worktrees.records_of(plan):
            delegation = replay.state.delegations.get(delegation_id)
            if delegation and delegation.writes:
                authors.append(Recorded(replay, delegation))
    hint = "this message has the delegate's trailer: put your own change in a commit of its own, without it"
    if authors:
        for fault in rules.delegate_faults(authors, pending.changes, made=True):
            yield fault._replace(hint=hint)


def disturbed_readers(replays: list[Replay]) -> Iterator[Finding]:
    """A finding for each open read-only delegation that a commit here would disturb.

    One is spared if its launch note says that no state of the checkout was recorded.
    """
    for replay in replays:
        for delegation in replay.open():
            if delegation.writes:
                continue
            if not replay.event(delegation.ordinal).get("note", "").startswith(READ_ONLY_NOTE + "none"):
                yield rules.read_only_disturbed(Recorded(replay, delegation))


def unrecorded_branch(repo: Repo, worktrees: WorktreeIndex) -> Finding | None:
    """A finding if the current branch is named for a delegation that is read-only, or that no record here has.

    It is asked only when no open delegate works here.
    """
    name = branch_delegation(repo.branch)
    if name is None:
        return None
    plan, _, delegation_id = name.partition("/")
    replays = worktrees.records_of(plan)
    for replay in replays:
        if delegation := replay.state.delegations.get(delegation_id):
            if delegation.writes:
                return None
            return rules.unrecorded(name, "the branch", "that delegation is read-only", True)
    if worktrees.lacks_main:
        raise CannotCheck(LOST_MAIN)
    live = any(replay.place.files.location for replay in replays)
    reason = "the plan's journal does not have it" if live else "its record is not in this clone"
    return rules.unrecorded(name, "the branch", reason, certain=live)
