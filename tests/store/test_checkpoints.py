"""Plans that git ignores: checkpoints, restore and publish."""

import json
import os
import shutil
import subprocess
import time

import pytest

from delegation_audit.actions.check.ignored import gone_from_disk
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.checkpoints.checkpoint_refs import list_checkpoints
from delegation_audit.store.checkpoints.keep import by_plan
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.git.repo import Repo
from harness import BIN, TOKEN, Git
from plans import Plan, write

pytestmark = pytest.mark.slow


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hold_lock(plan, **owner):
    own = {"identity": "dwp-ledger/7.0", "pid": os.getpid(), "host": os.uname().nodename, "epoch_ts": time.time()}
    plan.put(".ledger.lock/owner.json", json.dumps(own | owner))


def handmade(shop, plan, parent=True):
    """A checkpoint of the plan as it is on disk, past every check."""
    env = {"GIT_INDEX_FILE": shop.path / ".git/handmade"}
    shop("add", "-f", plan.dir, env=env)
    return shop.text("commit-tree", shop.text("write-tree", env=env), *["-p", plan.ref] * parent, "-m", "By hand")


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda plan: plan.forge(), "already-terminal"),
        (lambda plan: plan.edit(2, note="all fine"), "history-rewritten"),
        (lambda plan: plan.set_lines(plan.lines()[:-1]), "history-rewritten"),
        (lambda plan: plan.result("d1").write_text("other"), "result-digest"),
    ],
)
def test_a_fault_blocks_a_commit_and_a_push_of_source_alone(shop, server, ignored, change, rule):
    before = shop.text("rev-parse", ignored.ref)
    change(ignored)
    shop.blocked(rule, "src/a.py")
    assert f"error[{rule}]" in shop("push", expect=1).out
    assert shop.text("rev-parse", ignored.ref) == before
    shop.cli("restore", ignored.name)
    shop.commit()


def test_a_checkpoint_has_exact_bytes_and_touches_nothing_else(shop, plan, tmp_path):
    shop.ignore_plans().write(".gitattributes", "* text=auto\n")
    shop.commit()
    plan.start("T-api")
    plan.launch("d1")
    plan.end("d1", result=b"one\r\ntwo\r\n")
    plan.put('analysis_results/delegations/d1/a "b"\\ é\n.txt', "odd")
    plan.put("README.md", "Prose is not kept.")
    write(tmp_path / "home/.gitconfig", "[user]\nuseConfigOnly = true\n[commit]\ngpgSign = true\n")
    index, disk = (shop.path / ".git/index").read_bytes(), files_of(plan.dir)
    assert plan.ref in shop.cli("checkpoint").out
    assert ((shop.path / ".git/index").read_bytes(), files_of(plan.dir)) == (index, disk)
    result = f"{plan.ref}:{plan.result('d1').relative_to(shop.path)}"
    assert shop.text("rev-parse", result) == shop.text("hash-object", "--no-filters", plan.result("d1"))
    assert len(shop.text("ls-tree", "-r", plan.ref).splitlines()) == 5
    assert "Checkpoint-Format: 1" in shop.text("cat-file", "-p", plan.ref)
    assert "checkpointed" not in shop.cli("checkpoint").out
    assert len(shop.text("reflog", plan.ref).splitlines()) == 2
    assert shop.text("for-each-ref", "--format=%(refname)", "refs/delegation-audit") == plan.ref
    shop("fsck", "--strict")


def test_a_checkpoint_in_a_later_format_is_not_guessed_at(shop, ignored):
    later = shop.text("commit-tree", f"{ignored.ref}^{{tree}}", "-m", "Later\n\nCheckpoint-Format: 2")
    shop("update-ref", ignored.ref, later)
    assert "upgrade" in shop.cli(expect=2).out


