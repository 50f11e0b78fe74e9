"""Plans on disk against their checkpoints. An ignored plan that passes is checkpointed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from delegation_audit.actions.ownership.clashes import with_clashes
from delegation_audit.errors import CannotCheck, Moved
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules import history
from delegation_audit.journal.rules.approvals import APPROVAL_UNSIGNED
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.keep import CheckpointDraft, Kept, by_plan
from delegation_audit.store.plans.auditor import Assessment, AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.consistent_read import read_consistently
from delegation_audit.store.plans.find import Checkout, all_afresh, read_checkout
from delegation_audit.store.plans.outcome import Outcome, count_plan
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.git.repo import Repo

_TRIES = 8


class Saved(NamedTuple):
    """A checkpoint that was just written, with the number of errors that its plan has."""

    plan: str
    ref: str
    seq: int
    errors: int


class Checkpointed(NamedTuple):
    """The result of checking the ignored plans and storing their checkpoints."""

    outcome: Outcome
    replays: list[Replay]  # of the ignored plans
    saved: list[Saved]


class CheckpointOptions(NamedTuple):
    adopt: bool = False
    with_head: bool = False  # the parent's HEAD is noted even if nothing else is new


def assess_on_disk(
    auditor: Auditor, place: Place, baselines: list[Baseline], options: AuditOptions, notes: list[str]
) -> Assessment:
    """Assesses a plan that its writer may be changing. `notes` is told of whatever had to be left out."""
    assess = partial(auditor.assess_in_its_time, baselines=baselines if place.has_records else [], options=options)
    return read_consistently(place, assess, notes)


def check_and_checkpoint(
    repo: Repo,
    worktrees: WorktreeIndex,
    places: list[Place],
    tracked: Sequence[Assessment] = (),
    beside: Sequence[Replay] = (),
    options: CheckpointOptions = CheckpointOptions(),
    listed: Mapping[str, list[Checkpoint]] | None = None,
) -> Checkpointed:
    """Assesses ignored plans, and checkpoints each that passes. It starts again if a plan or a ref moves meanwhile.

    Clashes with tracked plans count: `tracked` are those that the caller has assessed, and `beside` the others.
    `listed` has the local checkpoints by plan, if the caller has just listed them. Only the first try uses it.
    """
    places = worktrees.without_stale_copies(places)
    saved: list[Saved] = []
    for _ in range(_TRIES):
        local = by_plan(checkpoint_refs.list_checkpoints(repo) if places else ()) if listed is None else listed
        listed = None
        try:
            done = _try_once(repo, worktrees, places, tracked, beside, options, local)
            if not _picked_up_signatures(repo, worktrees.auditor, places, done.outcome):
                return done._replace(saved=saved + done.saved)
            saved += done.saved
            places = all_afresh(places)
        except (Moved, FileNotFoundError):
            places = all_afresh(places)
    raise CannotCheck("a plan kept changing while it was being checkpointed: try again")


def _picked_up_signatures(repo: Repo, auditor: Auditor, places: list[Place], outcome: Outcome) -> bool:
    """Fetches signatures for the plans that the outcome finds unsigned, and returns whether any arrived.

    A person may have signed in another clone.
    """
    unsigned = {finding.plan for finding in outcome.findings if finding.rule == APPROVAL_UNSIGNED.name}
    if not unsigned:
        return False
    from delegation_audit.store.checkpoints.signatures import pick_up  # deferred: most commits wait for nothing

    return pick_up(repo, auditor, [place for place in places if place.name in unsigned])


def _try_once(
    repo: Repo,
    worktrees: WorktreeIndex,
    places: list[Place],
    tracked: Sequence[Assessment],
    beside: Sequence[Replay],
    options: CheckpointOptions,
    local: Mapping[str, list[Checkpoint]],
) -> Checkpointed:
    auditor = worktrees.auditor
    done = Checkpointed(Outcome(auditor.policy), [], [])
    due: list[Kept] = []
    assessed: list[Assessment] = []
    for place in places:
        kept = Kept(repo, place, local)
        if replay := _unchanged(auditor, kept, place):
            done.outcome.count_unchanged(place.label, count_plan(auditor, place, kept.own and kept.own.tree))
            done.replays.append(replay)
        else:
            due.append(kept)
            assessed.append(assess_on_disk(auditor, place, kept.baselines(), AuditOptions(), done.outcome.notes))
    assessed = with_clashes(worktrees, [*assessed, *tracked], beside)
    drafts: dict[str, CheckpointDraft | None] = {}  # two copies of a plan share a ref: the first is kept
    for kept, plan in zip(due, assessed, strict=False):
        done.replays.append(plan.replay)
        if kept.ref in drafts:
            continue
        draft = kept.draft(plan, *options) if options.adopt or not plan.graded.errors else None
        drafts[kept.ref] = draft
        if draft:
            errors = sum(finding.severity == ERROR for finding in plan.graded.new + plan.graded.old)
            done.saved.append(Saved(plan.place.name, kept.ref, plan.replay.seq, errors))
    if done.saved:
        from delegation_audit.store.checkpoints.write import write_checkpoints  # deferred: most commits store nothing

        write_checkpoints(repo, list(filter(None, drafts.values())))
    for plan in assessed:
        done.outcome.count(plan.audit)
        graded = plan.graded
        if options.adopt:
            graded = graded._replace(new=[], old=graded.new + graded.old)
        done.outcome.take(graded, under=plan.replay.policy)
    return done


def _unchanged(auditor: Auditor, kept: Kept, place: Place) -> Replay | None:
    """The plan's replay, if the plan can have no new finding, and otherwise None.

    A plan that is all in its checkpoint has nothing new, unless an open delegation ties it to the world outside.
    """
    if kept.own is None or not place.has_records:
        return None
    replay = auditor.replay(place)
    return replay if not replay.state.holdings.open and kept.holds_all_of(replay) else None


def lost_to_git(
    repo: Repo, auditor: Auditor, tracked: list[Place], local: Mapping[str, list[Checkpoint]]
) -> Iterator[Finding]:
    """A finding for each tracked plan that lacks something of its checkpoint.

    Git overwrites ignored files without a word, so a checkout or a merge can put an older copy in a plan's place.
    """
    for place in tracked:
        if place.name not in local or not place.has_records:
            continue
        kept = Kept(repo, place, local)
        if not (kept.own and kept.checkpointed):
            continue
        lost = auditor.losses(kept.checkpointed.place, place)
        if lost and not (auditor.is_finished(place) and auditor.is_finished(kept.checkpointed.place)):
            yield history.behind_checkpoint(place, lost)


def gone_from_disk(
    worktrees: WorktreeIndex, checkout: Checkout, local: Mapping[str, list[Checkpoint]]
) -> Iterator[Finding]:
    """A finding for each checkpointed plan that is in no worktree. A finished plan may go."""
    repo, auditor = worktrees.repo, worktrees.auditor
    if repo is None or worktrees.is_linked:
        return
    gone = [checkpoint for name in _not_on_disk(worktrees, checkout, local) for checkpoint in local[name]]
    if not gone:
        return
    from delegation_audit.store.checkpoints.finished import finished_among  # deferred: few checkouts lack a plan

    finished = finished_among(repo, auditor, gone)
    if missed := by_plan(checkpoint for checkpoint in gone if checkpoint not in finished):
        # A plan may have been made and checkpointed since the checkout was listed.
        for name in _not_on_disk(worktrees, read_checkout(repo, auditor.policy), missed):
            for checkpoint in missed[name]:
                yield history.only_checkpointed(checkpoint.plan, checkpoint.ref, checkpoint.short_id)


def _not_on_disk(worktrees: WorktreeIndex, checkout: Checkout, local: Mapping[str, list[Checkpoint]]) -> Iterator[str]:
    """The names of the checkpointed plans that no worktree has."""
    if not local:
        return
    here = {place.name for place in checkout.untracked if place.has_records}
    names = local.keys() - here - {folder.rpartition("/")[2] for folder in checkout.sparse}
    if not names:
        return
    copies: dict[str, list[Place]] = {}
    for place in [*checkout.tracked, *worktrees.places_elsewhere]:
        copies.setdefault(place.name, []).append(place)
    for name in sorted(names):
        ids = {plan_id(place)[:12] for place in copies.get(name, ()) if place.has_records}
        if not any(checkpoint.short_id in ids for checkpoint in local[name]):
            yield name
