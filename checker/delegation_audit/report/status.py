"""Where each plan's delegations stand."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from delegation_audit.actions.check.disk import Checked
from delegation_audit.actions.context import PlanContext
from delegation_audit.actions.review.facts import outcome_of, trust_in, verdict, witnesses_of
from delegation_audit.journal.model.audit import Audit
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records.documents import Json, count, parse_time
from delegation_audit.journal.rules.approvals import is_signed, signed_signoffs
from delegation_audit.report import exceptions
from delegation_audit.report.text import Paint, inert
from delegation_audit.store import statements
from delegation_audit.store.checkpoints import sync
from delegation_audit.store.checkpoints.sync import Standing, Sync
from delegation_audit.store.plans.auditor import Judged
from delegation_audit.store.plans.outcome import Exemption

COLUMNS = ("id", "task", "transport", "worktree", "age", "outcome", "digest", "sealed", "result")


def statuses(checked: Checked, now: float) -> list[tuple[Judged, Json]]:
    plans, found = [one for one in checked.plans if not one.judged.replay.skipped], []
    for repo, group in groupby(plans, lambda one: one.repo):
        own = list(group)
        auditor = PlanContext(repo, own[0].judged.replay.policy).auditor
        synced = sync.of_plans(repo, auditor, [one.judged.place for one in own if not one.tracked]) if repo else {}
        witnesses = auditor.policy.witnesses
        stored = statements.latest(repo, witnesses, auditor.verify) if repo and witnesses else []
        for judged, _, _ in own:
            shared, name = synced.get(judged.place), judged.place.name
            around = {
                "witnessed": _witnessed(judged.replay, stored),
                "exceptions": [one._asdict() for one in checked.outcome.exceptions if one.plan == name],
                "sync": shared and str(shared.standing),
                "lacks_signatures": bool(shared and shared.by_signatures),
                "unsent_signatures": bool(shared and shared.unsent),
                "remote": shared and shared.remote,
            }
            found.append((judged, _plan(judged, now) | around))
    return found


def _witnessed(replay: Replay, stored: list[statements.Stored]) -> list[Json]:
    """For each task, the latest that a listed witness has said."""
    signed = [(one.statement, one.by) for one in stored if one.statement and one.by]
    latest = (
        (task, max(witnesses_of(replay, task, signed), key=lambda one: one.at, default=None))
        for task in replay.state.tasks.starts
    )
    return [{"task": task, **one._asdict()} for task, one in latest if one]


def _plan(judged: Judged, now: float) -> Json:
    replay = judged.replay
    owned = ((one, replay.owned_surface(one)) for one in replay.open())
    return {
        "plan": replay.place.name,
        "path": replay.place.label,
        "events": replay.lines,
        "approvals": approvals(replay),
        "withdrawals": _withdrawals(replay),
        "needs_new_approval": _needs_new_approval(replay),
        "unsigned_revision": _unsigned_revision(replay),
        "unsigned_signoffs": _unsigned_signoffs(replay),
        "errors": len(judged.graded.errors),
        "delegations": [_delegation(judged.audit, one, now) for one in replay.state.delegations.values()],
        "owners": [
            {"delegation": one.id, "task": one.task, "paths": surface.entries} for one, surface in owned if surface
        ],
    }


def _delegation(audit: Audit, delegation: Delegation, now: float) -> Json:
    replay, end, launched = audit.replay, delegation.end, parse_time(delegation.ts)
    return {
        "id": delegation.id,
        "task": delegation.task,
        "via": delegation.via,
        "transport": delegation.transport,
        "worktree": delegation.worktree,
        "read_only": not delegation.writes,
        "launched_at": delegation.ts,
        "age_seconds": max(int(now - launched.timestamp()), 0) if launched else 0,
        "outcome": outcome_of(replay, delegation),
        "result_path": end and end.result_path,
        "digest_verified": delegation.id in audit.verified if end and end.result_digest else None,
        "sealed": (end or delegation).ordinal <= audit.sealing.events if replay.policy.signers else None,
        "result": trust_in(replay, delegation) if delegation.state == "completed" else None,
    }


def _unsigned_revision(replay: Replay) -> int | None:
    live = replay.chain.final[-1].revision if replay.chain.final else 0
    asked = live and replay.policy.approvers is not None
    return live if asked and not replay.signatures.covering(live, replay.place.root) else None


def _unsigned_signoffs(replay: Replay) -> list[int | None]:
    asked = replay.state.tasks.signoffs if replay.policy.approvers is not None else ()
    return [replay.at(one).seq for one in asked if not is_signed(replay, one)]


def approvals(replay: Replay) -> list[Json]:
    """Only what a listed person has signed."""
    if replay.policy.approvers is None:
        return []
    return [
        {
            "revision": one.contract.revision,
            "contract_id": one.contract.id,
            "signoff": one.approval.signoff and one.approval.signoff[0],
            "by": one.by,
            "at": one.approval.when,
            "refs": {opening.ref: opening.tasks for opening in one.approval.openings},
        }
        for one in (*replay.signatures.revisions, *signed_signoffs(replay).values())
    ]


def _withdrawals(replay: Replay) -> list[Json]:
    signed = replay.signatures.signed if replay.policy.approvers is not None else []
    return [
        {"refs": [opening.ref for opening in approval.openings], "by": by, "at": approval.when}
        for approval, _, by in signed
        if approval.withdraws
    ]


def _needs_new_approval(replay: Replay) -> bool:
    """Whether a ref is protected, and the plan's approvals name none, as those of format 1 do."""
    signed = replay.signatures.revisions if replay.policy.protect else []
    return bool(signed) and not any(approval.openings for approval, _, _ in signed)


