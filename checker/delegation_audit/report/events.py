"""An event on one line."""

from delegation_audit.journal.records.documents import Json, clip

_SHOWN = "seq", "ts", "type", "task", "delegation_id", "state", "via", "worktree", "result_path", "criterion", "action"


def event_line(event: Json) -> str:
    said = [clip(event[name], 60) for name in ("statement", "command") if name in event]
    return "  ".join([*(clip(event[name]) for name in _SHOWN if name in event), *said])
