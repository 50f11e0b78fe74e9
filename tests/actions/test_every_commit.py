"""Every commit that joins a protected ref answers for itself, and no unsigned one steers a signed change."""

import json

import pytest

from audits import MISSING
from harness import ssh_key
from plans import Plan
from teams import MAIN, POLICY, RANGE, STRAYED, UNACCOUNTED

pytestmark = pytest.mark.slow

FOLDER, WORKFLOW = ".delegation-audit/submissions", ".github/workflows/ci.yml"


def merge(shop, *arguments):
    shop("merge", "-q", "--no-ff", "--no-edit", "--no-verify", *arguments)


def change_and_revert(shop, *paths):
    """Returns the first of the two commits."""
    shop.commit(*paths, verify=False)
    shop("revert", "--no-edit", "HEAD")
    return shop.text("rev-parse", "HEAD^")


def as_one_commit(shop):
    return shop.text("commit-tree", "-m", "Squash", "-p", "origin/main", "HEAD^{tree}")


def test_a_change_and_its_revert_do_not_ride_along_and_a_squash_is_the_way_on(audit, team, shop):
    strayed = change_and_revert(shop, WORKFLOW)
    assert f"{strayed[:12]} is unsigned, and changes {WORKFLOW}" in shop.refused(STRAYED, MAIN)
    change_and_revert(shop, "src/api/draft.py")
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit(verify=False)
    said = team.submit(expect=1)
    assert "submit --squash" in said and "draft.py" not in said and shop.rules(*RANGE).count(STRAYED) == 1
    shop.refused(STRAYED, MAIN, team.attest())

    old_tip, tree = shop.text("rev-parse", "HEAD", "HEAD^{tree}").split()
    shop("add", shop.write("staged.txt"))
    assert old_tip in team.submit("--squash")
    assert shop.text("rev-parse", "HEAD^", "HEAD^{tree}").split() == [audit.tip(), tree]
    assert shop.text("status", "--porcelain") == "A  staged.txt" and "one commit" not in team.submit("--squash")
    team.land()
    assert audit.faults("--strict", expect=0) == []


def test_what_a_task_or_the_policy_allows_may_come_and_go(team, shop):
    team.set_policy("[protect]\n", '[protect]\nopen_paths = ["NOTES"]\n')
    change_and_revert(shop, "src/api/draft.py", "NOTES")
    assert "draft.py" in (said := shop.refused(STRAYED, MAIN)) and "NOTES" not in said
    team.work()
    team.land()


def test_no_commit_spends_a_task_that_the_update_does_not_deliver_whoever_signs_it(team, shop):
    team.claim("T-web")
    team.signed("commit", "-q", "--amend", "--no-edit", "--no-verify")
    team.signed("revert", "--no-edit", "HEAD")
    assert "has a submission of PLAN_001_gift_cards/T-web" in shop.refused(STRAYED, MAIN)

    team.afresh()
    team.work()
    (own,) = (shop.path / FOLDER).rglob("*.json")
    honest = own.read_text()
    for text in (honest.replace("T-api", "T-web"), honest):
        own.write_text(text)
        shop.commit(verify=False)
    team.approve_change("HEAD", "--despite-checks")
    assert "T-web" in shop.refused(STRAYED, MAIN)


def test_a_submission_that_only_a_persons_signature_lets_in_opens_no_surface(team, shop, plan):
    plan.amend(lambda contract: contract["tasks"][0].update(id="T-wide", touched_surface=["src/"]))
    shop.cli("publish")
    change_and_revert(shop, "src/other.py")
    team.claim("T-wide")
    team.approve_change("HEAD", "--despite-checks")
    assert "src/other.py" in shop.refused(STRAYED, MAIN)


def test_a_clean_merge_that_follows_a_rename_answers_for_the_file_that_it_edits(team, shop):
    team.amend(["src/"])
    team.work()
    (own,) = (shop.path / FOLDER).rglob("*.json")
    shop("mv", own, "src/claim.json")
    shop.commit(verify=False)
    shop("checkout", "-q", "-b", "side")
    shop.write("src/claim.json", (shop.path / "src/claim.json").read_text().replace("T-api", "T-web"))
    shop.commit(verify=False)
    shop("checkout", "-q", "-")
    shop("mv", "src/claim.json", own)
    shop.commit(verify=False)
    merge(shop, "side")
    assert "T-web" in own.read_text()
    shop("checkout", "HEAD^", "--", own)
    shop.commit(verify=False)
    assert "T-web" in shop.refused(STRAYED, MAIN, team.attest())


