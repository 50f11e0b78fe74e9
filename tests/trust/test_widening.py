"""Which differences between two revisions are shown as wider."""

import pytest

from delegation_audit.trust import widening
from delegation_audit.trust.widening import ScopeChange
from plans import new_contract

API = "T-api"


def contract():
    return new_contract("PLAN_001_gift_cards")


def edited(path, edit):
    document = contract()
    *parents, key = path
    part = document
    for parent in parents:
        part = part[parent]
    part[key] = edit(part.get(key))
    return document


def one_more(values):
    return [*values, "more"]


@pytest.mark.parametrize(
    ("path", "task", "widens", "more", "less"),
    [
        (("permissions", "granted"), None, True, "grants", "no longer grants"),
        (("scope", "allowed_paths"), None, True, "allows the paths", "no longer allows the paths"),
        (("scope", "allowed_command_classes"), None, True, "allows the commands", "no longer allows the commands"),
        (("scope", "forbidden_operations"), None, False, "forbids", "no longer forbids"),
        (("tasks", 0, "touched_surface"), API, True, "may now also change", "may no longer change"),
    ],
)
def test_one_more_in_a_list_and_one_fewer_go_opposite_ways(path, task, widens, more, less):
    old, new = contract(), edited(path, one_more)
    assert widening.changes(old, new) == [ScopeChange(widens, task, more, ("more",))]
    assert widening.changes(new, old) == [ScopeChange(not widens, task, less, ("more",))]
    assert widening.other_changes(old, new) == []


def test_a_check_that_is_dropped_or_reworded_is_wider_and_an_added_one_is_not():
    path, other = ("tasks", 0, "gate_intent"), {"criterion": "AC-api", "check": "make lint"}
    added, reworded = edited(path, lambda checks: [*checks, other]), edited(path, lambda _: [other])
    assert widening.changes(contract(), added) == [ScopeChange(False, API, "now also runs", ("make lint",))]
    assert widening.changes(contract(), reworded) == [
        ScopeChange(True, API, "no longer runs", ("make test",)),
        ScopeChange(True, API, "runs instead", ("make lint",)),
    ]


def test_closing_a_criterion_with_no_run_and_running_in_parallel_are_wider():
    waivable = edited(("acceptance", "criteria", 0, "accepted_evidence"), one_more)
    assert widening.changes(contract(), waivable) == [
        ScopeChange(True, API, "can now be closed without a run, for", ("AC-api",))
    ]
    assert widening.changes(waivable, contract()) == [ScopeChange(False, API, "now needs a run for", ("AC-api",))]
    alone = contract()
    del alone["tasks"][0]["parallel_safe"]
    assert widening.changes(alone, contract()) == [ScopeChange(True, API, "is now parallel_safe")]
    assert widening.changes(contract(), alone) == [ScopeChange(False, API, "is no longer parallel_safe")]


def test_any_change_of_autonomy_is_wider():
    old, new = (contract() | {"autonomy": own} for own in ({"a": 1, "b": "x", "c": 3}, {"a": 1, "b": "y", "d": ["z"]}))
    assert widening.changes(old, new) == [
        ScopeChange(True, None, "sets autonomy.b to", ("y",)),
        ScopeChange(True, None, "no longer sets autonomy.c"),
        ScopeChange(True, None, "sets autonomy.d to", ("z",)),
    ]


def test_a_new_task_is_wider_and_is_mentioned_once():
    fewer = edited(("tasks",), lambda tasks: tasks[1:])
    del fewer["acceptance"]["criteria"][0]
    assert widening.changes(fewer, contract()) == [ScopeChange(True, API, widening.NEW_TASK)]
    assert widening.changes(contract(), fewer) == [ScopeChange(False, API, "is removed")]
    assert widening.other_changes(fewer, contract()) == widening.other_changes(contract(), fewer) == []
    assert ScopeChange(True, API, widening.NEW_TASK) in widening.changes(None, contract())


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (("tasks", 0, "title"), API),
        (("acceptance", "criteria", 0, "statement"), "AC-api"),
        (("permissions", "not_granted"), "not_granted"),
        (("unknown",), "unknown"),
    ],
)
def test_any_other_difference_is_named(path, name):
    new = edited(path, lambda _: "other") | {"revision": 2}
    assert widening.changes(contract(), new) == [] and widening.other_changes(contract(), new) == [name]
