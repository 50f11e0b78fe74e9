"""Bringing a plan back from a checkpoint."""

import os
import shutil
import tempfile
import time
from typing import NamedTuple

from delegation_audit.audit.baselines import has_records
from delegation_audit.audit.checkout import path_of, read_checkout
from delegation_audit.audit.session import Session
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints, worktrees
from delegation_audit.git.checkpoints import Checkpoint, Moved
from delegation_audit.host import lock
from delegation_audit.host.disk import Disk
from delegation_audit.records import journal, layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FILE, Entry, Place, is_inside, walk
from delegation_audit.records.globs import Globs
from delegation_audit.rules import replay
from delegation_audit.rules.finding import ERROR
from delegation_audit.rules.verdict import sift

# The cache goes too: the writer would answer from it for a gate run that the journal no longer has.
_FOLLOWS_JOURNAL = (layout.SNAPSHOT, layout.SEAL, layout.PENDING_SEAL, layout.GATES, "evidence.jsonl")


class Restored(NamedTuple):
    ref: str
    path: str
    seq: int
    ts: str | None
    written: int
    set_aside: str | None


def restore(session: Session, wanted: str) -> Restored:
    """Nothing is deleted, and each file is replaced whole, so running it again finishes a restore that was cut off."""
    here = read_checkout(session).places
    checkpoint = _choose(session, wanted, here)
    source = checkpoints.open_checkpoint(session.objects, checkpoint)
    if source is None:
        raise CannotCheck(f"{checkpoint.ref} does not hold the plan that it names")
    top, folder = _destination(session, source, here)
    plan = os.path.join(top, folder)
    aside = _Aside(session, top, source.name)
    aside.make_folder(folder)
    files = {path: entry for path, entry in walk(source.files, "") if entry.kind == FILE}
    own = {folder + path.removeprefix(source.folder): files[path] for path in files if is_inside(path, source.folder)}
    own = {path: entry for path, entry in own.items() if not {".git", layout.LOCK} & set(path.lower().split("/"))}
    with lock.locked(plan):
        place = Place(Disk(top, session.repo.hash_name), folder)
        due = {path: entry for path, entry in own.items() if not _is_on_disk(place, path, entry)}
        extra = [path for path, _ in walk(place.files, folder) if path not in own]
        journal_moves = any(layout.is_core(_first_name(path, folder)) for path in (*due, *extra))
        for path in extra:
            name = _first_name(path, folder)
            if layout.is_core(name) or name in _FOLLOWS_JOURNAL[: None if journal_moves else 3]:
                aside.move(path)
        # Other cited files are the project's own. Only one that is missing comes back, and never from someone else.
        if checkpoint.ref.startswith(checkpoints.LOCAL):
            outside = (path for path in files if not is_inside(path, source.folder))
            due |= {path: files[path] for path in outside if place.follow(path) is None}
        for path, entry in due.items():
            aside.make_folder(path.rpartition("/")[0])
            aside.copy(path)
            lock.write_whole(f"{top}/{path}", source.files.chunks(entry), f"{plan}/{layout.LOCK}")
    audit = replay.audit(source, session.context)
    if all(found.severity != ERROR for found in sift(audit.findings, session.policy).new):
        _follow(session, checkpoint)
    last = next(filter(None, map(journal.as_event, reversed(list(journal.lines(source))))), {})
    seq = audit.state.seq if audit.state else 0
    return Restored(checkpoint.ref, plan, seq, last.get("ts"), len(due), aside.folder)


def _first_name(path: str, folder: str) -> str:
    return path.removeprefix(folder + "/").partition("/")[0]


def _is_on_disk(place: Place, path: str, entry: Entry) -> bool:
    found = place.follow(path)
    is_record = layout.is_core(_first_name(path, place.folder))
    if found is None or found.entry.kind != FILE or (found.linked and is_record):
        return False
    return place.files.content_id(found.entry) == entry.key


