"""Routing: a delegation's request and receipt keep their contract, and agree with the journal."""

from typing import Any, NamedTuple

from delegation_audit.journal.model.audit import Inspection
from delegation_audit.journal.model.finding import FaultKey, Rule, at_file, former_content
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import documents, layout
from delegation_audit.journal.records.digests import sha256
from delegation_audit.journal.records.files import FILE, KIND_CODES, Found, read

TREE_CHANGED_NOTE = "read-only delegate: the working tree changed between launch and "

CAPABILITY_UNMET = Rule(
    "capability-unmet",
    "request.json is not a request, or the addon that was launched does not accept it.",
    "An offer accepts all of a request or none of it.",
    "The request needs model_routing, and went to herdr.",
    "launch through an addon that accepts the request",
    repairable=True,
)
ROUTE_NOT_LEAST = Rule(
    "route-not-least",
    "A routed request did not go to the least capable offer that accepted it.",
    "A delegate should get no more power than its work needs.",
    "herdr accepted the request, and agentkit was launched.",
    "launch again; to choose the addon yourself, give --via",
    repairable=True,
)
RECEIPT_INVALID = Rule(
    "receipt-invalid",
    "receipt.json breaks its contract, or disagrees with the journal.",
    "A refusal or a failure could be shown as a success.",
    "The receipt says refused, and the journal says completed.",
    "do again what it lists",
    repairable=True,
)


class _Fault(NamedTuple):
    rule: Rule
    message: str
    code: str  # with the values, for its `FaultKey`
    values: tuple[object, ...]


def check_folder(inspection: Inspection, delegation: Delegation, folder: dict[str, Found]) -> None:
    """Checks the request and the receipt among a delegation's own files."""
    for name, rule, check in (
        (layout.REQUEST, CAPABILITY_UNMET, _request_fault),
        (layout.RECEIPT, RECEIPT_INVALID, _receipt_fault),
    ):
        if name not in folder:
            continue
        file, document, data = folder[name], None, b""
        path = inspection.place.shown(file.path)
        try:
            if file.entry.kind != FILE:
                raise ValueError(f"it is a {file.entry.kind}")
            data = read(inspection.place.files, file.entry)
            document = documents.parse(data)
            if fault := check(inspection.replay, delegation, document):
                key = FaultKey(fault.code, delegation.id, *fault.values, documents.canonical(document).decode())
                inspection.report(fault.rule, at_file(path, key.content), fault.message, former=key.former)
        except ValueError as error:
            message = f"the {name} of delegation {delegation.id} cannot be used: {error}"
            content = data.replace(b"\r", b"") if document is None else documents.canonical(document)
            at = at_file(path, f"{delegation.id} {name} {KIND_CODES[file.entry.kind]} {sha256([content])}")
            former = former_content("unusable", delegation.id, name, error, documents.canonical(document).decode())
            inspection.report(rule, at, message, former=former)


def _request_fault(replay: Replay, delegation: Delegation, document: Any) -> _Fault | None:
    """How a launch departs from its stored request and offers, if it does. Raises ValueError."""
    from delegation_audit.journal.records import routing  # it loads dataclasses, and many plans have no request

    request, via = routing.Request.from_json(document), delegation.via
    went = f"delegation {delegation.id} went to {via}"
    offers = [routing.Offer(**offer) for offer in document.get("offers", ())]
    chosen = next((offer for offer in offers if offer.name == via), None)
    if chosen is None:
        return _Fault(CAPABILITY_UNMET, f"{went}, which is not among the request's offers", "not-offered", (via,))
    if reason := chosen.refusal(request):
        message = f"{went}, which {reason}"
        if needs := routing.unmet_needs(request, chosen):
            return _Fault(CAPABILITY_UNMET, message, "needs-unmet", (via, needs))
        return _Fault(CAPABILITY_UNMET, message, "goal-size", (via, chosen.max_goal_bytes, routing.goal_bytes(request)))
    least = routing.route(request, offers).name
    if least != via and not document.get("pinned"):
        message = f"{went}, but {documents.clip(least)} accepted the request and comes first"
        return _Fault(ROUTE_NOT_LEAST, message, "not-least", (via, least))
    return None


def _receipt_fault(replay: Replay, delegation: Delegation, document: Any) -> _Fault | None:
    """How a receipt disagrees with the journal, if it does. Raises ValueError."""
    from delegation_audit.journal.records import routing  # it loads dataclasses, and many plans have no receipt

    receipt = routing.Receipt.from_json(document)
    if delegation.end is None or receipt.journal_state == delegation.state:
        return None
    note = replay.event(delegation.end.ordinal).get("note", "")
    if delegation.state == "failed" and note.startswith(TREE_CHANGED_NOTE):
        return None
    message = f"the receipt of {delegation.id} says {receipt.status}, but the journal, {delegation.state}"
    return _Fault(RECEIPT_INVALID, message, "receipt-state", (receipt.status, delegation.state))
