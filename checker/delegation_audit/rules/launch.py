"""Launch: the conditions for a delegation, as things stood at that event."""

from collections.abc import Iterator

from delegation_audit.records import documents
from delegation_audit.records.contract import Contract
from delegation_audit.records.documents import Json
from delegation_audit.records.files import FILE, join, lookup, read
from delegation_audit.records.policy import addon_enabled
from delegation_audit.rules.contract import require_approval, warn_of_newer_approval
from delegation_audit.rules.finding import WARNING, At, Finding, Rule, finding
from delegation_audit.rules.state import State

READ_ONLY_NOTE = "read-only tree "

UNKNOWN_TASK = Rule(
    "unknown-task",
    "A start or a launch names a task that is not in the revision that it cites.",
    "A plan's grant covers its own tasks only.",
    "A launch for a task of a child plan.",
    "use a task of this plan, or add the task with `ledger.py amend`",
    blames_line=True,
)
NOT_GRANTED = Rule(
    "launch-not-granted",
    "The contract does not grant agent_delegation.",
    "Only a person's grant allows delegation; parallel_safe marks do not.",
    "A launch under a contract that grants only gate_command_exec.",
    "do the task in the parent, or have the grant added with `ledger.py amend`",
    blames_line=True,
)
NOT_STARTED = Rule(
    "launch-task-not-started",
    "The task has no earlier task_start.",
    "Work outside an attempt has no starting point to be judged from.",
    "A launch for a task that is still pending.",
    "start the task with `ledger.py start`, and launch again",
    blames_line=True,
)
TASK_COMPLETE = Rule(
    "launch-task-complete",
    "The task was already complete.",
    "A delegate would change work that has passed its gates.",
    "A launch after the task's last gate passed.",
    "start the task again with `ledger.py start` if it needs more work",
    blames_line=True,
)
NOT_PARALLEL_SAFE = Rule(
    "launch-not-parallel-safe",
    "A delegate that may write is launched for a task that is not parallel_safe.",
    "Only that mark promises that the task's surface is free of its siblings'.",
    'A launch with no "worktree" key, which is not the same as "worktree": null.',
    "launch it with --read-only, or do the task in the parent",
    blames_line=True,
)
TRANSPORT = Rule(
    "launch-transport",
    "The addon in `via` is unknown, or does not declare the transport.",
    "The writer refuses both.",
    "agentkit recorded as interactive.",
    "launch with the addon's own transport; an addon of your own goes under [addons] in the policy",
    blames_line=True,
)
ADDON_DISABLED = Rule(
    "launch-addon-disabled",
    "An open delegation uses an addon that .dwp/config.json turns off, or that provides no subagents.",
    "The writer would refuse that launch now.",
    "herdr is disabled while one of its delegates is open.",
    "collect or cancel the delegation, or enable the addon",
    WARNING,
)


def on_task_start(state: State, event: Json, at: At) -> None:
    task = event["task"]
    require_approval(state, at, f"{task} starts")
    if state.contract and task not in state.contract.tasks:
        message = f"{task} starts, but is not a task of revision {state.contract.revision}"
        state.report(UNKNOWN_TASK, at, message, cause=state.chain.fault)
    state.starts[task].append(state.seq)


def assume_started(state: State, task: str) -> str | None:
    """If a lost event could have been the task's start, goes on as if it was, and returns that fault."""
    cause = state.excuse()
    if cause:
        state.starts[task].append(max(state.seq - 1, 1))
    return cause


def check_launch(state: State, event: Json, at: At) -> str | None:
    """The fingerprint of the first condition that fails. The writer would have stopped there."""
    count, name, first = len(state.findings), f"delegation {event['delegation_id']} is launched", None
    require_approval(state, at, name)
    if len(state.findings) > count and not state.findings[-1].cause:
        first = state.findings[-1].fingerprint
    warn_of_newer_approval(state, at)
    for rule, reason, cause in unmet(state, state.contract, event):
        found = state.report(rule, at, f"{name}, but {reason}", cause=cause or first)
        first = first or found.fingerprint
    return first


def unmet(state: State, contract: Contract | None, event: Json) -> Iterator[tuple[Rule, str, str | None]]:
    """Each condition that fails, the reason, and any fault that would explain it."""
    name, fault = event["task"], state.chain.fault
    task = contract.tasks.get(name) if contract else None
    if contract and not contract.may_delegate:
        yield NOT_GRANTED, f"revision {contract.revision} does not grant agent_delegation", fault
    if contract and not task:
        yield UNKNOWN_TASK, f"{name} is not a task of revision {contract.revision}", fault
    elif name not in state.starts:
        yield NOT_STARTED, f"{name} has not started", assume_started(state, name)
    elif contract and task and state.complete(contract, task, state.seq):
        yield TASK_COMPLETE, f"{name} is already complete", assume_started(state, name) or fault
    if task and not task.parallel_safe:
        if event.get("worktree", "") is not None:
            yield NOT_PARALLEL_SAFE, f"{name} is not parallel_safe and the delegate is not read-only", fault
        elif event.get("note", "").startswith(READ_ONLY_NOTE + "none"):
            yield NOT_PARALLEL_SAFE, f"{name} is not parallel_safe, and outside git read-only cannot be checked", fault
    addon = state.context.policy.addons.get(event["via"])
    if addon is None:
        yield TRANSPORT, f"{event['via']} is not a known addon", None
    elif addon.transport != event["transport"]:
        yield TRANSPORT, f"{event['via']} is {addon.transport}, not {event['transport']}", None


def disabled_addons(state: State) -> Iterator[Finding]:
    if not state.open:
        return
    place = state.place
    entry = lookup(place.files, join(place.folder, "../../config.json"))
    try:
        config = documents.parse(read(place.files, entry)) if entry and entry.kind == FILE else None
    except ValueError:
        config = None
    for delegation in state.open.values():
        addon = state.context.policy.addons.get(delegation.via)
        if addon_enabled(config, delegation.via) is False:
            reason = "config.json disables it"
        elif addon and "subagents" not in addon.provides:
            reason = "it does not provide subagents"
        else:
            continue
        message = f"delegation {delegation.id} is open through {delegation.via}, but {reason}"
        yield finding(ADDON_DISABLED, place.name, delegation.launch, message)
