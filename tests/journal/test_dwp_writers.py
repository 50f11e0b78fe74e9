"""Where DWP's writers differ from each other: unapproved amendments, prerequisites, invariants, and newer records."""

import json

import pytest

import plans
from delegation_audit.journal.records.generations import NEWEST
from harness import errors, findings, warnings
from plans import HUMAN, URL, Plan, stamped

BLOCKER = {"task": "T-api", "action": "raised", "reason": "No key.", "needs": "A key.", "class": "C3"}


def cut_off(plan):
    """An amendment of AC-api that stops before its approval. Returns the id of the pending revision."""
    plan.amend(invalidated=["AC-api"], approve=False, finish=False)
    return json.loads((plan.dir / "contracts/.contract.r2.json.pending").read_text())["contract_id"]


def planned(tmp_path, monkeypatch, change, generation=7):
    """A plan whose first revision has that change."""
    usual = plans.new_contract

    def changed(*arguments, **options):
        contract = usual(*arguments, **options)
        change(contract)
        return contract

    monkeypatch.setattr(plans, "new_contract", changed)
    return Plan(tmp_path / "shop", generation=generation)


@pytest.mark.parametrize("completed", [["T-api"], []], ids=["newer writer", "older writer"])
def test_either_writers_snapshot_passes_after_an_amendment_was_cut_off(plan, completed):
    cut_off(plan.worked())
    plan.snapshot(*completed)
    assert findings(plan.root) == []


def test_the_amendment_counts_from_its_approval_on(plan):
    pending = cut_off(plan.worked())
    plan.snapshot("T-api")
    plan.approve(contract_id=pending)
    assert errors(plan.root) == []
    plan.snapshot("T-api")
    assert errors(plan.root) == ["completion-unproven"]


def test_a_run_between_an_amendment_and_its_approval_counts(plan):
    pending = cut_off(plan.worked())
    plan.gate()
    plan.approve(contract_id=pending)
    plan.snapshot("T-api")
    assert errors(plan.root) == []


def test_an_amendment_that_announces_no_revision_counts_at_once(plan):
    cut_off(plan.worked())
    plan.edit(6, note="by hand")
    plan.snapshot("T-api")
    assert errors(plan.root) == ["completion-unproven"]


@pytest.mark.parametrize("later_revision", [False, True])
def test_leaving_the_approval_out_carries_no_evidence_over_to_new_terms(plan, later_revision):
    plan.worked().amend(invalidated=["AC-api"], approve=False)
    if later_revision:
        plan.amend()
    plan.snapshot("T-api")
    assert errors(plan.root) == ["completion-unproven"]


@pytest.mark.parametrize(
    ("act", "rule"),
    [
        (lambda plan: plan.launch("d2"), "launch-task-complete"),
        (lambda plan: plan.event("blocker", **BLOCKER), "blocker-invalid"),
    ],
)
@pytest.mark.parametrize("gated_again", [False, True])
def test_an_older_writer_may_take_the_task_up_again(tmp_path, act, rule, gated_again):
    plan = Plan(tmp_path / "shop", generation=8)
    cut_off(plan.worked())
    if gated_again:
        plan.gate()
    act(plan)
    assert errors(plan.root) == ([rule] if gated_again else [])


@pytest.mark.parametrize(("launched_after", "expected"), [(True, ["surface-overlap"]), (False, [])])
def test_only_a_delegate_launched_after_the_cut_owns_the_tasks_paths(tmp_path, launched_after, expected):
    plan = Plan(tmp_path / "shop", surfaces={"api": ["src/"], "web": ["src/web/"]})
    plan.start("T-api", "T-web")
    if not launched_after:
        plan.launch("d1")
    plan.gate()
    cut_off(plan)
    if launched_after:
        plan.launch("d1")
    plan.launch("d2", "T-web")
    assert errors(plan.root) == expected


@pytest.mark.parametrize(
    ("before", "warns"),
    [
        (lambda plan: None, True),
        (lambda plan: plan.start("T-api"), True),
        (lambda plan: (plan.start("T-api"), plan.gate(code=1)), True),
        (lambda plan: plan.worked().start("T-api"), True),
        (lambda plan: plan.worked().amend(invalidated=["AC-api"]), True),
        (lambda plan: plan.worked(), False),
        (lambda plan: cut_off(plan.worked()), False),
    ],
)
def test_a_start_before_its_prerequisite_is_complete_is_a_warning(tmp_path, monkeypatch, before, warns):
    plan = planned(tmp_path, monkeypatch, lambda contract: contract["tasks"][1].update(prerequisites=["T-api"]))
    before(plan)
    plan.start("T-web", "T-docs")
    assert errors(plan.root) == []
    assert warnings(plan.root) == (["prerequisite-incomplete"] if warns else [])


