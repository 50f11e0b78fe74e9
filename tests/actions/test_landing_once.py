"""A task lands once, under the newest approval for that ref of that repository."""

import json
import shutil
import time

import pytest

from harness import Git, ssh_key
from plans import Plan
from teams import MAIN, RANGE, STRAYED, UNACCOUNTED, UNWITNESSED, Team

pytestmark = pytest.mark.slow


@pytest.fixture
def landed(team, shop):
    """T-api has landed, in the commit that this returns."""
    team.branch("api", "LIMIT = 500")
    team.land()
    return shop.text("rev-parse", "HEAD")


def test_work_that_no_submission_names_is_refused_and_told_the_way_on(team, shop):
    shop.write("src/api/cards.py", "LIMIT = 500\n")
    shop.commit(verify=False)
    assert "would name: PLAN_001_gift_cards/T-api" in shop.cli("witness", "run", "--base", "origin/main").out
    said = shop.refused(UNACCOUNTED, MAIN, team.attest())
    assert "T-api is not submitted" in said and "`delegation-audit submit`" in said and "git commit -S" in said


def test_new_work_in_a_landed_tasks_surface_is_refused(team, shop, landed):
    shop.commit("src/api/cards.py", verify=False)
    for said in (shop.refused(UNACCOUNTED, MAIN), team.submit(expect=1)):
        assert f"T-api has already landed, in commit {landed[:12]}" in said
    team.claim("T-api")
    assert "nothing to run" in shop.cli("witness", "run", "--base", "origin/main").out
    assert "already landed" in shop.refused(UNACCOUNTED, MAIN)
    for options in (RANGE, RANGE[:2]):
        summary = shop.cli("check", *options, "--format", "markdown", expect=None).stdout
        assert "has already landed" in summary and "Nothing here" not in summary


def test_a_revert_frees_nothing_not_even_the_same_tree_and_statement(team, shop, landed):
    team.signed("revert", "--no-edit", "HEAD", "HEAD^")
    shop.push(MAIN)
    shop("revert", "--no-edit", "HEAD", "HEAD^")
    assert shop.text("rev-parse", "HEAD^{tree}") == shop.text("rev-parse", f"{landed}^{{tree}}")
    assert "already landed" in shop.refused(UNACCOUNTED, MAIN)


def test_only_reopen_opens_a_landed_task_and_then_once(team, shop, plan, landed):
    plan.amend()
    assert f"T-api has landed there, in {landed[:12]}" in team.approve()
    shop.commit("src/api/cards.py", verify=False)
    assert f"already landed, in commit {landed[:12]}" in team.submit(expect=1)
    team.approve("--reopen", "T-api")
    team.submit()
    team.land()
    shop.commit("src/api/cards.py", verify=False)
    assert "already landed" in team.submit(expect=1)


def test_a_submission_that_a_merge_brings_back_from_before_the_base_spends_the_task(team, shop, landed):
    shop("rm", "-rq", ".delegation-audit")
    shop.commit(verify=False)
    shop.push(MAIN)
    team.approve("--reopen", "T-api")
    shop("checkout", landed, "--", ".delegation-audit")
    shop.commit("src/api/cards.py", verify=False)
    shop("reset", "-q", shop.text("commit-tree", "-m", "Merge", "-p", landed, "-p", "origin/main", "HEAD^{tree}"))
    team.land()
    shop.commit("src/api/cards.py", verify=False)
    assert "already landed" in team.submit(expect=1)


def test_merging_main_into_an_old_branch_does_not_spend_a_reopened_task(team, shop, landed):
    team.approve("--reopen", "T-api")
    shop("checkout", "-q", "-b", "old", "main")
    team.signed_commit("README.md")
    shop("merge", "-q", "--no-edit", "origin/main")
    shop.push(MAIN)
    team.work("LIMIT = 9")
    team.land()


def test_a_submission_on_a_merges_side_spends_its_task_though_no_tip_had_it(audit, team, shop):
    team.claim("T-api")
    shop("rm", "-rq", ".delegation-audit")
    shop.commit(verify=False)
    shop("reset", "-q", shop.text("commit-tree", "-m", "Merge", "-p", "origin/main", "-p", "HEAD", "HEAD^{tree}"))
    assert "would spend" in shop.refused(STRAYED, MAIN)
    audit.behind_the_hook()
    shop.commit("src/api/cards.py", verify=False)
    assert "already landed" in team.submit(expect=1)


def test_each_unspent_task_of_a_submission_has_to_be_ready(team, shop):
    team.work()
    path = team.claim("T-web")
    assert f"{path}: PLAN_001_gift_cards/T-web is not complete" in shop.refused(UNACCOUNTED, MAIN, team.attest())


