"""Launch, collect and cancel, as `ledger.py delegate` does them."""

import hashlib
import os
import time
from dataclasses import dataclass, field, replace

from delegation_audit.actions.check.ignored import assess_on_disk
from delegation_audit.actions.delegate import addons, read_only, sealing
from delegation_audit.actions.delegate.gate import Gate
from delegation_audit.actions.delegate.plan import Clock, OpenPlan, PlanFolder, fault_line
from delegation_audit.actions.review.facts import outcome_of
from delegation_audit.errors import CannotCheck, InvalidRequest
from delegation_audit.journal.model.state import COPIED, Delegation
from delegation_audit.journal.records import formatted, layout, schemas
from delegation_audit.journal.records.digests import digest_of
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.files import CHUNK, FILE, is_inside
from delegation_audit.journal.records.generations import GENERATIONS
from delegation_audit.journal.records.routing import NoRunner, Offer, Receipt, Request, route
from delegation_audit.journal.rules import launch as conditions
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.commits import writers
from delegation_audit.journal.rules.routing import TREE_CHANGED_NOTE
from delegation_audit.store.checkpoints.signatures import lacks_signature, pick_up
from delegation_audit.store.plans import lock
from delegation_audit.store.plans.auditor import AuditOptions
from delegation_audit.store.worktree_index import WorktreeIndex, open_worktree
from delegation_audit.system.clock import utc

_OBSERVED = ("delegation_id", "task", "state", "transport", "via", "seq", "result_path")


@dataclass(frozen=True)
class Order:
    """What a caller gives for one launch, collect or cancel."""

    task: str
    fields: Json  # the event's own, as in --json
    actor: Json = field(default_factory=lambda: {"kind": "agent", "identity": "caller"})
    prompt: bytes | None = None
    request: Request | None = None
    result: str | None = None  # a file to keep
    receipt: Receipt | None = None


def write(folder: PlanFolder, operation: str, order: Order, clock: Clock = time.time) -> Json:
    """Launches, collects or cancels a delegation, and returns the event that was recorded.

    Raises Refused once a refusal is on record.
    """
    # Detection can take seconds, so it comes before the lock.
    offered = _offers(folder, order) if operation == "launch" else ([], {})
    may_wait = operation == "launch" and not folder.tracked and folder.auditor.policy.approvers is not None
    if folder.repo and may_wait and lacks_signature(folder.auditor.replay(folder.place)):
        pick_up(folder.repo, folder.auditor, [folder.place])
    with lock.locked(folder.path):
        plan = OpenPlan(folder, clock)
        sealing.require_sound_seal(plan)
        gate = Gate(plan, order.task)
        if reason := _nested(plan, operation):
            gate.refuse(f"{reason}, and only the parent writes the journal (nested-delegation)")
        event = _launch(gate, order, *offered) if operation == "launch" else _end(gate, order, operation)
        _require_all_recorded(order, event, operation)
        gate.admit(event)
        gate.commit()
    return event


def _require_all_recorded(order: Order, event: Json, operation: str) -> None:
    """Raises CannotCheck if the event lacks a value that the caller gave. A read-only launch adds to the note."""
    for name, value in order.fields.items():
        is_in_note = name == "note" and str(event.get(name)).endswith(f" | {value}")
        if value not in (None, "", event.get(name)) and not is_in_note:
            found = f"record {clip(name)} as {clip(event[name])}" if name in event else f"not record {clip(name)}"
            raise CannotCheck(f"nothing was written: this {operation} would {found}, so leave that field out")


def observe(folder: PlanFolder, task: str | None) -> list[Json]:
    """A row with the latest state of each delegation of a plan, or of one task."""
    assessed = assess_on_disk(folder.auditor, folder.place, [], AuditOptions(), folder.notes)
    for finding in assessed.graded.new:
        if finding.halts and not RULES[finding.rule].about_seal:
            raise CannotCheck(fault_line(finding))
    if assessed.replay.skipped:
        raise CannotCheck("this plan is older than journals")
    rows = []
    for delegation in assessed.replay.state.delegations.values():
        if task is not None and delegation.task != task:
            continue
        event = assessed.replay.event((delegation.end or delegation).ordinal)
        row = {name: event.get(name) for name in _OBSERVED}
        if outcome_of(assessed.replay, delegation) == "refused":
            row["outcome"] = "refused"
        rows.append(row)
    return rows


