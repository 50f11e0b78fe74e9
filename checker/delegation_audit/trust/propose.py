"""Which tasks a change should name, of those that it could."""

from collections.abc import Collection, Iterator, Sequence

from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust.decide import TaskStanding
from delegation_audit.trust.evidence import Submitted
from delegation_audit.trust.formats.submission import Submission
from delegation_audit.trust.grant import Gap, Grant
from delegation_audit.trust.require import Delivery, paths_of


def every_task(grant: Grant) -> list[Submitted]:
    """Proposes all tasks of a plan, and those that only a revision that is not yet approved has."""
    plan = grant.plan
    unapproved = tuple(task for task in plan.latest.tasks if task not in grant.contract.tasks)
    proposals = [(grant.contract, tuple(grant.contract.tasks)), (plan.latest, unapproved)]
    return [
        Submitted(None, Submission(plan.name, plan.root, contract.id, tasks), plan)
        for contract, tasks in proposals
        if tasks
    ]


def only_in_latest(grant: Grant, policy: Policy, paths: list[str]) -> Iterator[TaskStanding]:
    """The tasks that have some of these sorted paths in a revision that is not yet approved."""
    latest = grant.plan.latest
    if latest.id == grant.contract.id:
        return
    for task in latest.tasks.values():
        if own := paths_of(task, latest, grant.plan.root, policy, paths).own:
            yield TaskStanding(Delivery(grant, latest, task, None, Gap.UNSIGNED, own, [], [], []), Gap.UNSIGNED)


def needed(standings: Sequence[TaskStanding], paths: Collection[str]) -> list[Delivery]:
    """The open, complete tasks that some paths need.

    Those with checks of their own come first, and one that waits for a person is taken only as a last resort.
    """
    ready = [standing.delivery for standing in standings if standing.gap <= Gap.UNWITNESSED]
    waiting = [standing.delivery for standing in standings if Gap.UNWITNESSED < standing.gap < Gap.INCOMPLETE]
    chosen, left = list[Delivery](), set(paths)
    for candidates in ([delivery for delivery in ready if delivery.is_checked], ready, waiting):
        chosen += _fewest(candidates, left)
        left = left.difference(*(delivery.paths + delivery.shared for delivery in chosen))
    return chosen


def _fewest(candidates: Sequence[Delivery], paths: Collection[str]) -> list[Delivery]:
    """Few tasks that together cover as many of the paths as all would. Naming a task spends it, so none is spare."""
    covers = [set(candidate.paths + candidate.shared).intersection(paths) for candidate in candidates]
    left = {path for cover in covers for path in cover}
    chosen: list[int] = []
    while left:
        chosen.append(max(range(len(covers)), key=lambda at: len(covers[at] & left)))
        left -= covers[chosen[-1]]
    for at in list(chosen):
        covered_by_others = {path for other in chosen if other != at for path in covers[other]}
        if covers[at] <= covered_by_others:
            chosen.remove(at)
    return [candidates[at] for at in sorted(chosen)]


def as_submitted(deliveries: Sequence[Delivery]) -> list[Submitted]:
    """One proposed submission for each plan."""
    by_contract: dict[tuple[str, str], list[Delivery]] = {}
    for delivery in deliveries:
        by_contract.setdefault((delivery.grant.plan.root, delivery.contract.id), []).append(delivery)
    proposed = []
    for (root, contract_id), own in by_contract.items():
        tasks = tuple(delivery.task.id for delivery in own)
        proposed.append(
            Submitted(None, Submission(own[0].grant.plan.name, root, contract_id, tasks), own[0].grant.plan)
        )
    return proposed
