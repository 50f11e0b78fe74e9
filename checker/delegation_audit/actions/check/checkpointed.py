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
    checkpoints = checkpoint_refs.list_checkpoints(repo, NAMESPACE)
    opened = (checkpoint_refs.open_checkpoint(repo, checkpoint) for checkpoint in checkpoints)
    places = sorted(filter(None, opened), key=lambda place: (place.label, -len(place.listing(layout.APPROVALS))))
    furthest = longest(places)
    outcome = check_checkpoints(repo, auditor.policy)
    plans = []
    for place in furthest:
        judged = auditor.judge(place, options=AuditOptions(Stage.CHECKPOINT, everything=True))
        plans.append(CheckedPlan(judged, repo, tracked=True))
    return Checked(outcome, plans)


def only_fetched(repo: Repo | None, checked: Checked) -> list[str]:
    """A note, where the disk has no plan and checkpoints do."""
    if repo is None or checked.plans:
        return []
    names = {checkpoint.plan for checkpoint in checkpoint_refs.list_checkpoints(repo, NAMESPACE)}
    if not names:
        return []
    plans = "1 plan is" if len(names) == 1 else f"{len(names)} plans are"
    return [f"no plan is on disk, but {plans} in fetched or local checkpoints: add --checkpoints"]
