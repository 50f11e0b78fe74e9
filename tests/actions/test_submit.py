"""`submit`, and the files that it adds."""

import json

import pytest

from harness import script
from teams import MAIN, RANGE

pytestmark = pytest.mark.slow

FOLDER, INVALID = ".delegation-audit/submissions", "submission-invalid"


def submissions(shop):
    return [json.loads(file.read_text()) for file in sorted(shop.path.glob(f"{FOLDER}/*/*"))]


def complete(plan, *tasks):
    for task in tasks:
        plan.start(task)
        plan.gate(task)


def test_it_commits_one_unsigned_file_publishes_and_changes_nothing_the_second_time(team, shop, server, plan):
    complete(plan, "T-web")
    shop.commit("src/api/cards.py", verify=False)
    shop("add", shop.write("staged.txt"))
    for name, value in {"gpg.format": "ssh", "user.signingKey": team.folder / "dev", "commit.gpgSign": "true"}.items():
        shop("config", name, value)
    assert "once a witness has run its checks" in team.submit()
    said = {"version": 1, "plan": plan.name, "root": "", "contract_id": plan.first_id, "tasks": ["T-api"]}
    assert submissions(shop) == [said] and shop.text("status", "--porcelain") == "A  staged.txt"
    assert "gpgsig" not in shop.text("cat-file", "commit", "HEAD")
    assert server.text("rev-parse", plan.ref) == shop.text("rev-parse", plan.ref)
    before = shop.text("for-each-ref"), server.text("for-each-ref")
    assert "already submitted: PLAN_001_gift_cards/T-api" in team.submit()
    assert before == (shop.text("for-each-ref"), server.text("for-each-ref"))


def test_it_spends_no_task_that_the_change_can_do_without(team, shop, plan):
    plan.amend(lambda contract: contract["tasks"][3].update(touched_surface=["src/"]))
    team.approve()
    complete(plan, "T-web", "T-jobs")
    shop.commit("src/api/cards.py", "src/web/app.js", "src/other.py", verify=False)
    team.submit()
    assert [said["tasks"] for said in submissions(shop)] == [["T-jobs"]]


def test_it_names_what_is_still_unaccounted_for_and_who_can_help(team, shop):
    shop.commit("src/api/cards.py", "src/web/app.js", "deploy/run.sh", verify=False)
    said = team.submit(expect=1)
    assert "- src/web/app.js: PLAN_001_gift_cards/T-web is not complete" in said
    assert "- deploy/run.sh: no task" in said and "src/api/cards.py" not in said and len(submissions(shop)) == 1


def test_a_named_task_or_plan_is_taken_only_if_it_is_open_and_complete(team, shop, plan):
    other = team.another_plan("T-api")
    shop.commit("src/api/cards.py", verify=False)
    assert "not complete" in team.submit(plan.name, "--task", "T-web", expect=5)
    assert "no task T-none" in team.submit(plan.name, "--task", "T-none", expect=2)
    assert "Name one plan" in team.submit("--task", "T-api", expect=2)
    assert "there is no plan" in team.submit("PLAN_003_not_here", expect=2)
    assert "does not exist yet" in team.submit("--ref", "release/9", expect=2)
    assert submissions(shop) == []
    team.submit(plan.name)
    assert [said["plan"] for said in submissions(shop)] == [plan.name] != [other.name]


def test_a_commit_that_fails_leaves_nothing_behind(team, shop):
    shop.commit("src/api/cards.py", verify=False)
    script(shop.path / ".git/hooks/pre-commit", "echo 'not today' >&2; exit 1")
    assert "not today" in team.submit(expect=2)
    assert shop.text("status", "--porcelain", "--ignored", FOLDER) == "" and submissions(shop) == []


def test_a_delegate_does_not_submit(team, shop, plan):
    plan.start("T-web")
    plan.launch("d2", "T-web")
    assert "its parent submits" in shop.worktree("d2").cli("submit", expect=5).out


