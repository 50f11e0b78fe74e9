"""Where a plan may read a file through a link, so that a change to any path of its root can bear on it."""

import hashlib

from delegation_audit.git import trees
from delegation_audit.git.objects import Tree
from delegation_audit.git.repo import Repo
from delegation_audit.records import layout
from delegation_audit.records.files import LINK, Place, join, lookup
from delegation_audit.records.policy import Policy

_EMPTY_TREE = {name: hashlib.new(name, b"tree 0\0").hexdigest() for name in ("sha1", "sha256")}


class Links:
    """Git searches the first tree of a history, and we search only the changes after it. Too many roots cost time."""

    def __init__(self, repo: Repo, policy: Policy) -> None:
        self._repo = repo
        self._policy = policy
        self._searched: set[str] = set()
        self._roots: set[str] = set()

    def roots(self, tree: Tree, sides: list[Tree], changed: list[str]) -> set[str]:
        """At least those with a link that the tree keeps from its first side. `changed` has the folders to search."""
        if not sides:
            return set()
        if sides[0].id not in self._searched:
            self._search(sides[0])
        known = set(self._roots)
        for folder in changed:
            self._search_changes(sides[0], tree, folder)
        self._searched |= {sides[0].id, tree.id}
        return known

    def _search(self, tree: Tree) -> None:
        plans = [join(pattern) for pattern in self._policy.plans]
        results = [join(Place(tree, pattern).root, layout.RESULTS) for pattern in plans]
        specs = [f":(glob){folder}{below}" for folder in plans + results for below in ("", "/**")]
        fields = self._repo.fields("diff-tree", "-r", "-z", _EMPTY_TREE[self._repo.hash_name], tree.id, "--", *specs)
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            if line.startswith(":000000 120000"):
                self._note(tree, path)

    def _search_changes(self, old: Tree, new: Tree, folder: str) -> None:
        was, now = lookup(old, folder), lookup(new, folder)
        for path, _, entry in [(folder, was, now), *trees.changes(new.objects, folder, was, now)]:
            if entry and entry.kind == LINK:
                self._note(new, path)

    def _note(self, tree: Tree, link: str) -> None:
        if plan := self._policy.globs.enclosing(link.rpartition("/")[0]):
            self._roots.add(Place(tree, plan).root)
        else:
            parts = link.split("/")
            self._roots |= {"/".join(parts[:at]) for at, name in enumerate(parts) if name == layout.RESULTS}
