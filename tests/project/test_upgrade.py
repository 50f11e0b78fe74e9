"""What an earlier release stored for a protected ref still opens, and each refusal names its upgrade step."""

import pytest

from audits import MISSING, Audit
from harness import Git, ssh_key
from isolation import POLICY_LINE
from plans import Plan
from released import FOURTH, SECOND, THIRD, Released
from teams import MAIN, POLICY, STRAYED, UNACCOUNTED, UNWITNESSED, Team
from terminals import answering

pytestmark = pytest.mark.slow


@pytest.fixture
def landed(tmp_path, plan):
    """With the second release: an approval, a statement, and T-api landed on a server. Then the package is upgraded."""
    old = Released(tmp_path / "old", SECOND)
    shop, server = Git.init(tmp_path / "shop", hooks=False), Git.init(tmp_path / "shop.git", "--bare", hooks=False)
    lead, ci = (f"{name}@example.com {ssh_key(tmp_path / name)}" for name in ("lead", "ci"))
    policy = (
        f'[approvals]\nallowed_signers = ["{lead}"]\n[protect]\nrefs = ["refs/heads/main", "refs/heads/release/*"]\n'
    )
    shop.write(POLICY, f'{policy}[witness]\nallowed_signers = ["{ci}"]\n')
    shop.write("Makefile", "test:\n\tgrep -q LIMIT src/api/cards.py\n")
    shop.ignore_plans().commit()
    shop("remote", "add", "origin", server.path)
    shop.push("-u", "main")
    shop("config", "delegationAudit.approvalKey", tmp_path / "lead")
    shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    old.cli("install", "--server", "--policy", POLICY, server.path, cwd=shop.path)
    old.cli("approve", plan.name, "--yes", cwd=shop.path)
    plan.worked()
    shop.write("src/api/cards.py", "LIMIT = 0\n")
    shop.commit()
    shop.write("src/api/cards.py", "LIMIT = 500\n")
    shop.commit()
    witness_with(old.cli, shop)
    shop.push(MAIN)
    old.upgrade()
    return old, shop, server


def witness_with(cli, shop, *options):
    statement = shop.path.parent / "statement.json"
    cli("witness", "run", "--base", "origin/main", "--output", statement, *options, cwd=shop.path)
    cli("witness", "sign", statement, cwd=shop.path)
    cli("publish", cwd=shop.path)


def test_its_approval_and_statement_verify(landed):
    _, shop, _ = landed
    assert shop.rules("--strict", expect=0) == []
    assert shop.rules("--checkpoints", "--strict", expect=0) == []
    assert "revision 1, signed by lead@example.com" in shop.cli("status").out
    assert "witnessed by ci@example.com" in shop.cli("witness", "show").out


def test_its_servers_tips_still_say_which_commits_were_never_judged(landed):
    _, shop, _ = landed
    shop.refused(UNACCOUNTED, "HEAD~:refs/heads/release/1")
    shop.push("HEAD:refs/heads/release/1")


def test_the_refusals_lead_through_the_upgrade(landed, plan):
    new, shop, server = landed
    shop.write("src/api/cards.py", "LIMIT = 900\n")
    shop.commit()
    said = shop.refused(UNACCOUNTED, MAIN)
    assert "approve the plan again" in said and "delegation-audit submit" in said
    shop.cli("approve", plan.name, "--yes")
    assert "--reopen T-api" in shop.cli("submit", expect=1).out
    shop.cli("approve", plan.name, "--yes", "--reopen", "T-api")
    shop.cli("submit")
    shop.refused(UNWITNESSED, MAIN)
    policy = shop.path.parent / "policy.toml"
    policy.write_text((shop.path / POLICY).read_text() + POLICY_LINE)
    shop.cli("install", "--server", "--policy", policy, server.path)
    witness_with(new.cli, shop, "--policy", policy)
    shop.push(MAIN)


