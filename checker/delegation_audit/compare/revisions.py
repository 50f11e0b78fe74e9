"""`check --rev`, `--range` and `--checkpoints`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from delegation_audit.checkpoints import store
from delegation_audit.checkpoints.store import Checkpoint
from delegation_audit.checkpoints.verify import check_whole
from delegation_audit.compare.delegates import check_delegates
from delegation_audit.compare.moves import UNSHALLOW, Known, Move, Push, Update, new_commits
from delegation_audit.compare.push import check_updates
from delegation_audit.compare.steps import judge_tree, with_unchanged
from delegation_audit.engine.replay import Watch, unwatched
from delegation_audit.errors import CannotCheck
from delegation_audit.git import trees
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.ownership.site import Site, branch_delegation
from delegation_audit.plans import policies
from delegation_audit.plans.advice import Stage
from delegation_audit.plans.auditor import Auditor, Baseline, How
from delegation_audit.plans.cache import Cache
from delegation_audit.plans.find import read_checkout
from delegation_audit.plans.lineage import Lineage, Pairing
from delegation_audit.plans.outcome import Outcome
from delegation_audit.records.files import Place
from delegation_audit.records.policy import POLICY_FILE, Policy
from delegation_audit.records.statement import Statement

_DEFAULT_BRANCHES = (
    *(f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master")),
    *(f"refs/heads/{name}" for name in ("main", "master")),
)


class Ranged(NamedTuple):
    outcome: Outcome
    auditor: Auditor
    fork: str | None
    tip: Commit
    commits: list[Commit]
    protected: bool


def commit_named(repo: Repo, revision: str) -> Commit:
    if commit := repo.commit(revision or "HEAD"):
        return commit
    shallow = repo.text("rev-parse", "--is-shallow-repository") == "true"
    way_on = f"the clone is shallow, so {UNSHALLOW}" if shallow else "fetch it"
    raise CannotCheck(f"{revision} is not a commit here: {way_on}")


def check_checkpoints(
    repo: Repo, override: Policy | None, watch: Watch = unwatched, chosen: list[Checkpoint] | None = None
) -> Outcome:
    auditor = Auditor(override or policies.of_repository(repo), Cache(), watch)
    outcome, found = Outcome(auditor.policy), chosen or store.list_checkpoints(repo, store.NAMESPACE)
    _check_each(repo, auditor, outcome, found)
    outcome.require_plans(bool(found))
    return outcome


def _check_each(repo: Repo, auditor: Auditor, outcome: Outcome, checkpoints: Iterable[Checkpoint]) -> None:
    for checkpoint in {(one.commit, one.tail): one for one in checkpoints}.values():
        outcome.merge(check_whole(repo, auditor, checkpoint))


def check_revision(repo: Repo, revision: str, override: Policy | None, watch: Watch = unwatched) -> Outcome:
    """Every plan in a commit, under the policy that its commit hook had."""
    commit = commit_named(repo, revision)
    if at_tip := [one for one in store.list_checkpoints(repo, store.NAMESPACE) if one.commit == commit.id]:
        return check_checkpoints(
            repo, override, watch, [one for one in at_tip if one.ref.endswith(revision)] or at_tip[:1]
        )
    if not all(map(repo.commit, commit.parents)):
        raise CannotCheck(f"this clone is shallow, and lacks the parent of {commit.id[:12]}: {UNSHALLOW}")
    auditor, tree = Auditor(override or _policy_for(repo, commit, revision), Cache(), watch), repo.tree(commit)
    outcome, pairing = Outcome(auditor.policy), Lineage(repo, auditor.policy, commit.parents).pair(tree, commit.parents)
    how = How(Stage.of_commit(commit.parents), commit.id, everything=True)
    plans = trees.matching_folders(tree, auditor.policy.globs)
    judge_tree(auditor, outcome, tree, with_unchanged(pairing, tree, plans), how)
    outcome.require_plans(outcome.checked["plans"] > 0)
    if commit.delegations:
        push = Push(repo, [], [Move("", None, commit)], _known(repo, auditor, []))
        outcome.add(check_delegates(push, auditor, [commit])[0], commit.id)
    return outcome


def _policy_for(repo: Repo, commit: Commit, revision: str) -> Policy:
    """The first parent's, but for a plain commit of the policy alone. A merge brings in more than it changes."""
    if len(commit.parents) < 2 and list(repo.changed_paths([commit.id])[commit.id]) == [POLICY_FILE]:
        return policies.from_tree(repo.tree(commit), f"at {revision}")
    return policies.from_tree(repo.tree(next(iter(commit.parents), None)), f"at the parent of {revision}")


def check_range(repo: Repo, span: str, override: Policy | None) -> Outcome:
    return judge_range(repo, span, override).outcome


