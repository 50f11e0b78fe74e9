"""Which tasks a branch should name that it does not yet, and which it should name no longer."""

from collections.abc import Sequence

from delegation_audit.actions.submit.traces import paths_taken_out
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.protect import proposing
from delegation_audit.protect.judge import Judgement
from delegation_audit.trust import propose, refusal
from delegation_audit.trust.decide import TaskStanding
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery, paths_of


def tasks_to_add(judgement: Judgement, plans: list[str], tasks: Sequence[str]) -> list[Delivery]:
    """The tasks to submit: the named `tasks`, or else as few as the change needs, of the named `plans` or of any."""
    account = judgement.account
    lacking = account.lacking_task
    submitted = {(delivery.grant.plan.root, delivery.name) for delivery in account.requirement.deliveries}
    standings: list[TaskStanding] = []
    for name in plans:
        if not proposing.has_plan(judgement, name):
            raise CannotCheck(f"there is no plan {name} here that is committed, ignored by git or published")
        for grant in proposing.grants_named(judgement, name):
            standings += proposing.standings_under(judgement, [grant])
    if not plans and tasks:
        standings = [*account.standings, *proposing.tasks_near(judgement, account.requirement.paths, enough=None)]
    elif not plans:
        standings = list(proposing.tasks_near(judgement, lacking))
    if tasks:
        chosen = [_named(judgement, standings, task) for task in dict.fromkeys(tasks)]
    else:
        chosen = propose.needed(standings, lacking)
    return [delivery for delivery in chosen if (delivery.grant.plan.root, delivery.name) not in submitted]


def _named(judgement: Judgement, standings: list[TaskStanding], task: str) -> Delivery:
    """The one open, complete task with that id. Raises if there is none, or several."""
    namesakes = [standing for standing in standings if standing.delivery.task.id == task]
    if not namesakes:
        raise CannotCheck(f"nothing was submitted: found no task {task} for this change. Name its plan too")
    ready = [standing.delivery for standing in namesakes if standing.gap.is_open_and_complete]
    if len({delivery.name for delivery in ready}) > 1:
        names = " and ".join(sorted({delivery.grant.plan.name for delivery in ready}))
        raise CannotCheck(f"nothing was submitted: {names} each have a task {task}. Name one plan")
    if not ready:
        nearest = min(namesakes, key=lambda standing: standing.gap)
        raise Refused(f"nothing was submitted: {refusal.why_short(nearest, judgement.update.ref)}")
    return ready[0]


def tasks_to_drop(judgement: Judgement, named: Sequence[str]) -> list[Delivery]:
    """The submitted tasks whose work has since left the branch. Landing would spend them for nothing.

    Their plan then cannot finish, so the tasks that only went along to finish it are dropped too.
    """
    kept = [delivery for delivery in judgement.account.requirement.deliveries if delivery.gap is not Gap.LANDED]
    taken_out = paths_taken_out(judgement, {delivery.submission for delivery in kept if delivery.submission})
    dropped: list[Delivery] = []

    def has_lost_its_work(delivery: Delivery, others: list[Delivery]) -> bool:
        gone = covered(delivery, judgement, taken_out.get(delivery.submission or "", []))
        of_others = {path for other in others for path in covered(other, judgement, sorted(gone))}
        return bool(gone) and (not delivery.paths or not of_others.issuperset(gone))

    def went_along(delivery: Delivery, _: list[Delivery]) -> bool:
        return delivery.grant.is_complete and any(other.grant.plan == delivery.grant.plan for other in dropped)

    for is_spare in (has_lost_its_work, went_along):
        for delivery in sorted(kept, key=_dropping_order):
            others = [other for other in kept if other is not delivery]
            if delivery.task.id not in named and not _is_needed(delivery, others) and is_spare(delivery, others):
                dropped.append(delivery)
                kept = others
    return dropped


def _dropping_order(delivery: Delivery) -> tuple[bool, int]:
    """Of tasks that could stand in for each other, one with no check goes first, and then the last of its plan."""
    return delivery.is_checked, -list(delivery.contract.tasks).index(delivery.task.id)


def _is_needed(delivery: Delivery, others: Sequence[Delivery]) -> bool:
    """Whether a task has a path that none of the others has, or one of them can land only with it."""
    of_others = {path for other in others for path in other.paths + other.shared}
    return not of_others.issuperset(delivery.paths + delivery.shared) or delivery.name in prerequisites_of(others)


def covered(delivery: Delivery, judgement: Judgement, paths: list[str]) -> list[str]:
    """Those of some sorted paths that a task would account for."""
    own, _, shared = paths_of(delivery.task, delivery.contract, delivery.grant.plan.root, judgement.policy, paths)
    return own + shared


def prerequisites_of(deliveries: Sequence[Delivery]) -> set[str]:
    """The names of the tasks that have to land with some others, since those have work and no check of their own."""
    unchecked = (own for own in deliveries if own.paths and not own.gap and not own.is_checked)
    return {f"{own.grant.plan.name}/{task}" for own in unchecked for task in own.grant.prerequisites(own.task.id)}
