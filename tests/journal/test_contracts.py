"""The Contract and Launch rules."""

import json

import pytest

from harness import errors, findings, warnings
from plans import ABSENT, AGENT, URL, Plan, stamped


def edit(plan, name, change, restamp=False):
    document = json.loads((plan.dir / name).read_text())
    change(document)
    plan.put(name, json.dumps(stamped(document) if restamp else document))


def revoke(contract):
    contract["permissions"]["granted"].remove("agent_delegation")


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c.pop("outcome"),
        lambda c: c["tasks"].append(c["tasks"][0]),
        lambda c: c["tasks"][0].update(prerequisites=["T-api"]),
        lambda c: c["tasks"][0].update(prerequisites=["T-none"]),
        lambda c: c["tasks"][0]["gate_intent"][0].update(criterion="AC-none"),
        lambda c: c["permissions"].update(not_granted=["agent_delegation"]),
        lambda c: c.update(autonomy={}),
    ],
)
def test_an_invalid_contract_is_one_finding(plan, change):
    edit(plan.worked(), "contract.json", change, restamp=True)
    assert errors(plan.root) == ["contract-invalid"]


@pytest.mark.parametrize(
    "save", [lambda text: text.replace("\n", "\r\n").encode(), lambda text: text.encode("utf-8-sig")]
)
def test_a_contract_is_judged_by_its_content(tmp_path, save):
    plan = Plan(tmp_path / "shop", title="Cartes cadeaux à " + "x" * 300).worked()
    document = json.loads((plan.dir / "contract.json").read_text())
    plan.put("contract.json", save(json.dumps(document, indent=4, ensure_ascii=False)))
    assert findings(plan.root) == []


@pytest.mark.parametrize(
    ("name", "change", "restamp"),
    [
        ("contract.json", revoke, False),
        ("manifest.json", lambda m: m["contract"].update(id="0" * 64), False),
        ("manifest.json", lambda m: m.update(schema=URL.format("plan-manifest", 5)), False),
        ("contracts/contract.r1.json", revoke, True),
        ("contracts/contract.r2.json", lambda c: c.update(parent_contract_id="0" * 64), True),
        ("contracts/contract.r2.json", lambda c: c.update(revision=3), True),
    ],
)
def test_a_tampered_chain_is_one_finding(plan, name, change, restamp):
    plan.worked().amend()
    edit(plan, name, change, restamp)
    assert errors(plan.root) == ["contract-tampered"]


def test_a_stray_file_that_the_writer_would_load_is_tampering(plan):
    plan.amend()
    plan.put("contracts/notes.md", "Fine.\n")
    assert errors(plan.root) == []
    plan.put("contracts/mine.json", json.dumps(plan.contract | {"revision": 9}))
    assert errors(plan.root) == ["contract-tampered"]


def test_a_deleted_revision_leaves_one_unknown_contract(plan):
    plan.amend(revoke)
    plan.observe()
    (plan.dir / "contracts/contract.r2.json").unlink()
    assert errors(plan.root) == ["unknown-contract"]


def test_an_interrupted_amendment_passes_with_a_warning_at_the_next_launch(plan):
    plan.start("T-api")
    plan.amend(finish=False)
    assert findings(plan.root) == []
    plan.launch("d1")
    assert (errors(plan.root), warnings(plan.root)) == ([], ["stale-contract"])


def test_only_an_approval_may_cite_a_pending_revision(plan):
    plan.amend(finish=False)
    plan.observe(contract_id=plan.events()[-1]["contract_id"])
    assert errors(plan.root) == ["unknown-contract"]


def test_an_interrupted_amendment_may_be_replaced_by_another(plan):
    plan.amend(revoke, finish=False)
    (plan.dir / "contracts/.contract.r2.json.pending").unlink()
    plan.amend()
    assert findings(plan.worked().root) == []


@pytest.mark.parametrize(("actor", "expected"), [({}, []), ({"actor": AGENT}, ["unapproved-contract"])])
def test_a_later_revision_needs_a_humans_approval(plan, actor, expected):
    plan.amend(approve=False)
    plan.approve(**actor)
    plan.start("T-api")
    assert errors(plan.root) == expected


def test_an_old_revision_cannot_be_cited_once_a_newer_is_in_use(plan):
    plan.start("T-api")
    plan.amend(revoke)
    plan.observe()
    plan.launch("d1", contract_id=plan.first_id)
    assert errors(plan.root) == ["stale-contract"]


def test_a_delegation_can_be_closed_after_its_grant_and_task_are_gone(plan):
    plan.start("T-api")
    plan.launch("d1")
    plan.amend(lambda contract: (revoke(contract), contract["tasks"].pop(0)))
    plan.end("d1")
    assert findings(plan.root) == []


@pytest.mark.parametrize(
    ("rule", "launch"),
    [
        ("unknown-task", {"task": "T-elsewhere"}),
        ("launch-task-not-started", {"task": "T-jobs"}),
        ("launch-task-complete", {"task": "T-api"}),
        ("launch-not-parallel-safe", {"task": "T-docs"}),
        ("launch-not-parallel-safe", {"task": "T-docs", "worktree": ABSENT}),
        ("launch-not-parallel-safe", {"task": "T-docs", "worktree": None, "note": "read-only tree none"}),
        ("launch-transport", {"task": "T-web", "transport": "interactive"}),
        ("launch-transport", {"task": "T-web", "via": "my-runner"}),
        (None, {"task": "T-web"}),
        (None, {"task": "T-docs", "worktree": None}),
        (None, {"task": "T-web", "worktree": None, "note": "read-only tree none | a look"}),
        (None, {"task": "T-web", "transport": "interactive", "via": "herdr"}),
    ],
)
def test_each_launch_condition(plan, rule, launch):
    plan.worked().start("T-web", "T-docs")
    plan.launch("d2", **launch)
    plan.end("d2")
    assert errors(plan.root) == ([rule] if rule else [])


def test_a_launch_needs_the_grant(tmp_path):
    assert errors(Plan(tmp_path / "shop", grant=False).worked().root) == ["launch-not-granted"]


def test_the_policy_can_add_an_addon(plan):
    plan.start("T-api")
    plan.launch("d1", via="my-runner")
    assert findings(plan.root, '[addons.my-runner]\ntransport = "headless"\nprovides = ["subagents"]') == []


@pytest.mark.parametrize(
    ("then", "complete"),
    [
        (lambda plan: plan.gate(code=1), True),
        (lambda plan: plan.amend(invalidated=["AC-web"]), True),
        (lambda plan: plan.amend(invalidated=["AC-api"]), False),
        (lambda plan: plan.start("T-api"), False),
        (lambda plan: (plan.start("T-api"), plan.gate(trust="imported")), False),
        (lambda plan: plan.amend(lambda c: c["tasks"][0].update(gate_intent=[]), ["AC-api"]), True),
    ],
)
def test_when_a_task_is_complete(plan, then, complete):
    then(plan.worked())
    plan.launch("d2")
    assert errors(plan.root) == ["launch-task-complete"] * complete


@pytest.mark.parametrize(("config", "expected"), [({"agentkit": {"enabled": False}}, 1), ({}, 0)])
def test_a_disabled_addon_is_a_warning_while_its_delegation_is_open(plan, config, expected):
    plan.start("T-api")
    plan.launch("d1")
    plan.put("../../config.json", json.dumps({"addons": config}))
    assert warnings(plan.root) == ["launch-addon-disabled"] * expected
    plan.end("d1")
    assert warnings(plan.root) == []
