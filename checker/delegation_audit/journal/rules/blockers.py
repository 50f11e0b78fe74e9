"""Blockers: one at a time, on a task that is not complete."""

from bisect import bisect_left

from delegation_audit.journal.model.finding import At, Rule
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.documents import Json

BLOCKER_INVALID = Rule(
    "blocker-invalid",
    "A blocker is raised on an unknown or complete task or beside another, or is resolved while it is not active.",
    "A blocked task is not complete, so a forged blocker reopens finished work or releases held work.",
    "A resolution for a task that was never blocked.",
    "raise or resolve the blocker with `ledger.py block` or `unblock`",
    repairable=True,
)


def on_blocker(replay: Replay, event: Json, at: At) -> None:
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
