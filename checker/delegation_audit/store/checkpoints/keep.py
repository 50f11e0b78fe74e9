"""An ignored plan and its checkpoint: what belongs in one, the baseline that it gives, and the next one that is due.

A checkpoint holds a plan's records, its delegations' folders, and the files that its events cite. One list serves the
clone that writes a checkpoint, the server that refuses more, and the restore that writes no more.
"""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from delegation_audit.journal.engine.grading import graded
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import approval, layout
from delegation_audit.journal.records.files import FILE, FOLDER, Entry, Files, Found, Place, is_inside, walk
from delegation_audit.journal.rules.commits import writers
from delegation_audit.journal.rules.digests import matching_result, own_files
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.auditor import Assessment, Baseline
from delegation_audit.system.git.repo import Repo, identity

BESIDE_CORE = (layout.SNAPSHOT, layout.SEAL, layout.PENDING_SEAL)
# NTFS drops trailing dots and spaces, has streams and short names, and takes a backslash for a slash.
_GIT = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])")


def is_gits(path: str) -> bool:
    """Whether any file system takes a part of the path for `.git`. HFS+ passes over some invisible characters."""
    visible = path if path.isascii() else "".join(char for char in path if unicodedata.category(char) != "Cf")
    return bool(_GIT.search(visible.casefold()))


def contents(replay: Replay) -> dict[str, Found]:
    """What belongs in a plan's checkpoint, by path.

    Of these it holds the files, and for a link to a file, that file.
    """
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
    """The logs, results and other files that a plan's events cite."""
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
    """The plain files among a plan's `contents`."""
    return {path: item.entry for path, item in by_path.items() if item.entry.kind == FILE}


def may_hold(replay: Replay) -> set[str]:
    """The paths that a checkpoint may have: those of `contents`, and those at which a cited file may once have been."""
    ends = (replay.state.delegations[name].end for name in replay.state.delegations)
    results = (path for end in ends if end and end.result_path for path in replay.place.candidates(end.result_path))
    cited = (path for citation in replay.state.citations.values() for path in replay.place.candidates(citation.path))
    return {path for path in (*contents(replay), *results, *cited) if not is_gits(path)}


def tree_id(hash_name: str, blobs: Mapping[str, str]) -> str:
    """The id that git would give to a tree of these files, so that an unchanged plan costs no git call."""
    folders: dict[str, list[tuple[bytes, bytes]]] = {"": []}

    def add(path: str, mode: bytes, oid: str) -> None:
        folder, _, text = path.rpartition("/")
        name = os.fsencode(text)
        sort_key = name + b"/" if mode == b"40000" else name  # git sorts a folder as if it had its slash
        folders[folder].append((sort_key, b"%s %s\0%s" % (mode, name, bytes.fromhex(oid))))

    for path, blob in blobs.items():
        folder = path
        while (folder := folder.rpartition("/")[0]) not in folders:
            folders[folder] = []
        add(path, b"100644", blob)
    oid = ""
    for folder in sorted(folders, key=len, reverse=True):
        body = b"".join(row for _, row in sorted(folders[folder]))
        oid = hashlib.new(hash_name, b"tree %d\0%s" % (len(body), body)).hexdigest()
        if folder:
            add(folder, b"40000", oid)
    return oid


class CheckpointDraft(NamedTuple):
    """A checkpoint that is ready to be written."""

    ref: str
    parents: list[str]  # the first is where the ref is now
    message: str
    blobs: Mapping[str, str]  # by path
    files: Files
    unstored: Mapping[str, Entry]  # those that git may not have yet


def by_plan(checkpoints: Iterable[Checkpoint]) -> dict[str, list[Checkpoint]]:
    grouped: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        grouped.setdefault(checkpoint.plan, []).append(checkpoint)
    return grouped