def test_a_withdrawal_closes_every_ref_and_vouches_for_no_revision(team, shop, plan):
    shop.push("main:refs/heads/release/1")
    team.approve("--ref", "release/1")
    team.work()
    statement = team.attest()
    plan.amend()
    team.approve("--withdraw")
    for ref in ("main", "release/1"):
        assert "was withdrawn" in shop.refused(UNACCOUNTED, f"HEAD:{ref}", statement)
    assert "revision 2 is not signed" in shop.cli("status").out and "withdrawn" in shop.cli("status").out
    team.approve()
    team.land()


def test_removing_a_key_does_not_bring_an_earlier_wider_approval_back(team, shop, plan, tmp_path):
    lead, second = team.public_key("lead"), ssh_key(tmp_path / "second")
    team.set_policy(f'{lead}"', f'{lead}", "second {second}"')
    shop("config", "delegationAudit.approvalKey", tmp_path / "second")
    team.amend(["src/api/other.py"])
    team.set_policy(f', "second {second}"', "")
    shop.write("src/api/cards.py", "LIMIT = 500\n")
    shop.commit(verify=False)
    team.claim("T-api", contract_id=plan.first_id)
    assert "an earlier one does not come back" in shop.refused(UNACCOUNTED, MAIN, team.attest())
    plan.start("T-web")
    plan.launch("d2", "T-web")
    shop.worktree("d2").blocked("delegate-out-of-scope", "src/web/app.js")


def test_an_approvers_key_that_has_expired_opens_nothing_whatever_date_it_signs(team, shop, plan):
    team.set_policy(
        f"lead@example.com {team.public_key('lead')}", f'lead valid-before=\\"20200201\\" {team.public_key("lead")}'
    )
    team.set_policy("[protect]\n", "[protect]\napproval_days = 36500\n")
    team.sign_again(*plan.dir.glob("approvals/*"), 1578000000)
    shop.commit("src/api/cards.py", verify=False)
    assert "listed and valid now" in team.submit(expect=1)


def test_a_witnesss_key_that_has_expired_counts_for_nothing_whatever_date_it_signs(team, shop):
    team.set_policy("ci@example.com ssh", 'ci valid-before=\\"20200201\\" ssh')
    team.work()
    statement = team.statement()
    statement["subject"][0]["annotations"]["finishedAt"] = "2020-01-02T00:00:00Z"
    assert "no longer valid" in shop.refused(UNWITNESSED, MAIN, team.attest(statement))


def test_an_approval_from_an_unrelated_repository_counts_for_nothing(team, shop, tmp_path):
    other = Git.init(tmp_path / "other", hooks=False).ignore_plans()
    other.commit()
    other("config", "delegationAudit.approvalKey", tmp_path / "lead")
    plan = Plan(other.path, "PLAN_002_store_credit")
    other.cli("approve", plan.name, "--yes")
    plan.start("T-jobs")
    plan.gate("T-jobs")
    shutil.copytree(plan.dir, shop.path / ".dwp/plans" / plan.name)
    shop.cli("publish")
    shop.commit("src/jobs/run.py", verify=False)
    team.claim("T-jobs", plan=plan)
    assert "as for another repository" in shop.refused(UNACCOUNTED, MAIN)


def test_removing_a_tracked_plan_does_not_take_its_withdrawal_away(shop, server, plan, tmp_path):
    team = Team(shop, plan, tmp_path, tracked=True).protect(server.path)
    shop.commit()
    copy = shutil.copytree(plan.dir, tmp_path / "copy")
    shop.cli("approve", plan.name, "--yes", "--withdraw")
    shop.commit()
    shop.push(MAIN)
    shop("rm", "-rq", plan.dir)
    shop.commit(verify=False)
    shop.push(MAIN)
    shutil.copytree(copy, plan.dir)
    (shop.path / ".git/info/exclude").write_text(".dwp/\n")
    shop.cli("publish")
    shop.commit("src/api/cards.py", verify=False)
    team.claim("T-api")
    assert "was withdrawn" in shop.refused(UNACCOUNTED, MAIN)


def test_a_plans_folder_makes_no_new_folder_unless_an_approval_names_that_root(team, shop):
    manifest = {"schema": "https://deepworkplan.com/schema/plan-manifest/v5.json"}
    shop("add", "-f", shop.write("test/.dwp/plans/x/manifest.json", json.dumps(manifest)))
    shop.write("src/api/cards.py", "broken\n")
    shop.commit(verify=False)
    team.submit(expect=1)
    assert "makes the folder test" in shop.refused(UNACCOUNTED, MAIN, team.attest())
    team.afresh()
    shop("add", "-f", team.another_plan(root=shop.path / "pay").dir)
    shop("commit", "-qm", "Plan")
    shop.push(MAIN)


