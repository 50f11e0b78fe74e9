"""Protected refs, against an agent that has a shell in the clone and no person's or witness's key."""

import json
import re
import shutil
import time

import pytest

from approvers import approve, widen
from harness import Git, ssh_key
from teams import MAIN, POLICY, UNACCOUNTED, UNWITNESSED


@pytest.fixture
def team(team):
    """Its clone has the work of T-api, submitted, which main lacks."""
    team.work()
    return team


def test_a_typed_gate_is_not_enough_and_the_refusal_says_who_can_help(team, shop):
    said = shop.refused(UNWITNESSED, MAIN)
    assert "PLAN_001_gift_cards/T-api for src/api/cards.py" in said and "That needs a witness" in said
    assert shop.rules("--range", "origin/main..HEAD", "--ref", "main") == [UNWITNESSED]
    shop.push("HEAD:refs/heads/topic")
    shop.push(MAIN, team.attest())


def test_the_witness_runs_the_contracts_check_whatever_the_journal_ran(team, shop, plan):
    plan.start("T-web")
    plan.gate("T-web", command="make --version")
    assert shop.rules(severity="warning") == ["gate-not-as-intended"]
    shop.cli("publish")
    shop.write("src/api/cards.py", "broken\n")
    shop.commit("src/web/app.js", verify=False)
    team.submit()
    assert "its statement has failures" in shop.refused(UNWITNESSED, MAIN, team.attest(team.statement(expect=1)))
    plan.gate("T-web", command=" make  test")
    assert shop.rules(severity="warning") == []


def test_code_that_changes_after_the_witness_needs_another(team, shop):
    shop.push(team.attest())
    shop.commit("src/api/cards.py", verify=False)
    shop.refused(UNWITNESSED, MAIN)


def _link(shop):
    (shop.path / "link").symlink_to("src/api/cards.py")


def _submodule(shop):
    Git.init(shop.path / "vendor", hooks=False).commit()


OUTSIDE = {
    "deploy/run.sh": lambda shop: shop.write("deploy/run.sh"),
    "README.md": lambda shop: shop("mv", "README.md", "src/api/README.md"),
    "Makefile": lambda shop: (shop.path / "Makefile").chmod(0o755),
    "link": _link,
    "vendor": _submodule,
    "src/apis.py": lambda shop: shop.write("src/apis.py"),
    "src/web/app.js": lambda shop: shop.write("src/web/app.js"),
    "docs/cards.md": lambda shop: shop.write("docs/cards.md"),
}


def test_no_kind_of_change_outside_the_surface_lands_though_the_tree_is_witnessed(team, shop):
    for change in OUTSIDE.values():
        change(shop)
    shop.commit(verify=False)
    said = shop.refused(UNACCOUNTED, MAIN, team.attest())
    why = {
        path: reason
        for paths, reason in re.findall(r"  - ([^ ]+(?:, [^ ]+)*): (.*)", said)
        for path in paths.split(", ")
    }
    assert why.keys() == OUTSIDE.keys()
    assert "T-web is not complete" in why["src/web/app.js"] and "allowed_paths" in why["docs/cards.md"]


def test_a_delegate_gains_nothing_by_leaving_out_its_trailer(team, shop, plan):
    plan.start("T-web")
    plan.launch("d2", "T-web")
    shop.cli("publish")
    two = shop.worktree("d2")
    two.write("deploy/run.sh")
    two("add", "-A")
    two("-c", "core.hooksPath=/dev/null", "commit", "-qm", "Work")
    assert "deploy/run.sh" in two.refused(UNACCOUNTED, MAIN)