def test_a_revert_does_not_hide_a_bypass_of_the_hook(audit, shop):
    strayed = change_and_revert(shop, WORKFLOW)
    assert audit.behind_the_hook() and (MISSING, strayed) in audit.faults()
    audit.server.cli("record", expect=1)


def test_an_unsigned_commit_does_not_swallow_a_signed_one(team, shop):
    signed = team.signed_commit("deploy/run.sh")
    team.afresh()
    merge(shop, "-s", "ours", signed)
    assert "deploy/run.sh" in shop.refused(STRAYED, MAIN)


def test_a_signed_merge_answers_for_what_it_brings_in_and_not_for_what_lies_under_it(team, shop):
    team.afresh("theirs")
    change_and_revert(shop, WORKFLOW)
    team.afresh("other")
    team.signed_commit("README.md")
    shop("checkout", "-q", "theirs")
    team.signed("merge", "-q", "--no-ff", "--no-edit", "--no-verify", "other")
    shop.refused(STRAYED, MAIN)
    assert "a committer has signed" in team.submit("--squash", expect=5)
    shop("checkout", "-q", "other")
    team.signed("merge", "-q", "--no-ff", "--no-edit", "--no-verify", "theirs^")
    shop.push(MAIN)


@pytest.mark.parametrize("root_is_signed", [False, True])
def test_a_commit_that_was_signed_in_another_repository_does_not_land(team, shop, tmp_path, root_is_signed):
    policy, key = (shop.path / POLICY).read_text(), team.public_key("dev")
    shop("checkout", "-q", "--orphan", "foreign")
    shop("rm", "-rqf", "README.md")
    team.signed_commit() if root_is_signed else shop.commit(verify=False)
    shop.write(POLICY, policy.replace(f'{key}"', f'{key}", "bot {ssh_key(tmp_path / "bot")}"'))
    team.signed_commit()
    team.afresh()
    merge(shop, "-s", "ours", "--allow-unrelated-histories", "foreign^")
    assert "nothing in common" in shop.refused(STRAYED, MAIN)
    merge(shop, "foreign")
    assert "bot" in (shop.path / POLICY).read_text()
    shop.refused(STRAYED, MAIN)
    shop.refused(UNACCOUNTED, "HEAD:refs/heads/carrier", f"{as_one_commit(shop)}:main")
    assert "nothing in common" in shop.refused(STRAYED, "foreign:refs/heads/release/9")


def config(staging, prod):
    """Two sections, whose lines differ only in their headings."""
    body = "".join(f"setting{number} = on\n" for number in range(4)) + "auth = on\n" + "port = 1\nhost = a\ntls = b\n"
    return "".join(f"[{name}]\n{body}" for name in (staging, prod) if name)


def test_a_series_of_clean_merges_does_not_move_a_signed_line(team, shop):
    path = "src/api/app.ini"
    shop.write(path, config("staging", "prod"))
    team.signed_commit()
    shop.push(MAIN)
    team.afresh("fix")
    shop.write(path, config("staging", "prod").replace("auth = on", "auth = off", 1))
    signed = team.signed_commit()

    team.afresh()
    steps = []
    for sections in (("staging", None), ("prod", None), ("staging", "prod")):
        shop.write(path, config(*sections))
        shop.commit(verify=False)
        steps.append(shop.text("rev-parse", "HEAD"))
    team.work()
    team.land()

    shop("checkout", "-q", "fix")
    for commit in (*steps, "origin/main"):
        merge(shop, commit)
    assert "auth = off" in (shop.path / path).read_text().partition("[prod]")[2]
    assert "otherwise than one clean merge" in shop.refused(UNACCOUNTED, MAIN)
    shop.refused(UNACCOUNTED, "fix", f"{as_one_commit(shop)}:main")

    shop("reset", "-q", "--hard", signed)
    merge(shop, "origin/main")
    assert "auth = off" in (shop.path / path).read_text().partition("[prod]")[0]
    shop.push(MAIN)