def test_what_landed_before_there_were_landings_verifies_after_the_upgrade_steps(tmp_path, shop, server, plan):
    old, team = Released(tmp_path / "old", THIRD), Team(shop, plan, tmp_path)
    audit = Audit(team)
    shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    server.cli("uninstall", "--server")
    old.cli("install", "--server", "--policy", POLICY, server.path, cwd=shop.path)
    old.cli("approve", plan.name, "--yes", cwd=shop.path)
    shop.write("src/api/cards.py", "LIMIT = 500\n")
    shop.commit(verify=False)
    old.cli("submit", cwd=shop.path)
    witness_with(old.cli, shop)
    shop.push(MAIN)
    task = audit.tip()
    old.upgrade()
    team.signed_commit("README.md")
    assert "landings are not recorded" in shop.push(MAIN).out
    assert audit.faults() == [(MISSING, task)]
    server.cli("install", "--server")
    server.cli("record")
    assert audit.faults("--strict", expect=0) == []


def test_an_honest_history_of_the_last_release_verifies_and_a_commit_that_strayed_can_be_waived(
    tmp_path, shop, server, plan
):
    shop.write("tests/limit.sh", "true\n")
    old, team = Released(tmp_path / "old", FOURTH), Team(shop, plan, tmp_path)
    audit = Audit(team)
    shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    server.cli("uninstall", "--server")
    old.cli("install", "--server", "--follow", server.path)

    def land_task(*paths):
        shop.commit(*paths, verify=False)
        old.cli("submit", cwd=shop.path)
        witness_with(old.cli, shop)
        shop.push(MAIN)

    tracked = Plan(shop.path, "PLAN_002_store_credit")
    for approved in (False, True):
        if approved:
            old.cli("approve", tracked.name, "--yes", cwd=shop.path)
        shop("add", "-f", tracked.dir)
        shop.commit(verify=False)
        shop.push(MAIN)
    team.amend(["src/api/", "tests/"], ["src/", "tests/"], check=f"make test && mkdir -p .dwp/plans/{plan.name}/out")
    audit.squash()
    shop.commit("requirements.txt", verify=False)
    old.cli("approve", "--change", "HEAD", "--yes", cwd=shop.path)
    old.cli("publish", cwd=shop.path)
    shop.push(MAIN)
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    land_task("tests/limit.sh", "tests/new.sh")
    honest = audit.tip()
    shop.commit("deploy/run.sh", verify=False)
    shop("revert", "--no-edit", "HEAD")
    plan.start("T-web")
    plan.gate("T-web")
    land_task("src/web/app.js")

    old.upgrade()
    clone = audit.clone()
    assert audit.verify(f"..{honest}", "--strict", clone=clone)["counts"] == {
        "updates": 5,
        "landings": 5,
        "verified": 5,
    }
    (fault,) = audit.verify(expect=1, clone=clone)["findings"]
    assert (fault["rule"], fault["commit"]) == (STRAYED, audit.tip())
    shop.cli("fetch")
    assert "matches nothing" not in shop.cli("waive", fault["fingerprint"], "--reason", "Read, and harmless").out
    shop.commit(verify=False)
    audit.behind_the_hook()
    assert STRAYED in [rule for rule, _ in audit.faults()]
    server("update-ref", "refs/heads/main", "main^")
    team.signed("commit", "-q", "--amend", "--no-edit", "--no-verify")
    shop.push(MAIN)
    assert "Read, and harmless" in audit.verify("--strict")["updates"][-2]["exceptions"][0]


def test_a_sign_off_that_the_last_release_left_waiting_is_signed_and_lands(tmp_path, team, shop, server, plan, lead):
    old = Released(tmp_path / "old", FOURTH)
    plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("docs/"))
    team.approve()
    shop("checkout", "-q", "-b", "docs")
    plan.start("T-docs")
    shop.commit("docs/cards.md")
    plan.sign_off()
    assert "waits on origin" in old.cli("land", cwd=shop.path, expect=1).out
    assert "adds the file docs/cards.md" in answering(lead, ["y"], "approve")
    assert "landed" in shop.cli("land", "--timeout", "0").out
    assert lead.cli("approve").out == "nothing waits\n"
