"""Whether a plan is finished. A version of a plan is, if all of this holds:

- The plan as it is shared has every task complete and no delegation open, and this version adds no work to it.
- Each task of its last revision has landed, by a submission that names one of its own contracts.
- On each ref, all that the newest approval opens has landed since that approval's base.
- No task was started, and no delegate was at work, after the last task had landed.
- Each of those newest approvals counts under the plan's terms.

Whatever is in doubt is unfinished, and so is audited under today's policy alone.
"""

import time
from collections.abc import Mapping
from functools import cache

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import journal, schemas
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.documents import parse_time, seconds_of
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER, SEALER, Role
from delegation_audit.protect.finishing.ref_history import LandedTask, RefHistory
from delegation_audit.protect.finishing.shared import Shared, SharedPlan
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.terms import Finish, Terms, approvals_in
from delegation_audit.store.policy.timeline import Period
from delegation_audit.system.clock import utc_day
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.evidence import ApprovalFile
from delegation_audit.trust.grant import newest_approval

_STARTS = ("task_start", "delegation")
_WORK = {schemas.TYPE_CODES[kind] for kind in (*_STARTS, "gate_run", "control_pair", "amendment", "blocker")}


class Finishes:
    """Tells which plans are finished, by the protected refs as this repository last saw them."""

    def __init__(self, repo: Repo, auditor: Auditor) -> None:
        self._repo = repo
        self._today = Terms(auditor.policy, auditor.verify)
        self._replay = auditor.replay
        self._shared = Shared(repo, auditor.policy)
        self._history = cache(lambda ref: RefHistory(repo, self.tips[ref], auditor.verify))

    @property
    def tips(self) -> Mapping[str, str]:
        return self._shared.tips

    def published_commit(self, tail: str) -> str | None:
        checkpoint = self._shared.checkpoint(tail)
        return checkpoint.commit if checkpoint else None

    def of(self, version: Replay) -> Finish | None:
        """The terms that a version of a plan goes by, or None unless it is finished."""
        plan = self._shared.plan(version.place) if is_at_rest(version) else None
        if plan is None:
            return None
        shared = self._replay(plan.place)
        if not is_complete(shared) or adds_work(version, shared):
            return None
        stated_by_id = {stated.id: stated for copy in (shared, version) for stated in approvals_in(copy.place)}
        approvals = list(stated_by_id.values())
        newest = self._newest(approvals)
        tasks = self._landed_tasks(shared, approvals, newest)
        if not tasks:
            return None
        # A commit's date is its committer's word, and no task lands before a person has opened it.
        opened = [seconds_of(stated.signed_at) for ref, stated in newest.items() if _opened(stated, ref)]
        finished_at = min(max([*(landed.time for _, landed in tasks), *opened]), time.time())
        if has_work_after(shared, finished_at):
            return None
        period = min((self._period(ref, landed) for ref, landed in tasks), key=lambda period: period.age)
        terms = self._terms(plan, shared, period, finished_at)
        shared = terms.applied_to(shared)
        uncounted = {stated.id for stated in newest.values()} - _counted(shared)
        if uncounted and uncounted - _counted(terms.applied_to(version)):
            return None
        return Finish(terms, shared)

    def _newest(self, approvals: list[Approval]) -> dict[str, Approval]:
        """The newest approval for each protected ref, whoever signed it."""
        refs = {opening.ref for stated in approvals for opening in stated.openings}
        files = [ApprovalFile(stated, None) for stated in approvals]
        by_ref = {ref: newest_approval(files, ref) for ref in sorted(refs) if self._today.policy.protects(ref)}
        return {ref: file.approval for ref, file in by_ref.items() if file}

    def _landed_tasks(
        self, shared: Replay, approvals: list[Approval], newest: dict[str, Approval]
    ) -> list[tuple[str, LandedTask]]:
        """Each task as it has landed, with its ref. The list is empty if a task has yet to land."""
        waiting, tasks = set(shared.chain.final[-1].tasks), []
        for ref, last in newest.items():
            landed = self._landed_under(last, ref, shared)
            if last.root != shared.place.root or not landed.keys() >= set(_opened(last, ref)):
                return []
            for earlier in sorted(approvals, key=lambda stated: stated.signed_at, reverse=True):
                if waiting - landed.keys():
                    landed = self._landed_under(earlier, ref, shared) | landed
            waiting -= landed.keys()
            tasks += [(ref, task) for task in landed.values()]
        return [] if waiting else tasks

    def _landed_under(self, stated: Approval, ref: str, shared: Replay) -> dict[str, LandedTask]:
        """The tasks that have landed on a ref since an approval's base."""
        opening = stated.opening(ref)
        if opening is None or ref not in self.tips:
            return {}
        return self._history(ref).landed_since(opening.base, shared.place, {own.id for own in shared.chain.final})

    def _period(self, ref: str, landed: LandedTask) -> Period:
        """The period of the policy under which a task landed.

        The default branch's policy governs each ref that it protects.
        """
        default = self._shared.default_ref
        if default and default != ref and self._history(default).present.policy.protects(ref):
            return self._history(default).period_at(landed.time)
        return self._history(ref).period_of(landed.commit)

    def _terms(self, plan: SharedPlan, shared: Replay, period: Period, finished_at: float) -> Terms:
        """Today's policy with the waivers of the period, and with its keys for what was signed by its end."""
        today, then = self._today.policy, period.policy
        if then.protect is None:
            return self._today
        # A server's waivers are its own, whatever the branch's policy says.
        waiving = then if self._repo.has_work_tree else today
        terms = self._today.with_waivers(waiving.on_day(utc_day(finished_at)).waivers)
        if all(_counts_the_same(then, today, role) for role in (APPROVER, SEALER)):
            return terms
        signed = self._shared.as_it_was(plan, period.ended_by, period.ended_at) if period.ended_by else plan.place
        if signed is None or (signed is not plan.place and adds_work(shared, self._replay(signed))):
            return terms
        return terms.with_keys(then, signed)


