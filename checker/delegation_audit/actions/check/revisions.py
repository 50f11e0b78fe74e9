"""`check --rev`, `--range` and `--checkpoints`."""

from collections.abc import Iterable
from typing import NamedTuple

from delegation_audit.actions.check.delegates import check_delegates
from delegation_audit.actions.check.push import check_pushed_commits
from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.engine.replay import ProgressCallback, no_progress
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect import targets
from delegation_audit.protect.explaining import findings_of
from delegation_audit.protect.history.release import check_new_tag
from delegation_audit.protect.judge import Judgement, checkpoints_relied_on
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.verify import check_whole
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.lineage import Lineage, Pairing, assess_tree, with_unchanged
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.policy.default_branch import DefaultBranch, default_branch_seen_from
from delegation_audit.store.pushes import Destination, Push, RefUpdate
from delegation_audit.store.refs import FETCHED, NAMESPACE, RefView
from delegation_audit.store.worktree_index import branch_delegation
from delegation_audit.system.git import trees
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import UNSHALLOW, commit_named, new_commits
from delegation_audit.trust import refusal
from delegation_audit.trust.formats.statement import Statement


class Ranged(NamedTuple):
    """What `check --range` found, with what a summary of the range needs."""

    outcome: Outcome
    context: Context
    target: Commit
    fork: str | None
    tip: Commit
    commits: list[Commit]
    judgement: Judgement | None  # if the range was judged as an update of a protected ref


def check_checkpoints(
    repo: Repo,
    override: Policy | None,
    progress: ProgressCallback = no_progress,
    chosen: list[Checkpoint] | None = None,
) -> Outcome:
    """Audits the whole history of some checkpoints, or of all."""
    auditor = Context(repo, choice.of_repository(repo, override), Cache(), progress).auditor
    outcome = Outcome(auditor.policy)
    checkpoints = chosen or checkpoint_refs.list_checkpoints(repo, NAMESPACE)
    _check_each(repo, auditor, outcome, checkpoints)
    outcome.require_plans(bool(checkpoints))
    return outcome


def _check_each(repo: Repo, auditor: Auditor, outcome: Outcome, checkpoints: Iterable[Checkpoint]) -> None:
    distinct = {(checkpoint.commit, checkpoint.tail): checkpoint for checkpoint in checkpoints}
    for checkpoint in distinct.values():
        outcome.merge(check_whole(repo, auditor, checkpoint))


def check_revision(
    repo: Repo, revision: str, override: Policy | None, progress: ProgressCallback = no_progress
) -> Outcome:
    """Audits every plan in a commit, under the policy that its commit hook had."""
    commit = commit_named(repo, revision)
    checkpoints = checkpoint_refs.list_checkpoints(repo, NAMESPACE)
    at_tip = [checkpoint for checkpoint in checkpoints if checkpoint.commit == commit.id]
    if at_tip:
        named = [checkpoint for checkpoint in at_tip if checkpoint.ref.endswith(revision)]
        return check_checkpoints(repo, override, progress, named or at_tip[:1])
    if not all(map(repo.commit, commit.parents)):
        raise CannotCheck(f"this clone is shallow, and lacks the parent of {commit.id[:12]}: {UNSHALLOW}")
    context = Context(repo, override or choice.for_commit(repo, commit, revision), Cache(), progress)
    auditor, tree = context.auditor, repo.tree(commit)
    outcome, pairing = Outcome(auditor.policy), Lineage(repo, auditor.policy, commit.parents).pair(tree, commit.parents)
    options = AuditOptions(Stage.of_commit(commit.parents), commit.id, everything=True)
    plans = trees.matching_folders(tree, auditor.policy.globs)
    assess_tree(auditor, outcome, tree, with_unchanged(pairing, tree, plans), options)
    outcome.require_plans(outcome.checked["plans"] > 0)
    if commit.delegations:
        branches = list(repo.refs("refs/heads/", "refs/remotes/").values())
        destination = Destination(
            [], branches, DefaultBranch("HEAD", None), RefView.of_clone(repo), context.plans_on_disk
        )
        push = Push([RefUpdate("", None, commit.id)], destination)
        outcome.add(check_delegates(push, auditor, [commit], [])[0], commit.id)
    return outcome