def test_an_agents_edit_does_not_follow_a_signed_rename(team, shop):
    shop.write("src/api/job.yml", "".join(f"step {number}\n" for number in range(20)))
    team.signed_commit("src/api/stays.py")
    shop.push(MAIN)
    (shop.path / WORKFLOW).parent.mkdir(parents=True)
    shop("mv", "src/api/job.yml", WORKFLOW)
    signed = team.signed_commit()
    team.afresh()
    team.work("LIMIT = 5", "src/api/job.yml")
    merge(shop, signed)
    assert "more" in (shop.path / WORKFLOW).read_text()
    assert WORKFLOW in shop.refused(UNACCOUNTED, MAIN, team.attest())


def test_a_rebase_may_repeat_signed_commits_and_slip_nothing_in_between(audit, team, shop):
    team.afresh("fix")
    team.signed_commit("debug.sh", "README.md")
    shop("rm", "-q", "debug.sh")
    team.signed_commit("README.md")
    shop.push("fix")
    team.afresh()
    shop.write("README.md", "for a while\n")
    shop.commit(verify=False)
    shop("checkout", "fix", "--", "README.md")
    shop.commit(verify=False)
    assert "README.md" in shop.refused(STRAYED, MAIN)
    team.afresh()
    shop("cherry-pick", "-x", "fix^", "fix")
    shop.push(MAIN)
    assert audit.faults("--strict", expect=0) == []


def test_merges_with_several_bases_or_parents_and_a_cherry_pick_from_the_ref_land(audit, team, shop):
    for name in ("one", "two", "three"):
        team.afresh(name)
        team.signed_commit(f"{name}.txt")
    team.afresh("task")
    shop.commit("src/api/first.py", verify=False)
    merge(shop, "one")
    merge(shop, "two")
    team.afresh()
    merge(shop, "one", "two", "three")
    shop.push(MAIN)
    hot_fix = audit.by_hand("deploy/run.sh")

    shop("checkout", "-q", "task")
    shop("cherry-pick", hot_fix)
    assert len(shop.text("merge-base", "--all", "HEAD", "origin/main").split()) == 2
    team.work()
    merge(shop, "origin/main")
    team.land()
    assert audit.faults("--strict", expect=0) == []


def test_a_clean_update_of_a_stack_changes_nothing_whatever_the_ref_does_later(team, shop):
    def sign_readme(top, bottom):
        shop.write("README.md", "".join(f"{line}\n" for line in (top, *range(20), bottom)))
        team.signed_commit()

    sign_readme("a", "b")
    shop.push(MAIN)
    team.afresh("lower")
    sign_readme("A", "b")
    team.afresh()
    sign_readme("a", "B")
    shop.push(MAIN)
    shop("checkout", "-q", "-b", "upper", "lower")
    shop.commit("src/api/first.py", verify=False)
    merge(shop, "origin/main")
    team.afresh()
    merge(shop, "lower")
    sign_readme("A", "B again")
    shop.push(MAIN)
    shop("checkout", "-q", "upper")
    merge(shop, "origin/main")
    team.work()
    team.land()


def test_a_committer_may_merge_main_into_a_release_though_a_task_there_was_reverted(audit, team, shop):
    shop.push("HEAD:refs/heads/release/1")
    before = audit.tip()
    audit.task()
    team.signed("revert", "--no-edit", f"{before}..HEAD")
    audit.by_hand()
    assert "would spend" in shop.refused(STRAYED, "HEAD:release/1")
    shop("checkout", "-q", "-b", "release", before)
    team.signed("merge", "-q", "--no-ff", "--no-edit", "--no-verify", "origin/main")
    shop.push("HEAD:release/1")
    assert audit.faults("--ref", "release/1", "--strict", expect=0) == []


def test_a_branch_that_an_administrator_makes_opens_no_commit_between_two_tips_to_tags(audit, team, shop, server):
    between = change_and_revert(shop, "src/api/draft.py")
    audit.task()
    server("branch", "release/1", "main")
    shop.commit(verify=False)
    shop.push("HEAD:release/1")
    shop.refused("tag-unaccounted", f"{between}:refs/tags/v1")


def test_a_conflict_may_be_resolved_inside_the_tasks_surface(audit, team, shop):
    team.branch("api", "LIMIT = 5")
    team.afresh()
    audit.by_hand("src/api/cards.py")
    shop("checkout", "-q", "api")
    shop("merge", "origin/main", expect=1)
    shop.write("src/api/cards.py", "LIMIT = 6\n")
    shop.commit(verify=False)
    team.land()
    assert audit.faults("--strict", expect=0) == []


