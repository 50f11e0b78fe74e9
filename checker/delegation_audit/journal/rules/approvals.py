"""Approvals: where the policy lists approvers, one of them has signed what the agent works under."""

import hashlib
from collections.abc import Iterator

from delegation_audit.journal.model.finding import ERROR, WARNING, Finding, Rule, at_file, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Signed
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import join

APPROVAL_UNSIGNED = Rule(
    "approval-unsigned",
    "A task starts, or a delegate is launched, under a revision that no listed person's signature covers; "
    "or a sign-off has no such signature.",
    '`"kind": "human"` is only text, so without a signature an agent can grant itself anything.',
    "A revision that adds agent_delegation, with an approval event typed by the agent.",
    "have a person sign it, and record again what it lists",
    repairable=True,
    exception="Read and sign the contract with `delegation-audit approve PLAN`, or a sign-off with "
    "`delegation-audit approve PLAN --signoff SEQ`.",
    sealable=True,
    awaits_signature=True,
)
APPROVAL_INVALID = Rule(
    "approval-invalid",
    "A file under approvals/, or a signed change, does not verify, or names another plan. "
    "A warning where it is sound and only its signer is not listed.",
    "It would show a reviewer an approval that nobody gave.",
    "A signature copied from another plan.",
    "wait for a person's own signature",
    repairable=True,
    sealable=True,
)
_WAIT = (
    f"{APPROVAL_UNSIGNED.ask}. Once they have signed in another clone, `delegation-audit status` brings it in. "
    "If they cannot see the plan yet, `delegation-audit repair PLAN` sets the unsigned work aside, "
    "so that the plan can be committed or published"
)
_WAIT_FOR_SIGNOFF = (
    f"{APPROVAL_UNSIGNED.ask}. For one in another clone, `delegation-audit submit` sends the sign-off with the work. "
    "If the work is not committed yet, `delegation-audit repair PLAN` sets the sign-off aside"
)
_UNLISTED = "nothing to do: it counts for nothing. If its signer should be listed, " + APPROVAL_INVALID.ask


def check_approvals(replay: Replay) -> Iterator[Finding]:
    yield from _invalid(replay)
    yield from _unsigned_acts(replay)
    yield from _signed_elsewhere(replay)
    for ordinal in replay.state.tasks.signoffs:
        if not is_signed(replay, ordinal):
            event = replay.event(ordinal)
            message = f"the sign-off of {event['criterion']} at seq {event['seq']} has no listed person's signature"
            yield _unsigned(replay, ordinal, message, replay.chain.fault, _WAIT_FOR_SIGNOFF)


def _unsigned(replay: Replay, ordinal: int, message: str, cause: str | None, hint: str = _WAIT) -> Finding:
    return finding(APPROVAL_UNSIGNED, replay.place.name, replay.at(ordinal), message, hint=hint, cause=cause)


def _invalid(replay: Replay) -> Iterator[Finding]:
    place, cause = replay.place, replay.chain.fault
    settled = replay.signatures.replaced if replay.finished else set()
    for name, problem, mark, sound, stated in replay.signatures.rejected:
        if sound and stated and stated.id in settled:
            continue
        path = join(layout.APPROVALS, name)
        severity, hint = (WARNING, _UNLISTED) if sound else (ERROR, None)
        at = at_file(f"{place.label}/{path}", f"{path} {mark}")
        yield finding(APPROVAL_INVALID, place.name, at, f"{path} {problem}", severity=severity, hint=hint, cause=cause)


def _unsigned_acts(replay: Replay) -> Iterator[Finding]:
    """A finding for each start and launch under a revision that no signature covers."""
    for contract_id, ordinals in replay.state.revisions.acts.items():
        revision, cause = replay.chain.by_id[contract_id].revision, replay.chain.fault
        if revision <= replay.signatures.covered:
            continue
        for ordinal in ordinals:
            event = replay.event(ordinal)
            name = event.get("delegation_id")
            what = f"delegation {name} is launched" if name else f"{event['task']} starts"
            message = f"{what} under revision {revision}, which no listed person has signed"
            unsigned = _unsigned(replay, ordinal, message, cause)
            yield unsigned
            cause = unsigned.fingerprint


def _signed_elsewhere(replay: Replay) -> Iterator[Finding]:
    """A finding for each open writing delegation of a plan that has moved since it was signed.

    A finished plan may move. But its surfaces then mean other paths, so it cannot have a delegate at work.
    """
    signatures = replay.signatures
    if signatures.revisions and not signatures.covering(signatures.covered, replay.place.root):
        was = clip(signatures.revisions[-1].approval.root) or "the top of the repository"
        for delegation in replay.open():
            if not delegation.writes:
                continue
            message = f"delegation {delegation.id} is open, but the plan has moved: it was signed for paths from {was}"
            yield _unsigned(replay, delegation.ordinal, message, None, APPROVAL_UNSIGNED.ask)


def line_digest(replay: Replay, ordinal: int) -> str:
    """The SHA-256 of an event's line, by which a signature names a sign-off."""
    return hashlib.sha256(replay.at(ordinal).content.partition(b"\n")[0]).hexdigest()


def is_signed(replay: Replay, signoff: int) -> bool:
    """Whether a listed person has signed the sign-off at that ordinal."""
    return line_digest(replay, signoff) in replay.signatures.signoffs


def signed_signoffs(replay: Replay) -> dict[int, Signed]:
    """The signature of each signed sign-off, by its ordinal.

    A signature outlives an event that was set aside, and says nothing of the next at that seq.
    """
    if replay.policy.approvers is None:
        return {}
    by_ordinal = {}
    for ordinal in replay.state.tasks.signoffs:
        if signed := replay.signatures.signoffs.get(line_digest(replay, ordinal)):
            by_ordinal[ordinal] = signed
    return by_ordinal