def check_range(repo: Repo, span: str, override: Policy | None) -> Outcome:
    return examine_range(repo, span, override).outcome


def examine_range(
    repo: Repo,
    span: str,
    override: Policy | None,
    progress: ProgressCallback = no_progress,
    ref: str | None = None,
    vouched: list[Statement] | None = None,
) -> Ranged:
    """Checks what B brings that A lacks, under the policy at A.

    A may have moved on, so the tips meet at their merge base. If `ref` is protected, B is also judged as an update of
    it while it is at A, under the policy that governs it.
    """
    start, dots, end = span.partition("..")
    if not dots:
        raise CannotCheck(f"--range takes A..B, not {span}")
    target, tip = commit_named(repo, start), commit_named(repo, end.removeprefix("."))
    commits = new_commits(repo, [tip.id], [target.id])
    ids, fork = {commit.id for commit in commits}, repo.merge_base(target.id, tip.id)
    name = targets.full_name(repo, ref) if ref else None
    policy = own = override or choice.for_range(repo, target.id, tip.id, ids, name)
    default = default_branch_seen_from(repo) if name else None
    if name and not override:
        policy = choice.governing(repo, name, own, default)
    context = Context(repo, policy, Cache(), progress)
    auditor = context.auditor
    refs = repo.refs("refs/heads/dwp/", "refs/remotes/")
    updates = [RefUpdate(name or "", fork, tip.id)]
    updates += [RefUpdate(branch, None, at) for branch, at in refs.items() if branch_delegation(branch) and at in ids]
    onto = DefaultBranch(name or "", target.id)
    push = Push(updates, Destination([target.id], [target.id], onto, RefView.of_clone(repo), context.plans_on_disk))
    outcome, judgement = Outcome(policy), None
    # The ref has not really moved, so its new tip makes no commit the parent's.
    consulted = check_pushed_commits(context, push, [], outcome)
    if name and policy.protects(name):
        if tip.id != target.id and repo.reaches([target.id], tip.id):
            outcome.add([refusal.not_forward(name, target.id, tip.id)], tip.id)
        elif judgement := judge_in_clone(context, name, target, tip, vouched):
            outcome.add(findings_of(judgement), tip.id)
            consulted += checkpoints_relied_on(judgement)
        else:
            outcome.add([refusal.no_clean_merge(name, target.id, tip.id)], tip.id)
    elif name and not (policy.protect and name.startswith("refs/tags/")):
        outcome.notes.append(f"the policy does not protect {name}, so its paths need no account")
    if name and name.startswith("refs/tags/") and policy.protect:
        outcome.merge(check_new_tag(repo, name, end.removeprefix(".") or "HEAD", override))
    if policy != own:
        outcome.notes.append(f"the default branch's policy governs {name}, so that was used and not the one at {start}")
    if judgement and judgement.new != tip:
        outcome.notes.append(f"{end or 'HEAD'} is behind {start}, so its clean merge into that was judged")
    if ids and fork != target.id:
        _check_returns(repo, auditor, outcome, target, tip, fork)
    # No server has judged what was fetched from a host without hooks.
    _check_each(repo, auditor, outcome, (checkpoint for checkpoint in consulted if checkpoint.ref.startswith(FETCHED)))
    return Ranged(outcome, context, target, fork, tip, commits, judgement)


def _check_returns(
    repo: Repo, auditor: Auditor, outcome: Outcome, target: Commit, tip: Commit, fork: str | None
) -> None:
    """Checks each plan that B brings and that A has removed since they forked. It must extend A's last version."""
    tree, lineage, returning = repo.tree(tip), Lineage(repo, auditor.policy, [target.id]), Pairing({}, [], [])
    for (folder, _, _), is_plan in trees.differing_folders(repo.tree(fork), tree, auditor.policy.globs):
        place = Place(tree, folder)
        earlier = (Place(repo.tree(commit), folder) for commit in (fork, target))
        is_new = is_plan and place.has_records and not any(old.has_records for old in earlier)
        if is_new and (removed := lineage.origins(place, [target.id], [tip.id])):
            returning.baselines[folder] = list(map(Baseline, removed))
    assess_tree(auditor, outcome, tree, returning, AuditOptions(Stage.TIP, tip.id, narrow=True))