def remarks(plan: Json) -> Iterator[str]:
    """What there is to say of a plan besides its delegations."""
    for one in plan["approvals"]:
        what = f"the sign-off at seq {one['signoff']}" if one["signoff"] else f"revision {one['revision']}"
        refs = f", for {', '.join(one['refs'])}" if one["refs"] else ""
        yield f"approved: {what}, signed by {one['by']} at {one['at']}{refs}"
    for withdrawal in plan["withdrawals"]:
        yield f"withdrawn: from {', '.join(withdrawal['refs'])}, by {withdrawal['by']} at {withdrawal['at']}"
    if plan["needs_new_approval"]:
        yield "its approval names no ref, so a person has to approve it again before it lands on a protected one"
    for one in plan["witnessed"]:
        said = verdict(one["passed"], one["checks"])
        yield f"witnessed: {one['task']} {said} on tree {one['tree'][:12]}, signed by {one['by']} at {one['at']}"
    if plan["unsigned_revision"]:
        yield f"revision {plan['unsigned_revision']} is not signed by a listed person"
    yield from (f"the sign-off at seq {seq} is not signed by a listed person" for seq in plan["unsigned_signoffs"])
    if plan["sync"]:
        shared = Sync(Standing(plan["sync"]), plan["remote"], plan["lacks_signatures"], plan["unsent_signatures"])
        yield shared.describe(plan["plan"])
    yield from (exceptions.describe(Exemption(**one)) for one in plan["exceptions"])


def cells(delegation: Json) -> list[str]:
    seconds = delegation["age_seconds"]
    size, unit = next(step for step in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if max(seconds, 1) >= step[0])
    shown = delegation | {
        "worktree": "read-only" if delegation["read_only"] else delegation["worktree"],
        "age": f"{seconds // size}{unit}",
        "digest": {True: "verified", False: "FAILS", None: None}[delegation["digest_verified"]],
        "sealed": {True: "yes", False: "NO", None: None}[delegation["sealed"]],
    }
    return [inert(shown[column] or "-") for column in COLUMNS]


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def render(plans: list[Json], paint: Paint) -> Iterator[str]:
    for plan in plans:
        errors = paint("error", f", {count(plan['errors'], 'error')}: run `delegation-audit check`") * bool(
            plan["errors"]
        )
        counts = f"{count(plan['events'], 'event')}, {count(len(plan['delegations']), 'delegation')}"
        yield f"{paint('bold', inert(plan['path']))}: {counts}{errors}"
        if plan["delegations"]:
            heading, *rows = table([[name.upper() for name in COLUMNS], *map(cells, plan["delegations"])])
            yield from (paint("dim", heading), *rows)
        for owner in plan["owners"]:
            yield inert(f"  {owner['delegation']} ({owner['task']}) owns {', '.join(owner['paths']) or 'no path'}")
        yield from (inert(f"  {line}") for line in remarks(plan))
    if not plans:
        yield "no plans"
