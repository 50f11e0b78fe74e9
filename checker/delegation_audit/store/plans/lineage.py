"""Which earlier versions the plans of a tree must extend, and assessing the tree against them.

A plan is the same plan wherever its revision 1 is the same. It must extend each parent's version; and where a parent
lacks it in that folder, that parent's copy elsewhere, or the last version that its history had.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import NO_ID, plan_id
from delegation_audit.journal.records.files import FILE, FOLDER, LINK, Entry, Place, join, lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules import digests, evidence, history, launch
from delegation_audit.journal.rules.records import leftovers, not_a_folder
from delegation_audit.store.plans.auditor import Assessment, AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git import trees
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import GitFailed, Repo

_ABOUT_THE_ROOT = (
    digests.RESULT_DIGEST,
    digests.RESULT_MISSING,
    digests.RESULT_UNVERIFIED,
    evidence.EVIDENCE_UNAVAILABLE,
    launch.ADDON_DISABLED,
)


class Pairing(NamedTuple):
    """A tree's plans with their baselines, the plans that it has dropped, and findings for links in their place."""

    baselines: dict[str, list[Baseline]]  # by the folder of each plan that has to be assessed
    gone: list[Place]
    odd: list[Finding]


class Links:
    """Finds the roots in which a plan may read a file through a link, so that a change to any path can bear on it.

    Git searches the first tree of a history, and we search only the changes after it. Too many roots cost only time.
    """

    def __init__(self, repo: Repo, policy: Policy, cache: Cache | None) -> None:
        self._repo = repo
        self._cache = cache
        self._policy = policy
        self._searched: set[str] = set()
        self._roots: set[str] = set()

    def roots(self, tree: Tree, sides: list[Tree], changed: list[str]) -> set[str]:
        """The roots with a link that the tree keeps from its first side, and maybe others.

        `changed` has the folders to search for new links, which count for the trees that come after.
        """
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
        """Notes the root of each link in a tree.

        The cache has the links of the tree that was searched last, so only the changes from there are looked at.
        """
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
        """The links among the plans and results of a tree, given those of an old tree."""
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