def with_invariant(contract):
    contract["invariants"] = [{"id": "INV-data", "statement": "No order is lost."}]


@pytest.mark.parametrize(
    ("generation", "statements", "warns"),
    [
        (7, ["INV-data: fail: an order was lost"], True),
        (7, ["INV-data: pass", "INV-data: fail"], True),
        (7, ["INV-data: fail", "INV-data: passable"], True),
        (7, ["INV-data: fail", "INV-data: pass"], False),
        (7, ["INV-data: failure would be costly", "INV-other: fail"], False),
        (7, [], False),
        (8, [], True),
        (8, ["INV-data: pass"], False),
    ],
)
def test_an_unmet_invariant_beside_a_complete_task_is_a_warning(tmp_path, monkeypatch, generation, statements, warns):
    plan = planned(tmp_path, monkeypatch, with_invariant, generation)
    plan.observe("INV-data: pass")
    plan.start("T-api")
    for statement in statements:
        plan.observe(statement)
    assert findings(plan.root) == []
    plan.gate()
    assert errors(plan.root) == []
    assert warnings(plan.root) == (["invariant-unmet"] if warns else [])


def test_an_evaluation_is_seen_deep_in_a_long_journal(tmp_path, monkeypatch):
    plan = planned(tmp_path, monkeypatch, with_invariant).worked()
    for number in range(9000):
        plan.observe("INV-data: fail" if number == 8000 else "The cache is cold. " * 10)
    assert warnings(plan.root) == ["invariant-unmet"]


def change_file(plan, name, change, stamp=lambda document: document):
    document = json.loads((plan.dir / name).read_text())
    change(document)
    plan.put(name, json.dumps(stamp(document)))


def newer_snapshot(plan):
    plan.snapshot()
    change_file(plan, "state.json", lambda state: state["tasks"][0].update(status="parked"))


NEWER = {
    "a type": (lambda plan: plan.event("handoff", to="night-shift"), "event-schema"),
    "a field": (lambda plan: plan.observe(confidence=3), "event-schema"),
    "an inner field": (lambda plan: plan.observe(actor=HUMAN | {"team": "shop"}), "event-schema"),
    "a value": (lambda plan: plan.observe(trust="attested"), "event-schema"),
    "a generation": (lambda plan: plan.observe(schema=URL.format("journal-event", NEWEST + 1)), "wrong-plan"),
    "a contract's field": (lambda plan: plan.amend(lambda contract: contract.update(budget=3)), "contract-invalid"),
    "a manifest's field": (
        lambda plan: change_file(plan, "manifest.json", lambda manifest: manifest.update(owner="shop")),
        "contract-invalid",
    ),
    "a snapshot's status": (newer_snapshot, "snapshot-invalid"),
}
NO_WRITERS = {
    "a field, typed by hand": (lambda plan: plan.observe(confidence=3, spell=json.dumps), "event-schema"),
    "a type with no actor": (lambda plan: plan.event("handoff", actor=plans.ABSENT), "event-schema"),
    "a field beside a missing one": (lambda plan: plan.observe(confidence=3, trust=plans.ABSENT), "event-schema"),
    "a delegation with trust": (lambda plan: plan.launch("d2", trust="observed"), "event-schema"),
    "a blocker in v7": (lambda plan: plan.event("blocker", **BLOCKER), "event-schema"),
    "an older generation": (lambda plan: plan.observe(schema=URL.format("journal-event", 6)), "wrong-plan"),
    "a contract edited in place": (
        lambda plan: change_file(plan, "contract.json", lambda contract: contract.update(budget=3)),
        "contract-invalid",
    ),
    "a contract with a cycle": (
        lambda plan: change_file(
            plan, "contract.json", lambda contract: contract["tasks"][0].update(prerequisites=["T-api"]), stamped
        ),
        "contract-invalid",
    ),
}


@pytest.mark.parametrize("case", [*NEWER, *NO_WRITERS])
def test_only_what_a_newer_dwp_may_have_written_says_to_upgrade(plan, case):
    change, rule = (NEWER | NO_WRITERS)[case]
    change(plan.worked())
    (error,) = (found for found in findings(plan.root) if found.severity == "error")
    assert error.rule == rule
    assert ("upgrade delegation-audit first" in error.hint.partition("repair")[0]) == (case in NEWER)


def test_every_hook_says_to_upgrade_before_it_says_to_repair(shop, server, tracked):
    tracked.event("handoff", to="night-shift")
    at_commit = shop.blocked("event-schema")
    shop.commit(verify=False)
    for said in (at_commit, shop.refused("event-schema")):
        assert said.index("upgrade delegation-audit first") < said.index("delegation-audit repair")
