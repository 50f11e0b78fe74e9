"""Whether a call that has not yet run is denied."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from delegation_audit.actions.ownership import staged
from delegation_audit.guard import delegates, persons_keys, protected, wording
from delegation_audit.guard.call import Call, Denial, Effect, Forbidden, Signing, Write, is_within
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.options import UNKNOWN
from delegation_audit.guard.protected import Kind
from delegation_audit.guard.replies import Verdict
from delegation_audit.guard.scene import Scene, folder_of, not_ignored, scene_at
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules.commits import writers
from delegation_audit.store.plans.outcome import Outcome

_UNWRITTEN = "100644 unwritten"  # the mode and object of a change that is yet to be made
_KEEP_PLANS = "Name the folders to clean, or add `-e .dwp` to `git clean -x`."


def judge(top: str, call: Call, effects: list[Effect]) -> Verdict | None:
    with scene_at(top) as scene:
        denial = next(_denials(scene, call, effects), None) if scene.is_guarded else None
        return wording.denied(denial, scene.policy.enforce) if denial else None


def _denials(scene: Scene, call: Call, effects: list[Effect]) -> Iterator[Denial]:
    repo = scene.repo
    for effect in effects:
        if isinstance(effect, Forbidden) and top_of(effect.folder) == repo.top:
            yield effect.denial
    writes = [effect for effect in effects if isinstance(effect, Write)]
    if writes:
        yield from _of_protected_paths(scene, call, writes)
    if top_of(call.session_folder) == repo.top:
        yield from delegates.denials(scene, effects)
    signings = [effect for effect in effects if isinstance(effect, Signing) and top_of(effect.folder) == repo.top]
    yield from persons_keys.denials(repo, scene.policy, signings)
    if call.paths:
        yield from _owned(scene, writes)


def _of_protected_paths(scene: Scene, call: Call, writes: list[Write]) -> Iterator[Denial]:
    """Only a plan that a write touches is replayed."""
    checkout, worktrees = scene.checkout, scene.worktrees
    own = protected.of_repository(scene.repo, os.path.realpath(call.session_folder))
    places = checkout.places + worktrees.places_elsewhere if worktrees.is_linked else checkout.places
    folders = {place: folder_of(place) for place in places}
    records_of = cache(lambda place: protected.of_plan(worktrees.auditor.replay(place)))
    for write in writes:
        guarded: dict[str, Kind] = {}
        near = [
            place
            for place in (checkout.untracked if write.only_ignored else places)
            if protected.reaches(write, folders[place]) and not _spares(write, place)
        ]
        for place in near:
            guarded |= records_of(place)
        if protected.is_journal(os.path.basename(write.path)):
            is_plan = scene.policy.globs.matches(_relative(scene, write.folder) or "")
            if is_plan or any(write.folder == folders[place] for place in near):
                guarded[write.path] = protected.JOURNAL
        if not write.only_ignored:
            guarded |= own
        for path, kind in guarded.items():
            if protected.reaches(write, path):
                yield _denial(scene, write, path, kind)


def _spares(write: Write, place: Place) -> bool:
    """Generously: by a pattern's first name, at any depth."""
    names = [pattern.strip("/").partition("/")[0].replace(UNKNOWN, "*") for pattern in write.spared]
    return any(fnmatchcase(part, name) for name in names for part in place.folder.split("/"))


def _denial(scene: Scene, write: Write, path: str, kind: Kind) -> Denial:
    if write.path != path and is_within(path, write.path):
        instead = _KEEP_PLANS if write.only_ignored else "Leave that where it is, or ask a person."
        return Denial(f"it would remove {kind.name}, {wording.quoted(_relative(scene, path) or path)}", instead)
    shown = wording.quoted(_relative(scene, write.path) or write.path)
    return Denial(f"it would change {kind.name}, {shown}", kind.instead)


def _relative(scene: Scene, path: str) -> str | None:
    return os.path.relpath(path, scene.repo.top) if is_within(path, scene.repo.top) else None


def _owned(scene: Scene, writes: list[Write]) -> Iterator[Denial]:
    """The commit hook's own checks, on a commit of just these paths."""
    repo, worktrees, outcome = scene.repo, scene.worktrees, Outcome(scene.policy)
    live = [] if worktrees.delegates_here else worktrees.live(scene.replays())
    if not worktrees.delegates_here and not writers(live):
        return
    changes = dict.fromkeys(_committable(scene, writes), _UNWRITTEN)
    making = staged.Making(repo, repo.tree(repo.head), changes, repo.merge_heads())
    if worktrees.delegates_here:
        outcome.add(finding for finding in staged.check_delegate(worktrees, making) if finding.path in changes)
    else:
        outcome.add(staged.check_trespass(worktrees, making, live))
    yield from (wording.as_denial(found) for found in outcome.findings if found.severity == ERROR)


def _committable(scene: Scene, writes: list[Write]) -> list[str]:
    """Not what git ignores, nor a conflict, which has to be resolved by whoever met it."""
    repo = scene.repo
    inside = (_relative(scene, write.path) for write in writes if top_of(write.folder) == repo.top)
    conflicts = {row.partition("\t")[2] for row in repo.fields("ls-files", "-z", "--unmerged")}
    return not_ignored(repo, [path for path in inside if path and path not in conflicts])
