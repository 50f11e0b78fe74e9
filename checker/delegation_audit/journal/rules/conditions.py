"""Conditions on a task that came with DWP's newer writers: its prerequisites, the plan's invariants, and blockers."""

import re
from bisect import bisect_left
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
BLOCKER_INVALID = Rule(
    "blocker-invalid",
    "A blocker is raised on an unknown or complete task or beside another, or is resolved while it is not active.",
    "A blocked task is not complete, so a forged blocker reopens finished work or releases held work.",
    "A resolution for a task that was never blocked.",
    "raise or resolve the blocker with `ledger.py block` or `unblock`",
    repairable=True,
)

_EVALUATION = re.compile(r"(INV-[a-z0-9-]+): (?:(pass)\Z|fail(?::|\Z))")


def check_prerequisites(replay: Replay, contract: Contract, task: Task, at: At) -> None:
    """Reports the first prerequisite that is not complete at a task's start.

    It looks at only as many as one event may cost.
    """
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
    """Notes an observation that evaluates an invariant: `INV-x: pass`, `INV-x: fail` or `INV-x: fail: reason`."""
    if evaluation := _EVALUATION.match(event["statement"]):
        replay.state.tasks.evaluations[evaluation[1]] = [replay.seq, bool(evaluation[2])]


def unmet_invariants(replay: Replay) -> Iterator[Finding]:
    """A finding for each invariant that is failing, or lacks a due evaluation, while some task is complete."""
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


def on_blocker(replay: Replay, event: Json, at: At) -> None:
    """Checks and notes a blocker event. One blocker is active at a time, on a task that is not complete."""
    task, tasks = event["task"], replay.state.tasks
    active, raised = replay.blocked(task, replay.seq), event["action"] == "raised"
    if raised:
        _check_raise(replay, event, at)
    elif not active:
        cause = replay.state.losses.excuse(f"blocker {task}")
        replay.report(BLOCKER_INVALID, at, f"a blocker of {task} is resolved, but none is active", cause=cause)
    if raised == active:
        return
    tasks.blocks.setdefault(task, []).append(replay.seq)
    order = tasks.first_raised.setdefault(task, at.ordinal)
    index = bisect_left(tasks.blocked, order, key=tasks.first_raised.__getitem__)
    if raised:
        tasks.blocked.insert(index, task)
    else:
        del tasks.blocked[index]


def _check_raise(replay: Replay, event: Json, at: At) -> None:
    name, contract, losses = event["task"], replay.cited(event), replay.state.losses
    what, first = f"a blocker is raised on {name}", None
    if contract and name not in contract.tasks:
        message = f"{what}, which is not a task of revision {contract.revision}"
        first = replay.report(BLOCKER_INVALID, at, message, cause=replay.chain.fault).fingerprint
    elif contract and replay.complete_for_every_writer(contract, contract.tasks[name], replay.seq):
        cause = losses.excuse(f"start {name}") or replay.chain.fault
        first = replay.report(BLOCKER_INVALID, at, f"{what}, which is already complete", cause=cause).fingerprint
    for other in replay.state.tasks.blocked:
        if other != name:
            cause = first or losses.excuse(f"resolution {other}")
            replay.report(BLOCKER_INVALID, at.apart(other), f"{what}, while that of {other} is active", cause=cause)
            return
