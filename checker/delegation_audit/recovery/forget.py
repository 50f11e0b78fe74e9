"""Dropping a plan's local checkpoint."""

import shlex

from delegation_audit.checkpoints import store
from delegation_audit.checkpoints.contents import contents, files_of
from delegation_audit.checkpoints.write import move_refs
from delegation_audit.errors import Refused
from delegation_audit.git.repo import Repo
from delegation_audit.ownership.site import Site, longest
from delegation_audit.plans.auditor import Auditor
from delegation_audit.plans.find import path_of, read_checkout
from delegation_audit.records.contract import plan_id
from delegation_audit.recovery.aside import Aside
from delegation_audit.recovery.restore import choose
from delegation_audit.rules.ownership import cancel_command


def forget(repo: Repo, auditor: Auditor, wanted: str) -> tuple[str, str]:
    """Returns the ref, and the folder that has its last files and its whole history. No file of the plan changes."""
    here = read_checkout(repo, auditor.policy).places + Site(repo, auditor).places_elsewhere
    checkpoint = choose(repo, wanted, here, store.list_checkpoints(repo), "in this clone")
    source = store.open_checkpoint(repo, checkpoint)
    on_disk = [one for one in here if one.name == checkpoint.plan and plan_id(one).startswith(checkpoint.short_id)]
    for replay in map(auditor.replay, longest([*on_disk, *filter(None, [source])])):
        for one in replay.open():
            is_here = replay.place.files.location is not None
            first = "" if is_here else f"`delegation-audit restore {shlex.quote(checkpoint.plan)}`, then "
            cancel = cancel_command(path_of(replay.place) if is_here else checkpoint.plan, one)
            raise Refused(f"nothing was forgotten: delegation {one.id} is open. Collect it, or run {first}{cancel}")
    aside = Aside(repo, repo.top, checkpoint.plan)
    aside.keep_history(repo, checkpoint)
    for path, entry in files_of(contents(auditor.replay(source))).items() if source else ():
        aside.keep(path, repo.objects.chunks(entry.key))
    move_refs(repo, [(checkpoint.ref, None, checkpoint.commit)], "Forget")
    return checkpoint.ref, str(aside.folder)
