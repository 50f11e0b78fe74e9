"""What a plan's record says of one task, with what is signed told apart from what is only claimed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.rules.chain import read_json
from delegation_audit.trust.formats.statement import NOT_RUN, SIGNED_OFF, ContractRef, Statement


class Approver(NamedTuple):
    """Who approved a revision, and whether that is signed or only on the journal's word."""

    revision: int
    by: str
    at: str
    signed: bool


class GateRun(NamedTuple):
    """The last run of a criterion, on the journal's word."""

    criterion: str
    command: str
    exit_code: int
    trust: str
    seq: int
    at: str


class WitnessRun(NamedTuple):
    """What one statement says of one task."""

    tree: str
    by: str | None  # None where nobody listed has signed it
    at: str
    passed: bool
    checks: list[str]  # those that it had to run


def witness_result(passed: bool, checks: list[str]) -> str:
    """A witness's result for a task, in words. One that only saw a sign-off has run nothing."""
    if not passed:
        return "FAILED"
    return "passed" if checks else "signed off, and not run"


def approver_of(replay: Replay, contract: Contract) -> Approver | None:
    """Who approved a revision: by the first signature that covers it, or else by its approval event."""
    if replay.policy.approvers is not None:
        signature = replay.signatures.covering(contract.revision, replay.place.root)
        if signature:
            return Approver(signature.contract.revision, signature.by, signature.approval.when, True)
    if ordinal := replay.state.revisions.approved.get(contract.id):
        event = replay.event(ordinal)
        return Approver(contract.revision, event["actor"]["identity"], event["ts"], False)
    return None


def gates_of(replay: Replay, task: str) -> list[GateRun]:
    """The last run of each criterion of a task."""
    runs = (event for event in map(replay.event, replay.ordinals("gate_run")) if event["task"] == task)
    last = {event["criterion"]: event for event in runs}
    return [
        GateRun(name, run["command"], int(run["exit_code"]), run["trust"], int(run["seq"]), run["ts"])
        for name, run in last.items()
    ]


def delegations_of(replay: Replay, task: str) -> list[Delegation]:
    return [delegation for delegation in replay.state.delegations.values() if delegation.task == task]


def witnesses_of(replay: Replay, task: str, statements: Iterable[tuple[Statement, str | None]]) -> Iterator[WitnessRun]:
    """What each of some statements says of a task."""
    for statement, by in statements:
        results = [result for result in statement.results if result.task == task and is_about(result.contract, replay)]
        if results:
            checks = [result.check for result in results if result.outcome not in (SIGNED_OFF, NOT_RUN)]
            yield WitnessRun(statement.tree, by, statement.finished, all(result.is_good for result in results), checks)


def is_about(contract: ContractRef, replay: Replay) -> bool:
    """Whether a statement's contract is one of this plan's."""
    return contract.contract_id in replay.chain.by_id and (contract.plan, contract.root) == (
        replay.place.name,
        replay.place.root,
    )


def outcome_of(replay: Replay, delegation: Delegation) -> str:
    """How a delegation ended, in a word. The journal records a refusal as `failed`. The receipt tells them apart."""
    if delegation.state != "failed":
        return delegation.state if delegation.end else "open"
    receipt = read_json(replay.place, f"{delegation.folder}/{layout.RECEIPT}")
    return "refused" if isinstance(receipt, dict) and receipt.get("status") == "refused" else "failed"


def trust_in(replay: Replay, delegation: Delegation) -> str:
    """`observed` once each criterion that a gate can observe has passed since the result came, else `asserted`."""
    known, since = replay.task_of(delegation), delegation.end.seq if delegation.end else 0
    if known is None:
        return "asserted"
    contract, task = known
    observable = [criterion for criterion in task.criteria if "observed" in contract.accepted[criterion]]
    runs = [replay.passes(task.id, criterion, "observed") for criterion in observable]
    return "observed" if runs and all(seqs and seqs[-1] > since for seqs in runs) else "asserted"