class Kept:
    """A plan, and what the local checkpoints keep of it. `local` has this repository's checkpoints, `by_plan`."""

    def __init__(self, repo: Repo, place: Place, local: Mapping[str, list[Checkpoint]]) -> None:
        self._repo = repo
        self._folder = place.folder
        self._namesakes = local.get(place.name, [])
        self.ref = checkpoint_refs.ref_for(place)
        self.own = next((checkpoint for checkpoint in self._namesakes if checkpoint.ref == self.ref), None)

    @cached_property
    def checkpointed(self) -> Baseline | None:
        """The plan's own checkpoint as a baseline, or else that of the plan which was in its folder before."""
        candidates = [self.own] if self.own else self._namesakes
        for checkpoint in candidates:
            place = checkpoint_refs.open_checkpoint(self._repo, checkpoint)
            if place and (self.own or (place.folder == self._folder and place.has_records)):
                return Baseline(place, accepted=checkpoint.accepted if self.own else {})
        return None

    def baselines(self) -> list[Baseline]:
        """What the plan has to extend: its checkpoint, or with none HEAD's version, if the plan was tracked."""
        if self.checkpointed:
            return [self.checkpointed]
        if self.own:
            return []
        committed = Place(self._repo.tree(self._repo.head), self._folder)
        return [Baseline(committed)] if committed.has_records else []

    def holds_all_of(self, replay: Replay) -> bool:
        """Whether each file that an audit would read is, byte for byte, in the checkpoint, and nothing else is."""
        if self.own is None:
            return False
        checkpoint_refs.check_format(self.own.ref, self.own.message)
        saved_at = self.own.message.partition("\n")[0].rpartition(" at seq ")[2]
        if saved_at.isdigit() and saved_at != str(replay.seq):
            return False
        by_path, disk = contents(replay), replay.place.files
        if any(item.link or item.entry.kind != FILE for item in by_path.values()):
            return False
        return self._is_saved({path: disk.content_id(item.entry) for path, item in by_path.items()})

    def _is_saved(self, blobs: Mapping[str, str]) -> bool:
        return self.own is not None and self.own.tree == tree_id(self._repo.hash_name, blobs)

    def draft(self, assessed: Assessment, adopt: bool = False, with_head: bool = False) -> CheckpointDraft | None:
        """The plan's next checkpoint. None if the last one has it all, and with `with_head` the parent's HEAD too.

        With `adopt`, the draft records that the plan's new errors were adopted.
        """
        replay, disk = assessed.replay, assessed.place.files
        if replay.skipped or not assessed.place.has_records:
            return None
        files = files_of(contents(replay))
        base = self.checkpointed if self.own else None
        blobs = {path: disk.content_id(entry) for path, entry in files.items()}
        stored = self._repo.files_in(self.own.tree) if self.own and base else {}
        if base and base.place.folder == self._folder:
            blobs = _carried(stored, replay) | blobs
        adopted = assessed.graded.errors if adopt else []
        is_parents = writers([replay]) and not self._repo.branch.startswith("refs/heads/dwp/PLAN_")
        head = f"Head: {self._repo.head.id}" if is_parents and self._repo.head else ""
        if self._is_saved(blobs) and self.own and not adopted and (head in self.own.message or not with_head):
            return None
        lines = [f"{'Adopt' if adopted else 'Checkpoint'} {ascii(assessed.place.name)[1:-1]} at seq {replay.seq}", ""]
        for finding in graded(assessed.audit.findings, replay.policy):
            lines.append(f"Accepted: {finding.fingerprint} {finding.severity} {finding.rule} seq {finding.seq or '-'}")
        lines += [f"Adopted: {finding.fingerprint} {finding.rule}" for finding in adopted]
        if adopted:
            lines.append(f"Adopted-By: {identity(self._repo)}")
        if head:
            lines.append(head)
        unstored = {path: entry for path, entry in files.items() if stored.get(path) != blobs[path]}
        return CheckpointDraft(self.ref, [self.own.commit] if self.own else [], "\n".join(lines), blobs, disk, unstored)


def _carried(stored: Mapping[str, str], replay: Replay) -> dict[str, str]:
    """The stored files outside the plan's folder that it still cites, to go into the next checkpoint.

    A cited source file may have moved on since. The checkpoint keeps it as it was.
    """
    outside = {path: blob for path, blob in stored.items() if not is_inside(path, replay.place.folder)}
    allowed = may_hold(replay) if outside else set()
    return {path: blob for path, blob in outside.items() if path in allowed}
