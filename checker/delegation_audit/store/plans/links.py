"""Where a plan may read a file through a link, so that a change to any path of its root can bear on it."""

from contextlib import suppress

from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import LINK, Place, join, lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.cache import Cache
from delegation_audit.system.git import trees
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import GitFailed, Repo


class Links:
    """Git searches the first tree of a history, and we search only the changes after it. Too many roots cost time."""

    def __init__(self, repo: Repo, policy: Policy, cache: Cache | None) -> None:
        self._repo = repo
        self._cache = cache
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
        """The cache has the links of the tree that was searched last, so only the way from there is looked at."""
        key = self._cache.key(("links", self._policy.plans)) if self._cache else ""
        links = None
        match self._cache.get_note(key) if self._cache else None:
            case [str(last), list(known)] if last.isalnum():
                with suppress(GitFailed):  # that tree may have come with a push that was refused
                    links = self._since(last, set(map(str, known)), tree)
            case _:
                last = ""
        if links is None:
            links = self._since(self._repo.empty_tree, set(), tree)
        if self._cache and last != tree.id:
            self._cache.put_note(key, [tree.id, sorted(links)])
        for path in links:
            self._note(tree, path)

    def _since(self, old: str, links: set[str], tree: Tree) -> set[str]:
        plans = [join(pattern) for pattern in self._policy.plans]
        results = [join(Place(tree, pattern).root, layout.RESULTS) for pattern in plans]
        specs = [f":(glob){folder}{below}" for folder in plans + results for below in ("", "/**")]
        changes = self._repo.tree_changes(old, tree.id, specs) if old != tree.id else {}
        return links - changes.keys() | {path for path, change in changes.items() if change.startswith("120000")}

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
