"""Where each plan's delegations stand."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from delegation_audit.actions.check.disk import Checked, CheckedPlan
from delegation_audit.actions.context import PlanContext
from delegation_audit.actions.review.facts import outcome_of, trust_in, witness_result, witnesses_of
from delegation_audit.journal.model.audit import Audit
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records.documents import Json, count, parse_time
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.journal.rules.approvals import is_signed, signed_signoffs
from delegation_audit.protect.records import statements
from delegation_audit.protect.records.statements import recent_statements
from delegation_audit.report.text import Paint, describe, inert
from delegation_audit.store.checkpoints import sync
from delegation_audit.store.checkpoints.sync import Sync, SyncState
from delegation_audit.store.plans.auditor import Assessment
from delegation_audit.store.plans.outcome import GrantedException

COLUMNS = ("id", "task", "transport", "worktree", "age", "outcome", "digest", "sealed", "result")


def without_finished(checked: Checked, named: Iterable[str] = ()) -> tuple[Checked, int]:
    """Leaves out the finished plans that have no error and whose path was not named, and says how many those are."""
    wanted = {os.path.realpath(path if os.path.isdir(path) else os.path.dirname(path) or ".") for path in named}
    faulty = {finding.plan for finding in checked.outcome.findings if finding.severity == ERROR}

    def is_listed(plan: CheckedPlan) -> bool:
        place = plan.assessed.place
        if not plan.assessed.finished or place.name in faulty:
            return True
        top = place.files.location or (plan.repo.top if plan.repo else "")
        return bool(wanted) and os.path.realpath(os.path.join(top, place.folder)) in wanted

    listed = list(filter(is_listed, checked.plans))
    return checked._replace(plans=listed), len(checked.plans) - len(listed)


def finished_line(number: int) -> str:
    return f"{count(number, 'finished plan')}; `delegation-audit status --all` lists {'it' if number == 1 else 'them'}"


def statuses(checked: Checked, now: float) -> list[tuple[Assessment, Json]]:
    """Each plan that was replayed, with what `status --format json` says of it."""
    replayed = [plan for plan in checked.plans if not plan.assessed.replay.skipped]
    excepted: dict[str | None, list[Json]] = {}
    for exception in checked.outcome.exceptions:
        excepted.setdefault(exception.plan, []).append(exception._asdict())
    results = []
    for repo, group in groupby(replayed, lambda plan: plan.repo):
        plans = list(group)
        auditor = PlanContext(repo, plans[0].assessed.replay.policy).auditor
        ignored = [plan.assessed.place for plan in plans if not plan.tracked]
        synced = sync.of_plans(repo, auditor, ignored) if repo else {}
        witnesses = auditor.policy.keyring(WITNESS)
        stored = recent_statements(repo, witnesses, auditor.verify) if repo and witnesses.lines else []
        for assessed, _, _ in plans:
            shared = synced.get(assessed.place)
            from_repository = {
                "witnessed": _witnessed(assessed.replay, stored),
                "exceptions": excepted.get(assessed.place.name, []),
                "sync": str(shared.state) if shared else None,
                "lacks_signatures": bool(shared and shared.by_signatures),
                "unsent_signatures": bool(shared and shared.unsent),
                "remote": shared.remote if shared else None,
            }
            results.append((assessed, _plan(assessed, now) | from_repository))
    return results


def _witnessed(replay: Replay, stored: list[statements.StoredStatement]) -> list[Json]:
    """The latest statement of a listed witness about each task that has one."""
    signed = [(entry.statement, entry.by) for entry in stored if entry.statement and entry.by]
    witnessed = []
    for task in replay.state.tasks.starts:
        latest = max(witnesses_of(replay, task, signed), key=lambda witness: witness.at, default=None)
        if latest:
            witnessed.append({"task": task, **latest._asdict()})
    return witnessed


def _plan(assessed: Assessment, now: float) -> Json:
    replay = assessed.replay
    return {
        "plan": replay.place.name,
        "path": replay.place.label,
        "events": replay.lines,
        "finished": assessed.finished,
        "approvals": approvals(replay),
        "withdrawals": _withdrawals(replay),
        "needs_new_approval": _needs_new_approval(replay),
        "unsigned_revision": _unsigned_revision(replay),
        "unsigned_signoffs": _unsigned_signoffs(replay),
        "errors": len(assessed.graded.errors),
        "delegations": [
            _delegation(assessed.audit, delegation, now) for delegation in replay.state.delegations.values()
        ],
        "owners": list(_owners(replay)),
    }


def _owners(replay: Replay) -> Iterator[Json]:
    for delegation in replay.open():
        if surface := replay.owned_surface(delegation):
            yield {"delegation": delegation.id, "task": delegation.task, "paths": surface.entries}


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
        "result_path": end.result_path if end else None,
        "digest_verified": delegation.id in audit.verified if end and end.result_digest else None,
        "sealed": (end or delegation).ordinal <= audit.sealing.events if replay.policy.signers else None,
        "result": trust_in(replay, delegation) if delegation.state == "completed" else None,
    }


def _unsigned_revision(replay: Replay) -> int | None:
    """The number of the live revision, if the policy asks for signatures and none covers it."""
    live = replay.chain.final[-1].revision if replay.chain.final else 0
    if not live or replay.policy.approvers is None or replay.signatures.covering(live, replay.place.root):
        return None
    return live


def _unsigned_signoffs(replay: Replay) -> list[int | None]:
    if replay.policy.approvers is None:
        return []
    return [replay.at(ordinal).seq for ordinal in replay.state.tasks.signoffs if not is_signed(replay, ordinal)]


def approvals(replay: Replay) -> list[Json]:
    """The approvals and sign-offs that a listed person has signed."""
    if replay.policy.approvers is None:
        return []
    return [
        {
            "revision": signed.contract.revision,
            "contract_id": signed.contract.id,
            "signoff": signed.approval.signoff[0] if signed.approval.signoff else None,
            "by": signed.by,
            "at": signed.approval.when,
            "refs": {opening.ref: opening.tasks for opening in signed.approval.openings},
        }
        for signed in (*replay.signatures.revisions, *signed_signoffs(replay).values())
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
    if plan["finished"]:
        yield "finished: all of its tasks have landed"
    for approval in plan["approvals"]:
        signoff = approval["signoff"]
        what = f"the sign-off at seq {signoff}" if signoff else f"revision {approval['revision']}"
        refs = f", for {', '.join(approval['refs'])}" if approval["refs"] else ""
        yield f"approved: {what}, signed by {approval['by']} at {approval['at']}{refs}"
    for withdrawal in plan["withdrawals"]:
        yield f"withdrawn: from {', '.join(withdrawal['refs'])}, by {withdrawal['by']} at {withdrawal['at']}"
    if plan["needs_new_approval"]:
        yield "its approval names no ref, so a person has to approve it again before it lands on a protected one"
    for witness in plan["witnessed"]:
        result = witness_result(witness["passed"], witness["checks"])
        said = f"{witness['task']} {result} on tree {witness['tree'][:12]}"
        yield f"witnessed: {said}, signed by {witness['by']} at {witness['at']}"
    if plan["unsigned_revision"]:
        yield f"revision {plan['unsigned_revision']} is not signed by a listed person"
    yield from (f"the sign-off at seq {seq} is not signed by a listed person" for seq in plan["unsigned_signoffs"])
    if plan["sync"] and not (plan["finished"] and plan["sync"] == SyncState.behind):
        shared = Sync(SyncState(plan["sync"]), plan["remote"], plan["lacks_signatures"], plan["unsent_signatures"])
        yield shared.describe(plan["plan"])
    yield from (describe(GrantedException(**exception)) for exception in plan["exceptions"])


def cells(delegation: Json) -> list[str]:
    """A delegation's row of the table, in the order of COLUMNS."""
    shown = delegation | {
        "worktree": "read-only" if delegation["read_only"] else delegation["worktree"],
        "age": _age(delegation["age_seconds"]),
        "digest": {True: "verified", False: "FAILS", None: None}[delegation["digest_verified"]],
        "sealed": {True: "yes", False: "NO", None: None}[delegation["sealed"]],
    }
    return [inert(shown[column] or "-") for column in COLUMNS]


def _age(seconds: int) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def render(plans: list[Json], paint: Paint, finished: int = 0) -> Iterator[str]:
    """The lines that `status` prints. `finished` is the number of finished plans that were left out."""
    for plan in plans:
        counts = f"{count(plan['events'], 'event')}, {count(len(plan['delegations']), 'delegation')}"
        if plan["errors"]:
            counts += paint("error", f", {count(plan['errors'], 'error')}: run `delegation-audit check`")
        yield f"{paint('bold', inert(plan['path']))}: {counts}"
        if plan["delegations"]:
            heading, *rows = table([[name.upper() for name in COLUMNS], *map(cells, plan["delegations"])])
            yield from (paint("dim", heading), *rows)
        for owner in plan["owners"]:
            yield inert(f"  {owner['delegation']} ({owner['task']}) owns {', '.join(owner['paths']) or 'no path'}")
        yield from (inert(f"  {line}") for line in remarks(plan))
    if finished:
        yield finished_line(finished)
    elif not plans:
        yield "no plans"
