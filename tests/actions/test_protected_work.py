"""An honest team's work lands on a protected ref."""

import json

import pytest

from approvers import approve, widen
from harness import Git, cli, script
from plans import Plan
from teams import MAIN, POLICY, UNACCOUNTED, Team

pytestmark = pytest.mark.slow


@pytest.fixture
def team(shop, server, plan, tmp_path):
    top, protect = 'shared_paths = ["uv.lock"]', 'open_paths = ["CHANGELOG.md"]\n'
    return Team(shop, plan, tmp_path, top=top, protect=protect).protect(server.path)


def test_one_statement_serves_a_merge_a_squash_and_a_rebase(team, shop, server):
    shop.push("main:refs/heads/release/merge", "main:refs/heads/release/squash")
    team.plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("uv.lock"))
    team.approve("--ref", "main", "--ref", "release/merge", "--ref", "release/squash")
    team.branch("api", "LIMIT = 5")
    shop.commit("src/api/cards.py", "uv.lock", verify=False)
    shop.push("api")
    team.witness(server.path, "api")
    for name, parents in {"merge": ["main", "api"], "squash": ["main"]}.items():
        made = shop.text("commit-tree", "-m", name, *(f"-p{one}" for one in parents), "api^{tree}")
        shop.push(f"{made}:release/{name}")
    shop("rebase", "-q", "--force-rebase", "--ignore-date", "main")
    shop("push", "origin", MAIN)


def test_two_plans_at_once_with_an_unsigned_amendment_pending_and_all_in_one_push(team, shop, plan):
    other = team.another_plan("T-jobs")
    plan.amend(widen)
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("src/jobs/expire.py")
    team.claim("T-api", contract_id=plan.first_id)
    team.claim("T-jobs", plan=other)
    shop.push(MAIN, plan.ref, other.ref, team.attest())


def test_a_plan_in_three_pull_requests(team, shop, plan):
    for task in ("T-web", "T-jobs"):
        plan.start(task)
        plan.gate(task)
    for task, path in {"T-api": "src/api/cards.py", "T-web": "src/web/app.js", "T-jobs": "src/jobs/run.py"}.items():
        team.afresh(task)
        shop.write(path, "LIMIT = 5\n")
        shop.commit()
        assert f"submitted {task} of" in team.submit()
        team.land()
    assert len(shop.text("ls-tree", "-r", "origin/main", ".delegation-audit/submissions").splitlines()) == 3


@pytest.mark.parametrize("tidied", [False, True])
def test_a_stack_whose_first_pull_request_is_squashed(team, shop, plan, tidied):
    team.branch("first", "LIMIT = 5")
    plan.start("T-web")
    plan.gate("T-web")
    shop("checkout", "-q", "-b", "second")
    shop.commit("src/web/app.js")
    assert "submitted T-web of" in team.submit()
    team.afresh()
    shop("merge", "-q", "--squash", "first")
    shop.commit(verify=False)
    team.land()
    if tidied:
        shop("rm", "-rq", ".delegation-audit")
        shop.commit(verify=False)
        shop.push(MAIN)
    shop("checkout", "-q", "second")
    shop("merge", "-q", "--no-edit", "origin/main")
    team.land()


def test_a_backport(team, shop):
    shop.push("main:refs/heads/release/1")
    team.branch("api", "LIMIT = 5")
    team.land()
    shop("checkout", "-q", "-b", "backport", "origin/release/1")
    shop("cherry-pick", "api^")
    assert "approved for another ref" in team.submit("--ref", "release/1", expect=1)
    assert "refs/heads/release/1, from" in team.approve("--ref", "release/1")
    team.submit("--ref", "release/1")
    team.land("release/1")


def test_a_monorepo_with_one_plan_name_at_two_roots(team, shop):
    for root in ("pay", "the shop"):
        shop.write(f"{root}/Makefile", "test:\n\ttest -e src/api/cards.py\n")
    team.signed_commit()
    shop.push(MAIN)
    for root in ("pay", "the shop"):
        plan = Plan(shop.path / root, title=root)
        shop.cli("approve", plan.dir, "--yes")
        plan.worked()
    for root in ("pay", "the shop"):
        team.afresh()
        shop.write(f"{root}/src/api/cards.py")
        shop("add", f"{root}/src")
        shop("commit", "-qm", "Work")
        assert "submitted T-api" in team.submit()
        team.land()


def test_a_bots_lock_file_that_a_person_signs_from_another_clone(team, shop, server, tmp_path):
    shop("checkout", "-q", "-b", "bump")
    shop.commit("uv.lock", verify=False)
    shop.push("bump")
    desk = server.clone(tmp_path / "desk")
    desk("config", "delegationAudit.approvalKey", tmp_path / "lead")
    shop.refused(UNACCOUNTED, MAIN)
    assert "adds the file uv.lock" in desk.cli("approve", "--change", "origin/bump", "--yes").out
    shop("push", "origin", MAIN)


