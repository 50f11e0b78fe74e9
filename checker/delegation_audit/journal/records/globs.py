"""Globs over `/`-separated paths. `*` stays within a folder and `**` spans any number.

A match walks the path once, keeping the set of pattern positions that are still possible, so no pattern backtracks.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

State = frozenset[tuple[int, int]]  # (which pattern, how many of its parts are used up)


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


class Globs:
    """Some globs, matched together against a whole path or one name at a time."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [[part for part in pattern.split("/") if part not in ("", ".")] for pattern in patterns]
        self._steps: dict[tuple[State, str], State] = {}
        self.start = self._settle((which, 0) for which in range(len(self._patterns)))

    def _part(self, which: int, used: int) -> str | None:
        parts = self._patterns[which]
        return parts[used] if used < len(parts) else None

    def _settle(self, positions: Iterable[tuple[int, int]]) -> State:
        """The state with these positions, and with those that follow where `**` takes no name."""
        state: set[tuple[int, int]] = set()
        for which, used in positions:
            while (which, used) not in state:
                state.add((which, used))
                if self._part(which, used) == "**":
                    used += 1
        return frozenset(state)

    def step(self, state: State, name: str) -> State:
        """The state after one more name of a path."""
        if (state, name) not in self._steps:
            self._steps[state, name] = self._step(state, name)
        return self._steps[state, name]

    def _step(self, state: State, name: str) -> State:
        parts = ((which, used, self._part(which, used)) for which, used in state)
        return self._settle(
            (which, used if part == "**" else used + 1)
            for which, used, part in parts
            if part is not None and (name == part or (is_glob(part) and fnmatchcase(name, part)))
        )

    def after(self, path: str) -> State:
        """The state after all the names of a path."""
        state = self.start
        for name in filter(None, path.split("/")):
            state = self.step(state, name)
        return state

    def accepts(self, state: State) -> bool:
        """Whether the path that led to a state matches."""
        return any(self._part(*position) is None for position in state)

    def goes_on(self, state: State) -> bool:
        """Whether a longer path could match."""
        return any(self._part(*position) is not None for position in state)

    def shallow(self, state: State) -> State:
        """The state with `**` no longer allowed to take a name."""
        return frozenset(position for position in state if self._part(*position) != "**")

    def next_names(self, state: State) -> set[str] | None:
        """The only names that can come next, or None if a glob does."""
        parts = {part for position in state if (part := self._part(*position)) is not None}
        return None if any(map(is_glob, parts)) else parts

    def matches(self, path: str) -> bool:
        return self.accepts(self.after(path))

    def enclosing(self, path: str) -> str | None:
        """The shortest leading part of a path that matches."""
        state, names = self.start, path.split("/")
        for count, name in enumerate(names, 1):
            state = self.step(state, name)
            if self.accepts(state):
                return "/".join(names[:count])
        return None
