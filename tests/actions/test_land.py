"""`land` and `witness serve` make a plain server a whole flow."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, PROJECT, cli, run, script
from isolation import NO_ISOLATION_LINE, needs_sandbox
from plans import Plan
from teams import MAIN, Team
from witnesses import requests_on, serve_once, serving, wait_for, wait_for_log

pytestmark = [pytest.mark.slow, needs_sandbox]
SECOND = "PLAN_002_store_credit"


def work(team, code="LIMIT = 500", branch="api"):
    team.shop("checkout", "-q", "-B", branch)
    team.shop.write("src/api/cards.py", code + "\n")
    team.shop.commit(verify=False)


def hot_fix(audit, path="docs/fix.md"):
    """From another clone."""
    clone = audit.clone()
    clone.write(path)
    clone("add", "-A")
    signing = "-c", "gpg.format=ssh", "-c", f"user.signingKey={audit.team.folder / 'dev'}"
    clone(*signing, "commit", "-qS", "-m", "Fix")
    clone.push(MAIN)
    return audit.tip()


def slow_check(team, seconds):
    team.shop.write("Makefile", f"test:\n\tsleep {seconds}; grep -q LIMIT src/api/cards.py\n")
    team.signed_commit()
    team.shop.push(MAIN)


@pytest.mark.parametrize("branch", ["api", "main"])
def test_one_command_lands_a_task_that_is_behind(audit, team, shop, branch):
    work(team, branch=branch)
    fixed = hot_fix(audit)
    with serving(team):
        said = shop.cli("land").out
    assert "submitted T-api" in said and "waiting for the witness" in said and "landed" in said
    assert audit.server.text("rev-parse", "main^@").split() == [fixed, shop.text("rev-parse", "HEAD")]
    assert not requests_on(audit.server) and "api" not in audit.server.text("branch")
    assert audit.verify("--strict")["counts"] == {"updates": 2, "landings": 2, "verified": 2}
    assert "nothing to land" in shop.cli("land").out


def test_it_is_run_again_when_main_moves(audit, team, shop):
    slow_check(team, 3)
    work(team)
    with serving(team) as witness, ThreadPoolExecutor(1) as pool:
        landing = pool.submit(shop.cli, "land")
        wait_for_log(team, "running make test")
        witness.send_signal(signal.SIGSTOP)  # so that it signs after the hot fix, however long that takes
        fixed = hot_fix(audit)
        witness.send_signal(signal.SIGCONT)
        assert "landed" in landing.result().out
    assert audit.server.text("rev-parse", "main^") == fixed


def test_a_failure_shows_the_log_and_the_way_on(audit, team, shop):
    shop.write("Makefile", "test:\n\tcat src/api/cards.py; grep -q LIMIT src/api/cards.py\n")
    shop.write("src/api/cards.py", "LIMIT = 1\n")
    team.signed_commit()
    shop.push(MAIN)
    start = audit.tip()
    work(team, "\x1b[2Jbroken on purpose")
    with serving(team):
        for _ in range(2):
            said = shop.cli("land", expect=1).out
            assert "| \\x1b[2Jbroken on purpose" in said and "mend the code" in said.splitlines()[-1]
        assert audit.tip() == start and (team.folder / "serve.log").read_text().count("witnessing") == 2
        work(team)
        shop.cli("land")
    assert not requests_on(audit.server)


def test_a_set_up_that_failed_is_reported_and_tried_again(team, shop):
    team.set_policy("[witness]\n", '[witness]\nsetup = "echo no registry; false"\n')
    work(team)
    with serving(team):
        for _ in range(2):
            said = shop.cli("land", expect=1).out
            assert "| no registry" in said and "set-up failed" in said
    assert (team.folder / "serve.log").read_text().count("witnessing") == 2


def test_what_no_witness_could_mend_is_said_at_once(audit, team, shop):
    work(team)
    shop.commit("deploy/run.sh", verify=False)
    assert "deploy/run.sh" in shop.cli("land", expect=1).out
    shop("reset", "-q", "--hard", "HEAD~2")
    assert "whether the witness runs" in shop.cli("land", "--timeout", "1", expect=2).out
    hot_fix(audit, "src/api/cards.py")
    head = shop.text("rev-parse", "HEAD")
    assert "`git merge origin/main`" in shop.cli("land", expect=1).out
    assert shop.text("rev-parse", "HEAD") == head and not shop.text("status", "--porcelain")


def test_nobody_is_waited_for_where_no_witness_is_listed(team, shop):
    team.set_policy(f'"ci@example.com {team.public_key("ci")}"', "")
    work(team)
    assert "lists no witness's key" in shop.cli("land", "--timeout", "5", expect=1).out


def test_a_signed_commit_needs_no_witness_and_land_signs_nothing(audit, team, shop):
    team.afresh("fix")
    team.signed_commit("README.md")
    hot_fix(audit)
    for name, value in {"gpg.format": "ssh", "user.signingKey": team.folder / "dev", "commit.gpgSign": "true"}.items():
        shop("config", name, value)
    shop.cli("land", "--timeout", "0")
    assert "gpgsig" not in audit.server.text("cat-file", "commit", "main")


def test_a_task_lands_on_a_release_branch(audit, team, shop):
    shop.push("HEAD:refs/heads/release/1")
    team.approve("--ref", "release/1")
    work(team)
    with serving(team):
        shop.cli("land", "--ref", "release/1")
    assert audit.verify("--ref", "release/1", "--strict")["people"]["witnesses"] == {"ci@example.com": 1}


def test_a_bad_branch_stops_no_other_and_nothing_is_run_twice(audit, team, shop):
    shop("checkout", "-q", "-b", "a-conflict")
    shop.write("src/api/fix.py", "other\n")
    team.work("LIMIT = 1")
    shop("checkout", "-q", "-b", "a-junk", "origin/main")
    shop.commit(".delegation-audit/submissions/junk.json", verify=False)
    shop("checkout", "-q", "--orphan", "a-stranger")
    shop.commit(verify=False)
    shop.push("a-conflict", "a-junk", "a-stranger")
    hot_fix(audit, "src/api/fix.py")
    shop("fetch", "-q")
    team.afresh()
    team.branch("api", "LIMIT = 500")
    with ThreadPoolExecutor(2) as pool:
        said = "".join(pool.map(lambda _: serve_once(team), range(2)))
    assert said.count("witnessing") == 1 and "does not merge cleanly" in said
    assert "witnessing" not in serve_once(team)
    shop.push(MAIN)


def test_a_run_that_was_cut_off_is_done_after_a_restart(team, shop):
    slow_check(team, 3)
    team.branch("api", "LIMIT = 500")
    with serving(team):
        wait_for_log(team, "running make test")
    (clone,) = (team.folder / "state").glob("*/witness/*/clone")
    (clone / ".git/config.lock").touch()
    assert "passed" in serve_once(team)
    shop.push(MAIN)


def test_nothing_is_run_for_a_branch_that_lacks_more_than_a_witness(team, shop):
    team.set_policy("[witness]\n", '[witness]\nsetup = "test ! -f package.json || echo postinstall ran"\n')
    team.branch("api", "LIMIT = 5")
    shop.commit("package.json", verify=False)
    shop.push("api")
    assert "witnessing" not in serve_once(team)
    shop("revert", "--no-edit", "HEAD")
    shop.push("api")
    assert "witnessing" not in serve_once(team)
    assert "submit --squash" in shop.cli("land", expect=1).out
    team.submit("--squash")
    shop.push("--force", "api")
    assert "passed" in serve_once(team)


def test_a_branch_is_witnessed_where_a_missing_witness_only_warns(team):
    team.set_policy("[approvals]", '[rules]\nwitness-missing = "warning"\n[approvals]')
    team.branch("api", "LIMIT = 5")
    assert "passed" in serve_once(team)


def test_a_check_cannot_read_the_key(team, shop):
    shop.write("Makefile", f"test:\n\t! cat {team.folder / 'ci'}\n")
    team.signed_commit()
    shop.push(MAIN)
    team.branch("api", "LIMIT = 500")
    assert "signed that the tree" in serve_once(team)
    shop.push(MAIN)


def test_it_refuses_to_start_without_isolation_or_a_listed_key(team, tmp_path):
    assert "does not name a key" in cli("witness", "serve", tmp_path / "server.git", expect=2).out
    assert "does not list" in serve_once(team, key="dev", expect=2)
    team.set_policy("[witness]\n", f"[witness]\n{NO_ISOLATION_LINE}")
    assert 'isolation = "none"' in serve_once(team, expect=2)
    script(tmp_path / "bin/bwrap", "exit 1")
    assert "needs the sandbox" in serve_once(team, expect=2)


def test_the_systemd_unit_is_valid(tool, tmp_path):
    unit = (PROJECT / "examples/delegation-audit-witness.service").read_text()
    (file := tmp_path / "witness.service").write_text(unit.replace("/opt/delegation-audit/bin", str(BIN)))
    assert "witness.service" not in run(tool("systemd-analyze"), "verify", file).out


def test_land_in_the_middle_of_a_rebase(team, shop):
    work(team)
    shop.commit("src/api/second_half.py", verify=False)
    shop("rebase", "-i", "origin/main", env={"GIT_SEQUENCE_EDITOR": "sed -i 1s/pick/edit/"})
    assert "a rebase is under way" in shop.cli("land", "--timeout", "1", expect=1).out


def test_land_with_a_new_file_that_was_never_added(team, shop):
    work(team)
    shop.write("src/api/second_half.py")
    shop.write("notes.txt")
    assert "this is not: src/api/second_half.py\n" in shop.cli("land", "--timeout", "1", expect=1).out
    (shop.path / "src/api/second_half.py").unlink()
    with serving(team):
        shop.cli("land")


def test_land_with_nothing_committed_is_no_success(team, shop):
    shop.write("src/api/cards.py", "LIMIT = 500\n")
    assert "src/api/cards.py" in shop.cli("land", "--timeout", "1", expect=1).out


def test_land_a_tracked_plan(shop, server, plan, tmp_path):
    team = Team(shop, plan, tmp_path, tracked=True).protect(server.path)
    work(team)
    with serving(team):
        shop.cli("land")


def test_one_rewound_plan_stops_no_witness(team, shop, server, plan):
    other = Plan(shop.path, SECOND)
    shop.cli("publish")
    first = server.text("rev-parse", other.ref)
    other.observe()
    team.branch("api", "LIMIT = 500")
    shop.cli("publish")
    server("update-ref", "-d", "refs/heads/api")
    serve_once(team)
    shop.push("api")
    server("update-ref", other.ref, first)
    assert "signed that" in serve_once(team)


def test_two_agents_land_at_once(audit, team, shop, server, tmp_path):
    other = server.clone(tmp_path / "other")
    second = Plan(other.path, SECOND)
    other("config", "delegationAudit.approvalKey", tmp_path / "lead")
    shop.write("src/api/cards.py", "LIMIT = 1\n")
    team.signed_commit()
    shop.push(MAIN)
    other("pull", "-q")
    other.cli("approve", SECOND, "--yes")
    second.start("T-web")
    second.gate("T-web")
    other("checkout", "-q", "-b", "web")
    other.commit("src/web/a.js", verify=False)
    work(team)
    with serving(team), ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda repo: repo.cli("land"), [shop, other]))
    audit.verify("--strict")


def test_land_from_main_where_a_branch_is_named_land(team, shop):
    shop.push("HEAD:refs/heads/land")
    shop.write("src/api/cards.py", "LIMIT = 500\n")
    shop.commit(verify=False)
    with serving(team):
        shop.cli("land")


def test_one_rewound_plan_stops_no_landing(team, shop, server):
    other = Plan(shop.path, SECOND)
    shop.cli("publish")
    first = server.text("rev-parse", other.ref)
    other.observe()
    shop.cli("publish")
    server("update-ref", other.ref, first)
    work(team)
    with serving(team):
        shop.cli("land")


@pytest.mark.parametrize("when", ["before", "while the witness runs"])
def test_a_reviewers_fix_on_the_server_is_not_left_behind(audit, team, shop, when):
    def fix():
        reviewer = audit.clone()
        reviewer("checkout", "-q", "api")
        reviewer.commit("src/api/fix.py")
        reviewer.push("api")

    team.branch("api", "LIMIT = 500")
    with ThreadPoolExecutor(1) as pool:
        if when == "before":
            fix()
        landing = pool.submit(shop.cli, "land", expect=1)
        if when != "before":
            wait_for(lambda: requests_on(audit.server))
            fix()
            serve_once(team)
        assert "`git pull --no-rebase origin api`" in landing.result().out
    shop("pull", "-q", "--no-rebase", "origin", "api")
    with serving(team):
        shop.cli("land")
    audit.server("cat-file", "-e", "main:src/api/fix.py")


def test_an_amended_branch_replaces_its_own_copy_and_an_upstream_stays(audit, team, shop):
    work(team)
    shop.push("-u", "api")
    shop("commit", "-q", "--amend", "--no-verify", "-m", "Other words")
    with serving(team):
        shop.cli("land")
    assert audit.server.text("rev-parse", "api") == audit.tip()


@pytest.mark.parametrize("gone", ["branch", "request"])
def test_a_run_is_dropped_when_nothing_names_its_commit(team, shop, gone):
    slow_check(team, 500)
    team.branch("api", "LIMIT = 500")
    if gone == "request":
        shop.cli("land", "--timeout", "0", expect=2)
    with serving(team):
        wait_for_log(team, "running make test")
        shop.cli("land", "--cancel") if gone == "request" else shop.push(":api")
        wait_for_log(team, "dropped the run")


def test_a_move_of_main_runs_no_git_for_an_idle_branch(audit, team, shop, tmp_path, monkeypatch):
    tips = [shop.text("commit-tree", "-m", str(number), "-p", "HEAD", "HEAD^{tree}") for number in range(30)]
    shop.push(*(f"{tip}:refs/heads/idle-{number}" for number, tip in enumerate(tips)))
    hot_fix(audit)
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    serve_once(team)
    assert "rev-parse" in trace.read_text() and not any(tip in trace.read_text() for tip in tips)
    assert trace.read_text().count("rev-list") < len(tips)


def test_a_remote_that_stops_answering_ends_land_in_time(team, shop, tmp_path):
    work(team)
    shop("config", "remote.origin.uploadpack", script(tmp_path / "silent", "exec cat >/dev/null"))
    assert "did not answer `git ls-remote` within 10 s" in shop.cli("land", "--timeout", "1", expect=2).out


def test_land_in_a_linked_worktree_with_an_approval_from_another_clone(audit, team, shop, lead):
    second = Plan(shop.path, SECOND)
    shop.cli("publish")
    lead.cli("approve", SECOND, "--yes")
    second.start("T-api")
    second.gate("T-api")
    shop.cli("status")
    shop.cli("checkpoint")
    lead.cli("approve", team.plan.name, "--withdraw", "--yes")
    linked = shop.worktree("side", plan=None)
    linked.write("src/api/cards.py", "LIMIT = 500\n")
    linked.commit(verify=False)
    with serving(team):
        assert f"submitted T-api of {SECOND}" in linked.cli("land").out


@pytest.mark.parametrize("is_full", [True, False])
def test_the_witnesss_full_disk_is_no_verdict_on_the_code(team, shop, tmp_path, is_full):
    shop.write("Makefile", "test:\n\thead -c 90M /dev/zero >big; false\n")
    team.signed_commit()
    shop.push(MAIN)
    team.branch("api", "LIMIT = 500")
    (small := tmp_path / "small").mkdir()
    mounted = f'mount -t tmpfs -o size={"60M" if is_full else "200M"} none "$TMPDIR" && exec "$@"'
    words = "unshare", "-rm", "sh", "-c", mounted, "sh", BIN / "delegation-audit", "witness", "run"
    if run("unshare", "-rm", "true", expect=None).returncode:
        pytest.skip("this machine gives no mount namespace")
    done = run(*words, cwd=shop.path, env={"TMPDIR": small}, expect=2 if is_full else 1)
    assert ("the witness's disk is full" in done.out) == is_full
