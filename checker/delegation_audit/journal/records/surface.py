"""A task's surface: files, folders and globs."""

import glob
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Generic, TypeVar

from delegation_audit.journal.records.files import is_inside, join
from delegation_audit.journal.records.globs import Globs, is_glob

T = TypeVar("T")
_WILD = re.compile(r"[*?\[\]]")
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_OTHER_SYNTAX = re.compile(r"^[!~\s]|\s$|\\|[?*+@!]\(.*\)|\{[^{}]*\.\.[^{}]*\}")
_MOST_SPELLINGS = 256


def spellings(entry: str) -> list[str]:
    """The paths that an entry's braces stand for: `src/{api,web}/` gives `src/api/` and `src/web/`.

    Past the limit, some braces are left.
    """
    spelled = [entry]
    while "{" in entry and any(matches := list(map(_BRACES.search, spelled))):
        if sum(match[1].count(",") for match in matches if match) + len(spelled) > _MOST_SPELLINGS:
            break
        wider = []
        for text, match in zip(spelled, matches, strict=True):
            if match:
                wider += [text[: match.start()] + part + text[match.end() :] for part in match[1].split(",")]
            else:
                wider.append(text)
        spelled = wider
    return spelled


def _from_top(root: str, entry: str) -> str:
    """An entry as a path from the top of the repository. A leading slash means the root, as it does in .gitignore."""
    path = join(root, entry.lstrip("/"))
    return path + "/" if entry.endswith("/") else path


def _as_glob(entry: str) -> str:
    """An entry as a glob, in which a folder stands for all that is below it."""
    return entry + "**" if entry.endswith("/") else entry


def why_unusable(entry: str, root: str) -> str | None:
    """Why an entry cannot match what its author meant."""
    if _OTHER_SYNTAX.search(entry):
        return "is neither a plain path nor a glob of *, **, ?, [...] and {a,b}"
    if any(map(_BRACES.search, spellings(entry))):
        return f"stands for more than {_MOST_SPELLINGS} paths"
    return "leads out of the repository" if is_inside(_from_top(root, entry), "..") else None


class Surface:
    """Entries given relative to `root`, matched against paths relative to the top of the repository."""

    def __init__(self, entries: Iterable[str], root: str = "") -> None:
        given = list(entries)
        spelled = dict.fromkeys(text for entry in dict.fromkeys(given) for text in (*spellings(entry), entry))
        self.entries = [_from_top(root, entry) for entry in given]
        self.patterns = [_from_top(root, entry) for entry in spelled]
        self._plain = {pattern.rstrip("/") for pattern in self.patterns}
        self._wild = [_as_glob(_from_top(glob.escape(root), entry)) for entry in spelled if is_glob(entry)]

    @cached_property
    def _globs(self) -> Globs:
        return Globs(self._wild)

    @cached_property
    def _index(self) -> "PatternIndex[int]":
        return PatternIndex((pattern, at) for at, pattern in enumerate(self.patterns))

    def covers(self, path: str) -> bool:
        # Every entry is also tried as it stands: `app/[id]/` is a real folder in some projects.
        above = path
        while above not in self._plain:
            if not above:
                return bool(self._wild) and self._globs.matches(path)
            above = above.rpartition("/")[0]
        return True

    def among(self, paths: Sequence[str]) -> list[str]:
        """The paths, of some that are sorted, that this surface covers."""
        near: set[int] = set()
        for stem in {_stem(pattern).rstrip("/") for pattern in self.patterns}:
            at = bisect_left(paths, stem)
            while at < len(paths) and paths[at].startswith(stem):
                near.add(at)
                at += 1
        return [paths[at] for at in sorted(near) if self.covers(paths[at])]

    def overlap(self, other: "Surface", shared: "Surface") -> tuple[bool, str, str] | None:
        """Whether two surfaces certainly meet, and the entry of each that does. None if they cannot meet.

        Entries within `shared` belong to no one.
        """
        possible = None
        for mine in self.patterns:
            for theirs in (other.patterns[at] for at in sorted(other._index.near(mine))):
                certain = meet(mine, theirs)
                if certain is None or shared.covers(mine.rstrip("/")) or shared.covers(theirs.rstrip("/")):
                    continue
                if certain:
                    return True, mine, theirs
                possible = possible or (False, mine, theirs)
        return possible


@lru_cache(maxsize=4096)
def surface_of(entries: tuple[str, ...], root: str = "") -> Surface:
    return Surface(entries, root)


class PatternIndex(Generic[T]):
    """Finds the patterns that a given pattern may meet, without trying each.

    Of two that meet, one's stem starts the other's.
    """

    def __init__(self, owned: Iterable[tuple[str, T]]) -> None:
        self._owners: dict[str, list[T]] = {}
        for pattern, owner in owned:
            self._owners.setdefault(_stem(pattern), []).append(owner)
        self._stems = sorted(self._owners)
        self._lengths = sorted(set(map(len, self._stems)))

    def near(self, pattern: str) -> Iterator[T]:
        """The owner of each pattern that this pattern may meet."""
        stem = _stem(pattern)
        for length in takewhile(lambda length: length < len(stem), self._lengths):
            yield from self._owners.get(stem[:length], ())
        at = bisect_left(self._stems, stem)
        while at < len(self._stems) and self._stems[at].startswith(stem):
            yield from self._owners[self._stems[at]]
            at += 1


def _stem(pattern: str) -> str:
    """The text before the first wildcard."""
    bare = pattern.rstrip("/")
    if _WILD.search(bare):
        return _WILD.split(bare, 1)[0]
    return bare + "/" if bare else ""


def meet(a: str, b: str) -> bool | None:
    """Whether two entries share a path: True if they do, False if they might, None if they cannot."""
    bare_a, bare_b = a.rstrip("/"), b.rstrip("/")
    if bare_a == bare_b:
        return True
    if not is_glob(a) and not is_glob(b):
        return is_inside(bare_a, bare_b) or is_inside(bare_b, bare_a) or None
    if is_glob(a) and is_glob(b):
        return False if _might_meet(a, b) else None
    wild, plain = (a, b) if is_glob(a) else (b, a)
    path = plain.rstrip("/")
    fixed = "/".join(takewhile(lambda part: not is_glob(part), wild.split("/")))
    if is_inside(fixed, path) or surface_of((wild,)).covers(path):
        return True
    globs = Globs([wild])
    if not globs.goes_on(globs.after(path)):
        return None
    # The glob reaches below the plain entry, which matters only if that is a folder.
    if plain.endswith("/"):
        return True
    looks_like_a_file = "." in path.rpartition("/")[2]
    return None if looks_like_a_file else False


def _might_meet(a: str, b: str) -> bool:
    parts_a, parts_b = _as_glob(a).split("/"), _as_glob(b).split("/")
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
