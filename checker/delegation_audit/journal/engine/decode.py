"""From a block of lines to events, quickly. Whatever is not plainly in the writer's bytes is left for the intake.

Nothing here can fail a line: a short cut only ever passes one that the long way would pass.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from delegation_audit.journal.records import limits, schemas
from delegation_audit.journal.records.documents import Json

SHAPE_AFTER = 2000  # lines; compiling the shape costs as much as parsing a few hundred
Envelope = tuple[str, str, str]  # a contract id, a plan's name and a schema's URL

_PLAIN_OBSERVATION = (
    rb'\{"actor":\{"identity":"PLAIN{1,100}+","kind":"(?:agent|helper|human|host_adapter)"\},"contract_id":"%s",'
    rb'(?:"note":"PLAIN{0,500}+",)?"plan":"%s","schema":"%s","seq":([1-9][0-9]{0,17}),'
    rb'"statement":"(?!INV-)PLAIN++",'
    rb'"trust":"asserted","ts":"([0-9]{4}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z)",'
    rb'"type":"observation"\}'
).replace(b"PLAIN", rb"[ !#-\[\]-~]")  # printable ASCII that needs no escape
# orjson and json spell some floats differently. This matches every float, and a few strings.
_FLOAT = re.compile(rb"[:,\[]-?[0-9]+[.eE]")
_FLAT = ("approval", "amendment", "task_start", "delegation", "observation", "intervention")  # no number but the seq


class PlainObservations(NamedTuple):
    """A run of asserted observations that cite no file and no invariant. They change only the seq and the clock."""

    lines: list[bytes]
    seqs: tuple[bytes, ...]
    stamps: tuple[bytes, ...]


Decoded = tuple[bytes, Json | None]  # a line, and its event if that fits its schema and is in the writer's bytes


def decode(block: bytes, envelope: Envelope | None) -> Iterator[PlainObservations | list[Decoded]]:
    """Splits a block into runs of lines, each decoded as far as that can be done quickly.

    Given an envelope, plain observations that have it are matched by a pattern, which is several times quicker than
    parsing them.
    """
    lines, event_of = block.split(b"\n"), quick_parser()
    if envelope is None:
        yield [(line, event_of(line)) for line in lines]
        return
    matches, start = list(map(_shape(envelope), lines)), 0
    for shaped, group in groupby(matches, bool):
        run: list[Any] = list(group)
        own = lines[start : start + len(run)]
        start += len(run)
        if shaped:
            yield PlainObservations(own, *zip(*map(re.Match.groups, run), strict=True))
        else:
            yield [(line, event_of(line)) for line in own]


@cache
def _shape(envelope: Envelope) -> Callable[[bytes], re.Match[bytes] | None]:
    return re.compile(_PLAIN_OBSERVATION % tuple(re.escape(part.encode()) for part in envelope)).fullmatch


@cache
def quick_parser() -> Callable[[bytes], Json | None]:
    """A function from a line to its event, or to None unless the line is plainly valid."""
    from orjson import OPT_SORT_KEYS, dumps, loads  # a hook that replays nothing does not pay for it

    def parse(line: bytes) -> Json | None:
        try:
            event: Json = loads(line)
            kind = event["type"]
            if dumps(event, option=OPT_SORT_KEYS) != line or not line.isascii() or b"\x7f" in line:
                return None
            if kind in _FLAT:
                plain = type(event["seq"]) is int
            else:
                plain = not _FLOAT.search(line) and line.count(b"{") + line.count(b"[") <= limits.NESTING
            return event if plain and kind in schemas.TYPE_CODES and schemas.event_validator(kind)(event) else None
        except (ValueError, TypeError, KeyError):
            return None

    return parse
