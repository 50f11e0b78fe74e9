"""Launch: the conditions for a delegation, as things stood at that event."""

from collections.abc import Iterator

from delegation_audit.journal.model.finding import WARNING, At, Finding, Rule, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.policy import addon_enabled
from delegation_audit.journal.rules.chain import read_json
from delegation_audit.journal.rules.conditions import check_prerequisites
from delegation_audit.journal.rules.contract import require_approval, warn_of_newer_approval

READ_ONLY_NOTE = "read-only tree "

UNKNOWN_TASK = Rule(
    "unknown-task",
    "A start or a launch names a task that is not in the revision that it cites.",
    "A plan's grant covers its own tasks only.",
    "A launch for a task of a child plan.",
    "use a task of this plan",
    or_ask="If the plan needs another task",
    exception="Add the task with `ledger.py amend`.",
    repairable=True,
)
NOT_GRANTED = Rule(
    "launch-not-granted",
    "The contract does not grant agent_delegation.",
    "Only a person's grant allows delegation; parallel_safe marks do not.",
    "A launch under a contract that grants only gate_command_exec.",
    "do the task in the parent",
    or_ask="If it has to be delegated",
    exception="Add the grant with `ledger.py amend`.",
    repairable=True,
)
NOT_STARTED = Rule(
    "launch-task-not-started",
    "The task has no earlier task_start.",
    "Work outside an attempt has no starting point to be judged from.",
    "A launch for a task that is still pending.",
    "start the task with `ledger.py start`, and launch again",
    repairable=True,
)
TASK_COMPLETE = Rule(
    "launch-task-complete",
    "The task was already complete.",
    "A delegate would change work that has passed its gates.",
    "A launch after the task's last gate passed.",
    "start the task again with `ledger.py start` if it needs more work",
    repairable=True,
)
NOT_PARALLEL_SAFE = Rule(
    "launch-not-parallel-safe",
    "A delegate that may write is launched for a task that is not parallel_safe.",
    "Only that mark promises that the task's surface is free of its siblings'.",
    'A launch with no "worktree" key, which is not the same as "worktree": null.',
    "launch it with --read-only, or do the task in the parent",
    repairable=True,
)
TRANSPORT = Rule(
    "launch-transport",
    "The addon in `via` is unknown, or does not declare the transport.",
    "The writer refuses both.",
    "agentkit recorded as interactive.",
    "launch through a known addon, with its own transport",
    or_ask="If the addon is your team's own, or came with a newer DWP",
    exception="List the addon under [addons] in the policy.",
    repairable=True,
)
ADDON_DISABLED = Rule(
    "launch-addon-disabled",
    "An open delegation uses an addon that .dwp/config.json turns off, or that provides no subagents.",
    "The writer would refuse that launch now.",
    "herdr is disabled while one of its delegates is open.",
    "collect or cancel the delegation",
    WARNING,
)


def on_task_start(replay: Replay, event: Json, at: At) -> None:
    task, contract = event["task"], replay.cited(event)
    require_approval(replay, contract, at, f"{task} starts")
    if contract and task not in contract.tasks:
        message = f"{task} starts, but is not a task of revision {contract.revision}"
        replay.report(UNKNOWN_TASK, at, message, cause=replay.chain.fault)
    elif contract:
        check_prerequisites(replay, contract, contract.tasks[task], at)
    replay.state.tasks.starts.setdefault(task, []).append(replay.seq)


def check_launch(replay: Replay, event: Json, at: At) -> str | None:
    """Reports each condition that a launch fails, and returns the first's fingerprint: the writer stops there."""
    contract, name = replay.cited(event), f"delegation {event['delegation_id']} is launched"
    unapproved = require_approval(replay, contract, at, name)
    first = unapproved.fingerprint if unapproved and not unapproved.cause else None
    warn_of_newer_approval(replay, contract, at)
    for rule, reason, cause in unmet(replay, contract, event):
        fault = replay.report(rule, at, f"{name}, but {reason}", cause=cause or first)
        first = first or fault.fingerprint
    return first


def unmet(replay: Replay, contract: Contract | None, event: Json) -> Iterator[tuple[Rule, str, str | None]]:
    """Each condition that a launch fails: its rule, the reason, and any fault that would explain it."""
    name, fault, losses = event["task"], replay.chain.fault, replay.state.losses
    task = contract.tasks.get(name) if contract else None
    if contract and not contract.may_delegate:
        yield NOT_GRANTED, f"revision {contract.revision} does not grant agent_delegation", fault
    if contract and not task:
        yield UNKNOWN_TASK, f"{name} is not a task of revision {contract.revision}", fault
    elif name not in replay.state.tasks.starts:
        yield NOT_STARTED, f"{name} has not started", losses.excuse(f"start {name}")
    elif contract and task and replay.complete_for_every_writer(contract, task, replay.seq):
        yield TASK_COMPLETE, f"{name} is already complete", losses.excuse(f"start {name}") or fault
    if task and not task.parallel_safe:
        if event.get("worktree", "") is not None:
            yield NOT_PARALLEL_SAFE, f"{name} is not parallel_safe and the delegate is not read-only", fault
        elif event.get("note", "").startswith(READ_ONLY_NOTE + "none"):
            yield NOT_PARALLEL_SAFE, f"{name} is not parallel_safe, and outside git read-only cannot be checked", fault
    addon = replay.policy.addons.get(event["via"])
    if addon is None:
        yield TRANSPORT, f"{event['via']} is not a known addon", None
    elif addon.transport != event["transport"]:
        yield TRANSPORT, f"{event['via']} is {addon.transport}, not {event['transport']}", None


def disabled_addons(replay: Replay) -> Iterator[Finding]:
    """A finding for each open delegation whose addon is turned off, or provides no subagents."""
    if not replay.state.holdings.open:
        return
    place, config = replay.place, read_json(replay.place, layout.CONFIG)
    for delegation in replay.open():
        addon = replay.policy.addons.get(delegation.via)
        if addon_enabled(config, delegation.via) is False:
            reason = "config.json disables it"
        elif addon and "subagents" not in addon.provides:
            reason = "it does not provide subagents"
        else:
            continue
        message = f"delegation {delegation.id} is open through {delegation.via}, but {reason}"
        yield finding(ADDON_DISABLED, place.name, replay.at(delegation.ordinal), message)