@pytest.fixture
def signed_off(team, shop, plan):
    plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("docs/"))
    team.approve()
    plan.start("T-docs")
    seq = plan.sign_off()["seq"]
    shop.commit("docs/cards.md", verify=False)
    assert "adds the file docs/cards.md" in team.approve("--signoff", seq)
    team.submit()
    return seq


@pytest.mark.parametrize("path", ["docs/cards.md", "docs/more.md"])
def test_a_sign_off_covers_only_the_work_that_the_person_saw(team, shop, signed_off, path):
    shop.commit(path, verify=False)
    assert "for this very change" in shop.refused(UNACCOUNTED, MAIN, team.attest(team.statement(expect=1)))
    team.approve("--signoff", signed_off)
    shop.push(MAIN)


def test_a_shared_path_goes_along_only_if_allowed_paths_has_it(shop, server, plan, tmp_path):
    team = Team(shop, plan, tmp_path, top='shared_paths = ["package.json"]').protect(server.path)
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("package.json", verify=False)
    team.submit(expect=1)
    assert "package.json: it is in shared_paths" in shop.refused(UNACCOUNTED, MAIN, team.attest())
    team.amend(["src/api/"], ["src/", "package.json"])
    team.land()


JUDGES = [".github/workflows/ci.yml", ".GitHub/actions/a/run.sh", ".gitlab-ci.yml", "docs/CODEOWNERS"]
JUDGES += [".pre-commit-config.yaml", "web/.claude/settings.json", ".codex/hooks.json", "settings/settings.json"]
PROSE = [".github/ISSUE_TEMPLATE/bug.yml", ".github/CONTRIBUTING.md", ".claude/notes.md", "settings/other.json"]


def test_a_file_that_judges_changes_takes_a_person_whatever_else_allows_it(shop, server, plan, tmp_path):
    shop.write("settings/other.json")
    (shop.path / ".gemini").symlink_to("settings")
    team = Team(shop, plan, tmp_path, protect='open_paths = [".github/"]\n').protect(server.path)
    team.amend(["**"])
    team.work("LIMIT = 5", *PROSE)
    shop.commit(*JUDGES, verify=False)
    said = shop.refused(UNACCOUNTED, MAIN, team.attest())
    assert f"  - {', '.join(sorted(JUDGES))}: it decides how changes are judged" in said
    assert f"for {len(JUDGES)} of the paths" in said
    team.approve_change()
    team.land()


def test_a_landed_plans_check_is_never_run_again(team, shop):
    team.amend(["src/"], check="sh src/check.sh")
    shop.write("src/check.sh", "true\n")
    team.work()
    team.land()
    other = team.another_plan()
    other.amend(lambda contract: contract["tasks"][3].update(touched_surface=["src/"]))
    team.approve(plan=other)
    other.start("T-jobs")
    other.gate("T-jobs")
    shop("mv", "src/check.sh", "src/verify.sh")
    shop.commit()
    assert "submitted T-jobs" in team.submit()
    assert "check.sh" not in json.dumps(team.statement())
    team.land()


def test_each_task_goes_by_its_own_checks(team, shop, plan):
    plan.start("T-web")
    plan.gate("T-web")
    team.work("LIMIT = 5", "src/web/app.js")
    statement = team.statement()
    failed = statement["predicate"]["configuration"][0]["annotations"]["results"][1]
    failed |= {"outcome": "failed", "exitCode": 1}
    said = shop.refused(UNWITNESSED, MAIN, team.attest(statement))
    assert "relies on PLAN_001_gift_cards/T-web" in said and "relies on PLAN_001_gift_cards/T-api" not in said


def test_a_statement_counts_only_against_the_old_tip_and_under_the_policys_settings(team, shop):
    team.work()
    honest = json.dumps(team.statement())
    for change, why in (
        ({"baseTree": "0" * 40}, "another base"),
        ({"settings": json.loads(honest)["subject"][0]["annotations"]["settings"] | {"network": True}}, "settings"),
        ({"version": 1}, "format 1"),
        ({"version": 2}, "format 2"),
    ):
        statement = json.loads(honest)
        statement["subject"][0]["annotations"] |= change
        (file := team.folder / "given.json").write_text(json.dumps(statement))
        assert why in shop.cli("check", *RANGE, "--witnessed", file, expect=1).out
    file.write_text(honest)
    shop.cli("check", *RANGE, "--witnessed", file)