def test_a_branch_that_is_behind_is_submitted_witnessed_and_squashed_as_its_clean_merge(team, shop, server):
    team.signed_commit("README.md")
    shop.push(MAIN)
    shop("reset", "-q", "--hard", "HEAD^")
    team.branch("api", "LIMIT = 5")
    team.witness(server.path, "api")
    shop.cli("fetch")
    shop.cli("check", *RANGE)
    team.afresh()
    shop("merge", "-q", "--squash", "api")
    shop.commit(verify=False)
    shop.push(MAIN)


def test_what_is_not_a_submission_or_names_nothing_is_invalid(team, shop, plan):
    bad = [
        team.claim("T-api", name="version", version=2),
        team.claim("T-api", name="extra", code="import os"),
        team.claim(name="no tasks"),
        team.claim("T-none", name="task"),
        team.claim("T-api", name="contract", contract_id="0" * 64),
        team.claim("T-api", name="root", root="src"),
        team.claim("T-api", name="executable"),
        *(f"{FOLDER}/{name}" for name in ("empty.json", "deep.json", "large.json", "run.py", "link.json", "plan.json")),
    ]
    good = (shop.path / bad[6]).read_text()
    (shop.path / bad[6]).chmod(0o755)
    for path, text in zip(bad[7:11], ["", "[" * 100_000, good + " " * 2**20, good], strict=True):
        shop.write(path, text)
    (shop.path / bad[11]).symlink_to("executable.json")
    shop.write(bad[12], good.replace(plan.name, "PLAN_002_other"))
    shop.commit(verify=False)
    findings = shop.report(*RANGE)["findings"]
    assert sorted(found["path"] for found in findings if found["rule"] == INVALID) == sorted(bad)


@pytest.mark.parametrize("saved", ["\ufeff{}", "\r\n{}\r\n\r\n"])
def test_a_submission_counts_however_it_was_saved_and_is_then_only_deleted(team, shop, saved):
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    path = team.claim("T-api", name="गिफ़्ट cards")
    shop.write(path, saved.format((shop.path / path).read_text()))
    shop.commit(verify=False)
    team.land()
    shop.write(path, (shop.path / path).read_text().replace("T-api", "T-web"))
    team.signed_commit()
    assert "only ever added or deleted" in shop.refused(INVALID, MAIN)
    shop("reset", "-q", "--hard", "HEAD^")
    shop("rm", "-q", path)
    shop.commit(verify=False)
    shop.push(MAIN)
    shop.commit("src/api/cards.py", verify=False)
    assert "already landed" in team.submit(expect=1)


def test_a_submission_of_a_task_that_is_gone_has_a_way_on(team, shop, plan):
    team.work()
    (stale,) = (shop.path / ".delegation-audit/submissions").rglob("*.json")
    plan.amend(lambda contract: contract["tasks"][0].update(id="T-cards"))
    team.approve()
    plan.start("T-cards")
    plan.gate("T-cards", criterion="AC-api")
    assert "delete this file" in team.submit(expect=1)
    stale.unlink()
    shop.commit(verify=False)
    assert "--squash" in team.submit(expect=1)
    team.submit("--squash")
    team.land()


def test_trace_ties_the_commits_before_a_submission_to_its_task_and_no_earlier_one(team, shop):
    shop.write("src/api/old.py", "by a person")
    team.signed_commit()
    shop.push("main")
    team.work("LIMIT = 2")
    team.land()

    def bases(path):
        commits = json.loads(shop.cli("trace", path, "--format", "json").stdout)["commits"]
        return [link["basis"] for link in commits[0]["links"]]

    assert bases("src/api/cards.py") == ["witness"] and bases("src/api/old.py") == []
    shop.cli("fetch")
    assert bases("src/api/cards.py") == ["submission"] and bases("src/api/old.py") == []