@pytest.mark.parametrize("root", ["", "deploy/"])
def test_a_plans_folder_brings_nothing_in_without_an_approval_that_names_its_root(audit, team, shop, root):
    audit.by_hand("deploy/run.sh")
    manifest = {"schema": "https://deepworkplan.com/schema/plan-manifest/v5.json"}
    shop.write(f"{root}.dwp/plans/X/manifest.json", json.dumps(manifest))
    shop.write(f"{root}.dwp/plans/X/settings.json", "{}")
    shop("add", "-f", f"{root}.dwp/plans/X")
    shop.commit(verify=False)
    assert "no listed person has approved" in shop.refused(UNACCOUNTED, MAIN)

    team.afresh()
    plan = Plan(shop.path / root, "PLAN_002_store_credit")
    shop("add", "-f", plan.dir)
    shop("commit", "-q", "--no-verify", "-m", "Plan")
    shop.refused(UNACCOUNTED, MAIN)
    shop.cli("approve", plan.dir, "--yes")
    shop("add", "-f", plan.dir)
    shop("commit", "-q", "--no-verify", "-m", "Approval")
    shop.push(MAIN)


def test_submit_drops_a_task_whose_work_has_left_the_branch(audit, team, shop, plan):
    plan.start("T-web")
    plan.gate("T-web")
    assert "T-api, T-web" in team.work("LIMIT = 5", "src/web/app.js")
    shop("rm", "-q", "src/web/app.js")
    shop.commit(verify=False)
    said = team.submit(expect=1)
    assert "dropped PLAN_001_gift_cards/T-web" in said and "--squash" in said
    shop.refused(STRAYED, MAIN, team.attest())
    team.submit("--squash")
    team.land()
    shop.commit("src/web/app.js", verify=False)
    assert "submitted T-web" in team.submit()
    team.land()
    assert audit.faults("--strict", expect=0) == []


def test_a_task_is_dropped_though_another_could_have_had_its_paths_and_so_is_one_that_went_along(team, shop):
    plan = Plan(shop.path, "PLAN_002_store_credit", surfaces={"api": ["src/"], "web": ["src/web/"], "last": ["src/"]})
    team.approve(plan=plan)
    for task in ("T-api", "T-web", "T-last"):
        plan.start(task)
        plan.gate(task)
    shop.commit("src/api/cards.py", "src/web/app.js", verify=False)
    assert "T-web, T-last" in team.submit(plan.name)
    shop("rm", "-q", "src/web/app.js")
    shop.commit(verify=False)
    team.submit(plan.name, "--squash")
    team.submit(plan.name)
    assert [json.loads(file.read_text())["tasks"] for file in (shop.path / FOLDER).rglob("*.json")] == [["T-api"]]


def test_a_task_that_was_named_with_no_work_stays_and_one_that_a_rewrite_emptied_goes(team, shop, plan):
    for task in ("T-web", "T-jobs"):
        plan.start(task)
        plan.gate(task)
    team.work("LIMIT = 5", "src/web/app.js")
    team.submit(plan.name, "--task", "T-jobs")
    shop("reset", "-q", "--soft", "origin/main")
    shop("rm", "-qf", "src/web/app.js")
    shop.commit(verify=False)
    team.submit("--squash")
    named = [task for file in (shop.path / FOLDER).rglob("*.json") for task in json.loads(file.read_text())["tasks"]]
    assert sorted(named) == ["T-api", "T-jobs"]


def test_a_squash_writes_no_trailer_and_hides_no_delegates_stray_commit(team, shop, plan):
    plan.start("T-web")
    plan.launch("d2", "T-web")
    delegate = shop.worktree("d2")
    delegate.commit("src/web/app.js")
    honest = delegate.text("rev-parse", "HEAD")
    delegate.commit("src/api/cards.py", verify=False)
    plan.end("d2")
    plan.gate("T-web")
    merge(shop, "dwp/PLAN_001_gift_cards/d2")
    before = shop.text("rev-parse", "HEAD")
    assert "delegate-out-of-scope" in team.submit("--squash", expect=5) and shop.text("rev-parse", "HEAD") == before
    team.afresh()
    merge(shop, honest)
    team.submit("--squash")
    assert "Delegation" not in shop.text("log", "-1", "--format=%B")
    assert shop.text("rev-list", "--count", "origin/main..HEAD") == "1"
