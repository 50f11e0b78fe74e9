"""What a person sees of a change before signing it. What is not shown is named, with the reason."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice

from delegation_audit.actions.approve.lines import Line, item, quoted, section, source_line
from delegation_audit.journal.records.changes import BoundChange, PathChange
from delegation_audit.journal.records.documents import count
from delegation_audit.system.git.patches import Patch, patch_of
from delegation_audit.system.git.repo import Repo

_MOST_ROWS = 5000  # on the screen
_MODES = {"100644": "file", "100755": "executable file", "120000": "symbolic link", "160000": "submodule"}
_LEGEND = "in a line that starts with !, each backslash starts an escape; an arrow is a tab"


def change_view(repo: Repo, change: BoundChange, width: int) -> Iterator[Line]:
    """The patch, and then each path again, so that the end of the screen has the whole list."""
    rows: dict[str, list[Line]] = {}
    notes, hidden = dict[str, list[str]](), dict[str, str]()
    longest, total = list[tuple[int, str]](), 0
    for path, sides in change.paths.items():
        patch = patch_of(repo, sides)
        notes[path], rows[path] = patch.notes, _rows(patch, width)
        hidden[path] = patch.hidden or f"a patch of {len(patch.lines):,} lines and {_size(patch):,} bytes, too long"
        if patch.hidden:
            del rows[path]
            continue
        heappush(longest, (-len(rows[path]), path))
        total += len(rows[path])
        # The longest goes first, so that no filler can push a short patch out.
        while total > _MOST_ROWS:
            total -= len(rows.pop(heappop(longest)[1]))
    listed = {path: f"{_what(sides)} {quoted(path)}" for path, sides in change.paths.items()}
    for path, own in rows.items():
        if own or notes[path]:
            yield Line("")
            yield from item("; ".join([listed[path], *notes[path]]), width, "bold", "")
            yield from own
    if any(row.text.startswith("  !") for own in rows.values() for row in own):
        yield Line("")
        yield from item(_LEGEND, width, "warning", "")
    title = f"Changes {count(len(change.paths), 'path')} of {quoted(change.ref)}, which is at {change.base[:12]}"
    yield from section(title, list(listed.values()) or ["nothing, so it covers no work"], width)
    left_out = [f"{quoted(path)}: {'; '.join([why, *notes[path]])}" for path, why in hidden.items() if path not in rows]
    yield from section("NOT SHOWN: look at these by other means before you sign", left_out, width, "warning")


def _rows(patch: Patch, width: int) -> list[Line]:
    """A patch as lines on the screen, but no more than it takes to know that there are too many."""
    return list(islice((row for line in patch.lines for row in source_line(line, width)), _MOST_ROWS + 1))


def _size(patch: Patch) -> int:
    return sum(len(line.encode(errors="surrogateescape")) + 1 for line in patch.lines)


def _what(change: PathChange) -> str:
    old, new = (_MODES.get(side.partition(" ")[0], "entry") for side in change)
    if change.is_added:
        return f"adds the {new}"
    if change.is_deleted:
        return f"deletes the {old}"
    return f"changes the {new}" if old == new else f"puts a {new} in place of the {old}"
