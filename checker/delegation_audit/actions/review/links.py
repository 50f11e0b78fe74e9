"""A commit's tie to one task, with what the plan's record says of that."""

from itertools import islice
from typing import NamedTuple

from delegation_audit.actions.review import facts
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import layout, limits
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.files import read
from delegation_audit.journal.rules.digests import is_prompt, own_files
from delegation_audit.trust.formats.statement import Statement

TRAILER, SUBMISSION, WITNESS, SURFACE = "trailer", "submission", "witness", "surface"
Seen = list[tuple[Statement, str | None]]  # statements, each with the listed witness that signed it


class Delegate(NamedTuple):
    """A delegation behind a commit."""

    id: str
    via: str
    outcome: str
    prompt_digest: str | None
    prompt: str | None  # only if it is kept and matches the digest


class TaskLink(NamedTuple):
    """A commit's tie to one task."""

    basis: str
    plan: str
    task: str
    title: str
    revision: int
    paths: list[str]
    delegates: list[Delegate]  # without a trailer, all of the task's that could write
    approver: facts.Approver | None
    gates: list[facts.GateRun]
    witnesses: list[facts.WitnessRun]


def link_to(
    basis: str,
    replay: Replay,
    contract: Contract,
    task: str,
    paths: list[str],
    delegations: list[Delegation],
    seen: Seen,
) -> TaskLink:
    """Ties some paths to a task, with all that the plan's record says of it."""
    delegates = []
    for delegation in delegations:
        outcome = facts.outcome_of(replay, delegation)
        prompt = _prompt(replay, delegation)
        delegates.append(Delegate(delegation.id, delegation.via, outcome, delegation.prompt_digest, prompt))
    title = contract.tasks[task].title if task in contract.tasks else ""
    approver = facts.approver_of(replay, contract)
    witnesses = list(islice(facts.witnesses_of(replay, task, seen), 3))
    return TaskLink(
        basis,
        replay.place.name,
        task,
        title,
        contract.revision,
        list(paths),
        delegates,
        approver,
        facts.gates_of(replay, task),
        witnesses,
    )


def _prompt(replay: Replay, delegation: Delegation) -> str | None:
    """A delegate's prompt, if it is kept and matches its digest."""
    place = replay.place
    for name, file in own_files(place, delegation).items():
        if (
            name in layout.PROMPTS
            and is_prompt(place, file, delegation)
            and place.files.size(file.entry) <= limits.DOCUMENT
        ):
            return read(place.files, file.entry).decode(errors="replace")
    return None
