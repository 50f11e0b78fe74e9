"""The cache of replays. Whatever happens to it, only the time changes."""

import json
import os
import shutil
import stat
import subprocess
import sys

import pytest

from delegation_audit.journal.engine import replay
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.layout import SCRATCH
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.disk import Disk
from delegation_audit.store.plans import cache as caching
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.cache import Cache
from harness import Git, ssh_key
from plans import Plan, write

KILLED_HOOK = """
import os, sys
from delegation_audit.hooks.main import main

left = int(sys.argv.pop(1))

def count(event, arguments):
    global left
    if event in ("open", "os.mkdir", "os.chmod", "os.rename", "os.remove", "os.scandir"):
        left -= "delegation-audit/cache" in str(arguments[0])
        if not left:
            os.kill(os.getpid(), 9)

sys.addaudithook(count)
main()
"""


def folder_of(repo):
    return repo.path / ("" if repo.path.suffix == ".git" else ".git") / "delegation-audit/cache"


def replays_in(repo):
    return sorted(folder_of(repo).glob("*.*.*.*"))


@pytest.fixture
def replayed(shop, monkeypatch):
    """Replays a plan on disk through the clone's cache. Returns its rules, and whether it began from nothing."""
    begun, begin = [], replay.begin
    monkeypatch.setattr(replay, "begin", lambda *given: begun.append(given) or begin(*given))

    def through_cache(plan, **policy):
        begun.clear()
        with Cache(str(shop.path / ".git")) as cache:
            state = (
                Auditor(Policy(**policy), cache).replay(Place(Disk(str(plan.root)), f".dwp/plans/{plan.name}")).state
            )
        return [found.rule for found in state.findings.values()], bool(begun)

    return through_cache


def _replaced_by(make):
    return lambda file: (file.unlink(), make(file))


