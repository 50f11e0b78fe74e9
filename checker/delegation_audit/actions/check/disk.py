"""A plain `check`: every finding in the plans on disk, against HEAD or their checkpoints."""

from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.actions.check import no_plans
from delegation_audit.actions.check.ignored import assess_on_disk, gone_from_disk, lost_to_git
from delegation_audit.actions.context import Context, PlanContext
from delegation_audit.actions.ownership.clashes import with_clashes
from delegation_audit.actions.ownership.made import check_open_branches
from delegation_audit.journal.engine.replay import ProgressCallback, no_progress
from delegation_audit.journal.records.files import FOLDER, Place, is_inside
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules import history
from delegation_audit.journal.rules.records import leftovers
from delegation_audit.store.checkpoints.adoptions import adoptions
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint, checkpoints_of, list_checkpoints
from delegation_audit.store.checkpoints.keep import Kept, by_plan
from delegation_audit.store.disk import Disk
from delegation_audit.store.plans.auditor import Assessment, AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.find import Checkout, places_in
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.plans.target import Target, find_plans, target_of
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import NAMESPACE, RefView
from delegation_audit.system.git import trees
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import read_index

_EVERYTHING = AuditOptions(everything=True)


class CheckedPlan(NamedTuple):
    """An assessed plan, with the repository that it is in and whether git tracks it."""

    assessed: Assessment
    repo: Repo | None
    tracked: bool


class Checked(NamedTuple):
    """The outcome of a check, and the plans that it read."""

    outcome: Outcome
    plans: list[CheckedPlan]


def check_paths(
    paths: list[str], override: Policy | None, progress: ProgressCallback = no_progress, missing: bool = True
) -> Checked:
    """Checks the plans at each path, or with no path those of the checkout.

    Without `missing`, the plans that only a checkpoint still has are not looked for.
    """
    checked = []
    for path in list[str | None](paths) or [None]:
        target = target_of(path)
        context = PlanContext(target.repo, choice.on_disk(target.top, override), progress=progress)
        checked.append(_check(context, target, path is None, missing))
    outcome, plans = checked[0]
    if not (paths or plans or outcome.findings or no_plans.has_checkpoints(target.repo)):
        outcome.notes.append(no_plans.NOTE)
    for other in checked[1:]:
        outcome.merge(other.outcome)
        plans += other.plans
    return Checked(outcome, plans)


def check_checkout(context: Context) -> Checked:
    """Checks every plan that is on disk in a checkout."""
    return _check(context, Target(context.repo, context.repo.top, "", is_plan=False), whole=True, missing=False)


def _check(context: PlanContext, target: Target, whole: bool, missing: bool) -> Checked:
    repo, policy, auditor, worktrees = target.repo, context.policy, context.auditor, context.worktrees
    outcome, checkout = Outcome(policy), find_plans(target, policy, whole)
    whole = whole or not target.folder
    outcome.add(checkout.odd)
    if repo:
        names = {place.name for place in checkout.places} | {folder.rpartition("/")[2] for folder in checkout.sparse}
        own = RefView(repo, (NAMESPACE,))
        local = by_plan(list_checkpoints(repo) if whole and missing else checkpoints_of(own, names))
        assessed = list(_in_git(repo, auditor, outcome, checkout, "" if whole else target.folder, local))
        rewritten = {plan.place.name for plan in assessed if plan.graded.errors}
        lost = lost_to_git(repo, auditor, checkout.tracked, local)
        outcome.add(finding for finding in lost if finding.plan not in rewritten)
        if whole and missing:
            outcome.add(gone_from_disk(worktrees, checkout, local))
        checkpoints: list[Checkpoint] = []
        for name in {plan.place.name for plan in assessed}:
            checkpoints += local.get(name, ())
        outcome.exceptions |= dict.fromkeys(adoptions(repo, checkpoints))
    else:
        assessed = [assess_on_disk(auditor, place, [], _EVERYTHING, outcome.notes) for place in checkout.untracked]
    assessed = sorted(with_clashes(worktrees, assessed, everything=True), key=lambda plan: plan.place.label)
    for plan in assessed:
        outcome.count(plan.audit, f"{target.top}/{plan.place.folder}")
        outcome.take(plan.graded, under=plan.replay.policy)
    if repo:
        for finding in check_open_branches(repo, worktrees, [plan.replay for plan in assessed]):
            outcome.add([finding], finding.commit)
    outcome.require_plans(outcome.checked["plans"] > 0)
    if whole:
        for mark in sorted(policy.waivers.keys() - outcome.waived):
            outcome.notes.append(f"the waiver {mark} matches nothing here; a push or a range may still need it")
    return Checked(outcome, [CheckedPlan(plan, repo, plan.place.folder in checkout.in_index) for plan in assessed])


def _in_git(
    repo: Repo, auditor: Auditor, outcome: Outcome, checkout: Checkout, below: str, local: dict[str, list[Checkpoint]]
) -> Iterator[Assessment]:
    """Assesses each plan of a checkout against HEAD or its checkpoint.

    Findings that belong to no plan on disk, such as that one was removed, go to the outcome.
    """
    head, index = repo.tree(repo.head), read_index(repo).tree
    outcome.add(places_in(Disk(repo.top), checkout.in_index)[1])
    outcome.add(finding for folder in sorted(checkout.in_index) for finding in leftovers(Place(index, folder)))
    differing = trees.differing_folders(head, index, auditor.policy.globs)
    left = (path for (path, was, _), is_plan in differing if is_plan and was and was.kind == FOLDER)
    before = (Place(head, folder) for folder in sorted({*checkout.in_index, *left}) if is_inside(folder, below))
    committed = {old.folder: old for old in before if old.has_records}
    here = {place.folder for place in checkout.places if place.has_records} | checkout.sparse
    gone = [old for old in committed.values() if old.folder not in here]

    def baselines(place: Place, tracked: bool) -> list[Baseline]:
        moved = [Baseline(old) for old in gone if old.name == place.name]
        if tracked and place.folder in committed:
            return [Baseline(committed[place.folder])]
        if tracked and moved:
            return moved
        return Kept(repo, place, local).baselines() or moved[:1]

    for place in checkout.places:
        yield assess_on_disk(
            auditor, place, baselines(place, place.folder in checkout.in_index), _EVERYTHING, outcome.notes
        )
    for folder in sorted(checkout.sparse):
        place = Place(index, folder)
        yield auditor.assess_in_its_time(place, baselines(place, tracked=True), _EVERYTHING)
    names = {folder.rpartition("/")[2] for folder in here}
    for old in gone:
        if old.name not in names:
            last = auditor.replay(old)
            if not last.skipped and not auditor.finish_of(last):
                outcome.add([history.removed(last)])
