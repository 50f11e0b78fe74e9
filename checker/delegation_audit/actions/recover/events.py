"""The events that a journal had and has no longer."""

from collections.abc import Iterable
from contextlib import suppress

from delegation_audit.journal.records import journal, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import Place


def lines_of(place: Place) -> list[bytes]:
    """As far as they can be read."""
    found: list[bytes] = []
    with suppress(limits.LimitExceeded):
        for lines in journal.line_lists(place):
            found += lines
    return found


def dropped(before: Iterable[bytes], after: Iterable[bytes]) -> list[Json]:
    kept = set(after)
    lines = (line.removeprefix(b"\xef\xbb\xbf") for line in before)
    return list(filter(None, (journal.as_event(line) for line in dict.fromkeys(lines) if line not in kept)))
