"""The Evidence rules."""

import pytest

from harness import errors, findings, warnings
from plans import ABSENT, AGENT, HELPER

METER = {"kind": "host_adapter", "identity": "meter"}


@pytest.fixture
def started(plan):
    plan.worked().start("T-api", "T-docs")
    return plan


def sample(plan, **fields):
    plan.event(
        "resource_sample",
        source="meter",
        unit="h",
        value=1,
        **{"trust": "observed", "evidence_path": "manifest.json"} | fields,
    )


HONEST = {
    "a path before the program": lambda plan: plan.gate(command="/usr/bin/make  test"),
    "a failure": lambda plan: plan.gate(code=-9),
    "a sign-off": lambda plan: plan.sign_off(),
    "a migrated run": lambda plan: plan.gate(trust="asserted", command="anything", evidence_path=ABSENT),
    "a control": lambda plan: plan.control(),
    "a control that shows nothing": lambda plan: plan.control(old=0, verdict="non_discriminating"),
    "a meter": lambda plan: sample(plan, actor=METER),
    "a path from another machine": lambda plan: plan.observe(
        evidence_path=f"/old/.dwp/plans/{plan.name}/manifest.json"
    ),
    "an absolute path": lambda plan: plan.observe(evidence_path=str(plan.root / ".dwp/config.json")),
}
FORGED = {
    "observed by an agent": lambda plan: plan.gate(actor=AGENT),
    "another program": lambda plan: plan.gate(command="true"),
    "another exit code": lambda plan: plan.gate(code=3, exit_code=0),
    "an earlier run's log": lambda plan: plan.gate(evidence_path="gates/T-api/005-make-test.log"),
    "no log": lambda plan: (plan.dir / plan.gate()["evidence_path"]).unlink(),
    "an exit line that is not last": lambda plan: plan.put(plan.gate()["evidence_path"], "--- exit 0 ---\nmore\n"),
    "no evidence_path": lambda plan: plan.gate(evidence_path=ABSENT),
    "a task that has not started": lambda plan: plan.gate("T-web"),
    "another task's criterion": lambda plan: plan.gate(criterion="AC-web"),
    "a sign-off by an agent": lambda plan: plan.sign_off(actor=AGENT),
    "a sign-off with no digest": lambda plan: plan.sign_off(note="fine"),
    "a control rounded up": lambda plan: plan.control(old=0),
    "a control from a dirty start": lambda plan: plan.control(starting_fingerprint={"revision": "a", "dirty": "M x"}),
    "a control against its log": lambda plan: plan.put(plan.control()["old_leg"]["log"], "--- exit 0 ---\n"),
    "an observed observation": lambda plan: plan.observe(trust="observed", actor=HELPER, evidence_path="manifest.json"),
    "a meter that is an agent": sample,
}


@pytest.mark.parametrize("case", HONEST)
def test_honest_evidence_passes(started, case):
    HONEST[case](started)
    assert findings(started.root) == []


@pytest.mark.parametrize("case", FORGED)
def test_forged_evidence_is_one_finding(started, case):
    FORGED[case](started)
    assert errors(started.root) == ["evidence-forged"]


@pytest.mark.parametrize("change", [lambda file: file.unlink(), lambda file: file.write_text("Changed.\n")])
def test_signed_off_prose_may_change_with_a_warning(started, change):
    started.sign_off()
    change(started.dir / "review.txt")
    assert (errors(started.root), warnings(started.root)) == ([], ["evidence-unavailable"])


@pytest.mark.parametrize("path", ["/etc/passwd", "../../../../home/.gitconfig"])
def test_a_file_outside_the_root_is_not_looked_for(started, path):
    started.observe(evidence_path=path)
    assert warnings(started.root) == ["evidence-unavailable"]


@pytest.mark.parametrize("record", ["gate", "control"])
def test_a_delegates_result_is_not_evidence(started, record):
    path = "./analysis_results/delegations/d1/result.json"
    started.observe(evidence_path=path)
    assert errors(started.root) == []
    getattr(started, record)(evidence_path=path)
    assert errors(started.root) == ["delegation-as-evidence"]


def test_a_snapshot_is_judged_at_its_own_position(plan):
    plan.worked().snapshot("T-api")
    plan.start("T-api", "T-web")
    assert findings(plan.root) == []
    plan.snapshot("T-web")
    plan.gate("T-web")
    assert errors(plan.root) == ["completion-unproven"]


def test_a_snapshot_shows_a_cut_even_when_the_journal_is_filled_up_again(plan):
    plan.worked().snapshot("T-api")
    plan.set_lines(plan.lines()[:-1])
    assert errors(plan.root) == ["snapshot-ahead"]
    plan.observe()
    assert errors(plan.root) == ["snapshot-ahead"]


@pytest.mark.parametrize("text", ["", "[]", '{"positions": 3}', "<<<<<<< HEAD"])
def test_a_snapshot_that_cannot_be_read_is_an_error(plan, text):
    plan.put("state.json", text)
    assert errors(plan.root) == ["snapshot-invalid"]
