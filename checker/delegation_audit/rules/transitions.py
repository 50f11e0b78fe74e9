"""Transitions: one launch, then one terminal event that agrees with it."""

import json
import re

from delegation_audit.records.documents import Json, clip
from delegation_audit.rules import briefs, digests, ownership, routing
from delegation_audit.rules.finding import At, Rule
from delegation_audit.rules.inspection import Inspection
from delegation_audit.rules.launch import READ_ONLY_NOTE, check_launch
from delegation_audit.rules.records import HAND_WRITTEN
from delegation_audit.rules.state import ABSENT, COPIED, Delegation, State, copied_fields

DUPLICATE_LAUNCH = Rule(
    "duplicate-launch",
    "A delegation id is launched a second time.",
    "An id stands for one prompt and one result.",
    "d1 is launched again after it finished.",
    "launch under a new id",
    blames_line=True,
)
TERMINAL_WITHOUT_LAUNCH = Rule(
    "terminal-without-launch",
    "A delegation ends that was never launched.",
    "It claims work that never passed the launch conditions.",
    "A completed event for an id that appears nowhere else.",
    "launch a delegation through the writer, and collect that",
    blames_line=True,
)
ALREADY_TERMINAL = Rule(
    "already-terminal",
    "A delegation ends a second time.",
    "A later event could turn a failure into a success.",
    "d2 is recorded as completed after it failed.",
    "launch a new delegation",
    blames_line=True,
)
TERMINAL_MISMATCH = Rule(
    "terminal-mismatch",
    "A terminal event differs from its launch in task, transport, via, kind, profile, target or worktree.",
    "The writer copies those fields, so a difference credits the work to something else.",
    "A delegation launched for T-api and collected for T-web.",
    "collect or cancel the delegation through the writer",
    blames_line=True,
)
_READ_ONLY = re.compile(READ_ONLY_NOTE + r"([0-9a-f]{32}|none)( \| |\Z)")


def on_delegation(state: State, event: Json, at: At) -> None:
    state.delegation_events.append(at)
    if problem := _never_combined(event):
        state.report(HAND_WRITTEN, at._replace(content=at.content + b"\nfields"), f"the writer never {problem}")
    known = state.delegations.get(event["delegation_id"])
    if event["state"] == "launched":
        _launch(state, event, at, known)
    elif known is None:
        message = f"delegation {event['delegation_id']} is recorded as {event['state']}, but was never launched"
        if cause := state.excuse():
            state.delegations[event["delegation_id"]] = known = Delegation(event, at, state.contract)
            _end(state, known, event, at)
        state.report(TERMINAL_WITHOUT_LAUNCH, at, message, cause=cause)
    elif known.end:
        was = "was already cancelled" if known.state == "cancelled" else f"already {known.state}"
        message = f"delegation {known.id} is recorded as {event['state']}, but it {was} at seq {known.end.seq}"
        state.report(ALREADY_TERMINAL, at, message)
    else:
        if (copied := copied_fields(event)) != known.copied:
            state.report(TERMINAL_MISMATCH, at, _difference(known, copied))
        del state.open[known.id]
        ownership.release(state, known)
        _end(state, known, event, at)


def _launch(state: State, event: Json, at: At, known: Delegation | None) -> None:
    if known:
        message = f"delegation {known.id} is launched, but that id was already used at seq {known.launch.seq}"
        state.report(DUPLICATE_LAUNCH, at, message)
        return
    # A launch that should have been refused is still followed, so that its end is no second finding.
    fault = check_launch(state, event, at)
    delegation = Delegation(event, at, state.contract)
    state.delegations[delegation.id] = state.open[delegation.id] = delegation
    ownership.acquire(state, delegation, fault)
    state.claims[at.ordinal] = _inspect, delegation


def _end(state: State, delegation: Delegation, event: Json, at: At) -> None:
    delegation.state, delegation.end = event["state"], at
    if "result_path" in event:
        delegation.result_path, delegation.result_digest = event["result_path"], event.get("result_digest")
        for path in state.place.candidates(event["result_path"]):
            if path not in state.results or not state.results[path].result_digest:
                state.results[path] = delegation
    state.claims[delegation.launch.ordinal] = _inspect, delegation


def _inspect(look: Inspection, delegation: Delegation) -> None:
    digests.check_result(look, delegation)
    if folder := digests.delegation_folder(look, delegation):
        for prompt in digests.check_prompts(look, delegation, folder):
            briefs.check_brief(look, delegation, prompt)
        briefs.check_secrets(look, folder)
        routing.check_folder(look, delegation, folder)


def _never_combined(event: Json) -> str | None:
    if "result_digest" in event and "result_path" not in event:
        return "records a result_digest without a result_path"
    if event["state"] != "launched":
        return "puts a prompt_digest on a terminal event" if "prompt_digest" in event else None
    if event.get("worktree", "") is None and not _READ_ONLY.match(event.get("note", "")):
        return "launches a read-only delegate without the tree's fingerprint in its note"
    return None


def _difference(launch: Delegation, copied: list[object]) -> str:
    def shown(value: object) -> str:
        return "absent" if value is ABSENT else clip(json.dumps(value))

    name, was, now = next(each for each in zip(COPIED, launch.copied, copied, strict=True) if each[1] != each[2])
    return f"delegation {launch.id} ends with {name} {shown(now)}, but at seq {launch.launch.seq} it was {shown(was)}"
