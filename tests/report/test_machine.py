"""Output for programs, as a CI log receives it."""

import json
import random

import pytest

from delegation_audit.report.machine import dumps
from harness import cli
from plans import Plan
from random_plans import any_step
from teams import RANGE


def test_each_annotation_names_its_rule_and_place_in_its_text(plan):
    plan.worked()
    for number in range(12):
        plan.end("d1", "failed", result=None, note=f"Try {number}.")
    *annotations, _ = cli("--format", "github", cwd=plan.root, expect=1).stdout.splitlines()
    places = [f".dwp/plans/{plan.name}/journal.ndjson:{line}: [already-terminal]" for line in range(6, 18)]
    assert [" ".join(line.split("::", 2)[2].split()[:2]) for line in annotations] == places


@pytest.mark.parametrize("text", ["##[error]x", "###[##[", "\\##[", "##\\u005b"])
def test_dumps_hides_a_runners_command_and_keeps_the_value(text):
    value = {text: [text, "##", [1]]}
    for written in (dumps(value), dumps(value, indent=None, sort_keys=True)):
        assert "##[" not in written and json.loads(written) == value


@pytest.mark.parametrize("form", ["json", "sarif"])
def test_a_runners_command_in_a_record_is_not_printed_as_it_is(tmp_path, form):
    plan = Plan(tmp_path / "shop", "PLAN_001_##[error]").worked()
    done = cli(plan.root, "--format", form, expect=1)
    assert "##[" not in done.out and plan.name in json.dumps(json.loads(done.stdout))


def test_output_does_not_depend_on_pythons_hash_seed(tmp_path):
    for number in range(6):
        plan, chance = Plan(tmp_path / "shop", f"PLAN_00{number + 1}_seeded").worked(), random.Random(number)
        for _ in range(25):
            any_step(plan, chance)
    for form in ("json", "sarif"):
        said = {cli(plan.root, "--format", form, expect=1, env={"PYTHONHASHSEED": seed}).out for seed in (1, 2, 3)}
        assert len(said) == 1


@pytest.mark.parametrize("form", ["github", "codequality", "sarif"])
def test_a_message_with_a_list_shows_no_escaped_line_end(team, shop, form):
    shop.commit("src/stray.py", verify=False)
    said = shop.cli("check", *RANGE, "--format", form, expect=1).stdout
    assert "\\\\n" not in said and ("%0A- src/stray.py" if form == "github" else " - src/stray.py") in said
