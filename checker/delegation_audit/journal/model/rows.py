"""A table whose rows stay packed until they are needed."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


class Rows(Mapping[str, T]):
    """A row is replaced, never changed, so copies of the table share their rows."""

    def __init__(self, from_json: Callable[[Any], T], rows: dict[str, T | bytes] | None = None) -> None:
        self._from_json = from_json
        self._rows = rows or {}

    def __getitem__(self, key: str) -> T:
        row = self._rows[key]
        return self._from_json(json.loads(row)) if isinstance(row, bytes) else row

    def __setitem__(self, key: str, row: T) -> None:
        self._rows[key] = row

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def copy(self) -> "Rows[T]":
        return Rows(self._from_json, dict(self._rows))

    def pack(self) -> list[bytes]:
        """A line of JSON with the keys, then one for each row."""
        rows = (row if isinstance(row, bytes) else json.dumps(row).encode() for row in self._rows.values())
        return [json.dumps(list(self._rows)).encode(), *rows]

    def unpack(self, lines: Iterator[bytes]) -> None:
        self._rows = dict(zip(json.loads(next(lines)), lines, strict=False))