class Lineage:
    """Finds the earlier versions of plans in a history. `tips` reach every commit that will be given as a parent."""

    def __init__(self, repo: Repo, policy: Policy, tips: Sequence[str], cache: Cache | None = None) -> None:
        self._repo = repo
        self._policy = policy
        self._tips = tuple(tips)
        self._links = Links(repo, policy, cache)
        self._by_name: dict[str, dict[str, list[str]]] = {}
        self._removals: dict[tuple[str, ...], dict[str, list[tuple[str, str]]]] = {}

    def pair(self, tree: Tree, parents: Sequence[str], trunk: str | None = None) -> Pairing:
        """Gives each plan that a tree changes its baselines from the parents.

        What the commit `trunk` has is not new.
        """
        repo, pairing = self._repo, Pairing({}, [], [])
        sides = {parent: repo.tree(parent) for parent in parents}
        earlier_trees = list(sides.values())
        if trunk:
            earlier_trees.append(repo.tree(trunk))
        changed, beside = self._changed(tree, list(sides.values()), pairing.odd)
        earlier_commits = list(dict.fromkeys(filter(None, [*parents, trunk])))
        fork = repo.merge_base(*earlier_commits) if changed and len(earlier_commits) > 1 else None
        for folder in changed:
            place, binding = Place(tree, folder), self._binding(tree, folder, sides, trunk, fork)
            if _folder(tree, folder):
                pairing.baselines.setdefault(folder, [])
            for old in (Place(sides[parent], folder) for parent in binding):
                if not old.has_records:
                    continue
                successors = [place] if place.has_records else self._moved(old, tree)
                for successor in successors:
                    pairing.baselines.setdefault(successor.folder, []).append(Baseline(old))
                if not successors:
                    pairing.gone.append(old)
        for folder, baselines in pairing.baselines.items():
            baselines += map(Baseline, self._origins(Place(tree, folder), sides))
        for folder in [
            folder for folder in pairing.baselines if _is_taken(tree, folder, pairing.baselines[folder], earlier_trees)
        ]:
            del pairing.baselines[folder]
        for folder in beside:
            pairing.baselines.setdefault(folder, [])
        for folder, baselines in pairing.baselines.items():
            bound = {base.place.files for base in baselines if base.place.folder == folder}
            others = [Place(side, folder) for side in earlier_trees if side not in bound]
            baselines += [Baseline(other, binding=False) for other in others if other.has_records]
        return pairing

    def _changed(self, tree: Tree, sides: list[Tree], odd: list[Finding]) -> tuple[list[str], list[str]]:
        """The plan folders that differ from any side, and those whose cited files outside the folder may."""
        changed: dict[str, None] = {}
        roots: set[str] = set()
        for side in sides or [Tree(tree.objects)]:
            for (path, _, now), is_plan in trees.differing_folders(side, tree, self._policy.globs):
                if is_plan:
                    changed[path] = None
                if now and (is_plan or f"/{path}".endswith(("/.dwp", "/.dwp/plans"))):
                    odd += _new_stand_in(path, now, sides)
                if path.rpartition("/")[2] == layout.RESULTS and sides:
                    roots.add(path.rpartition("/")[0])
        # By default, a file outside a plan gives an error only under the root's own folder of results, or by a link.
        roots |= self._links.roots(tree, sides, [*changed, *(join(root, layout.RESULTS) for root in roots)])
        anywhere = any(self._policy.rules.get(rule.name) == ERROR for rule in _ABOUT_THE_ROOT)
        plans = (
            [folder for namesakes in self._named(tree).values() for folder in namesakes] if roots or anywhere else []
        )
        return list(changed), [folder for folder in plans if anywhere or Place(tree, folder).root in roots]

    def _binding(
        self, tree: Tree, folder: str, sides: dict[str, Tree], trunk: str | None, fork: str | None
    ) -> list[str]:
        """The parents whose version of a plan the tree has to extend.

        A parent that has left the plan as it was at the fork has nothing to lose to one that has gone on with it.
        """
        if fork is None:
            return list(sides)
        at_fork = _folder(self._repo.tree(fork), folder)
        gone_on = [parent for parent, side in sides.items() if _folder(side, folder) != at_fork]
        is_trunks = trunk is not None and _folder(self._repo.tree(trunk), folder) == _folder(tree, folder)
        return gone_on if gone_on or is_trunks else list(sides)

    def _moved(self, old: Place, tree: Tree) -> list[Place]:
        """Where a plan that left its folder is now: the same plan elsewhere, or a namesake that came as it went."""
        places = (Place(tree, folder) for folder in self._named(tree).get(old.name, ()))
        return [
            new
            for new in places
            if new.has_records and (plan_id(new) == plan_id(old) or not old.files.listing(new.folder))
        ]

    def _named(self, tree: Tree) -> dict[str, list[str]]:
        """The plan folders of a tree, by the plan's name."""
        if tree.id not in self._by_name:
            self._by_name[tree.id] = {}
            for folder in trees.matching_folders(tree, self._policy.globs):
                self._by_name[tree.id].setdefault(folder.rpartition("/")[2], []).append(folder)
        return self._by_name[tree.id]

    def _origins(self, place: Place, sides: dict[str, Tree]) -> list[Place]:
        having = [parent for parent, side in sides.items() if _is_same_plan(Place(side, place.folder), place)]
        lacking = [parent for parent in sides if parent not in having]
        return self.origins(place, lacking, having) if lacking and place.has_records else []

    def origins(self, place: Place, lacking: list[str], having: list[str]) -> list[Place]:
        """A plan's last versions in or before the commits that lack it. A later version has answered to the rest."""
        repo = self._repo
        span = (*lacking, *(f"^{parent}" for parent in having)) if having else self._tips
        copies: dict[str, list[Place]] = {}
        for parent in lacking:
            side = repo.tree(parent)
            namesakes = (Place(side, folder) for folder in self._named(side).get(place.name, ()))
            copies[parent] = [other for other in namesakes if _has_id_of(other, place)]
        bare = [parent for parent in lacking if not copies[parent]]
        deletions = self._removed(span).get(place.name, []) if bare else []
        removals = [
            (commit, parent, other)
            for commit, folder in deletions
            if repo.reaches(bare, commit)
            for parent in repo.objects.header(commit, "parent")
            if _has_id_of(other := Place(repo.tree(parent), folder), place)
        ]
        later = [*(parent for parent in lacking if parent not in bare), *(parent for _, parent, _ in removals)]
        return [*chain(*copies.values()), *(other for commit, _, other in removals if not repo.reaches(later, commit))]

    def _removed(self, span: tuple[str, ...]) -> dict[str, list[tuple[str, str]]]:
        """The commits of a span that deleted a manifest or a contract, each with the folder, by the plan's name."""
        if span not in self._removals:
            repo, names = self._repo, (layout.MANIFEST, layout.CONTRACT)
            specs = [f":(glob){join(pattern)}/{name}" for pattern in self._policy.plans for name in names]
            commits = repo.text("rev-list", "--stdin", stdin="".join(tip + "\n" for tip in span)).split()
            deleted = repo.diffs(commits, "-m", "--diff-filter=D", "--", *specs)
            self._removals[span] = {}
            for commit, folder in dict.fromkeys((commit, path.rpartition("/")[0]) for commit, path, _ in deleted):
                self._removals[span].setdefault(folder.rpartition("/")[2], []).append((commit, folder))
        return self._removals[span]


