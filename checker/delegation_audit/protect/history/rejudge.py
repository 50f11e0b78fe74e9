"""Judging an update of the past again. A landing says where to look, and only signatures and git's history count.

The first of these under which the update is accounted for decides:

1. The time of a signed statement about it, or of a later signature that it rests on.
2. Now. What still holds needs no date.
3. The approvals that the signed statement names, at its time. So a withdrawal that was published later fails nothing.
4. What the landing claims: its time, the approvals that it kept, and the policy that it names; and its unsigned
   statement, where that policy lists no witness's key. The verdict is then only claimed, unless it also holds at the
   time of the next signed statement, which came after it.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.model.signatures import verify_document
from delegation_audit.journal.records.documents import seconds_of
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.journal.rules.protection import CHANGE_UNACCOUNTED, COMMIT_UNACCOUNTED
from delegation_audit.protect.gather.sources import EvidenceSources, Hindsight
from delegation_audit.protect.history.moment import Moment, moment_of, overtaken
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.policies import in_force
from delegation_audit.protect.history.route import Step
from delegation_audit.protect.history.spans import Span
from delegation_audit.protect.judge import Judgement, judge
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.refs import RefView
from delegation_audit.system import ssh
from delegation_audit.system.clock import utc_day
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust import refusal
from delegation_audit.trust.decide import Account
from delegation_audit.trust.evidence import ApprovalFile
from delegation_audit.trust.formats.landing import LATE, NOT_ENFORCED, Landing
from delegation_audit.trust.formats.statement import Statement

UNSIGNED_STATEMENT, UNSIGNED_TIME, UNSIGNED_START = "statement", "time", "start"


class RecordsAtHand(NamedTuple):
    """The records under which an update of the past is judged."""

    refs: RefView
    branches: Sequence[str] | None  # as in `Hindsight`
    vouched: Sequence[Statement] = ()


class Verdict(NamedTuple):
    """How an update of the past stands, once it is judged again."""

    step: Step
    outcome: Outcome  # under the policy of its time
    judgement: Judgement | None  # None where the ref was rewound or deleted
    signed_time: float | None = None  # of a witness's statement about it
    claim: str | None = None  # the unsigned thing that it depends on
    overtaken: Sequence[ApprovalFile] = ()  # dated before it landed and published too late, they would have stopped it

    @property
    def passes(self) -> bool:
        return not self.outcome.errors


class _Assumptions(NamedTuple):
    """The time, the policy and the approvals that one attempt takes for those of the update."""

    time: float
    policy: Policy
    vouched: Sequence[Statement] | None = None
    approvals_until: float | None = None  # those that were signed later are left out
    left_out: Collection[str] = ()  # and so are the approvals with these ids
    only_kept_by: Landing | None = None  # and any that this landing's own evidence lacks


class Rejudge:
    """Judges again the updates of one span of a ref's history."""

    def __init__(self, past: Past, span: Span) -> None:
        self._past, self._repo, self._ref, self._end = past, past.repo, span.ref, span.end
        self._start = span.start
        self._policies = past.policies(span.ref, span.end)
        self._by_default = past.given is None and past.governed_by_default(span.ref)
        self._now = time.time()
        self._approvers_up_to = lru_cache(maxsize=1)(self._policies.approvers_up_to)

    @property
    def at_hand(self) -> RecordsAtHand:
        return RecordsAtHand(self._past.at_hand, None)

    def policy_at_start(self) -> Policy:
        return self._policy_then(Step(self._start, self._start, None), None)

    def evidence_of(self, landing: Landing, vouched: Statement | None = None) -> RecordsAtHand:
        return RecordsAtHand(RefView(self._repo, (), landing.records), landing.squashed, [vouched] if vouched else [])

    def landed(
        self, step: Step, landing: Landing, vouched: Statement | None, next_signed: Callable[[Policy], float | None]
    ) -> Verdict:
        """The verdict on a landing: by its own evidence, or else by all that is at hand.

        `next_signed` is the time of rule 4. Where the start lies inside the landing, the part after the start is tried
        by itself first.
        """
        own = self.evidence_of(landing, vouched)
        if step.since and (rest := self.verdict_on(step._replace(old=step.since), own, landing)).passes:
            return rest
        verdict = self.verdict_on(step, own, landing)
        if not verdict.passes:
            fuller = self.verdict_on(step, self.at_hand._replace(vouched=own.vouched), landing)
            verdict = fuller if fuller.passes else verdict
        later = next_signed(verdict.outcome.policy) if verdict.claim == UNSIGNED_TIME else None
        if later and self._at(step, own, landing, later).passes:
            verdict = verdict._replace(claim=None)
        if step.since and verdict.passes and verdict.signed_time is None:
            return verdict._replace(claim=verdict.claim or UNSIGNED_START)
        return verdict

    def verdict_on(self, step: Step, evidence: RecordsAtHand, landing: Landing | None = None) -> Verdict:
        """The verdict on one update, by the first of this module's four rules under which it passes.

        A rewind or a deletion fails at once. A landing that the server did not enforce must also pass as it was pushed.
        """
        stated = _Assumptions(
            landing.seconds if landing else self._now, self._policy_then(step, landing), evidence.vouched or None
        )
        if step.new is None or (step.old and not self._is_forward(step.old, step.new)):
            outcome = _outcome(stated)
            outcome.add([refusal.not_forward(self._ref, step.old or "nothing", step.new)], step.new or step.old)
            return Verdict(step, outcome, None)
        moment = moment_of(evidence.refs, step.old, step.new, stated.policy)
        signed = moment.time if moment else None
        if landing and landing.verdict == NOT_ENFORCED:
            as_pushed = self._attempt(step, evidence, stated)
            if not as_pushed.passes:
                return as_pushed
        unclaimed = self._at(step, evidence, landing, signed or self._now)
        if not unclaimed.passes and signed:
            today = self._at(step, evidence, landing, self._now)
            unclaimed = today if today.passes else unclaimed
        if unclaimed.passes:
            return unclaimed._replace(signed_time=signed)
        landed_at = max(stated.time, signed or 0)
        is_fixed = moment is not None and bool(moment.statement.plans)
        if moment and is_fixed and (witnessed := self._as_witnessed(step, evidence, landing, moment)).passes:
            return witnessed._replace(signed_time=signed, overtaken=_overtaken(unclaimed, witnessed, landed_at))
        refusals = []
        for assumed in self._claimed(step, landing, stated, is_fixed):
            verdict = self._from(step, evidence, assumed._replace(time=max(assumed.time, signed or 0)))
            if verdict.passes:
                is_unsigned = verdict.judgement and verdict.judgement.basis.is_unsigned
                claim = UNSIGNED_STATEMENT if is_unsigned else UNSIGNED_TIME
                late = _overtaken(unclaimed, verdict, landed_at)
                return verdict._replace(signed_time=signed, claim=claim, overtaken=late)
            refusals.append(verdict)
        return refusals[0]._replace(signed_time=signed)

    def _at(
        self, step: Step, evidence: RecordsAtHand, landing: Landing | None, time: float, left_out: Collection[str] = ()
    ) -> Verdict:
        """The verdict at a time, with nothing that is only claimed.

        Which policy governed another ref is a claim. So the update has to hold under the one in force at that time too.
        """
        then = self._policy_then(step, landing)
        verdict = self._from(step, evidence, _Assumptions(time, then, left_out=left_out))
        if verdict.passes and self._by_default and (later := self._policy_in_force(step, landing, time)) != then:
            under_later = self._from(step, evidence, _Assumptions(time, later, left_out=left_out))
            return verdict if under_later.passes else under_later
        return verdict

    def _as_witnessed(self, step: Step, evidence: RecordsAtHand, landing: Landing | None, moment: Moment) -> Verdict:
        """The verdict by the plans as the witness read them.

        An approval that came later counts, unless it is in the way.
        """
        evidence, left_out = evidence._replace(refs=moment.set_back(evidence.refs)), frozenset[str]()
        while True:
            verdict = self._at(step, evidence, landing, moment.time, left_out)
            unread = moment.unread(verdict.judgement) if verdict.judgement and not verdict.passes else None
            if unread is None:
                return verdict
            left_out |= {unread.approval.id}

    def signed_time(self, old: str | None, new: str, evidence: RecordsAtHand, policy: Policy) -> float | None:
        """The time of a listed witness's statement about an update."""
        moment = moment_of(evidence.refs, old, new, policy)
        return moment.time if moment else None

    def _is_forward(self, old: str, new: str) -> bool:
        return self._repo.commit(old) is not None and self._repo.reaches([new], old)

    # The assumptions

    def _claimed(
        self, step: Step, landing: Landing | None, stated: _Assumptions, is_fixed: bool
    ) -> Iterator[_Assumptions]:
        """What a landing may claim. `is_fixed` says whether a signed statement names the approvals of the moment.

        A server knew the time, and which approvals it had. For any other update, the new tip's date may come nearer.
        """
        if landing or stated.vouched:
            yield stated
        if landing and landing.verdict != LATE:
            yield stated._replace(approvals_until=stated.time)
            if not is_fixed:
                yield stated._replace(only_kept_by=landing)
            return
        yield stated._replace(time=min(self._repo.objects.committed_at(step.new or ""), stated.time))
        if self._by_default and landing is None:
            yield stated._replace(policy=self._policy_in_force(step, None, self._now))

    def _policy_then(self, step: Step, landing: Landing | None) -> Policy:
        """An update's policy: the ref's own before it, or the default branch's by the landing or the tip's date."""
        if self._past.given:
            return self._past.given
        if self._by_default:
            is_named = landing is not None and landing.default_tip is not None
            date = None if is_named or step.new is None else self._repo.objects.committed_at(step.new)
            return self._policy_in_force(step, landing, date)
        before = step.since or step.old or self._start
        policy = self._policies.before(before) if before and self._repo.commit(before) else None
        if policy is None and self._policies.first:
            policy = self._policies.first.policy
        if policy is None:
            raise CannotCheck(f"no policy in its history protects {self._ref}. Give a server's own with --policy")
        return policy

    def _policy_in_force(self, step: Step, landing: Landing | None, time: float | None) -> Policy:
        at_least = landing.default_tip if landing and landing.default_tip else step.old
        return in_force(self._repo, self._policies.governing(self._ref), time, at_least)

    # One attempt

    def _from(self, step: Step, evidence: RecordsAtHand, assumed: _Assumptions) -> Verdict:
        """The verdict at a time, or at that of the last signature that the update would rest on, if that is later."""
        verdict = self._attempt(step, evidence, assumed)
        if verdict.passes:
            return verdict
        assert verdict.judgement is not None
        latest = max(_signing_times(verdict.judgement), default=0)
        if assumed.time < latest <= self._now:
            later = self._attempt(step, evidence, assumed._replace(time=latest))
            return later if later.passes else verdict
        return verdict

    def _attempt(self, step: Step, evidence: RecordsAtHand, assumed: _Assumptions) -> Verdict:
        """Judges an update once, under one set of assumptions."""
        assert step.new is not None
        later_copies = partial(self._past.copies_of_plan, policy=assumed.policy, tip=self._end)
        was_there = partial(self._was_there, step.new, assumed)
        hindsight = Hindsight(assumed.time, later_copies, was_there, evidence.branches, step.after)
        default_tip = self._past.default.tip if self._by_default and self._past.default else None
        if landing := assumed.only_kept_by:
            hindsight = hindsight._replace(later_copies=lambda _: ())
            default_tip = landing.default_tip if self._repo.commit(landing.default_tip or "none") else default_tip
        # Anyone can make up an unsigned statement, and a team that lists a witness has no need of one.
        vouched = None if assumed.policy.lines_of(WITNESS) else assumed.vouched
        sources = EvidenceSources(evidence.refs, list, default_tip, vouched, hindsight)
        auditor, new = Auditor(assumed.policy), commit_named(self._repo, step.new)
        judgement = judge(self._past.merges, auditor, sources, self._ref, step.old, new)
        findings = list(refusal.findings(judgement.account, assumed.policy))
        outcome = _outcome(
            assumed._replace(policy=self._with_later_waivers(assumed.policy, findings, judgement.account))
        )
        outcome.add(findings, step.new)
        return Verdict(step, outcome, judgement)

    def _with_later_waivers(self, policy: Policy, findings: Sequence[Finding], account: Account) -> Policy:
        """The policy, with the waivers that a committer has added since for what release 0.3.0 let land.

        That is a commit that strayed, and the records of a plan with no approval. Nobody could waive those in time.
        """
        rules = {COMMIT_UNACCOUNTED.name}
        if all(path in account.requirement.change.kinds.misplaced for path in account.unaccounted):
            rules.add(CHANGE_UNACCOUNTED.name)
        strayed = [fault.fingerprint for fault in findings if fault.rule in rules]
        if not strayed or self._past.given:
            return policy
        latest = self._past.policies(self._ref, self._past.tip(self._ref)).trusted[-1:]
        later = {mark: waiver for _, own in latest for mark, waiver in own.on_day(utc_day(self._now)).waivers.items()}
        return policy._replace(waivers={**policy.waivers, **{mark: later[mark] for mark in strayed if mark in later}})

    def _was_there(self, new: str, assumed: _Assumptions, file: ApprovalFile) -> bool:
        """Whether an approval is from before an update. It names the tip that its signer saw, so git's history tells.

        One that nobody who was ever listed has signed says nothing, since anyone could have added it since.
        """
        opening = file.approval.opening(self._ref)
        if opening is None:
            return True
        if opening.base == new or not self._is_forward(opening.base, new):
            return False
        if assumed.approvals_until is not None and seconds_of(file.approval.signed_at) > assumed.approvals_until:
            return False
        if assumed.left_out and file.approval.id in assumed.left_out:
            return False
        if file.by:
            return True
        listed = self._approvers_up_to(self._past.default.tip if self._by_default and self._past.default else new)
        return not verify_document(file.approval, listed, ssh.verify).problem


def _overtaken(refusal: Verdict, passing: Verdict, landed_at: float) -> list[ApprovalFile]:
    late = overtaken(refusal.judgement, passing.judgement) if refusal.judgement and passing.judgement else ()
    return [file for file in late if seconds_of(file.approval.signed_at) <= landed_at]


def _outcome(assumed: _Assumptions) -> Outcome:
    """An empty outcome under the policy of that day.

    `enforce = false` lets a change land, and does not account for it.
    """
    return Outcome(assumed.policy.on_day(utc_day(assumed.time))._replace(enforce=True))


def _signing_times(judgement: Judgement) -> Iterator[float]:
    """When each approval and signed change was signed that the update could rest on."""
    change = judgement.change
    for approval in change.people.approvals:
        yield seconds_of(approval.signed.signed_at)
    for plan in change.plans:
        for file in plan.approvals:
            is_about_it = file.approval.opening(change.update.ref) or any(
                bound.base in change.history for bound in file.approval.changes
            )
            if file.by and is_about_it:
                yield seconds_of(file.approval.signed_at)
