"""pre-push, pre-receive and update, with plans that git tracks."""

import json
import shutil
import subprocess

import pytest

from harness import BIN, Git, script
from plans import Plan


@pytest.fixture
def pushed(shop, server, tracked):
    shop.push()
    return tracked


def forge(shop, plan):
    plan.forge()
    shop.commit(verify=False)


@pytest.mark.parametrize("target", ["main", "HEAD:refs/heads/new", "v1", "HEAD:refs/notes/other"])
def test_a_forgery_is_refused_on_any_ref(shop, pushed, target):
    forge(shop, pushed)
    shop("tag", "-a", "-m", "One", "v1")
    shop.refused("already-terminal", target)
    assert "error[already-terminal]" in shop("push", "origin", target, expect=1).out.partition("remote:")[0]


def test_pre_push_looks_at_every_ref(shop, pushed):
    shop.commit("src/a.py")
    shop("checkout", "-qb", "topic")
    forge(shop, pushed)
    assert "remote:" not in shop("push", "origin", "main", "topic", expect=1).out


def test_a_forgery_cannot_hide_mid_range(shop, pushed):
    forge(shop, pushed)
    shop("revert", "--no-edit", "HEAD")
    shop.refused("already-terminal")


@pytest.mark.parametrize(("change", "rule"), [("forge", "already-terminal"), ("observe", "history-rewritten")])
def test_nothing_hides_behind_merge_ours(shop, pushed, change, rule):
    shop("checkout", "-qb", "side")
    getattr(pushed, change)()
    shop.commit(verify=False)
    shop("checkout", "-q", "main")
    shop("merge", "--no-verify", "-s", "ours", "--no-edit", "side")
    shop.refused(rule)


def test_a_forced_rewind_is_refused_though_no_commit_is_new(shop, pushed):
    pushed.observe()
    shop.commit()
    shop.push()
    shop.refused("history-rewritten", "+HEAD~:main")


def test_a_plan_cannot_be_cut_by_removing_it_and_bringing_it_back(shop, pushed, tmp_path):
    pushed.set_lines(pushed.lines()[:2])
    shutil.move(shop.path / ".dwp", tmp_path / "away")
    shop.commit()
    shop.push()
    shutil.move(tmp_path / "away", shop.path / "other/.dwp")
    shop.commit(verify=False)
    shop.refused("history-rewritten")


def test_only_the_servers_own_policy_counts(shop, server, pushed, tmp_path):
    shop.policy("enforce = false\n")
    shop.push()
    forge(shop, pushed)
    shop.refused("already-terminal")
    server.cli("install", "--server", "--policy", shop.path / ".delegation-audit.toml")
    assert "not enforced" in shop.push().out
    log = [json.loads(line) for line in (server.path / "delegation-audit.log").read_text().splitlines()]
    assert [entry["verdict"] for entry in log[-3:]] == ["passed", "rejected", "not-enforced"]
    assert log[-1]["refs"][0]["new"] == shop.text("rev-parse", "HEAD")


def test_a_waiver_on_the_server_survives_a_rebase(shop, server, pushed):
    forge(shop, pushed)
    mark = shop.refused("already-terminal").partition("fingerprint: ")[2][:16]
    server.cli("waive", mark, "--reason", "Reviewed")
    shop("commit", "--amend", "--no-verify", "-m", "Another id")
    assert "1 waived" in shop.push().out


def test_rebase_squash_merge_and_deletion_pass(shop, pushed):
    def push(*refs):
        shop("push", "origin", *refs)

    shop("checkout", "-qb", "topic")
    for step in (pushed.observe, pushed.roll, pushed.amend):
        step()
        shop.commit()
    push("topic")
    shop("checkout", "-q", "main")
    Plan(shop.path, "PLAN_002_store_credit").worked()
    shop.commit("src/a.py")
    push("main")
    assert shop.rules("--range", "main..topic") == []
    shop("rebase", "main", "topic")
    push("+topic")
    shop("reset", "--soft", "main")
    shop.commit()
    push("+topic")
    shop("checkout", "-q", "main")
    shop("merge", "--no-ff", "--no-edit", "topic")
    push("main", ":topic")
    assert shop.text("ls-remote", "--heads", "origin").count("refs/") == 1


def test_a_fault_that_main_already_has_blocks_no_branch(shop, server, pushed, tmp_path):
    shop("branch", "merged")
    shop("branch", "rebased")
    shop.push("merged", "rebased")
    forge(shop, pushed)
    server.cli("uninstall", "--server")
    shop.push()
    server.cli("install", "--server")
    for branch, catch_up in (("merged", ["merge", "--no-edit", "main"]), ("rebased", ["rebase", "main"])):
        shop("checkout", "-q", branch)
        shop.commit(f"src/{branch}.py")
        shop(*catch_up)
        assert "no errors" in shop("push", "origin", branch).out


def test_a_ref_that_the_host_wrote_vouches_for_nothing(shop, server, pushed):
    forge(shop, pushed)
    server("fetch", "-q", shop.path, "main:refs/pull/1/head")
    shop.refused("already-terminal", "HEAD:refs/heads/new")


def test_a_tree_that_names_a_file_twice_is_not_passed(shop, pushed):
    entry = shop.text("ls-tree", "HEAD", ".dwp")
    tree = shop.text("mktree", stdin=f"{entry}\n{entry}\n")
    commit = shop.text("commit-tree", tree, "-p", "HEAD", "-m", "Twice")
    assert "names a file twice" in shop.push(f"{commit}:main", expect=1).out


