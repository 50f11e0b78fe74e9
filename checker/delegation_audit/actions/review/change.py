"""A range of commits, as its reviewer needs it: by task, with what needs a person's eye."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from delegation_audit.actions.check.revisions import Ranged
from delegation_audit.actions.protect import targets
from delegation_audit.actions.protect.judge import Judge
from delegation_audit.actions.protect.paths import judge_paths
from delegation_audit.actions.protect.refs import judge_for_branch
from delegation_audit.actions.protect.sources import sources_in_clone
from delegation_audit.actions.review import facts
from delegation_audit.actions.witness.put_back import trees_of, with_earlier
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.statement import Statement
from delegation_audit.journal.rules.chain import revision_documents
from delegation_audit.journal.rules.commits import Recorded
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.adoptions import adoptions
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.plans.outcome import GrantedException, Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.refs import RefView
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust import propose, widening
from delegation_audit.trust.decide import Account
from delegation_audit.trust.earlier_tests.choice import running_the_check
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery, Way


class TaskRow(NamedTuple):
    delivery: Delivery
    replay: Replay
    paths: list[str]
    delegations: list[tuple[str, str]]  # each with its outcome
    approver: facts.Approver | None
    gates: list[facts.Gate]
    witnesses: list[facts.Witness]


class Widening(NamedTuple):
    plan: str
    revision: int
    signed: bool
    changes: list[widening.Change]


class Review(NamedTuple):
    outcome: Outcome
    commits: int
    account: Account
    rows: list[TaskRow]
    unfinished: dict[str, tuple[str, list[str]]]  # by delegation, its outcome and its commits
    unobserved: list[str]
    widened: list[Widening]
    exceptions: list[GrantedException]
    named_by_checks: dict[str, str]  # by path, the check
    judges: list[str]  # changes to CI or the policy


def review(repo: Repo, ranged: Ranged, start: str, vouched: list[Statement] | None) -> Review:
    """`start` is the range's start, as the user named it."""
    auditor, commits, view = ranged.context.auditor, ranged.commits, RefView.of_clone(repo)
    commits_of: dict[str, list[str]] = {}  # by the delegation that their trailers name
    for commit in commits:
        for name in dict.fromkeys(commit.delegations):
            commits_of.setdefault(name, []).append(commit.id)
    judge = ranged.judge or _judge(repo, ranged, start, vouched)
    likely = {name.partition("/")[0] for name in commits_of} | ranged.outcome.plan_names
    account = judge.explained if judge.ref else _unprotected_account(judge, likely)
    statements = [(stored.statement, stored.by) for stored in judge.stored if stored.statement]
    statements += [(statement, None) for statement in vouched or () if statement.tree == judge.new.tree]
    rows = list(_rows(judge, account, statements))
    delegations = DelegationIndex(view, auditor, [ranged.tip.id], ranged.context.plans_on_disk())
    by_trailer: dict[str, Recorded] = {}
    for name in commits_of:
        for recorded in delegations.find(name):
            by_trailer[name] = recorded
    plans = {row.replay.place.name: row.replay for row in rows}
    involved = plans.keys() | {recorded.replay.place.name for recorded in by_trailer.values()}
    checkpoints = sorted(checkpoint_refs.checkpoints_of(view, involved), key=lambda checkpoint: checkpoint.plan)
    changes = judge.update.changes
    trees = judge.repo.tree(judge.old), judge.repo.tree(judge.new)

    unfinished = {}
    for name, recorded in by_trailer.items():
        if recorded.delegation.state in ("failed", "cancelled"):
            unfinished[name] = facts.outcome_of(*recorded), commits_of[name]
    unobserved = []
    for recorded in _involved(rows, by_trailer):
        if recorded.delegation.state == "completed" and facts.trust_in(*recorded) != "observed":
            unobserved.append(recorded.name)
    widened: list[Widening] = []
    for replay in plans.values():
        widened += _widenings(replay, Place(repo.tree(ranged.fork), replay.place.folder))
    exceptions = list(dict.fromkeys([*ranged.outcome.exceptions, *adoptions(repo, checkpoints)]))
    return Review(
        ranged.outcome,
        len(commits),
        account,
        rows,
        unfinished,
        unobserved,
        widened,
        exceptions,
        _named_by_checks(judge, rows),
        sorted({*judge_paths(changes, *trees), *account.requirement.change.kinds.policy}),
    )


