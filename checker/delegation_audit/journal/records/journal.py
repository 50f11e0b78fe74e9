"""A journal as lines, and lines as events."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from delegation_audit.journal.records import documents, journal, layout, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, Entry, Place


def batches(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole lines, with LF between them and none after, and whether the last of them ended in a newline."""
    held: list[bytes] = []  # the start of a line
    size = 0
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if size + len(chunk) > limits.LINE:
            line = b"".join([*held, chunk.partition(b"\n")[0]])
            limits.check_size(len(line.removesuffix(b"\r")), limits.LINE)
        if end:
            block = b"".join([*held, chunk[: end - 1]])
            yield block.replace(b"\r\n", b"\n").removesuffix(b"\r") if b"\r" in block else block, True
            held, size = [], 0
        held.append(chunk[end:])
        size += len(chunk) - end
    if size:
        yield b"".join(held).removesuffix(b"\r"), False


def parse_line(line: bytes) -> Any:
    """Parses a line as the writer does: as UTF-8 with no byte order mark. Raises ValueError."""
    return documents.parse(line.decode())


def as_event(line: bytes) -> Json | None:
    """The JSON object on a line, or None. It is not checked against a schema."""
    try:
        event = parse_line(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) else None


def files(place: Place) -> list[tuple[str, Entry]]:
    """A plan's journal files: the archives, oldest first, then the live journal."""
    listing = place.listing()
    return [(name, listing[name]) for name, _ in layout.journal_files(listing) if listing[name].kind == FILE]


def size(place: Place) -> int:
    return sum(place.files.size(entry) for _, entry in files(place))


def line_lists(place: Place) -> Iterator[list[bytes]]:
    """The same lines as `lines` gives, many at a time."""
    for _, entry in files(place):
        for block, _ in batches(place.files.chunks(entry)):
            yield list(filter(bytes.strip, block.split(b"\n")))


def lines(place: Place) -> Iterator[bytes]:
    """Every line that is not blank, through archives and live journal, without its line ending."""
    return chain.from_iterable(line_lists(place))


def numbered(place: Place) -> Iterator[tuple[str, int, bytes]]:
    """Every line that is not blank, after the name of its file and its number there."""
    for name, entry in files(place):
        blocks = (block.split(b"\n") for block, _ in batches(place.files.chunks(entry)))
        for number, line in enumerate(chain.from_iterable(blocks), 1):
            if line.strip():
                yield name, number, line


def events_digest(place: Place, count: int, more: bytes = b"") -> str:
    """The SHA-256 of the first `count` events, each with one LF, and then of `more`."""
    digest = hashlib.sha256()
    for lines in journal.line_lists(place):
        digest.update(b"\n".join([*lines[:count], b""]))
        count -= len(lines)
        if count <= 0:
            break
    digest.update(more)
    return digest.hexdigest()
