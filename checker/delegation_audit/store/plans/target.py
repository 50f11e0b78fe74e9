"""What a PATH or a PLAN on the command line means."""

import os
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import Place, is_inside, join
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.disk import Disk, checkout_disk
from delegation_audit.store.plans.find import Checkout, path_of, places_in, plans_of, read_checkout
from delegation_audit.store.plans.folders import dwp_dir, probe
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo


class Target(NamedTuple):
    """A PATH, as a folder in a checkout or outside git."""

    repo: Repo | None
    top: str  # of the checkout, or outside git the root
    folder: str  # below the top
    is_plan: bool


def target_of(path: str | None) -> Target:
    """What a PATH means. With none, the current folder."""
    if path is not None and not os.path.lexists(path):
        hint = "; a ref is checked with --rev" if path.startswith("refs/") else ""
        raise CannotCheck(f"{path} does not exist{hint}")
    folder = os.path.abspath(path or ".")
    if not os.path.isdir(folder):
        folder = os.path.dirname(folder)
        if not _is_plan(folder):
            raise CannotCheck(f"{path} is not a root, a plan folder or a plan's journal")
    # A linked .dwp belongs to the root that the link is in.
    root, dwp, inner = (folder + "/").rpartition("/.dwp/")
    folder = join(os.path.realpath(root or "/"), ".dwp", inner) if dwp else os.path.realpath(folder)
    is_plan = _is_plan(folder)
    repo = Repo.around(os.path.realpath(root or "/") if dwp else path and folder)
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


def find_plans(target: Target, policy: Policy, whole: bool, note_ids: bool = False) -> Checkout:
    """The plans in a target, or with `whole` in all of its checkout and DWP_DIR.

    A PATH is searched even where git ignores it.
    """
    if target.repo:
        disk, prefix = checkout_disk(target.repo, note_ids), ""
        checkout = read_checkout(target.repo, policy, note_ids=note_ids)
        if whole or not target.folder:
            return checkout
        tracked, untracked = (
            [place for place in places if place.label == place.folder and is_inside(place.folder, target.folder)]
            for places in (checkout.tracked, checkout.untracked)
        )
        in_index = {folder for folder in checkout.in_index if is_inside(folder, target.folder)}
        sparse = {folder for folder in checkout.sparse if is_inside(folder, target.folder)}
        odd = [finding for finding in checkout.odd if is_inside(finding.path or "", target.folder)]
        if tracked or untracked or in_index:
            return Checkout(tracked, untracked, in_index, sparse, odd)
    else:
        disk = Disk(target.top)
        prefix = "" if is_inside(os.path.realpath("."), target.top) else target.top.rstrip("/") + "/"
    folders = (
        [target.folder]
        if target.is_plan
        else probe(target.top, target.folder, policy.globs.after(target.folder), policy.globs, deep=True)
    )
    places, odd = places_in(disk, folders, prefix)
    named = dwp_dir()
    if whole and named and not (named.endswith("/.dwp") and is_inside(named, target.top)):
        places += plans_of(named)[0]
    return Checkout([], places, set(), set(), odd)


class Named(NamedTuple):
    """The plan that a PLAN names, with the plans beside it."""

    repo: Repo | None
    top: str
    place: Place
    checkout: Checkout

    @property
    def tracked(self) -> bool:
        return self.place.folder in self.checkout.in_index


def named_plan(plan: str) -> Named:
    """Finds the plan that a PLAN names: a folder, or the name of one in this checkout or in DWP_DIR."""
    if os.path.lexists(plan):
        given = plan
    elif "/" in plan:
        given = _from_top(plan)
    else:
        given = _folder_of(plan)
    if not os.path.lexists(given):
        raise CannotCheck(
            f"{given} does not exist; `delegation-audit restore` brings back a plan that was checkpointed"
        )
    target, named = target_of(given), dwp_dir()
    if not target.is_plan:
        raise CannotCheck(f"{plan} is not a plan folder")
    path = os.path.join(target.top, target.folder)
    around = target._replace(folder=target.folder.rpartition("/")[0], is_plan=False)
    in_dwp_dir = named and is_inside(os.path.realpath(path), os.path.realpath(named))
    if target.repo is None and in_dwp_dir and (repo := Repo.around()):
        around = Target(repo, repo.top, "", False)
    policy = choice.on_disk(around.top)
    checkout = find_plans(around, policy, whole=around.repo is not None, note_ids=True)
    name, real = os.path.basename(path), os.path.realpath(path)
    places = [place for place in checkout.places if place.name == name and os.path.realpath(path_of(place)) == real]
    places = places or find_plans(target, policy, whole=False, note_ids=True).places
    if len(places) != 1:
        raise CannotCheck(f"{plan} is not a plan folder")
    return Named(around.repo, around.top, places[0], checkout)


def _from_top(path: str) -> str:
    """A path taken from the top of the checkout if it exists there, as hints give it wherever the command was run."""
    repo = Repo.around()
    return full if repo and os.path.lexists(full := os.path.join(repo.top, path)) else path


def _folder_of(name: str) -> str:
    """The folder of the plan with this name, or if there is none, where it would usually be."""
    here = target_of(None)
    usual = f"{dwp_dir() or here.top + '/.dwp'}/plans/{name}"
    if os.path.lexists(usual):
        return usual
    namesakes = [place for place in find_plans(here, choice.on_disk(here.top), whole=True).places if place.name == name]
    if len(namesakes) > 1:
        raise CannotCheck(f"several plans have that name: give {' or '.join(place.label for place in namesakes)}")
    return path_of(namesakes[0]) if namesakes else usual
