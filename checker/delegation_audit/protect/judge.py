"""Judging one update of a ref: gather, then decide.

The server, the push hook, `check --ref`, the summary, `submit`, the witness and `verify` all come through here.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.gather.change import ChangeReader
from delegation_audit.protect.gather.plan_reader import PlanReader
from delegation_audit.protect.gather.plans import Replayed, copy_with
from delegation_audit.protect.gather.sources import EvidenceSources, Hindsight
from delegation_audit.protect.records import statements
from delegation_audit.protect.records.statements import StoredStatement
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.commit_signers import signer_of
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.refs import CHANGES, PLANS, STATEMENTS, RefView
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.trust.basis import Basis, basis_of
from delegation_audit.trust.decide import Account, decide
from delegation_audit.trust.evidence import Change, Plan, Update
from delegation_audit.trust.require import Delivery, Way


class Judgement(NamedTuple):
    """An update, and the account that `trust` gave of it."""

    repo: Repo  # it also sees the merge that `new` may be
    auditor: Auditor
    ref: str | None  # None where no protected ref is concerned. Then nothing is spent, and no approval is bound
    old: str | None
    new: Commit
    now: float
    account: Account
    stored: list[StoredStatement]  # about the new tree, whether or not they count. None is read without [witness]
    squashed: tuple[str, ...]  # the tips of the signed branches that the update is a squash or a rebase of
    plans: PlanReader  # for `proposing` and `explaining`, which read further plans
    refs: RefView

    @property
    def policy(self) -> Policy:
        return self.auditor.policy

    @property
    def change(self) -> Change:
        return self.account.requirement.change

    @property
    def update(self) -> Update:
        return self.change.update

    @property
    def basis(self) -> Basis:
        return basis_of(self.account, self.policy)

    @property
    def broken_plans(self) -> list[Replayed]:
        """A copy of each plan that was asked for and cannot be replayed."""
        return self.plans.broken

    def copy_of(self, delivery: Delivery) -> Replayed:
        """The copy of a plan whose journal says how far a task has come."""
        plan = delivery.grant.plan
        copy = copy_with(self.plans.copies_of(plan), plan.root, delivery.contract.id)
        assert copy is not None
        return copy

    def checkpoints_of(self, plan: Plan) -> list[Checkpoint]:
        """The checkpoints that a plan was read from."""
        return [copy.checkpoint for copy in self.plans.copies_of(plan) if copy.checkpoint]

    def is_by_committer(self, commit: Commit) -> bool:
        protect = self.policy.protect
        return bool(protect and signer_of(self.repo, commit.id, protect, self.auditor.verify, self.now))


def judge(
    merges: Merges, auditor: Auditor, sources: EvidenceSources, ref: str | None, old: str | None, new: Commit
) -> Judgement:
    """Judges the update of a ref from `old` to `new`, under the auditor's policy."""
    repo, now = merges.repo, sources.hindsight.time if sources.hindsight else time.time()
    reader = ChangeReader(merges, auditor, sources, ref, old, new, now)
    change, squashed = reader.read()
    account = decide(change, auditor.policy, now)
    return Judgement(repo, auditor, ref, old, new, now, account, reader.stored, squashed, reader.plans, sources.refs)


def judge_branch(
    auditor: Auditor, sources: EvidenceSources, ref: str | None, target: Commit, branch: Commit
) -> Judgement | None:
    """Judges a branch as its clean merge into a target, which is what a merge queue will land.

    With no such merge, the answer for a protected ref is None. For any other, the branch is compared with its fork.
    """
    repo = sources.refs.repo
    merges = Merges(repo)
    if merged := merges.into(target, branch):
        return judge(merges, auditor, sources, ref, target.id, merged)
    return None if ref else judge(merges, auditor, sources, None, repo.merge_base(target.id, branch.id), branch)


def judge_by_commits_alone(
    merges: Merges, auditor: Auditor, ref: str, old: str, new: Commit, at: float, branches: Sequence[str] | None
) -> Judgement:
    """Judges a past update with none of our records, to see which of its paths committers signed.

    `branches` are the signed ones that may have been squashed into it, as in `Hindsight`.
    """
    hindsight = Hindsight(at, lambda _: (), lambda _: True, branches, None)
    return judge(merges, auditor, EvidenceSources(RefView(merges.repo, ()), hindsight=hindsight), ref, old, new)


def checkpoints_relied_on(judgement: Judgement) -> set[Checkpoint]:
    """The checkpoints of the plans whose tasks account for a path."""
    account = judgement.account
    plans = (account.nearest[path].delivery.grant.plan for path, way in account.ways.items() if way is Way.TASK)
    return {checkpoint for plan in plans for checkpoint in judgement.checkpoints_of(plan)}


def records_read(judgement: Judgement) -> dict[str, str]:
    """What a landing keeps: the commit of each checkpoint, statement and signed change that was read, by its ref."""
    change, refs, tree = judgement.change, judgement.refs, judgement.new.tree
    tips = [(STATEMENTS.local + tree, tip) for tip in statements.tips_for(refs, tree)]
    for approval in change.people.approvals:
        name = approval.signed.name
        tips += [(CHANGES.local + name, tip) for _, tip in refs.tips(CHANGES, name)]
    for plan in change.plans:
        tips += [(PLANS.local + checkpoint.tail, checkpoint.commit) for checkpoint in judgement.checkpoints_of(plan)]
    furthest: dict[str, str] = {}
    for ref, tip in tips:
        if ref not in furthest or judgement.repo.reaches([tip], furthest[ref]):
            furthest[ref] = tip
    return furthest
