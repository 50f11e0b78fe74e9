"""`protect.reviews`: named people, or two of them, for some paths and for the policy itself."""

import json

import pytest

from asking import waiting_changes
from audits import Audit
from harness import ssh_key
from teams import MAIN, POLICY, RANGE, UNWITNESSED, Team
from terminals import answering

pytestmark = pytest.mark.slow
UNREVIEWED = "review-missing"


@pytest.fixture
def team(shop, server, plan, tmp_path):
    """`second` is an approver too, and the server follows main's policy."""
    team = Team(shop, plan, tmp_path, protect='open_paths = ["docs/"]\n').protect(server.path)
    lead = team.public_key("lead")
    team.set_policy(f'{lead}"', f'{lead}", "second@example.com {ssh_key(tmp_path / "second")}"')
    server.cli("install", "--server", "--follow")
    return team


def edit_policy(team, more="", old="", new=""):
    team.shop.write(POLICY, (team.shop.path / POLICY).read_text().replace(old, new) + more)
    team.signed_commit()


def review(team, paths=("src/api/",), **fields):
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in {"paths": paths, **fields}.items()]
    edit_policy(team, "[[protect.reviews]]\n" + "".join(lines))
    team.shop.push(MAIN)


def sign_as(team, name, expect=0):
    team.shop("config", "delegationAudit.approvalKey", team.folder / name)
    return team.shop.cli("approve", "--change", "HEAD", "--yes", expect=expect).out


def test_a_tasks_change_takes_two_people_in_the_inbox_and_its_checks(team, shop, lead, tmp_path):
    review(team, count=2)
    lead("pull", "-q")
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit("docs/cards.md", verify=False)
    assert "a person has been asked" in team.submit(expect=1)
    assert [(item["reasons"], item["paths"]) for item in waiting_changes(lead)] == [(["review"], ["src/api/cards.py"])]
    assert "still to be signed" in answering(lead, ["y"], "approve")
    assert "reviewed only by others" in answering(lead, [], "approve")
    sign_as(team, "lead")
    assert "lead@example.com signed it so far" in shop.refused(UNREVIEWED, MAIN)
    lead("config", "delegationAudit.approvalKey", tmp_path / "second")
    answering(lead, ["y"], "approve")
    assert UNREVIEWED not in shop.refused(UNWITNESSED, MAIN)
    shop.cli("fetch")
    summary = shop.cli("check", *RANGE, "--format", "markdown", expect=1).out
    team.land()
    shop.cli("fetch")
    for said in summary, shop.cli("trace", "HEAD").out, json.dumps(Audit(team).verify("--strict")["updates"][-1]):
        assert "lead@example.com" in said and "second@example.com" in said


def test_it_covers_open_paths_in_any_letter_case_and_nothing_else(team, shop):
    review(team, ["docs/legal/"])
    shop.commit("docs/other.md", verify=False)
    shop.push(MAIN)
    shop.commit("docs/Legal/terms.md", verify=False)
    shop.refused(UNREVIEWED, MAIN)
    sign_as(team, "lead")
    shop.commit("docs/Legal/terms.md", verify=False)
    shop.refused(UNREVIEWED, MAIN)
    shop.push("HEAD^:main")


def test_only_the_named_people_count(team, shop):
    review(team, by=["second@example.com"])
    team.signed_commit("src/api/cards.py")
    sign_as(team, "lead")
    shop.refused(UNREVIEWED, MAIN)
    sign_as(team, "second")
    shop.push(MAIN)


@pytest.mark.parametrize("shares", ["name", "key"])
def test_signed_commits_are_one_person_and_so_are_those_who_share_a_name_or_a_key(team, shop, tmp_path, shares):
    twin = f"dev@example.com {ssh_key(tmp_path / 'twin')}" if shares == "name" else f"twin {team.public_key('dev')}"
    edit_policy(team, old='"second@', new=f'"{twin}", "second@')
    edit_policy(team, old='committers = ["', new=f'committers = ["other {ssh_key(tmp_path / "other")}", "')
    review(team, count=2)
    team.signed_commit("src/api/cards.py")
    team.signed_commit("src/api/cards.py", key="other")
    sign_as(team, "twin" if shares == "name" else "dev")
    shop.refused(UNREVIEWED, MAIN)
    sign_as(team, "lead")
    shop.push(MAIN)


def test_one_person_cannot_lift_a_review(team, shop):
    review(team, count=2)
    edit_policy(team, old="count = 2", new="count = 1")
    assert POLICY in shop.refused(UNREVIEWED, MAIN)
    assert "+count = 1" in sign_as(team, "lead")
    shop.push(MAIN)
    Audit(team).verify("--strict")


