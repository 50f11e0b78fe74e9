"""JSON for files that a project commits, laid out as Prettier's defaults leave it, so that a format check passes.

That is `json.dumps` with an indent, except that a list stays on one line where it fits.
"""

import json
import textwrap
import unicodedata

_WIDTH, _TAB_WIDTH = 80, 2


def to_bytes(value: object) -> bytes:
    """A value as formatted JSON, with its keys sorted."""
    return to_text(json.loads(json.dumps(value, sort_keys=True))).encode()


def to_text(value: object, indent: str = "  ", ensure_ascii: bool = True) -> str:
    """A value as formatted JSON, with its keys in their own order."""

    def lines(value: object, margin: str, key: str, comma: str) -> str:
        inner = margin + indent
        one_line = f"{margin}{key}{json.dumps(value, ensure_ascii=ensure_ascii)}{comma}"
        if isinstance(value, dict) and value:
            brackets = "{}"
            members = [(json.dumps(name, ensure_ascii=ensure_ascii) + ": ", item) for name, item in value.items()]
        elif isinstance(value, list | tuple) and value and (_always_breaks(value) or _width(one_line) > _WIDTH):
            brackets, members = "[]", [("", item) for item in value]
        else:
            return one_line
        if brackets == "[]" and all(type(item) in (int, float) for _, item in members):
            numbers = textwrap.wrap(json.dumps(value)[1:-1], max(1, _WIDTH - _width(inner)), break_long_words=False)
            body = [inner + line for line in numbers]
        else:
            last = len(members) - 1
            body = [lines(item, inner, name, "," * (at < last)) for at, (name, item) in enumerate(members)]
        return "\n".join([margin + key + brackets[0], *body, margin + brackets[1] + comma])

    return lines(value, "", "", "") + "\n"


def _always_breaks(value: object) -> bool:
    """Whether a value takes several lines however short it is: it holds an object, or is a table of lists."""
    if not isinstance(value, list | tuple):
        return isinstance(value, dict) and bool(value)
    is_table = len(value) > 1 and all(isinstance(row, list | tuple) and len(row) > 1 for row in value)
    return is_table or any(map(_always_breaks, value))


def _width(line: str) -> int:
    wide = 0 if line.isascii() else sum(unicodedata.east_asian_width(character) in "WF" for character in line)
    return len(line.expandtabs(_TAB_WIDTH)) + wide
