"""The pre-push hook, run by git itself or through pre-commit."""

import os
import sys
from contextlib import suppress
from functools import lru_cache

from delegation_audit.actions.check.delegates import check_delegates
from delegation_audit.actions.check.ignored import Keeping, check_and_checkpoint
from delegation_audit.actions.check.moves import Known, Update
from delegation_audit.actions.check.parents import checkpoint_parents
from delegation_audit.actions.check.push import Pushed, check_updates
from delegation_audit.errors import CannotCheck
from delegation_audit.hooks.updates import PUSH, parse_updates
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.report import text
from delegation_audit.store.checkpoints import checkpoint_refs, share
from delegation_audit.store.checkpoints.sync import Standing
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import policies
from delegation_audit.store.worktree_index import WorktreeIndex, branch_delegation
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import note_checkout


def pre_push(arguments: list[str], override: Policy | None) -> int:
    note_checkout(repo := Repo())
    remote, updates = _given(repo, arguments)
    policy = override or policies.at_head(repo)
    publishes = bool(remote) and repo.config("delegationAudit.autoPublish", "bool") == "true"
    with Cache(repo.common_dir) as cache:
        outcome, worktrees = Outcome(policy), WorktreeIndex(repo, auditor := Auditor(policy, cache))
        checkout = read_checkout(repo, policy, note_ids=True) if repo.has_work_tree else None
        if checkout and not worktrees.delegates_here:
            outcome.merge(
                check_and_checkpoint(repo, worktrees, checkout.untracked, how=Keeping(with_head=publishes)).outcome
            )
        known = _known(repo, worktrees, remote, checkout.places if checkout else [])
        known = known._replace(guards=(guards := _guards(repo, updates, known.trunk, override)))
        if remote:
            _fetch_evidence(repo, remote, [one.new for one in updates if one.new and one.ref in guards])
        outcome.merge((pushed := check_updates(repo, auditor, updates, known)).outcome)
        refused = publishes and not outcome.errors and _publish(repo, worktrees, remote, outcome)
        if remote and not outcome.errors:
            _as_the_remote_will(repo, auditor, remote, pushed, outcome)
    return text.show_briefly(outcome) or int(refused and policy.enforce)


def _given(repo: Repo, arguments: list[str]) -> tuple[str, list[Update]]:
    if arguments:
        remote, updates = arguments[0], parse_updates(sys.stdin.buffer.read(), PUSH)
    else:
        # pre-commit keeps git's input to itself, and tells us of the first ref only.
        remote, env = os.environ.get("PRE_COMMIT_REMOTE_NAME", ""), os.environ
        tip = repo.resolve(env.get("PRE_COMMIT_TO_REF") or env.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD")
        updates = [Update(env.get("PRE_COMMIT_REMOTE_BRANCH", ""), env.get("PRE_COMMIT_FROM_REF"), tip)] if tip else []
    # A remote's old tip that we lack cannot be compared with. Git refuses that push, unless it is forced.
    return remote, [one._replace(old=repo.resolve(one.old + "^{object}") if one.old else None) for one in updates]


def _known(repo: Repo, worktrees: WorktreeIndex, remote: str, own_plans: list[Place]) -> Known:
    """What any remote has was judged when it got there."""
    fetched = repo.refs("refs/remotes/")
    trunks = (fetched.get(f"refs/remotes/{remote}/{name}") for name in ("HEAD", "main", "master"))
    local = [tip for ref, tip in repo.refs("refs/heads/").items() if not branch_delegation(ref)]
    tips = list(fetched.values())
    known = Known(tips, tips, next(filter(None, trunks), None), lambda: worktrees.places_elsewhere + own_plans, local)
    prefix = f"refs/remotes/{remote}/"
    theirs = {"refs/heads/" + ref.removeprefix(prefix): tip for ref, tip in fetched.items() if ref.startswith(prefix)}
    default = next((ref for ref, tip in theirs.items() if tip == known.trunk and ref != "refs/heads/HEAD"), None)
    default = next((ref for ref in ("refs/heads/main", "refs/heads/master") if theirs.get(ref) == known.trunk), default)
    return known._replace(refs=theirs, default_ref=default)


def _guards(repo: Repo, updates: list[Update], trunk: str | None, override: Policy | None) -> dict[str, Policy]:
    """By protected ref, the policy of the remote's default branch, or else of the ref. Never that of the change."""

    @lru_cache
    def policy_at(tip: str) -> Policy:
        with suppress(CannotCheck):  # the push may be the one that mends it
            return policies.from_tree(repo.tree(repo.commit(tip)), f"at {tip[:12]}")
        return Policy()

    found: dict[str, Policy] = {}
    for ref, old, _ in (one for one in updates if not one.ref.startswith(checkpoint_refs.NAMESPACE)):
        for policy in [override] if override else map(policy_at, filter(None, [trunk, old])):
            if policy.protect and policy.protect.covers(ref):
                found.setdefault(ref, policy)
    return found


def _fetch_evidence(repo: Repo, remote: str, tips: list[str]) -> None:
    """A person signs and CI witnesses elsewhere. If the remote cannot be asked, what is here has to do."""
    if not tips:
        return
    from delegation_audit.store import signed_changes
    from delegation_audit.store import statement_sharing as statements

    with suppress(CannotCheck):
        share.fetch(repo, remote)
    with suppress(CannotCheck):
        signed_changes.fetch(repo, remote)
    for tree in {commit.tree for commit in map(repo.commit, tips) if commit}:
        with suppress(CannotCheck):
            statements.fetch(repo, remote, tree)


def _publish(repo: Repo, worktrees: WorktreeIndex, remote: str, outcome: Outcome) -> bool:
    """True if the remote refused a checkpoint. A delegate publishes its parent's plans, and answers for none."""
    outcome.notes += checkpoint_parents(worktrees)
    done = share.publish(repo, worktrees.auditor, remote)
    outcome.notes += [f"published {one.ref}" for one in done.sent]
    outcome.notes += [sync.describe(one.plan) for one, sync in done.held if sync.standing is Standing.diverged]
    outcome.add(done.secrets.findings)
    for line in done.refusal:
        print(text.inert(line))
    return bool(done.refusal)


def _as_the_remote_will(repo: Repo, auditor: Auditor, remote: str, pushed: Pushed, outcome: Outcome) -> None:
    """It has neither our plans on disk nor our other branches to tell whose a commit is."""
    theirs = pushed.push.known._replace(live=list, parents=(), checkpoints=checkpoint_refs.fetched_from(remote))
    for fetched in (False, True):
        found = check_delegates(pushed.push._replace(known=theirs), auditor, pushed.commits)[0]
        if not (errors := [one for one in found if one.severity == ERROR]):
            return
        with suppress(CannotCheck):
            if not fetched:
                share.fetch(repo, remote)
    for one in errors:
        outcome.add([one._replace(message=f"by what {remote} has on record, {one.message}")], one.commit)
