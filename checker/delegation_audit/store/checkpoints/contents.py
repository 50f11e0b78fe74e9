"""What belongs in a checkpoint: a plan's records, its delegations' folders, and the files that its events cite.

One list serves the clone that writes a checkpoint, the server that refuses more, and the restore that writes no more.
"""

import re
import unicodedata
from collections.abc import Iterator

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import approval, layout
from delegation_audit.journal.records.files import FILE, FOLDER, Entry, Found, is_inside, walk
from delegation_audit.journal.rules.digests import matching_result, own_files

BESIDE_CORE = (layout.SNAPSHOT, layout.SEAL, layout.PENDING_SEAL)
# NTFS drops trailing dots and spaces, has streams and short names, and takes a backslash for a slash.
_GIT = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])")


def is_gits(path: str) -> bool:
    """Whether any file system takes a part of the path for `.git`. HFS+ passes over some invisible characters."""
    visible = path if path.isascii() else "".join(char for char in path if unicodedata.category(char) != "Cf")
    return bool(_GIT.search(visible.casefold()))


def contents(replay: Replay) -> dict[str, Found]:
    """By path. Of these a checkpoint holds the files, and for a link to a file, that file."""
    place, state = replay.place, replay.state
    by_path: dict[str, Found] = {}
    for name, entry in place.listing().items():
        if layout.is_core(name) or name in BESIDE_CORE:
            path = f"{place.folder}/{name}"
            by_path[path] = Found(path, entry)
    for folder in (layout.REVISIONS, *(f"{layout.DELEGATIONS}/{name}" for name in state.delegations)):
        if below := {path: Found(path, entry) for path, entry in walk(place.files, f"{place.folder}/{folder}")}:
            by_path.pop(f"{place.folder}/{folder}", None)
            by_path |= below
    if replay.policy.approvers is not None and (odd := place.listing().get(layout.APPROVALS)) and odd.kind != FOLDER:
        by_path[f"{place.folder}/{layout.APPROVALS}"] = Found(f"{place.folder}/{layout.APPROVALS}", odd)
    for name, entry in approval_files(place).items():
        if replay.policy.approvers is not None or approval.FILE_NAME.fullmatch(name):
            path = f"{place.folder}/{layout.APPROVALS}/{name}"
            by_path[path] = Found(path, entry)
    for cited in _cited(replay):
        by_path[cited.link or cited.path] = cited
    return {path: item for path, item in by_path.items() if not is_gits(path)}


def _cited(replay: Replay) -> Iterator[Found]:
    place, state = replay.place, replay.state
    yield from filter(None, (place.follow(f"{place.folder}/{path}") for path in state.logs))
    for citation in state.citations.values():
        files = [candidate for candidate in place.cited(citation.path) if candidate.entry.kind == FILE]
        if files:
            yield files[0]
    for delegation in state.delegations.values():
        yield from own_files(place, delegation).values()
        if (end := delegation.end) and end.result_path and (first := next(place.cited(end.result_path), None)):
            # A result that is source may have moved on. The checkpoint then keeps it as it was.
            if is_inside(first.link or first.path, place.folder) or not end.result_digest:
                yield first
            is_in_own_folder = is_inside(first.path, f"{place.folder}/{delegation.folder}")
            if not is_in_own_folder and (result := matching_result(place, end)):
                yield result


def files_of(by_path: dict[str, Found]) -> dict[str, Entry]:
    return {path: item.entry for path, item in by_path.items() if item.entry.kind == FILE}


def may_hold(replay: Replay) -> set[str]:
    """The paths of `contents`, and those at which a result was once found."""
    ends = (replay.state.delegations[name].end for name in replay.state.delegations)
    results = (path for end in ends if end and end.result_path for path in replay.place.candidates(end.result_path))
    cited = (path for citation in replay.state.citations.values() for path in replay.place.candidates(citation.path))
    return {path for path in (*contents(replay), *results, *cited) if not is_gits(path)}
