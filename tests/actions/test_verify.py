"""An honest history verifies from a new clone for good, and no other does."""

import json
import time

import pytest

from audits import CHAIN, CLAIMED, INVALID, MISSING
from harness import cli, ssh_key
from teams import MAIN, POLICY, RANGE, STRAYED, UNACCOUNTED, UNWITNESSED
from terminals import COMMAND, on_terminal

slow = pytest.mark.slow


def test_a_landed_task_verifies_and_says_on_whose_word(audit, shop):
    start = audit.tip()
    tip = audit.task()
    report = audit.verify("--strict")
    assert report["start"] == {"commit": start, "why": "first-policy", "commits_before": 2}
    (update,) = report["updates"]
    assert (update["old"], update["new"], update["verdict"], update["is_time_signed"]) == (start, tip, "verified", True)
    (task,) = update["basis"]["tasks"]
    said = task["task"], task["approver"], task["checks"], task["witness"]
    assert said == ("T-api", "lead@example.com", ["make test"], "ci@example.com")
    logged = json.loads((audit.server.path / "delegation-audit.log").read_text().splitlines()[-1])
    assert logged["accounts"] == {"refs/heads/main": update["basis"]}


def test_progress_shows_on_a_terminal_and_stays_out_of_the_report(audit):
    audit.by_hand()
    clone = audit.clone()
    done = on_terminal(COMMAND, "verify", "--format", "json", streams=["stderr"], cwd=clone.path)
    assert "verifying" in done.shown and json.loads(done.stdout)["counts"]["verified"] == 1
    assert "verifying" not in clone.cli("verify", "--format", "json").out


@slow
def test_an_honest_history_outlives_its_branches_approvals_and_keys(audit, team, tmp_path):
    audit.squash()
    audit.signed_change()
    audit.task()
    audit.by_hand()
    team.set_policy(team.public_key("lead"), ssh_key(tmp_path / "new-lead"))
    team.set_policy(team.public_key("ci"), ssh_key(tmp_path / "new-ci"))
    audit.prune()
    clone = audit.clone()
    for days in (0, 90):
        report = audit.verify("--strict", days=days, clone=clone)
        assert report["counts"] == {"updates": 6, "landings": 6, "verified": 6}
    changes = [(change["change"], change["key"]["role"]) for update in report["updates"] for change in update["keys"]]
    assert changes == [("removed", "approver"), ("added", "approver"), ("removed", "witness"), ("added", "witness")]
    said = clone.cli("verify").out
    for line in ("lead@example.com approved 1 task", "lead@example.com signed 1 change", "Changes of keys"):
        assert line in said
    assert "| verified | commits signed by `dev@example.com` |" in clone.cli("verify", "--format", "markdown").out
    assert "6 verified" in audit.server.cli("verify", "--strict").out


@slow
def test_a_verdict_that_depends_on_an_unsigned_time_is_claimed(audit):
    tip = audit.signed_change()
    assert audit.faults("--strict", expect=0) == []
    assert audit.faults(days=90, expect=0) == [(CLAIMED, tip)]
    assert audit.verify("--strict", days=90, expect=1)["updates"][0]["verdict"] == "claimed"


@slow
def test_a_ref_that_was_moved_behind_the_hook_is_named(audit, shop):
    audit.by_hand()
    shop.commit("deploy/run.sh", verify=False)
    moved = audit.behind_the_hook()
    assert audit.faults() == [(MISSING, moved)]
    audit.task()
    assert audit.faults() == [(MISSING, moved)]
    assert moved[:12] in audit.server.cli("record", expect=1).out
    said = audit.clone().cli("verify", expect=1).out
    assert f"no landing covers {moved[:12]}" in said and "deploy/run.sh" in said
    assert audit.faults(f"{moved}..", "--strict", expect=0) == []


@slow
def test_a_signed_commit_accounts_for_itself_with_no_landing(audit, team):
    team.signed_commit("README.md")
    audit.behind_the_hook()
    assert audit.verify("--strict")["counts"] == {"updates": 1, "landings": 0, "verified": 1}


@slow
def test_a_rewind_is_told_from_a_clone_that_is_out_of_date(audit):
    first = audit.by_hand()
    clone = audit.clone()
    second = audit.by_hand()
    clone.cli("fetch")
    assert "git fetch" in audit.verify("--strict", clone=clone)["notes"][0]
    audit.server("update-ref", "refs/heads/main", first)
    assert audit.faults(clone=clone) == audit.faults() == [(INVALID, second)]


