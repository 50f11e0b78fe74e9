"""What waits for a person's signature: among the published plans, those on disk, and the sign-offs that were sent."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.actions.approve import approved_words
from delegation_audit.actions.approve.lines import quoted
from delegation_audit.actions.approve.proposals import ApproversClone, Asked
from delegation_audit.actions.approve.published import open_published
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.documents import Json, clip, count, seconds_of
from delegation_audit.journal.rules.approvals import line_digest
from delegation_audit.journal.rules.chain import revision_documents
from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.history import SinceBases
from delegation_audit.protect.gather.plans import Replayed
from delegation_audit.protect.records import signoff_requests
from delegation_audit.protect.records.signoff_requests import SignOffRequest
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.find import path_of, read_checkout
from delegation_audit.store.refs import PLANS
from delegation_audit.system.clock import utc_day
from delegation_audit.trust.evidence import Plan
from delegation_audit.trust.grant import DAY, Gap, Grant, grant, newest_approval

_SOON_DAYS, _IDLE_DAYS = 7, 90


class Waiting(NamedTuple):
    plan: str
    title: str
    why: str
    asked: Asked
    folder: str | None  # on disk
    checkpoint: Checkpoint | None  # the published one, if the plan is not on disk
    request: SignOffRequest | None = None


class Inbox(NamedTuple):
    waiting: list[Waiting]
    notes: list[str]


class _Copies(NamedTuple):
    """One plan. The copy on disk comes first."""

    copies: list[Replayed]
    folder: str | None = None


def read_inbox(clone: ApproversClone) -> Inbox:
    """A plan that cannot be read holds up no other."""
    inbox, remote = Inbox([], list(clone.remote.warnings)), clone.remote.name
    requests = signoff_requests.fetch(clone.repo, remote) if remote and not clone.remote.is_unreachable else []
    if len(requests) >= signoff_requests.MOST:
        inbox.notes.append(
            f"only {len(requests)} sign-offs are read: delete stale ones under {signoff_requests.FOLDER}"
        )
    for tail, (copies, folder) in sorted(_plans(clone, inbox, {request.plan for request in requests}).items()):
        replay = max((copy.replay for copy in copies), key=lambda replay: (len(replay.chain.final), replay.lines))
        if replay.skipped or clone.context.auditor.finish_of(replay):
            continue
        plan = plans.plan_of(sorted(copies, key=lambda copy: -copy.replay.lines), replay.place.root, time.time())
        if plan is None:
            inbox.notes.append(f"{replay.place.name} cannot be replayed, so it cannot be signed")
            continue
        published = next((copy.checkpoint for copy in copies if copy.checkpoint), None)
        title = str(revision_documents(replay)[-1].get("title", "")) if replay.chain.final else ""
        item = Waiting(plan.name, title, "", Asked(), folder, None if folder else published)
        inbox.waiting.extend(item._replace(why=why, asked=asked) for why, asked in _approvals_due(clone, plan))
        sent = [request for request in requests if published and request.plan == tail]
        for request in sent:
            if _is_answered(plan, request):
                continue
            asked = Asked([request.ref], signoff=int(request.event["seq"]), change=request.work)
            title, why = _as_approved(replay, plan, request.ref, request.event, "waits")
            inbox.waiting.append(Waiting(plan.name, title, why, asked, None, published, request))
        for event in _unsigned_signoffs(copies):
            if all(request.event["seq"] != event["seq"] for request in sent):
                title, why = _as_approved(replay, plan, clone.remote.default_ref, event, "is not signed")
                inbox.waiting.append(item._replace(title=title, why=why, asked=Asked(signoff=int(event["seq"]))))
    return inbox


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
    """By name and id. Of the published ones, those that have been idle for long are left out, unless `wanted`."""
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


def _approvals_due(clone: ApproversClone, plan: Plan) -> Iterator[tuple[str, Asked]]:
    """A renewal is for the refs and the tests of the approval that it renews."""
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
            yield f"it was amended to {revision}{where}" if plan.approvals else "it is new", Asked(refs)
        elif refs or not grants:
            yield f"no signature on {revision} counts any longer{where}", Asked(refs)
        return
    if policy.protects(clone.remote.default_ref) and not named:
        yield "its approval names no ref, so it lands nothing", Asked()
    for ref in refs:
        if why := _why_renew(grants[ref], ref, policy.approval_days):
            may_change = grants[ref].tests_may_change and grants[ref].closed is not Gap.UNLISTED
            yield why, Asked([ref], tests_may_change=may_change)


def _grant(clone: ApproversClone, plan: Plan, ref: str) -> Grant:
    tip, newest = clone.remote.tip(ref), newest_approval(plan.approvals, ref)
    history = SinceBases(clone.repo, tip.id if tip else None)
    if newest and (opening := newest.approval.opening(ref)):
        history.read(opening.base)
    return grant(plan, ref, history.since, clone.context.policy.approval_days, time.time())


def _why_renew(granted: Grant, ref: str, approval_days: int) -> str | None:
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


def _is_answered(plan: Plan, request: SignOffRequest) -> bool:
    """Whether a person has signed that sign-off since, as in the agent's own clone."""
    return any(
        by and approval.signoff and approval.signoff[1] == request.digest and approval.signed_at >= request.sent_at
        for approval, by in plan.approvals
    )


def _unsigned_signoffs(copies: list[Replayed]) -> Iterator[Json]:
    replay = copies[0].replay
    signed = {digest for copy in copies for digest in copy.replay.signatures.signoffs}
    for ordinal in replay.state.tasks.signoffs:
        if line_digest(replay, ordinal) not in signed:
            yield replay.event(ordinal)
