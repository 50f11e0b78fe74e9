"""A journal as lines, and lines as events."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from delegation_audit.records import documents, layout, limits
from delegation_audit.records.documents import Json
from delegation_audit.records.files import FILE, Place

# orjson and json spell some floats differently. This matches a float, and a few strings.
FLOAT = re.compile(rb'":-?[0-9]+[.eE]')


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


def parse_batch(block: bytes, lines: list[bytes]) -> list[Any]:
    """For each of a block's `lines`, its JSON if a quick round trip gives the same bytes, and otherwise None.

    None proves nothing: only `parse_line` can say that a line is bad. A value is in the writer's bytes
    unless FLOAT matches its line.
    """
    import orjson

    def parse(line: bytes) -> Any:
        try:
            value = orjson.loads(line)
            return value if dumps(value) == line and line.isascii() and b"\x7f" not in line else None
        except (ValueError, TypeError):
            return None

    dumps = partial(orjson.dumps, option=orjson.OPT_SORT_KEYS)
    if block.isascii() and b"\x7f" not in block:
        try:
            values = list(map(orjson.loads, lines))
            again = list(map(dumps, values))
            if again == lines:
                return values
            return [value if one == line else None for value, one, line in zip(values, again, lines, strict=True)]
        except (ValueError, TypeError):
            pass
    return [parse(line) for line in lines]


def parse_line(line: bytes) -> Any:
    """As the writer reads it: UTF-8 with no byte order mark. Raises ValueError."""
    return documents.parse(line.decode())


def as_event(line: bytes) -> Json | None:
    try:
        event = parse_line(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) else None


def lines(place: Place) -> Iterator[bytes]:
    """Every line that is not blank, through archives and live journal, without its line ending."""
    listing = place.listing()
    for name, _ in layout.journal_files(listing):
        if listing[name].kind == FILE:
            for block, _ in batches(place.files.chunks(listing[name])):
                yield from filter(bytes.strip, block.split(b"\n"))


def size(place: Place) -> int:
    listing = place.listing()
    entries = [listing[name] for name, _ in layout.journal_files(listing)]
    return sum(place.files.size(entry) for entry in entries if entry.kind == FILE)


class Growth:
    """Compares a journal with its next version while the first is being read, so that neither is kept or read twice."""

    def __init__(self, new: Iterator[bytes]) -> None:
        self._new = new
        self._ahead = b""
        self._only_grew = False
        self.same = True  # as far as the old version has been read

    def beside(self, old: Iterable[bytes]) -> Iterator[bytes]:
        """The chunks of `old`, unchanged."""
        last = b"\n"
        for chunk in old:
            while self.same and len(self._ahead) < len(chunk) and (more := next(self._new, b"")):
                self._ahead += more
            self.same = self.same and self._ahead.startswith(chunk)
            self._ahead, last = self._ahead[len(chunk) :], chunk[-1:] or last
            yield chunk
        self._only_grew = self.same and last == b"\n"

    def appended(self) -> Iterator[bytes] | None:
        """What follows the old version, or None unless all of that was read, is still there, and ends a line."""
        return chain([self._ahead], self._new) if self._only_grew else None


def appended(old: Iterable[bytes], new: Iterator[bytes]) -> Iterator[bytes] | None:
    """The same comparison for an `old` that nobody else reads, so it stops at the first difference."""
    growth = Growth(new)
    return growth.appended() if all(growth.same for _ in growth.beside(old)) else None
