"""The events that a journal had and has no longer."""

from collections.abc import Iterable
from contextlib import suppress

from delegation_audit.journal.records import journal, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import Place


def lines_of(place: Place) -> list[bytes]:
    """As far as they can be read."""
    lines: list[bytes] = []
    with suppress(limits.LimitExceeded):
        for batch in journal.line_lists(place):
            lines += batch
    return lines


def dropped(before: Iterable[bytes], after: Iterable[bytes]) -> list[Json]:
    kept = set(after)
    lines = (line.removeprefix(b"\xef\xbb\xbf") for line in before)
    events = []
    for line in dict.fromkeys(lines):
        if line in kept:
            continue
        if event := journal.as_event(line):
            events.append(event)
    return events