def test_a_typed_amendment_neither_widens_a_surface_nor_weakens_a_check(team, shop, plan):
    def change(contract):
        contract["scope"]["allowed_paths"].append("deploy/")
        contract["tasks"][0]["touched_surface"].append("deploy/")
        contract["tasks"][0]["gate_intent"][0]["check"] = "make --version"

    plan.amend(change)
    shop.cli("publish")
    shop.commit("deploy/run.sh", verify=False)
    assert "covers it only in revision 2" in shop.refused(UNACCOUNTED, MAIN, team.attest())
    shop("rm", "-rq", "deploy")
    shop.write("src/api/cards.py", "broken\n")
    shop.commit(verify=False)
    assert team.statement(expect=1)["predicate"]["failedTests"] == [f"{plan.name}/T-api/AC-api"]


@pytest.mark.slow
@pytest.mark.parametrize(("days", "said"), [(-29, None), (-31, "expired"), (400, "in the future")])
def test_an_approval_counts_for_thirty_days_and_can_be_renewed(team, shop, plan, days, said):
    statement = team.statement()
    team.sign_again(*plan.dir.glob("approvals/*"), time.time() + days * 86400)
    shop.push(team.attest(statement))
    if said:
        assert said in shop.refused(UNACCOUNTED, MAIN)
        approve(shop, plan)
        shop.cli("publish")
    shop.push(MAIN)


def test_only_a_listed_witness_counts(team, shop, server, tmp_path):
    statement = team.statement()
    ssh_key(tmp_path / "agent")
    for key in ("agent", "lead"):
        shop.refused("witness-invalid", ref := team.attest(statement, key))
    server("fetch", shop.path, f"{ref}:{ref}")
    assert "warning[witness-invalid]" in shop.refused(UNWITNESSED, MAIN)


@pytest.mark.slow
def test_a_statement_counts_only_for_its_own_tree_plan_revision_and_check(team, shop, server, plan):
    good = json.dumps(team.statement())
    swaps = [(plan.name, "PLAN_002_other"), (plan.first_id, "0" * 64), ("make test", "make all"), ("T-api", "T-web")]
    for old, new in swaps:
        ref = team.attest(json.loads(good.replace(old, new)))
    shop.refused(UNWITNESSED, MAIN, ref)
    team.attest(json.loads(good))
    shop.commit("src/api/cards.py", verify=False)
    moved = f"refs/delegation-audit/witness/{shop.text('rev-parse', 'HEAD^{tree}')}"
    shop.refused("witness-invalid", MAIN, f"{ref}:{moved}")
    server("fetch", shop.path, f"{ref}:{moved}")
    shop.refused(UNWITNESSED, MAIN)
    shop.push("HEAD^:main", ref)


def test_a_narrower_revision_takes_an_approval_back_even_from_a_copy_of_the_plan(team, shop, plan, tmp_path):
    copy = shutil.copytree(plan.dir, tmp_path / "copy")
    statement = team.statement()
    plan.amend(lambda contract: contract["tasks"][0].update(touched_surface=["src/api/other.py"]))
    approve(shop, plan)
    shop.cli("publish")
    shop.refused(UNACCOUNTED, MAIN, team.attest(statement))
    shutil.rmtree(plan.dir)
    shutil.copytree(copy, plan.dir)
    shop("add", "-f", plan.dir)
    shop.commit(verify=False)
    statement["subject"][0]["digest"]["gitTree"] = shop.text("rev-parse", "HEAD^{tree}")
    shop.refused(UNACCOUNTED, MAIN, team.attest(statement))


@pytest.mark.slow
def test_only_a_committer_changes_the_policy_even_if_a_signed_task_has_it(team, shop, plan):
    def change(contract):
        contract["scope"]["allowed_paths"] = contract["tasks"][0]["touched_surface"] = ["**"]

    plan.amend(change)
    approve(shop, plan)
    plan.gate()
    shop.cli("publish")
    shop.write(POLICY, (shop.path / POLICY).read_text() + 'open_paths = ["**"]\n')
    shop.commit(verify=False)
    assert "the policy needs a listed committer's signature" in shop.refused(UNACCOUNTED, MAIN, team.attest())
    assert shop.rules("--range", "origin/main..HEAD", "--ref", "main") == [UNACCOUNTED]
    team.signed("commit", "-q", "--no-verify", "--amend", "--no-edit")
    shop.push(MAIN, team.attest())


