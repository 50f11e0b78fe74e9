"""The project's own checks under [witness], and the tasks of DWP's plans that have none that a witness can run."""

import json
import re

import pytest

from audits import Audit
from isolation import needs_sandbox
from teams import MAIN, UNACCOUNTED, UNWITNESSED

pytestmark = pytest.mark.slow

FOLDER = ".delegation-audit/submissions"
SUITE = "! grep -rq broken src"


def require_suite(team, check=SUITE):
    team.set_policy("[witness]\n", f"[witness]\nchecks = {json.dumps([check])}\n")


def submitted(shop):
    paths = shop.text("diff", "--name-only", "origin/main", "HEAD", "--", FOLDER).split()
    return sorted(task for path in paths for task in json.loads((shop.path / path).read_text())["tasks"])


def with_final_review(team, check=None):
    """T-api, T-web, and T-jobs as a last task that has all of src/, and no check unless one is given."""

    def change(contract):
        api, web, _, last = contract["tasks"]
        intent = [last["gate_intent"][0] | {"check": check}] if check else []
        last |= {"touched_surface": ["src/"], "gate_intent": intent, "prerequisites": ["T-api", "T-web"]}
        contract["tasks"] = [api, web, last]
        contract["scope"]["allowed_command_classes"] = ["make", "test"]

    team.plan.amend(change)
    said = team.approve()
    team.plan.start("T-web")
    team.plan.gate("T-web")
    return " ".join(said.split())


def is_finished(shop):
    shop("fetch", "-q")
    (plan,) = json.loads(shop.cli("status", "--format", "json").stdout)["plans"]
    return plan["finished"]


def test_a_task_that_passes_its_own_check_and_breaks_the_projects_does_not_land(audit, team, shop):
    require_suite(team)
    team.work("LIMIT = 'broken'")
    statement = team.statement(expect=1)
    assert "has failures: the policy's check 1" in shop.refused(UNWITNESSED, MAIN, team.attest(statement))
    assert "the policy's check 1" in team.submit(expect=1)
    team.work("LIMIT = 5")
    statement = team.statement()
    statement["subject"][0]["annotations"]["policyResults"] = []
    shop.refused(UNWITNESSED, MAIN, team.attest(statement))
    team.land()
    basis = audit.verify("--strict")["updates"][-1]["basis"]
    assert (basis["checks"], basis["witness"]) == ([SUITE], "ci@example.com")


def test_they_get_the_second_run_too(team, shop):
    shop.write("src/api/suite.sh", SUITE + "\n")
    require_suite(team, "sh src/api/suite.sh")
    shop.write("src/api/suite.sh", "true\n")
    team.work("LIMIT = 'broken'")
    assert "the policy's check 1 passes" in shop.refused(
        "earlier-tests-fail", MAIN, team.attest(team.statement(expect=1))
    )


@needs_sandbox
def test_a_signed_change_waits_for_them_and_a_signed_commit_does_not(audit, team, shop, server):
    shop.write("src/keep")
    require_suite(team)
    team.afresh("bump")
    shop.commit("deps.lock", verify=False)
    team.approve_change()
    shop.refused(UNWITNESSED, MAIN)
    shop.push("bump")
    shop("config", "--global", "delegationAudit.witnessKey", team.folder / "ci")
    assert "passed" in shop.cli("witness", "serve", server.path, "--once").out
    shop.push(MAIN)
    shop.write("src/hot_fix.py", "broken\n")
    team.signed_commit()
    assert "nothing to run" in shop.cli("witness", "run", "--base", "origin/main").out
    shop.push(MAIN)
    assert audit.faults("--strict", expect=0) == []


def test_with_nothing_to_witness_a_lead_can_try_the_set_up_and_the_checks(team, shop):
    assert "running touch made" in shop.cli("witness", "run", "--setup", "touch made").out
    require_suite(team, "test -f made")
    assert "the policy's check 1: passed" in shop.cli("witness", "run", "--setup", "touch made").out
    assert "the policy's check 1: failed" in shop.cli("witness", "run", expect=1).out


@pytest.mark.parametrize("check", [None, "make test"])
def test_a_final_review_that_changed_nothing_is_spent_with_the_rest_and_the_plan_finishes(team, shop, plan, check):
    with_final_review(team, check)
    team.work("LIMIT = 5", "src/web/app.js")
    assert submitted(shop) == ["T-api", "T-web"]
    plan.start("T-jobs")
    if check:
        plan.gate("T-jobs")
    team.submit()
    assert submitted(shop) == ["T-api", "T-jobs", "T-web"]
    assert ("AC-jobs" in json.dumps(team.statement())) == bool(check)
    team.land()
    assert is_finished(shop) and Audit(team).faults("--strict", expect=0) == []
    shop.commit("src/other.py", verify=False)
    assert "T-jobs has already landed" in team.submit(expect=1)


