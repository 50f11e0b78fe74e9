"""Cases in which a short cut, or the tidying of output, could change a verdict. Each has its near miss."""

import json
import os
import shutil

import pytest

from delegation_audit.journal.records import schemas
from delegation_audit.system.writing import scratch_name
from harness import Git, cli, errors, findings, ssh_key
from histories import work
from plans import SURFACES, Plan, sha256, write
from random_plans import block

pytestmark = pytest.mark.slow


def waivers(*marks):
    return "".join(f'[[waivers]]\nfingerprint = "{mark}"\nreason = "Seen"\n' for mark in marks)


def marks(shop, *source):
    return [one["fingerprint"] for one in shop.report(*source)["findings"] if one["severity"] == "error"]


def judged(shop, rule):
    """Commits all, and has the commit hook, a range and the server each find this rule broken, or none."""
    shop.blocked(rule) if rule else shop.commit()
    if rule:
        shop.commit(verify=False)
    pushed(shop, rule)


def pushed(shop, rule):
    assert set(shop.rules("--range", "origin/main..HEAD", expect=int(bool(rule)))) == ({rule} if rule else set())
    shop.refused(rule) if rule else shop.push()


@pytest.mark.parametrize("grant", [False, True])
def test_a_waived_repeat_of_a_seq_does_not_excuse_its_launch(shop, server, grant):
    plan = Plan(shop.path, grant=grant)
    plan.start("T-api")
    plan.launch("d1", seq=2)
    waiver = waivers(*(one.fingerprint for one in findings(shop.path) if one.rule == "broken-sequence"))
    shop.policy(waiver)
    write(server.path / "delegation-audit.toml", waiver)
    shop.push()
    judged(shop, None if grant else "launch-not-granted")


@pytest.mark.parametrize("started", [False, True])
def test_a_waived_gap_hides_no_later_forgery(plan, started):
    plan.observe(seq=9)
    write(plan.root / ".delegation-audit.toml", waivers(*(one.fingerprint for one in findings(plan.root))))
    plan.start(*["T-api"] * started)
    plan.launch("d1")
    said = cli("check", "--strict", plan.root, expect=int(not started)).out
    assert ("launch-task-not-started" in said) != started


@pytest.mark.parametrize("rewritten", [True, False])
def test_citing_a_gate_log_as_a_result_does_not_let_it_change(shop, server, tracked, rewritten):
    shop.push()
    path = tracked.events()[-1]["evidence_path"]
    text = b"Fine.\n" * rewritten + (tracked.dir / path).read_bytes()
    tracked.put(path, text)
    tracked.end(work.launch(tracked), result_path=path, result_digest="sha256:" + sha256(text))
    judged(shop, "history-rewritten" if rewritten else None)


@pytest.mark.parametrize("cut", [True, False])
def test_a_removed_plan_must_come_back_whole_through_a_merge(tmp_path, shop, server, tracked, cut):
    copy = shutil.copytree(tracked.dir, tmp_path / "copy")
    shop("rm", "-rq", tracked.dir)
    shop.commit()
    shop.push()
    shop("checkout", "-q", "-b", "older", "HEAD~2")
    shutil.copytree(copy, tracked.dir)
    tracked.set_lines(tracked.lines()[: 4 if cut else 5])
    shop.commit()
    assert shop.rules("--range", "main..older") == ["history-rewritten"] * cut
    shop("checkout", "-q", "main")
    shop("merge", "--no-commit", "older")
    judged(shop, "history-rewritten" if cut else None)


@pytest.mark.parametrize("cut", [True, False])
def test_a_stand_in_does_not_hide_a_removed_plan(tmp_path, shop, server, tracked, cut):
    copy = shutil.copytree(tracked.dir, tmp_path / "copy")
    shop("rm", "-rq", tracked.dir)
    shop.commit()
    tracked.put("manifest.json", '{"schema": "https://deepworkplan.com/schema/plan-manifest/v5.json"}')
    shop.commit()
    shop.push()
    shutil.copytree(copy, tracked.dir, dirs_exist_ok=True)
    tracked.set_lines(tracked.lines()[: 4 if cut else 5])
    judged(shop, "history-rewritten" if cut else None)


