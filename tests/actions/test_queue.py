"""`witness serve` lands requests in order, together where it can, and no agent has to stay."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from asking import REQUESTS, request_by_hand, waiting_changes
from harness import BIN, cli, run, script
from isolation import needs_sandbox
from plans import Plan
from teams import MAIN
from terminals import answering
from witnesses import requests_on, serve_once, serving, wait_for, with_key

pytestmark = [pytest.mark.slow, needs_sandbox]
PARTS = "abcd"


@pytest.fixture
def team(team, shop):
    """A second plan has four complete tasks and one more, each with a folder. The check fails on the word "broken"."""
    set_check(team, "! grep -rs broken lib")
    plan = Plan(shop.path, "PLAN_002_parts", surfaces={part: [f"lib/{part}/", "lib/common"] for part in PARTS + "e"})
    plan.amend(lambda contract: contract["scope"].update(allowed_paths=["lib/"]))
    team.approve(plan=plan)
    for part in PARTS:
        plan.start(f"T-{part}")
        plan.gate(f"T-{part}")
    return team


def set_check(team, line):
    team.afresh("check")
    team.shop.write("Makefile", f"test:\n\t{line}\n")
    team.signed_commit()
    team.shop.push(MAIN)


def ask(team, part, code="fine", *paths, expect=2):
    """An agent does a task on a new branch, runs `land`, and is cut off. Returns its commit."""
    team.afresh(part)
    team.shop.write(f"lib/{part}/code", code)
    team.shop.commit(*paths, verify=False)
    team.submit("--task", f"T-{part}", expect=None)
    team.shop.cli("land", "--timeout", "0", expect=expect)
    return team.shop.text("rev-parse", "HEAD")


def landed(audit):
    return "".join(
        path.split("/")[1] for path in audit.server.text("ls-tree", "--name-only", "-d", "main", "lib/").split()
    )


def status_of(shop, branch):
    listed = json.loads(shop.cli("status", "--format", "json").stdout)["requests"]
    return next(request for request in listed if request["branch"] == branch)


def test_requests_that_wait_together_land_in_order_after_one_run_and_leave_nothing(audit, team, shop):
    commits = [ask(team, part) for part in "cab"]
    assert serve_once(team).count("witnessing") == 1
    merges = audit.server.text("rev-list", "--reverse", "--merges", "--parents", "main").splitlines()
    assert [merge.split()[2] for merge in merges] == commits[1:] and merges[0].split()[1] == commits[0]
    assert not requests_on(audit.server) and audit.server.text("branch", "--format=%(refname:short)") == "main"
    assert [shop.text("rev-parse", part) for part in "cab"] == commits
    assert "nothing to land" in shop.cli("land").out
    audit.verify("--strict")


def test_a_batch_that_fails_is_halved_and_only_the_request_that_fails_alone_is_refused(audit, team, shop):
    for part in "acdb":
        ask(team, part, "broken" if part == "b" else "fine")
    assert serve_once(team).count("witnessing") == 5 and landed(audit) == "acd"
    team.afresh("fix")
    shop("pull", "-q", "origin", "main")
    team.signed_commit("README.md")
    shop.push(MAIN)
    assert "witnessing" not in serve_once(team) and status_of(shop, "b")["state"] == "refused"
    shop("checkout", "-q", "b")
    assert "| lib/b/code:broken" in shop.cli("land", expect=1).out
    assert "takes up the wait" in shop.cli("land", "--timeout", "0", expect=2).out
    assert serve_once(team).count("witnessing") == 1 and landed(audit) == "acd"
    audit.verify("--strict")


def test_two_that_pass_alone_and_fail_together_do_not_both_land(audit, team):
    set_check(team, "test ! -d lib/a -o ! -d lib/b")
    ask(team, "b")
    ask(team, "a")
    serve_once(team)
    assert landed(audit) == "b"


def test_requests_that_share_a_path_go_in_turn_and_one_that_conflicts_is_told(audit, team, shop):
    ask(team, "a", "fine", "lib/common")
    ask(team, "b", "fine", "lib/common")
    team.afresh("c")
    shop.write("lib/common", "other\n")
    shop.commit("lib/c/code", verify=False)
    shop.cli("land", "--timeout", "0", expect=2)
    said = serve_once(team)
    assert said.count("witnessing") == 2 and " more: " not in said and landed(audit) == "ab"
    assert "conflicts with refs/heads/main in lib/common" in shop.cli("land", expect=1).out


def test_a_yes_lands_a_request_with_no_step_by_the_agent_and_a_person_is_told_once(audit, team, shop, lead, tmp_path):
    serve_once(team)
    ask(team, "a", "fine", "deploy/run.sh", expect=1)
    assert "it will land once they sign" in shop.cli("land", expect=1).out
    ask(team, "b")
    Plan(shop.path, "PLAN_003_new")
    shop.cli("publish")
    notifier = f"{{ tr -d '\\n'; echo; }} >>{tmp_path / 'told'}"
    for _ in range(2):
        cli("witness", "serve", "--once", "--notify", notifier, audit.server.path, env=with_key(team))
    told = [json.loads(line) for line in (tmp_path / "told").read_text().splitlines()]
    assert [(one["kind"], one["paths"]) for one in told] == [("plan", []), ("change", ["deploy/run.sh"])]
    assert landed(audit) == "b"
    answering(lead, ["", "y"], "approve")
    serve_once(team)
    assert landed(audit) == "ab"


def test_a_question_from_a_run_on_a_merge_outlasts_the_next_landing(audit, team, shop, lead):
    shop.write("lib/a/test_a.sh", "! grep -s new lib/a/code\n")
    shop.commit(verify=False)
    team.signed("commit", "-q", "--amend", "--no-edit", "--no-verify")
    shop.push(MAIN)
    set_check(team, "sh lib/a/test_a.sh")
    ask(team, "b")
    ask(team, "a", "new", "lib/a/code")
    shop.write("lib/a/test_a.sh", "true\n")
    shop.commit(verify=False)
    shop.cli("land", "--timeout", "0", expect=2)
    ask(team, "c")
    said = serve_once(team)
    assert [item["paths"] for item in waiting_changes(lead)] == [["lib/a/test_a.sh"]], said
    assert "before the ref moved on" in answering(lead, ["y"], "approve")
    assert serve_once(team).count("witnessing") == 1 and not requests_on(audit.server)


def test_a_request_is_not_landed_without_a_fix_that_came_after_it(audit, team, shop):
    ask(team, "a")
    reviewer = audit.clone()
    reviewer("checkout", "-q", "a")
    reviewer.commit("lib/a/fix")
    reviewer.push("a")
    assert "witnessing" in serve_once(team) and not landed(audit) and status_of(shop, "a")["state"] == "refused"
    assert "which this branch has never had" in shop.cli("land", expect=1).out


def test_land_and_status_show_the_place_and_what_runs(audit, team, shop):
    set_check(team, "test ! -d lib/a || sleep 500")
    ask(team, "a", "fine", "lib/common")
    ask(team, "b", "fine", "lib/common")
    with serving(team):
        wait_for(lambda: status_of(shop, "a")["why"] == ["it is running"])
        assert "it is at place 1 in the queue; running: " in shop.cli("land", "--timeout", "0", expect=2).out
        ask(team, "c")
        assert "at place 2" in status_of(shop, "c")["why"][0]
        shop("checkout", "-q", "a")
        shop.cli("land", "--cancel")
        wait_for(lambda: landed(audit) == "bc")


def test_where_the_witness_may_not_push_land_does(audit, team, shop):
    script(audit.server.path / "hooks/update", '[ "$1" != refs/heads/main ] || [ -z "$XDG_STATE_HOME" ]')
    ask(team, "a")
    ask(team, "b")
    with serving(team):
        wait_for(lambda: (team.folder / "serve.log").read_text().count("could not push") == 3)
        for part in "ba":
            shop("checkout", "-q", part)
            shop.cli("land")
    assert landed(audit) == "ab" and not requests_on(audit.server)
    audit.verify("--strict")


def test_with_a_witness_on_ci_land_pushes_what_is_ready(audit, team, shop):
    commit = ask(team, "a")
    team.afresh("fix")
    team.signed_commit("README.md")
    shop.push(MAIN)
    team.witness(audit.server.path, "a")
    shop("checkout", "-q", "a")
    shop.cli("land")
    assert landed(audit) == "a" and shop.text("rev-parse", "a") == commit
    ask(team, "b")
    team.afresh("fix")
    team.signed_commit("README.md")
    shop.push(MAIN)
    shop("checkout", "-q", "b")
    assert "no witness keeps a queue here" in shop.cli("land", "--timeout", "13", expect=2).out
    assert audit.server.text("rev-parse", "b^") == audit.tip()


def test_two_copies_of_serve_land_each_request_once(audit, team, tmp_path):
    for part in PARTS:
        ask(team, part, "broken" if part == "c" else "fine")
    command = [BIN / "delegation-audit", "witness", "serve", "--once", audit.server.path]
    env = os.environ | with_key(team)
    copies = [subprocess.Popen(command, env=env | {"XDG_STATE_HOME": str(tmp_path / name)}) for name in "xy"]
    assert [copy.wait() for copy in copies] == [0, 0] and landed(audit) == "abd"
    assert len(requests_on(audit.server)) == 1
    audit.verify("--strict")


# Only a push changes the server. Each is a step, and so are its end and the start of a check.
KILLER = """
import os, subprocess, sys
from delegation_audit.cli.main import main