@slow
@pytest.mark.parametrize("where", ["server", "branch"])
def test_a_push_under_enforce_false_is_named(audit, team, shop, where):
    if where == "branch":
        team.set_policy("\n[approvals]", "enforce = false\n[approvals]")
    else:
        own = audit.server.path / "delegation-audit.toml"
        own.write_text("enforce = false\n" + own.read_text())
    team.work()
    shop.push(MAIN)
    unwitnessed = audit.tip()
    shop.commit("deploy/run.sh", verify=False)
    shop.push(MAIN)
    assert audit.faults() == [(UNWITNESSED, unwitnessed), (UNACCOUNTED, audit.tip())]


@slow
@pytest.mark.parametrize("where", ["server", "branch"])
def test_a_waiver_counts_only_if_the_branch_had_it(audit, team, shop, where):
    shop.commit("deploy/run.sh", verify=False)
    fingerprint = shop.refused(UNACCOUNTED, MAIN).partition("fingerprint: ")[2][:16]
    if where == "branch":
        team.afresh()
        until = time.strftime("%Y-%m-%d", time.gmtime(time.time() + 365 * 86400))
        shop.cli("waive", fingerprint, "--reason", "Reviewed", "--until", until)
        team.set_policy("Reviewed", "Reviewed")
        shop.commit("deploy/run.sh", verify=False)
    else:
        audit.server.cli("waive", fingerprint, "--reason", "Reviewed")
    shop.push(MAIN)
    if where == "branch":
        assert "Reviewed" in audit.verify("--strict")["updates"][-1]["exceptions"][0]
        assert audit.faults(days=400, expect=0) == [(CLAIMED, audit.tip())]
    else:
        assert audit.faults() == [(UNACCOUNTED, audit.tip())]


@slow
def test_a_chain_that_was_tampered_with_is_named(audit, shop):
    tips = [audit.by_hand(), audit.task(), audit.squash(), audit.by_hand()]
    first, task, squash, last = honest = audit.landings()

    def faults_with(*landings, **how):
        audit.write_chain(landings, **how)
        return audit.faults()

    assert (MISSING, tips[1]) in faults_with(first, squash, last)
    assert (INVALID, tips[2]) in faults_with(first, squash, last, relink=False)
    assert (INVALID, tips[1]) in faults_with(first, squash, task, last, relink=False)
    assert (INVALID, tips[1]) in faults_with(task, squash, last, relink=False)
    assert faults_with(first) == [(MISSING, tips[1]), (MISSING, tips[2])]
    assert faults_with(first, task, squash | {"squashed": []}, last) == [(UNACCOUNTED, tips[2])]
    assert faults_with(*honest, task) == [(INVALID, tips[1])]
    audit.server("update-ref", CHAIN, audit.server.text("commit-tree", "-m", "Junk", "-p", last["id"], "main^{tree}"))
    assert audit.faults() == [(INVALID, None)]
    audit.server("update-ref", "-d", CHAIN)
    assert audit.faults() == [(MISSING, tips[1]), (MISSING, tips[2])]

    shop.commit("deploy/run.sh", verify=False)
    moved = audit.behind_the_hook()
    forged = task | {"old": tips[3], "start": tips[3], "new": moved}
    assert faults_with(*honest, forged) == [(UNACCOUNTED, moved)]


@slow
def test_what_happens_to_a_plan_after_it_has_landed_changes_nothing(audit, team, shop, plan):
    audit.task()
    team.approve("--withdraw")
    team.approve("--reopen", "T-api")
    plan.start("T-api")
    shop.cli("publish")
    assert audit.faults("--strict", expect=0) == []


@slow
def test_verify_from_counts_only_on_a_committers_word(audit, team, shop, tmp_path):
    policy = (shop.path / POLICY).read_text()
    shop.write(POLICY, policy.replace(team.public_key("dev"), ssh_key(tmp_path / "mallory")))
    shop.commit("deploy/run.sh", verify=False)
    planted = shop.text("rev-parse", "HEAD")
    shop.write(POLICY, (shop.path / POLICY).read_text() + f'verify_from = "{planted}"\n')
    team.signed_commit(key="mallory")
    audit.behind_the_hook()
    report = audit.verify(expect=1)
    assert "is not used" in report["notes"][0] and report["findings"][0]["commit"] == planted

    shop.write(POLICY, policy)
    mended = team.signed_commit()
    shop.write(POLICY, policy + f'verify_from = "{mended[:12].upper()}"\n')
    team.signed_commit()
    audit.behind_the_hook()
    assert audit.verify("--strict")["start"] == {"commit": mended, "why": "verify_from", "commits_before": 5}


