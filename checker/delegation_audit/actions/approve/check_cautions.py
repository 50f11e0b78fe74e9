"""What an approver is told of a plan's checks: those that no witness can run, and the tasks that can alter theirs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from delegation_audit.actions.approve.lines import quoted
from delegation_audit.journal.records.contract import Contract, Task
from delegation_audit.journal.records.files import Place, join
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.trust.earlier_tests.choice import choosing_dependencies, in_test_paths, running_the_check
from delegation_audit.trust.earlier_tests.reach import Trees
from delegation_audit.trust.require import names_plan_file

_ANY_FILE = "/a"


def about_plan_files(contract: Contract, place: Place) -> Iterator[str]:
    """A caution for the checks that name a file in the plan's folder. An agent chooses whether git tracks that."""
    if tasks := [task.id for task in contract.tasks.values() if _names_plan_file(task, place)]:
        yield (
            f"a check names a file in the plan's folder: {', '.join(tasks)}. The witness does not run it unless git "
            "tracks the plan, and the task then lands as one with no check does"
        )


def about_landing(
    tasks: Sequence[Task], contract: Contract, place: Place, policy: Policy, trees: Trees
) -> Iterator[str]:
    """The cautions for some open tasks, under a policy that asks for a witness."""
    unchecked = [task.id for task in tasks if task.surface and (not task.checks or _names_plan_file(task, place))]
    if unchecked and not policy.witness.checks:
        yield (
            "with no check for the witness, work in the surface cannot land unless a person signs it: "
            f"{', '.join(unchecked)}. Give each a check, or have a committer set `checks` under [witness]"
        )
    allowed, shared = surface_of(tuple(contract.allowed_paths), place.root), surface_of(policy.shared_paths)
    files = choosing_dependencies(sorted({*trees.new, *(path for task in tasks for path in _named(task, place))}))
    choosing = {}
    for task in tasks:
        own = [*surface_of(task.surface, place.root).among(files), *(shared.among(files) if task.surface else ())]
        choosing[task.id] = [path for path in own if allowed.covers(path)]
    if any(choosing.values()):
        yield f"may change dependencies, and so the program that runs its tests: {_with_a_path(choosing)}"


def about_own_tests(tasks: Sequence[Task], place: Place, policy: Policy, trees: Trees) -> Iterator[str]:
    """A caution for those of some open tasks whose surface holds what checks them."""
    holding, files = {}, sorted(trees.new)
    for task in tasks:
        own = surface_of(task.surface, place.root).among(files)
        checks = [*((place.root, check) for check in task.checks), *(("", check) for check in policy.witness.checks)]
        tests = in_test_paths(policy.witness, own)
        tests += [path for root, check in checks for path in running_the_check(check, root, own, trees)]
        tests += [path.removesuffix(_ANY_FILE) for path in in_test_paths(policy.witness, sorted(_named(task, place)))]
        holding[task.id] = tests if checks else []
    if any(holding.values()):
        yield (
            f"the surface holds its own tests: {_with_a_path(holding)}. Tests may be added, and the checks must also "
            "pass with those that are there now. If the work has to alter what they expect, approve with "
            "--tests-may-change"
        )


def _names_plan_file(task: Task, place: Place) -> bool:
    return any(names_plan_file(check, place.root, place.folder) for check in task.checks)


def _named(task: Task, place: Place) -> Iterable[str]:
    """The files that a surface names, whether or not they exist yet. One file stands for each folder."""
    return (join(place.root, entry) + _ANY_FILE * entry.endswith("/") for entry in task.surface)


def _with_a_path(paths: Mapping[str, Sequence[str]]) -> str:
    return ", ".join(
        f"{task} ({quoted(own[0])}{' and more' * (len(set(own)) > 1)})" for task, own in paths.items() if own
    )
