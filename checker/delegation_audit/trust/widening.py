"""What a revision allows, and how that differs from an earlier one. This is the one definition of "wider"."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from delegation_audit.journal.records.documents import Json

NEW_TASK = "is new"
_BOOKKEEPING = ("revision", "contract_id", "parent_contract_id", "created_at")


class ScopeChange(NamedTuple):
    """One way in which a revision allows more or less than another."""

    widens: bool
    task: str | None
    what: str  # our words
    values: tuple[str, ...] = ()  # the contract's


class TaskScope(NamedTuple):
    """What a contract allows one task."""

    surface: tuple[str, ...]
    checks: tuple[tuple[str, str], ...]  # each with its criterion
    parallel_safe: bool
    waivable: tuple[str, ...]  # criteria that something other than a run can close


def tasks_of(document: Json) -> dict[str, TaskScope]:
    """The scope of each task of a contract, by the task's id."""
    accepted = {criterion["id"]: criterion["accepted_evidence"] for criterion in document["acceptance"]["criteria"]}
    scopes = {}
    for task in document["tasks"]:
        checks = tuple((intent["criterion"], intent["check"]) for intent in task["gate_intent"])
        waivable = tuple(dict.fromkeys(name for name, _ in checks if set(accepted[name]) - {"observed"}))
        scopes[task["id"]] = TaskScope(
            tuple(task["touched_surface"]), checks, task.get("parallel_safe", False), waivable
        )
    return scopes


def changes(old: Json | None, new: Json) -> list[ScopeChange]:
    """How a revision differs from `old` in what it allows; with no `old`, all that it allows.

    A check that is only reworded may be weaker, so it counts as wider.
    """
    before, after = tasks_of(old) if old else {}, tasks_of(new)
    differences = [*_plan_changes(old, new), *_autonomy_changes(old, new)]
    for name, scope in after.items():
        differences += (
            _task_changes(name, before[name], scope) if name in before else [ScopeChange(True, name, NEW_TASK)]
        )
    return differences + [ScopeChange(False, name, "is removed") for name in before if name not in after]


def _lacking(these: Iterable[str], those: Iterable[str]) -> tuple[str, ...]:
    had = set(those)
    return tuple(dict.fromkeys(value for value in these if value not in had))


def _plan_changes(old: Json | None, new: Json) -> Iterator[ScopeChange]:
    for part, key, more, less, more_widens in (
        ("permissions", "granted", "grants", "no longer grants", True),
        ("scope", "allowed_paths", "allows the paths", "no longer allows the paths", True),
        ("scope", "allowed_command_classes", "allows the commands", "no longer allows the commands", True),
        ("scope", "forbidden_operations", "forbids", "no longer forbids", False),
    ):
        was, now = old[part][key] if old else [], new[part][key]
        for widens, what, values in (
            (more_widens, more, _lacking(now, was)),
            (not more_widens, less, _lacking(was, now)),
        ):
            if values:
                yield ScopeChange(widens, None, what, values)


def _autonomy_changes(old: Json | None, new: Json) -> Iterator[ScopeChange]:
    """How the settings under `autonomy` differ.

    Any change counts as wider: a setting that is left out falls back on a default that we do not know.
    """
    was, now = (old or {}).get("autonomy", {}), new.get("autonomy", {})
    for key in sorted(was.keys() | now.keys()):
        if key not in now:
            yield ScopeChange(True, None, f"no longer sets autonomy.{key}")
        elif now[key] != was.get(key):
            values = now[key] if isinstance(now[key], list) else [json.dumps(now[key]).strip('"')]
            yield ScopeChange(True, None, f"sets autonomy.{key} to", tuple(values))


def _task_changes(name: str, old: TaskScope, new: TaskScope) -> Iterator[ScopeChange]:
    dropped = tuple(check for criterion, check in old.checks if (criterion, check) not in new.checks)
    added = tuple(check for criterion, check in new.checks if (criterion, check) not in old.checks)
    for widens, what, values in (
        (True, "may now also change", _lacking(new.surface, old.surface)),
        (False, "may no longer change", _lacking(old.surface, new.surface)),
        (True, "no longer runs", dropped),
        (True, "runs instead", added) if dropped else (False, "now also runs", added),
        (True, "can now be closed without a run, for", _lacking(new.waivable, old.waivable)),
        (False, "now needs a run for", _lacking(old.waivable, new.waivable)),
    ):
        if values:
            yield ScopeChange(widens, name, what, values)
    if old.parallel_safe != new.parallel_safe:
        yield ScopeChange(new.parallel_safe, name, f"is {'now' if new.parallel_safe else 'no longer'} parallel_safe")


def other_changes(old: Json, new: Json) -> list[str]:
    """Every other part that differs, so that no change is signed without a mention."""
    was, now = _rest(old), _rest(new)
    gone_or_new = tasks_of(old).keys() ^ tasks_of(new).keys()
    checked = [{name for task in tasks_of(document).values() for name, _ in task.checks} for document in (old, new)]
    told = gone_or_new | {name for name in checked[0] | checked[1] if (name in was) != (name in now)}
    return [key for key in was | now if was.get(key) != now.get(key) and key not in told]


def _rest(document: Json) -> Json:
    """What `changes` does not compare, with each task and criterion under its id."""
    left_out = (*_BOOKKEEPING, "tasks", "scope", "permissions", "acceptance", "autonomy")
    rest = {key: value for key, value in document.items() if key not in left_out}
    rest["not_granted"] = set(document["permissions"]["not_granted"])
    rest |= {criterion["id"]: criterion for criterion in document["acceptance"]["criteria"]}
    return rest | {task["id"]: (task["title"], task["prerequisites"]) for task in document["tasks"]}