def test_tracked_and_ignored_plans_in_several_roots_and_dwp_dir(shop, tracked, tmp_path, monkeypatch):
    shop.write(".gitignore", "services/**/.dwp/\nnode_modules/\n")
    deep = Plan(shop.path / "services/new one/pay", "PLAN_002_in_service").worked()
    outside = Plan(tmp_path / "store", "PLAN_003_far_away", dwp="plans-home").worked()
    Plan(shop.path / "node_modules/pkg", "PLAN_004_not_ours").worked().forge()
    monkeypatch.setenv("DWP_DIR", str(tmp_path / "store/plans-home"))
    assert "checked 3 plans" in shop.commit().out
    assert set(shop.text("for-each-ref", "--format=%(refname)", "refs/delegation-audit").split()) == {
        deep.ref,
        outside.ref,
    }
    for one in (deep, outside):
        one.set_lines(one.lines()[:-1])
        shop.blocked("history-rewritten")
        shutil.rmtree(one.dir)
        shop.cli("restore", one.name)
        assert len(one.lines()) == 5


def test_a_linked_dwp_folder_is_checked(shop, plan, tmp_path):
    shop.write(".gitignore", ".dwp\n")
    shutil.move(plan.worked().root / ".dwp", tmp_path / "kept")
    (plan.root / ".dwp").symlink_to(tmp_path / "kept")
    shop.commit()
    plan.edit(2, note="all fine")
    shop.blocked("history-rewritten")


def test_a_plan_that_becomes_tracked_must_extend_its_checkpoint(shop, ignored):
    ignored.edit(2, note="all fine")
    shop("add", "-f", ignored.dir)
    shop.blocked("history-rewritten")


def test_old_broken_plans_are_adopted_and_a_new_fault_still_blocks(shop, plan):
    plan.worked().forge()
    Plan(shop.path, "PLAN_002_no_contract").worked().put("contract.json", "{")
    assert "ask a person" in shop.ignore_plans().blocked("already-terminal")
    shop.cli("checkpoint", "--adopt")
    assert "already-terminal" in shop.text("cat-file", "-p", plan.ref)
    assert "2 older errors" in shop.commit().out
    plan.observe()
    shop.commit()
    plan.forge()
    shop.blocked("already-terminal")


def test_deleting_a_plan_blocks_nothing(shop, ignored):
    shutil.rmtree(ignored.dir)
    shop.commit("src/a.py")
    assert shop.rules(severity="warning", expect=0) == ["plan-removed"]


def test_a_plan_that_is_checkpointed_while_a_hook_runs_is_not_taken_for_gone(shop, ignored):
    repo = Repo(str(shop.path))
    shutil.rmtree(ignored.dir)
    listed = read_checkout(repo, Policy())
    Plan(shop.path, "PLAN_002_meanwhile").worked()
    shop.cli("checkpoint")
    local = by_plan(list_checkpoints(repo))
    assert local.keys() == {ignored.name, "PLAN_002_meanwhile"}
    assert [found.plan for found in gone_from_disk(WorktreeIndex(repo, Auditor(Policy())), listed, local)] == [
        ignored.name
    ]


@pytest.mark.parametrize("contract", [{}, {"title": "Other terms"}])
def test_starting_over_names_the_way_on(shop, ignored, contract):
    old = shop.text("rev-parse", ignored.ref)
    shutil.rmtree(ignored.dir)
    Plan(shop.path, **contract)
    said = shop.blocked("history-rewritten")
    assert "repair" in said and "explain history-rewritten" in said
    assert "checkpoint --adopt" in shop.cli("explain", "history-rewritten").out
    shop.cli("checkpoint", "--adopt")
    shop.commit()
    shop("merge-base", "--is-ancestor", old, ignored.ref)


def test_restore_after_git_clean(shop, ignored):
    ignored.roll()
    ignored.amend()
    shop.commit()
    before = files_of(ignored.dir)
    shop("clean", "-xfdq")
    assert "up to seq 7 (2026-03-02T09:00:00Z)" in shop.cli("restore", ignored.name).out
    assert files_of(ignored.dir) == before


