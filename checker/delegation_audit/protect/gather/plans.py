"""From the copies of a plan to what `trust` needs to know of it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import approval_files, verify_document
from delegation_audit.journal.records.contract import Contract, Task
from delegation_audit.journal.records.files import lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER
from delegation_audit.journal.rules.approvals import line_digest
from delegation_audit.protect.gather.plan_index import Copy
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint, check_format
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.system.clock import signing_time
from delegation_audit.trust.evidence import ApprovalFile, Plan, Progress
from delegation_audit.trust.grant import DAY

_TIME_IN_NAME = re.compile(r"-([0-9]{14}Z)-")


class Replayed(NamedTuple):
    """One copy of a plan, replayed, with the checkpoint that holds it if one does."""

    replay: Replay
    checkpoint: Checkpoint | None


def replay_copies(auditor: Auditor, copies: Iterable[Copy]) -> list[Replayed]:
    """Replays some copies of a plan, and puts the one with most events first.

    Of copies that are the same folder of git's, one is enough.
    """
    distinct: dict[object, Copy] = {}
    for copy in copies:
        if copy.checkpoint:
            check_format(copy.checkpoint.ref, copy.checkpoint.message)
        place = copy.place
        distinct.setdefault((place.folder, lookup(place.files, place.folder), bool(copy.checkpoint)), copy)
    replayed = [Replayed(auditor.replay(copy.place), copy.checkpoint) for copy in distinct.values()]
    return sorted(replayed, key=lambda copy: -copy.replay.lines)


def is_usable(replay: Replay) -> bool:
    """Whether a journal could be replayed to its end, under contracts that hold."""
    return not replay.stopped and not replay.chain.fault and bool(replay.chain.final)


def copy_with(copies: Sequence[Replayed], root: str, contract_id: str) -> Replayed | None:
    """The copy that says how far the tasks of a revision have come."""
    for copy in copies:
        replay = copy.replay
        if is_usable(replay) and replay.place.root == root and any(own.id == contract_id for own in replay.chain.final):
            return copy
    return None


def plan_of(copies: Sequence[Replayed], root: str, now: float) -> Plan | None:
    """All that some copies say of the plan at one root, or None if none is usable.

    The approvals of every copy count, so that an old copy cannot bring a wider approval back.
    """
    usable = [copy.replay for copy in copies if is_usable(copy.replay) and copy.replay.place.root == root]
    if not usable:
        return None
    contracts: dict[str, Contract] = {}
    progress: dict[tuple[str, str], Progress] = {}
    for replay in usable:
        for contract in replay.chain.final:
            if contract.id not in contracts:
                contracts[contract.id] = contract
                for task in contract.tasks.values():
                    progress[contract.id, task.id] = _progress(replay, contract, task)
    approvals = [file for copy in copies for file in _approvals(copy.replay, now)]
    rejected = [file for replay in usable if replay.policy.approvers for file in replay.signatures.rejected]
    problems = {file.approval.signature: file.problem for file in rejected if file.approval}
    return Plan(usable[0].place.name, root, contracts, approvals, progress, problems, usable[0].place.folder)


def _approvals(replay: Replay, now: float) -> Iterator[ApprovalFile]:
    """Each approval of a copy, with its signer if that key counts now."""
    keyring = replay.policy.keyring(APPROVER)
    if replay.policy.approvers is None:
        return
    for approval, _, by in replay.signatures.signed:
        lapsed = keyring.may_expire and verify_document(approval, keyring, replay.verify, signing_time(now)).problem
        yield ApprovalFile(approval, None if lapsed else by)
    for rejected in replay.signatures.rejected:
        if rejected.approval:
            yield ApprovalFile(rejected.approval, None)


def _progress(replay: Replay, contract: Contract, task: Task) -> Progress:
    """Whether a task is complete, and which sign-offs close its criteria."""
    complete = replay.complete(contract, task, replay.seq)
    if not complete or not replay.state.tasks.signoffs:
        return Progress(complete, started=task.id in replay.state.tasks.starts)
    signoffs, never_run = {}, []
    for criterion in task.criteria:
        closing = set(replay.closing(contract, task.id, criterion))
        own = [
            ordinal
            for ordinal in replay.state.tasks.signoffs
            if replay.at(ordinal).seq in closing and _is_about(replay, ordinal, contract, task, criterion)
        ]
        if own:
            signoffs[criterion] = [line_digest(replay, ordinal) for ordinal in own]
        if own and len(own) >= len(closing):
            never_run.append(criterion)
    return Progress(complete, signoffs, never_run)


def _is_about(replay: Replay, ordinal: int, contract: Contract, task: Task, criterion: str) -> bool:
    """Whether a sign-off names this very task and criterion.

    A repeated seq must not lend one criterion the sign-off of another.
    """
    event = replay.event(ordinal)
    return (event["task"], event["criterion"]) == (task.id, criterion) and "asserted" in contract.accepted[criterion]


def ever_complete(replay: Replay) -> list[str]:
    """The tasks that were complete at some time, under any revision. Starting one again does not hide that."""
    tasks = replay.state.tasks
    complete: dict[str, None] = {}
    for contract in replay.chain.final:
        for task in contract.tasks.values():
            seqs = [*tasks.starts.get(task.id, ()), *tasks.blocks.get(task.id, ())]
            for criterion in task.criteria:
                for trust in contract.accepted[criterion]:
                    seqs += replay.passes(task.id, criterion, trust)
            if any(replay.complete(contract, task, seq) for seq in seqs):
                complete[task.id] = None
    return list(complete)


def approved_contract(copies: Sequence[Replayed], root: str) -> Contract | None:
    """The revision that counts where no ref is protected: the newest signed, or with no [approvals], the journal's."""
    usable = [copy.replay for copy in copies if is_usable(copy.replay) and copy.replay.place.root == root]
    if usable[0].policy.approvers is None:
        return usable[0].live_contract()
    signed = max(usable, key=lambda replay: replay.signatures.covered).signatures.newest(root)
    return signed.contract if signed else None


def may_be_current(copies: Iterable[Copy], policy: Policy, now: float) -> bool:
    """Whether some approval of a plan may not have expired, by the files' names alone.

    Most plans are old, and verifying is slow.
    """
    if policy.approvers is None:
        return True
    oldest = signing_time(max(now - policy.protect.approval_days * DAY, 0)) if policy.protect else ""
    for copy in copies:
        for name in approval_files(copy.place):
            times = _TIME_IN_NAME.findall(name)
            signed_at = times[0] if times else "9"  # a name with no time sorts as recent
            if signed_at >= oldest:
                return True
    return False
