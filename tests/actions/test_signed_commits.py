"""A committer's signed commit lands whole, lands once, survives the host, and is a person's."""

import pytest

from harness import ssh_key
from teams import MAIN, POLICY, RANGE, STRAYED, UNACCOUNTED

pytestmark = pytest.mark.slow

LINES = [f"line {number}\n" for number in range(40)]


def edit(shop, line, text="changed\n"):
    lines = (shop.path / "long.txt").read_text().splitlines(keepends=True)
    lines[line] = text
    shop.write("long.txt", "".join(lines))


def squash(shop, branch):
    shop("merge", "-q", "--squash", branch)
    shop.commit(verify=False)


def merge(shop, revision):
    shop("merge", "-q", "--no-ff", "--no-edit", "--no-verify", revision)


@pytest.fixture
def behind(team, shop):
    """The signed branch `fix` is checked out and pushed. Main has since changed the same file, far away."""
    shop.write("long.txt", "".join(LINES))
    team.signed_commit()
    shop("checkout", "-q", "-b", "fix")
    for line in (1, 5):
        edit(shop, line)
        team.signed_commit()
    shop("checkout", "-q", "main")
    edit(shop, 38)
    team.signed_commit()
    shop.push("main", "fix")
    shop("checkout", "-q", "fix")


def test_an_unsigned_commit_cannot_put_back_a_part_of_a_signed_one(team, shop):
    signed = team.signed_commit("README.md", "deploy/run.sh")
    shop("checkout", "HEAD^", "--", "README.md")
    shop.commit(verify=False)
    assert f"README.md: an unsigned commit puts back what the signed commit {signed[:12]}" in shop.refused(
        UNACCOUNTED, MAIN
    )
    team.approve_change()
    shop.refused(STRAYED, MAIN)
    shop.push(f"{shop.text('commit-tree', '-m', 'Deploy', '-p', 'origin/main', 'HEAD^{tree}')}:main")


def test_nor_can_a_merge(team, shop):
    signed = team.signed_commit("README.md", "deploy/run.sh")
    team.afresh()
    shop("merge", "-q", "--no-ff", "--no-commit", signed)
    shop("checkout", "origin/main", "--", "README.md")
    shop.commit(verify=False)
    assert "README.md" in shop.refused(UNACCOUNTED, MAIN)


def test_a_task_may_put_back_what_is_in_its_surface(team, shop):
    team.signed_commit("src/api/old.py", "deploy/run.sh")
    shop("rm", "-q", "src/api/old.py")
    team.work("LIMIT = 5")
    team.land()


@pytest.mark.parametrize("main_moves", [False, True])
def test_a_commit_that_was_squashed_and_reverted_does_not_land_again(team, shop, tmp_path, main_moves):
    text, key = (shop.path / POLICY).read_text(), team.public_key("dev")
    shop("checkout", "-q", "-b", "list-key")
    shop.write(POLICY, text.replace(f'{key}"', f'{key}", "guest {ssh_key(tmp_path / "guest")}"'))
    team.signed_commit()
    shop.push("list-key")
    team.afresh()
    if main_moves:
        shop.write(POLICY, "# The shop's policy.\n" + text)
        team.signed_commit()
        shop.push(MAIN)
    squash(shop, "list-key")
    shop.push(MAIN)
    team.signed("revert", "--no-edit", "HEAD")
    shop.push(MAIN)
    shop("merge", "-q", "--no-ff", "--no-edit", "--no-verify", "list-key")
    assert "guest" in (shop.path / POLICY).read_text()
    assert "a signed commit lands once" in shop.refused(UNACCOUNTED, MAIN)
    team.afresh()
    squash(shop, "list-key")
    shop.refused(UNACCOUNTED, MAIN)
    team.afresh()
    team.signed("revert", "--no-edit", "HEAD")
    shop.push(MAIN)


