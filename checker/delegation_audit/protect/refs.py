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
    library = Library(repo, auditor, [after.id, before.id], sources.checkpoints, sources.live)
    needs_witness = policy.witnesses is not None or sources.vouched is not None
    account = account_for(
        policy, before, after, changes, Evidence(library, witnessed, needs_witness, signers, likely, enforcing)
    )
    return Reckoning(account, witnessed, stored)


def check_protected(
    repo: Repo, auditor: Auditor, ref: str, old: str | None, new: str | None, lines: Sequence[str], sources: Sources
) -> tuple[list[Finding], list[Checkpoint]]:
    """`lines` are the tips of the protected refs that exist. Returns the checkpoints that it relied on too."""
    before, tip = repo.commit(old) if old else None, repo.commit(new) if new else None
    if tip is None or (old and not (before and repo.reaches([tip.id], before.id))):
        return [refusal.not_forward(ref, old or "nothing", new)], []
    found = reckon(repo, auditor, before.id if before else last_shared(repo, tip.id, lines), tip, sources)
    invalid = [
        store.invalid(tip.tree, one, WARNING)
        for one in found.stored
        if one.problem and auditor.policy.witnesses is not None
    ]
    return [*refusal.findings(auditor.policy, ref, tip.tree, found.account, found.witnessed), *invalid], found.relied_on


def last_shared(repo: Repo, tip: str, lines: Sequence[str]) -> str | None:
    """The last commit that a new ref shares with the first-parent line of an existing one."""
    best = None
    for line in filter(None, map(repo.commit, lines)):
        own = repo.commits([line.id, f"^{tip}"], "--first-parent")
        shared = next(iter(own[0].parents), None) if own else line.id
        if shared and (best is None or repo.reaches([shared], best)):
            best = shared
    return best
