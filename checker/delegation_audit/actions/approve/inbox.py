"""What waits for a person: plans that are published or on disk, and the requests that only a person can move on."""

import time
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from delegation_audit.actions.approve import approved_words
from delegation_audit.actions.approve.lines import quoted
from delegation_audit.actions.approve.proposals import ApproversClone, Asked, work_of
from delegation_audit.actions.approve.published import open_published
from delegation_audit.actions.requests.states import JudgedRequest, read_requests
from delegation_audit.actions.requests.stops import Stop
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.documents import Json, clip, count, seconds_of
from delegation_audit.journal.rules.approvals import line_digest
from delegation_audit.journal.rules.chain import revision_documents
from delegation_audit.protect.explaining import Waits, with_nearest_tasks
from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.history import SinceBases
from delegation_audit.protect.gather.plans import Replayed
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.find import path_of, read_checkout
from delegation_audit.store.refs import PLANS
from delegation_audit.system.clock import utc_day
from delegation_audit.trust.evidence import Plan
from delegation_audit.trust.formats.land_request import SentSignOff
from delegation_audit.trust.grant import DAY, Gap, Grant, grant, newest_approval
from delegation_audit.trust.questions import Reason
from delegation_audit.trust.reviews import would_count

_SOON_DAYS, _IDLE_DAYS = 7, 90
_REASONS = {
    Reason.EARLIER_TESTS: "the earlier tests fail",
    Reason.CONTROL_FILE: "it decides how changes are judged",
    Reason.REVIEW: "a review",
    Reason.NO_TASK: "no task has it",
    Reason.TASK_LANDED: "its task has landed",
    Reason.NO_CHECK: "its task has no check",
}


class Kind(StrEnum):
    """What waits. Programs read these names."""

    PLAN = "plan"
    SIGNOFF = "signoff"
    CHANGE = "change"


class Waiting(NamedTuple):
    """One thing in the inbox."""

    kind: Kind
    plan: str | None  # None for a change that delivers no task
    title: str
    why: str
    tasks: Sequence[str] = ()
    reasons: Sequence[str] = ()
    asked: Asked = Asked()
    folder: str | None = None  # the plan's, on disk
    checkpoint: Checkpoint | None = None  # the published one, if the plan is not on disk
    request: JudgedRequest | None = None
    sent: SentSignOff | None = None
    paths: Sequence[str] = ()  # those in question

    def to_json(self) -> Json:
        request = self.request.request if self.request else None
        return {
            "kind": self.kind,
            "plan": self.plan,
            "tasks": self.tasks,
            "commit": request.commit if request else None,
            "reasons": self.reasons,
            "paths": self.paths,
            "ref": request.ref if request else next(iter(self.asked.refs), None),
            "title": self.title,
            "why": self.why,
        }


class Inbox(NamedTuple):
    """What waits, and what was left out."""

    waiting: list[Waiting]
    notes: list[str]
    spent: list[str]  # the refs of the requests that have landed or expired


class _Copies(NamedTuple):
    """One plan. The copy on disk comes first."""

    copies: list[Replayed]
    folder: str | None = None


def read_inbox(clone: ApproversClone) -> Inbox:
    """All that waits: plans and their sign-offs by name, then changes by age.

    What cannot be read holds up nothing else.
    """
    found = read_requests(clone.context, clone.remote)
    inbox = Inbox([], [*clone.remote.warnings, *found.notes], found.spent)
    standing = [judged for judged in found.judged if judged.stop and not judged.declined]
    sent = [(judged, signoff) for judged in standing for signoff in judged.unsigned]
    for tail, copies in sorted(_plans(clone, inbox, {signoff.plan for _, signoff in sent}).items()):
        inbox.waiting.extend(_of_plan(clone, copies, [pair for pair in sent if pair[1].plan == tail], inbox.notes))
    # A commit that came with a sign-off has no submission yet, so its other questions wait for the agent's next try.
    by_change = {
        (judged.request.ref, judged.request.commit): judged for judged in standing if not judged.request.signoffs
    }
    for judged in by_change.values():
        if judged.stop and judged.stop.waits is Waits.FOR_PERSON:
            inbox.waiting.append(_of_change(judged, judged.stop))
    return inbox