def test_nor_does_a_branch_whose_commits_the_ref_never_held_one_by_one(team, shop, behind):
    edit(shop, 5, "changed again\n")
    edit(shop, 1, "changed again\n")
    team.signed_commit()
    shop.push("fix")
    team.afresh()
    squash(shop, "fix")
    shop.push(MAIN)
    edit(shop, 1, LINES[1])
    team.signed_commit()
    shop.push(MAIN)
    shop("merge", "-q", "--no-ff", "--no-edit", "--no-verify", "fix")
    assert "lands once" in shop.refused(UNACCOUNTED, MAIN)


def test_a_fresh_revert_is_no_old_change_though_an_older_branch_lands_first(team, shop, behind):
    team.afresh("revert")
    team.signed("revert", "--no-edit", "HEAD")
    team.afresh()
    shop("merge", "-q", "--no-edit", "--no-verify", "fix")
    shop.push(MAIN)
    shop("merge", "-q", "--no-edit", "--no-verify", "revert")
    shop.push(MAIN)


def test_a_key_has_to_be_valid_when_the_commit_lands(team, shop, tmp_path):
    key = team.public_key("dev")
    team.set_policy(f'{key}"', f'{key}", "gone valid-before=\\"20200101\\" {ssh_key(tmp_path / "gone")}"')
    long_ago = {"GIT_COMMITTER_DATE": "2019-06-01T12:00:00Z"}
    shop("add", shop.write("README.md"))
    team.signed("commit", "-qm", "Work", "--no-verify", key="gone", env=long_ago)
    assert "not with a committer's key that is listed and valid now" in shop.refused(UNACCOUNTED, MAIN)
    team.signed("commit", "-q", "--amend", "--no-edit", "--no-verify", env=long_ago)
    shop.push(MAIN)


def test_a_delegates_commit_is_no_persons_whoever_signs_it(team, shop):
    shop("add", shop.write("deploy/run.sh"))
    team.signed("-c", "core.hooksPath=/dev/null", "commit", "-qm", "Work\n\nDelegation: PLAN_009_not_here/d1")
    assert "it has a Delegation trailer" in shop.refused(UNACCOUNTED, MAIN)


def test_a_hosts_update_branch_adds_nothing_unless_it_is_not_the_clean_merge(team, shop, behind):
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    honest = shop.text("rev-parse", "HEAD")
    edit(shop, 20)
    shop("commit", "-qa", "--amend", "--no-edit", "--no-verify")
    shop.refused(UNACCOUNTED, MAIN)
    shop.push(f"{honest}:main")


def test_a_branch_that_is_behind_is_judged_as_its_clean_merge_and_nothing_is_written(team, shop, behind):
    before = shop.text("count-objects")
    assert "its clean merge" in shop.cli("check", *RANGE).out
    assert "**Signed** by the committer" in shop.cli("check", *RANGE, "--format", "markdown").out
    assert "nothing to run" in shop.cli("witness", "run", "--base", "origin/main").out
    assert shop.text("count-objects") == before
    edit(shop, 38, "otherwise\n")
    team.signed_commit()
    assert "merge into cleanly" in shop.cli("check", *RANGE, expect=1).out


@pytest.mark.parametrize("how", ["squash", "rebase", "squash among others", "rebase among others"])
def test_a_queues_squash_or_rebase_of_a_branch_that_is_behind(team, shop, server, behind, how):
    server("update-ref", "refs/pull/1/head", "fix")
    team.afresh()
    if how.endswith("others"):
        team.signed_commit("README.md")
    if how.startswith("squash"):
        squash(shop, "fix")
    else:
        shop("cherry-pick", "fix^", "fix")
    honest = shop.text("rev-parse", "HEAD")
    shop.cli("check", *RANGE)
    edit(shop, 20)
    shop("commit", "-qa", "--amend", "--no-edit", "--no-verify")
    shop.refused(UNACCOUNTED, MAIN)
    server("update-ref", "-d", "refs/heads/fix")
    shop.push(f"{honest}:main")


def test_a_squash_counts_only_while_its_branch_is_there(team, shop):
    team.signed_commit("deploy/run.sh")
    squashed = shop.text("commit-tree", "-m", "Squash", "-p", "origin/main", "HEAD^{tree}")
    shop.refused(UNACCOUNTED, f"{squashed}:main")
    shop.push("HEAD:refs/heads/fix", f"{squashed}:main")


