"""Knowing a line by its likeness to one that was already accepted, which is several times quicker than parsing it.

A shape is an accepted event with its seq, its time and its free text left open. The open text can hold only
printable ASCII that needs no escape, so a line of that shape is in the writer's bytes and fits the same schema.
"""

import re
from collections.abc import Callable

from delegation_audit.records import documents, schemas
from delegation_audit.records.documents import Json

LEARN_AFTER = 2000  # lines; compiling a shape costs as much as parsing a few hundred
_MOST = 12
_CHARACTER = rb"[ !#-\[\]-~]"
_OPEN = {
    "seq": rb"([1-9][0-9]{0,17})",
    "ts": rb'"([0-9]{4}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z)"',
    "note": b'"%s{0,500}+"' % _CHARACTER,
}


class Shapes:
    """In a match, the last group is the time, and the one before it the seq."""

    def __init__(self) -> None:
        self.match: Callable[[bytes], re.Match[bytes] | None] | None = None
        self.kinds: dict[int | None, str] = {}  # the type of event, by a match's last group
        self._patterns: list[bytes] = []
        self._tries = 0

    @property
    def wants_more(self) -> bool:
        return len(self._patterns) < _MOST and self._tries < 100 * _MOST

    def learn(self, event: Json) -> None:
        self._tries += 1
        properties, fields = schemas.load(f"event:{event['type']}")["properties"], []
        for name, value in sorted(event.items()):
            is_text = properties[name] == {"$ref": "#/$defs/text"}
            pattern = b'"%s++"' % _CHARACTER if is_text else re.escape(documents.canonical(value))
            fields.append(b'"%s":%s' % (name.encode(), _OPEN.get(name, pattern)))
        pattern = b"\\{%s\\}" % b",".join(fields)
        if pattern not in self._patterns and len(pattern) < 4096:
            self._patterns.append(pattern)
            self.kinds[2 * len(self._patterns)] = event["type"]
            self.match = re.compile(b"|".join(self._patterns)).fullmatch