def test_a_branch_from_an_old_commit_brings_no_old_policy_back(team, shop, tmp_path):
    shop.push("main:refs/heads/release/1")
    team.set_policy(team.public_key("dev"), ssh_key(tmp_path / "successor"))
    shop("checkout", "-q", "-b", "fix", "origin/release/1")
    team.signed_commit("README.md")
    assert shop.rules("--range", "origin/release/1..HEAD", "--ref", "release/1") == [UNACCOUNTED]
    assert "error[change-unaccounted]" in shop("push", "origin", "HEAD:release/1", expect=1).out
    team.signed("commit", "-q", "--no-verify", "--amend", "--no-edit", key="successor")
    assert shop.rules("--range", "origin/release/1..HEAD", "--ref", "release/1") == []


def test_a_branch_that_only_has_a_defaults_name_governs_nothing(shop, server, tmp_path):
    strict = '[approvals]\nallowed_signers = []\n[protect]\nrefs = ["refs/heads/trunk"]\n'
    shop.policy(strict)
    shop.push("main:trunk")
    shop.policy(strict + 'open_paths = ["**"]\n')
    shop.push("main")
    shop("checkout", "-q", "-b", "work", "origin/trunk")
    shop.commit("README.md")
    assert shop.rules("--range", "origin/trunk..HEAD", "--ref", "trunk") == [UNACCOUNTED]


@pytest.mark.parametrize("pushed_since", [False, True])
def test_a_release_branch_may_start_on_a_side_from_before_the_protection(shop, server, plan, tmp_path, pushed_since):
    def merge_a_side(name, commit):
        shop("checkout", "-q", "-b", name)
        commit()
        shop("checkout", "-q", "main")
        shop("merge", "-q", "--no-ff", "--no-edit", "--no-verify", name)

    shop.ignore_plans().commit()
    merge_a_side("before", lambda: shop.commit("setup.py"))
    team = Team(shop, plan, tmp_path).protect(server.path)
    if pushed_since:
        merge_a_side("after", lambda: (shop.commit("deploy/run.sh"), shop("rm", "-rq", "deploy"), shop.commit()))
        team.signed("commit", "-q", "--amend", "--no-edit", "--no-verify")
        shop.push(MAIN)
        assert "deploy/run.sh" in shop.refused(UNACCOUNTED, "after^:refs/heads/release/2")
    shop("push", "origin", "before:refs/heads/release/1")


def test_a_withdrawal_finds_a_tracked_plans_approval_on_another_ref(shop, server, plan, tmp_path):
    team = Team(shop, plan, tmp_path, tracked=True).protect(server.path)
    shop.commit()
    shop.push(MAIN, "HEAD:refs/heads/release/1")
    shop("checkout", "-q", "-b", "backport")
    shop.cli("approve", plan.name, "--yes", "--ref", "release/1")
    shop.commit()
    shop.push("HEAD:release/1")
    team.afresh()
    assert "refs/heads/release/1" in shop.cli("approve", plan.name, "--yes", "--withdraw").out
    shop.commit()
    shop.push(MAIN)
    shop("checkout", "-q", "backport")
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit(verify=False)
    team.claim("T-api")
    assert "was withdrawn" in shop.refused(UNACCOUNTED, "HEAD:release/1")


def test_approve_shows_what_widens_on_the_ref_that_it_is_for(team, shop, plan):
    def widen(contract):
        contract["tasks"][0]["touched_surface"] = ["deploy/"]
        contract["scope"]["allowed_paths"] = ["deploy/", "src/"]

    shop.push("main:refs/heads/release/1")
    plan.amend(widen)
    team.approve("--ref", "release/1")
    assert "deploy/" in team.approve()
    assert "0 widenings" in team.approve()
    team.approve("--withdraw")
    assert "undoes the withdrawal" in team.approve()


@pytest.mark.parametrize("link", [".husky/pre-commit", "web/.claude/settings.json"])
def test_what_a_link_among_the_judges_leads_to_takes_a_person(team, shop, link):
    shop.write("src/api/hook")
    (shop.path / link).parent.mkdir(parents=True)
    (shop.path / link).symlink_to("../" * link.count("/") + "src/api/hook")
    team.signed_commit()
    shop.push(MAIN)
    shop.commit("src/api/hook", verify=False)
    assert "src/api/hook: it decides how changes are judged" in shop.refused(UNACCOUNTED, MAIN)


def test_a_signed_sign_off_expires(team, shop, plan, signed_off):
    team.sign_again(*plan.dir.glob("approvals/signoff*"), time.time() - 400 * 86400)
    assert "signature has expired" in shop.refused(UNACCOUNTED, MAIN)


@pytest.mark.parametrize("ref", ["origin/main", "refs/remotes/origin/main"])
def test_a_remotes_name_for_a_protected_ref_is_that_ref(team, shop, ref):
    shop.commit("deploy/run.sh", verify=False)
    assert shop.rules("--range", "origin/main..HEAD", "--ref", ref) == [UNACCOUNTED]