def test_no_attribute_or_setting_makes_a_merge_clean(team, shop, server, behind):
    edit(shop, 38, "otherwise\n")
    team.signed_commit()
    for repo in (shop.path / ".git", server.path):
        (repo / "info").mkdir(exist_ok=True)
        (repo / "info/attributes").write_text("* merge=union\n")
    shop("config", "--global", "merge.default", "union")
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    shop.refused(UNACCOUNTED, MAIN)
    assert shop.rules(*RANGE) == [UNACCOUNTED]
    team.signed("commit", "-q", "--amend", "--no-edit", "--no-verify")
    shop.push(MAIN)


def test_a_partial_clone_fetches_what_a_merge_needs(team, shop, server, behind, tmp_path):
    server("config", "uploadpack.allowFilter", "true")
    partial = server.clone(tmp_path / "a: partial", "--filter=blob:none", "--no-checkout", hooks=False)
    partial.cli("check", "--range", "origin/main..origin/fix", "--ref", "main")


@pytest.mark.parametrize("main_keeps_it", [False, True])
def test_clean_merges_cannot_take_a_part_out_of_a_signed_commit(team, shop, main_keeps_it):
    shop.write("long.txt", "".join(LINES))
    team.signed_commit()
    shop.push(MAIN)
    shop("checkout", "-q", "-b", "fix")
    edit(shop, 1, "guard\n")
    edit(shop, 30, "feature\n")
    team.signed_commit()
    team.afresh()
    edit(shop, 1, "guard\n")
    with_guard = team.signed_commit()
    edit(shop, 15 if main_keeps_it else 1, LINES[1])
    team.signed_commit()
    shop.push(MAIN)
    shop("checkout", "-q", "fix")
    merge(shop, with_guard)
    merge(shop, "origin/main")
    assert ("guard" in (shop.path / "long.txt").read_text()) == main_keeps_it
    if main_keeps_it:
        shop.push(MAIN)
    else:
        assert "lands once" in shop.refused(UNACCOUNTED, MAIN)


@pytest.mark.parametrize("path", [".github/workflows/ci.yml", POLICY])
def test_no_task_puts_back_what_a_signed_commit_made_of_a_judge(team, shop, path):
    team.amend(["**"])
    shop.write(path, (shop.path / POLICY).read_text() + "# stricter\n")
    team.signed_commit("CODEOWNERS")
    shop("revert", "-n", "HEAD")
    shop("checkout", "HEAD", "--", "CODEOWNERS")
    shop.commit(verify=False)
    shop.write("src/api/cards.py", "LIMIT = 5\n")
    shop.commit(verify=False)
    team.submit(expect=1)
    assert path in shop.refused(UNACCOUNTED, MAIN, team.attest())


def test_a_fresh_revert_of_a_revert_lands_after_a_branch_that_had_merged_the_original(team, shop):
    shop("checkout", "-q", "-b", "other")
    team.signed_commit("other.txt")
    team.afresh()
    team.signed_commit("feature.txt")
    shop.push(MAIN)
    shop("checkout", "-q", "other")
    merge(shop, "origin/main")
    team.afresh()
    team.signed("revert", "--no-edit", "HEAD")
    shop.push(MAIN)
    team.afresh("again")
    team.signed("revert", "--no-edit", "HEAD")
    team.afresh()
    for branch in ("other", "again"):
        merge(shop, branch)
        shop.push(MAIN)


@pytest.mark.parametrize("host_signs", [False, True])
def test_a_queue_squashes_two_signed_branches_of_one_file_in_one_push(team, shop, tmp_path, host_signs):
    shop.write("long.txt", "".join(LINES))
    team.signed_commit()
    shop.push(MAIN)
    for name, line in (("first", 1), ("second", 30)):
        team.afresh(name)
        edit(shop, line)
        team.signed_commit()
        shop.push(name)
    team.afresh()
    ssh_key(tmp_path / "host")
    for name in ("first", "second"):
        shop("merge", "-q", "--squash", name)
        if host_signs:
            team.signed_commit(key="host")
        else:
            shop.commit(verify=False)
    shop.push(MAIN)