def judge_range(
    repo: Repo,
    span: str,
    override: Policy | None,
    watch: Watch = unwatched,
    ref: str | None = None,
    vouched: list[Statement] | None = None,
) -> Ranged:
    """What B brings that A lacks, under the policy at A. A may have moved on, so the tips meet at their merge base.

    If `ref` is protected, B is judged as a push to it while it is at A.
    """
    start, dots, end = span.partition("..")
    if not dots:
        raise CannotCheck(f"--range takes A..B, not {span}")
    target, tip = commit_named(repo, start), commit_named(repo, end.removeprefix("."))
    commits = new_commits(repo, [tip.id], [target.id])
    ids, fork = {commit.id for commit in commits}, repo.merge_base(target.id, tip.id)
    name = ref if not ref or ref.startswith("refs/") else f"refs/heads/{ref}"
    policy = override or _policy_at(repo, target, tip, ids, name)
    borrowed = _default_policy(repo, name) if name and not override and not _protects(policy, name) else None
    auditor = Auditor(borrowed or policy, Cache(), watch)
    protected = _protects(auditor.policy, name)
    refs = repo.refs("refs/heads/dwp/", "refs/remotes/")
    updates = [Update(name or "", target.id if protected else fork, tip.id)]
    updates += [Update(branch, None, at) for branch, at in refs.items() if branch_delegation(branch) and at in ids]
    known = _known(repo, auditor, [target.id])._replace(vouched=vouched, default_ref=name or "", proposed=name)
    pushed = check_updates(repo, auditor, updates, known)
    outcome, consulted = pushed.outcome, pushed.consulted
    if borrowed:
        outcome.notes.append(f"the policy at {start} does not protect {name}, so the default branch's was used")
    if name and not protected:
        outcome.notes.append(f"the policy does not protect {name}, so its paths need no account")
    if ids and fork != target.id:
        _check_returns(repo, auditor, outcome, target, tip, fork)
    # No server has judged what was fetched from a host without hooks.
    _check_each(repo, auditor, outcome, (one for one in consulted if one.ref.startswith(store.FETCHED)))
    return Ranged(outcome, auditor, fork, tip, commits, protected)


def _protects(policy: Policy, ref: str | None) -> bool:
    return bool(ref and policy.protect and policy.protect.covers(ref))


def _default_policy(repo: Repo, ref: str) -> Policy | None:
    """The default branch's, if it protects another ref: a branch from an old tag may be older than the policy."""
    for name in _DEFAULT_BRANCHES:
        if tip := repo.commit(name):
            branch = (repo.target_of(name) or name).removeprefix("refs/remotes/origin/").removeprefix("refs/heads/")
            policy = Policy() if ref == f"refs/heads/{branch}" else _last_sound_policy(repo, tip)
            return policy if _protects(policy, ref) else None
    return None


def _last_sound_policy(repo: Repo, tip: Commit) -> Policy:
    def versions() -> Iterator[str]:
        yield tip.id
        yield from repo.text("rev-list", "--first-parent", tip.id, "--", POLICY_FILE).split()

    for commit in versions():
        with suppress(CannotCheck):
            return policies.from_tree(repo.tree(commit), f"at {commit[:12]}")
    return Policy()


def _policy_at(repo: Repo, target: Commit, tip: Commit, commits: Iterable[str], ref: str | None) -> Policy:
    try:
        return policies.from_tree(repo.tree(target), f"at {target.id[:12]}")
    except CannotCheck:
        # A broken policy can be replaced by a change that does nothing else.
        if {path for paths in repo.changed_paths(commits).values() for path in paths} != {POLICY_FILE}:
            raise
        policies.from_tree(repo.tree(tip), f"at {tip.id[:12]}")
        # On a protected ref, not by just anyone.
        return before if ref and _protects(before := _last_sound_policy(repo, target), ref) else Policy()


def _check_returns(
    repo: Repo, auditor: Auditor, outcome: Outcome, target: Commit, tip: Commit, fork: str | None
) -> None:
    """A plan that B brings, and that A has removed since they forked, must extend A's last version as in a merge."""
    tree, lineage, returning = repo.tree(tip), Lineage(repo, auditor.policy, [target.id]), Pairing({}, [], [])
    for (folder, _, _), is_plan in trees.differing_folders(repo.tree(fork), tree, auditor.policy.globs):
        place = Place(tree, folder)
        earlier = (Place(repo.tree(one), folder) for one in (fork, target))
        is_new = is_plan and place.has_records and not any(one.has_records for one in earlier)
        if is_new and (removed := lineage.origins(place, [target.id], [tip.id])):
            returning.baselines[folder] = list(map(Baseline, removed))
    judge_tree(auditor, outcome, tree, returning, How(Stage.TIP, tip.id, narrow=True))


def live_places(repo: Repo, auditor: Auditor, tracked: bool = False) -> list[Place]:
    if not repo.has_work_tree:
        return []
    checkout = read_checkout(repo, auditor.policy)
    return Site(repo, auditor).places_elsewhere + (checkout.places if tracked else checkout.untracked)


def _known(repo: Repo, auditor: Auditor, targets: list[str]) -> Known:
    branches = targets or list(repo.refs("refs/heads/", "refs/remotes/").values())
    return Known(targets, branches, next(iter(targets), None), partial(live_places, repo, auditor))
