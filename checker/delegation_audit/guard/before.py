"""Whether a call that has not yet run is denied."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from delegation_audit.actions.ownership import staged
from delegation_audit.guard import delegates, guarded_paths, persons_keys, wording
from delegation_audit.guard.call import Call, Denial, Effect, Forbidden, Signing, Write, is_within
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.context import CheckoutContext, folder_of, not_ignored, open_checkout
from delegation_audit.guard.guarded_paths import Kind
from delegation_audit.guard.options import UNKNOWN
from delegation_audit.guard.replies import Decision
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules.commits import writers
from delegation_audit.store.plans.outcome import Outcome

_UNWRITTEN = "100644 unwritten"  # the mode and object of a change that is yet to be made
_KEEP_PLANS = "Name the folders to clean, or add `-e .dwp` to `git clean -x`."


def decide(top: str, call: Call, effects: list[Effect]) -> Decision | None:
    """The first reason that the checkout at `top` gives to deny the call, if any."""
    with open_checkout(top) as context:
        denial = next(_denials(context, call, effects), None) if context.is_guarded else None
        return wording.denied(denial, context.policy.enforce) if denial else None


def _denials(context: CheckoutContext, call: Call, effects: list[Effect]) -> Iterator[Denial]:
    repo = context.repo
    for effect in effects:
        if isinstance(effect, Forbidden) and top_of(effect.folder) == repo.top:
            yield effect.denial
    writes = [effect for effect in effects if isinstance(effect, Write)]
    if writes:
        yield from _of_guarded_paths(context, call, writes)
    if top_of(call.session_folder) == repo.top:
        yield from delegates.denials(context, effects)
    signings = [effect for effect in effects if isinstance(effect, Signing) and top_of(effect.folder) == repo.top]
    yield from persons_keys.denials(repo, context.policy, signings)
    if call.paths:
        yield from _of_owned_paths(context, writes)


def _of_guarded_paths(context: CheckoutContext, call: Call, writes: list[Write]) -> Iterator[Denial]:
    """Denies writes to records and settings. Only a plan that a write touches is replayed."""
    checkout, worktrees = context.checkout, context.worktrees
    settings = guarded_paths.of_repository(context.repo, os.path.realpath(call.session_folder))
    places = checkout.places + worktrees.places_elsewhere if worktrees.is_linked else checkout.places
    folders = {place: folder_of(place) for place in places}
    records_of = cache(lambda place: guarded_paths.of_plan(worktrees.auditor.replay(place)))
    for write in writes:
        candidates = checkout.untracked if write.only_ignored else places
        touched = [
            place for place in candidates if guarded_paths.reaches(write, folders[place]) and not _spares(write, place)
        ]
        guarded: dict[str, Kind] = {}
        for place in touched:
            guarded |= records_of(place)
        if guarded_paths.is_journal(os.path.basename(write.path)):
            is_plan = context.policy.globs.matches(_relative(context, write.folder) or "")
            if is_plan or any(write.folder == folders[place] for place in touched):
                guarded[write.path] = guarded_paths.JOURNAL
        if not write.only_ignored:
            guarded |= settings
        for path, kind in guarded.items():
            if guarded_paths.reaches(write, path):
                yield _denial(context, write, path, kind)


def _spares(write: Write, place: Place) -> bool:
    """Whether `git clean -e` leaves the plan. A pattern is read generously: by its first name, at any depth."""
    names = [pattern.strip("/").partition("/")[0].replace(UNKNOWN, "*") for pattern in write.spared]
    return any(fnmatchcase(part, name) for name in names for part in place.folder.split("/"))


def _denial(context: CheckoutContext, write: Write, path: str, kind: Kind) -> Denial:
    if write.path != path and is_within(path, write.path):
        instead = _KEEP_PLANS if write.only_ignored else "Leave that where it is, or ask a person."
        return Denial(f"it would remove {kind.name}, {wording.quoted(_relative(context, path) or path)}", instead)
    shown = wording.quoted(_relative(context, write.path) or write.path)
    return Denial(f"it would change {kind.name}, {shown}", kind.instead)


def _relative(context: CheckoutContext, path: str) -> str | None:
    return os.path.relpath(path, context.repo.top) if is_within(path, context.repo.top) else None


def _of_owned_paths(context: CheckoutContext, writes: list[Write]) -> Iterator[Denial]:
    """Runs the commit hook's ownership checks, as on a commit of just these paths."""
    repo, worktrees, outcome = context.repo, context.worktrees, Outcome(context.policy)
    live = [] if worktrees.delegates_here else worktrees.live(context.replays())
    if not worktrees.delegates_here and not writers(live):
        return
    changes = dict.fromkeys(_committable(context, writes), _UNWRITTEN)
    pending = staged.PendingCommit(repo, repo.tree(repo.head), changes, repo.merge_heads())
    if worktrees.delegates_here:
        outcome.add(finding for finding in staged.check_delegate(worktrees, pending) if finding.path in changes)
    else:
        outcome.add(staged.check_owned_paths(worktrees, pending, live))
    for finding in outcome.findings:
        if finding.severity == ERROR:
            yield wording.as_denial(finding)


def _committable(context: CheckoutContext, writes: list[Write]) -> list[str]:
    """The written paths that a commit could hold. Conflicts are left out, since whoever meets one has to resolve it."""
    repo = context.repo
    inside = (_relative(context, write.path) for write in writes if top_of(write.folder) == repo.top)
    conflicts = {row.partition("\t")[2] for row in repo.fields("ls-files", "-z", "--unmerged")}
    return not_ignored(repo, [path for path in inside if path and path not in conflicts])
