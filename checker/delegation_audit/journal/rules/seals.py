"""Seals: where the policy lists signers, one of them has signed every delegation event."""

from typing import TYPE_CHECKING

from delegation_audit.journal.model.audit import Sealing
from delegation_audit.journal.model.finding import FaultKey, Finding, Rule, at_file, finding, former_content
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import PROBLEM_CODES, verify_document
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, KIND_CODES, Place, read
from delegation_audit.journal.records.journal import events_digest
from delegation_audit.journal.records.roles import Keyring

if TYPE_CHECKING:
    from delegation_audit.journal.records.seal import Seal

_UNREADABLE = "seal-unreadable"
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


def read_seal(place: Place, name: str) -> "Seal | None":
    """The seal in a plan's file of that name, or None if there is no such file. Raises ValueError."""
    from delegation_audit.journal.records.seal import parse_seal  # most policies ask for no seal

    entry = place.listing().get(name)
    if entry and entry.kind != FILE:
        raise ValueError(f"it is a {entry.kind}")
    return parse_seal(read(place.files, entry)) if entry else None


def sealing(replay: Replay, keyring: Keyring) -> Sealing:
    """Verifies a plan's seal.

    A pending seal that verifies counts: the writer stopped after the event, before it renamed the seal.
    """
    final, pending = (_verify(replay, name, keyring) for name in (layout.SEAL, layout.PENDING_SEAL))
    return pending if pending.events > final.events and not final.problem else final


def _verify(replay: Replay, name: str, keyring: Keyring) -> Sealing:
    try:
        seal = read_seal(replay.place, name)
    except ValueError as error:
        return Sealing(problem=f"cannot be read: {error}", code=_UNREADABLE, values=(str(error),))
    if seal is None:
        return Sealing()
    if seal.plan != replay.place.name:
        return Sealing(problem=f"was made for {clip(seal.plan)}", code="seal-plan", values=(seal.plan,))
    if seal.events > replay.lines:
        lacking = f"covers events up to seq {seal.seq}, and the journal lacks some of them"
        return Sealing(problem=lacking, code="seal-ahead", values=(seal.seq,))
    if seal.sha256 != events_digest(replay.place, seal.events):
        mismatch = f"does not match the events up to seq {seal.seq}"
        return Sealing(problem=mismatch, code="seal-digest", values=(seal.seq,))
    if problem := verify_document(seal, keyring, replay.verify).problem:
        return Sealing(problem=problem, code=f"seal-{PROBLEM_CODES[problem]}")
    return Sealing(seal.events, name)


def check_seal(replay: Replay, sealed: Sealing) -> list[Finding]:
    """A finding for a seal that is invalid, and one for each delegation event that no seal covers."""
    findings, cause = [], None
    if sealed.problem:
        findings.append(_invalid(replay.place, sealed))
        cause = findings[0].fingerprint
    for ordinal in replay.ordinals("delegation", after=sealed.events):
        at, event = replay.at(ordinal), replay.event(ordinal)
        message = f"delegation {event['delegation_id']} is recorded as {event['state']}, and no seal covers that"
        findings.append(finding(SEAL_MISSING, replay.place.name, at._replace(cause=None), message, cause=cause))
    return findings


def _invalid(place: Place, sealed: Sealing) -> Finding:
    entry = place.listing()[layout.SEAL]
    tail = str(place.files.tail(entry)[-512:].split()) if entry.kind == FILE else ""
    former: str | None
    if sealed.code == _UNREADABLE:  # its value is a parser's own words
        content = f"{KIND_CODES[entry.kind]} {tail}"
        former = former_content(sealed.code, *sealed.values, tail)
    else:
        key = FaultKey(sealed.code, *sealed.values, tail)
        content, former = key.content, key.former
    at = at_file(f"{place.label}/{layout.SEAL}", content)
    return finding(SEAL_INVALID, place.name, at, f"the seal {sealed.problem}", halts=True, former=former)