def _choose(session: Session, wanted: str, here: list[Place]) -> Checkpoint:
    """PLAN is a name, a folder, `<name>/<id>` or a whole ref."""
    known = checkpoints.list_checkpoints(session.repo, checkpoints.NAMESPACE)
    name = os.path.basename(wanted.rstrip("/"))
    found = [one for one in known if wanted in (one.ref, f"{one.plan}/{one.short_id}")]
    found = found or [one for one in known if one.plan == name]
    if not found:
        raise CannotCheck(f"there is no checkpoint of {wanted}; `delegation-audit fetch` gets the published ones")
    local = [one for one in found if one.ref.startswith(checkpoints.LOCAL)]
    on_disk = {plan_id(place)[:12] for place in here if place.name == found[0].plan and has_records(place)}
    ids = {one.short_id for one in found}
    ids = ids & on_disk or {one.short_id for one in local} or ids
    if len(ids) > 1:
        choices = " or ".join(f"{found[0].plan}/{short_id}" for short_id in sorted(ids))
        raise CannotCheck(f"several plans have that name: restore {choices}")
    best, *others = [one for one in found if one.short_id in ids]
    for other in others:
        if _follows(session, other, best):
            best = other
    return best


def _follows(session: Session, new: Checkpoint, old: Checkpoint) -> bool:
    return new.commit != old.commit and not session.repo.commits([old.commit, f"^{new.commit}"], "-1")


def _destination(session: Session, source: Place, here: list[Place]) -> tuple[str, str]:
    """Where the plan is now; else where it was, if that is a place for plans."""
    namesakes = [place for place in here if place.name == source.name]
    same = [place for place in namesakes if place.folder == source.folder or plan_id(place) == plan_id(source)]
    if same:
        return path_of(same[0]).removesuffix("/" + same[0].folder), same[0].folder
    top, named = session.repo.top, worktrees.dwp_dir()
    if named and not is_inside(named, top) and source.folder == f"{os.path.basename(named)}/plans/{source.name}":
        return os.path.dirname(named), source.folder
    is_for_plans = Globs(worktrees.patterns_in(top, session.policy.plans)).matches(source.folder)
    if not is_for_plans or ".git" in source.folder.lower().split("/"):
        raise CannotCheck(f"the checkpoint puts the plan in {source.folder}, which the policy's `plans` do not match")
    return top, source.folder


def _follow(session: Session, checkpoint: Checkpoint) -> None:
    """Makes a fetched checkpoint the plan's own, so that the next one can be published after it."""
    ref = checkpoints.ref_for(checkpoint.plan, checkpoint.short_id)
    old = session.repo.resolve(ref)
    if old != checkpoint.commit:
        try:
            checkpoints.move_ref(session.repo, ref, checkpoint.commit, old, f"Restore from {checkpoint.ref}")
        except Moved:
            raise CannotCheck("the plan was checkpointed during the restore: run it again") from None


class _Aside:
    """Keeps what a restore replaces, in the git directory, where `git clean` does not reach."""

    def __init__(self, session: Session, top: str, plan: str) -> None:
        self.folder: str | None = None
        self._top, self._plan = top, checkpoints.ref_part(plan)
        self._store = f"{session.repo.common_dir}/delegation-audit/set-aside"

    def _target(self, path: str) -> str:
        if self.folder is None:
            os.makedirs(self._store, exist_ok=True)
            prefix = f"{lock.utc(time.time(), '%Y%m%dT%H%M%SZ')}-{self._plan}-"
            self.folder = tempfile.mkdtemp(prefix=prefix, dir=self._store)
        os.makedirs(os.path.dirname(f"{self.folder}/{path}"), exist_ok=True)
        return f"{self.folder}/{path}"

    def move(self, path: str) -> None:
        shutil.move(f"{self._top}/{path}", self._target(path))

    def copy(self, path: str) -> None:
        """A plain file stays where it is until it is replaced."""
        source = f"{self._top}/{path}"
        if os.path.isfile(source) and not os.path.islink(source):
            with open(source, "rb") as file:
                target = self._target(path)
                lock.write_whole(target, iter(lambda: file.read(1 << 20), b""), os.path.dirname(target))
        elif os.path.lexists(source):
            self.move(path)

    def make_folder(self, folder: str) -> None:
        """Nothing is written through a link, other than .dwp itself."""
        path = ""
        for name in filter(None, folder.split("/")):
            path = f"{path}/{name}" if path else name
            full = f"{self._top}/{path}"
            if os.path.lexists(full) and (not os.path.isdir(full) or (os.path.islink(full) and name != ".dwp")):
                self.move(path)
            os.makedirs(full, exist_ok=True)