def test_restore_after_the_writer_erased_a_journal_sets_the_rest_aside(shop, ignored):
    lines = ignored.lines()
    ignored.set_lines(lines[:1])
    ignored.event("journal_repair", byte_offset=400, cause="unreadable")
    ignored.put("evidence.jsonl", "{}\n")
    ignored.put("README.md", "Prose stays.")
    damaged = ignored.journal.read_bytes()
    shop.cli("restore", ignored.dir)
    assert ignored.lines() == lines and (ignored.dir / "README.md").exists()
    aside = files_of(shop.path / ".git/delegation-audit/set-aside")
    assert {path.name: data for path, data in aside.items()} == {"journal.ndjson": damaged, "evidence.jsonl": b"{}\n"}


def test_nothing_is_published_unless_asked(shop, server, ignored):
    shop("push")
    assert server.text("for-each-ref", "refs/delegation-audit") == ""
    shop("config", "delegationAudit.autoPublish", "true")
    ignored.observe()
    shop.commit()
    shop("push")
    assert server.text("rev-parse", ignored.ref, "main") == shop.text("rev-parse", ignored.ref, "main")


def test_two_people_publish_one_name_and_a_third_audits_both(shop, server, ignored, tmp_path):
    shop.push()
    shop.cli("publish")
    second = server.clone(tmp_path / "second")
    theirs = Plan(second.path, title="Other terms").worked()
    second.cli("publish")
    third = server.clone(tmp_path / "third")
    assert "fetched 2 checkpoints" in third.cli("fetch").out
    assert third.report("--checkpoints", expect=0)["checked"] == {"plans": 2, "skipped": 0, "events": 10, "digests": 4}
    assert (
        third.report("--rev", theirs.ref.replace("/plans/", "/remotes/origin/plans/"), expect=0)["checked"]["plans"]
        == 1
    )
    assert not (third.path / ".dwp/plans").exists()
    assert theirs.first_id[:12] in third.cli("restore", theirs.name, expect=2).out
    third.cli("restore", f"{theirs.name}/{theirs.first_id[:12]}")
    theirs.dir, theirs.journal = (third.path / path.relative_to(second.path) for path in (theirs.dir, theirs.journal))
    theirs.observe()
    third.cli("publish")
    assert server.text("rev-parse", theirs.ref) == third.text("rev-parse", theirs.ref)


def test_the_server_judges_checkpoints_for_itself(shop, server, ignored):
    shop.cli("publish")
    ignored.observe()
    shop.cli("publish")
    shop.refused("history-rewritten", f"+{ignored.ref}~:{ignored.ref}")
    shop.refused("history-rewritten", f":{ignored.ref}")
    shop.refused("wrong-plan", f"{ignored.ref}:{ignored.ref[:-12]}{'0' * 12}")
    shop.refused("wrong-plan", f"HEAD:{ignored.ref[:-12]}{'0' * 12}")
    ignored.forge()
    forged = handmade(shop, ignored)
    shop.refused("already-terminal", f"{forged}:{ignored.ref}")
    shop.cli("checkpoint", "--adopt")
    assert "already-terminal" in shop.cli("publish", expect=1).out
    assert shop.rules("--rev", ignored.ref) == ["already-terminal"]


def test_a_rewrite_on_a_host_without_hooks_shows_in_the_audit(shop, server, ignored, tmp_path):
    server.cli("uninstall", "--server")
    ignored.edit(2, note="all fine")
    shop.push(f"{handmade(shop, ignored)}:{ignored.ref}")
    third = server.clone(tmp_path / "third")
    third.cli("fetch")
    assert third.rules("--checkpoints") == ["history-rewritten"]
    shop.push(f"+{ignored.ref}:{ignored.ref}")
    assert "rewritten" in third.cli("fetch", expect=2).out


