"""Bringing a plan back from a checkpoint."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.recover.aside import Aside, dropped, lines_of
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import approval, journal, layout
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, FOLDER, Entry, Files, Place, is_inside, lookup, read, walk
from delegation_audit.journal.records.globs import Globs
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.checkpoints import checkpoint_refs, share, sync
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.keep import BESIDE_CORE, contents, files_of, is_gits
from delegation_audit.store.checkpoints.sync import Sync
from delegation_audit.store.checkpoints.write import MADE_HERE, is_read_only
from delegation_audit.store.disk import Disk
from delegation_audit.store.plans import lock
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.find import afresh, path_of, read_checkout
from delegation_audit.store.plans.folders import dwp_dir, patterns_in
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import NAMESPACE, move_refs
from delegation_audit.system.git.repo import Repo

# The writer would answer from its cache for a gate run that the journal no longer has.
_FOLLOWS_JOURNAL = (layout.GATES, layout.GATE_CACHE)


class Restored(NamedTuple):
    """What `restore` brought back, and what it set aside or left out."""

    ref: str
    place: Place
    seq: int
    ts: str | None
    written: int
    aside: Aside
    dropped: list[Json]
    withheld: list[str]  # missing files outside the plan, which this clone did not itself checkpoint


def restore_plan(repo: Repo, plan: str, remote: str | None) -> tuple[Restored, Sync]:
    """Restores a plan under the policy on disk, and also returns how it then stands to the published version."""
    auditor = Context(repo, choice.on_disk(repo.top)).auditor
    restored = restore(repo, auditor, plan, remote)
    (standing,) = sync.of_plans(repo, auditor, [afresh(restored.place)]).values()
    return restored, standing


def restore(repo: Repo, auditor: Auditor, wanted: str, remote: str | None = None) -> Restored:
    """Writes a plan's files from its checkpoint, or from the one that `remote` has.

    Nothing is deleted, and each file is replaced whole, so running it again finishes a restore that was cut off.
    """
    here = read_checkout(repo, auditor.policy).places
    checkpoint = choose(repo, wanted, here, share.fetch(repo, remote) if remote else None)
    source = checkpoint_refs.open_checkpoint(repo, checkpoint)
    if source is None:
        raise CannotCheck(f"{checkpoint.ref} does not hold the plan that it names")
    assessed = auditor.assess(source)
    top, folder = _destination(repo, auditor.policy, source, here)
    files = files_of(contents(assessed.replay))
    aside = Aside(repo, top, source.name, source.root).resume()
    aside.make_folder(folder)
    with lock.locked(os.path.join(top, folder)):
        place = Place(Disk(top, repo.hash_name), folder)
        old_lines = [*aside.journal_lines(folder), *lines_of(place)]
        due, extra = _differences(place, source, files)
        if approval_files(place):
            extra += _orphaned_signatures(auditor.replay(place), assessed.replay)
        missing = [path for path in files if not is_inside(path, source.folder) and _has_room(repo, place, path)]
        for path in _stored_here(repo, checkpoint, {path: files[path] for path in missing}):
            due[path] = files[path]
        new = {path: source.files.chunks(entry) for path, entry in due.items()}
        aside.change(new, f"{top}/{folder}/{layout.LOCK}", removing=extra)
        # With no ref of its own, a plan goes by the fetched checkpoint until one can be written.
        if remote or not (assessed.graded.errors or is_read_only(repo)):
            follow(repo, aside, checkpoint, sound=not assessed.graded.errors)
    lines = lines_of(source)
    ts = next(filter(None, map(journal.as_event, reversed(lines))), {}).get("ts")
    withheld = [path for path in missing if path not in due]
    return Restored(
        checkpoint.ref, place, assessed.replay.seq, ts, len(due), aside, dropped(old_lines, lines), withheld
    )


def _differences(place: Place, source: Place, files: dict[str, Entry]) -> tuple[dict[str, Entry], list[str]]:
    """The plan's files that have to be written, and the records that have to go because the checkpoint lacks them."""
    inside = {path.removeprefix(source.folder + "/"): files[path] for path in files if is_inside(path, source.folder)}
    own = {inner: entry for inner, entry in inside.items() if layout.LOCK not in inner.lower().split("/")}
    due = {inner: entry for inner, entry in own.items() if not _is_on_disk(place, inner, entry)}
    on_disk = (
        path.removeprefix(place.folder + "/") for path, entry in walk(place.files, place.folder) if entry.kind != FOLDER
    )
    extra = [inner for inner in on_disk if inner not in own]
    journal_moves = any(layout.is_core(inner.partition("/")[0]) for inner in (*due, *extra))

    def has_to_go(name: str) -> bool:
        return layout.is_core(name) or name in BESIDE_CORE or (journal_moves and name in _FOLLOWS_JOURNAL)

    going = [f"{place.folder}/{inner}" for inner in extra if has_to_go(inner.partition("/")[0])]
    return {f"{place.folder}/{inner}": entry for inner, entry in due.items()}, going


def _orphaned_signatures(ours: Replay, restored: Replay) -> list[str]:
    """The paths of the signatures that go, because the revision that they are about is set aside. All others stay."""
    going, kept = ours.chain.by_id.keys() - restored.chain.by_id.keys(), approval_files(restored.place)
    if not going:
        return []
    place = ours.place
    orphaned = []
    for name, entry in approval_files(place).items():
        with suppress(ValueError):
            data = read(place.files, entry, approval.LARGEST) if entry.kind == FILE and name not in kept else b""
            if approval.parse_approval(data).contract_id in going:
                orphaned.append(f"{place.folder}/{layout.APPROVALS}/{name}")
    return orphaned


