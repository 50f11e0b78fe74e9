"""Reading a plan on disk while its writer may be at work."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress

from delegation_audit.errors import Moved
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.records import journal, layout, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, Place
from delegation_audit.journal.rules.records import BROKEN_SEQUENCE, RECORDS_MISSING
from delegation_audit.journal.rules.snapshot import SNAPSHOT_AHEAD
from delegation_audit.store.plans.auditor import Assessment
from delegation_audit.store.plans.find import afresh, disk_of, path_of

_TRIES = 5
_MID_ROLL = (BROKEN_SEQUENCE.name, RECORDS_MISSING.name)
_STALE_SECONDS = 900


def stated_owner(plan: str) -> Json | None:
    """What the owner file of a plan's lock says, or None if it cannot be read. `plan` is the plan's folder."""
    try:
        with open(os.open(f"{plan}/{layout.LOCK}/owner.json", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            owner = json.loads(file.read(4096) or b"")
    except (OSError, ValueError, RecursionError):
        return None
    return owner if isinstance(owner, dict) else None


def live_owner(plan: str) -> Json | None:
    """Who holds a plan's lock, or None if nobody does or the lock is stale."""
    owner = stated_owner(plan)
    try:
        if owner is None or not abs(time.time() - float(owner["epoch_ts"])) <= _STALE_SECONDS or owner["pid"] <= 0:
            return None
        if owner.get("host") in (None, os.uname().nodename):
            os.kill(owner["pid"], 0)
    except PermissionError:
        pass
    except (ProcessLookupError, KeyError, TypeError, ValueError, OverflowError):
        return None
    return owner


def read_consistently(place: Place, assess: Callable[[Place], Assessment], notes: list[str]) -> Assessment:
    """Assesses a plan on disk, and does so again if the plan moved meanwhile. `notes` is told of what was left out.

    The lock can be held for as long as a gate runs, so we do not wait for it.
    """
    for _ in range(_TRIES - 1):
        with suppress(FileNotFoundError, Moved):
            assessed, left_out, doubtful = _try(place, assess)
            if not doubtful:
                break
        time.sleep(0.05)
        place = afresh(place)
    else:
        assessed, left_out, _ = _try(place, assess)
    notes += [f"{place.label} is being written, so {what} was not judged" for what in left_out]
    return assessed


def _try(place: Place, assess: Callable[[Place], Assessment]) -> tuple[Assessment, list[str], bool]:
    """One assessment, the files or lines that it left out, and whether a write may have caused its errors."""
    busy = layout.LOCK in place.listing() and live_owner(path_of(place)) is not None
    left_out = _pin_files(place, busy)
    assessed = assess(place)
    errors = {finding.rule for finding in assessed.audit.findings if finding.severity == ERROR}
    if busy and SNAPSHOT_AHEAD.name in errors:
        disk_of(place).leave_out(place.folder, layout.SNAPSHOT)
        assessed, left_out = assess(place), [*left_out, layout.SNAPSHOT]
    mid_roll = busy and bool(errors.intersection(_MID_ROLL))
    return assessed, left_out, mid_roll or (bool(errors or assessed.graded.errors) and _has_moved(place))


def _pin_files(place: Place, busy: bool) -> list[str]:
    """Fixes what the assessment will see of the snapshot and the journal, and returns what is left out.

    The snapshot is read before the journal, which only grows. A line that is still being appended is left out.
    """
    disk, listing = disk_of(place), place.listing()
    snapshot, live = listing.get(layout.SNAPSHOT), listing.get(layout.JOURNAL)
    if snapshot and snapshot.kind == FILE:
        disk.hold(snapshot, limits.DOCUMENT)
    if not (busy and live and live.kind == FILE):
        return []
    with open(live.key, "rb") as file:
        start = max(disk.size(live) - limits.LINE, 0)
        file.seek(start)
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
