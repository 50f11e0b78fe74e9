"""Layouts, leftovers and spellings in which a plan, an event or a path could be passed over without a word."""

import json
import shutil

import pytest

from harness import Git, errors, run, warnings
from hints import follow, hints_in
from plans import SURFACES, Plan, write

pytestmark = pytest.mark.slow


def test_collect_replaces_no_other_receipt(plan, tmp_path):
    plan.start("T-api")
    plan.launch("d1")
    receipt = {"status": "completed", "summary": "Done."}
    there = plan.put("analysis_results/delegations/d1/receipt.json", json.dumps(receipt | {"summary": "Other."}))
    collect = "delegate", "collect", "--plan", plan.dir, "--task", "T-api", "--id", "d1", "--receipt"
    said = Git(tmp_path).cli(*collect, write(tmp_path / "given.json", json.dumps(receipt)), expect=2).out
    assert "already there" in said and "Other." in there.read_text() and len(plan.lines()) == 3
    Git(tmp_path).cli(*collect, there)
    assert "Other." in there.read_text() and plan.events()[-1]["state"] == "completed"


@pytest.fixture
def old_copy(shop, ignored):
    """The branch `old` tracks five events of a plan that has since been checkpointed at seven."""
    old = shop.worktree("old", plan=None)
    shutil.copytree(ignored.dir, old.path / ignored.dir.relative_to(shop.path))
    old("add", "-f", ".dwp")
    old.commit()
    shop("worktree", "remove", old.path)
    ignored.observe()
    ignored.observe()
    shop.commit("src/a.py")
    return ignored


def test_a_merge_that_brings_an_older_copy_is_stopped(shop, old_copy):
    whole = old_copy.lines()
    said = shop("merge", "--no-edit", "old", expect=1).out
    assert "error[history-rewritten]" in said
    follow(shop, hints_in(said)[0])
    shop("commit", "--no-edit")
    assert old_copy.lines() == whole and shop.report("--strict", expect=0)["findings"] == []


@pytest.mark.parametrize("arrival", [["switch", "old"], ["merge", "--no-verify", "--no-edit", "old"]])
def test_an_older_copy_that_no_hook_saw_is_warned_of_and_restored(shop, old_copy, arrival):
    whole = old_copy.lines()
    shop(*arrival)
    shop.cli("check", "--strict", expect=1)
    said = shop.commit("src/b.py").out
    assert "warning[history-rewritten]" in said and len(old_copy.lines()) == 5
    follow(shop, hints_in(said)[0])
    assert old_copy.lines() == whole and "history-rewritten" not in shop.commit().out


@pytest.mark.parametrize("name", [".ledger.lock/owner.json", "contracts/.contract.r2.json.pending"])
def test_a_killed_writers_leftovers_are_warned_of(shop, tracked, name):
    tracked.put("ledger.lock.md", "Prose.")
    assert "writer-leftovers" not in shop.commit().out
    if name.endswith("pending"):
        tracked.amend(finish=False)
    else:
        tracked.put(name, "{}")
    said = shop.commit().out
    assert "warning[writer-leftovers]" in said
    if not name.endswith("pending"):
        follow(shop, hints_in(said)[0])
        assert "writer-leftovers" not in shop("commit", "-m", "Tidy").out and (tracked.dir / name).exists()


def _submodule(tmp_path):
    source, outer = (Git.init(tmp_path / name, hooks=False) for name in ("source", "outer"))
    source.commit("README.md")
    outer("-c", "protocol.file.allow=always", "submodule", "add", source.path, "shop")
    return Git(outer.path / "shop")


def _separate(tmp_path, git_dir="store.git"):
    (tmp_path / git_dir).parent.mkdir(exist_ok=True)
    return Git.init(tmp_path / "shop", f"--separate-git-dir={tmp_path / git_dir}", hooks=False)


def _separate_and_called_git(tmp_path):
    return _separate(tmp_path, "store/.git")


def _linked(tmp_path):
    shop = Git.init(tmp_path / "shop", hooks=False)
    (shop.path / ".git").rename(tmp_path / "store.git")
    (shop.path / ".git").symlink_to(tmp_path / "store.git")
    return shop


def _worktree_of_a_bare_clone(tmp_path):
    source = Git.init(tmp_path / "source", hooks=False)
    source.commit("README.md")
    source.clone(tmp_path / "store.git", "--bare", hooks=False)("worktree", "add", tmp_path / "shop", "main")
    return Git(tmp_path / "shop")


@pytest.mark.parametrize(
    "layout", [_submodule, _separate, _separate_and_called_git, _linked, _worktree_of_a_bare_clone]
)
def test_a_delegate_is_held_to_its_surface_wherever_the_git_directory_is(tmp_path, layout):
    shop = layout(tmp_path)
    shop.ignore_plans().commit("README.md")
    shop.cli("install")
    plan = Plan(shop.path)
    plan.start("T-api")
    plan.launch("d1")
    one = shop.worktree("any-name", plan=None, path=shop.path.parent / "shop-d1")
    one.commit("src/api/new.py")
    assert f"Delegation: {plan.name}/d1" in one.text("log", "-1", "--format=%B")
    one.blocked("delegate-out-of-scope", "README.md")


@pytest.mark.parametrize("folder", [".dwp", ".dwp/plans", ".dwp/plans/PLAN_001_gift_cards"])
@pytest.mark.parametrize("ignoring", [True, False])
def test_plans_in_a_repository_of_their_own_are_still_checked(shop, plan, folder, ignoring):
    plan.worked()
    if ignoring:
        shop.ignore_plans()
    run("git", "init", "-q", shop.path / folder)
    assert "checked 1 plan" in shop("commit", "--allow-empty", "-m", "Work").out
    plan.forge()
    assert "error[already-terminal]" in shop("commit", "--allow-empty", "-m", "Work", expect=1).out


@pytest.mark.parametrize("entry", ["/src/api/", "./src/api", "src/{api,lib}/*", "/src/{lib,api}/"])
def test_a_surface_is_read_as_people_mean_it(shop, entry):
    plan = Plan(shop.ignore_plans().path, surfaces=SURFACES | {"api": [entry]})
    plan.start("T-api")
    plan.launch("d1")
    assert "surface-unusable" not in warnings(shop.path)
    one = shop.worktree("d1")
    one.commit("src/api/new.py")
    one.blocked("delegate-out-of-scope", "src/api2/new.py")
    shop.blocked("path-owned-by-delegate", "src/api/other.py")


@pytest.mark.parametrize("entry", ["src\\api", "!src/api/old.py", "../api/", "src/+(api|lib)/", "src/v{1..3}/"])
def test_a_surface_that_cannot_match_is_named(tmp_path, entry):
    plan = Plan(tmp_path / "shop", surfaces=SURFACES | {"api": [entry]})
    plan.start("T-api")
    plan.launch("d1")
    assert "surface-unusable" in warnings(plan.root) and errors(plan.root) == []
