"""The contracts that a tree holds for the plans of one name."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from delegation_audit.journal.records import layout
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.objects import Recent
from delegation_audit.system.git.repo import Repo

_CONTRACT = re.compile(
    rf"(?:.*/)?([^/]+)/(?:{re.escape(layout.CONTRACT)}|{re.escape(layout.REVISIONS)}/contract\.r[^/]*\.json)", re.DOTALL
)
_SEARCHES = 4  # until a run counts as long
_KEPT_TREES = 8

_Listing = dict[str, Counter[tuple[str, str]]]  # by the plan's name, each path and id. A malformed tree can repeat one


def contract_specs(folders: str) -> tuple[str, str]:
    """Pathspecs for each revision's file, in the folders that a glob matches."""
    return f":(glob){folders}/{layout.CONTRACT}", f":(glob){folders}/{layout.REVISIONS}/contract.r*.json"


class TrackedContracts:
    """Finds a plan's contracts in trees.

    Git searches a whole tree for a name. So a long run lists one tree, and then follows the changes to the next.
    """

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._searches = 0
        self._listings: Recent[str, _Listing] = Recent(_KEPT_TREES)
        self._latest: tuple[str, _Listing] | None = None  # the tree that was listed last

    def named(self, trees: list[str], name: str) -> list[tuple[str, str, str]]:
        """The tree, path and id of each contract of the plans of one name, in the order of the trees and the paths."""
        self._searches += 1
        files = self._search(trees, name) if self._searches <= _SEARCHES else self._follow(trees, name)
        return sorted(files, key=lambda file: (trees.index(file[0]), os.fsencode(file[1]), file[2]))

    def _search(self, trees: list[str], name: str) -> Iterator[tuple[str, str, str]]:
        for tree, path, oid in self._repo.files_matching(trees, contract_specs(f"**/{pathspecs.escaped(name)}")):
            if _plan_of(path) == name:  # a pathspec also matches a folder that is spelled just like it
                yield tree, path, oid

    def _follow(self, trees: list[str], name: str) -> Iterator[tuple[str, str, str]]:
        for tree in reversed(trees):  # an update gives its new tree first
            for path, oid in self._listings.get(tree, self._list).get(name, Counter()).elements():
                yield tree, path, oid

    def _list(self, tree: str) -> _Listing:
        """Every contract of a tree, worked out from the tree that was listed last if there is one."""
        if self._latest is None:
            files = self._repo.files_matching([tree], contract_specs("**"))
            listing = _changed({}, ((path, oid, 1) for _, path, oid in files))
        else:
            listing = _changed(self._latest[1], self._gains_and_losses(self._latest[0], tree))
        self._latest = tree, listing
        return listing

    def _gains_and_losses(self, old: str, new: str) -> Iterator[tuple[str, str, int]]:
        for path, change in self._repo.differences(old, new):
            for entry, gain in ((change.old, -1), (change.new, 1)):
                if entry.startswith("100"):
                    yield path, entry.split()[1], gain


def _changed(listing: _Listing, gains: Iterable[tuple[str, str, int]]) -> _Listing:
    """A new listing, which shares with the old one the plans that have not changed."""
    by_plan: _Listing = {}
    for path, oid, gain in gains:
        if name := _plan_of(path):
            by_plan.setdefault(name, Counter())[path, oid] += gain
    changed = dict(listing)
    for name, gained in by_plan.items():
        if files := changed.pop(name, Counter()) + gained:
            changed[name] = files
    return changed


def _plan_of(path: str) -> str | None:
    match = _CONTRACT.fullmatch(path)
    return match[1] if match else None
