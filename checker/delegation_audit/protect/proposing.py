"""The tasks that no submission of a judged update names, and how each would stand if one did."""

from collections.abc import Collection, Iterator, Sequence

from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.plan_index import Copy, touches
from delegation_audit.protect.judge import Judgement
from delegation_audit.trust import propose
from delegation_audit.trust.decide import Account, TaskStanding, decide
from delegation_audit.trust.evidence import NewCommits, Submitted
from delegation_audit.trust.grant import Gap, Grant, grant_for

_MOST_EXPIRED = 20  # past so many plans, one whose approvals have all expired is not opened just to say so


def as_if_submitted(judgement: Judgement, submitted: Sequence[Submitted]) -> Account:
    """The account of the two end trees, had the update these submissions in place of its own."""
    return decide(judgement.change._replace(submitted=submitted, commits=NewCommits()), judgement.policy, judgement.now)


def standings_under(judgement: Judgement, grants: Sequence[Grant]) -> list[TaskStanding]:
    """How each task of some plans would stand, if it were submitted."""
    return as_if_submitted(judgement, [task for grant in grants for task in propose.every_task(grant)]).standings


def has_plan(judgement: Judgement, name: str) -> bool:
    """Whether a plan of that name is tracked, published or on disk."""
    return bool(judgement.plans.index.named(name))


def grants_named(judgement: Judgement, name: str) -> list[Grant]:
    """What each plan of that name grants."""
    return [grant for copies in judgement.plans.index.named(name) for grant in _grants_in(judgement, copies)]


def every_grant(judgement: Judgement) -> list[Grant]:
    """What each plan grants, wherever it is kept."""
    return [grant for copies in judgement.plans.index.near(None) for grant in _grants_in(judgement, copies)]


def grants_read(judgement: Judgement) -> list[Grant]:
    """What each plan grants that the judgement, or a question since, has led to."""
    return [grant_for(judgement.change, plan, judgement.policy, judgement.now) for plan in judgement.plans.read_so_far]


def current_plans(judgement: Judgement) -> list[str]:
    """The names of the plans on disk or tracked whose approvals may not all have expired."""
    here = judgement.plans.index.here()
    return [name for name, copies in here.items() if plans.may_be_current(copies, judgement.policy, judgement.now)]


def tasks_near(
    judgement: Judgement, paths: Sequence[str], first: Collection[str] = (), enough: Gap | None = Gap.UNWITNESSED
) -> Iterator[TaskStanding]:
    """The unsubmitted tasks that have some of these paths, until each path has one whose gap is `enough` or less.

    The plans that are named `first` come first, and the rest from the newest down.
    """
    left = sorted(paths)
    named = {(delivery.grant.plan.root, delivery.name) for delivery in judgement.account.requirement.deliveries}
    if not left:
        return
    for number, copies in enumerate(judgement.plans.index.near(left, first)):
        if number >= _MOST_EXPIRED and not plans.may_be_current(copies, judgement.policy, judgement.now):
            continue
        if not any(touches(copy, left) for copy in copies):
            continue
        for standing in standings_under(judgement, _grants_in(judgement, copies)):
            delivery = standing.delivery
            if (delivery.grant.plan.root, delivery.name) in named or not delivery.paths + delivery.not_allowed:
                continue
            yield standing
            if enough is not None and standing.gap <= enough:
                covered = {*delivery.paths, *delivery.shared}
                left = [path for path in left if path not in covered]
        if not left:
            return


def _grants_in(judgement: Judgement, copies: list[Copy]) -> list[Grant]:
    read = judgement.plans.from_copies(copies)
    return [grant_for(judgement.change, plan, judgement.policy, judgement.now) for plan in read]
