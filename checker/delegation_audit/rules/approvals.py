"""Approvals: where the policy lists approvers, one of them has signed what the agent works under."""

import hashlib
from collections.abc import Iterator

from delegation_audit.model.finding import ERROR, WARNING, Finding, Rule, at_file, finding
from delegation_audit.model.replay import Replay
from delegation_audit.records import layout
from delegation_audit.records.files import join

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
    "A file under approvals/ does not verify, or names another plan. "
    "A warning where it is sound and only its signer is not listed.",
    "It would show a reviewer an approval that nobody gave.",
    "A signature copied from another plan.",
    "wait for a person's own signature",
    repairable=True,
    sealable=True,
)
_WAIT = (
    f"{APPROVAL_UNSIGNED.ask}. If they have signed in another clone, run `delegation-audit fetch`. If they have to, "
    "run `delegation-audit repair PLAN` and `delegation-audit publish`, and wait"
)
_UNLISTED = "nothing to do: it counts for nothing. If its signer should be listed, " + APPROVAL_INVALID.ask


def check_approvals(replay: Replay) -> Iterator[Finding]:
    place, signatures = replay.place, replay.signatures
    for name, problem, mark, sound in signatures.rejected:
        path = join(layout.APPROVALS, name)
        severity, hint = (WARNING, _UNLISTED) if sound else (ERROR, None)
        at = at_file(f"{place.label}/{path}", f"{path} {mark}")
        yield finding(
            APPROVAL_INVALID,
            place.name,
            at,
            f"{path} {problem}",
            severity=severity,
            hint=hint,
            cause=replay.chain.fault,
        )
    for contract_id, ordinals in replay.state.revisions.acts.items():
        contract, cause = replay.chain.by_id[contract_id], replay.chain.fault
        for ordinal in ordinals if contract.revision > signatures.covered else ():
            event = replay.event(ordinal)
            what = (
                f"delegation {event['delegation_id']} is launched"
                if "delegation_id" in event
                else f"{event['task']} starts"
            )
            message = f"{what} under revision {contract.revision}, which no listed person has signed"
            yield (
                found := finding(APPROVAL_UNSIGNED, place.name, replay.at(ordinal), message, hint=_WAIT, cause=cause)
            )
            cause = found.fingerprint
    for ordinal in replay.state.tasks.signoffs:
        if not is_signed(replay, ordinal):
            event = replay.event(ordinal)
            message = f"the sign-off of {event['criterion']} at seq {event['seq']} has no listed person's signature"
            yield finding(
                APPROVAL_UNSIGNED,
                place.name,
                replay.at(ordinal),
                message,
                hint=APPROVAL_UNSIGNED.ask,
                cause=replay.chain.fault,
            )


def line_digest(replay: Replay, ordinal: int) -> str:
    return hashlib.sha256(replay.at(ordinal).content.partition(b"\n")[0]).hexdigest()


def is_signed(replay: Replay, signoff: int) -> bool:
    return line_digest(replay, signoff) in replay.signatures.signoffs
