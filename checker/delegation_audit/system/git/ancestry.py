"""Finding an ancestor that is only a few commits away, without starting git."""

import re
from collections.abc import Collection
from typing import NamedTuple

from delegation_audit.system.git.objects import Repository

_MOST_READS = 24  # for one question. So many take about as long as starting git
_MOST_STEPS = 1000
_MOST_KEPT = 4096
_PLAIN_HEADER = re.compile(
    rb"tree [0-9a-f]+\n((?:parent [0-9a-f]+\n)*)author [^\n]*\ncommitter [^\n>]*> ([0-9]{1,12}) [^\n>]*\n"
)


class _Node(NamedTuple):
    date: int
    parents: list[str]


class Ancestry:
    """A short walk through commits that `cat-file` reads.

    It takes parents as they are stored, so it is not for a shallow clone.
    """

    def __init__(self, repo: Repository) -> None:
        self._objects = repo.objects
        self._nodes: dict[str, _Node | None] = {}
        self._reads = 0

    def surely_reaches(self, tips: Collection[str], commit: str) -> bool:
        """Whether the walk finds a commit among the tips and their ancestors. False means only that git must be asked.

        Git's walks trust the dates, so a way on which they are out of order is left to git.
        """
        if len(self._nodes) > _MOST_KEPT:
            self._nodes.clear()
        self._reads = 0
        goal = self._node(commit)
        if goal is None or not all(map(self._node, tips)):
            return False
        pending, seen = list(tips), set(tips)
        for current in pending:
            if commit in seen or len(seen) > _MOST_STEPS:
                break
            node = self._node(current)
            assert node is not None
            for parent in node.parents:
                earlier = self._node(parent)
                if earlier is None or earlier.date > node.date:
                    return False
                if parent not in seen and earlier.date >= goal.date:
                    seen.add(parent)
                    pending.append(parent)
        return commit in seen

    def _node(self, commit: str) -> _Node | None:
        """A commit's date and parents. None if the id is of no plain commit, or this question has used up its reads."""
        if commit not in self._nodes and self._reads < _MOST_READS:
            self._reads += 1
            self._nodes[commit] = self._read(commit)
        return self._nodes.get(commit)

    def _read(self, commit: str) -> _Node | None:
        stored = self._objects.commit(commit)
        header = _PLAIN_HEADER.match(stored.data) if stored and stored.id == commit else None
        return _Node(int(header[2]), header[1].decode().split()[1::2]) if header else None
