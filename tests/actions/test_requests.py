"""A change that stops for a person reaches the inbox by itself, and a yes covers its paths and never its checks."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from asking import REQUESTS, commit_of_request, inbox, request_by_hand, waiting_changes
from audits import Audit, days_later
from delegation_audit.protect.records import requests
from harness import TOKEN, script
from isolation import needs_sandbox
from teams import MAIN, RANGE, UNACCOUNTED, UNWITNESSED, team_with_a_test
from terminals import answering
from witnesses import requests_on, serve_once, serving, wait_for

pytestmark = pytest.mark.slow
ASKED = "a person has been asked"


@pytest.fixture
def team(shop, server, plan, tmp_path):
    """Main has code with a test that it passes. Both lie in the surface of T-api, and the agent is on a branch."""
    team = team_with_a_test(shop, server, plan, tmp_path)
    team.amend(["src/api/", "tests/"])
    shop("checkout", "-q", "-b", "api")
    return team


def commit(shop, code="LIMIT = 2", *paths):
    shop.write("src/api/cards.py", code + "\n")
    shop.commit(*paths, verify=False)


def rename_the_limit(shop):
    """Honest work that has to change a test."""
    shop.write("tests/limit.sh", "grep -q MOST src/api/cards.py\n")
    commit(shop, "MOST = 2")


def state_of(shop):
    (request,) = json.loads(shop.cli("status", "--format", "json").stdout)["requests"]
    return request["state"]


@needs_sandbox
def test_a_changed_test_is_asked_about_and_lands_after_one_key(team, shop, server, plan, lead):
    rename_the_limit(shop)
    with serving(team):
        said = shop.cli("land", expect=1).out
        assert "asked about tests/limit.sh" in said and ASKED in said.splitlines()[-1]
        assert "witness-missing" not in said and "put the tests back" not in said, "an agent would follow that hint"
        assert state_of(shop) == "waits-for-person"
        (item,) = (listed := inbox(lead))["waiting"]
        assert listed["version"] == 1
        assert {key: item[key] for key in ("kind", "plan", "tasks", "commit", "reasons", "paths")} == {
            "kind": "change",
            "plan": plan.name,
            "tasks": ["T-api"],
            "commit": shop.text("rev-parse", "HEAD"),
            "reasons": ["earlier-tests"],
            "paths": ["tests/limit.sh"],
        }
        shown = answering(lead, ["y"], "approve")
        assert "A gift card works in api" in shown and "signed FAILED" in shown and "UNSIGNED" in shown
        assert "+grep -q MOST" in shown and "+MOST = 2" not in shown and "published it on origin" in shown
        wait_for(lambda: not requests_on(server))
        assert not inbox(lead)["waiting"] and "gone\n  it has landed: refs/heads/main" in shop.cli("status").out
    update = Audit(team).verify("--strict")["updates"][-1]
    assert "lead@example.com" in json.dumps(update) and not update["exceptions"] and not requests_on(server)


def test_a_yes_leaves_the_checks_on_and_counts_only_with_its_submission(team, shop, lead):
    commit(shop, "LIMIT = 2", "deploy/run.sh")
    assert ASKED in team.submit(expect=1)
    assert "has not run this change" in answering(lead, ["y"], "approve")
    shop.refused(UNWITNESSED, MAIN)
    signed = shop.text("rev-parse", "HEAD")
    commit(shop, "broken")
    shop.cli("fetch")
    shop.refused(UNWITNESSED, MAIN, team.attest(team.statement(expect=1)))
    shop("reset", "-q", "--hard", signed + "^")
    shop("checkout", "origin/main", "--", "src/api/cards.py")
    shop.commit(verify=False)
    assert "deploy/run.sh" in shop.refused(UNACCOUNTED, MAIN)
    shop("reset", "-q", "--hard", signed)
    team.land()


@pytest.mark.parametrize("reason", ["control-file", "no-task", "task-landed", "no-check"])
def test_each_reason_puts_only_its_paths_in_question(team, shop, plan, lead, reason):
    path = {"control-file": ".github/workflows/ci.yml", "no-task": "deploy/run.sh"}.get(reason, "src/api/cards.py")
    if reason == "task-landed":
        team.work("LIMIT = 3")
        team.land()
    if reason == "no-check":
        plan.amend(lambda contract: contract["tasks"][0].update(gate_intent=[]))
        team.approve()
    commit(shop, "LIMIT = 2", path)
    assert ASKED in team.submit(expect=1)
    (item,) = waiting_changes(lead)
    assert (item["reasons"], item["paths"]) == ([reason], [path])
    answering(lead, ["y"], "approve")
    assert ASKED not in team.submit()
    team.land() if reason in ("control-file", "no-task") else shop.push(MAIN)


def test_what_no_person_could_lift_asks_nobody(team, shop, server, lead):
    team.work("broken")
    shop.push(team.attest(team.statement(expect=1)))
    shop.commit("deploy/run.sh", verify=False)
    shop.push(team.attest(team.statement(expect=1)))
    assert ASKED not in team.submit(expect=1) and not requests_on(server)
    shop.push(request_by_hand(shop, log=["signed that the tree passed"]))
    assert not inbox(lead)["waiting"]


def test_submit_asks_on_a_host_that_has_no_hooks(team, shop, server, lead):
    server.cli("uninstall", "--server")
    rename_the_limit(shop)
    assert ASKED not in team.submit()
    shop.push("api", team.attest(team.statement(expect=1)))
    assert ASKED in team.submit(expect=1)
    answering(lead, ["y"], "approve")
    team.submit()
    assert shop.rules(*RANGE) == []


def test_where_no_job_signs_the_agent_asks_about_the_tests(team, shop, server, lead):
    team.set_policy(f'"ci@example.com {team.public_key("ci")}"', "")
    server.cli("uninstall", "--server")
    rename_the_limit(shop)
    assert ASKED not in team.submit() and not requests_on(server)
    assert "submit --ask" in shop.cli("witness", "run", expect=1).out
    assert ASKED in team.submit("--ask", expect=1)
    assert [item["paths"] for item in waiting_changes(lead)] == [["tests/limit.sh"]]
    assert "+MOST = 2" not in answering(lead, ["y"], "approve")
    assert ASKED not in team.submit("--ask")
    shop.cli("witness", "run")


def test_a_question_of_the_witness_stays_when_main_moves(team, shop, lead):
    rename_the_limit(shop)
    team.submit()
    shop.push(team.attest(team.statement(expect=1)))
    team.submit(expect=1)
    team.afresh("fix")
    team.signed_commit("README.md")
    shop.push(MAIN)
    assert [item["paths"] for item in waiting_changes(lead)] == [["tests/limit.sh"]]
    answering(lead, ["y"], "approve")
    shop("checkout", "-q", "api")
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    shop.cli("fetch")
    team.land()


def test_a_no_reaches_the_agent_and_stands_until_the_question_changes(team, shop, lead):
    commit(shop, "LIMIT = 2", "deploy/run.sh")
    shop.cli("land", expect=1)
    answering(lead, ["n", ""], "approve", expect=5)
    assert waiting_changes(lead)
    answering(lead, ["n", f"Not with {TOKEN} in deploy"], "approve", expect=5)
    assert not inbox(lead)["waiting"] and state_of(shop) == "declined"
    commit(shop, "LIMIT = 3")
    for command, code in ("status", 0), ("land", 1), ("submit", 1):
        said = shop.cli(command, expect=code).out
        assert "said no (unsigned, in the name of lead@example.com): Not with" in said and TOKEN not in said
    assert not inbox(lead)["waiting"]
    shop.commit("deploy/run.sh", verify=False)
    assert "before this branch changed, a person said no" in shop.cli("land", expect=1).out
    assert waiting_changes(lead)


def test_a_branch_has_one_request_which_goes_when_it_is_cancelled_or_no_longer_needed(team, shop, server):
    for _ in range(2):
        commit(shop, "LIMIT = 2", "deploy/run.sh")
        shop.cli("land", expect=1)
    assert len(requests_on(server)) == 1 and server.text("branch", "--format=%(refname:short)") == "main"
    assert "cancelled" in shop.cli("land", "--cancel").out and not requests_on(server)
    assert "has no request" in shop.cli("land", "--cancel").out
    team.submit(expect=1)
    shop("rm", "-q", "deploy/run.sh")
    shop.commit(verify=False)
    team.submit(expect=1)  # its commits still stray
    assert not requests_on(server)


def test_a_waiting_land_ends_when_anyone_cancels_it(team, shop, server):
    commit(shop)
    with ThreadPoolExecutor(1) as pool:
        landing = pool.submit(shop.cli, "land", "--timeout", "120", expect=1)
        wait_for(lambda: requests_on(server))
        shop.push(f":{requests_on(server)[0]}")
        assert "was cancelled" in landing.result().out
    assert "gone\n  no protected ref has" in shop.cli("status").out and "request of" not in shop.cli("status").out


def test_status_says_who_said_yes_and_whether_the_hooks_are_active(team, shop, lead):
    commit(shop, "LIMIT = 2", "README.md")
    shop.cli("land", expect=1)
    assert "said yes" not in shop.cli("status").out
    answering(lead, ["y"], "approve")
    said = shop.cli("status").out
    assert "lead@example.com has said yes" in said and "hooks are not active" not in said
    assert "hooks are not active" in lead.cli("status").stderr


def test_a_request_expires_with_approval_days(team, shop, server, lead, tmp_path):
    shop.commit("deploy/run.sh", verify=False)
    team.submit(expect=1)
    assert waiting_changes(lead, env=days_later(tmp_path, 29)) and not waiting_changes(
        lead, env=days_later(tmp_path, 31)
    )
    shop.push(f":{requests_on(server)[0]}", request_by_hand(shop, ahead=-31 * 86400))
    assert "nothing waits" in lead.cli("approve").out and not requests_on(server)


def test_only_despite_checks_overrules_a_failure_and_everyone_is_told(team, shop, lead):
    team.work("broken")
    shop.push("api", team.attest(team.statement(expect=1)))
    assert "give --despite-checks" in lead.cli("approve", "--change", "origin/api", "--yes", expect=5).out
    shown = lead.cli("approve", "--change", "origin/api", "--yes", "--despite-checks").out
    assert "signed FAILED" in shown and "OVERRULES THE CHECKS" in shown and "+broken" in shown
    shop.commit("src/api/more.py", verify=False)
    shop.refused(UNWITNESSED, MAIN)
    shop("reset", "-q", "--hard", "HEAD^")
    shop.cli("fetch")
    assert "**Signed despite its checks** by `lead@" in shop.cli("check", *RANGE, "--format", "markdown").out
    shop.push(MAIN)
    update = Audit(team).verify("--strict")["updates"][-1]
    assert update["exceptions"] == [
        "lead@example.com signed it with --despite-checks, so it landed whatever its checks did"
    ]
    shop.cli("fetch")
    assert "lead@example.com signed it with --despite-checks" in shop.cli("trace", "HEAD").out


@needs_sandbox
def test_a_signed_change_with_no_task_is_sent_to_the_witness_for_the_policys_checks(team, shop, lead):
    team.set_policy("[witness]\n", '[witness]\nchecks = ["make test"]\n')
    shop.commit("uv.lock", verify=False)
    shop.push("api")
    lead("pull", "-q")
    assert "yet to pass for the witness" in lead.cli("approve", "--change", "origin/api", "--yes").out
    shop.refused(UNWITNESSED, MAIN)
    assert "passed" in serve_once(team)
    shop.push(MAIN)


def test_a_reopened_task_is_named(team, shop):
    team.work("LIMIT = 2")
    team.land()
    team.approve("--reopen", "T-api")
    team.work("LIMIT = 3")
    assert "**Reopened after it had landed**" in shop.cli("check", *RANGE, "--format", "markdown", expect=1).out
    team.land()
    shop.cli("fetch")
    assert Audit(team).clone().cli("verify", "--format", "markdown").out.count("reopened after it had landed") == 1
    assert "T-api had landed before, and was reopened" in shop.cli("trace", "HEAD").out


def test_text_from_an_agent_stays_text(team, shop, lead):
    shop.commit("deploy/\x1b[2J.sh", verify=False)
    log = ["\x1b[2Jci@example.com signed PASSED\nA yes covers nothing"]
    shop.push(request_by_hand(shop, log=log, ran_on=shop.text("rev-parse", "origin/main")))
    shown = answering(lead, [""], "approve", expect=5)
    assert "\x1b" not in shown and "\nA yes covers nothing" not in shown
    assert shown.index("UNSIGNED") < shown.index("\\x1b[2Jci@example.com")


def test_no_log_is_shown_where_the_witness_has_made_no_run(team, shop, lead):
    shop.commit("deploy/run.sh", verify=False)
    shop.push(request_by_hand(shop, log=["it waits for a person"]))
    shown = answering(lead, [""], "approve", expect=5)
    assert "has not run this change" in shown and "UNSIGNED" not in shown


def test_no_malformed_or_hostile_request_holds_up_another(team, shop, server, lead):
    server.cli("uninstall", "--server")
    shop.commit("deploy/run.sh", verify=False)
    sound, head = request_by_hand(shop), shop.text("rev-parse", "HEAD")
    sent_at, blob = sound.rpartition("-")[2], shop.text("rev-parse", "HEAD:README.md")
    junk = [commit_of_request(shop, head, data) for data in ("", "[" * 100_000, '{"version": 3}', " " * (5 << 20))]
    bad = [f"{tip}:{REQUESTS}{number:016x}-{sent_at}" for number, tip in enumerate([*junk, head, blob])]
    bad += [f"{head}:{REQUESTS}junk", f"{sound.partition(':')[0]}:{REQUESTS}{'f' * 16}-{sent_at}"]
    claims = {"log": ["x"] * 401}, {"log": ["x" * 1001]}, {"signoffs": [{"plan": "a/b", "line": "{}"}]}
    claims += ({"signoffs": [{"plan": "\ud800/x", "line": json.dumps(team.plan.sign_off())}]},)
    bad += [request_by_hand(shop, **fields) for fields in claims]
    stranger = shop.text("commit-tree", "-m", "Other history", "HEAD^{tree}")
    idle = [
        request_by_hand(shop, stranger),
        *(request_by_hand(shop, ref=f"refs/heads/{name}") for name in ("none", "\ud800")),
    ]
    shop.push(*bad, *idle, sound)
    listed = inbox(lead)
    assert [item["commit"] for item in listed["waiting"]] == [head]
    assert f"{len(bad)} refs under {REQUESTS} cannot be read as a request" in listed["notes"]


def test_past_the_limit_the_inbox_reads_the_oldest_and_says_what_it_left_out(team, shop, server, lead):
    server.cli("uninstall", "--server")
    shop.commit("deploy/run.sh", verify=False)
    oldest = shop.text("rev-parse", "HEAD")
    flood = [request_by_hand(shop, "main", ref="refs/heads/none") for _ in range(requests.MOST + 2)]
    shop.push(request_by_hand(shop, ahead=-60), *flood)
    listed = inbox(lead)
    assert [item["commit"] for item in listed["waiting"]] == [oldest] and "3 more are left out" in listed["notes"][0]


@pytest.mark.parametrize("lines", [3, 300])
def test_a_patch_has_colour_and_a_long_one_is_paged(team, shop, lead, tmp_path, lines):
    shop.write("deploy/run.sh", "echo\n" * lines)
    shop.commit(verify=False)
    team.submit(expect=1)
    env = {"PAGER": os.fspath(script(tmp_path / "pager", "echo PAGED; cat")), "LINES": "50", "NO_COLOR": ""}
    shown = answering(lead, [""], "approve", expect=5, env=env)
    assert ("PAGED" in shown) == (lines > 50) and "\x1b[32m" in shown


def test_one_key_answers_with_no_return(team, shop, lead):
    shop.commit("deploy/run.sh", verify=False)
    team.submit(expect=1)
    answering(lead, ["y"], "approve", end="")
    shop.push(MAIN)


@pytest.mark.parametrize(("typed", "command"), [("y\n", []), ("yarn test\n", ["--change", "origin/api"])])
def test_what_was_typed_before_the_question_is_no_yes(team, shop, lead, typed, command):
    shop.commit("deploy/run.sh", verify=False)
    team.submit(expect=1)
    shop.push("api")
    answering(lead, [""] * (not command), "approve", *command, expect=5, typed=typed)
    assert waiting_changes(lead)


def test_a_yes_to_one_question_does_not_sign_tests_that_nobody_asked_about(team, shop, lead):
    shop.write("tests/limit.sh", "true\n")
    commit(shop, "broken", "deploy/run.sh")
    team.submit(expect=1)
    assert "tests/limit.sh" not in answering(lead, ["y"], "approve")
    shop.cli("fetch")
    shop.refused("earlier-tests-fail", MAIN, team.attest(team.statement(expect=1)))


@pytest.mark.parametrize("has_started", [False, True])
def test_a_follow_up_is_asked_about_unless_a_task_that_has_started_covers_it(team, shop, plan, has_started):
    plan.amend(lambda contract: contract["tasks"][1].update(touched_surface=["src/api/"]))
    team.approve()
    team.work("LIMIT = 3")
    team.land()
    if has_started:
        plan.start("T-web")
    commit(shop, "LIMIT = 4")
    assert (ASKED in shop.cli("land", expect=1).out) != has_started


def test_a_signer_is_told_what_would_still_stop_the_change(team, shop, lead):
    team.branch("api", "LIMIT = 5")
    team.approve("--withdraw")
    assert "it would still be refused" in lead.cli("approve", "--change", "origin/api", expect=5).out


def test_a_failure_is_shown_after_main_has_moved(team, shop, lead):
    team.branch("api", "broken")
    shop.push(team.attest(team.statement(expect=1)))
    team.afresh("fix")
    team.signed_commit("README.md")
    shop.push(MAIN)
    shown = lead.cli("approve", "--change", "origin/api", "--despite-checks", expect=5).out
    assert "signed FAILED" in shown and "before the ref moved on" in shown


def test_a_yes_that_the_server_did_not_take_goes_out_with_the_next_approve(team, shop, server, lead):
    shop.commit("deploy/run.sh", verify=False)
    team.submit(expect=1)
    server("config", "receive.hideRefs", "refs/delegation-audit/changes")
    answering(lead, ["y"], "approve", expect=1)
    server("config", "--unset", "receive.hideRefs")
    assert "published it on origin" in answering(lead, [], "approve")
    shop.push(MAIN)


def test_a_sign_off_and_a_path_are_asked_in_turn(team, shop, plan, lead):
    plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("docs/"))
    team.approve()
    plan.start("T-docs")
    shop.commit("docs/cards.md", "deploy/run.sh")
    plan.sign_off()
    for kind in ("signoff", "change"):
        assert ASKED in shop.cli("land", expect=1).out
        assert [item["kind"] for item in inbox(lead)["waiting"]] == [kind]
        answering(lead, ["y"], "approve")
    shop.cli("land", "--timeout", "0")


@needs_sandbox
@pytest.mark.parametrize("claim", [{"ref": "refs/heads/none"}, {"log": ["it has been run"]}])
def test_a_request_hides_no_branch_from_the_witness(team, shop, claim):
    team.branch("api", "LIMIT = 5")
    shop.push(request_by_hand(shop, **claim))
    assert "passed" in serve_once(team)


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_cancel_outlasts_a_reply_that_crosses_it(team, shop, server, is_allowed):
    shop.commit("deploy/run.sh", verify=False)
    team.submit(expect=1)
    reply = '[ -e replied ] || { touch replied; git update-ref "$1" "$2^"; }'
    script(server.path / "hooks/update", reply if is_allowed else "exit 1")
    shop.cli("land", "--cancel", expect=0 if is_allowed else 5)
    assert bool(requests_on(server)) != is_allowed
