"""Bringing signatures from a fetched checkpoint to the plan on disk, which may have gone on since it was published."""

import os
from collections.abc import Iterator

from delegation_audit.checkpoints import store
from delegation_audit.checkpoints.store import Checkpoint
from delegation_audit.git.repo import Repo
from delegation_audit.host.writing import write_whole
from delegation_audit.model.signatures import approval_files, read_signatures
from delegation_audit.plans.auditor import Auditor
from delegation_audit.plans.find import path_of, read_checkout
from delegation_audit.records import approval, layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FOLDER, Place


def take_signatures(repo: Repo, auditor: Auditor, fetched: list[Checkpoint]) -> list[str]:
    """Returns the new files. It only adds, and only what verifies and is about a revision that the plan has."""
    by_tail, taken = {one.tail: one for one in fetched}, list[str]()
    for place in read_checkout(repo, auditor.policy).untracked if fetched and repo.has_work_tree else ():
        checkpoint = by_tail.get(store.ref_for(place.name, plan_id(place)).removeprefix(store.LOCAL))
        if checkpoint and (theirs := store.open_checkpoint(repo, checkpoint)):
            taken += _take(auditor, place, theirs)
    return taken


def _take(auditor: Auditor, place: Place, theirs: Place) -> Iterator[str]:
    files, folder = approval_files(theirs), place.listing().get(layout.APPROVALS)
    missing = [name for name in files if approval.FILE_NAME.fullmatch(name) and name not in approval_files(place)]
    if not missing or (folder and folder.kind != FOLDER):
        return
    found = read_signatures(theirs, auditor.replay(place).chain.final, auditor.policy.approvers or (), auditor.verify)
    bad = {one.name for one in found.rejected if not one.sound}
    for name in (name for name in missing if name not in bad and "" not in bad):
        write_whole(
            os.path.join(path_of(place), layout.APPROVALS, name), theirs.files.chunks(files[name]), path_of(place)
        )
        yield f"{place.label}/{layout.APPROVALS}/{name}"
