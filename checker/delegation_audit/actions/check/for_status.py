"""`status --checkpoints` and `report --checkpoints`: each plan as its furthest checkpoint has it."""

from delegation_audit.actions.check.disk import Checked, CheckedPlan
from delegation_audit.actions.context import Context
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules.approvals import APPROVAL_UNSIGNED
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.signatures import lacks_signature, pick_up
from delegation_audit.store.checkpoints.verify import assess_whole
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import Assessment, AuditOptions
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import NAMESPACE
from delegation_audit.store.worktree_index import longest
from delegation_audit.system.git.repo import Repo


def check_checkpointed(repo: Repo, override: Policy | None) -> Checked:
    """Checks every local and fetched checkpoint, and gives each plan as the furthest one has it."""
    auditor = Context(repo, choice.of_repository(repo, override), Cache()).auditor
    outcome, checkpoints = Outcome(auditor.policy), checkpoint_refs.list_checkpoints(repo, NAMESPACE)
    tips: dict[Place, Assessment] = {}
    for checkpoint in {(checkpoint.commit, checkpoint.tail): checkpoint for checkpoint in checkpoints}.values():
        own, assessed = assess_whole(repo, auditor, checkpoint)
        outcome.merge(own)
        if assessed is None and (misnamed := checkpoint_refs.open_checkpoint(repo, checkpoint)):
            assessed = auditor.assess(misnamed, options=AuditOptions(Stage.CHECKPOINT, everything=True))
        if assessed:
            tips[assessed.place] = assessed
    outcome.require_plans(bool(checkpoints))
    places = sorted(tips, key=lambda place: (place.label, -len(place.listing(layout.APPROVALS))))
    return Checked(outcome, [CheckedPlan(tips[place], repo, tracked=True) for place in longest(places)])


def only_fetched(repo: Repo | None, checked: Checked) -> list[str]:
    """A note that suggests --checkpoints, if the disk has no plan and checkpoints do."""
    if repo is None or checked.plans:
        return []
    names = {checkpoint.plan for checkpoint in checkpoint_refs.list_checkpoints(repo, NAMESPACE)}
    if not names:
        return []
    plans = "1 plan is" if len(names) == 1 else f"{len(names)} plans are"
    return [f"no plan is on disk, but {plans} in fetched or local checkpoints: add --checkpoints"]


def picked_up_signatures(checked: Checked) -> bool:
    """Fetches the signatures that ignored plans here are waiting for, and returns whether any arrived."""
    unsigned = {finding.plan for finding in checked.outcome.findings if finding.rule == APPROVAL_UNSIGNED.name}
    waiting = [
        plan
        for plan in checked.plans
        if not plan.tracked and (plan.assessed.place.name in unsigned or lacks_signature(plan.assessed.replay))
    ]
    repo = waiting[0].repo if waiting else None
    if repo is None:
        return False
    auditor = Context(repo, waiting[0].assessed.replay.policy).auditor
    return pick_up(repo, auditor, [plan.assessed.place for plan in waiting if plan.repo is repo])
