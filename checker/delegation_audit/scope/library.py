"""Every plan that a repository knows of: in some trees, in checkpoints and on disk. Few of them are ever opened."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from delegation_audit.checkpoints.store import Checkpoint, check_format, locate
from delegation_audit.git.objects import Tree
from delegation_audit.git.repo import Repo
from delegation_audit.model.replay import Replay
from delegation_audit.plans.auditor import Auditor
from delegation_audit.records import documents, layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FILE, Entry, Place, read
from delegation_audit.records.surface import surface_of


class Copy(NamedTuple):
    place: Place
    contracts: list[Entry]  # each revision's file
    checkpoint: Checkpoint | None = None


class Shelved(NamedTuple):
    """One plan, from the copy that a person has signed furthest, and then that has most events."""

    replay: Replay
    checkpoint: Checkpoint | None


class Library:
    def __init__(
        self,
        repo: Repo,
        auditor: Auditor,
        trees: Sequence[str],
        checkpoints: Sequence[Checkpoint],
        live: Sequence[Place] = (),
    ) -> None:
        self._repo = repo
        self.auditor = auditor
        self._trees = list(dict.fromkeys(filter(None, trees)))
        self._checkpoints = list({(one.commit, one.plan): one for one in checkpoints}.values())
        self._live = live

    def near(self, paths: Iterable[str] | None, first: Collection[str] = ()) -> Iterator[list[Copy]]:
        """The copies of each plan that has a surface on one of the paths in some revision, or with none, of every plan.

        The plans that are named `first` come first. The rest come from the highest number down, which is the newest.
        """
        ordered = None if paths is None else sorted(paths)
        for wanted in (True, False) if first else (False,):
            by_name: dict[str, list[Copy]] = {}
            checkpoints = [one for one in self._checkpoints if (one.plan in first) == wanted]
            for copy in (
                *(one for one in self._at_hand if (one.place.name in first) == wanted),
                *self._checkpointed(checkpoints),
            ):
                by_name.setdefault(copy.place.name, []).append(copy)
            for _, copies in sorted(by_name.items(), reverse=True):
                if ordered is None or any(touches(copy, ordered) for copy in copies):
                    yield from _by_id(copies)

    def open(self, copies: list[Copy]) -> Shelved:
        """Taking the furthest signature of all copies means that an old copy cannot bring back a wider approval."""

        def rank(one: Shelved) -> tuple[int, bool, int, int]:
            replay, signs = one.replay, self.auditor.policy.approvers is not None
            found = replay.signatures if signs else None
            here = bool(found and found.newest(replay.place.root))
            return found.covered if found else 0, here, replay.lines, len(replay.place.listing(layout.APPROVALS))

        for one in filter(None, (copy.checkpoint for copy in copies)):
            check_format(one.ref, one.message)
        opened = [Shelved(self.auditor.replay(copy.place), copy.checkpoint) for copy in copies]
        return max(opened, key=rank) if len(opened) > 1 else opened[0]

    @cached_property
    def _at_hand(self) -> list[Copy]:
        found = [Copy(place, _contracts_of(place)) for place in self._live if place.has_records]
        for tree, folders in self._contracts_in(self._trees).items():
            files = Tree(self._repo.objects, tree)
            found += [
                Copy(Place(files, folder), each)
                for folder, each in folders.items()
                if self.auditor.policy.globs.matches(folder)
            ]
        return found

    def _checkpointed(self, checkpoints: list[Checkpoint]) -> Iterator[Copy]:
        listed = self._contracts_in([one.tree for one in checkpoints])
        for one in checkpoints:
            # As for the server, a folder of that name inside the plan is only one of its files.
            for folder, each in listed.get(one.tree, {}).items():
                *above, name = folder.split("/")
                place = Place(files := Tree(self._repo.objects, one.tree), folder)
                if name == one.plan and (name not in above or _is_at(locate(files, name), folder)):
                    yield Copy(place, each, one)

    def _contracts_in(self, trees: list[str]) -> dict[str, dict[str, list[Entry]]]:
        """By tree, and then by folder."""
        found: dict[str, dict[str, list[Entry]]] = {}
        specs = f":(glob)**/{layout.CONTRACT}", f":(glob)**/{layout.REVISIONS}/contract.r*.json"
        for tree, path, oid in self._repo.files_matching(trees, specs):
            folder, _, name = path.rpartition("/")
            folder = folder if name == layout.CONTRACT else folder.rpartition("/")[0]
            found.setdefault(tree, {}).setdefault(folder, []).append(Entry(FILE, oid))
        return found


def _is_at(place: Place | None, folder: str) -> bool:
    return place is not None and place.folder == folder


def _contracts_of(place: Place) -> list[Entry]:
    entries = (place.listing().get(layout.CONTRACT), *place.listing(layout.REVISIONS).values())
    return [entry for entry in entries if entry and entry.kind == FILE]


def touches(copy: Copy, paths: list[str]) -> bool:
    """A contract that cannot be read allows nothing."""
    for entry in copy.contracts:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            tasks = documents.loose(read(copy.place.files, entry))["tasks"]
            if surface_of(tuple(each for task in tasks for each in task["touched_surface"]), copy.place.root).among(
                paths
            ):
                return True
    return False


def _by_id(copies: list[Copy]) -> Iterable[list[Copy]]:
    """Two people's plans may share a name."""
    found: dict[str, list[Copy]] = {}
    for copy in copies:
        found.setdefault(plan_id(copy.place) if len(copies) > 1 else "", []).append(copy)
    return found.values()
