"""The changed paths that are special because of where they lie: the policy, control files, and plans' folders."""

from collections.abc import Callable
from functools import cache
from typing import cast

from delegation_audit.journal.records.changes import LINK_MODE, Changes, PathChange
from delegation_audit.journal.records.files import FOLDER, LINK, Place, is_inside, join, lookup
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.control_files import AGENT_SETTINGS, CONTROL_FILES, is_control_file
from delegation_audit.trust.evidence import PathKinds

_DATA = (
    *(".json", ".ndjson", ".jsonl", ".seal", ".pending", ".log", ".out", ".md", ".txt", ".rst", ".csv", ".tsv"),
    *(".diff", ".patch", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", "/.gitkeep", "/.gitignore"),
)
_SUBMODULE_MODE = "160000"
_VIEWS = (".html", ".svg", ".css", ".mmd")


def kinds_of(policy: Policy, old: Tree, new: Tree, changes: Changes, is_approved: Callable[[Place], bool]) -> PathKinds:
    """The kinds of some changed paths. `is_approved` says whether an approval names a plan at its root."""

    @cache
    def plan_at(folder: str) -> Place | None:
        return next((place for place in (Place(new, folder), Place(old, folder)) if place.has_records), None)

    @cache
    def had_plan(folder: str) -> bool:
        return Place(old, folder).has_records

    @cache
    def why_no_records(folder: str) -> str | None:
        outside, place = _outside_dwp(folder, policy), plan_at(folder)
        entry = lookup(old, outside)
        is_approved_there = place is not None and is_approved(place)
        # To make, a build or a test runner, a folder can mean something just by being there.
        is_made = bool(outside) and not (entry and entry.kind == FOLDER)
        if is_made and not (is_approved_there and outside == Place(new, folder).root):
            return f"it is in a plan's folder, but makes the folder {outside}, which no approval names as a root"
        return None if is_approved_there else "it is in the folder of a plan that no listed person has approved there"

    records, misplaced = set(), {}
    for path, change in changes.items():
        folder = policy.globs.enclosing(path.rpartition("/")[0])
        if folder is None or plan_at(folder) is None:
            continue
        if change.is_deleted and had_plan(folder):
            records.add(path)
        elif not (change.is_deleted or (change.is_plain and _is_data(path, folder))):
            misplaced[path] = "it is in a plan's folder, but is not a plain file of records, prose or data"
        elif why := why_no_records(folder):
            misplaced[path] = why
        else:
            records.add(path)
    links = _where_links_lead(changes, old, new) if policy.reviews else {}
    return PathKinds(policy_paths(changes, old, new), control_paths(changes, old, new), records, misplaced, links)


def _outside_dwp(folder: str, policy: Policy) -> str:
    """The deepest folder above a plan that is neither DWP's own nor named outright by the policy."""
    above, dwp, _ = f"/{folder}".partition("/.dwp/")
    if dwp:
        return above.removeprefix("/")
    parent = folder.rpartition("/")[0]
    named = (join(pattern).rpartition("/")[0] for pattern in policy.plans)
    return "" if any(parent == name and not is_glob(name) for name in named) else parent


def _is_data(path: str, folder: str) -> bool:
    """Whether a file in a plan's folder is records, prose or data.

    It goes by name, as a test runner or a build does.
    """
    endings = _DATA + _VIEWS if is_inside(path, f"{folder}/views") else _DATA
    return path.lower().endswith(endings)


def policy_paths(changes: Changes, *trees: Tree) -> set[str]:
    """The changed paths that are the policy: in any letter case, wherever a link leads, and any link on the way."""
    followed = [Place(tree, "").follow(POLICY_FILE) for tree in trees]
    targets = {target.path if target else None for target in followed}
    own = {path for path in changes if path.partition("/")[0].casefold() == POLICY_FILE or path in targets}
    if len(targets) > 1 and targets - {None, POLICY_FILE}:
        own |= _links(changes, trees)
    return own


def control_paths(changes: Changes, *trees: Tree) -> set[str]:
    """The changed paths that are control files, or that those link to."""
    control = {path for path, change in changes.items() if is_control_file(path, _is_plain_or_gone(change))}
    links = cast(Repo, trees[0].objects.repo).kept(ControlFileLinks).of(trees[0].id)
    for name in {*(entry.rstrip("/") for entry in CONTROL_FILES), *links}:
        followed = [Place(tree, "").follow(name) for tree in trees]
        targets = {target.path for target in followed if target and target.link}
        for target in targets:
            for path, change in changes.items():
                if is_inside(path, target) and is_control_file(name + path[len(target) :], _is_plain_or_gone(change)):
                    control.add(path)
        if targets and len({target.path if target else None for target in followed}) > 1:
            control |= _links(changes, trees)
    return control


class LinkFinder:
    """Finds the symbolic links of a tree."""

    _specs: tuple[str, ...] = ()  # where to look, if not everywhere

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._tree = ""  # the last that was asked about
        self._links: list[str] = []

    def of(self, tree: str) -> list[str]:
        """The paths of the links in a tree.

        Git searches the whole tree, so the last answer stands while no link differs.
        """
        if not (self._tree and tree) or (tree != self._tree and self._a_link_differs(tree)):
            self._links = self._search(tree)
        self._tree = tree
        return self._links

    def _a_link_differs(self, tree: str) -> bool:
        changes = (change for _, change in self._repo.differences(self._tree, tree))
        return any(side.startswith(LINK_MODE) for change in changes for side in change)

    def _search(self, tree: str) -> list[str]:
        listed = self._repo.differences("", tree, self._specs)
        return [path for path, change in listed if change.new.startswith(LINK_MODE)]


class ControlFileLinks(LinkFinder):
    """Finds the links in folders of control files, and among the settings of an agent that starts in a subfolder."""

    _specs = (
        *(f":(icase,literal){entry}" for entry in CONTROL_FILES if entry.endswith("/")),
        *(f":(icase,glob)**/{entry}" for entry in AGENT_SETTINGS),
    )


def _where_links_lead(changes: Changes, *trees: Tree) -> dict[str, set[str]]:
    """Each link of some trees, with the paths that decide what it shows. A changed submodule is a link to no path."""
    links: dict[str, set[str]] = {
        path: set() for path, change in changes.items() if any(side.startswith(_SUBMODULE_MODE) for side in change)
    }
    finder = cast(Repo, trees[0].objects.repo).kept(LinkFinder)
    for tree in trees:
        for link in finder.of(tree.id):
            links.setdefault(link, set()).update(Place(tree, "").way_to(link))
    return links


def _is_plain_or_gone(change: PathChange) -> bool:
    return change.is_plain or change.is_deleted


def _links(changes: Changes, trees: tuple[Tree, ...]) -> set[str]:
    """The changed paths that are a link in any of the trees."""
    links = set()
    for path in changes:
        for tree in trees:
            entry = lookup(tree, path)
            if entry and entry.kind == LINK:
                links.add(path)
    return links
