"""`status --checkpoints` and `report --checkpoints`: each plan as its furthest checkpoint has it."""

from delegation_audit.actions.check.disk import Checked, CheckedPlan
from delegation_audit.actions.check.revisions import check_checkpoints
from delegation_audit.actions.context import Context
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import AuditOptions
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import NAMESPACE
from delegation_audit.store.worktree_index import longest
from delegation_audit.system.git.repo import Repo


def check_checkpointed(repo: Repo, override: Policy | None) -> Checked:
    auditor = Context(repo, choice.of_repository(repo, override)).auditor
    opened = (checkpoint_refs.open_checkpoint(repo, one) for one in checkpoint_refs.list_checkpoints(repo, NAMESPACE))
    places = sorted(filter(None, opened), key=lambda place: (place.label, -len(place.listing(layout.APPROVALS))))
    judged = (
        auditor.judge(place, options=AuditOptions(Stage.CHECKPOINT, everything=True)) for place in longest(places)
    )
    return Checked(check_checkpoints(repo, auditor.policy), [CheckedPlan(one, repo, tracked=True) for one in judged])


def only_fetched(repo: Repo | None, checked: Checked) -> list[str]:
    """A note, where the disk has no plan and checkpoints do."""
    names = (
        {one.plan for one in checkpoint_refs.list_checkpoints(repo, NAMESPACE)} if repo and not checked.plans else ()
    )
    plans = f"{len(names)} plan{'s are' if len(names) > 1 else ' is'}"
    return [f"no plan is on disk, but {plans} in fetched or local checkpoints: add --checkpoints"] * bool(names)
