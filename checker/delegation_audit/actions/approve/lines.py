"""The lines that a person reads before signing.

Every line starts with our words or our indent. A value from a record is shown whole, is quoted unless it is one plain
word, and is wrapped by us, so that it can neither hide a line nor pass for one.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

_WORD = re.compile(r"[A-Za-z0-9_./*@+=-]+")
# Letters and marks that show nothing: fillers, the grapheme joiner, inherent vowels and variation selectors.
_INVISIBLE = re.compile("[\u115f\u1160\u3164\uffa0\u034f\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_JOINERS = "\u200c\u200d"
_LIKE_A_QUOTE = re.compile("QUOT|PRIME|DITTO|GERSHAYIM|SOLIDUS")
_RIGHT_TO_LEFT = ("R", "AL", "AN")  # a terminal may move the code around such letters
_TAB = "\u2192"
_PATCH_STYLES = {"+": "good", "-": "removed", "@": "hunk"}
_MOST_MARKS = 4  # on one letter; a tower of them would cover the line above


class Line(NamedTuple):
    """One line of the screen."""

    text: str
    style: str | None = None


def quoted(value: object) -> str:
    """A value from a record, whole, and in quotes unless it is one plain word."""
    text = str(value)
    if _WORD.fullmatch(text):
        return text
    shown = "".join(_spelled(text)).replace('"', '\\"')
    return '"' + re.sub(r"(?<= ) ", r"\\x20", shown).replace("##[", "##\\x5b") + '"'


def _spelled(text: str) -> Iterator[str]:
    """One piece for each character: itself if it is ordinary text of any script, and otherwise an escape."""
    letter, marks = "", 0
    for at, char in enumerate(text):
        category = unicodedata.category(char)
        if _INVISIBLE.match(char):
            is_ordinary = False
        elif category.startswith("M"):
            is_ordinary = bool(letter) and marks < _MOST_MARKS
        elif char in _JOINERS:
            following = text[at + 1 : at + 2]
            is_ordinary = not letter.isascii() and following.isalpha() and not following.isascii()
        elif category.startswith("P"):
            is_ordinary = (
                not letter.isascii() and not char.isascii() and not _LIKE_A_QUOTE.search(unicodedata.name(char))
            )
        else:
            is_ordinary = char.isalnum()
        yield char if is_ordinary else ascii(char)[1:-1]
        if is_ordinary and category.startswith("M"):
            marks += 1
        else:
            letter = char if is_ordinary and char.isalnum() else ""
            marks = 0


def source_line(text: str, width: int) -> Iterator[Line]:
    """A line of a patch, wrapped by us. It starts with ! if it has escapes, so no two lines look the same."""
    sign, content = text[:1], text[1:]
    body = content.rstrip(" ")
    pieces = list(body) if body.isascii() and body.isprintable() else list(_source_spelled(body))
    pieces += ["\\x20"] * (len(content) - len(body))
    if has_escapes := "".join(pieces) != content:
        pieces = ["\\\\" if piece == "\\" else piece for piece in pieces]
    shown = "".join(pieces)
    if "##[" in shown:  # a command to a CI host
        shown = (shown if has_escapes else shown.replace("\\", "\\\\")).replace("##[", "##\\x5b")
        has_escapes = True
    is_wide = not shown.isascii() and any(unicodedata.east_asian_width(char) in "WF" for char in shown)
    room = max((width - 5) // (2 if is_wide else 1), 20)
    shown = shown.replace("\t", _TAB + "   ")
    yield Line(f"  {'!' if has_escapes else '|'} {sign}{shown[:room]}", _PATCH_STYLES.get(sign))
    for start in range(room, len(shown), room):
        yield Line(f"  : {sign}{shown[start : start + room]}", _PATCH_STYLES.get(sign))


def _source_spelled(text: str) -> Iterator[str]:
    """One piece for each character. Beyond ASCII, what could be invisible or pass for another sign is an escape."""
    for char, spelled in zip(text, _spelled(text), strict=True):
        if char == "\t" or " " <= char <= "~":
            yield char
        elif "\udc80" <= char <= "\udcff":
            yield f"\\x{ord(char) - 0xDC00:02x}"  # a byte that is no UTF-8
        elif unicodedata.bidirectional(char) in _RIGHT_TO_LEFT or spelled != char:
            yield f"\\u{ord(char):04x}" if "\x80" <= char <= "\xff" else ascii(char)[1:-1]
        else:
            yield char


def item(text: str, width: int, style: str | None = None, indent: str = "  ") -> Iterator[Line]:
    """Some text, wrapped so that no continuation can pass for a line of its own."""
    room = width if text.isascii() else width // 2  # a letter may be two columns wide
    rest = f"{indent}  | "
    for line in textwrap.wrap(
        text, max(room, 20), initial_indent=indent, subsequent_indent=rest, break_on_hyphens=False
    ):
        yield Line(line, style)


def section(title: str, lines: list[str], width: int, style: str = "bold") -> Iterator[Line]:
    """A title with its items, or nothing if it has none."""
    if lines:
        yield from (Line(""), Line(title, style))
        for line in lines:
            yield from item(line, width)