@pytest.mark.parametrize("closed", [False, True])
def test_a_plan_may_be_closed_and_removed_in_one_push(shop, server, tracked, closed):
    work.launch(tracked)
    shop.commit()
    shop.push()
    work.close_all(tracked) if closed else tracked.observe()
    shop.commit()
    shutil.rmtree(tracked.dir)
    judged(shop, None if closed else "plan-removed")


@pytest.mark.parametrize(("restarted", "more"), [("T-api", 2), ("T-api", 20), ("T-docs", 20)])
def test_an_overlap_of_one_commit_is_found_however_long_the_push(shop, server, restarted, more):
    plan = Plan(shop.path, surfaces=SURFACES | {"all": ["src/"]})
    work.launch(plan)
    plan.gate()
    wide = work.launch(plan, "T-all")
    shop.commit()
    shop.push()
    for change in [lambda: plan.start(restarted), lambda: plan.end(wide, "cancelled"), *[plan.observe] * more]:
        change()
        shop.commit(verify=False)
    pushed(shop, "surface-overlap" if restarted == "T-api" else None)


RESULTS = {
    "at the root": work.collect_at_root,
    "behind a link to the root": lambda plan: work.collect_through_link(plan, plan.root),
}


@pytest.mark.parametrize("where", RESULTS)
@pytest.mark.parametrize(("edit", "append"), [(True, True), (True, False), (False, True)])
def test_a_result_outside_the_plan_is_held_to_its_digest(shop, server, plan, where, edit, append):
    file = RESULTS[where](plan)
    shop.commit()
    shop.push()
    (file if edit else file.with_name("beside.json")).write_text("other")
    if append:
        plan.observe()
    judged(shop, "result-digest" if edit else None)


def test_a_waived_change_behind_a_link_stays_waived_on_disk(shop, plan):
    file = work.collect_through_link(plan, plan.dir)
    shop.commit()
    file.write_text("other")
    shop.commit(verify=False)
    assert shop.rules() == ["result-digest"]
    shop.policy(waivers(*marks(shop)))
    assert shop.rules(expect=0) == []


@pytest.mark.parametrize(("order", "code"), [("ab", 1), ("ba", 1), ("bb", 0)])
def test_a_warning_in_one_root_does_not_replace_an_error_in_another(tmp_path, order, code):
    for name in "ab":
        Plan(Git.init(tmp_path / name, hooks=False).path).worked().forge()
    write(tmp_path / "b/.delegation-audit.toml", '[rules]\nalready-terminal = "warning"\n')
    assert ("error[already-terminal]" in cli("check", *order, expect=code).out) == bool(code)


@pytest.fixture
def delegate(shop, plan):
    """The worktree of d1, which is open for T-api, as d2 is for T-web."""
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.launch("d2", "T-web")
    shop.commit()
    return shop.worktree("d1")


def test_a_waiver_covers_one_change_of_a_file(tmp_path, delegate):
    delegate.commit("README.md", verify=False)
    policy = write(tmp_path / "policy.toml", waivers(*marks(delegate, "--range", "main..HEAD")))
    assert "1 waived" in delegate.cli("check", "--range", "main..HEAD", "--policy", policy).out
    delegate("rm", "-q", "README.md")
    delegate.commit(verify=False)
    assert delegate.rules("--range", "main..HEAD", "--policy", policy) == ["delegate-out-of-scope"]


@pytest.mark.parametrize(("path", "expected"), [("src/web/a.js", ["delegate-out-of-scope"]), ("src/api/a.py", [])])
def test_another_delegations_trailer_does_not_free_a_commit_from_its_branch(plan, delegate, path, expected):
    delegate.write(path)
    delegate("add", "-A")
    names = ["d2"] + ["d1"] * (not expected)
    message = "Work\n\n" + "".join(f"Delegation: {plan.name}/{name}\n" for name in names)
    delegate("-c", f"core.hooksPath={os.devnull}", "commit", "-q", "-m", message)
    assert delegate.rules("--range", "main..HEAD") == expected


