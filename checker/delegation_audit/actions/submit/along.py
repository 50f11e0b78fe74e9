"""The tasks that a submission names although no path needs them: to finish a plan, or as another's prerequisites."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.actions.submit.choice import covered, prerequisites_of
from delegation_audit.actions.submit.traces import find_traces, tasks_taken_back, trace_of
from delegation_audit.protect import proposing
from delegation_audit.protect.judge import Judgement
from delegation_audit.trust.formats.submission import TaskKey
from delegation_audit.trust.grant import Gap, Grant
from delegation_audit.trust.require import Delivery


class Along(NamedTuple):
    """The tasks that go along with a change, and why others do not."""

    tasks: list[Delivery]
    notes: list[str]  # why each other such task is not named


def tasks_that_go_along(judgement: Judgement, named: Sequence[Delivery], plan_names: Sequence[str]) -> Along:
    """The complete tasks to name besides those that the change needs.

    `named` are the tasks that the branch delivers without these, and `plan_names` the plans that were asked for. Naming
    a task spends it. So none is named whose work may be on another branch, or was taken out of this one.
    """
    wanted = [
        delivery for grant in _grants(judgement, named, plan_names) for delivery in _wanted(judgement, grant, named)
    ]
    if not wanted:
        return Along([], [])
    traces = find_traces(judgement, lambda paths: {path for own in named for path in covered(own, judgement, paths)})
    along, held, taken_back = Along([], []), set(), tasks_taken_back(judgement)
    for delivery in wanted:
        plan, trace = delivery.grant.plan.name, trace_of(judgement, delivery, traces)
        if trace or TaskKey(delivery.grant.plan.root, plan, delivery.task.id) in taken_back:
            held.add(plan)
            why = f"{trace.path} {trace.how}" if trace else "this branch has taken its submission back"
            along.notes.append(
                f"{delivery.name} is complete and is not submitted, since {why}. "
                f"If it has no work left to land, run `delegation-audit submit {plan} --task {delivery.task.id}`"
            )
        else:
            along.tasks.append(delivery)
    # While a plan has work elsewhere it cannot finish, and its last tasks may yet be needed for that work.
    needed = prerequisites_of(named)
    return along._replace(tasks=[one for one in along.tasks if one.grant.plan.name not in held or one.name in needed])


def _grants(judgement: Judgement, named: Sequence[Delivery], plan_names: Sequence[str]) -> list[Grant]:
    """The plans of the change. With no change at all, those here that have begun to land, whose end may be empty."""
    grants = [delivery.grant for delivery in named]
    for name in plan_names:
        grants += proposing.grants_named(judgement, name)
    if not grants and not judgement.account.requirement.work:
        for name in proposing.current_plans(judgement):
            grants += [grant for grant in proposing.grants_named(judgement, name) if grant.landed]
    return list({(grant.plan.root, grant.plan.name): grant for grant in grants}.values())


def _wanted(judgement: Judgement, grant: Grant, named: Sequence[Delivery]) -> Iterator[Delivery]:
    """A plan's tasks that could land with the change: all if it is complete, else those that a named one needs."""
    own = [delivery for delivery in named if delivery.grant.plan.root == grant.plan.root]
    needed, taken = prerequisites_of(own), {delivery.name for delivery in own}
    if not (grant.is_complete or needed):
        return
    for standing in proposing.standings_under(judgement, [grant]):
        name = standing.delivery.name
        if standing.as_submitted.gap <= Gap.UNWITNESSED and name not in taken and (grant.is_complete or name in needed):
            yield standing.delivery
