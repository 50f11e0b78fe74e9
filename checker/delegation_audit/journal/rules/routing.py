"""Routing: a delegation's request and receipt keep their contract, and agree with the journal."""

from typing import Any

from delegation_audit.journal.model.finding import Rule, at_file
from delegation_audit.journal.model.inspection import Inspection
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import documents, layout
from delegation_audit.journal.records.digests import sha256
from delegation_audit.journal.records.files import FILE, Found, read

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


def check_folder(look: Inspection, delegation: Delegation, folder: dict[str, Found]) -> None:
    for name, rule, check in (
        (layout.REQUEST, CAPABILITY_UNMET, _request_fault),
        (layout.RECEIPT, RECEIPT_INVALID, _receipt_fault),
    ):
        if name not in folder:
            continue
        found, document, data = folder[name], None, b""
        path = look.place.shown(found.path)
        try:
            if found.entry.kind != FILE:
                raise ValueError(f"it is a {found.entry.kind}")
            data = read(look.place.files, found.entry)
            document = documents.parse(data)
            if fault := check(look.replay, delegation, document):
                look.report(fault[0], at_file(path, f"{fault[1]} {documents.canonical(document).decode()}"), fault[1])
        except ValueError as error:
            message = f"the {name} of delegation {delegation.id} cannot be used: {error}"
            content = data.replace(b"\r", b"") if document is None else documents.canonical(document)
            at = at_file(path, f"{delegation.id} {name} {found.entry.kind} {sha256([content])}")
            look.report(rule, at, message, former=f"{message} {documents.canonical(document).decode()}")


def _request_fault(replay: Replay, delegation: Delegation, document: Any) -> tuple[Rule, str] | None:
    from delegation_audit.journal.records.routing import Offer, Request, route

    request, name = Request.from_json(document), f"delegation {delegation.id} went to {delegation.via}"
    offers = [Offer(**offer) for offer in document.get("offers", ())]
    chosen = next((offer for offer in offers if offer.name == delegation.via), None)
    if reason := chosen.refusal(request) if chosen else "is not among the request's offers":
        return CAPABILITY_UNMET, f"{name}, which {reason}"
    least = route(request, offers).name
    if least != delegation.via and not document.get("pinned"):
        return ROUTE_NOT_LEAST, f"{name}, but {documents.clip(least)} accepted the request and comes first"
    return None


def _receipt_fault(replay: Replay, delegation: Delegation, document: Any) -> tuple[Rule, str] | None:
    from delegation_audit.journal.records.routing import Receipt

    receipt = Receipt.from_json(document)
    if delegation.end is None or receipt.journal_state == delegation.state:
        return None
    note = replay.event(delegation.end.ordinal).get("note", "")
    if delegation.state == "failed" and note.startswith(TREE_CHANGED_NOTE):
        return None
    return RECEIPT_INVALID, f"the receipt of {delegation.id} says {receipt.status}, but the journal, {delegation.state}"