DAMAGE = {
    "missing": lambda file: shutil.rmtree(file.parent),
    "empty": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-100]),
    "corrupt": lambda file: file.write_bytes(file.read_bytes().replace(b"already-terminal", b"clock-regression")),
    "a folder": _replaced_by(os.mkdir),
    "a pipe": _replaced_by(os.mkfifo),
    "a link": _replaced_by(lambda file: file.symlink_to(file.name)),
    "a file for its folder": lambda file: (shutil.rmtree(file.parent), file.parent.write_text("")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_a_miss(shop, plan, replayed, damage):
    plan.worked().forge()
    assert [replayed(plan), replayed(plan)] == [(["already-terminal"], True), (["already-terminal"], False)]
    DAMAGE[damage](*replays_in(shop))
    assert replayed(plan) == (["already-terminal"], True)


def test_an_entry_serves_only_the_bytes_the_terms_and_the_code_that_made_it(shop, plan, replayed, monkeypatch):
    assert replayed(plan.worked()) == ([], True)
    plan.observe()
    assert replayed(plan) == ([], False)
    assert replayed(plan, addons={}) == (["launch-transport"], True)
    plan.edit(4, task="T-web")
    assert replayed(plan) == (["terminal-mismatch"], True)
    monkeypatch.setattr(caching, "_code_digest", lambda: "another version")
    assert replayed(plan) == (["terminal-mismatch"], True)


def test_a_cache_that_cannot_be_written_is_still_read(shop, tracked):
    """Root ignores modes, so there a limit of no bytes a file stands in for them."""
    before = {file: file.read_bytes() for file in folder_of(shop).iterdir()}
    folder_of(shop).chmod(0o555)
    for change, code in ((tracked.observe, 0), (tracked.forge, 1)):
        change()
        shop("add", "-A")
        hook = ["sh", "-c", "ulimit -f 0; exec delegation-audit-hook pre-commit"]
        done = subprocess.run(hook, cwd=shop.path, capture_output=True, text=True)
        assert (done.returncode, done.stderr, "already-terminal" in done.stdout) == (code, "", bool(code))
    assert {file: file.read_bytes() for file in folder_of(shop).iterdir()} == before != {}


@pytest.mark.parametrize(("bound", "most"), [("MOST_ENTRIES", 3), ("MOST_BYTES", 9000)])
def test_it_is_bounded_and_never_evicts_what_was_set_aside(shop, replayed, monkeypatch, bound, most):
    only_copy = write(folder_of(shop).with_name("set-aside") / "plan/journal.ndjson", "mine\n" * 9000)
    os.utime(only_copy, (0, 0))
    os.utime(half_written := write(folder_of(shop) / ".writing-0", "x" * 8000), (0, 0))
    monkeypatch.setattr(caching, bound, most)
    for number in range(8):
        assert replayed(plan := Plan(shop.path, f"PLAN_{number:03d}_gift_cards").worked()) == ([], True)
    sizes = [file.stat().st_size for file in folder_of(shop).iterdir()]
    assert (len(sizes) if bound == "MOST_ENTRIES" else sum(sizes)) <= most
    assert replayed(plan) == ([], False)
    assert only_copy.read_text() == "mine\n" * 9000 and not half_written.exists()


def test_a_plan_that_grows_keeps_few_entries(shop, plan, replayed):
    for _ in range(12):
        plan.observe()
        replayed(plan)
    assert 1 <= len(replays_in(shop)) <= 4


@pytest.mark.slow
def test_a_hook_that_is_killed_at_any_step_leaves_the_next_verdict_right(shop, tracked):
    for step in range(1, 50):
        shutil.rmtree(folder_of(shop), ignore_errors=True)
        shop("reset", "-q", "--hard")
        tracked.forge()
        shop("add", "-A")
        killed = subprocess.run([sys.executable, "-c", KILLED_HOOK, str(step), "pre-commit"], cwd=shop.path)
        shop.blocked("already-terminal")
        if killed.returncode != -9:
            break
    assert killed.returncode == 1 and step > 3


def test_pushes_at_once_each_get_their_own_verdict(shop, server, tracked):
    shop.push()
    for number in range(6):
        shop("checkout", "-q", "-b", f"b{number}", "main")
        tracked.forge() if number % 2 else tracked.observe(f"Look {number}.")
        shop.commit(verify=False)
    push = ["git", "push", "--no-verify", "origin"]
    pushes = [subprocess.Popen([*push, f"b{n}"], cwd=shop.path, stderr=subprocess.PIPE, text=True) for n in range(6)]
    answers = [("already-terminal" in one.communicate()[1], one.returncode) for one in pushes]
    assert answers == [(False, 0), (True, 1)] * 3
    assert replays_in(server) and not list(folder_of(server).glob(f"{SCRATCH}*"))


@pytest.mark.parametrize(("shared", "folders", "files"), [("0660", 0o770, 0o660), ("0600", 0o700, 0o600)])
def test_its_modes_are_those_of_a_shared_repository(tmp_path, shop, tracked, shared, folders, files):
    server = Git.init(tmp_path / "server.git", "--bare", f"--shared={shared}")
    shop("remote", "add", "origin", server.path)
    shop.push()
    modes = [stat.S_IMODE(path.stat().st_mode) & 0o777 for path in (folder_of(server).parent, folder_of(server))]
    assert modes == [folders, folders]
    assert {stat.S_IMODE(file.stat().st_mode) for file in replays_in(server)} == {files}


def falsify(shop, change):
    """Does what an agent in a clone could: stores each replay again, changed."""
    for file in replays_in(shop):
        with Cache(str(shop.path / ".git")) as cache:
            (cursor,) = (one for one in cache.cursors(file.name.partition(".")[0]) if one.name == file.name)
            change((stored := cache.get(cursor)).state)
            cache.put(cursor, stored)


def test_check_neither_reads_nor_writes_it(shop, tracked, replayed):
    def checks():
        return [shop.rules(*source) for source in ([], ["--staged"], ["--rev", "HEAD"], ["--range", "HEAD~..HEAD"])]

    tracked.end("d1", task="T-web", delegation_id="d2")
    shop.commit(verify=False)
    replayed(tracked)
    falsify(shop, lambda state: setattr(state, "findings", type(state)().findings))
    falsify(shop, lambda state: setattr(state.intake, "seq", 99))
    assert replayed(tracked) == ([], False)
    assert checks() == [["terminal-without-launch"]] * 4
    shutil.rmtree(folder_of(shop))
    assert checks() == [["terminal-without-launch"]] * 4
    assert not folder_of(shop).exists()


@pytest.mark.usefixtures("addons")
def test_the_writer_signs_nothing_on_its_word(tmp_path, shop, plan):
    shop.commit()
    falsify(shop, lambda state: state.tasks.starts.update({"T-api": [1]}))
    given = json.dumps({"via": "agentkit", "prompt_digest": "sha256:" + "a" * 64, "worktree": "../shop-d1"})
    launch = "delegate", "launch", "--plan", plan.dir, "--task", "T-api", "--json", given
    shop.cli(*launch)  # with nothing to sign, it takes the cache's word
    shop("reset", "-q", "--hard")
    ssh_key(tmp_path / "key")
    shop("config", "delegationAudit.signingKey", tmp_path / "key")
    assert "has not started" in shop.cli(*launch, expect=5).out
