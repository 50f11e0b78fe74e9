"""Where each plan's delegations stand."""

from collections.abc import Iterator, Sequence

from delegation_audit.audit.baselines import Judged
from delegation_audit.records import layout
from delegation_audit.records.documents import Json
from delegation_audit.report.text import Paint, count, inert
from delegation_audit.rules.chain import peek
from delegation_audit.rules.finding import ERROR
from delegation_audit.rules.records import parse_time
from delegation_audit.rules.state import Delegation, State, event_at

COLUMNS = ("id", "task", "transport", "worktree", "age", "outcome", "digest", "sealed", "result")


def outcome_of(state: State, delegation: Delegation) -> str:
    """The journal records a refusal as `failed`. The receipt tells them apart."""
    if delegation.state != "failed":
        return delegation.state if delegation.end else "open"
    receipt = peek(state.place, f"{delegation.folder}/{layout.RECEIPT}")
    return "refused" if isinstance(receipt, dict) and receipt.get("status") == "refused" else "failed"


def plan_status(judged: Judged, now: float) -> Json:
    audit, state = judged.audit, judged.audit.state
    assert state is not None
    sealed = audit.sealing.events if state.context.policy.signers else None
    owned = ((one, state.owned_surface(one)) for one in state.open.values())
    return {
        "plan": audit.place.name,
        "path": audit.place.label,
        "events": audit.events,
        "errors": sum(found.severity == ERROR for found in judged.sifted.new),
        "delegations": [_delegation(state, one, sealed, now) for one in state.delegations.values()],
        "owners": [
            {"delegation": one.id, "task": one.task, "paths": surface.entries} for one, surface in owned if surface
        ],
    }


def _delegation(state: State, delegation: Delegation, sealed: int | None, now: float) -> Json:
    launch, end = event_at(delegation.launch), delegation.end
    launched = parse_time(launch["ts"])
    return {
        "id": delegation.id,
        "task": delegation.task,
        "via": delegation.via,
        "transport": launch["transport"],
        "worktree": delegation.worktree,
        "read_only": not delegation.writes,
        "launched_at": launch["ts"],
        "age_seconds": max(int(now - launched.timestamp()), 0) if launched else 0,
        "outcome": outcome_of(state, delegation),
        "result_path": delegation.result_path,
        "digest_verified": delegation.verified if delegation.result_digest else None,
        "sealed": None if sealed is None else (end or delegation.launch).ordinal <= sealed,
        "result": _trust(state, delegation) if delegation.state == "completed" else None,
    }


def _trust(state: State, delegation: Delegation) -> str:
    """Observed once every criterion that a gate can observe has passed since the result came back."""
    known, since = state.task_of(delegation), (delegation.end and delegation.end.seq) or 0
    if known is None:
        return "asserted"
    contract, task = known
    runs = [
        state.passes.get((task.id, one, "observed")) for one in task.criteria if "observed" in contract.accepted[one]
    ]
    return "observed" if runs and all(seqs and seqs[-1] > since for seqs in runs) else "asserted"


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
    if not plans:
        yield "no plans"
