"""Contract, in the events: each cites a revision that is known, current and approved."""

import re

from delegation_audit.records.documents import Json
from delegation_audit.rules.finding import WARNING, At, Rule
from delegation_audit.rules.state import State

UNKNOWN_CONTRACT = Rule(
    "unknown-contract",
    "An event cites a contract id that is not in the plan's chain.",
    "The terms that the event was written under are gone, or never existed.",
    "A grant was added to contract.json, and its id worked out again.",
    "put back the revision that the events cite, from git or with `delegation-audit restore`; if none is lost, waive",
)
UNAPPROVED_CONTRACT = Rule(
    "unapproved-contract",
    "A task starts, or a delegate is launched, under a revision with no earlier approval.",
    "Otherwise an agent can write itself a revision with any grant.",
    "contract.r2.json adds agent_delegation, and no human approved it.",
    "have a person approve the revision through `ledger.py amend`, and record the event again",
    blames_line=True,
)
STALE_CONTRACT = Rule(
    "stale-contract",
    "An event cites an older revision after a newer one was in use. A warning for a launch after only its approval.",
    "An old revision may hold a grant that has been revoked.",
    "A launch cites revision 3, after revision 4 took agent_delegation away.",
    "record the event through the writer, which cites the live revision",
    blames_line=True,
)
_ANNOUNCEMENT = re.compile(r"amendment to revision ([0-9]{1,9}) contract ([0-9a-f]{64})")


def cite(state: State, event: Json, at: At) -> bool:
    """Sets the revision to judge the event by. True if later events may cite it with no further look."""
    cited, approval = event["contract_id"], event["type"] == "approval"
    state.contract = contract = state.chain.by_id.get(cited)
    final = contract is not None and contract.revision <= state.chain.final[-1].revision
    if contract is None or not (final or approval):
        if state.chain.final and not (approval and cited in state.abandoned):
            what = "a revision that is still pending" if contract else "which is not a revision of this plan"
            cause = state.chain.fault or state.unknown_ids.get(cited)
            found = state.report(UNKNOWN_CONTRACT, at, f"the event cites contract {cited[:12]}, {what}", cause=cause)
            state.unknown_ids.setdefault(cited, found.fingerprint)
        return False
    if contract.revision < state.newest_used:
        message = f"the event cites revision {contract.revision}, but revision {state.newest_used} is already in use"
        state.report(STALE_CONTRACT, at, message)
        return False
    if not approval:
        state.newest_used = contract.revision
    return not approval


def on_approval(state: State, event: Json, at: At) -> None:
    contract = state.contract
    if contract and (contract.revision == 1 or event["actor"]["kind"] == "human"):
        state.approved.add(contract.id)
        state.newest_approved = max(state.newest_approved, contract.revision)


def on_amendment(state: State, event: Json, at: At) -> None:
    for criterion in event["evidence_invalidated"]:
        state.invalidations[criterion].append(state.seq)
    # An interrupted amendment that another replaces leaves an approval of a revision that is nowhere on disk.
    announced = _ANNOUNCEMENT.match(event.get("note", ""))
    if announced and any(one.revision == int(announced[1]) for one in state.chain.by_id.values()):
        state.abandoned.add(announced[2])


def require_approval(state: State, at: At, what: str) -> None:
    contract = state.contract
    if contract is None or contract.id in state.approved:
        return
    cause = state.excuse()
    if cause:
        state.approved.add(contract.id)
    by = " by a human" * (contract.revision > 1)
    message = f"{what} under revision {contract.revision}, which has no earlier approval{by}"
    state.report(UNAPPROVED_CONTRACT, at, message, cause=cause or state.chain.fault)


def warn_of_newer_approval(state: State, at: At) -> None:
    if state.contract and state.newest_used == state.contract.revision < state.newest_approved:
        message = f"the launch cites revision {state.newest_used}, though revision {state.newest_approved} is approved"
        hint = "an amendment was interrupted: run the same `ledger.py amend` again to finish it"
        state.report(STALE_CONTRACT, at, message, severity=WARNING, hint=hint)
