"""The audit after a call and before a stop. It reports new errors, and checkpoints each sound ignored plan."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from delegation_audit.actions.check import ignored
from delegation_audit.guard import stat_cache, stat_cache_builder, wording
from delegation_audit.guard.call import STOP, Call
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.context import CheckoutContext, folder_of, open_checkout
from delegation_audit.guard.replies import Decision
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import journal
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules import history
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.keep import Kept, by_plan
from delegation_audit.store.plans.auditor import AuditOptions, Baseline
from delegation_audit.store.plans.consistent_read import live_owner
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git.worktrees import note_checkout
from delegation_audit.system.writing import write_whole

_MOST_SESSIONS = 32
Local = dict[str, list[Checkpoint]]  # the checkpoints of this clone, by the name of their plan


def decide(top: str, call: Call, folders: list[str], cache: stat_cache.StatCache | None) -> Decision | None:
    """Audits the checkout at `top`, and renews its stat cache. None if there is no error to report."""
    began, stopping = time.time_ns(), call.moment == STOP
    with open_checkout(top) as context:
        scope = stat_cache_builder.scope_of(context, folders)
        stamps = stat_cache.take_stamps(scope, began)
        locked = _locked_plans(context)
        outcome, replays = _audit(context, cache)
        locked |= _locked_plans(context)
        errors = [finding for finding in outcome.findings if finding.severity == ERROR]
        # What a writer is in the middle of may be no fault. The audit after the writer's own call will tell.
        due = [error for error in errors if stopping or error.plan not in locked]
        if due == errors and not (locked and outcome.notes):
            renewed = stat_cache_builder.build(context, scope, stamps, replays, began)
            if errors:
                renewed = renewed._replace(told=[*_already_told(cache, stamps), call.session])
            _save(context, renewed)
    if not due:
        return None
    return wording.faults(due, stopping, context.policy.enforce, _comes_from_delegate(call, top))


def _already_told(cache: stat_cache.StatCache | None, stamps: stat_cache.Stamps) -> list[str]:
    """The sessions that already know of the errors. There are none once a file has changed."""
    if cache and cache.told and stamps.items() <= cache.stamps.items():
        return cache.told[-_MOST_SESSIONS:]
    return []


def _locked_plans(context: CheckoutContext) -> set[str]:
    return {place.name for place in context.checkout.places if live_owner(folder_of(place))}


def _audit(context: CheckoutContext, cache: stat_cache.StatCache | None) -> tuple[Outcome, list[Replay]]:
    """Audits the plans on disk.

    As at a commit, a delegate does not answer for its parent's plans, nor for its copies of them.
    """
    repo, worktrees, checkout = context
    if worktrees.delegates_here:
        return Outcome(context.policy), []
    if checkout.untracked:
        note_checkout(repo)
    local = by_plan(checkpoint_refs.list_checkpoints(repo))
    notes: list[str] = []
    tracked = []
    for place in checkout.tracked:
        baselines = _baselines(context, place, local)
        if place.has_records and (baselines or journal.size(place)):
            tracked.append(ignored.assess_on_disk(worktrees.auditor, place, baselines, AuditOptions(), notes))
    # A draft is not checkpointed, since its contract may still change.
    begun = [place for place in checkout.untracked if place.name in local or journal.size(place)]
    outcome, replays, _ = ignored.check_and_checkpoint(repo, worktrees, begun, tracked)
    outcome.notes += notes
    outcome.add([*checkout.odd, *_removed(context), *_vanished(context, local, cache)])
    return outcome, replays + [assessed.replay for assessed in tracked]


def _baselines(context: CheckoutContext, place: Place, local: Local) -> list[Baseline]:
    """What a tracked plan is compared with: HEAD's copy or, until it is first committed, its checkpoints."""
    committed = Place(context.repo.tree(context.repo.head), place.folder)
    if committed.has_records:
        return [Baseline(committed)] if journal.size(committed) else []
    return Kept(context.repo, place, local).baselines()


def _removed(context: CheckoutContext) -> Iterator[Finding]:
    """Findings for the tracked plans that are gone from the disk."""
    repo, worktrees, checkout = context
    here = {place.name for place in checkout.places if place.has_records}
    for folder in sorted(checkout.in_index - checkout.sparse):
        committed = Place(repo.tree(repo.head), folder)
        if committed.name not in here and committed.has_records:
            replay = worktrees.auditor.replay(committed)
            if not replay.skipped:
                yield history.removed(replay)


def _vanished(context: CheckoutContext, local: Local, cache: stat_cache.StatCache | None) -> Iterator[Finding]:
    """Errors for the ignored plans that went since the last audit.

    To the commit hook a missing plan is only a warning, as it may be long gone.
    """
    if cache is None:
        return
    for finding in ignored.gone_from_disk(context.worktrees, context.checkout, local):
        was_on_disk = any(f"/{finding.plan}/" in path and stamp for path, stamp in cache.stamps.items())
        if was_on_disk and not all(_is_in_git(context, checkpoint) for checkpoint in local[finding.plan or ""]):
            hint = f"run `delegation-audit restore {finding.plan}`. If it was meant to go, ask a person"
            yield finding._replace(severity=ERROR, hint=hint)


def _is_in_git(context: CheckoutContext, checkpoint: Checkpoint) -> bool:
    """Whether a branch or a stash holds all that the checkpoint does.

    A plan is checkpointed until it is first committed. After that, a switch or a stash may take it off the disk.
    """
    repo, saved = context.repo, checkpoint_refs.open_checkpoint(context.repo, checkpoint)
    if saved is None:
        return False
    tips = {*repo.refs("refs/heads/", "refs/stash").values(), repo.resolve("refs/stash^3")}
    copies = (Place(repo.tree(tip), saved.folder) for tip in tips if tip)
    return any(copy.has_records and not context.worktrees.auditor.losses(saved, copy) for copy in copies)


def _save(context: CheckoutContext, cache: stat_cache.StatCache) -> None:
    repo = context.repo
    with suppress(OSError):
        write_whole(os.path.join(repo.git_dir, stat_cache.FILE), [stat_cache.pack(repo.top, cache)], repo.git_dir)


def _comes_from_delegate(call: Call, top: str) -> bool:
    """Whether the call comes from a delegate's worktree, and only names this checkout."""
    own = top_of(call.session_folder)
    if own is None or own == top:
        return False
    with open_checkout(own) as context:
        return bool(context.worktrees.delegates_here)