def _new_stand_in(path: str, entry: Entry, sides: list[Tree]) -> list[Finding]:
    """A finding for a link or a submodule that stands where plans would be, and that no side has."""
    is_new = entry.kind not in (FILE, FOLDER) and all(lookup(side, path) != entry for side in sides)
    return [finding] if is_new and (finding := not_a_folder(path, entry.kind)) else []


def _has_id_of(other: Place, place: Place) -> bool:
    return plan_id(other) == plan_id(place) != NO_ID


def _is_same_plan(old: Place, new: Place) -> bool:
    """Whether two versions of a folder hold one plan.

    A stand-in that held the folder for a commit or two must not hide the history before it.
    """
    was, now = ([place.listing().get(name) for name in (layout.MANIFEST, layout.CONTRACT)] for place in (old, new))
    return old.has_records and ((all(was) and was == now) or plan_id(old) == plan_id(new))


def _is_taken(tree: Tree, folder: str, baselines: list[Baseline], sides: list[Tree]) -> bool:
    """Whether a plan is just as a side has it, and has no other version to extend."""
    now = _folder(tree, folder)
    same = all(lookup(base.place.files, base.place.folder) == now and base.place.folder == folder for base in baselines)
    return same and any(_folder(side, folder) == now for side in sides)


def _folder(tree: Tree, path: str) -> Entry | None:
    entry = lookup(tree, path)
    return entry if entry and entry.kind == FOLDER else None


def assess_tree(
    auditor: Auditor, outcome: Outcome, tree: Tree, pairing: Pairing, options: AuditOptions
) -> list[Assessment]:
    """Assesses each plan of the pairing, and adds what is found to the outcome."""
    outcome.add(pairing.odd, options.commit)
    for last in map(auditor.replay, pairing.gone):
        if not last.skipped and not auditor.finish_of(last):
            outcome.add([history.removed(last)], options.commit)
    plans = []
    for folder, baselines in pairing.baselines.items():
        assessed = auditor.assess_in_its_time(Place(tree, folder), baselines, options)
        plans.append(assessed)
        outcome.count(assessed.audit)
        outcome.take(assessed.graded, options.commit, assessed.replay.policy)
        outcome.add(_new_leftovers(assessed.place, [] if options.everything else baselines), options.commit)
    return plans


def _new_leftovers(place: Place, baselines: list[Baseline]) -> list[Finding]:
    findings = list(leftovers(place))
    if not findings:
        return []
    had: set[str] = set()
    for baseline in baselines:
        if baseline.accepted is None:
            had.update(finding.fingerprint for finding in leftovers(baseline.place))
    return [finding for finding in findings if finding.fingerprint not in had]


def with_unchanged(pairing: Pairing, tree: Tree, folders: Iterable[str]) -> Pairing:
    """The pairing, with each other plan of `folders` as its own baseline, so that a check can list all findings."""
    unchanged = {}
    for folder in sorted(folders):
        if folder in pairing.baselines:
            continue
        place = Place(tree, folder)
        if place.listing():
            unchanged[place.folder] = [Baseline(place)]
    return pairing._replace(baselines=pairing.baselines | unchanged)
