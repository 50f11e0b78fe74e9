"""An honest team's work lands on a protected ref."""

import json

import pytest

from approvers import approve, widen
from harness import Git, cli, script
from plans import Plan
from teams import POLICY, Team

pytestmark = pytest.mark.slow

MAIN = "HEAD:main"


@pytest.fixture
def team(shop, server, plan, tmp_path):
    top, protect = 'shared_paths = ["uv.lock"]', 'open_paths = ["CHANGELOG.md"]\n'
    return Team(shop, plan, tmp_path, top=top, protect=protect).protect(server.path)


def test_one_statement_serves_a_merge_a_squash_and_a_rebase(team, shop, server):
    team.branch("api", "LIMIT = 5")
    shop.commit("src/api/cards.py", "uv.lock", verify=False)
    shop.push("api")
    team.witness(server.path, "api")
    for name, parents in {"merge": ["main", "api"], "squash": ["main"]}.items():
        shop.push(f"main:refs/heads/release/{name}")
        made = shop.text("commit-tree", "-m", name, *(f"-p{one}" for one in parents), "api^{tree}")
        shop.push(f"{made}:release/{name}")
    shop("rebase", "-q", "--force-rebase", "--ignore-date", "main")
    shop("push", "origin", MAIN)


def test_two_plans_at_once_with_an_unsigned_amendment_pending_and_all_in_one_push(team, shop, plan):
    other = Plan(shop.path, "PLAN_002_store_credit")
    approve(shop, other)
    other.start("T-jobs")
    other.gate("T-jobs")
    plan.amend(widen)
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("src/jobs/expire.py")
    shop.push(MAIN, plan.ref, other.ref, team.attest())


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


def test_a_hosts_squash_of_a_signed_branch_counts_while_that_is_up_to_date(team, shop):
    team.signed_commit("deploy/run.sh")
    squashed = shop.text("commit-tree", "-m", "Squash", "-p", "origin/main", "HEAD^{tree}")
    shop.refused("change-unaccounted", f"{squashed}:main")
    shop.push("HEAD:refs/heads/fix")
    shop.push(f"{squashed}:main")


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
    statement = team.statement("--base", "origin/main")
    assert "signed-off" in json.dumps(statement)
    shop.cli("publish")
    shop.push(MAIN, team.attest(statement))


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
    shop.push(MAIN)
    shop.commit("src/web/app.js", verify=False)
    shop.refused("change-unaccounted", MAIN)
