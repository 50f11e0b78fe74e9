"""Transitions: one launch, then one terminal event that agrees with it."""

import json
import re

from delegation_audit.journal.model.finding import At, Rule
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import ABSENT, COPIED, Delegation, End, copied_fields
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.rules import ownership
from delegation_audit.journal.rules.launch import READ_ONLY_NOTE, check_launch
from delegation_audit.journal.rules.records import HAND_WRITTEN

DUPLICATE_LAUNCH = Rule(
    "duplicate-launch",
    "A delegation id is launched a second time.",
    "An id stands for one prompt and one result.",
    "d1 is launched again after it finished.",
    "launch under a new id",
    repairable=True,
)
TERMINAL_WITHOUT_LAUNCH = Rule(
    "terminal-without-launch",
    "A delegation ends that was never launched.",
    "It records work that never passed the launch conditions.",
    "A completed event for an id that appears nowhere else.",
    "launch a delegation through the writer, and collect that",
    repairable=True,
)
ALREADY_TERMINAL = Rule(
    "already-terminal",
    "A delegation ends a second time.",
    "A later event could turn a failure into a success.",
    "d2 is recorded as completed after it failed.",
    "launch a new delegation",
    repairable=True,
)
TERMINAL_MISMATCH = Rule(
    "terminal-mismatch",
    "A terminal event differs from its launch in task, transport, via, kind, profile, target or worktree.",
    "The writer copies those fields, so a difference credits the work to something else.",
    "A delegation launched for T-api and collected for T-web.",
    "collect or cancel the delegation through the writer",
    repairable=True,
)
_READ_ONLY = re.compile(READ_ONLY_NOTE + r"([0-9a-f]{32}|none)( \| |\Z)")


def on_delegation(replay: Replay, event: Json, at: At) -> None:
    replay.seen[at.ordinal] = at
    name, state = event["delegation_id"], event["state"]
    if problem := _never_combined(event):
        replay.report(HAND_WRITTEN, at.apart("fields"), f"the writer never {problem}")
    known = replay.state.delegations.get(name)
    if state == "launched":
        _launch(replay, event, at, known)
    elif known is None:
        if cause := replay.state.losses.excuse(f"launch {name}"):
            _end(replay, _launched(event, at), event, at)
        message = f"delegation {name} is recorded as {state}, but was never launched"
        replay.report(TERMINAL_WITHOUT_LAUNCH, at, message, cause=cause)
    elif known.end:
        was = "was already cancelled" if known.state == "cancelled" else f"already {known.state}"
        replay.report(
            ALREADY_TERMINAL, at, f"delegation {name} is recorded as {state}, but it {was} at seq {known.end.seq}"
        )
    else:
        if (copied := copied_fields(event)) != known.copied:
            replay.report(TERMINAL_MISMATCH, at, _difference(known, copied))
        ownership.release(replay, known)
        _end(replay, known, event, at)


def _launched(event: Json, at: At) -> Delegation:
    """The delegation that an event's fields describe, with no end yet."""
    worktree, copied = event.get("worktree", ABSENT), copied_fields(event)
    where = event["delegation_id"], event["task"], event["via"], worktree or None, worktree is not None, copied
    return Delegation(*where, event["contract_id"], event.get("prompt_digest"), event["ts"], at.ordinal, at.seq or 0)


def _launch(replay: Replay, event: Json, at: At, known: Delegation | None) -> None:
    if known:
        message = f"delegation {known.id} is launched, but that id was already used at seq {known.seq}"
        check_launch(replay, event, at._replace(cause=replay.report(DUPLICATE_LAUNCH, at, message).fingerprint))
        return
    fault = check_launch(replay, event, at)
    delegation = replay.state.delegations[event["delegation_id"]] = _launched(event, at)
    ownership.acquire(replay, delegation, at, fault)


def _end(replay: Replay, delegation: Delegation, event: Json, at: At) -> None:
    """Notes a delegation's end, and its result if that lies outside its folder."""
    path, results = event.get("result_path"), replay.state.results
    end = End(event["state"], at.ordinal, at.seq or 0, path, event.get("result_digest") if path else None)
    replay.state.delegations[delegation.id] = Delegation._make((*delegation[:-1], end))
    if path and path.rpartition("/")[0] != delegation.folder:
        results.outside_folder.append(delegation.id)
        for candidate in replay.place.candidates(path):
            owner = replay.state.delegations.get(results.elsewhere.get(candidate, ""))
            if not (owner and owner.end and owner.end.result_digest):
                results.elsewhere[candidate] = delegation.id


def _never_combined(event: Json) -> str | None:
    """The fields of an event that the writer never combines, as words that complete "the writer never ..."."""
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

    fields = zip(COPIED, launch.copied, copied, strict=True)
    name, was, now = next((name, was, now) for name, was, now in fields if was != now)
    return f"delegation {launch.id} ends with {name} {shown(now)}, but at seq {launch.seq} it was {shown(was)}"
