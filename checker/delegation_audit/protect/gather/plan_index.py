"""Finding the copies of a plan: in some trees, in checkpoints and on disk."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, cast

from delegation_audit.journal.records import documents, layout
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import FILE, Entry, Files, Place, read
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.gather.tracked_contracts import TrackedContracts, contract_specs
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.system.git.objects import Objects, Tree
from delegation_audit.system.git.repo import Repo

_KEPT = 20_000  # trees


class Copy(NamedTuple):
    """One copy of a plan: in a tree, in a checkpoint or on disk."""

    place: Place
    checkpoint: Checkpoint | None = None
    contracts: Sequence[Entry] = ()  # each revision's file, if it was found by its surface


class PlanIndex:
    """Finds the copies of plans, by name or by the paths that their tasks may change."""

    def __init__(self, repo: Repo, policy: Policy, trees: Iterable[str], sources: EvidenceSources) -> None:
        self._repo = repo
        self._policy = policy
        self._trees = list(dict.fromkeys(filter(None, trees)))
        self._sources = sources

    def named(self, name: str) -> list[list[Copy]]:
        """The copies of each plan of that name. No other plan is looked at."""
        copies = [Copy(place) for place in self._on_disk if place.name == name]
        copies += self._tracked(self._repo.kept(TrackedContracts).named(self._trees, name))
        for checkpoint in _distinct(checkpoint_refs.visible_checkpoints(self._sources.refs, name)):
            if place := checkpoint_refs.open_checkpoint(self._repo, checkpoint):
                copies.append(Copy(place, checkpoint))
        return _by_id(copies)

    def near(self, paths: Iterable[str] | None, first: Collection[str] = ()) -> Iterator[list[Copy]]:
        """The copies of each plan that has a surface on one of the paths in some revision, or with none, of every plan.

        The plans that are named `first` come first. The rest come from the highest number down, which is the newest.
        """
        ordered = None if paths is None else sorted(paths)
        local_copies = [Copy(place, None, _contracts_of(place)) for place in self._on_disk]
        local_copies += self._tracked(self._every_contract(self._trees))
        passes = [True, False] if first else [False]
        for is_first in passes:
            copies = [copy for copy in local_copies if (copy.place.name in first) == is_first]
            copies += self._checkpointed(
                [checkpoint for checkpoint in self._checkpoints if (checkpoint.plan in first) == is_first]
            )
            by_name: dict[str, list[Copy]] = {}
            for copy in copies:
                by_name.setdefault(copy.place.name, []).append(copy)
            for _, namesakes in sorted(by_name.items(), reverse=True):
                if ordered is None or any(touches(copy, ordered) for copy in namesakes):
                    yield from _by_id(namesakes)

    def here(self) -> dict[str, list[Copy]]:
        """By name, the plans that are on disk or tracked."""
        by_name: dict[str, list[Copy]] = {}
        for copy in (*map(Copy, self._on_disk), *self._tracked(self._every_contract(self._trees))):
            by_name.setdefault(copy.place.name, []).append(copy)
        return by_name

    @cached_property
    def _on_disk(self) -> list[Place]:
        return [place for place in self._sources.plans_on_disk() if place.has_records]

    @cached_property
    def _checkpoints(self) -> list[Checkpoint]:
        return _distinct(checkpoint_refs.visible_checkpoints(self._sources.refs))

    def _tracked(self, files: Iterable[tuple[str, str, str]]) -> list[Copy]:
        """The copies that some contracts in trees belong to. Each file is a tree, a path and a blob."""
        copies = []
        for tree, by_folder in _by_folder(files).items():
            for folder, contracts in by_folder.items():
                if self._policy.globs.matches(folder):
                    copies.append(Copy(Place(Tree(self._repo.objects, tree), folder), None, contracts))
        return copies

    def _checkpointed(self, checkpoints: list[Checkpoint]) -> Iterator[Copy]:
        listed = _by_folder(self._every_contract([checkpoint.tree for checkpoint in checkpoints]))
        for checkpoint in checkpoints:
            tree = Tree(self._repo.objects, checkpoint.tree)
            for folder, contracts in listed.get(checkpoint.tree, {}).items():
                *above, name = folder.split("/")
                # As for the server, a folder of that name inside the plan is only one of its files.
                if name == checkpoint.plan and (
                    name not in above or _is_at(checkpoint_refs.locate(tree, name), folder)
                ):
                    yield Copy(Place(tree, folder), checkpoint, contracts)

    def _every_contract(self, trees: list[str]) -> list[tuple[str, str, str]]:
        return self._repo.kept(_ContractsByTree).of(trees)


class _ContractsByTree:
    """The contracts in each tree that was asked about. The inbox asks about the same trees for each request."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._known: dict[str, list[tuple[str, str, str]]] = {}

    def of(self, trees: list[str]) -> list[tuple[str, str, str]]:
        """The tree, path and blob of each contract."""
        if len(self._known) > _KEPT:
            self._known.clear()
        new: dict[str, list[tuple[str, str, str]]] = {tree: [] for tree in trees if tree not in self._known}
        for file in self._repo.files_matching(new, contract_specs("**")):
            new[file[0]].append(file)
        self._known |= new
        return [file for tree in dict.fromkeys(trees) for file in self._known[tree]]


