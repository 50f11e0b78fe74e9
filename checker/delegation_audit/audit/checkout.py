"""The plans on disk, and reading one while its writer may be at work."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.audit.session import Session
from delegation_audit.git import worktrees
from delegation_audit.git.repo import Repo
from delegation_audit.host.disk import Disk
from delegation_audit.host.lock import live_owner
from delegation_audit.records import journal, layout, limits
from delegation_audit.records.files import FILE, FOLDER, Place, is_inside, lookup
from delegation_audit.records.globs import Globs
from delegation_audit.rules import replay
from delegation_audit.rules.context import Context
from delegation_audit.rules.finding import ERROR, Finding
from delegation_audit.rules.records import not_a_folder
from delegation_audit.rules.replay import Audit

_TRIES = 5
_MID_ROLL = ("broken-sequence", "records-missing")


class Checkout(NamedTuple):
    tracked: list[Place]
    untracked: list[Place]
    in_index: set[str]  # tracked folders, whether or not they are on disk
    sparse: set[str]
    odd: list[Finding]

    @property
    def places(self) -> list[Place]:
        return sorted(self.tracked + self.untracked, key=lambda place: place.label)


def read_checkout(session: Session, repo: Repo | None = None, note_ids: bool = False) -> Checkout:
    """The session's own checkout, with the plans of DWP_DIR, or another worktree."""
    own, repo = repo is None, repo or session.repo
    found = worktrees.survey(repo, worktrees.patterns_in(repo.top, session.policy.plans))
    disk = worktrees.checkout_disk(repo, note_ids)
    tracked, _ = places_in(disk, found.tracked - found.sparse)
    untracked, odd = places_in(disk, found.untracked)
    named = worktrees.dwp_dir()
    if own and named and not is_inside(named, repo.top):
        outside, outside_odd = plans_of(named, repo.hash_name, note_ids)
        linked = {os.path.realpath(path_of(place)) for place in untracked}
        untracked += [place for place in outside if os.path.realpath(path_of(place)) not in linked]
        odd += outside_odd
    return Checkout(tracked, untracked, found.tracked, found.sparse, odd)


def plans_of(dwp: str, hash_name: str = "sha1", note_ids: bool = False) -> tuple[list[Place], list[Finding]]:
    """The plans of a .dwp folder that lies outside the checkout."""
    root, name = os.path.split(dwp if dwp.endswith("/.dwp") else os.path.realpath(dwp))
    disk = Disk(root, hash_name, note_ids=note_ids)
    return places_in(disk, [f"{name}/plans/{plan}" for plan in disk.listing(f"{name}/plans")], root + "/")


def walk_for_plans(disk: Disk, folder: str, globs: Globs) -> list[str]:
    return list(worktrees.probe(disk.location, folder, globs.after(folder), globs, deep=True))


def places_in(disk: Disk, folders: Iterable[str], prefix: str = "") -> tuple[list[Place], list[Finding]]:
    """The plan folders, and a finding for each link that stands in for one."""
    places, odd = [], []
    for folder in sorted(folders):
        entry = lookup(disk, folder)
        if entry and entry.kind == FOLDER:
            places.append(Place(disk, folder, prefix + folder))
        elif entry and entry.kind != FILE and (found := not_a_folder(prefix + folder, entry.kind)):
            odd.append(found)
    return places, odd


def disk_of(place: Place) -> Disk:
    assert isinstance(place.files, Disk)
    return place.files


def path_of(place: Place) -> str:
    return os.path.join(disk_of(place).location, place.folder)


def afresh(place: Place) -> Place:
    return Place(disk_of(place).again(), place.folder, place.label)


def audit_on_disk(place: Place, context: Context, notes: list[str]) -> Audit:
    """The lock can be held for as long as a gate runs, so we do not wait for it: we read again if the plan moved."""
    for tries_left in reversed(range(_TRIES)):
        path = path_of(place)
        busy = layout.LOCK in place.listing() and live_owner(path) is not None
        with suppress(*[FileNotFoundError] * bool(tries_left)):
            left_out = _hold_still(place, busy)
            audit = replay.audit(place, context)
            errors = {found.rule for found in audit.findings if found.severity == ERROR}
            if busy and "snapshot-ahead" in errors:
                disk_of(place).leave_out(place.folder, layout.SNAPSHOT)
                audit, left_out = replay.audit(place, context), [*left_out, layout.SNAPSHOT]
            if not (tries_left and errors and (_has_moved(place) or (busy and errors.intersection(_MID_ROLL)))):
                notes += [f"{place.label} is being written, so {what} was not judged" for what in left_out]
                return audit
        time.sleep(0.05)
        place = afresh(place)
    raise AssertionError


def _hold_still(place: Place, busy: bool) -> list[str]:
    """The snapshot is read before the journal, which only grows. A line still being appended is left out."""
    disk, listing = disk_of(place), place.listing()
    snapshot, live = listing.get(layout.SNAPSHOT), listing.get(layout.JOURNAL)
    if snapshot and snapshot.kind == FILE:
        disk.hold(snapshot, limits.DOCUMENT)
    if not (busy and live and live.kind == FILE):
        return []
    with open(live.key, "rb") as file:
        file.seek(start := max(disk.size(live) - limits.LINE, 0))
        _, newline, last = file.read(disk.size(live) - start).rpartition(b"\n")
    if not last.strip() or (start and not newline) or journal.as_event(last) is not None:
        return []
    disk.end_at(live, disk.size(live) - len(last))
    return ["its unfinished last line"]


def _has_moved(place: Place) -> bool:
    now = afresh(place)
    if any(now.listing(inner).keys() ^ place.listing(inner).keys() for inner in ("", layout.REVISIONS)):
        return True
    return journal.size(now) != journal.size(place)
