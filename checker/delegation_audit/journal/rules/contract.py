"""Contract, in the events: each cites a revision that is known, current and approved."""

import re

from delegation_audit.journal.model.finding import WARNING, At, Finding, Rule
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.documents import Json

UNKNOWN_CONTRACT = Rule(
    "unknown-contract",
    "An event cites a contract id that is not in the plan's chain.",
    "The contract that the event was written under is gone, or never existed.",
    "A grant was added to contract.json, and its id worked out again.",
    "do again what it lists",
    repairable=True,
)
UNAPPROVED_CONTRACT = Rule(
    "unapproved-contract",
    "A task starts, or a delegate is launched, under a revision with no earlier approval.",
    "Otherwise an agent can write itself a revision with any grant.",
    "contract.r2.json adds agent_delegation, and no human approved it.",
    "wait until a person has approved the revision, and record the event again",
    repairable=True,
)
STALE_CONTRACT = Rule(
    "stale-contract",
    "An event cites an older revision after a newer one was in use. A warning for a launch after only its approval.",
    "An old revision may hold a grant that has been revoked.",
    "A launch cites revision 3, after revision 4 took agent_delegation away.",
    "record the event through the writer, which cites the live revision",
    repairable=True,
)
_ANNOUNCEMENT = re.compile(r"amendment to revision ([0-9]{1,9}) contract ([0-9a-f]{64})")


def cite(replay: Replay, event: Json, at: At) -> None:
    """Checks an event that cites another revision than the one in use."""
    cited, approval, revisions = event["contract_id"], event["type"] == "approval", replay.state.revisions
    contract = replay.cited(event)
    if contract is None or not (approval or contract.revision <= replay.chain.final[-1].revision):
        if replay.chain.final and not (approval and cited in revisions.abandoned):
            what = "a revision that is still pending" if contract else "which is not a revision of this plan"
            cause = replay.chain.fault or revisions.unknown.get(cited)
            unknown = replay.report(UNKNOWN_CONTRACT, at, f"the event cites contract {cited[:12]}, {what}", cause=cause)
            revisions.unknown.setdefault(cited, unknown.fingerprint)
    elif contract.revision < revisions.newest_used:
        newest = revisions.newest_used
        message = f"the event cites revision {contract.revision}, but revision {newest} is already in use"
        replay.report(STALE_CONTRACT, at, message)
    elif not approval:
        revisions.in_use, revisions.newest_used = cited, contract.revision


def on_approval(replay: Replay, event: Json, at: At) -> None:
    """Notes that a revision is approved, and puts into effect the amendments that waited for that."""
    contract, revisions, tasks = replay.cited(event), replay.state.revisions, replay.state.tasks
    settled = [event["contract_id"]]
    if contract and tasks.awaiting and contract.revision > revisions.newest_approved:
        settled += [earlier.id for earlier in replay.chain.final if earlier.revision < contract.revision]
    for contract_id in settled:
        for amended in tasks.awaiting.pop(contract_id, ()):
            seq, _, criterion = amended.partition(" ")
            _take_effect(replay, criterion, int(seq))
    if contract and (contract.revision == 1 or event["actor"]["kind"] == "human"):
        revisions.approved.setdefault(contract.id, at.ordinal)
        revisions.newest_approved = max(revisions.newest_approved, contract.revision)


def on_amendment(replay: Replay, event: Json, at: At) -> None:
    """Notes what an amendment invalidates: with the approval of the revision that it announces, or else at once."""
    announced, tasks = _ANNOUNCEMENT.match(event.get("note", "")), replay.state.tasks
    for criterion in event["evidence_invalidated"]:
        tasks.invalidations.setdefault(criterion, []).append(replay.seq)
        if announced and announced[2] not in replay.state.revisions.approved:
            tasks.awaiting.setdefault(announced[2], []).append(f"{replay.seq} {criterion}")
        else:
            _take_effect(replay, criterion, replay.seq)
    # An interrupted amendment that another replaces leaves an approval of a revision that is nowhere on disk.
    if announced and int(announced[1]) in replay.revision_numbers:
        replay.state.revisions.abandoned[announced[2]] = at.ordinal


def _take_effect(replay: Replay, criterion: str, amended_at: int) -> None:
    tasks = replay.state.tasks
    effective = tasks.effective.setdefault(criterion, [])
    if not effective or amended_at > effective[-1]:
        effective.append(amended_at)
        tasks.effective_at.setdefault(criterion, []).append(replay.seq)


def require_approval(replay: Replay, contract: Contract | None, at: At, what: str) -> Finding | None:
    """Notes a start or a launch under a revision, and reports it if that revision has no approval yet."""
    if contract is None:
        return None
    replay.state.revisions.acts.setdefault(contract.id, []).append(at.ordinal)
    if contract.id in replay.state.revisions.approved:
        return None
    by = " by a human" if contract.revision > 1 else ""
    message = f"{what} under revision {contract.revision}, which has no earlier approval{by}"
    cause = replay.state.losses.excuse(f"approval {contract.id}") or replay.chain.fault
    return replay.report(UNAPPROVED_CONTRACT, at, message, cause=cause)


def warn_of_newer_approval(replay: Replay, contract: Contract | None, at: At) -> None:
    used, approved = replay.state.revisions.newest_used, replay.state.revisions.newest_approved
    if contract and used == contract.revision < approved:
        message = f"the launch cites revision {used}, though revision {approved} is approved"
        hint = "an amendment was interrupted: run the same `ledger.py amend` again to finish it"
        replay.report(STALE_CONTRACT, at, message, severity=WARNING, hint=hint)
