"""The look after a call, and before a stop: what is new is judged, and a sound ignored plan is checkpointed."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from delegation_audit.actions.check import ignored
from delegation_audit.guard import watch, watching, wording
from delegation_audit.guard.call import STOP, Call
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.replies import Verdict
from delegation_audit.guard.scene import Scene, folder_of, scene_at
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import journal
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules import history
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.keep import Kept, by_plan
from delegation_audit.store.plans.auditor import Baseline, How
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git.worktrees import note_checkout
from delegation_audit.system.lock import live_owner
from delegation_audit.system.writing import write_whole

_MOST_SESSIONS = 32
Local = dict[str, list[Checkpoint]]


def look(top: str, call: Call, folders: list[str], seen: watch.Watch | None) -> Verdict | None:
    began, stopping = time.time_ns(), call.moment == STOP
    with scene_at(top) as scene:
        scope = watching.scope_of(scene, folders)
        stamps, busy = watch.take_stamps(scope, began), _busy(scene)
        outcome, replays = _judge(scene, seen)
        busy |= _busy(scene)
        errors = [found for found in outcome.findings if found.severity == ERROR]
        # What a writer is in the middle of may be no fault. The look after the writer's own call will tell.
        due = [found for found in errors if stopping or found.plan not in busy]
        if due == errors and not (busy and outcome.notes):
            earlier = seen.told or [] if seen and stamps.items() <= seen.stamps.items() else []
            told = [*earlier[-_MOST_SESSIONS:], call.session] if errors else None
            _save(scene, watching.completed(scene, scope, stamps, replays, began)._replace(told=told))
    return wording.faults(due, stopping, scene.policy.enforce, _is_delegates(call, top)) if due else None


def _busy(scene: Scene) -> set[str]:
    return {place.name for place in scene.checkout.places if live_owner(folder_of(place))}


def _judge(scene: Scene, seen: watch.Watch | None) -> tuple[Outcome, list[Replay]]:
    """As at a commit, a delegate does not answer for its parent's plans, nor for its copies of them."""
    repo, worktrees, checkout = scene
    if worktrees.delegates_here:
        return Outcome(scene.policy), []
    if checkout.untracked:
        note_checkout(repo)
    local, notes = by_plan(checkpoint_refs.list_checkpoints(repo)), list[str]()
    based = ((place, _baselines(scene, place, local)) for place in checkout.tracked)
    tracked = [
        ignored.judge_on_disk(worktrees.auditor, place, baselines, How(), notes)
        for place, baselines in based
        if place.has_records and (baselines or journal.size(place))
    ]
    # A draft is not checkpointed, since its contract may still change.
    begun = [place for place in checkout.untracked if place.name in local or journal.size(place)]
    outcome, replays, _ = ignored.check_and_checkpoint(repo, worktrees, begun, tracked)
    outcome.notes += notes
    outcome.add([*checkout.odd, *_removed(scene), *_vanished(scene, local, seen)])
    return outcome, replays + [judged.replay for judged in tracked]


def _baselines(scene: Scene, place: Place, local: Local) -> list[Baseline]:
    committed = Place(scene.repo.tree(scene.repo.head), place.folder)
    if committed.has_records:
        return [Baseline(committed)] if journal.size(committed) else []
    return Kept(scene.repo, place, local).baselines()


def _removed(scene: Scene) -> Iterator[Finding]:
    """Tracked plans that are gone from the disk."""
    repo, worktrees, checkout = scene
    here = {place.name for place in checkout.places if place.has_records}
    for old in (Place(repo.tree(repo.head), folder) for folder in sorted(checkout.in_index - checkout.sparse)):
        if old.name not in here and old.has_records and not (last := worktrees.auditor.replay(old)).skipped:
            yield history.removed(last)


def _vanished(scene: Scene, local: Local, seen: watch.Watch | None) -> Iterator[Finding]:
    """An ignored plan that went since the last look. To the commit hook that is a warning, as it may be long gone."""
    for found in ignored.gone_from_disk(scene.worktrees, scene.checkout, local):
        if seen and any(f"/{found.plan}/" in path and stamp for path, stamp in seen.stamps.items()):
            hint = f"run `delegation-audit restore {found.plan}`. If it was meant to go, ask a person"
            if not all(_is_in_git(scene, checkpoint) for checkpoint in local[found.plan or ""]):
                yield found._replace(severity=ERROR, hint=hint)


def _is_in_git(scene: Scene, checkpoint: Checkpoint) -> bool:
    """A plan is checkpointed until it is first committed. After that, a switch or a stash may take it off the disk."""
    repo, saved = scene.repo, checkpoint_refs.open_checkpoint(scene.repo, checkpoint)
    if saved is None:
        return False
    tips = {*repo.refs("refs/heads/", "refs/stash").values(), repo.resolve("refs/stash^3")}
    copies = (Place(repo.tree(tip), saved.folder) for tip in tips if tip)
    return any(copy.has_records and not scene.worktrees.auditor.losses(saved, copy) for copy in copies)


def _save(scene: Scene, seen: watch.Watch) -> None:
    repo = scene.repo
    with suppress(OSError):
        write_whole(os.path.join(repo.git_dir, watch.FILE), [watch.pack(repo.top, seen)], repo.git_dir)


def _is_delegates(call: Call, top: str) -> bool:
    """Whether the call comes from a delegate's worktree, and only names this checkout."""
    own = top_of(call.session_folder)
    if own is None or own == top:
        return False
    with scene_at(own) as scene:
        return bool(scene.worktrees.delegates_here)