def test_the_update_hook_judges_each_ref_by_itself(shop, server, pushed):
    server.cli("uninstall", "--server")
    script(server.path / "hooks/update", f'exec "{BIN}/delegation-audit-hook" update "$@"')
    shop("branch", "honest")
    forge(shop, pushed)
    shop.refused("already-terminal", "main", "honest")
    assert server.text("rev-parse", "honest") == server.text("rev-parse", "main") == shop.text("rev-parse", "honest")


def test_a_refusal_is_short_and_gitlab_gets_its_prefix(shop, pushed):
    for _ in range(200):
        pushed.forge()
    shop.commit(verify=False)
    said = shop.refused("already-terminal")
    assert "and 190 more" in said and len(said.splitlines()) < 60 and "GL-HOOK-ERR" not in said
    lines = shop.push(expect=1, env={"GL_PROTOCOL": "ssh"}).out.splitlines()
    assert {line[:20] for line in lines if line.startswith("remote:")} == {"remote: GL-HOOK-ERR:"}


@pytest.mark.parametrize("line", ["nonsense", f"{'0' * 40} {'1' * 40} refs/heads/main"])
def test_input_that_cannot_be_used_is_exit_2(server, line):
    done = subprocess.run([BIN / "delegation-audit-hook", "pre-receive"], cwd=server.path, input=line.encode())
    assert done.returncode == 2
    assert "could-not-check" in (server.path / "delegation-audit.log").read_text()


@pytest.mark.slow
def test_of_twenty_pushes_at_once_exactly_the_honest_ones_land(shop, server, pushed):
    for number in range(20):
        shop("checkout", "-qb", f"b{number}", "main")
        pushed.forge() if number % 2 else pushed.observe(f"Look {number}")
        shop("-c", "core.hooksPath=/none", "commit", "-qam", f"Work {number}")
    pushes = [
        subprocess.Popen(
            ["git", "push", "-q", "--no-verify", "origin", f"b{n}"], cwd=shop.path, stderr=subprocess.DEVNULL
        )
        for n in range(20)
    ]
    assert [push.wait() for push in pushes] == [0, 1] * 10
    assert set(server.text("branch", "--list", "b*").split()) == {f"b{n}" for n in range(0, 20, 2)}
    assert (server.path / "delegation-audit.log").read_text().count('"rejected"') == 10


def test_an_old_tip_that_is_missing_here_is_no_false_alarm(shop, server, pushed, tmp_path):
    other = server.clone(tmp_path / "other")
    other.commit("src/theirs.py")
    other.push()
    pushed.observe()
    shop.commit()
    assert "no errors" in shop("push", "--force", "origin", "main").out


def test_a_server_with_no_plans_passes_quietly(tmp_path, shop, server):
    assert "remote:" not in shop.commit("src/a.py").out + shop.push().out
    assert Git(server.path).text("rev-parse", "main") == shop.text("rev-parse", "HEAD")


def test_a_few_trees_that_name_a_billion_folders_are_refused(shop, server):
    tree = shop.text("rev-parse", "HEAD^{tree}")
    for _ in range(30):
        tree = shop.text("mktree", stdin=f"040000 tree {tree}\ta\n040000 tree {tree}\tb\n")
    commit = shop.text("commit-tree", tree, "-p", "HEAD", "-m", "Wide")
    assert "past the limit" in shop.push(f"{commit}:main", expect=1).out


def shared_for_a_moment(plan):
    plan.start("T-web")
    plan.launch("d2", "T-web", worktree="../one")
    plan.launch("d3", "T-web", worktree="../one")
    return lambda: plan.end("d3", "cancelled")


def edited_for_a_moment(plan):
    lines = plan.lines()
    plan.edit(2, note="all fine")
    return lambda: plan.set_lines(lines)


def result_too_late(plan):
    plan.start("T-web")
    plan.launch("d2", "T-web")
    plan.end("d2", result=b"x", result_path="analysis_results/late.txt")
    return lambda: plan.put("analysis_results/late.txt", "x")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        (lambda plan: plan.forge() and plan.observe, "already-terminal"),
        (shared_for_a_moment, "worktree-shared"),
        (edited_for_a_moment, "history-rewritten"),
        (result_too_late, "result-missing"),
    ],
)
def test_a_fault_deep_in_a_long_run_of_appends_is_found_in_its_commit(shop, pushed, fault, rule):
    for number in range(40):
        if number == 20:
            then = fault(pushed)
        elif number == 21:
            then()
        else:
            pushed.observe()
        shop("add", "-A")
        shop("-c", "core.hooksPath=/none", "commit", "-qm", f"Work {number}")
    assert f"error[{rule}] in commit {shop.text('rev-parse', 'HEAD~19')[:12]}" in shop.refused(rule)
    assert "25 events" in shop.push("HEAD~20:main").out


def test_a_tag_of_a_tree_is_judged_and_one_of_a_blob_passes(shop, pushed):
    forge(shop, pushed)
    shop("tag", "tree", "HEAD^{tree}")
    shop("tag", "blob", "HEAD:README.md")
    shop.refused("already-terminal", "tree")
    shop.push("blob")


def test_a_packed_journal_that_git_streams_is_compared_to_its_end(shop, server, pushed):
    for number in range(30):
        pushed.observe(f"Step {number}. " + "Done. " * 10_000)
    for _ in range(2):
        pushed.observe()
        shop.commit()
        shop.push()
        server("repack", "-adq")
    pushed.journal.write_bytes(pushed.journal.read_bytes().replace(b"Step 29.", b"Step 92."))
    pushed.observe()
    shop.commit(verify=False)
    shop.refused("history-rewritten")
