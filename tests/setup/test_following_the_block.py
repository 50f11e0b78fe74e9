"""An agent that follows both DWP and the block in AGENTS.md gets its plan landed."""

import json

import pytest

from isolation import needs_sandbox
from plans import Plan
from terminals import answering
from witnesses import requests_on, serving, wait_for

pytestmark = [pytest.mark.slow, needs_sandbox]
ASKED, UNFORESEEN = "a person has been asked", ".agents/skills/cards/SKILL.md"


@pytest.fixture
def approved(team, shop, lead):
    """Two tasks and a Final Review with no check, published and approved once. The agent is on a new branch."""

    def change(contract):
        api, web, review = contract["tasks"]
        web["prerequisites"] = [api["id"]]
        review.update(gate_intent=[], prerequisites=[api["id"], web["id"]])
        contract["acceptance"]["criteria"].pop()
        contract["scope"]["allowed_paths"] = ["src/", "docs/"]
        contract["permissions"]["granted"] += ["git_operations", "network_access"]

    surfaces = {"api": ["src/api/", "docs/"], "web": ["src/web/", "docs/"], "review": ["src/", "docs/"]}
    plan = Plan(shop.path, "PLAN_002_store_credit", surfaces=surfaces)
    plan.amend(change)
    shop.cli("publish")
    lead.cli("fetch")
    lead.cli("approve", plan.name, "--yes")
    assert "approved: revision 2" in shop.cli("status").out
    shop("switch", "-qc", "credit")
    return plan


def do_task(shop, plan, task, *paths):
    plan.start(task)
    for path in paths:
        shop.write(path, f"LIMIT = 5  # {task}\n")
    plan.gate(task)
    shop.commit()


def is_finished(shop, plan):
    shop("fetch", "-q")
    plans = json.loads(shop.cli("status", "--format", "json").stdout)["plans"]
    return next(each["finished"] for each in plans if each["plan"] == plan.name)


def test_a_whole_plan_lands_at_the_end_after_one_answer(audit, team, shop, server, lead, approved):
    do_task(shop, approved, "T-api", "src/api/cards.py", "docs/cards.md")
    do_task(shop, approved, "T-web", "src/web/app.js", "docs/cards.md", UNFORESEEN)
    approved.start("T-review")
    shop.commit()
    said = shop.cli("land", expect=1).out
    assert f"asked about {UNFORESEEN}" in said and ASKED in said
    assert "waits for person" in shop.cli("status").out
    answering(lead, ["y"], "approve")
    with serving(team):
        wait_for(lambda: not requests_on(server))
    assert is_finished(shop, approved) and audit.faults("--strict", expect=0) == []
    assert not shop.text("diff", "origin/main", "HEAD")


def test_work_goes_on_in_the_same_branch_while_a_person_is_asked(audit, team, shop, server, lead, approved):
    do_task(shop, approved, "T-api", "src/api/cards.py", "docs/cards.md", UNFORESEEN)
    assert ASKED in shop.cli("land", expect=1).out
    do_task(shop, approved, "T-web", "src/web/app.js", "docs/cards.md")
    answering(lead, ["y"], "approve")
    with serving(team):
        wait_for(lambda: not requests_on(server))
        assert not is_finished(shop, approved)
        approved.start("T-review")
        shop.cli("land")
    assert is_finished(shop, approved) and audit.faults("--strict", expect=0) == []