def test_a_revert_of_a_revert_by_a_person_or_under_a_reopened_task(team, shop):
    team.branch("api", "LIMIT = 5")
    team.afresh()
    shop("merge", "-q", "--squash", "api")
    shop.commit(verify=False)
    team.land()
    for _ in range(3):
        team.signed("revert", "--no-edit", "HEAD")
        assert "nothing to run" in shop.cli("witness", "run", "--base", "origin/main").out
        shop("push", "origin", MAIN)
    shop("revert", "--no-edit", "HEAD")
    assert "T-api may land again" in team.approve("--reopen", "T-api")
    team.submit()
    team.land()


def test_a_hot_fix_a_revert_a_bots_lock_file_and_an_open_path(team, shop):
    team.signed_commit("deploy/run.sh")
    shop("push", "origin", MAIN)
    team.signed("revert", "--no-edit", "HEAD")
    shop.commit("CHANGELOG.md", verify=False)
    shop.push(MAIN)
    shop.commit("uv.lock", verify=False)
    assert "shared_paths" in shop.refused("change-unaccounted", MAIN)
    team.signed("commit", "-q", "--no-verify", "--amend", "--no-edit")
    shop.push(MAIN)


def test_a_release_branch_from_a_tag_that_is_older_than_the_policy(team, shop):
    shop("checkout", "-q", "-b", "release/1", "main^")
    shop.push("release/1")
    shop.write("README.md")
    shop("commit", "-qam", "Fix", "--no-verify")
    shop.refused("change-unaccounted", "release/1")
    assert shop.rules("--range", "origin/release/1..HEAD", "--ref", "release/1") == ["change-unaccounted"]
    team.signed("commit", "-q", "--no-verify", "--amend", "--no-edit")
    shop.push("release/1")


def test_a_task_that_a_signed_sign_off_closes(team, shop, plan):
    plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("docs/"))
    approve(shop, plan)
    plan.start("T-docs")
    seq = plan.sign_off()["seq"]
    shop.commit("docs/cards.md", verify=False)
    team.statement("--base", "origin/main", expect=1)
    approve(shop, plan, "--signoff", seq)
    team.submit()
    assert "signed-off" in json.dumps(team.statement("--base", "origin/main"))
    shop.push(MAIN)


@pytest.mark.parametrize(("hashes", "tracked"), [("sha1", True), ("sha256", True), ("sha256", False)])
def test_tracked_and_ignored_plans_with_either_hash(plan, tmp_path, hashes, tracked):
    shop = Git.init(plan.root, f"--object-format={hashes}")
    server = Git.init(tmp_path / "server.git", "--bare", f"--object-format={hashes}", hooks=False)
    shop("remote", "add", "origin", server.path)
    team = Team(shop, plan, tmp_path, tracked).protect(server.path)
    team.branch("api", "LIMIT = 5")
    team.signed_commit("README.md")
    shop.push("api")
    shop.refused("witness-missing", MAIN)
    team.witness(server.path, "api")
    shop("push", "origin", MAIN)


def test_pre_push_and_the_update_hook_agree_with_pre_receive(team, shop, server):
    server.cli("uninstall", "--server")
    team.branch("api", "LIMIT = 5")
    assert "error[witness-missing]" in shop("push", "origin", MAIN, expect=1).out
    script(server.path / "hooks/update", f'exec delegation-audit-hook update --policy "{shop.path / POLICY}" "$@"')
    shop.refused("witness-missing", MAIN)
    shop.push(team.attest())
    shop("push", "origin", MAIN)


def test_the_push_that_turns_protection_on_is_not_held_to_it(shop, server, tmp_path):
    shop.policy('[approvals]\nallowed_signers = []\n[protect]\nrefs = ["refs/heads/main"]\n')
    shop("push", "origin", "main")
    shop.commit("README.md")
    assert "error[change-unaccounted]" in shop("push", "origin", "main", expect=1).out


def test_a_dry_run_says_what_it_would_refuse(shop, server, plan, tmp_path):
    Team(shop, plan, tmp_path, top="enforce = false").protect(server.path)
    shop.commit("deploy/run.sh", verify=False)
    assert "change-unaccounted" in shop.push(MAIN).out


def test_with_no_witness_table_a_complete_task_is_enough(team, shop, server, tmp_path):
    before, _, after = (shop.path / POLICY).read_text().partition("[witness]\n")
    (tmp_path / "policy.toml").write_text(before + after.partition("\n")[2])
    cli("install", "--server", "--policy", tmp_path / "policy.toml", server.path)
    shop.commit("src/api/cards.py", verify=False)
    team.submit()
    shop.push(MAIN)
    shop.commit("src/web/app.js", verify=False)
    team.claim("T-web")
    shop.refused("change-unaccounted", MAIN)
