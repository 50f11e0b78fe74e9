"""An agent whose sandbox lets it write the working tree, and not git's directory."""

import shutil

import pytest

from calls import allowed
from harness import BIN, run

MOUNTED = 'mount --bind .git .git && mount -o remount,bind,ro .git && exec "$@"'
SANDBOX = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", MOUNTED, "sh"]


@pytest.fixture
def sandboxed(shop):
    if not shutil.which("unshare") or run(*SANDBOX, "true", cwd=shop.path, expect=None).returncode:
        pytest.skip("this user cannot make a mount namespace")
    return lambda *arguments, **options: run(*SANDBOX, BIN / "delegation-audit", *arguments, cwd=shop.path, **options)


def set_aside(repo):
    return b"".join(file.read_bytes() for file in repo.path.glob(".dwp/set-aside/*/files/.dwp/plans/*/journal.ndjson"))


@pytest.mark.parametrize("kind", ["ignored", "tracked"])
def test_repair_sets_aside_in_the_working_tree_where_neither_git_nor_a_check_sees_it(request, shop, sandboxed, kind):
    plan = request.getfixturevalue(kind)
    honest = plan.journal.read_bytes()
    plan.forge()
    forged = plan.journal.read_bytes()
    assert f"set aside in {shop.path}/.dwp/set-aside/" in sandboxed("repair", plan.name).out
    assert (plan.journal.read_bytes(), set_aside(shop)) == (honest, forged)
    assert shop.text("status", "--porcelain") == "" and shop.report()["findings"] == []
    assert shop.rules(".dwp") == shop.rules(".") == []
    allowed(shop, "stop")


def test_the_guard_stores_the_checkpoint_that_a_repair_could_not(shop, ignored, sandboxed):
    ignored.observe()
    ignored.forge()
    assert "read-only here" in sandboxed("repair", ignored.name).out
    assert "at seq 5" in shop.text("log", "-1", ignored.ref)
    allowed(shop, "after")
    assert "at seq 6" in shop.text("log", "-1", ignored.ref)


def test_restore_brings_a_plan_back(shop, ignored, sandboxed):
    honest = ignored.journal.read_bytes()
    shutil.rmtree(ignored.dir)
    sandboxed("restore", ignored.name)
    ignored.forge()
    sandboxed("restore", ignored.name)
    assert ignored.journal.read_bytes() == honest and len(set_aside(shop)) > len(honest)


def test_the_writer_records_and_the_next_commit_stores_the_checkpoint(shop, ignored, sandboxed):
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    said = sandboxed("delegate", "cancel", "--plan", ignored.name, "--task", "T-web", "--id", "d2").stderr
    assert "read-only here" in said and ignored.events()[-1]["state"] == "cancelled"
    assert "read-only here" in sandboxed("checkpoint", expect=2).out
    shop.commit()
    assert f"at seq {len(ignored.lines())}" in shop.text("log", "-1", ignored.ref)


def test_with_a_writable_git_directory_nothing_is_set_aside_in_the_working_tree(shop, ignored):
    ignored.forge()
    assert "read-only" not in shop.cli("repair", ignored.name).out
    assert not (shop.path / ".dwp/set-aside").exists()
