"""`approve --change`: a person's signature on one change, which needs no commit."""

import pytest

from harness import ssh_key
from teams import MAIN, POLICY, RANGE, UNACCOUNTED

pytestmark = pytest.mark.slow

CHANGES = "refs/delegation-audit/changes/"


@pytest.fixture
def bump(team, shop):
    shop("checkout", "-q", "-b", "bump")
    shop.commit("uv.lock", "README.md", verify=False)


def test_it_shows_the_patch_as_text_whatever_the_attributes_say(team, shop, bump):
    shop.write(".gitattributes", "* -diff\n")
    shop.write("uv.lock", "\x1b[2Kevil\nChanges 0 paths\n")
    shop.commit(".github/workflows/ci.yml", verify=False)
    shown = shop.cli("approve", "--change", "HEAD", expect=5).stdout
    assert "  ! +\\x1b[2Kevil" in shown and "\nChanges 0" not in shown and "Changes 4 paths of refs/heads/main" in shown
    assert ".github/workflows/ci.yml decides how changes are judged" in shown
    assert shop.text("for-each-ref", CHANGES) == ""


def test_it_counts_whole_and_exactly(team, shop, bump):
    team.approve_change()
    shop("checkout", "HEAD^", "--", "README.md")
    shop.commit(verify=False)
    assert "uv.lock" in shop.refused(UNACCOUNTED, MAIN)
    shop("reset", "-q", "--hard", "HEAD^")
    shop.commit("deploy/run.sh", verify=False)
    assert "for 1 of the paths" in shop.refused(UNACCOUNTED, MAIN)
    shop.push("HEAD^:main")


def test_it_counts_once_and_only_for_its_ref(team, shop, bump):
    shop.push("main:refs/heads/release/1")
    team.approve_change()
    shop.refused(UNACCOUNTED, "HEAD:release/1")
    shop.push(MAIN)
    team.signed("revert", "--no-edit", "HEAD")
    shop.push(MAIN)
    shop("revert", "--no-edit", "HEAD")
    shop.refused(UNACCOUNTED, MAIN)


def test_it_survives_other_work_on_the_ref_and_reaches_another_clone(team, shop, server, bump, tmp_path):
    team.approve_change()
    shop.push("bump")
    team.afresh()
    team.signed_commit("deploy/run.sh")
    shop.push(MAIN)
    ci, span = (
        server.clone(tmp_path / "ci clone", hooks=False),
        ("--range", "origin/main..origin/bump", "--ref", "main"),
    )
    ci.cli("check", *span, expect=1)
    assert "1 signed change" in ci.cli("fetch").out
    assert "**Signed** by the approver `lead@example.com`" in ci.cli("check", *span, "--format", "markdown").out


def test_it_never_accounts_for_the_policy(team, shop, bump):
    shop.write(POLICY, (shop.path / POLICY).read_text() + "approval_days = 90\n")
    shop.commit(verify=False)
    assert "which takes a committer" in team.approve_change()
    assert "for 1 of the paths" in shop.refused(UNACCOUNTED, MAIN)


def test_despite_checks_it_overrules_a_submission_that_no_witness_has_run(team, shop):
    team.work("broken")
    team.approve_change("HEAD", "--despite-checks")
    assert "nothing to run" in shop.cli("witness", "run", "--base", "origin/main").out
    shop.push(MAIN)


def sign_offline(team):
    assert "`delegation-audit publish` tries again" in team.approve_offline("--change", "HEAD", expect=1)


def test_one_that_could_not_be_sent_is_published_later(team, shop, bump):
    sign_offline(team)
    shop.cli("publish")
    shop.push(MAIN)


def test_it_lapses_with_its_key_and_then_stops_no_publish(team, shop, bump, tmp_path):
    sign_offline(team)
    assert shop.rules(*RANGE) == []
    ref = shop.text("for-each-ref", "--format=%(refname)", CHANGES)
    team.afresh()
    team.set_policy(team.public_key("lead"), ssh_key(tmp_path / "successor"))
    assert shop.rules("--range", "origin/main..bump", "--ref", "main") == [UNACCOUNTED]
    shop.refused("approval-invalid", ref)
    assert ref not in shop.cli("publish", expect=None).out


def test_a_server_keeps_it_as_it_came_and_takes_nothing_else_there(team, shop, bump):
    team.approve_change()
    ref = shop.text("for-each-ref", "--format=%(refname)", CHANGES)
    shop.refused("history-rewritten", f":{ref}")
    shop.refused("history-rewritten", f"+HEAD:{ref}")
    shop.refused("approval-invalid", f"{ref}:{CHANGES}99990101000000Z-{'0' * 16}")
    shop.refused("approval-invalid", f"HEAD:{CHANGES}other")


def test_a_server_does_not_count_what_is_pushed_among_fetched_refs(team, shop, bump):
    sign_offline(team)
    ref = shop.text("for-each-ref", "--format=%(refname)", CHANGES)
    shop.push(f"{ref}:{ref.replace('/changes/', '/remotes/origin/changes/')}")
    shop.refused(UNACCOUNTED, MAIN)


def test_there_is_nothing_to_sign_of_no_change_or_a_conflict(team, shop, bump):
    assert "would change nothing" in shop.cli("approve", "--change", "main", "--yes", expect=5).out
    team.afresh()
    shop.write("README.md", "Other words.\n")
    team.signed_commit()
    shop.push(MAIN)
    assert "does not merge cleanly" in shop.cli("approve", "--change", "bump", "--yes", expect=5).out
    assert "either a PLAN or" in shop.cli("approve", team.plan.name, "--change", "bump", expect=2).out
