"""Finding the plans on disk."""

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records.files import FILE, FOLDER, Place, is_inside, lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules.records import not_a_folder
from delegation_audit.store.disk import Disk, checkout_disk
from delegation_audit.store.plans.folders import dwp_dir, list_plan_folders, patterns_in
from delegation_audit.system.git.repo import Repo


class Checkout(NamedTuple):
    """The plans of one checkout. `odd` has a finding for each link or the like that stands in for a plan's folder."""

    tracked: list[Place]
    untracked: list[Place]
    in_index: set[str]  # tracked folders, whether or not they are on disk
    sparse: set[str]
    odd: list[Finding]
    as_staged: Collection[str] = ()  # tracked folders whose records on disk are those in the index

    @property
    def places(self) -> list[Place]:
        return sorted(self.tracked + self.untracked, key=lambda place: place.label)


def read_checkout(repo: Repo, policy: Policy, note_ids: bool = False, own: bool = True) -> Checkout:
    """Finds the plans of a checkout. If it is the user's `own`, those of DWP_DIR count too."""
    folders = list_plan_folders(repo, patterns_in(repo.top, policy.plans))
    disk = checkout_disk(repo, note_ids)
    tracked, _ = places_in(disk, folders.tracked - folders.sparse)
    untracked, odd = places_in(disk, folders.untracked)
    named = dwp_dir()
    if own and named and not is_inside(named, repo.top):
        outside, outside_odd = plans_of(named, repo.hash_name, note_ids)
        linked = {os.path.realpath(path_of(place)) for place in untracked}
        untracked += [place for place in outside if os.path.realpath(path_of(place)) not in linked]
        odd += outside_odd
    return Checkout(tracked, untracked, folders.tracked, folders.sparse, odd, folders.tracked - folders.touched)


def plans_of(dwp: str, hash_name: str = "sha1", note_ids: bool = False) -> tuple[list[Place], list[Finding]]:
    """The plans of a .dwp folder that lies outside the checkout."""
    root, name = os.path.split(dwp if dwp.endswith("/.dwp") else os.path.realpath(dwp))
    disk = Disk(root, hash_name, note_ids=note_ids)
    return places_in(disk, [f"{name}/plans/{plan}" for plan in disk.listing(f"{name}/plans")], root + "/")


def places_in(disk: Disk, folders: Iterable[str], prefix: str = "") -> tuple[list[Place], list[Finding]]:
    """The plans at those of the paths that are folders, and a finding for each link that stands in for one."""
    places, odd = [], []
    for folder in sorted(folders):
        entry = lookup(disk, folder)
        if entry and entry.kind == FOLDER:
            places.append(Place(disk, folder, prefix + folder))
        elif entry and entry.kind != FILE and (finding := not_a_folder(prefix + folder, entry.kind)):
            odd.append(finding)
    return places, odd


def disk_of(place: Place) -> Disk:
    assert isinstance(place.files, Disk)
    return place.files


def path_of(place: Place) -> str:
    return os.path.join(disk_of(place).location, place.folder)


def afresh(place: Place) -> Place:
    """The same plan on disk, with nothing remembered of its files."""
    return all_afresh([place])[0]


def all_afresh(places: list[Place]) -> list[Place]:
    """The same plans on disk, with nothing remembered of their files.

    Plans that shared a `Disk` still do, since each `Disk` lists the folder of plans for itself.
    """
    disks = {disk: disk.again() for disk in set(map(disk_of, places))}
    return [Place(disks[disk_of(place)], place.folder, place.label) for place in places]
