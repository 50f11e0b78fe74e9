"""The commit hooks, with plans that git tracks."""

import json
import shutil

import pytest

from delegation_audit.hooks.commit import pre_commit
from delegation_audit.system.git.repo import Repo
from harness import Git
from plans import Plan


@pytest.mark.parametrize("how", ["staged", "-a", "path", "--amend"])
def test_a_forgery_is_stopped_however_it_is_committed(shop, tracked, how):
    tracked.forge()
    if how in ("staged", "--amend"):
        shop("add", "-A")
    extra = {"staged": [], "path": [tracked.journal]}.get(how, [how])
    assert "error[already-terminal]" in shop("commit", "-m", "Work", *extra, expect=1).out


def test_the_index_is_judged_and_not_the_disk(shop, tracked):
    honest = tracked.lines()
    tracked.forge()
    shop.write("README.md")
    shop("commit", "-m", "Only the README", "README.md")
    shop("add", "-A")
    tracked.set_lines(honest)
    shop("commit", "-m", "Work", expect=1)
    assert (shop.rules("--staged"), shop.rules()) == (["already-terminal"], [])


def test_honest_work_passes_from_the_first_commit(tmp_path, plan):
    shop = Git.init(plan.root)
    for step in (
        plan.worked,
        plan.roll,
        plan.amend,
        lambda: plan.snapshot("T-api"),
        lambda: plan.put("README.md", "Hi"),
    ):
        step()
        assert "no errors" in shop.commit().out
    plan.observe()
    shop("commit", "-a", "--amend", "--no-edit")
    (shop.path / "services").mkdir()
    shop("mv", ".dwp", "services/.dwp")
    assert "plan-removed" not in shop.commit().out


def test_a_repository_with_no_plans_passes_unless_it_requires_them(shop):
    assert "checked 0 plans, 0 events, 0 digests" in shop.commit("src/a.py").out
    shop.policy("require_plans = true\n")
    shop.blocked("records-missing", "src/a.py")


REWRITES = {
    "an edit": lambda plan: plan.edit(2, note="all fine"),
    "a cut": lambda plan: plan.set_lines(plan.lines()[:-1]),
    "a deleted journal": lambda plan: plan.journal.unlink(),
    "a gate log": lambda plan: plan.put("gates/T-api/005-make-test.log", "tidy\n--- exit 0 ---\n"),
    "a prompt": lambda plan: plan.result("d1").with_name("prompt.md").unlink(),
    "a result": lambda plan: plan.result("d1").write_text("other"),
    "a fresh start": lambda plan: Plan(plan.root, title="Other terms"),
    "a cut under cover of a move": lambda plan: (
        plan.set_lines(plan.lines()[:2]),
        shutil.move(plan.root / ".dwp", plan.root / "moved/.dwp"),
    ),
    "a cut under cover of a roll": lambda plan: (plan.set_lines(plan.lines()[:4]), plan.roll()),
}


@pytest.mark.parametrize("case", REWRITES)
def test_what_is_committed_cannot_change(shop, tracked, case):
    REWRITES[case](tracked)
    assert "history-rewritten" in shop.rules()
    shop.blocked("history-rewritten")


def test_a_plan_may_go_unless_a_delegation_is_open_and_must_come_back_whole(shop, tracked):
    tracked.start("T-web")
    tracked.launch("d2", "T-web")
    shop.commit()
    shop("rm", "-rq", ".dwp")
    shop.blocked("plan-removed")
    shop("checkout", "HEAD", "--", ".")
    tracked.end("d2", "cancelled")
    shop.commit()
    shop("rm", "-rq", ".dwp")
    assert "warning[plan-removed]" in shop.commit().out
    shop("checkout", "HEAD~2", "--", ".dwp")
    shop.blocked("history-rewritten")
    shop("checkout", "HEAD~1", "--", ".dwp")
    shop.commit()


def test_an_old_fault_is_counted_and_a_new_one_blocks(shop, tracked):
    tracked.forge()
    shop.commit(verify=False)
    tracked.observe()
    assert "1 older error already in the baseline" in shop.commit().out
    assert "1 older error already in the baseline" in shop.commit("src/a.py").out
    assert shop.rules() == ["already-terminal"]
    tracked.forge()
    assert shop.blocked("already-terminal").count("error[") == 1