def _named_by_checks(judge: Judge, rows: list[TaskRow]) -> dict[str, str]:
    """By changed path, a check that runs it."""
    changes = judge.update.changes
    checks = dict.fromkeys((row.replay.place.root, check) for row in rows for check in row.delivery.task.checks)
    checks |= dict.fromkeys(("", check) for check in judge.policy.witness.checks)
    if not checks:
        return {}
    trees = with_earlier(trees_of(judge.repo, judge.new.tree), {path: sides.old for path, sides in changes.items()})
    return {path: check for root, check in checks for path in running_the_check(check, root, changes, trees)}


def _judge(repo: Repo, ranged: Ranged, start: str, vouched: list[Statement] | None) -> Judge:
    """With no --ref, a range that starts at a protected ref's tip is still read as a change to that ref."""
    context, target, default = ranged.context, ranged.target, default_branch_seen_from(repo)
    for ref in targets.refs_at(repo, start or "HEAD", target, default):
        policy = choice.governing(repo, ref, context.policy, default)
        if policy.protects(ref):
            governed = context.under(policy)
            if judge := judge_for_branch(governed, sources_in_clone(context, ref, vouched), ref, target, ranged.tip):
                return judge
    judge = judge_for_branch(context, sources_in_clone(context, None, vouched), None, target, ranged.tip)
    assert judge is not None
    return judge


def _unprotected_account(judge: Judge, likely: set[str]) -> Account:
    """Nothing has to be submitted there, so each path goes to the first plan that has it."""
    account = judge.account
    standings = judge.unsubmitted(judge.lacking_task(account), likely, enough=max(Gap))
    proposed = propose.as_submitted([standing.delivery for standing in standings])
    change = account.requirement.change
    return judge.decide(change._replace(submitted=[*change.submitted, *proposed]))


def _rows(judge: Judge, account: Account, statements: list[tuple[Statement, str | None]]) -> Iterator[TaskRow]:
    by_task: dict[tuple[str, str], list[str]] = {}
    for path in sorted(account.nearest):
        delivery = account.nearest[path].delivery
        if account.ways.get(path) in (Way.TASK, None) and path != delivery.submission:
            by_task.setdefault((delivery.name, delivery.contract.id), []).append(path)
    for _, paths in sorted(by_task.items()):
        delivery = account.nearest[paths[0]].delivery
        replay, task = judge.grants.copy_of(delivery).replay, delivery.task.id
        newest = delivery.grant.newest
        if judge.ref and newest and newest.by and not delivery.grant.closed:
            approver: facts.Approver | None = facts.Approver(
                delivery.grant.contract.revision, newest.by, newest.approval.when, True
            )
        else:
            approver = facts.approver_of(replay, delivery.contract)
        yield TaskRow(
            delivery,
            replay,
            paths,
            [
                (delegation.id, facts.outcome_of(replay, delegation))
                for delegation in facts.delegations_of(replay, task)
            ],
            approver,
            facts.gates_of(replay, task),
            list(facts.witnesses_of(replay, task, statements)),
        )


def _involved(rows: list[TaskRow], by_trailer: dict[str, Recorded]) -> list[Recorded]:
    by_name = dict(by_trailer)
    for row in rows:
        for delegation in facts.delegations_of(row.replay, row.delivery.task.id):
            recorded = Recorded(row.replay, delegation)
            by_name[recorded.name] = recorded
    return list(by_name.values())


def _widenings(replay: Replay, before: Place) -> Iterator[Widening]:
    """The amendments that the range's start does not have. Of an ignored plan, that is all of them."""
    if len(replay.chain.final) <= 1 or replay.chain.fault:
        return
    for old, new in pairwise(revision_documents(replay)):
        wider = [change for change in widening.changes(old, new) if change.widens]
        if wider and f"contract.r{new['revision']}.json" not in before.listing(layout.REVISIONS):
            signed = replay.policy.approvers is not None and new["revision"] <= replay.signatures.covered
            yield Widening(replay.place.name, new["revision"], signed, wider)