def _nested(plan: OpenPlan, operation: str) -> str | None:
    """What shows that the caller is itself a delegate, if anything does."""
    if os.environ.get("HERDR_PEERS_DEPTH", "0").strip() not in ("", "0"):
        return "HERDR_PEERS_DEPTH says that this is a delegate"
    worktrees = plan.folder.worktrees
    if operation != "launch" or worktrees.repo is None:
        return None
    caller = worktrees.worktree_at(os.path.realpath("."))
    inside = [writer for writer in writers([plan.replay]) if caller and worktrees.worktree_of(writer) == caller]
    if not inside:
        inside = worktrees.delegates_here
    if not inside and caller and caller.linked and caller.path != worktrees.repo.top:
        inside = WorktreeIndex(open_worktree(caller.path), worktrees.auditor).delegates_here
    return f"this is the worktree of {inside[0].describe()}" if inside else None


def _offers(folder: PlanFolder, order: Order) -> tuple[list[Offer], dict[str, str]]:
    known, via, transport = folder.auditor.policy.addons, order.fields.get("via"), order.fields.get("transport")
    if via is None:
        names = [name for name, addon in known.items() if transport in (None, addon.transport)]
    else:
        names = [name for name in known if name == via]
    return addons.offers(names, folder.auditor.policy, os.path.dirname(os.path.dirname(folder.path)))


def _launch(gate: Gate, order: Order, offers: list[Offer], absent: dict[str, str]) -> Json:
    """The event for a launch, with its prompt and request staged. Refuses a launch that fails a condition."""
    plan, known = gate.plan, gate.plan.folder.auditor.policy.addons
    if "delegation" not in GENERATIONS[plan.contract.generation].event_types:
        gate.refuse(f"a v{plan.contract.generation} plan cannot record a delegation")
    fields = {name: order.fields[name] for name in (*COPIED, "prompt_digest", "note") if name in order.fields}
    generated = f"d{utc(plan.clock(), '%Y%m%dT%H%M%S')}{os.urandom(3).hex()}"
    fields |= {"task": order.task, "state": "launched", "delegation_id": order.fields.get("delegation_id") or generated}
    if fields.get("note") is None:
        fields.pop("note", None)
    if fields.get("worktree", "") is None:
        note = conditions.READ_ONLY_NOTE + read_only.fingerprint(plan.folder.root)
        if fields.get("note"):
            note += f" | {fields['note']}"
        fields["note"] = note
    request, pinned = _request(order), fields.get("via") is not None
    try:
        chosen, no_runner = route(request, offers), None
    except NoRunner as error:
        chosen, no_runner = None, NoRunner(error.reasons | absent)
    if chosen:
        fields["via"] = chosen.name
    if (chosen or pinned) and str(fields["via"]) in known:
        fields.setdefault("transport", known[fields["via"]].transport)
    asked = fields | {name: clip(fields.get(name)) for name in ("via", "transport", "note")}
    for rule, reason, _ in conditions.unmet(gate.replayed(), plan.contract, asked):
        if chosen or pinned or rule is not conditions.TRANSPORT:
            gate.refuse(f"{reason} ({rule.name})")
    if no_runner:
        gate.refuse(str(no_runner))
    if str(fields["delegation_id"]) in plan.replay.state.delegations:
        gate.refuse(f"the id {fields['delegation_id']} is already on record (duplicate-launch)")
    if order.prompt is not None or (order.request and "prompt_digest" not in fields):
        sent = request.goal.encode(errors="surrogatepass") if order.prompt is None else order.prompt
        fields.setdefault("prompt_digest", "sha256:" + hashlib.sha256(sent).hexdigest())
    event = plan.event("delegation", fields, order.actor)
    if not schemas.event_problem(event):
        home = f"{layout.DELEGATIONS}/{event['delegation_id']}"
        if order.prompt is not None:
            gate.stage(f"{home}/{layout.PROMPTS[0]}", [order.prompt])
        if order.request or not pinned:
            stored = request.to_json() | {"offers": [offer.to_json() for offer in offers], "pinned": pinned}
            gate.stage(f"{home}/{layout.REQUEST}", [formatted.to_bytes(stored)])
    return event


