"""JSON as the writer spells it, and as we read it."""

import json
import re
from typing import TYPE_CHECKING, Any

from delegation_audit.journal.records import limits

if TYPE_CHECKING:
    import datetime

Json = dict[str, Any]


def canonical(value: object) -> bytes:
    """The writer's bytes for an event, and the bytes that a contract's id is taken from."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def pretty(value: object) -> bytes:
    return (json.dumps(value, sort_keys=True, indent=2) + "\n").encode()


def parse(text: bytes | str) -> Any:
    """Parses JSON. Raises ValueError, which is a LimitExceeded for nesting."""
    value = loose(text)
    limits.check_nesting(value)
    return value


def loose(text: bytes | str) -> Any:
    """Parses JSON with no limit on nesting but Python's own. Raises ValueError."""
    try:
        return json.loads(text)
    except RecursionError:
        raise limits.too_deep() from None


def parse_time(ts: str) -> "datetime.datetime | None":
    """The time in an ISO 8601 timestamp, or None if it is not one."""
    import datetime  # a hook that replays nothing does not pay for it

    try:
        return datetime.datetime.fromisoformat(ts.upper())
    except ValueError:
        return None


def spelled_time(signed_at: str) -> str:
    """A time of signing, YYYYMMDDHHMMSSZ, as people read it."""
    return re.sub(r"(....)(..)(..)(..)(..)(..)", r"\1-\2-\3T\4:\5:\6", signed_at)


def seconds_of(signed_at: str) -> float:
    """A time of signing, in seconds since 1970. Raises ValueError."""
    time = parse_time(spelled_time(signed_at))
    if time is None:
        raise ValueError("signed_at is not a time in the calendar")
    return time.timestamp()


def printable(text: str) -> str:
    """The text with each character that cannot be printed as an escape."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def count(number: int, noun: str) -> str:
    """A number with its noun, as in "1 plan" or "2 plans"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def clip(text: object, length: int = 120) -> str:
    """Text from a record, short enough for a message."""
    whole = str(text)
    return whole if len(whole) <= length else whole[: length - 3] + "..."
