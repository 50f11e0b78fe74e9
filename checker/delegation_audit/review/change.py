"""A range of commits, as its reviewer needs it: by task, with what needs a person's eye."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from delegation_audit.approvals import terms
from delegation_audit.checkpoints import store
from delegation_audit.checkpoints.adoptions import adoptions
from delegation_audit.compare.revisions import Ranged, live_places
from delegation_audit.git.repo import Repo
from delegation_audit.model.replay import Replay
from delegation_audit.ownership.register import Register
from delegation_audit.plans.outcome import Exemption, Outcome
from delegation_audit.protect.account import Account, Claim, Way
from delegation_audit.protect.refs import Sources, reckon
from delegation_audit.records import layout
from delegation_audit.records.files import Place
from delegation_audit.records.judges import JUDGES
from delegation_audit.records.statement import Statement
from delegation_audit.records.surface import surface_of
from delegation_audit.review import facts
from delegation_audit.rules.chain import revision_documents
from delegation_audit.rules.commits import Recorded

# A check that starts with one of these programs is defined by a file that it does not name.
_READ_BY = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    "pytest": ("pytest.ini", "conftest.py"),
    **dict.fromkeys(("npm", "yarn", "pnpm"), ("package.json",)),
}


class TaskRow(NamedTuple):
    claim: Claim
    paths: list[str]
    delegations: list[tuple[str, str]]  # each with its outcome
    approver: facts.Approver | None
    gates: list[facts.Gate]
    witnesses: list[facts.Witness]


class Widening(NamedTuple):
    plan: str
    revision: int
    signed: bool
    changes: list[terms.Change]


class Review(NamedTuple):
    outcome: Outcome
    commits: int
    account: Account
    rows: list[TaskRow]
    unaccounted: list[str]
    unfinished: dict[str, tuple[str, list[str]]]  # by delegation, its outcome and its commits
    unobserved: list[str]
    widened: list[Widening]
    exceptions: list[Exemption]
    named_by_checks: dict[str, str]  # by path, the check
    judges: list[str]  # changes to CI or the policy


def review(repo: Repo, ranged: Ranged, vouched: list[Statement] | None) -> Review:
    auditor, commits = ranged.auditor, ranged.commits
    checkpoints, live = store.list_checkpoints(repo, store.NAMESPACE), live_places(repo, auditor)
    names = dict.fromkeys(name for commit in commits for name in commit.delegations)
    likely = {name.partition("/")[0] for name in names} | ranged.outcome.plan_names
    found = reckon(
        repo, auditor, ranged.fork, ranged.tip, Sources(checkpoints, live, vouched=vouched), likely, ranged.protected
    )
    account, statements = found.account, [(one.statement, one.by) for one in found.stored if one.statement]
    rows = list(_rows(account, [*statements, *((one, None) for one in vouched or () if one.tree == ranged.tip.tree)]))
    register = Register(repo, auditor, [ranged.tip.id], checkpoints, live)
    recorded = {name: one for name in names for one in register.find(name)}
    plans = {row.claim.shelved.replay.place.name: row.claim.shelved for row in rows}
    own = [
        one for one in checkpoints if one.plan in plans.keys() | {one.replay.place.name for one in recorded.values()}
    ]
    return Review(
        ranged.outcome,
        len(commits),
        account,
        rows,
        [path for path in sorted(account.changes) if path not in account.ways],
        {
            name: (facts.outcome_of(*one), [commit.id for commit in commits if name in commit.delegations])
            for name, one in recorded.items()
            if one.delegation.state in ("failed", "cancelled")
        },
        [
            one.name
            for one in _involved(rows, recorded)
            if one.delegation.state == "completed" and facts.trust_in(*one) != "observed"
        ],
        [
            each
            for one in plans.values()
            for each in _widenings(one.replay, Place(repo.tree(ranged.fork), one.replay.place.folder))
        ],
        list(dict.fromkeys([*ranged.outcome.exceptions, *adoptions(repo, own)])),
        {path: check for row in rows for path, check in _named_by_checks(row.claim, account)},
        sorted({*surface_of(JUDGES).among(sorted(account.changes)), *account.guarded}),
    )


def _rows(account: Account, statements: list[tuple[Statement, str | None]]) -> Iterator[TaskRow]:
    by_task: dict[tuple[str, str], list[str]] = {}
    for path, claim in sorted(account.claims.items(), key=lambda item: item[0]):
        if account.ways.get(path) in (Way.TASK, None):
            by_task.setdefault((claim.contract.id, claim.task.id), []).append(path)
    for paths in sorted(by_task.values(), key=lambda each: account.claims[each[0]].name):
        claim = account.claims[paths[0]]
        replay, task = claim.shelved.replay, claim.task.id
        delegations = [(one.id, facts.outcome_of(replay, one)) for one in facts.delegations_of(replay, task)]
        witnesses = list(facts.witnesses_of(replay, task, statements))
        yield TaskRow(
            claim,
            paths,
            delegations,
            facts.approver_of(replay, claim.contract),
            facts.gates_of(replay, task),
            witnesses,
        )


def _involved(rows: list[TaskRow], by_trailer: dict[str, Recorded]) -> list[Recorded]:
    found = dict(by_trailer)
    for replay, task in ((row.claim.shelved.replay, row.claim.task.id) for row in rows):
        found |= {(one := Recorded(replay, each)).name: one for each in facts.delegations_of(replay, task)}
    return list(found.values())


def _widenings(replay: Replay, before: Place) -> Iterator[Widening]:
    """The amendments that the range's start does not have. Of an ignored plan, that is all of them."""
    documents = revision_documents(replay) if len(replay.chain.final) > 1 and not replay.chain.fault else []
    for old, new in pairwise(documents):
        wider = [one for one in terms.changes(old, new) if one.widens]
        if wider and f"contract.r{new['revision']}.json" not in before.listing(layout.REVISIONS):
            signed = replay.policy.approvers is not None and new["revision"] <= replay.signatures.covered
            yield Widening(replay.place.name, new["revision"], signed, wider)


def _named_by_checks(claim: Claim, account: Account) -> Iterator[tuple[str, str]]:
    root, changed = claim.shelved.replay.place.root, sorted(account.changes)
    for check in claim.task.checks:
        words = [word.partition("::")[0] for word in re.split(r"[\s'\"=;&|<>()]+", check) if word.strip("./")]
        names = (*words, *(name for word in words for name in _READ_BY.get(word, ())))
        yield from ((path, check) for path in surface_of(names, root).among(changed))
