"""Conditions on a task that only DWP's newer writers enforce: its prerequisites, and the plan's invariants."""

import re
from collections.abc import Iterator

from delegation_audit.journal.model.finding import WARNING, At, Finding, Rule, encode, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout, limits
from delegation_audit.journal.records.contract import Contract, Task
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.generations import GENERATIONS

PREREQUISITE_INCOMPLETE = Rule(
    "prerequisite-incomplete",
    "A task starts while one of its prerequisites is not complete.",
    "Its work may rest on work that has not passed its gates. DWP's v8 writer refuses this, and older ones do not.",
    "T-web needs T-api, and starts before T-api's gate has passed.",
    "complete the prerequisite, and if that changes what this task rests on, start it again with `ledger.py start`",
    WARNING,
)
INVARIANT_UNMET = Rule(
    "invariant-unmet",
    "A task is complete by its gates while an invariant's latest evaluation is a failure. "
    "In a v8 plan, also while an invariant has had none since that task started.",
    "Gates do not check invariants. DWP's v8 writer refuses to complete such a task, and older ones may not.",
    'The journal ends in the observation "INV-no-data-loss: fail: a column was dropped".',
    "make the invariant hold and check it, then record the result as an observation, `INV-<id>: pass`",
    WARNING,
)

_EVALUATION = re.compile(r"(INV-[a-z0-9-]+): (?:(pass)\Z|fail(?::|\Z))")


def check_prerequisites(replay: Replay, contract: Contract, task: Task, at: At) -> None:
    """At a task's start. Names the first that is not complete, of as many as one event may cost."""
    steps = 0
    for name in task.prerequisites:
        if steps > limits.LISTED:
            return
        needed = contract.tasks.get(name)
        steps += 1 + (len(needed.criteria) if needed else 0)
        if needed and not replay.complete(contract, needed, replay.seq):
            message = f"{clip(task.id)} starts, but its prerequisite {clip(name)} is not complete"
            cause = replay.state.losses.after(0) or replay.chain.fault
            replay.report(PREREQUISITE_INCOMPLETE, at, message, cause=cause)
            return


def note_evaluation(replay: Replay, event: Json) -> None:
    """An observation evaluates an invariant if it says `INV-x: pass`, `INV-x: fail` or `INV-x: fail: reason`."""
    if evaluation := _EVALUATION.match(event["statement"]):
        replay.state.tasks.evaluations[evaluation[1]] = [replay.seq, bool(evaluation[2])]


def unmet_invariants(replay: Replay) -> Iterator[Finding]:
    contract, tasks = replay.live_contract(), replay.state.tasks
    if contract is None or not contract.invariants:
        return
    complete = [task.id for task in contract.tasks.values() if replay.complete(contract, task, replay.seq)]
    if not complete:
        return
    started, task = max((tasks.starts[name][-1], name) for name in complete)
    for invariant in contract.invariants:
        seq, passed = tasks.evaluations.get(invariant, (0, True))
        if not passed:
            problem = f"failed at seq {seq}, and has not passed since"
        elif seq < started and GENERATIONS[contract.generation].evaluates_invariants:
            seq, problem = started, f"has not been evaluated since that task started, at seq {started}"
        else:
            continue
        at = At(f"{replay.place.label}/{layout.JOURNAL}", encode(f"{invariant} {seq}"), seq=seq)
        message = f"{clip(task)} is complete by its gates, but the invariant {clip(invariant)} {problem}"
        yield finding(INVARIANT_UNMET, replay.place.name, at, message, cause=replay.state.losses.after(0))