@pytest.mark.parametrize(
    ("file", "text"),
    [("state.json", "{}"), ("state.json", "{"), ("journal.seal", "{}"), ("contract.json", "{"), ("manifest.json", "{")],
)
def test_a_fingerprint_does_not_depend_on_a_librarys_wording(tmp_path, plan, monkeypatch, file, text):
    policy = f'[seals]\nallowed_signers = ["a {ssh_key(tmp_path / "key")}"]'
    problem, start = schemas.problem, json.JSONDecodeError.__init__
    plan.put(file, text)
    before = findings(plan.root, policy)
    monkeypatch.setattr(schemas, "problem", lambda *given: (said := problem(*given)) and f"alas, {said}")
    monkeypatch.setattr(json.JSONDecodeError, "__init__", lambda self, said, *rest: start(self, f"alas, {said}", *rest))
    after = findings(plan.root, policy)
    assert any("alas" in one.message for one in after)
    assert [one.fingerprint for one in after] == [one.fingerprint for one in before]
    plan.put(file, "[" + text.replace("}", "]"))
    assert findings(plan.root, policy)[0].fingerprint != before[0].fingerprint


@pytest.mark.parametrize("in_the_merge", [True, False])
def test_a_merge_is_not_judged_under_its_own_policy(shop, tracked, in_the_merge):
    lenient = '[rules]\nalready-terminal = "off"\n'
    shop("checkout", "-q", "-b", "side")
    tracked.forge()
    shop.commit(verify=False)
    shop("checkout", "-q", "main")
    shop.commit("README.md") if in_the_merge else shop.policy(lenient)
    shop("merge", "--no-commit", "side")
    shop.write(".delegation-audit.toml", lenient)
    shop.commit(verify=False)
    assert shop.rules("--rev", "HEAD") == ["already-terminal"] * in_the_merge


def test_two_writers_with_one_pid_do_not_share_a_scratch_file(tmp_path):
    names = {scratch_name(str(tmp_path)) for _ in range(100)}
    assert len(names) == 100 and {os.path.dirname(name) for name in names} == {str(tmp_path)}


BLOCKER_STEPS = {
    "block": block,
    "block-web": lambda plan: block(plan, "T-web"),
    "block-unknown": lambda plan: block(plan, "T-none"),
    "for-lead": lambda plan: block(plan, resolver="lead"),
    "C1-for-lead": lambda plan: block(plan, resolver="lead", **{"class": "C1"}),
    "resolve": lambda plan: block(plan, action="resolved"),
    "resolve-web": lambda plan: block(plan, "T-web", "resolved"),
    "pass": lambda plan: plan.gate(),
    "restart": lambda plan: plan.start("T-api"),
    "launch": lambda plan: plan.launch("d1"),
    "launch-all": lambda plan: work.launch(plan, "T-all"),
    "completed": lambda plan: plan.snapshot("T-api"),
    "roll": lambda plan: plan.roll(),
}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("block pass launch", None),
        ("block pass resolve launch", "launch-task-complete"),
        ("block block resolve", None),
        ("block block-web", "blocker-invalid"),
        ("block roll block-web", "blocker-invalid"),
        ("block resolve block-web", None),
        ("block-unknown", "blocker-invalid"),
        ("pass block", "blocker-invalid"),
        ("pass restart block", None),
        ("block pass block", None),
        ("resolve", "blocker-invalid"),
        ("block resolve resolve", "blocker-invalid"),
        ("block resolve-web", "blocker-invalid"),
        ("C1-for-lead", "event-schema"),
        ("for-lead", None),
        ("block pass completed", "completion-unproven"),
        ("block pass completed resolve", "completion-unproven"),
        ("block pass resolve completed", None),
        ("pass completed restart block", None),
        ("launch block pass launch-all", "surface-overlap"),
        ("launch block pass resolve launch-all", None),
    ],
)
def test_blockers_are_replayed(tmp_path, steps, expected):
    plan = Plan(tmp_path / "shop", generation=8, surfaces=SURFACES | {"all": ["src/"]})
    plan.start("T-api", "T-web")
    for step in steps.split():
        BLOCKER_STEPS[step](plan)
    assert errors(plan.root) == [expected] * bool(expected)
