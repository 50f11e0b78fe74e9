"""Delegates in real worktrees."""

import shutil

import pytest

from harness import Git
from plans import Plan, write

NAME = "PLAN_001_gift_cards"


@pytest.fixture(params=["ignored", "tracked"])
def team(request, shop, server, plan):
    """The parent has launched d1 for T-api and d2 for T-web, and the server has the record."""
    if request.param == "ignored":
        shop.ignore_plans()
    shop.commit("src/api/old.py", "src/web/app.js", "src/api2/client.py", "uv.lock")
    plan.start("T-api", "T-web")
    plan.launch("d1", prompt=True)
    plan.launch("d2", "T-web", prompt=True)
    plan.share = lambda: (shop.commit(), shop.cli("publish"), shop("push"))
    plan.share()
    return plan


@pytest.fixture
def d1(shop, plan):
    """The usual case, with no server: an ignored plan, and one delegate in its worktree."""
    shop.ignore_plans().commit("src/api/old.py", "src/api2/client.py")
    plan.start("T-api")
    plan.launch("d1")
    return shop.worktree("d1")


def trailer(repo):
    return repo.text("log", "-1", "--format=%(trailers:key=Delegation,valueonly)")


@pytest.mark.slow
def test_a_week_with_two_delegates(shop, server, team):
    shop.policy('shared_paths = ["uv.lock"]\n')
    server.cli("install", "--server", "--policy", shop.path / ".delegation-audit.toml")
    one, two = shop.worktree("d1"), shop.worktree("d2")
    one.commit("src/api/cards.py", "uv.lock")
    two.commit("src/web/app.js")
    one("push", "origin", "HEAD")

    said = one.blocked("delegate-out-of-scope", "src/web/app.js")
    assert all(part in said for part in ("d1", "T-api", "src/web/app.js", "amend"))
    one("reset", "-q", "--hard")
    said = shop.blocked("path-owned-by-delegate", "src/api/old.py")
    assert all(part in said for part in ("d1", "T-api", "src/api/old.py", "collected"))
    shop("reset", "-q", "--hard")

    shop.commit("docs/cards.md")
    one("merge", "--no-edit", "main")
    assert trailer(one) == f"{NAME}/d1"
    one("push", "origin", "HEAD")

    two.commit("src/web/lib/util.js", verify=False)
    assert shop.rules() == ["delegate-out-of-scope"]
    two.refused("delegate-out-of-scope")
    team.amend(lambda contract: contract["tasks"][1]["touched_surface"].append("src/web/lib/"))
    two.commit("src/web/lib/more.js")
    team.share()
    two("push", "origin", "HEAD")

    team.end("d1")
    team.share()
    one.commit("docs/leftovers.md")
    assert trailer(one) == ""
    one("push", "origin", "HEAD")
    shop("merge", "--no-edit", f"dwp/{NAME}/d1")
    shop("worktree", "remove", one.path)
    shop("merge", "--squash", f"dwp/{NAME}/d2")
    shop("commit", "--no-edit")
    team.end("d2")
    team.gate()
    team.gate("T-web")
    team.share()
    shop("push", "origin", f":dwp/{NAME}/d1", f":dwp/{NAME}/d2")
    assert shop.report("--strict", expect=0)["findings"] == []
    assert server.text("rev-parse", "main") == shop.text("rev-parse", "main")


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        [("merge", "--no-ff", "--no-edit", "BRANCH")],
        [("merge", "--squash", "BRANCH"), ("commit", "-m", "Squashed")],
        [("cherry-pick", "main..BRANCH")],
        [("cherry-pick", "-n", "main..BRANCH"), ("commit", "-m", "Picked")],
        [("rebase", "BRANCH")],
    ],
    ids=["merge", "squash", "cherry-pick", "cherry-pick -n", "rebase"],
)
def test_the_parent_may_integrate_while_the_delegation_is_open(shop, server, d1, steps):
    d1.commit("src/api/old.py")
    d1.commit("src/api/old.py", "src/api/new.py")
    shop.commit("docs/a.md")
    for step in steps:
        shop(*(word.replace("BRANCH", f"dwp/{NAME}/d1") for word in step))
    assert (shop.path / "src/api/new.py").exists()
    shop("push")


