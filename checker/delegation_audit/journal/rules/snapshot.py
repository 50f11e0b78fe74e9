"""Evidence, in state.json: a snapshot may lag, so it is checked at its own position."""

from collections.abc import Iterator
from functools import cache

from delegation_audit.journal.model.finding import FaultKey, Finding, Rule, at_file, finding, former_content
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import documents, layout, limits, schemas
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.digests import sha256
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.files import FILE, KIND_CODES, Place, read
from delegation_audit.journal.rules.records import LIMIT_EXCEEDED, WRONG_PLAN, upgrade_hint

_REWRITE = "let `ledger.py project` write state.json again from the journal"

COMPLETION_UNPROVEN = Rule(
    "completion-unproven",
    "state.json calls a task completed, or a criterion satisfied, and no gate run supports that.",
    "People and tools read the snapshot, not the journal.",
    'A task\'s status edited to "completed".',
    _REWRITE,
    repairable=True,
)
SNAPSHOT_AHEAD = Rule(
    "snapshot-ahead",
    "state.json has seen events that the journal lacks.",
    "The snapshot is made from the journal, so the journal has been cut.",
    "The last lines of the journal were deleted.",
    "do again what it lists",
    repairable=True,
)
SNAPSHOT_INVALID = Rule(
    "snapshot-invalid",
    "state.json cannot be read, or was made under a contract that the plan does not have.",
    "A snapshot that cannot be read cannot be held against the journal.",
    "state.json has conflict markers.",
    _REWRITE,
    repairable=True,
)


def check_snapshot(replay: Replay) -> list[Finding]:
    place, entry, data = replay.place, replay.place.listing().get(layout.SNAPSHOT), b""
    if entry is None:
        return []
    hint = None
    try:
        if entry.kind != FILE:
            raise ValueError(f"it is a {entry.kind}")
        data = read(place.files, entry)
        snapshot = documents.parse(data)
        if problem := schemas.problem("snapshot", snapshot):
            hint = upgrade_hint("snapshot", snapshot)
            raise ValueError(problem)
    except limits.LimitExceeded as error:
        return [_fault(place, LIMIT_EXCEEDED, f"state.json {error}", FaultKey(f"snapshot-{error.code}"))]
    except ValueError as error:
        reason, digest = getattr(error, "msg", error), sha256([data.replace(b"\r", b"")])
        at = at_file(f"{place.label}/{layout.SNAPSHOT}", f"{KIND_CODES[entry.kind]} {digest}")
        message, former = f"state.json cannot be read: {reason}", former_content("snapshot-unreadable", reason, digest)
        return [finding(SNAPSHOT_INVALID, place.name, at, message, hint=hint, former=former)]
    if replay.chain.plan not in (None, snapshot["plan"]):
        message = f"state.json belongs to {clip(snapshot['plan'])}"
        return [_fault(place, WRONG_PLAN, message, FaultKey("snapshot-plan", snapshot["plan"]), remedy=_REWRITE)]
    return list(_against_journal(replay, snapshot))


def _fault(
    place: Place, rule: Rule, message: str, key: FaultKey, cause: str | None = None, remedy: str | None = None
) -> Finding:
    at = at_file(f"{place.label}/{layout.SNAPSHOT}", key.content)
    return finding(rule, place.name, at, message, cause=cause, remedy=remedy, former=key.former)


def _against_journal(replay: Replay, snapshot: Json) -> Iterator[Finding]:
    place, losses, fault = replay.place, replay.state.losses, replay.chain.fault
    seen = {kind: int(position["seq"]) for kind, position in snapshot["positions"].items() if "seq" in position}
    position, cause = max(seen.values(), default=0), losses.after(0) or fault
    if lacking := _lacking(replay, seen):
        kind, seq = lacking
        message = f"state.json has seen the {clip(kind, 40)} at seq {seq}, which the journal lacks"
        key = FaultKey("snapshot-ahead", kind, seq)
        ahead = _fault(place, SNAPSHOT_AHEAD, message, key, losses.after(replay.lines - 1) or fault)
        yield ahead
        cause = ahead.fingerprint
    contract_id = snapshot["contract_id"]
    if contract := replay.chain.by_id.get(contract_id):
        for what, key in _unproven(replay, contract, snapshot, position):
            yield _fault(place, COMPLETION_UNPROVEN, f"state.json says that {what}", key, cause)
    elif replay.chain.final:
        message = f"state.json was made under contract {contract_id[:12]}, which the plan does not have"
        cause = fault or replay.state.revisions.unknown.get(contract_id)
        yield _fault(place, SNAPSHOT_INVALID, message, FaultKey("snapshot-contract", contract_id), cause)


def _lacking(replay: Replay, seen: dict[str, int]) -> tuple[str, int] | None:
    """The type and the seq of the latest event that the snapshot has seen and the journal lacks."""
    state = replay.state
    in_step = not state.losses.fingerprint and not state.intake.irregular
    for kind, seq in sorted(seen.items(), key=lambda item: -item[1]):
        if seq > replay.seq or (in_step and state.types[seq - 1] != schemas.TYPE_CODES.get(kind)):
            return kind, seq
    return None


def _unproven(replay: Replay, contract: Contract, snapshot: Json, position: int) -> Iterator[tuple[str, FaultKey]]:
    """Each completion in the snapshot that the journal does not support."""
    unsupported = f"but no gate run up to seq {position} supports that"

    @cache
    def objection(name: str) -> tuple[str, FaultKey] | None:
        task = contract.tasks.get(name)
        if task and replay.complete(contract, task, position):
            return None
        has_passed = task and all(replay.satisfied(contract, name, criterion, position) for criterion in task.criteria)
        if has_passed and replay.blocked(name, position):
            why, code = f"but it is blocked at seq {position}", "task-blocked"
        else:
            why, code = unsupported, "task-unproven"
        return f"{clip(name)} is completed, {why}", FaultKey(code, name, position)

    for listed in snapshot["tasks"]:
        name = listed["id"]
        if listed["status"] == "completed" and (unproven := objection(name)):
            yield unproven
            continue
        for entry in listed["criteria"]:
            criterion = entry["criterion"]
            if entry["satisfied"] and not replay.satisfied(contract, name, criterion, position):
                key = FaultKey("criterion-unproven", name, criterion, position)
                yield f"{clip(criterion)} of {clip(name)} is satisfied, {unsupported}", key
