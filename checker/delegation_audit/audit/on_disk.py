"""A plain `check`: every finding in the plans on disk, against HEAD or their checkpoints."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.audit import policies
from delegation_audit.audit.baselines import Baseline, Judged, has_records, judge
from delegation_audit.audit.checkout import Checkout, audit_on_disk, places_in, plans_of, read_checkout, walk_for_plans
from delegation_audit.audit.delegates import check_open_branches
from delegation_audit.audit.ignored import IgnoredPlan
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Progress, Session
from delegation_audit.audit.site import Site
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints, trees, worktrees
from delegation_audit.git.index import read_index
from delegation_audit.git.repo import Repo
from delegation_audit.host.disk import Disk
from delegation_audit.records import layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FOLDER, Place, is_inside, join
from delegation_audit.records.policy import Policy
from delegation_audit.rules import history, replay
from delegation_audit.rules.finding import WARNING, Finding, at_file, finding


class Target(NamedTuple):
    """What a PATH means."""

    repo: Repo | None
    top: str  # of the checkout, or outside git the root
    folder: str  # below the top
    is_plan: bool


class Checked(NamedTuple):
    outcome: Outcome
    plans: list[Judged]


def target_of(path: str | None) -> Target:
    if path is not None and not os.path.lexists(path):
        raise CannotCheck(f"{path} does not exist" + "; a ref is checked with --rev" * path.startswith("refs/"))
    folder = os.path.abspath(path or ".")
    if not os.path.isdir(folder):
        folder = os.path.dirname(folder)
        if not _is_plan(folder):
            raise CannotCheck(f"{path} is not a root, a plan folder or a plan's journal")
    # A linked .dwp belongs to the root that the link is in.
    root, dwp, inner = (folder + "/").rpartition("/.dwp/")
    folder = join(os.path.realpath(root or "/"), ".dwp", inner) if dwp else os.path.realpath(folder)
    is_plan = _is_plan(folder)
    repo = Repo.around(path and (os.path.realpath(root or "/") if dwp else folder))
    if repo and repo.has_work_tree and is_inside(folder, repo.top):
        top = repo.top
    elif repo and not repo.has_work_tree and not dwp and not is_plan:
        raise CannotCheck("this repository has no work tree: use --rev, --range or --checkpoints")
    else:
        repo, parent = None, os.path.dirname(folder)
        if dwp:
            top = os.path.realpath(root or "/")
        elif is_plan:
            top = os.path.dirname(os.path.dirname(parent)) if os.path.basename(parent) == "plans" else parent
        else:
            top = folder
    return Target(repo, top, join(os.path.relpath(folder, top)), is_plan)


def _is_plan(folder: str) -> bool:
    parent, name = os.path.split(folder)
    has_journal = os.path.lexists(f"{folder}/{layout.JOURNAL}")
    return (
        has_journal
        or parent.endswith("/.dwp/plans")
        or (name.startswith("PLAN_") and not os.path.isdir(f"{folder}/.dwp"))
    )


def find_plans(session: Session, target: Target, whole: bool, note_ids: bool = False) -> Checkout:
    """With `whole`, all of the checkout and DWP_DIR. A PATH is searched even where git ignores it."""
    if target.repo:
        disk, prefix = worktrees.checkout_disk(target.repo, note_ids), ""
        checkout = read_checkout(session, note_ids=note_ids)
        if whole or not target.folder:
            return checkout
        inside = [
            [place for place in places if place.label == place.folder and is_inside(place.folder, target.folder)]
            for places in (checkout.tracked, checkout.untracked)
        ]
        folders = [
            {one for one in each if is_inside(one, target.folder)} for each in (checkout.in_index, checkout.sparse)
        ]
        odd = [found for found in checkout.odd if is_inside(found.path or "", target.folder)]
        if inside[0] or inside[1] or folders[0]:
            return Checkout(inside[0], inside[1], folders[0], folders[1], odd)
    else:
        disk = Disk(target.top)
        prefix = "" if is_inside(os.path.realpath("."), target.top) else target.top.rstrip("/") + "/"
    found = [target.folder] if target.is_plan else walk_for_plans(disk, target.folder, session.globs)
    places, odd = places_in(disk, found, prefix)
    named = worktrees.dwp_dir()
    if whole and named and not (named.endswith("/.dwp") and is_inside(named, target.top)):
        places += plans_of(named)[0]
    return Checkout([], places, set(), set(), odd)


def check_paths(paths: list[str], override: Policy | None, progress: Progress | None = None) -> Checked:
    checked = []
    for path in list[str | None](paths) or [None]:
        target = target_of(path)
        policy = override or policies.on_disk(target.top)
        with Session(target.repo, policy, progress) as session:
            checked.append(_check(session, target, path is None))
    outcome, plans = checked[0]
    for other in checked[1:]:
        outcome.merge(other.outcome)
        plans += other.plans
    return Checked(outcome, plans)


def _check(session: Session, target: Target, whole: bool) -> Checked:
    outcome, site, checkout = Outcome(session.policy), Site(session), find_plans(session, target, whole)
    whole = whole or not target.folder
    outcome.add(checkout.odd)
    if session.in_git:
        known = checkpoints.list_checkpoints(session.repo)
        judged = list(_in_git(session, outcome, checkout, "" if whole else target.folder, known))
        if whole and not site.is_linked:
            outcome.add(_only_checkpointed(checkout, site, known))
    else:
        audits = [audit_on_disk(place, session.context, outcome.notes) for place in checkout.untracked]
        judged = [judge(audit, [], session.policy) for audit in audits]
    judged = sorted(site.with_clashes(judged, everything=True), key=lambda one: one.audit.place.label)
    for one in judged:
        outcome.count(one.audit, f"{target.top}/{one.audit.place.folder}")
        outcome.take(one.sifted)
    if session.in_git:
        check_open_branches(site, outcome, [one.audit.state for one in judged if one.audit.state])
    outcome.require_plans(outcome.checked["plans"] > 0)
    for mark in sorted(session.policy.waivers.keys() - outcome.waived) if whole else ():
        outcome.notes.append(f"the waiver {mark} matches nothing here: remove it, unless a push or a range needs it")
    return Checked(outcome, judged)


def _in_git(
    session: Session, outcome: Outcome, checkout: Checkout, below: str, known: list[checkpoints.Checkpoint]
) -> Iterator[Judged]:
    head, index, context = session.tree(session.repo.head), read_index(session.objects).tree, session.context
    outcome.add(places_in(Disk(session.repo.top), checkout.in_index)[1])
    left = (path for path, was, _ in trees.changed_plans(head, index, session.globs) if was and was.kind == FOLDER)
    before = [Place(head, folder) for folder in sorted({*checkout.in_index, *left}) if is_inside(folder, below)]
    here = {place.folder for place in checkout.places if has_records(place)} | checkout.sparse
    gone = [old for old in before if old.folder not in here and has_records(old)]
    for place in checkout.tracked + [Place(index, folder) for folder in sorted(checkout.sparse)]:
        bases = [old for old in before if old.folder == place.folder and old.folder in here and has_records(old)]
        bases = bases or [old for old in gone if old.name == place.name and old.folder != place.folder]
        if not bases and has_records(place):
            bases = list(filter(None, [IgnoredPlan(session, place, known).base]))
        on_disk = place.files.location is not None
        audit = audit_on_disk(place, context, outcome.notes) if on_disk else replay.audit(place, context)
        yield judge(audit, [Baseline(old, context) for old in bases], session.policy, everything=True)
    for place in checkout.untracked:
        plan = IgnoredPlan(session, place, known)
        plan.base = plan.base or next((old for old in gone if old.name == place.name), None)
        yield plan.judge(outcome.notes, everything=True)
    names = {folder.rpartition("/")[2] for folder in here}
    for old in gone:
        if old.name not in names and (last := replay.audit(old, context)).state:
            outcome.add([history.removed(last, plan_id(old))])


def _only_checkpointed(checkout: Checkout, site: Site, known: list[checkpoints.Checkpoint]) -> Iterator[Finding]:
    names = {place.name for place in checkout.places if has_records(place)}
    for one in known:
        if one.plan not in names and all(place.name != one.plan for place in site.places_elsewhere):
            hint = f"`delegation-audit restore {one.plan}` brings it back; `git update-ref -d {one.ref}` forgets it"
            message = "the plan is gone from the disk, and its checkpoint still has it"
            at = at_file(one.ref, one.short_id)
            yield finding(history.PLAN_REMOVED, one.plan, at, message, hint=hint, severity=WARNING)