def _is_on_disk(place: Place, inner: str, entry: Entry) -> bool:
    target = place.follow(f"{place.folder}/{inner}")
    if target is None or target.entry.kind != FILE or (target.link and layout.is_core(inner.partition("/")[0])):
        return False
    return place.files.content_id(target.entry) == entry.key


def _has_room(repo: Repo, place: Place, path: str) -> bool:
    """Whether a cited file outside the plan may be written back.

    Such files are the project's own, so nothing may be at the path, and only folders on the way to it.
    """
    in_git_dir = is_inside(f"{place.files.location}/{path}", repo.common_dir)
    return not in_git_dir and not lookup(place.files, path) and _has_only_folders(place.files, path.rpartition("/")[0])


def _has_only_folders(files: Files, folder: str) -> bool:
    parts = folder.split("/")
    on_the_way = (lookup(files, "/".join(parts[:count])) for count in range(1, len(parts) + 1))
    return all(entry is None or entry.kind == FOLDER for entry in on_the_way)


def _stored_here(repo: Repo, checkpoint: Checkpoint, files: dict[str, Entry]) -> Iterator[str]:
    """The paths of the files that this clone itself read from its disk into a checkpoint.

    The reflog says which commits the clone made, and no push writes to it.
    """
    ref = checkpoint_refs.LOCAL + checkpoint.tail
    if not files or not repo.resolve(ref):
        return
    log = repo.text("log", "--walk-reflogs", "--no-show-signature", "--no-patch", "--format=%H %gs", ref, "--")
    for line in log.split("\n"):
        commit, _, reason = line.partition(" ")
        if reason.startswith(MADE_HERE):
            tree = repo.tree(commit)
            before = repo.tree(next(iter(repo.objects.header(commit, "parent")), None))
            yield from (path for path, entry in files.items() if lookup(tree, path) == entry != lookup(before, path))


def choose(
    repo: Repo, wanted: str, here: list[Place], among: list[Checkpoint] | None = None, among_is: str = "on that remote"
) -> Checkpoint:
    """The checkpoint that `wanted` names, which may be a plan's name or folder, `<name>/<id>` or a whole ref.

    Among namesakes, a plan on disk comes first and then a local checkpoint. Of one plan's copies, the furthest wins.
    """
    known = checkpoint_refs.list_checkpoints(repo, NAMESPACE) if among is None else among
    matches = [
        checkpoint
        for checkpoint in known
        if wanted in (checkpoint.ref, checkpoint.tail, f"{checkpoint.plan}/{checkpoint.short_id}")
    ]
    if not matches:
        name = os.path.basename(wanted.rstrip("/"))
        matches = [checkpoint for checkpoint in known if checkpoint.plan == name]
    if not matches:
        where = "; `delegation-audit fetch` gets the published ones" if among is None else f" {among_is}"
        raise CannotCheck(f"there is no checkpoint of {wanted}{where}")
    on_disk = {plan_id(place)[:12] for place in here if place.name == matches[0].plan and place.has_records}
    ids = {checkpoint.short_id for checkpoint in matches}
    local_ids = {checkpoint.short_id for checkpoint in matches if checkpoint.ref.startswith(checkpoint_refs.LOCAL)}
    if ids & on_disk:
        ids &= on_disk
    elif local_ids:
        ids = local_ids
    if len(ids) > 1:
        choices = " or ".join(f"{matches[0].plan}/{short_id}" for short_id in sorted(ids))
        raise CannotCheck(f"several plans have that name: give {choices}")
    best, *others = [checkpoint for checkpoint in matches if checkpoint.short_id in ids]
    for other in others:
        if other.commit != best.commit and repo.reaches([other.commit], best.commit):
            best = other
    return best


def _destination(repo: Repo, policy: Policy, source: Place, here: list[Place]) -> tuple[str, str]:
    """The top and the folder to restore into: where the plan is now, or else where it was, if plans may lie there."""
    namesakes = [place for place in here if place.name == source.name]
    if same := [place for place in namesakes if place.folder == source.folder or plan_id(place) == plan_id(source)]:
        return path_of(same[0]).removesuffix("/" + same[0].folder), same[0].folder
    top, named = repo.top, dwp_dir()
    if named and not is_inside(named, top) and source.folder == f"{os.path.basename(named)}/plans/{source.name}":
        return os.path.dirname(named), source.folder
    if is_gits(source.folder) or is_inside(f"{top}/{source.folder}", repo.common_dir):
        raise CannotCheck(f"the checkpoint puts the plan in {source.folder}, which is git's own")
    if not Globs(patterns_in(top, policy.plans)).matches(source.folder):
        raise CannotCheck(f"the checkpoint puts the plan in {source.folder}, which the policy's `plans` do not match")
    if not _has_only_folders(Disk(top), source.root):
        raise CannotCheck(f"the checkpoint puts the plan in {source.folder}, and a file or a link is in the way")
    return top, source.folder


def follow(repo: Repo, aside: Aside, checkpoint: Checkpoint, sound: bool = True) -> None:
    """Makes a fetched checkpoint the plan's own, so that the next one can be published after it.

    A checkpoint that is not `sound` would be a baseline that accepts its faults, so the plan is left with none.
    """
    ours = next(iter(checkpoint_refs.list_checkpoints(repo, checkpoint_refs.LOCAL + checkpoint.tail)), None)
    if ours and ours.commit == checkpoint.commit:
        return
    if ours and not repo.reaches([checkpoint.commit], ours.commit):
        aside.keep_history(repo, ours)
    elif not sound:
        return
    move = checkpoint_refs.LOCAL + checkpoint.tail, checkpoint.commit if sound else None, ours and ours.commit
    move_refs(repo, [move], f"Restore from {checkpoint.ref}")