left, start = int(sys.argv.pop(1)), subprocess.Popen.__init__

def step():
    global left
    left -= 1
    if not left:
        os.killpg(0, 9)

def counted(self, words, *more, **options):
    is_step = "push" in words or "commit" in words or "--json-status-fd" in words
    if is_step:
        step()
    start(self, words, *more, **options)
    if is_step and left == 1:
        __import__("time").sleep(0.1)
    if is_step:
        step()

subprocess.Popen.__init__ = counted
main()
"""


def killed_at(step, *arguments, **options):
    """Whether the command was killed, at or in the middle of that step."""
    command = [sys.executable, "-c", KILLER, str(step), *map(str, arguments)]
    return subprocess.run(command, start_new_session=True, capture_output=True, **options).returncode == -9


def drop_locks(server):
    """A real server's git does not die with its client."""
    for lock in server.path.rglob("*.lock"):
        lock.unlink()


def test_serve_loses_no_request_wherever_it_is_killed(audit, team, tmp_path):
    ask(team, "a")
    ask(team, "b")
    shutil.copytree(audit.server.path, start := tmp_path / "start.git")
    for step in itertools.count(1):
        if not killed_at(step, "witness", "serve", "--once", audit.server.path, env=os.environ | with_key(team)):
            break
        drop_locks(audit.server)
        serve_once(team)
        assert landed(audit) == "ab" and not requests_on(audit.server), step
        audit.server.cli("verify", "--strict")
        shutil.rmtree(audit.server.path)
        shutil.rmtree(tmp_path / "state")
        shutil.copytree(start, audit.server.path)
    assert step > 10