@slow
def test_a_side_with_a_policy_of_its_own_does_not_become_the_start(audit, team, shop, tmp_path):
    start, tip = audit.tip(), audit.by_hand()
    shop("checkout", "-q", "--detach", f"{start}^")
    shop.write(POLICY, shop.text("show", f"{start}:{POLICY}").replace(team.public_key("dev"), ssh_key(tmp_path / "m")))
    shop("add", POLICY)
    shop("commit", "-q", "--no-verify", "-m", "Side")
    merge = shop.text("commit-tree", "-m", "Merge", "-p", "HEAD", "-p", tip, f"{tip}^{{tree}}")
    shop.refused(STRAYED, f"{merge}:main")
    shop.push(f"{team.merge_leaving_aside(tip, 'HEAD')}:main")
    assert audit.verify("--strict")["start"]["commit"] == start
    audit.server("update-ref", "-d", CHAIN)
    assert "each begin to protect" in audit.clone().cli("verify", expect=2).out


@slow
def test_a_range_may_start_or_end_inside_a_landing(audit, team, shop):
    start = audit.tip()
    audit.task()
    inside = shop.text("rev-parse", "HEAD^")
    audit.by_hand()
    assert audit.verify(f"{inside}..", "--strict")["counts"]["verified"] == 2
    assert audit.faults(f"{start}..{inside}") == [(MISSING, inside)]
    assert audit.verify(f"{start}..origin/main^", "--strict")["counts"]["verified"] == 1


@slow
def test_a_release_branch_is_verified_from_the_default_branchs_history_on(audit, team, shop, tmp_path):
    audit.by_hand()
    shop.push("HEAD:refs/heads/release/1")
    team.approve("--ref", "release/1")
    shop.commit("src/api/cards.py", verify=False)
    shop.write("src/api/cards.py", "LIMIT = 1\n")
    shop.commit(verify=False)
    team.submit("--ref", "release/1")
    team.land("release/1")
    team.afresh()
    team.set_policy(team.public_key("lead"), ssh_key(tmp_path / "new-lead"))
    report = audit.verify("--ref", "release/1", "--strict", days=90)
    assert [update["ref"].removeprefix("refs/heads/") for update in report["updates"]] == ["main", *["release/1"] * 2]
    shop("checkout", "-q", "--detach", "origin/release/1")
    shop.commit("deploy/run.sh", verify=False)
    moved = audit.behind_the_hook("release/1")
    assert audit.faults("..origin/release/1") == [(MISSING, moved)]


@slow
def test_a_commit_of_a_squashed_branch_lands_no_more(audit, team, shop):
    team.afresh("fix")
    early = team.signed_commit("debug.sh", "README.md")
    shop("rm", "-q", "debug.sh")
    team.signed_commit()
    shop.push("fix")
    team.afresh()
    shop("merge", "-q", "--squash", "fix")
    shop.commit(verify=False)
    shop.push(MAIN)
    shop("merge", "-q", "--no-edit", "--no-verify", early)
    assert "its branch has been squashed" in shop.refused(UNACCOUNTED, MAIN)
    shop.cli("fetch")
    assert shop.rules(*RANGE) == [UNACCOUNTED]

    shop("checkout", "-q", "fix")
    team.signed_commit("docs/next.md")
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    shop.push(MAIN)
    assert audit.faults("--strict", expect=0) == []


def test_what_cannot_be_verified_is_exit_2(audit, shop, tmp_path):
    assert "give a range as A..B" in shop.cli("verify", "main...main", expect=2).out
    assert "is not in the history of" in shop.cli("verify", "main..main^", expect=2).out
    assert "lies before the protection" in shop.cli("verify", "..main^", expect=2).out
    shop.push("main:refs/heads/open")
    assert "no policy in its history protects" in shop.cli("verify", "--ref", "open", expect=2).out
    shallow = audit.server.clone(tmp_path / "shallow", "--depth=1", hooks=False)
    assert "shallow" in cli("verify", cwd=shallow.path, expect=2).out
