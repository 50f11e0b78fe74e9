"""An update of a protected ref: what it is compared with, and the evidence that it may draw on."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.checkpoints.store import Checkpoint
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.model.finding import WARNING, Finding
from delegation_audit.plans.auditor import Auditor
from delegation_audit.protect import refusal
from delegation_audit.protect.account import Account, Evidence, Way, Witnessed, account_for
from delegation_audit.protect.committers import signed_paths
from delegation_audit.protect.starts import start_of
from delegation_audit.records.files import Place
from delegation_audit.records.statement import Statement
from delegation_audit.scope.library import Library
from delegation_audit.witness import store


class Sources(NamedTuple):
    checkpoints: Sequence[Checkpoint]
    live: Sequence[Place] = ()
    witness_tips: Mapping[str, str] = {}  # those that arrive, by ref
    fetched: bool = True  # whether fetched witness refs count
    arriving: Sequence[Commit] = ()  # the other tips of the push
    vouched: Sequence[Statement] | None = None  # unsigned, on the caller's word
    trunk: str | None = None  # the default branch's tip, which may have a later revision of a tracked plan


class Verdict(NamedTuple):
    findings: list[Finding]
    relied_on: Sequence[Checkpoint] = ()
    span: tuple[str | None, str] | None = None  # the commits whose trees were compared


class Reckoning(NamedTuple):
    account: Account
    witnessed: list[Witnessed]
    stored: list[store.Stored]

    @property
    def relied_on(self) -> list[Checkpoint]:
        claims = (claim for path, claim in self.account.claims.items() if self.account.ways.get(path) is Way.TASK)
        return list({claim.shelved.checkpoint for claim in claims if claim.shelved.checkpoint})


def reckon(
    repo: Repo,
    auditor: Auditor,
    old: str | None,
    new: Commit,
    sources: Sources,
    likely: Collection[str] = (),
    enforcing: bool = True,
) -> Reckoning:
    policy, before, after = auditor.policy, repo.tree(old), repo.tree(new)
    changes = repo.tree_changes(before.id, after.id)
    committers = policy.protect.committers if policy.protect else ()
    signers = signed_paths(repo, old, new, changes, committers, auditor.verify, sources.arriving)
    tips = [
        *store.tips_for(repo, new.tree, sources.fetched),
        *filter(None, [sources.witness_tips.get(store.WITNESS + new.tree)]),
    ]
    stored = store.read_stored(
        repo, new.tree, list(store.files_at(repo, tips).values()), policy.witnesses or (), auditor.verify
    )
    witnessed = [Witnessed(one.statement, one.by) for one in stored if one.statement and one.by]
    witnessed += [Witnessed(one, None) for one in sources.vouched or () if one.tree == new.tree]
    library = Library(
        repo, auditor, [after.id, before.id, repo.tree(sources.trunk).id], sources.checkpoints, sources.live
    )
    needs_witness = policy.witnesses is not None or sources.vouched is not None
    account = account_for(
        policy, before, after, changes, Evidence(library, witnessed, needs_witness, signers, likely, enforcing)
    )
    return Reckoning(account, witnessed, stored)


def check_protected(
    repo: Repo, auditor: Auditor, ref: str, old: str | None, new: str | None, lines: Sequence[str], sources: Sources
) -> Verdict:
    """`lines` are the tips of the protected refs that exist."""
    before, tip = repo.commit(old) if old else None, repo.commit(new) if new else None
    if new and tip is None:
        return Verdict([refusal.no_commit(ref, new)])
    if tip is None or (old and not (before and repo.reaches([tip.id], before.id))):
        return Verdict([refusal.not_forward(ref, old or "nothing", new)])
    start = before.id if before else start_of(repo, tip.id, lines)
    found = reckon(repo, auditor, start, tip, sources)
    invalid = [
        store.invalid(tip.tree, one, WARNING)
        for one in found.stored
        if one.problem and auditor.policy.witnesses is not None
    ]
    about = refusal.About(ref, tip.tree, None if before else start or "", found.witnessed, sources.vouched or ())
    return Verdict(
        [*refusal.findings(auditor.policy, about, found.account), *invalid], found.relied_on, (start, tip.id)
    )