def _of_plan(
    clone: ApproversClone, found: _Copies, sent: Sequence[tuple[JudgedRequest, SentSignOff]], notes: list[str]
) -> Iterator[Waiting]:
    """The approvals and the sign-offs that one plan waits for."""
    copies, folder = found
    replay = max((copy.replay for copy in copies), key=lambda replay: (len(replay.chain.final), replay.lines))
    if replay.skipped or clone.context.auditor.finish_of(replay):
        return
    plan = plans.plan_of(sorted(copies, key=lambda copy: -copy.replay.lines), replay.place.root, time.time())
    if plan is None:
        notes.append(f"{replay.place.name} cannot be replayed, so it cannot be signed")
        return
    published = next((copy.checkpoint for copy in copies if copy.checkpoint), None)
    title = str(revision_documents(replay)[-1].get("title", "")) if replay.chain.final else ""
    item = Waiting(
        Kind.PLAN,
        plan.name,
        title,
        "",
        list(plan.latest.tasks),
        folder=folder,
        checkpoint=None if folder else published,
    )
    for reason, why, asked in _approvals_due(clone, plan):
        yield item._replace(why=why, reasons=[reason], asked=asked)
    item = item._replace(kind=Kind.SIGNOFF, reasons=[Reason.SIGNOFF])
    for judged, signoff in sent:
        request, event = judged.request, signoff.event
        title, why = _as_approved(replay, plan, request.ref, event, "waits")
        asked = Asked([request.ref], signoff=int(event["seq"]), change=request.commit)
        work = work_of(judged.stop.judgement, replay, event["task"]) if judged.stop else []
        paths = [path for bound in work for path in bound.paths]
        about = item._replace(title=title, why=why, tasks=[event["task"]], paths=paths, asked=asked)
        yield about._replace(folder=None, checkpoint=published, request=judged, sent=signoff)
    for event in _unsigned_signoffs(copies):
        if all(signoff.event["seq"] != event["seq"] for _, signoff in sent):
            title, why = _as_approved(replay, plan, clone.remote.default_ref, event, "is not signed")
            yield item._replace(title=title, why=why, tasks=[event["task"]], asked=Asked(signoff=int(event["seq"])))


def _of_change(judged: JudgedRequest, stop: Stop) -> Waiting:
    """A change in a line. Its title is that of an approved task, so no word of the agent's is in it."""
    account = stop.judgement.account
    deliveries = [standing.delivery for standing in account.standings if standing.gap.is_open_and_complete]
    paths = sorted({path for question in stop.questions for path in question.paths})
    nearest = {} if deliveries else with_nearest_tasks(stop.judgement).nearest
    landed = (nearest[path].delivery for path in paths if path in nearest)
    plan = next((delivery.grant.plan.name for delivery in (*deliveries, *landed)), None)
    reasons = list(dict.fromkeys(question.reason for question in stop.questions))
    others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    why = (
        f"{judged.request.commit[:12]} asks about {quoted(clip(paths[0], 60))}{others} "
        f"({', '.join(_REASONS[reason] for reason in reasons)})"
    )
    title = deliveries[0].task.title if deliveries else ""
    return Waiting(
        Kind.CHANGE,
        plan,
        title,
        why,
        [delivery.task.id for delivery in deliveries],
        reasons,
        request=judged,
        paths=paths,
    )


def waits_for_others(item: Waiting, name: str | None) -> bool:
    """Whether all that a change lacks is reviews to which this approver can add nothing."""
    stop = item.request.stop if item.request else None
    if name is None or stop is None or list(item.reasons) != [Reason.REVIEW]:
        return False
    return not any(would_count(short, name, stop.judgement.policy) for short in stop.judgement.account.unreviewed)


def _as_approved(replay: Replay, plan: Plan, ref: str, event: Json, state: str) -> tuple[str, str]:
    """The plan's title and a line about a sign-off, with no word from a revision that is not approved."""
    why = f"the sign-off of {event['criterion']} at seq {event['seq']} {state}"
    for contract in approved_words.in_force(plan, [ref]):
        words = approved_words.wording(contract, event["task"], event["criterion"])
        document = revision_documents(replay)[contract.revision - 1] if contract in replay.chain.final else {}
        said = quoted(clip(words)) if words else "the approved revision has no such criterion"
        return str(document.get("title", "")), f"{why}: {said}"
    return "", f"{why}: no revision is approved"