def _by_folder(files: Iterable[tuple[str, str, str]]) -> dict[str, dict[str, list[Entry]]]:
    """Contracts by tree, and then by their plan's folder."""
    contracts: dict[str, dict[str, list[Entry]]] = {}
    for tree, path, oid in files:
        folder, _, name = path.rpartition("/")
        folder = folder if name == layout.CONTRACT else folder.rpartition("/")[0]
        contracts.setdefault(tree, {}).setdefault(folder, []).append(Entry(FILE, oid))
    return contracts


def _distinct(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """The checkpoints with one ref for each commit: the first, which is the local one."""
    first: dict[tuple[str, str], Checkpoint] = {}
    for checkpoint in checkpoints:
        first.setdefault((checkpoint.commit, checkpoint.plan), checkpoint)
    return list(first.values())


def _is_at(place: Place | None, folder: str) -> bool:
    return place is not None and place.folder == folder


def _contracts_of(place: Place) -> list[Entry]:
    entries = (place.listing().get(layout.CONTRACT), *place.listing(layout.REVISIONS).values())
    return [entry for entry in entries if entry and entry.kind == FILE]


def touches(copy: Copy, paths: list[str]) -> bool:
    """Whether a copy that `near` gave has a task with one of some sorted paths.

    A contract that cannot be read allows nothing.
    """
    files = copy.place.files
    for entry in copy.contracts:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            surface = _stored_surfaces(files.objects, entry) if isinstance(files, Tree) else _surfaces(files, entry)
            if surface_of(surface, copy.place.root).among(paths):
                return True
    return False


def _surfaces(files: Files, contract: Entry) -> tuple[str, ...]:
    """The entries of all the surfaces in a contract."""
    tasks = documents.loose(read(files, contract))["tasks"]
    return tuple(pattern for task in tasks for pattern in task["touched_surface"])


def _stored_surfaces(objects: Objects, contract: Entry) -> tuple[str, ...]:
    """As `_surfaces`, for a blob, which is read once."""
    known = cast(Repo, objects.repo).kept(_surfaces_by_blob)
    if contract not in known:
        known[contract] = _surfaces(Tree(objects, ""), contract)
    return known[contract]


def _surfaces_by_blob(_: Repo) -> dict[Entry, tuple[str, ...]]:
    return {}


def _by_id(copies: list[Copy]) -> list[list[Copy]]:
    """The copies, grouped by the plan's id. Two people's plans may share a name."""
    by_id: dict[str, list[Copy]] = {}
    for copy in copies:
        by_id.setdefault(plan_id(copy.place) if len(copies) > 1 else "", []).append(copy)
    return list(by_id.values())
