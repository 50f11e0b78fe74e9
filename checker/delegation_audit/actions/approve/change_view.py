"""What a person sees of a change before signing it."""

from collections.abc import Iterator

from delegation_audit.actions.approve.lines import Line, item, quoted, section
from delegation_audit.actions.protect.judge import Judge
from delegation_audit.journal.records.changes import BoundChange, PathChange
from delegation_audit.journal.records.documents import count, printable

_MOST_LINES = 5000
_MODES = {"100644": "file", "100755": "executable file", "120000": "symbolic link", "160000": "submodule"}


def change_view(judge: Judge, change: BoundChange, width: int) -> Iterator[Line]:
    """The patch, and then each path again, so that the end of the screen has the whole list."""
    lines = judge.patch(list(change.paths)).split("\n") if change.paths else []
    if lines:
        yield Line("")
    for line in lines[:_MOST_LINES]:
        yield Line("  | " + printable(line.expandtabs()).replace("##[", "##\\x5b"))
    if len(lines) > _MOST_LINES:
        left = f"{len(lines) - _MOST_LINES:,} more lines are NOT SHOWN: read them with git before you sign"
        yield from item(left, width, "warning")
    title = f"Changes {count(len(change.paths), 'path')} of {quoted(change.ref)}, which is at {change.base[:12]}"
    listed = [f"{_what(sides)} {quoted(path)}" for path, sides in change.paths.items()]
    yield from section(title, listed or ["nothing, so it covers no work"], width)


def _what(change: PathChange) -> str:
    old, new = (_MODES.get(side.partition(" ")[0], "entry") for side in change)
    if change.is_added:
        return f"adds the {new}"
    if change.is_deleted:
        return f"deletes the {old}"
    return f"changes the {new}" if old == new else f"puts a {new} in place of the {old}"
