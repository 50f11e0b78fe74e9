"""A range of commits, as its reviewer needs it: by task, with what needs a person's eye."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from delegation_audit.actions.check.revisions import Ranged
from delegation_audit.actions.judging import judge_in_clone, judge_unprotected
from delegation_audit.actions.review import facts
from delegation_audit.actions.witness.put_back import trees_of, with_earlier
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.journal.rules.chain import revision_documents
from delegation_audit.journal.rules.commits import Recorded
from delegation_audit.protect import proposing, targets
from delegation_audit.protect.explaining import with_nearest_tasks
from delegation_audit.protect.gather.paths import control_paths
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records.statements import for_tree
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
from delegation_audit.trust.formats.statement import Statement
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery, Way


class TaskRow(NamedTuple):
    """One task of a range, as the summary shows it."""

    delivery: Delivery
    replay: Replay
    paths: list[str]
    delegations: list[tuple[str, str]]  # each with its outcome
    approver: facts.Approver | None
    gates: list[facts.GateRun]
    witnesses: list[facts.WitnessRun]


class Widening(NamedTuple):
    """What an amendment allows beyond the revision before it."""

    plan: str
    revision: int
    signed: bool
    changes: list[widening.ScopeChange]


class Review(NamedTuple):
    """All that the summary of a range shows."""

    outcome: Outcome
    commits: int
    account: Account
    rows: list[TaskRow]
    unfinished: dict[str, tuple[str, list[str]]]  # by delegation, its outcome and its commits
    unobserved: list[str]
    widened: list[Widening]
    exceptions: list[GrantedException]
    named_by_checks: dict[str, str]  # by path, the check
    control_files: list[str]  # changes to CI or the policy


def review(repo: Repo, ranged: Ranged, start: str, vouched: list[Statement] | None) -> Review:
    """Gathers the summary of a range. `start` is the range's start, as the user named it."""
    auditor, commits, view = ranged.context.auditor, ranged.commits, RefView.of_clone(repo)
    commits_of: dict[str, list[str]] = {}  # by the delegation that their trailers name
    for commit in commits:
        for name in dict.fromkeys(commit.delegations):
            commits_of.setdefault(name, []).append(commit.id)
    judgement = ranged.judgement or _judgement(repo, ranged, start, vouched)
    likely = {name.partition("/")[0] for name in commits_of} | ranged.outcome.plan_names
    account = with_nearest_tasks(judgement) if judgement.ref else _unprotected_account(judgement, likely)
    about_it = for_tree(
        judgement.refs, judgement.new.tree, judgement.policy.keyring(WITNESS), auditor.verify, judgement.now
    )
    statements = [(stored.statement, stored.by) for stored in about_it if stored.statement]
    statements += [(statement, None) for statement in vouched or () if statement.tree == judgement.new.tree]
    rows = list(_rows(judgement, account, statements))
    delegations = DelegationIndex(view, auditor, [ranged.tip.id], ranged.context.plans_on_disk())
    by_trailer: dict[str, Recorded] = {}
    for name in commits_of:
        for recorded in delegations.find(name):
            by_trailer[name] = recorded
    plans = {row.replay.place.name: row.replay for row in rows}
    involved = plans.keys() | {recorded.replay.place.name for recorded in by_trailer.values()}
    checkpoints = sorted(checkpoint_refs.checkpoints_of(view, involved), key=lambda checkpoint: checkpoint.plan)
    changes = judgement.update.changes
    trees = judgement.repo.tree(judgement.old), judgement.repo.tree(judgement.new)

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
        _named_by_checks(judgement, rows),
        sorted({*control_paths(changes, *trees), *account.requirement.change.kinds.policy}),
    )


def _named_by_checks(judgement: Judgement, rows: list[TaskRow]) -> dict[str, str]:
    """By changed path, a check that runs it."""
    changes = judgement.update.changes
    checks = dict.fromkeys((row.replay.place.root, check) for row in rows for check in row.delivery.task.checks)
    checks |= dict.fromkeys(("", check) for check in judgement.policy.witness.checks)
    if not checks:
        return {}
    trees = with_earlier(
        trees_of(judgement.repo, judgement.new.tree), {path: sides.old for path, sides in changes.items()}
    )
    return {path: check for root, check in checks for path in running_the_check(check, root, changes, trees)}


def _judgement(repo: Repo, ranged: Ranged, start: str, vouched: list[Statement] | None) -> Judgement:
    """The judgement of a range that was checked for no ref.

    With no --ref, a range that starts at a protected ref's tip is still read as a change to that ref.
    """
    context, target, default = ranged.context, ranged.target, default_branch_seen_from(repo)
    for ref in targets.refs_at(repo, start or "HEAD", target, default):
        policy = choice.governing(repo, ref, context.policy, default)
        governed = context.under(policy)
        if policy.protects(ref) and (judgement := judge_in_clone(governed, ref, target, ranged.tip, vouched)):
            return judgement
    return judge_unprotected(context, target, ranged.tip, vouched)


def _unprotected_account(judgement: Judgement, likely: set[str]) -> Account:
    """The account where no ref is protected.

    Nothing has to be submitted, so each path goes to the first plan with it.
    """
    account = judgement.account
    standings = proposing.tasks_near(judgement, account.lacking_task, likely, enough=max(Gap))
    proposed = propose.as_submitted([standing.delivery for standing in standings])
    return proposing.as_if_submitted(judgement, [*judgement.change.submitted, *proposed])


def _rows(judgement: Judgement, account: Account, statements: list[tuple[Statement, str | None]]) -> Iterator[TaskRow]:
    by_task: dict[tuple[str, str], list[str]] = {}
    for path in sorted(account.nearest):
        delivery = account.nearest[path].delivery
        if account.ways.get(path) in (Way.TASK, None) and path != delivery.submission:
            by_task.setdefault((delivery.name, delivery.contract.id), []).append(path)
    for _, paths in sorted(by_task.items()):
        delivery = account.nearest[paths[0]].delivery
        replay, task = judgement.copy_of(delivery).replay, delivery.task.id
        newest = delivery.grant.newest
        if judgement.ref and newest and newest.by and not delivery.grant.closed:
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
    """The delegations of the rows' tasks, and those that trailers name."""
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
