"""A task's surface: files, folders and globs."""

import re
from collections.abc import Iterable
from itertools import takewhile

from delegation_audit.records.files import is_inside, join
from delegation_audit.records.globs import Globs, is_glob

_WILD = re.compile(r"[*?\[\]]")


class Surface:
    """Entries given relative to `root`, matched against paths relative to the top of the repository."""

    def __init__(self, entries: Iterable[str], root: str = "") -> None:
        self.entries = [join(root, entry) + "/" * entry.endswith("/") for entry in entries]
        self._globs = Globs(entry + "**" * entry.endswith("/") for entry in self.entries if is_glob(entry))

    def covers(self, path: str) -> bool:
        # Every entry is also tried as it stands: `app/[id]/` is a real folder in some projects.
        return any(is_inside(path, entry.rstrip("/")) for entry in self.entries) or self._globs.matches(path)

    def overlap(self, other: "Surface", shared: "Surface") -> tuple[bool, str, str] | None:
        """Two entries that meet, and whether they certainly do. Entries within `shared` belong to no one."""
        possible = None
        mine, theirs = ([e for e in one.entries if not shared.covers(e.rstrip("/"))] for one in (self, other))
        for a in mine:
            for b in theirs:
                certain = _meet(a, b)
                if certain:
                    return True, a, b
                if certain is not None:
                    possible = possible or (False, a, b)
        return possible


def _meet(a: str, b: str) -> bool | None:
    """True if the entries share a path, False if they might, None if they cannot."""
    bare_a, bare_b = a.rstrip("/"), b.rstrip("/")
    if bare_a == bare_b:
        return True
    if not is_glob(a) and not is_glob(b):
        return is_inside(bare_a, bare_b) or is_inside(bare_b, bare_a) or None
    if is_glob(a) and is_glob(b):
        return False if _might_meet(a, b) else None
    glob, plain = (a, b) if is_glob(a) else (b, a)
    path = plain.rstrip("/")
    fixed = "/".join(takewhile(lambda part: not is_glob(part), glob.split("/")))
    if is_inside(fixed, path) or Surface([glob]).covers(path):
        return True
    globs = Globs([glob])
    if not globs.goes_on(globs.after(path)):
        return None
    # The glob reaches below the plain entry, which matters only if that is a folder.
    return True if plain.endswith("/") else None if "." in path.rpartition("/")[2] else False


def _might_meet(a: str, b: str) -> bool:
    parts_a, parts_b = ((entry + "**" * entry.endswith("/")).split("/") for entry in (a, b))
    for step in (1, -1):
        for x, y in zip(parts_a[::step], parts_b[::step], strict=False):
            if "**" in (x, y):
                break
            if not _names_might_meet(x, y):
                return False
    return "**" in parts_a + parts_b or len(parts_a) == len(parts_b)


def _names_might_meet(x: str, y: str) -> bool:
    if not is_glob(x) or not is_glob(y):
        return Globs([x]).matches(y) or Globs([y]).matches(x)
    (start_x, *_, end_x), (start_y, *_, end_y) = _WILD.split(x), _WILD.split(y)
    starts_agree = start_x.startswith(start_y) or start_y.startswith(start_x)
    return starts_agree and (end_x.endswith(end_y) or end_y.endswith(end_x))
