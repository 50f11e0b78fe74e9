"""`approve`: what is shown and what is signed come from one reading of the plan."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from delegation_audit.approvals import view
from delegation_audit.approvals.view import Line
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.host import ssh
from delegation_audit.host.lock import utc
from delegation_audit.host.writing import write_whole
from delegation_audit.model.replay import Replay
from delegation_audit.records import approval, layout
from delegation_audit.records.approval import Approval
from delegation_audit.records.contract import Contract
from delegation_audit.records.digests import has_digest
from delegation_audit.records.files import FILE
from delegation_audit.rules.approvals import line_digest
from delegation_audit.rules.chain import revision_documents

APPROVAL_KEY = "delegationAudit.approvalKey"


class Proposal(NamedTuple):
    lines: Iterable[Line]
    unsigned: Approval
    revision: int


def propose(replay: Replay, signoff: int | None, width: int) -> Proposal:
    place = replay.place
    if replay.chain.fault or not replay.chain.final:
        raise Refused(f"nothing was signed: the contract of {place.name} does not hold. Run `delegation-audit check`")
    if signoff is not None:
        return _propose_signoff(replay, signoff, width)
    live, signed = replay.chain.final[-1], replay.signatures.revisions
    last = next((one for one in reversed(signed) if one.approval.root == place.root), None)
    lines = list(view.contract_view(revision_documents(replay), last, place.root, width))
    return Proposal(lines, Approval(place.name, place.root, live.id, ""), live.revision)


def _propose_signoff(replay: Replay, seq: int, width: int) -> Proposal:
    place, ordinals = replay.place, {replay.at(ordinal).seq: ordinal for ordinal in replay.state.tasks.signoffs}
    if seq not in ordinals:
        there = f"those are at seq {', '.join(map(str, ordinals))}" if ordinals else "it has none"
        raise CannotCheck(f"nothing was signed: seq {seq} is no sign-off of {place.name}; {there}")
    event = replay.event(ordinals[seq])
    contract: Contract | None = replay.cited(event)
    if contract not in replay.chain.final or contract is None:
        raise Refused("nothing was signed: the sign-off cites a contract that the plan does not have")
    evidence = _evidence(replay, ordinals[seq])
    lines = list(view.signoff_view(event, contract.statements.get(event["criterion"], ""), evidence, width))
    unsigned = Approval(place.name, place.root, contract.id, "", (seq, line_digest(replay, ordinals[seq])))
    return Proposal(lines, unsigned, contract.revision)


def _evidence(replay: Replay, ordinal: int) -> str:
    place, cited = replay.place, replay.state.citations.get(str(ordinal))
    if cited is None:
        return "it cites NO EVIDENCE"
    found = next((one for one in place.cited(cited.path) if one.entry.kind == FILE), None)
    if found is None:
        return "that file IS MISSING"
    if not cited.expected:
        return "it has no digest of that file, so the file MAY HAVE CHANGED since"
    return f"that file {'is as it was then' if has_digest(place, found, str(cited.expected)) else 'HAS CHANGED since'}"


def sign(proposal: Proposal, key: str, signers: tuple[str, ...] | None, plan: str) -> str:
    """Returns the new file. It needs no lock, since no other file changes and no writer knows its name."""
    unsigned = proposal.unsigned._replace(signed_at=utc(time.time(), "%Y%m%d%H%M%SZ"))
    signed = unsigned._replace(signature=ssh.sign(unsigned.message(), key, approval.NAMESPACE, APPROVAL_KEY))
    if (
        signers is not None
        and ssh.verify(signed.message(), signed.signature, signed.signed_at, signers, approval.NAMESPACE).problem
    ):
        key_id = ssh.key_id(signed.signature)
        raise CannotCheck(
            f"nothing was written: the committed policy does not list {APPROVAL_KEY} ({key_id}) under [approvals], "
            "or not for today"
        )
    if os.path.islink(folder := f"{plan}/{layout.APPROVALS}") or os.path.isfile(folder):
        raise CannotCheck(f"nothing was written: {folder} is not a real folder. Move it away")
    write_whole(path := f"{folder}/{signed.file_name(proposal.revision)}", [signed.to_bytes()], plan)
    return path