@pytest.mark.parametrize(
    ("stray", "path"),
    [
        (lambda repo: repo.write("src/api2/new.py"), "src/api2/new.py"),
        (lambda repo: repo("rm", "-q", "README.md"), "README.md"),
        (lambda repo: repo("mv", "src/api2/client.py", "src/api/client.py"), "src/api2/client.py"),
        (lambda repo: repo("mv", "src/api/old.py", "old.py"), "old.py"),
        (lambda repo: (repo.path / "README.md").chmod(0o755), "README.md"),
    ],
    ids=["addition", "deletion", "rename in", "rename out", "mode"],
)
def test_every_kind_of_change_counts(shop, d1, stray, path):
    stray(d1)
    assert f"{path}: error[delegate-out-of-scope]" in d1.blocked("delegate-out-of-scope")
    d1.commit(verify=False)
    assert [one["path"] for one in shop.report("--range", f"main..dwp/{NAME}/d1")["findings"]] == [path]


def test_a_stray_change_can_be_amended_away(shop, d1):
    d1.commit("src/api/new.py", "README.md", verify=False)
    d1("checkout", "main", "--", "README.md")
    d1("commit", "--amend", "--no-edit")
    assert shop.rules() == []


@pytest.mark.parametrize("path", [".delegation-audit.toml", ".dwp/config.json"])
def test_a_delegate_cannot_commit_the_policy_or_the_config(d1, path):
    d1.write(path, "\n")
    d1.blocked("delegate-wrote-records")


def test_a_delegate_cannot_close_or_widen_itself(shop, team):
    one = shop.worktree("d1")
    copy = one.path / team.dir.relative_to(shop.path)
    shutil.copytree(team.dir, copy, dirs_exist_ok=True)
    team.dir, team.journal = copy, copy / "journal.ndjson"
    team.end("d1", "cancelled")
    one("add", "-f", copy)
    one.blocked("delegate-wrote-records")
    one("-c", "core.hooksPath=/none", "commit", "-qm", "No trailer")
    one.refused("delegate-wrote-records")


def test_an_unapproved_revision_widens_nothing(d1, plan):
    plan.amend(lambda contract: contract["tasks"][0]["touched_surface"].append("docs"), approve=False)
    d1.blocked("delegate-out-of-scope", "docs/a.md")


def test_a_delegate_does_not_answer_for_the_parents_faults(d1, plan):
    plan.observe(plan="PLAN_002_other_work")
    d1.commit("src/api/new.py")


def test_a_delegate_cannot_delegate(d1):
    own = Plan(d1.path, "PLAN_002_own_work")
    (d1.path / ".dwp/config.json").write_bytes((d1.path.parent / "shop/.dwp/config.json").read_bytes())
    own.start("T-web")
    d1.commit("src/api/new.py")
    own.launch("d7", "T-web")
    d1.blocked("nested-delegation", "src/api/new.py")


def test_the_trailer_parses_however_the_message_is_made(shop, d1, tmp_path):
    editor = {"GIT_EDITOR": "sed -i 1s/^/Typed/"}
    for arguments, env in (
        (["-m", "Subject: like a trailer"], {}),
        (["-m", "Subject\n\nBody\n---\nMore"], {}),
        (["--amend", "--no-edit"], {}),
        (["-s", "--no-verify", "-m", "Signed"], {}),
        (["-v"], editor),
    ):
        d1.write("src/api/old.py")
        d1("commit", "-qa", *arguments, env=env)
        assert trailer(d1) == f"{NAME}/d1"
    shop.commit("docs/a.md")
    assert trailer(shop) == ""


