"""Evidence, in state.json: a snapshot may lag, so it is judged at its own position."""

import hashlib
from collections.abc import Iterator

from delegation_audit.records import documents, layout, limits, schemas
from delegation_audit.records.contract import Contract
from delegation_audit.records.documents import Json, clip
from delegation_audit.records.files import FILE, read
from delegation_audit.rules.finding import Finding, Rule, at_file, finding
from delegation_audit.rules.records import LIMIT_EXCEEDED, WRONG_PLAN
from delegation_audit.rules.state import State

_REWRITE = "move state.json aside; `ledger.py project` writes it again from the journal"

COMPLETION_UNPROVEN = Rule(
    "completion-unproven",
    "state.json calls a task completed, or a criterion satisfied, and no gate run supports that.",
    "People and tools read the snapshot, not the journal.",
    'A task\'s status edited to "completed".',
    _REWRITE,
)
SNAPSHOT_AHEAD = Rule(
    "snapshot-ahead",
    "state.json has seen events that the journal lacks.",
    "The snapshot is made from the journal, so the journal has been cut.",
    "The last lines of the journal were deleted.",
    "put the lost events back, from git or with `delegation-audit restore`; if they are gone for good, waive this",
)
SNAPSHOT_INVALID = Rule(
    "snapshot-invalid",
    "state.json cannot be read, or was made under a contract that the plan does not have.",
    "A snapshot that cannot be read cannot be held against the journal.",
    "state.json has conflict markers.",
    _REWRITE,
)


def check_snapshot(state: State) -> tuple[int, list[Finding]]:
    """The last seq that the snapshot has seen, and its faults."""
    place, entry = state.place, state.place.listing().get(layout.SNAPSHOT)
    if entry is None:
        return 0, []

    def fault(rule: Rule, message: str, content: str = "", cause: str | None = None) -> Finding:
        at = at_file(f"{place.label}/{layout.SNAPSHOT}", message + content)
        return finding(rule, place.name, at, message, cause=cause, hint=_REWRITE if rule is WRONG_PLAN else None)

    data = b""
    try:
        if entry.kind != FILE:
            raise ValueError(f"it is a {entry.kind}")
        data = read(place.files, entry)
        snapshot = documents.parse(data)
        if problem := schemas.problem("snapshot", snapshot):
            raise ValueError(problem)
    except limits.LimitExceeded as error:
        return 0, [fault(LIMIT_EXCEEDED, f"state.json {error}")]
    except ValueError as error:
        content = hashlib.sha256(data.replace(b"\r", b"")).hexdigest()
        return 0, [fault(SNAPSHOT_INVALID, f"state.json cannot be read: {getattr(error, 'msg', error)}", content)]
    if state.chain.plan not in (None, snapshot["plan"]):
        return 0, [fault(WRONG_PLAN, f"state.json belongs to {clip(snapshot['plan'])}")]

    seen = {kind: int(position["seq"]) for kind, position in snapshot["positions"].items() if "seq" in position}
    position, found = max(seen.values(), default=0), []
    cause = state.loss_after(0) or state.chain.fault
    if lacking := _lacking(state, seen):
        at_end = state.loss_after(state.lines - 1) or state.chain.fault
        found.append(fault(SNAPSHOT_AHEAD, f"state.json has seen {lacking}, which the journal lacks", cause=at_end))
        cause = found[0].fingerprint
    if contract := state.chain.by_id.get(snapshot["contract_id"]):
        for claim in _unproven(state, contract, snapshot, position):
            message = f"state.json says that {claim}, but no gate run up to seq {position} supports that"
            found.append(fault(COMPLETION_UNPROVEN, message, cause=cause))
    elif state.chain.final:
        message = f"state.json was made under contract {snapshot['contract_id'][:12]}, which the plan does not have"
        cause = state.chain.fault or state.unknown_ids.get(snapshot["contract_id"])
        found.append(fault(SNAPSHOT_INVALID, message, cause=cause))
    return position, found


def _lacking(state: State, seen: dict[str, int]) -> str | None:
    in_step = not state.losses and not state.irregular
    for kind, seq in sorted(seen.items(), key=lambda item: -item[1]):
        if seq > state.seq or (in_step and state.types[seq - 1] != kind):
            return f"the {clip(kind, 40)} at seq {seq}"
    return None


def _unproven(state: State, contract: Contract, snapshot: Json, position: int) -> Iterator[str]:
    for claimed in snapshot["tasks"]:
        name, task = claimed["id"], contract.tasks.get(claimed["id"])
        if claimed["status"] == "completed" and not (task and state.complete(contract, task, position)):
            yield f"{clip(name)} is completed"
            continue
        for each in claimed["criteria"]:
            if each["satisfied"] and not state.satisfied(contract, name, each["criterion"], position):
                yield f"{clip(each['criterion'])} of {clip(name)} is satisfied"
