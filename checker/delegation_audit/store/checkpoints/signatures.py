"""Bringing signatures from a fetched checkpoint to the plan on disk, which may have gone on since it was published."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import approval_files, read_signatures
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import FOLDER, Place
from delegation_audit.journal.records.roles import APPROVER
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.find import path_of, read_checkout
from delegation_audit.store.refs import RefView
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote, fetch_unattended
from delegation_audit.system.writing import write_whole


class Offered(NamedTuple):
    """A signature's file in a fetched checkpoint, which the plan on disk lacked."""

    path: str
    problem: str | None = None  # why it was left


def take_signatures(repo: Repo, auditor: Auditor, remote: str, plan: str | None = None) -> list[Offered]:
    """Copies signatures from a remote's fetched checkpoints into the ignored plans on disk, or those of one name.

    It only adds, and only what verifies and is about a revision that the plan has.
    """
    view = RefView.of_remote(repo, remote)
    if not repo.has_work_tree or not checkpoint_refs.has_checkpoint(view):
        return []
    places = [place for place in read_checkout(repo, auditor.policy).untracked if plan in (None, place.name)]
    fetched = checkpoint_refs.checkpoints_of(view, [place.name for place in places])
    by_tail = {checkpoint.tail: checkpoint for checkpoint in fetched}
    offered: list[Offered] = []
    for place in places:
        checkpoint = by_tail.get(checkpoint_refs.tail_of(place))
        if checkpoint and (theirs := checkpoint_refs.open_checkpoint(repo, checkpoint)):
            offered += _take(auditor, place, theirs)
    return offered


def pick_up(repo: Repo, auditor: Auditor, places: Sequence[Place]) -> bool:
    """Fetches those of the plans that are published, and takes their signatures. Returns whether any was added."""
    remote = default_remote(repo) if places else None
    if remote is None:
        return False
    names = {place.name for place in places}
    fetched = checkpoint_refs.checkpoints_of(RefView.of_remote(repo, remote), names)
    if not fetched:
        return False
    fetch_unattended(repo, remote, [f"{checkpoint_refs.LOCAL}{copy.tail}*:{copy.ref}*" for copy in fetched])
    offered = [offer for name in names for offer in take_signatures(repo, auditor, remote, name)]
    return any(not offer.problem for offer in offered)


def lacks_signature(replay: Replay) -> bool:
    """Whether the policy asks for a signature on the plan's last revision, and there is none."""
    if replay.policy.approvers is None or not replay.chain.final:
        return False
    return replay.signatures.covered < replay.chain.final[-1].revision


def _take(auditor: Auditor, place: Place, theirs: Place) -> Iterator[Offered]:
    files, folder = approval_files(theirs), place.listing().get(layout.APPROVALS)
    missing = sorted(files.keys() - approval_files(place).keys())
    if not missing or (folder and folder.kind != FOLDER):
        return
    published, signers = auditor.replay(theirs), auditor.policy.keyring(APPROVER)
    problems = {file.name: file.problem for file in published.signatures.rejected if not file.sound}
    here = read_signatures(theirs, auditor.replay(place).chain.final, signers, auditor.verify)
    unusable = {file.name for file in here.rejected if not file.sound}
    for name in missing:
        path = f"{layout.APPROVALS}/{name}"
        if problem := problems.get(name) or problems.get(""):
            yield Offered(f"{place.label}/{path}", problem)
        elif name not in unusable:  # otherwise it comes with its revision, by `restore`
            write_whole(os.path.join(path_of(place), path), theirs.files.chunks(files[name]), path_of(place))
            yield Offered(f"{place.label}/{path}")