def test_an_old_gap_does_not_excuse_a_new_forgery(shop, tracked):
    tracked.observe(seq=9)
    shop.commit(verify=False)
    tracked.end("d1", delegation_id="ghost")
    shop.blocked("terminal-without-launch")


def test_a_plan_that_cannot_be_replayed_is_not_extended_until_that_is_waived_or_mended(shop, tracked):
    tracked.put("contract.json", "{")
    shop.commit(verify=False)
    shop.commit("src/a.py")
    tracked.observe()
    shop.blocked("contract-invalid")
    shop.cli("waive", shop.report()["findings"][0]["fingerprint"], "--reason", "Lost in a crash")
    shop.policy((shop.path / ".delegation-audit.toml").read_text())
    shop.commit()
    tracked.put("contract.json", json.dumps(tracked.contract))
    shop.commit()
    assert "matches nothing" in shop.cli().out


def test_a_committed_torn_tail_can_be_repaired(shop, tracked):
    lines = tracked.lines()
    tracked.append('{"actor')
    shop.commit(verify=False)
    tracked.set_lines(lines)
    tracked.event("journal_repair", byte_offset=10, cause="torn")
    assert "no errors" in shop.commit().out


def test_a_change_never_judges_itself(shop, tracked):
    tracked.forge()
    shop.write(".delegation-audit.toml", '[rules]\nalready-terminal = "off"\n')
    shop.blocked("already-terminal")
    assert (shop.rules(), shop.rules("--staged")) == ([], ["already-terminal"])
    shop.commit(verify=False)
    assert shop.rules("--rev", "HEAD") == shop.rules("--range", "HEAD~..HEAD") == ["already-terminal"]
    assert shop.rules("--rev", "HEAD", "--policy", ".delegation-audit.toml") == []


def test_a_broken_policy_cannot_be_committed_and_can_be_mended(shop):
    shop.write(".delegation-audit.toml", "enfroce = false\n")
    assert "enfroce" in shop.commit(expect=1).out
    shop.commit(verify=False)
    assert "commit it by itself" in shop.commit("src/a.py", expect=1).out
    shop.policy("enforce = true\n")
    shop.commit()


def test_a_hook_that_needs_no_listing_leaves_no_git_running(shop, monkeypatch):
    started, start = [], Repo.start
    monkeypatch.setattr(Repo, "start", lambda *words, **how: started.append(start(*words, **how)) or started[-1])
    monkeypatch.chdir(shop.path)
    shop.write(".delegation-audit.toml", "enforce = true\n")
    shop("add", ".delegation-audit.toml")
    assert pre_commit(None) == 0
    listings = [process for process in started if "--others" in process.args]
    assert len(listings) == 2 and None not in [process.returncode for process in listings]


def test_a_merge_answers_for_what_it_brings_in(shop, tracked):
    for branch, change in (("honest", tracked.observe), ("forged", tracked.forge)):
        shop("checkout", "-qb", branch)
        change()
        shop.commit(verify=False)
    shop("checkout", "-q", "main")
    shop.commit("src/a.py")
    assert "error[history-rewritten]" in shop("merge", "-s", "ours", "--no-edit", "honest", expect=1).out
    shop("merge", "--abort")
    shop("merge", "--no-edit", "honest")
    assert "error[already-terminal]" in shop("merge", "--no-edit", "forged", expect=1).out
    shop("commit", "--no-edit", expect=1)


def test_check_writes_nothing(shop, tracked):
    tracked.observe()
    shop("add", "-A")
    before = {path: path.read_bytes() for path in shop.path.rglob("*") if path.is_file()}
    for source in ([], ["--staged"], ["--rev", "HEAD"], ["--range", "HEAD~..HEAD"]):
        assert shop.report(*source, expect=0)["checked"]["plans"] == 1
    assert {path: path.read_bytes() for path in shop.path.rglob("*") if path.is_file()} == before