def test_land_goes_on_wherever_it_was_killed(audit, team, shop):
    team.afresh("a")
    shop.commit("lib/a/code", verify=False)
    for step in itertools.count(1):
        if not killed_at(step, "land", "--timeout", "0", cwd=shop.path):
            break
        drop_locks(audit.server)
        drop_locks(shop)
    assert step > 2 and len(requests_on(audit.server)) == 1
    serve_once(team)
    assert landed(audit) == "a" and not shop.text("status", "--porcelain")
    audit.verify("--strict")


def test_a_full_disk_is_the_cause_and_land_again_lands(audit, team, shop, tmp_path):
    if run("unshare", "-rm", "true", expect=None).returncode:
        pytest.skip("this machine gives no mount namespace")
    set_check(team, "head -c 90M /dev/zero >big")
    ask(team, "a")
    (small := tmp_path / "small").mkdir()
    mounted = "unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=60M none "$TMPDIR" && exec "$@"', "sh"
    serve = BIN / "delegation-audit", "witness", "serve", "--once", audit.server.path
    run(*mounted, *serve, env=with_key(team) | {"TMPDIR": small})
    said = shop.cli("land", expect=1).out
    assert "the witness's disk is full" in said and "mend the code" not in said
    with serving(team):
        shop.cli("land")
    audit.verify("--strict")