@pytest.mark.parametrize("form", ["absolute", "symlink", "nested", "subfolder"])
def test_a_worktree_is_matched_by_where_it_really_is(shop, plan, tmp_path, form):
    shop.ignore_plans().write(".git/info/exclude", "/trees/\n")
    shop.commit("src/api/old.py")
    path = shop.path / "trees/one" if form == "nested" else tmp_path / "work one"
    (tmp_path / "alias").symlink_to(path)
    recorded = {"absolute": str(path), "symlink": "../alias", "nested": "trees/one", "subfolder": "../work one/src"}
    plan.start("T-api", "T-web")
    plan.launch("d1", worktree=recorded[form])
    shop.commit()
    one = shop.worktree("any-branch", plan=None, path=path)
    one.blocked("delegate-out-of-scope", "docs/a.md")
    assert shop.rules() == []
    plan.launch("d2", "T-web", worktree=f"{path}/")
    assert shop.rules() == ["worktree-shared"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, 1), ({"worktree": "src"}, 1), ({"via": "herdr", "transport": "interactive", "target": "far:w1:p1"}, 0)],
)
def test_a_folder_that_is_no_linked_worktree_is_not_dedicated(shop, plan, fields, expected):
    shop.ignore_plans().commit("src/a.py")
    Git.init(shop.path.parent / "shop-d1", hooks=False)
    plan.start("T-api")
    plan.launch("d1", **fields)
    assert shop.rules() == ["worktree-not-dedicated"] * expected


def test_a_worktree_that_was_deleted_blocks_nothing(shop, d1):
    shutil.rmtree(d1.path)
    shop.commit("docs/a.md")


def test_the_parent_may_itself_work_in_a_linked_worktree(shop):
    shop.ignore_plans().commit()
    parent = shop.worktree("feature", plan=None)
    plan = Plan(parent.path)
    plan.start("T-api")
    plan.launch("d1")
    parent.commit("docs/a.md")
    shop.blocked("path-owned-by-delegate", "src/api/a.py")
    parent.worktree("d1").blocked("delegate-out-of-scope", "docs/b.md")


def test_a_complete_task_frees_its_surface(shop, d1, plan):
    shop.blocked("path-owned-by-delegate", "src/api/old.py")
    plan.gate()
    shop.commit()


def test_a_remote_delegate_is_known_by_its_branch(server, team, tmp_path):
    far = server.clone(tmp_path / "far")
    far("checkout", "-qb", f"dwp/{NAME}/d1")
    far.commit("src/api/new.py")
    far("push", "origin", "HEAD")
    far.write("README.md")
    far("-c", "core.hooksPath=/none", "commit", "-qam", "No hooks")
    far.refused("delegate-out-of-scope")


def test_a_team_that_never_publishes_is_only_warned_unless_the_server_insists(shop, server, d1, plan, tmp_path):
    d1.commit("src/api/new.py")
    assert "warning[delegate-unrecorded]" in d1("push", "origin", "HEAD").out
    server.cli("install", "--server", "--policy", write(tmp_path / "policy.toml", "require_published = true\n"))
    d1.commit("src/api/new.py")
    d1.refused("delegate-unrecorded")
    shop.cli("checkpoint")
    d1.commit("README.md", verify=False)
    d1.refused("delegate-out-of-scope", "HEAD", plan.ref)
    d1.push(f"HEAD~:refs/heads/dwp/{NAME}/d1", plan.ref)


def test_a_branch_for_a_delegation_that_the_journal_lacks_is_rejected(shop, d1):
    shop.worktree("d9").blocked("delegate-unrecorded", "src/api/new.py")


def test_the_parents_unpushed_commits_are_not_the_delegates(shop, server, plan):
    plan.start("T-api")
    shop.commit("docs/before.md")
    plan.launch("d1")
    shop.commit()
    one = shop.worktree("d1")
    one("push", "origin", "HEAD")
    shop.commit("docs/after.md")
    one.commit("src/api/new.py")
    one("merge", "--no-edit", "main")
    one("push", "origin", "HEAD")
    assert server.text("rev-parse", f"dwp/{NAME}/d1") == one.text("rev-parse", "HEAD")


def test_a_stale_copy_of_an_ignored_plan_in_a_worktree_is_not_the_plan(shop, d1, plan):
    shutil.copytree(shop.path / ".dwp", d1.path / ".dwp", dirs_exist_ok=True)
    d1.commit("src/api/new.py")
    plan.end("d1")
    shop.commit()
    d1.commit("docs/leftovers.md")
