"""Reading and writing an agent's settings files, so that nothing of the user's is lost."""

import json
import os
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.agents import AGENTS
from delegation_audit.journal.records import formatted, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.system.writing import replace_file

MOST_BYTES = limits.SETTINGS
# An unclosed string or comment runs to the end, so that no part of the text is scanned twice.
_STRING_OR_COMMENT = r'(?s)("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)'


def read_text(path: str) -> str:
    """A settings file's text, or "" if it is not there. Raises ValueError for what is no file, or is too large."""
    if not os.path.exists(path):
        return ""
    if not os.path.isfile(path):
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES // limits.MIB} MiB")
    return data.decode("utf-8-sig")


def read_to_change(path: str) -> tuple[str, Json]:
    """A settings file's text and content. Refuses a file that could not be written back whole, as one with comments."""
    try:
        text = read_text(path)
        settings = json.loads(text.strip() or "{}", object_pairs_hook=_each_key_once, parse_float=_exact)
        limits.check_nesting(settings)
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        events = {event for agent in AGENTS.values() for event in agent.events}
        if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in events):
            raise ValueError("its hooks are not lists by event")
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise CannotCheck(f"{path} is not plain JSON settings ({error}), so it was left: edit it by hand") from None
    return text, settings


def _each_key_once(pairs: list[tuple[str, Any]]) -> Json:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _exact(number: str) -> float:
    if Decimal(repr(float(number))) != Decimal(number):
        raise ValueError("a number would be rounded")
    return float(number)


def write_settings(path: str, before: str, settings: Json) -> None:
    """Replaces a settings file, with the indentation and the line ends of the text that it had `before`."""
    indent = re.search(r'(?m)^[ \t]{1,8}(?=")', before)
    text = formatted.to_text(settings, indent[0] if indent else "  ", ensure_ascii=False)
    data = text.replace("\n", "\r\n" if "\r\n" in before else "\n").encode(errors="backslashreplace")
    if len(data) > MOST_BYTES:
        raise CannotCheck(
            f"{path} would be larger than {MOST_BYTES // limits.MIB} MiB, so it was left: edit it by hand"
        )
    os.makedirs(os.path.dirname(os.path.realpath(path)), exist_ok=True)
    replace_file(path, data)


def parse_loosely(path: str, text: str) -> Any:
    """Parses settings that will not be written back, so comments are dropped. None if they cannot be read."""
    with suppress(ValueError, RecursionError):
        if path.endswith(".toml"):
            return load_toml(text.encode())
        return json.loads(re.sub(_STRING_OR_COMMENT, r"\1", text.removeprefix("\ufeff")))
    return None


def read_loosely(path: str) -> Any:
    """The content of a settings file that will not be written back. None if it is missing or cannot be read."""
    with suppress(ValueError, OSError):
        return parse_loosely(path, read_text(path))
    return None


def field(document: Any, *names: str) -> Any:
    """The value under these nested keys, or None."""
    for name in names:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def listed(document: Any, *names: str) -> list[Any]:
    """The list under these nested keys, or an empty one."""
    value = field(document, *names)
    return value if isinstance(value, list) else []