def test_a_final_review_whose_check_stands_in_the_way_can_be_taken_back(team, shop, plan):
    with_final_review(team, "make no-such-target")
    plan.start("T-jobs")
    plan.gate("T-jobs")
    team.work("LIMIT = 5", "src/web/app.js")
    team.attest(team.statement(expect=1))
    (path,) = re.findall(r"(\S+\.json): .*delete this file", team.submit(expect=1))
    shop("rm", "-q", path)
    shop.commit(verify=False)
    team.submit("--squash")
    assert "has taken its submission back" in team.submit() and submitted(shop) == ["T-api", "T-web"]
    team.land()


def test_land_finishes_a_plan_whose_work_has_all_landed(team, shop, plan):
    with_final_review(team)
    team.work("LIMIT = 5", "src/web/app.js")
    team.land()
    assert "nothing to land" in shop.cli("land").out and not is_finished(shop)
    plan.start("T-jobs")
    assert "submitted T-jobs" in shop.cli("land").out and is_finished(shop)
    assert "nothing to land" in shop.cli("land").out


@pytest.mark.parametrize(
    "where", ["another branch", "uncommitted", "stashed", "another worktree", "taken out", "squashed away"]
)
def test_a_task_whose_work_is_elsewhere_is_not_spent_with_the_rest(team, shop, plan, where):
    with_final_review(team)
    plan.start("T-jobs")
    team.afresh("web")
    shop.commit("src/web/app.js", verify=False)
    if where == "another branch":
        shop("branch", "-m", "web\u3000shop")
        team.afresh("api")
    elif where == "taken out":
        shop("revert", "--no-edit", "HEAD")
    else:
        shop("reset", "-q", "--hard", "HEAD^")
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit(verify=False)
    if where in ("uncommitted", "stashed", "another worktree"):
        shop("reflog", "expire", "--expire=now", "--all")
        (shop.worktree("other", plan=None) if where == "another worktree" else shop).write("src/web/app.js")
    if where == "stashed":
        shop("stash", "--include-untracked")
    said = team.submit("--squash")
    assert submitted(shop) == ["T-api"] and "T-web is complete and is not submitted, since src/web/app.js" in said
    assert "submitted T-web" not in team.submit()


def test_the_work_of_a_task_with_no_check_lands_on_the_policys_with_its_prerequisites(team, shop, plan):
    assert "cannot land" in with_final_review(team)
    plan.start("T-jobs")
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("src/review_test.py", verify=False)
    assert "the policy has no `checks`" in team.submit(expect=1)

    team.afresh()
    require_suite(team)
    assert "cannot land" not in team.approve()
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("src/review_test.py", verify=False)
    team.claim("T-jobs")
    assert "the tasks that it needs: T-api, T-web" in shop.refused(UNACCOUNTED, MAIN, team.attest())
    team.submit()
    team.land()


@pytest.mark.parametrize("tracked", [False, True])
def test_a_check_of_a_file_in_the_plans_folder_is_run_only_where_git_tracks_the_plan(team, shop, plan, tracked):
    check = f"test -f .dwp/plans/{plan.name}/analysis_results/REVIEW.md"
    assert "names a file in the plan's folder" in with_final_review(team, check)
    plan.start("T-jobs")
    plan.put("analysis_results/REVIEW.md", "Nothing found.\n")
    plan.gate("T-jobs")
    if tracked:
        shop("add", "-f", plan.dir)
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("src/web/app.js", "src/review_test.py", verify=False)
    said = team.submit(expect=int(not tracked))
    ran = shop.cli("witness", "run").out
    if tracked:
        assert "AC-jobs: passed" in ran
    else:
        assert "AC-jobs: not run" in ran and "a check that is not run" in said and "mend" not in said
        shop("rm", "-q", "src/review_test.py")
        shop.commit(verify=False)
        team.submit("--squash")
        team.submit(plan.name, "--task", "T-jobs")
    team.land()


def test_approve_points_out_a_task_that_may_change_dependencies_or_the_script_that_checks_it(team, shop):
    shop.write("Makefile", "test:\n\tsh src/api/check.sh\n")
    team.signed_commit("src/api/check.sh", "uv.lock")
    team.set_policy("\n[approvals]", 'shared_paths = ["uv.lock"]\n[approvals]')
    said = " ".join(team.approve().split())
    assert "its own tests: T-api (src/api/check.sh)" in said and "dependencies" not in said
    said = " ".join(team.amend(["src/api/package.json"], ["src/", "uv.lock"]).replace("|", "").split())
    assert "runs its tests: T-api (src/api/package.json and more), T-web (uv.lock)" in said


def test_a_check_that_fails_on_the_base_too_is_not_put_down_to_the_code_or_to_ci(team, shop):
    require_suite(team, "no-such-program")
    team.work()
    said = shop.refused(UNWITNESSED, MAIN, team.attest(team.statement(expect=1)))
    assert "fails without this change too" in said and "mend the code" not in said and "CI" not in said
