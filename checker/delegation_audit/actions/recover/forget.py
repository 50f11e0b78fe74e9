"""Dropping a plan's local checkpoint."""

import shlex

from delegation_audit.actions.context import Context
from delegation_audit.actions.recover.aside import Aside
from delegation_audit.actions.recover.restore import choose
from delegation_audit.errors import Refused
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.rules.ownership import cancel_command
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.keep import contents, files_of
from delegation_audit.store.plans.find import path_of, read_checkout
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import move_refs
from delegation_audit.store.worktree_index import longest
from delegation_audit.system.git.repo import Repo


def forget(repo: Repo, wanted: str) -> tuple[str, str]:
    """Deletes a plan's local checkpoint, unless a delegation is open. No file of the plan changes.

    Returns the ref, and the folder that now has its last files and its whole history.
    """
    context = Context(repo, choice.on_disk(repo.top))
    here = read_checkout(repo, context.policy).places + context.worktrees.places_elsewhere
    checkpoint = choose(repo, wanted, here, checkpoint_refs.list_checkpoints(repo), "in this clone")
    source = checkpoint_refs.open_checkpoint(repo, checkpoint)
    on_disk = [
        place for place in here if place.name == checkpoint.plan and plan_id(place).startswith(checkpoint.short_id)
    ]
    for replay in map(context.auditor.replay, longest([*on_disk, *filter(None, [source])])):
        for delegation in replay.open():
            is_here = replay.place.files.location is not None
            first = "" if is_here else f"`delegation-audit restore {shlex.quote(checkpoint.plan)}`, then "
            cancel = cancel_command(path_of(replay.place) if is_here else checkpoint.plan, delegation)
            raise Refused(
                f"nothing was forgotten: delegation {delegation.id} is open. Collect it, or run {first}{cancel}"
            )
    aside = Aside(repo, repo.top, checkpoint.plan)
    aside.keep_history(repo, checkpoint)
    if source:
        for path, entry in files_of(contents(context.auditor.replay(source))).items():
            aside.keep(path, repo.objects.chunks(entry.key))
    move_refs(repo, [(checkpoint.ref, None, checkpoint.commit)], "Forget")
    return checkpoint.ref, str(aside.folder)