@pytest.mark.parametrize("where", ["journal", "cited file", "an earlier checkpoint"])
def test_publish_keeps_a_secret_at_home_until_it_is_waived(shop, server, ignored, where):
    ignored.put("notes.txt", "fine" if where == "journal" else f"one\nexport GH={TOKEN}\n")
    ignored.observe(f"I used\n{TOKEN}" if where == "journal" else "See the notes.", evidence_path="notes.txt")
    shop.commit()
    if where == "an earlier checkpoint":
        ignored.put("notes.txt", "tidied")
    said = shop.cli("publish", expect=1).out
    assert ("journal.ndjson:6" if where == "journal" else "notes.txt:2") + ": error[secret-in-record]" in said
    assert TOKEN not in said and server.text("for-each-ref", "refs/delegation-audit") == ""
    shop.cli("waive", said.partition("fingerprint: ")[2][:16], "--reason", "Revoked")
    assert "published refs/" in shop.cli("publish").out


def test_a_write_under_way_is_no_finding_while_the_lock_is_live(shop, ignored):
    lines = ignored.lines()
    ignored.observe()
    ignored.snapshot("T-api")
    ignored.set_lines(lines)
    ignored.append('{"actor":{"iden')
    hold_lock(ignored)
    assert "being written" in shop.commit("src/a.py").out
    assert shop.rules("--rev", ignored.ref) == []
    for stale in ({"epoch_ts": time.time() - 1000}, {"pid": 2**22 + 1}):
        hold_lock(ignored, **stale)
        assert shop.rules() == ["torn-tail"]
    hold_lock(ignored)
    ignored.set_lines(lines[:-1])
    shop.blocked("history-rewritten")


def test_commits_at_once_lose_nothing(shop, ignored):
    hooks = []
    for number in range(6):
        ignored.observe(f"Look {number}")
        hooks.append(subprocess.Popen([BIN / "delegation-audit-hook", "pre-commit"], cwd=shop.path))
    assert [hook.wait() for hook in hooks] == [0] * 6
    assert shop.report("--rev", ignored.ref, expect=0)["checked"]["events"] == 11


def test_a_kill_at_any_step_of_a_checkpoint_loses_nothing(shop, ignored, killed_at_each_step):
    first = shop.text("rev-parse", ignored.ref)
    ignored.observe()
    disk = files_of(ignored.dir)
    for _ in killed_at_each_step(shop, "checkpoint"):
        shop("merge-base", "--is-ancestor", first, ignored.ref)
        assert files_of(ignored.dir) == disk
    assert shop.report("--rev", ignored.ref, expect=0)["checked"]["events"] == 6


def test_a_kill_at_any_step_of_a_restore_loses_nothing(shop, ignored, killed_at_each_step):
    whole = files_of(ignored.dir)

    def damage():
        shutil.rmtree(shop.path / ".git/delegation-audit", ignore_errors=True)
        ignored.put("journal.ndjson", "damaged")
        ignored.put("state.json", "later")

    damage()
    for _ in killed_at_each_step(shop, "restore", ignored.name, events="files"):
        Git(shop.path).cli("restore", ignored.name)
        assert files_of(ignored.dir) == whole
        assert set(files_of(shop.path / ".git/delegation-audit").values()) >= {b"damaged", b"later"}
        damage()


def test_a_plan_that_is_known_to_be_unchanged_is_looked_at_again_once_anything_changes(shop, ignored):
    assert {shop.commit().out for _ in range(2)} == {"checked 1 plan, 5 events, 2 digests: no errors\n"}
    result, times = ignored.result("d1"), os.stat(ignored.result("d1"))
    result.write_bytes(b'{"cards": 4}\n')
    os.utime(result, ns=(times.st_atime_ns, times.st_mtime_ns))
    shop.blocked("result-digest")
    shop.cli("restore", ignored.name)
    shop.commit()
    shop.policy('[seals]\nallowed_signers = ["a b"]\n')
    assert "2 older errors" in shop.commit().out
