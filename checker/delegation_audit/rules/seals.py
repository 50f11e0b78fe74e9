"""Seals: where the policy lists signers, one of them has signed every delegation event."""

from itertools import takewhile
from typing import NamedTuple

from delegation_audit.records import layout
from delegation_audit.records.documents import clip
from delegation_audit.records.files import FILE, Place, read
from delegation_audit.records.seal import Seal, events_digest, parse_seal
from delegation_audit.rules.finding import Finding, Rule, at_file, finding
from delegation_audit.rules.state import State, event_at

SEAL_MISSING = Rule(
    "seal-missing",
    "A delegation event lies past the seal.",
    "Replay cannot tell a real event from a legal one typed in perfect bytes. A signature can.",
    "A launch appended by a script, or by ledger.py, which does not seal.",
    "if the event is real, whoever holds the key reviews and signs it with `delegation-audit seal PLAN`",
)
SEAL_INVALID = Rule(
    "seal-invalid",
    "journal.seal is not an allowed signer's signature over this plan's events.",
    "Either the events changed after they were signed, or the seal is not theirs.",
    "A seal made with an unlisted key, or copied from another plan.",
    "put back the seal and the events that it signed, or review and sign them with `delegation-audit seal PLAN`",
)


class Sealing(NamedTuple):
    events: int = 0  # how many are covered
    file: str | None = None  # the seal that covers them
    problem: str | None = None


def read_seal(place: Place, name: str) -> Seal | None:
    """Raises ValueError."""
    entry = place.listing().get(name)
    if entry and entry.kind != FILE:
        raise ValueError(f"it is a {entry.kind}")
    return parse_seal(read(place.files, entry)) if entry else None


def sealing(state: State, signers: tuple[str, ...]) -> Sealing:
    """A pending seal that verifies counts: the writer stopped after the event, before it renamed the seal."""
    final, pending = (_verify(state, name, signers) for name in (layout.SEAL, layout.PENDING_SEAL))
    return pending if pending.events > final.events and not final.problem else final


def _verify(state: State, name: str, signers: tuple[str, ...]) -> Sealing:
    try:
        seal = read_seal(state.place, name)
    except ValueError as error:
        return Sealing(problem=f"cannot be read: {error}")
    if seal is None:
        return Sealing()
    if seal.plan != state.place.name:
        return Sealing(problem=f"was made for {clip(seal.plan)}")
    if seal.events > state.lines:
        return Sealing(problem=f"covers events up to seq {seal.seq}, and the journal lacks some of them")
    if seal.sha256 != events_digest(state.place, seal.events):
        return Sealing(problem=f"does not match the events up to seq {seal.seq}")
    problem = state.context.signature_problem(seal, signers)
    return Sealing(problem=problem) if problem else Sealing(seal.events, name)


def check_seal(state: State, sealed: Sealing) -> list[Finding]:
    place, found, cause = state.place, [], None
    if sealed.problem:
        entry = place.listing()[layout.SEAL]
        content = place.files.tail(entry)[-512:].split() if entry.kind == FILE else ""
        at = at_file(f"{place.label}/{layout.SEAL}", f"{sealed.problem} {content}")
        found.append(finding(SEAL_INVALID, place.name, at, f"the seal {sealed.problem}", halts=True))
        cause = found[0].fingerprint
    past = list(takewhile(lambda at: at.ordinal > sealed.events, reversed(state.delegation_events)))
    for at in reversed(past):
        event = event_at(at)
        message = f"delegation {event['delegation_id']} is recorded as {event['state']}, and no seal covers that"
        found.append(finding(SEAL_MISSING, place.name, at._replace(cause=None), message, cause=cause))
    return found