def _request(order: Order) -> Request:
    """The request to route. If the order gives no goal, its prompt is the goal."""
    request = order.request or Request("", cwd=str(order.fields.get("worktree") or ""))
    if request.goal or order.prompt is None:
        return request
    return replace(request, goal=order.prompt.decode(errors="replace"))


def _end(gate: Gate, order: Order, operation: str) -> Json:
    """The event for a collect or a cancel. A read-only delegate whose tree has changed is recorded as failed."""
    plan, name = gate.plan, order.fields.get("delegation_id")
    delegation = plan.replay.state.delegations.get(name) if isinstance(name, str) else None
    if delegation is None or delegation.task != order.task:
        gate.refuse(f"{order.task} has no delegation {clip(name)} (terminal-without-launch)")
    if delegation.end:
        gate.refuse(f"delegation {delegation.id} is already {delegation.state} (already-terminal)")
    launch = plan.replay.event(delegation.ordinal)
    fields = {key: launch[key] for key in (*COPIED, "delegation_id") if key in launch}
    fields["state"] = "cancelled" if operation == "cancel" else _collected_state(order)
    _, marked, recorded = launch.get("note", "").partition(conditions.READ_ONLY_NOTE)
    is_read_only = bool(marked) and not delegation.writes
    tree_changed = is_read_only and not read_only.is_unchanged(
        plan.folder.root, recorded.partition(" ")[0], plan.replay, delegation
    )
    if order.fields.get("note") is not None:
        fields["note"] = order.fields["note"]
    if operation == "collect":
        fields |= _result(gate, order, delegation)
    if tree_changed:
        gate.admit(
            plan.event("delegation", fields | {"state": "failed", "note": TREE_CHANGED_NOTE + operation}, order.actor)
        )
        kept = f"; its result is kept, as {clip(fields['result_path'])}" if "result_path" in fields else ""
        gate.refuse(
            f"delegation {delegation.id} was read-only, and the tree has changed, so it is recorded as failed{kept}"
        )
    return plan.event("delegation", fields, order.actor)


def _collected_state(order: Order) -> str:
    implied = None
    if order.receipt:
        implied = order.receipt.journal_state
    elif order.result:
        implied = "completed"
    state = order.fields.get("state", implied)
    if state not in ("completed", "failed"):
        raise InvalidRequest(
            "nothing was written: collect needs --result, --receipt, or a state of completed or failed"
        )
    if order.receipt and state != implied:
        raise InvalidRequest(f"nothing was written: the receipt says {order.receipt.status}, and the state {state}")
    return str(state)


def _result(gate: Gate, order: Order, delegation: Delegation) -> Json:
    """Stages a collected result and receipt, and returns the event's `result_path` and `result_digest`.

    With no other result, the receipt is the result, so that the journal has its digest.
    """
    place, path = gate.view, order.fields.get("result_path")
    if order.result:
        path = _keep_result(gate, order.result, delegation)
    if order.receipt:
        gate.stage(f"{delegation.folder}/{layout.RECEIPT}", [formatted.to_bytes(order.receipt.to_json())])
        path = path or f"{delegation.folder}/{layout.RECEIPT}"
    if path is None:
        return {}
    fields = {"result_path": path}
    if isinstance(path, str):
        file = next((candidate for candidate in place.cited(path) if candidate.entry.kind == FILE), None)
        if file:
            fields["result_digest"] = "sha256:" + digest_of(place, file)
    return fields


def _keep_result(gate: Gate, source: str, delegation: Delegation) -> str:
    """The path in the plan under which a result is kept.

    A file from elsewhere is copied into the delegation's folder, where nothing else has reason to change it.
    """
    if not os.path.isfile(source):
        raise InvalidRequest(f"nothing was written: the result {source} is not a file")
    plan, real = os.path.realpath(gate.plan.folder.path), os.path.realpath(source)
    if is_inside(real, f"{plan}/analysis_results"):
        return real.removeprefix(plan + "/")
    stem, ending = os.path.splitext(os.path.basename(source))
    taken = {*gate.plan.place.listing(delegation.folder), *layout.PROMPTS, layout.REQUEST, layout.RECEIPT}
    name, number = f"{stem}{ending}", 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}{ending}"
    with open(real, "rb") as file:
        gate.stage(f"{delegation.folder}/{name}", iter(lambda: file.read(CHUNK), b""))
    return f"{delegation.folder}/{name}"
