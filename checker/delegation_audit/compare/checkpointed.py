"""`status --checkpoints` and `report --checkpoints`: each plan as its furthest checkpoint has it."""

from delegation_audit.checkpoints import store
from delegation_audit.compare.disk import Checked, CheckedPlan
from delegation_audit.compare.revisions import check_checkpoints
from delegation_audit.git.repo import Repo
from delegation_audit.ownership.site import longest
from delegation_audit.plans import policies
from delegation_audit.plans.advice import Stage
from delegation_audit.plans.auditor import Auditor, How
from delegation_audit.records import layout
from delegation_audit.records.policy import Policy


def check_checkpointed(repo: Repo, override: Policy | None) -> Checked:
    auditor = Auditor(override or policies.of_repository(repo))
    opened = (store.open_checkpoint(repo, one) for one in store.list_checkpoints(repo, store.NAMESPACE))
    places = sorted(filter(None, opened), key=lambda place: (place.label, -len(place.listing(layout.APPROVALS))))
    judged = (auditor.judge(place, how=How(Stage.CHECKPOINT, everything=True)) for place in longest(places))
    return Checked(check_checkpoints(repo, auditor.policy), [CheckedPlan(one, repo, tracked=True) for one in judged])


def only_fetched(repo: Repo | None, checked: Checked) -> list[str]:
    """A note, where the disk has no plan and checkpoints do."""
    names = {one.plan for one in store.list_checkpoints(repo, store.NAMESPACE)} if repo and not checked.plans else ()
    plans = f"{len(names)} plan{'s are' if len(names) > 1 else ' is'}"
    return [f"no plan is on disk, but {plans} in fetched or local checkpoints: add --checkpoints"] * bool(names)