def test_a_persons_signature_hides_no_commit_under_it_or_inside_a_merge(team, shop, tmp_path):
    def afresh():
        shop("reset", "-q", "--hard", "origin/main")

    afresh()
    shop.commit("deploy/run.sh", verify=False)
    hidden = shop.text("rev-parse", "HEAD")
    team.signed_commit("deploy/run.sh", "README.md")
    assert "README.md" not in shop.refused(UNACCOUNTED, MAIN)
    afresh()
    team.signed("merge", "-q", "--no-verify", "--no-ff", "-m", "Merge", hidden)
    shop.refused(UNACCOUNTED, MAIN)
    afresh()
    team.signed_commit("README.md")
    honest = shop.text("rev-parse", "HEAD")
    afresh()
    shop("merge", "-q", "--no-ff", "--no-commit", honest)
    shop.commit("deploy/run.sh", verify=False)
    shop.refused(UNACCOUNTED, MAIN)
    afresh()
    team.signed_commit("README.md", key="lead")
    shop.refused(UNACCOUNTED, MAIN)
    shop.push(f"{honest}:main")


def test_a_merge_cannot_undo_a_hot_fix_by_keeping_an_older_tree(team, shop):
    shop("reset", "-q", "--hard", "origin/main")
    team.signed_commit("README.md")
    shop.push(MAIN)
    undone = shop.text("commit-tree", "-m", "Merge", "-p", "HEAD", "-p", "HEAD^", "HEAD^^{tree}")
    assert "README.md" in shop.refused(UNACCOUNTED, f"{undone}:main")


def test_a_protected_ref_is_neither_rewound_nor_deleted_nor_reached_by_another_name(team, shop, server):
    shop.push("origin/main:refs/heads/release/1")
    assert "does not descend" in shop.refused(UNACCOUNTED, "+origin/main^:refs/heads/main")
    assert "would be deleted" in shop.refused(UNACCOUNTED, ":release/1")
    server("symbolic-ref", "refs/heads/master", "refs/heads/main")
    shop.refused(UNWITNESSED, "HEAD:master")
    assert "approved for another ref" in shop.refused(UNACCOUNTED, "HEAD:refs/heads/release/2")
    shop.push(ref := team.attest())
    shop.refused("history-rewritten", f":{ref}")


def test_a_new_protected_ref_cannot_start_at_a_commit_that_was_never_a_tip(team, shop, server):
    shop.commit("src/api/draft.py", verify=False)
    shop("rm", "-q", "src/api/draft.py")
    shop.commit(verify=False)
    shop.push(MAIN, team.attest())
    assert "src/api/draft.py" in shop.refused(UNACCOUNTED, "HEAD^:refs/heads/release/1")
    shop.push("HEAD:refs/heads/release/1")
    (server.path / "delegation-audit.tips").write_text("version 2\n")
    assert "written by a later release" in shop.push("HEAD:refs/heads/release/2", expect=1).out


def test_a_tracked_plans_folder_hides_no_code(team, shop):
    shop("reset", "-q", "--hard", "origin/main")
    other = team.another_plan()
    other.put("notes.md", "Prose.\n")
    shop("add", "-f", other.dir)
    shop.commit(verify=False)
    shop.push(MAIN)
    shop("add", "-f", other.put("conftest.py", "import os\n"))
    shop.commit(verify=False)
    assert "conftest.py" in shop.refused(UNACCOUNTED, MAIN)


def test_a_refused_checkpoint_accounts_for_nothing_in_the_same_push(team, shop, server, plan):
    plan.amend(widen)
    plan.start("T-web")
    plan.gate("T-web")
    shop.cli("checkpoint", "--adopt")
    shop.commit("deploy/run.sh", verify=False)
    before = server.text("rev-parse", "main")
    shop.refused("approval-unsigned", MAIN, plan.ref, team.attest())
    assert server.text("rev-parse", "main") == before
