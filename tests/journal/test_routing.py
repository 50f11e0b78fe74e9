"""Requests, offers, routing and receipts: the Python API, the writer and the Routing rules."""

import json
from itertools import permutations

import pytest

from delegation_audit import NoRunner, Offer, Receipt, Request, route
from harness import cli, errors
from plans import write

OFFERS = [Offer("wide", ["a", "b", "c"]), Offer("two", ["a", "b", "b", "b"]), Offer("other", ["b", "a"], 4)]


@pytest.mark.parametrize(
    ("request_", "name"),
    [(Request("éé", needs=["a"]), "other"), (Request("ééx", needs=["a"]), "two"), (Request("", needs=["c"]), "wide")],
)
def test_the_least_capable_offer_wins_in_any_order(request_, name):
    assert {route(request_, offers).name for offers in permutations(OFFERS)} == {name}


def test_no_runner_gives_each_offers_reason():
    with pytest.raises(NoRunner) as raised:
        route(Request("too long", needs=["b"]), [OFFERS[2], Offer("bare", max_goal_bytes=-1)])
    assert "4 bytes" in raised.value.reasons["other"] and raised.value.reasons["bare"] == "does not provide b"


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "completed"},
        {"status": "completed", "summary": "ok", "failure": "no"},
        {"status": "refused"},
        {"status": "done", "summary": "ok"},
        {"summary": "ok"},
    ],
)
def test_nothing_is_filled_into_a_receipt(fields):
    with pytest.raises(ValueError, match="invalid receipt"):
        Receipt.from_json(fields)


def test_constraints_and_artifacts_are_carried_unchanged():
    request, receipt = (
        Request("go", constraints={"x": [1, None]}),
        Receipt("refused", failure="busy", artifacts=[{"a": 1}]),
    )
    assert Request.from_json(request.to_json()) == request
    assert Receipt.from_json(receipt.to_json()) == receipt and receipt.journal_state == "failed"


@pytest.fixture
def ask(plan, addons):
    plan.start("T-api")
    return lambda *flags, **options: cli(
        "delegate", *flags, "--plan", plan.dir, "--task", "T-api", "--id", "d1", **options
    )


def edit_request(plan, **fields):
    file = plan.result("d1").with_name("request.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def test_the_writer_routes_by_needs_and_the_checker_holds_it_to_the_request(plan, ask, tmp_path):
    request = write(tmp_path / "request.json", '{"goal": "Do it", "constraints": {"minutes": 5}}')
    said = ask("launch", "--worktree", "../a", "--request", request, "--needs", "gpu", expect=5).out
    assert "agentkit does not provide gpu; herdr does not provide gpu" in said
    assert (
        json.loads(ask("launch", "--worktree", "../a", "--request", request, "--needs", "model_routing").stdout)["via"]
        == "agentkit"
    )
    assert errors(plan.root) == []
    for fields, rule in (
        ({"needs": []}, "route-not-least"),
        ({"needs": ["gpu"]}, "capability-unmet"),
        ({"goal": 3}, "capability-unmet"),
    ):
        edit_request(plan, **fields)
        assert errors(plan.root) == [rule]


def test_naming_the_addon_is_not_routing(plan, ask, tmp_path):
    ask(
        "launch",
        "--worktree",
        "../a",
        "--prompt",
        write(tmp_path / "p", "Do it"),
        "--needs",
        "subagents",
        "--via",
        "agentkit",
    )
    assert errors(plan.root) == []


def test_a_refused_receipt_is_journaled_as_failed_and_shown_as_refused(plan, ask, tmp_path):
    plan.launch("d1")
    ask("collect", "--receipt", write(tmp_path / "r.json", '{"status": "refused"}'), expect=1)
    ask("collect", "--receipt", write(tmp_path / "r.json", '{"status": "refused", "failure": "no key"}'))
    assert (plan.events()[-1]["state"], errors(plan.root)) == ("failed", [])
    cli("report", plan.root, "--output", tmp_path / "page.html")
    for shown in (
        cli("status", plan.root).out,
        ask("observe").out,
        (tmp_path / "page.html").read_text().partition("<table>")[2],
    ):
        assert "refused" in shown


@pytest.mark.parametrize(("status", "expected"), [("completed", 0), ("refused", 1), ("great", 1)])
def test_a_receipt_agrees_with_the_journal(plan, status, expected):
    texts = {"summary": "ok"} if status == "completed" else {"failure": "no"}
    plan.worked().put("analysis_results/delegations/d1/receipt.json", json.dumps({"status": status} | texts))
    assert errors(plan.root) == ["receipt-invalid"] * expected
