"""Pathspecs for paths that come from a change or a record."""

import re
from collections.abc import Collection

_MOST = 100  # a command line has only so much room, and git tries each pathspec on each path


def at_least(paths: Collection[str]) -> list[str]:
    """Pathspecs that match at least these paths. For many paths the list is empty, so that git gives every path."""
    return [f":(literal){path}" for path in paths] if len(paths) <= _MOST else []


def escaped(text: str) -> str:
    """A text with its wildcards escaped, to stand in a `:(glob)` pathspec."""
    return re.sub(r"[*?\[\\]", lambda special: "\\" + special[0], text)