def _plans(clone: ApproversClone, inbox: Inbox, wanted: set[str]) -> dict[str, _Copies]:
    """The plans here and on the remote, by name and id.

    Published ones that have long been idle are left out, unless `wanted`.
    """
    repo, auditor, by_tail = clone.repo, clone.context.auditor, {}
    on_disk = read_checkout(repo, auditor.policy).places if repo.has_work_tree else []
    for place in on_disk:
        if place.has_records:
            by_tail[checkpoint_refs.tail_of(place)] = _Copies([Replayed(auditor.replay(place), None)], path_of(place))
    if clone.remote.name is None:
        return by_tail
    folder = PLANS.fetched_from(clone.remote.name)
    days = auditor.policy.approval_days + _IDLE_DAYS
    rows = repo.text("for-each-ref", "--format=%(refname) %(committerdate:unix)", folder).splitlines()
    idle = {ref for ref, _, date in (row.partition(" ") for row in rows) if int(date or 0) < time.time() - days * DAY}
    left_out = 0
    for checkpoint in checkpoint_refs.list_checkpoints(repo, folder):
        if checkpoint.ref in idle and checkpoint.tail not in wanted and checkpoint.tail not in by_tail:
            left_out += 1
            continue
        try:
            copy = Replayed(auditor.replay(open_published(repo, checkpoint)), checkpoint)
        except CannotCheck as error:
            inbox.notes.append(str(error))
        else:
            by_tail.setdefault(checkpoint.tail, _Copies([])).copies.append(copy)
    if left_out:
        inbox.notes.append(f"{count(left_out, 'plan')} had no change for {days} days, and can be approved only by name")
    return by_tail


def _approvals_due(clone: ApproversClone, plan: Plan) -> Iterator[tuple[str, str, Asked]]:
    """Each approval that a plan needs: the reason's name, the reason in words, and the options that give it.

    A renewal is for the refs and the tests of the approval that it renews.
    """
    policy = clone.context.policy
    signed = [file for file in plan.approvals if file.by and not file.approval.signoff]
    named = {opening.ref for file in plan.approvals for opening in file.approval.openings}
    grants = {ref: _grant(clone, plan, ref) for ref in sorted(named) if policy.protects(ref) and clone.remote.tip(ref)}
    refs = [ref for ref, granted in grants.items() if granted.newest and not granted.newest.approval.withdraws]
    if not any(file.approval.contract_id == plan.latest.id and file.approval.root == plan.root for file in signed):
        is_known = any(file.approval.contract_id == plan.latest.id for file in plan.approvals)
        revision = f"revision {plan.latest.revision}"
        where = f", for {', '.join(ref.removeprefix('refs/heads/') for ref in refs)}" if refs else ""
        if not is_known:
            yield (
                ("amended", f"it was amended to {revision}{where}", Asked(refs))
                if plan.approvals
                else ("new", "it is new", Asked(refs))
            )
        elif refs or not grants:
            yield "renewal", f"no signature on {revision} counts any longer{where}", Asked(refs)
        return
    if policy.protects(clone.remote.default_ref) and not named:
        yield "renewal", "its approval names no ref, so it lands nothing", Asked()
    for ref in refs:
        if why := _why_renew(grants[ref], ref, policy.approval_days):
            may_change = grants[ref].tests_may_change and grants[ref].closed is not Gap.UNLISTED
            yield "renewal", why, Asked([ref], tests_may_change=may_change)


def _grant(clone: ApproversClone, plan: Plan, ref: str) -> Grant:
    tip, newest = clone.remote.tip(ref), newest_approval(plan.approvals, ref)
    history = SinceBases(clone.repo, tip.id if tip else None)
    if newest and (opening := newest.approval.opening(ref)):
        history.read(opening.base)
    return grant(plan, ref, history.since, clone.context.policy.approval_days, time.time())


def _why_renew(granted: Grant, ref: str, approval_days: int) -> str | None:
    """Why an approval needs renewing now, or None if it does not."""
    name = ref.removeprefix("refs/heads/")
    if granted.closed is Gap.UNLISTED:
        return f"its newest approval for {name} is by a key that no longer counts"
    if granted.newest is None or all(task in granted.landed for task in granted.tasks):
        return None
    ends = seconds_of(granted.newest.approval.signed_at) + approval_days * DAY
    if granted.closed is Gap.EXPIRED:
        return f"its approval for {name} expired on {utc_day(ends)}"
    if not granted.closed and ends < time.time() + min(_SOON_DAYS, approval_days / 4) * DAY:
        return f"its approval for {name} expires on {utc_day(ends)}"
    return None


def _unsigned_signoffs(copies: list[Replayed]) -> Iterator[Json]:
    """The sign-offs in a plan's first copy that no copy has a signature for."""
    replay = copies[0].replay
    signed = {digest for copy in copies for digest in copy.replay.signatures.signoffs}
    for ordinal in replay.state.tasks.signoffs:
        if line_digest(replay, ordinal) not in signed:
            yield replay.event(ordinal)