def test_the_whole_flow_over_ssh_with_a_witness_that_is_not_root(audit, team, shop, sshd):
    shop("remote", "set-url", "origin", url := f"{sshd}{audit.server.path}")
    ask(team, "a")
    ask(team, "b", "broken")
    # Root becomes another user in a namespace, and so still owns the test's files.
    as_a_user = ("unshare", "--map-user=65534", "--map-group=65534") if os.geteuid() == 0 else ()
    run(*as_a_user, BIN / "delegation-audit", "witness", "serve", "--once", url, env=with_key(team))
    assert landed(audit) == "a" and "| lib/b/code:broken" in shop.cli("land", expect=1).out
    audit.verify("--strict")


def test_a_forged_board_lands_nothing_and_stops_nothing(audit, team, shop):
    shop.push(f"HEAD:{REQUESTS}queue")
    ask(team, "a")
    assert status_of(shop, "a")["state"] == "waits-for-witness" and not landed(audit)
    serve_once(team)
    assert landed(audit) == "a"


@pytest.mark.parametrize("how", ["later work", "work that is not committed", "a deleted branch", "a newer request"])
def test_a_request_that_its_agent_has_left_behind_does_not_land(audit, team, shop, how):
    ask(team, "a")
    if how == "a deleted branch":
        shop.push(":a")
    elif how == "a newer request":
        shop.push(request_by_hand(shop, ahead=5, key=requests_on(audit.server)[0].removeprefix(REQUESTS)[:16]))
    else:
        if how == "later work":
            shop.commit("lib/a/fix", verify=False)
        shop.write("lib/a/more")
        assert "only what is committed lands" in shop.cli("land", expect=1).out
    serve_once(team)
    assert not landed(audit) and len(requests_on(audit.server)) == (how == "a newer request")


def test_a_land_that_waits_keeps_to_its_own_branch(audit, team, shop):
    ask(team, "b", "fine", "deploy/run.sh", expect=1)
    ask(team, "a")
    with ThreadPoolExecutor(1) as pool:
        shop.cli("land", "--cancel")
        landing = pool.submit(shop.cli, "land")
        wait_for(lambda: len(requests_on(audit.server)) == 2)
        shop("checkout", "-q", "b")
        serve_once(team)
        assert "landed" in landing.result().out
    assert status_of(shop, "b")["state"] == "waits-for-person"


def test_worktrees_of_one_clone_wait_for_one_batch(audit, team, shop):
    trees = []
    for part in "abc":
        ask(team, part)
        team.afresh("idle")
        shop("worktree", "add", "-q", tree := team.folder / f"tree-{part}", part)
        trees.append(tree)
    with ThreadPoolExecutor(3) as pool:
        landings = [pool.submit(cli, "land", cwd=tree) for tree in trees]
        serve_once(team)
        assert all("land" in landing.result().out for landing in landings)
    assert landed(audit) == "abc"


def test_a_request_that_another_hook_refuses_holds_up_no_other(audit, team):
    script(audit.server.path / "hooks/update", '[ "$1" != refs/heads/main ] || ! git cat-file -e "$3:lib/a"')
    for part in "abc":
        ask(team, part)
    serve_once(team)
    assert landed(audit) == "bc"


def test_a_set_up_that_fails_after_an_earlier_pass_is_shown_and_not_run_again(audit, team, shop):
    team.set_policy("[witness]\n", '[witness]\nsetup = "test ! -e offline"\n')
    team.afresh("a")
    shop.commit("lib/a/code", verify=False)
    team.submit()
    shop.push("a")
    assert "passed" in serve_once(team)
    team.afresh("fix")
    team.signed_commit("offline")
    shop.push(MAIN)
    shop("checkout", "-q", "a")
    with serving(team):
        assert "set-up failed" in shop.cli("land", "--timeout", "120", expect=1).out
    assert (team.folder / "serve.log").read_text().count("witnessing") == 1


def test_submit_after_land_holds_the_older_commit_back_and_says_so(audit, team, shop, lead):
    serve_once(team)
    asked = ask(team, "a", "fine", "deploy/run.sh", expect=1)
    answering(lead, ["n", "Not now"], "approve", expect=5)
    shop.commit("lib/a/fix", verify=False)
    assert "said no" in team.submit(expect=1)
    lead.cli("approve", "--change", asked, "--yes")
    serve_once(team)
    assert not landed(audit) and "run `delegation-audit land`" in status_of(shop, "a")["why"][-1]