def test_a_count_that_cannot_be_met_is_refused_but_a_revocation_takes_one_committer(team, shop):
    edit_policy(team, '[[protect.reviews]]\npaths = ["src/"]\ncount = 4\n')
    assert "lists too few such people" in shop.refused(UNREVIEWED, MAIN)
    team.afresh()
    review(team, count=3)
    assert "review of src/api/: 3 of the approvers and committers" in shop.cli("people").out
    assert "could not be met" in shop.cli("people", "remove", "second@example.com", expect=2).out
    revoked = f'revoked_keys = ["{team.public_key("second")}"]\n'
    edit_policy(team, old="[[protect", new=f"{revoked}approval_days = 90\n[[protect")
    shop.refused(UNREVIEWED, MAIN)
    team.afresh()
    edit_policy(team, old="[[protect", new=f"{revoked}[[protect")
    shop.push(MAIN)
    assert "CANNOT BE MET" in shop.cli("people", expect=2).out
    assert not json.loads(shop.cli("people", "--format", "json", expect=2).stdout)["reviews"][0]["can_be_met"]


def test_an_administrator_can_lower_a_count_that_a_revocation_has_put_out_of_reach(team, shop, server):
    review(team, count=3)
    edit_policy(team, old="[[protect", new=f'revoked_keys = ["{team.public_key("second")}"]\n[[protect')
    shop.push(MAIN)
    edit_policy(team, old="count = 3", new="count = 2")
    fingerprint = shop.refused(UNREVIEWED, MAIN).partition("fingerprint: ")[2][:16]
    server.cli("waive", fingerprint, "--reason", "A reviewer's key was stolen")
    shop.push(MAIN)
    lowered = shop.text("rev-parse", "HEAD")
    assert Audit(team).faults() == [(UNREVIEWED, lowered)]
    edit_policy(team, old="[[protect", new=f'verify_from = "{lowered}"\n[[protect')
    sign_as(team, "lead")
    shop.push(MAIN)
    Audit(team).verify("--strict")


def test_no_commit_may_change_a_reviewed_path_and_put_it_back(team, shop):
    review(team, ["docs/legal/"])
    shop.commit("docs/legal/terms.md", verify=False)
    shop("revert", "--no-edit", "HEAD")
    shop.commit("docs/other.md", verify=False)
    shop.refused("commit-unaccounted", MAIN)


def test_a_bypassed_review_fails_verify(team, shop):
    review(team, count=2)
    team.signed_commit("src/api/cards.py")
    audit = Audit(team)
    audit.behind_the_hook()
    assert "it needs a review by 2" in audit.server.cli("record", expect=1).out
    audit.verify(expect=1)


def test_a_revocation_that_brings_a_line_takes_the_review(team, shop, tmp_path):
    review(team, by=["lead@example.com"])
    junk = ssh_key(tmp_path / "junk")
    tied = f'revoked_keys = ["{junk}"]\ncommitters = ["dev@example.com,lead@example.com {junk}", "'
    edit_policy(team, old='committers = ["', new=tied)
    shop.refused(UNREVIEWED, MAIN)


@pytest.mark.parametrize("way", ["a link's target", "a link on the way", "a new link above", "elsewhere"])
def test_it_covers_whatever_decides_what_its_paths_show(team, shop, way):
    shop.write("docs/v1/rates.py")
    (shop.path / "billing").mkdir()
    (shop.path / "docs/current").symlink_to("v1")
    (shop.path / "billing/rates.py").symlink_to("../docs/current/rates.py")
    review(team, ["billing/", "docs/legal/eu/", "**/*.sql"])
    if way == "a link on the way":
        (shop.path / "docs/current").unlink()
    link = {"a link on the way": "current", "a new link above": "legal", "elsewhere": "other"}.get(way)
    if link:
        (shop.path / "docs" / link).symlink_to("mine")
    shop.commit("docs/mine/eu/terms.md" if link else "docs/v1/rates.py", verify=False)
    shop.push(MAIN) if way == "elsewhere" else shop.refused(UNREVIEWED, MAIN)


def test_a_committer_still_counts_after_a_squash(team, shop):
    review(team, count=2)
    team.afresh("fix")
    team.signed_commit("src/api/cards.py")
    shop.push("fix")
    sign_as(team, "lead")
    team.afresh()
    shop("merge", "-q", "--squash", "fix")
    shop.commit(verify=False)
    shop.push(MAIN)
    Audit(team).verify("--strict")


def test_a_review_that_the_approvers_cannot_meet_says_that_it_takes_a_committer(team, shop, lead):
    review(team, count=3)
    said = team.work("LIMIT = 5", expect=1)
    assert "a committer among those has to sign each commit" in said and not waiting_changes(lead)
    team.signed("rebase", "--force-rebase", "--no-verify", "origin/main")
    assert "a person has been asked" in team.submit(expect=1)


def test_two_reviews_that_no_one_committer_could_meet_are_refused(team, shop, tmp_path):
    edit_policy(team, old='committers = ["', new=f'committers = ["other {ssh_key(tmp_path / "other")}", "')
    for name in ("dev@example.com", "other"):
        edit_policy(team, f'[[protect.reviews]]\npaths = ["{name}/"]\nby = ["{name}"]\n')
    assert "lists too few such people" in shop.refused(UNREVIEWED, MAIN)
    shop.push("HEAD^:main")
