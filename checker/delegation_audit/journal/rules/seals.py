"""Seals: where the policy lists signers, one of them has signed every delegation event."""

from delegation_audit.journal.model.audit import Sealing
from delegation_audit.journal.model.finding import Finding, Rule, at_file, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import verify_document
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, Place, read
from delegation_audit.journal.records.seal import Seal, events_digest, parse_seal

_SIGN = "Review the events, and sign them with `delegation-audit seal PLAN`."

SEAL_MISSING = Rule(
    "seal-missing",
    "A delegation event lies past the seal.",
    "Replay cannot tell a real event from a legal one typed in perfect bytes. A signature can.",
    "A launch appended by a script, or by ledger.py, which does not seal.",
    "record the event with `delegation-audit delegate`",
    repairable=True,
    or_ask="If ledger.py really wrote it, do not repair; instead",
    exception=_SIGN,
    sealable=True,
    about_seal=True,
)
SEAL_INVALID = Rule(
    "seal-invalid",
    "journal.seal is not an allowed signer's signature over this plan's events.",
    "Either the events changed after they were signed, or the seal is not theirs.",
    "A seal made with an unlisted key, or copied from another plan.",
    "do again what it lists",
    repairable=True,
    exception=_SIGN,
    sealable=True,
    about_seal=True,
)


def read_seal(place: Place, name: str) -> Seal | None:
    """Raises ValueError."""
    entry = place.listing().get(name)
    if entry and entry.kind != FILE:
        raise ValueError(f"it is a {entry.kind}")
    return parse_seal(read(place.files, entry)) if entry else None


def sealing(replay: Replay, signers: tuple[str, ...]) -> Sealing:
    """A pending seal that verifies counts: the writer stopped after the event, before it renamed the seal."""
    final, pending = (_verify(replay, name, signers) for name in (layout.SEAL, layout.PENDING_SEAL))
    return pending if pending.events > final.events and not final.problem else final


def _verify(replay: Replay, name: str, signers: tuple[str, ...]) -> Sealing:
    try:
        seal = read_seal(replay.place, name)
    except ValueError as error:
        return Sealing(problem=f"cannot be read: {error}", unreadable=True)
    if seal is None:
        return Sealing()
    if seal.plan != replay.place.name:
        return Sealing(problem=f"was made for {clip(seal.plan)}")
    if seal.events > replay.lines:
        return Sealing(problem=f"covers events up to seq {seal.seq}, and the journal lacks some of them")
    if seal.sha256 != events_digest(replay.place, seal.events):
        return Sealing(problem=f"does not match the events up to seq {seal.seq}")
    problem = verify_document(seal, signers, replay.verify).problem
    return Sealing(problem=problem) if problem else Sealing(seal.events, name)


def check_seal(replay: Replay, sealed: Sealing) -> list[Finding]:
    place, found, cause = replay.place, [], None
    if sealed.problem:
        entry = place.listing()[layout.SEAL]
        content = place.files.tail(entry)[-512:].split() if entry.kind == FILE else ""
        worded = f"{sealed.problem} {content}"
        at = at_file(f"{place.label}/{layout.SEAL}", f"{entry.kind} {content}" if sealed.unreadable else worded)
        former = worded if sealed.unreadable else None
        found.append(finding(SEAL_INVALID, place.name, at, f"the seal {sealed.problem}", halts=True, former=former))
        cause = found[0].fingerprint
    for ordinal in replay.ordinals("delegation", after=sealed.events):
        at, event = replay.at(ordinal), replay.event(ordinal)
        message = f"delegation {event['delegation_id']} is recorded as {event['state']}, and no seal covers that"
        found.append(finding(SEAL_MISSING, place.name, at._replace(cause=None), message, cause=cause))
    return found