def _opened(stated: Approval, ref: str) -> tuple[str, ...]:
    opening = stated.opening(ref)
    return opening.tasks if opening else ()


def _counted(replay: Replay) -> set[str]:
    return {signed.approval.id for signed in replay.signatures.signed}


def is_at_rest(replay: Replay) -> bool:
    """Whether a plan can be replayed, and has no delegation open."""
    return bool(replay.chain.final) and not (replay.stopped or replay.chain.fault or replay.state.holdings.open)


def is_complete(replay: Replay) -> bool:
    """Whether a plan is at rest, and every task of its last revision is complete."""
    if not is_at_rest(replay):
        return False
    contract = replay.chain.final[-1]
    return all(replay.complete(contract, task, replay.seq) for task in contract.tasks.values())


def adds_work(version: Replay, other: Replay) -> bool:
    """Whether a version has a revision or work that the other lacks, or differs from it. A mere note is no work."""
    if other.stopped or not {own.id for own in version.chain.final} <= {own.id for own in other.chain.final}:
        return True
    if not _WORK.isdisjoint(version.state.types[other.lines :]):
        return True
    pairs = zip(journal.lines(version.place), journal.lines(other.place), strict=False)
    return any(ours != theirs for ours, theirs in pairs)


def has_work_after(replay: Replay, time: float) -> bool:
    """Whether, by the journal's own word, a task was started or a delegate was at work after that time."""
    last = max(replay.state.types.rfind(schemas.TYPE_CODES[kind]) for kind in _STARTS) + 1
    when = parse_time(replay.event(last)["ts"]) if last else None
    return when is not None and when.timestamp() > time


def _counts_the_same(then: Policy, today: Policy, role: Role) -> bool:
    """Whether the same signatures count in a role. With nobody listed, revocations make no difference."""
    return then.keyring(role) == today.keyring(role) or not (then.lines_of(role) or today.lines_of(role))
