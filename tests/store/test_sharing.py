"""One ignored plan in several clones, and delegates' commits on their way to a server."""

import copy
import json
import shutil

import pytest

from harness import Git
from hints import follow, hints_in, kept_by
from plans import Plan, write

pytestmark = pytest.mark.slow

BRANCH = "dwp/PLAN_001_gift_cards/d2"


def in_clone(plan, clone):
    other = copy.copy(plan)
    other.root, other.dir = clone.path, clone.path / plan.dir.relative_to(plan.root)
    other.journal, other._known = other.dir / "journal.ndjson", None
    return other


def second_clone(server, plan, path):
    clone = server.clone(path)
    clone.cli("restore", plan.name, "--from", "origin")
    return clone, in_clone(plan, clone)


def standing(repo):
    return json.loads(repo.cli("status", "--format", "json").stdout)["plans"][0]["sync"]


@pytest.fixture
def launched(shop, server, ignored):
    """The server has the code and the record, in which d2 is open for T-web."""
    shop.push()
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    shop.cli("publish")
    return ignored


def widen(contract):
    contract["tasks"][1]["touched_surface"].append("lib/")


def test_each_standing_is_shown_with_its_way_on(shop, server, ignored, tmp_path):
    shop.push()
    assert standing(shop) == "unpublished"
    shop.cli("publish")
    assert standing(shop) == "published"
    other, theirs = second_clone(server, ignored, tmp_path / "other")
    theirs.observe()
    assert standing(other) == "ahead"
    follow(other, other.cli("status").out)
    shop.cli("fetch")
    assert standing(shop) == "behind"
    follow(shop, shop.cli("doctor", expect=1).out)
    assert standing(shop) == "published" and ignored.lines() == theirs.lines()


def test_a_diverged_plan_blocks_nothing_else_and_its_events_are_listed(shop, server, ignored, tmp_path):
    shop.push()
    shop.cli("publish")
    other, theirs = second_clone(server, ignored, tmp_path / "other")
    theirs.observe("Theirs")
    other.cli("publish")
    ignored.observe("Ours")
    second = Plan(shop.path, "PLAN_002_store_credit")
    shop("config", "delegationAudit.autoPublish", "true")
    shop.commit("src/a.py")
    assert "has diverged" in shop("push").out
    server("rev-parse", "--verify", second.ref)
    assert standing(shop) == "diverged" and "has diverged" in shop.cli("doctor", expect=1).out
    had = kept_by(shop)
    assert "Ours" in follow(shop, shop.cli("publish", expect=1).out)
    assert ignored.lines() == theirs.lines() and had <= kept_by(shop)
    in_clone(ignored, shop).observe("Ours")
    assert "published refs/" in shop.cli("publish").out


def test_doctor_names_a_delegation_only_once_worktree_and_branch_are_gone(shop, launched):
    shop("worktree", "remove", shop.worktree("d2").path)
    assert "both gone" not in shop.cli("doctor").out
    shop("branch", "-D", BRANCH)
    follow(shop, shop.cli("doctor", expect=1).out)
    assert launched.events()[-1]["state"] == "cancelled" and "both gone" not in shop.cli("doctor").out


def test_a_second_clone_knows_the_first_ones_live_delegate(shop, server, launched, tmp_path):
    two = shop.worktree("d2")
    other, _ = second_clone(server, launched, tmp_path / "other")
    assert other.rules() == []
    shop("worktree", "remove", two.path)
    write(two.path / "plain.txt", "no worktree")
    assert other.rules() == ["worktree-not-dedicated"]


def test_auto_publish_from_a_delegates_worktree(shop, server, launched):
    two = shop.worktree("d2")
    launched.amend(widen)
    shop("config", "delegationAudit.autoPublish", "true")
    two.commit("lib/new.py")
    two("push", "origin", "HEAD")
    assert server.report("--rev", launched.ref)["checked"]["events"] == len(launched.lines())


@pytest.mark.parametrize("publisher", ["parent", "delegate"])
def test_a_record_that_lags_is_published_and_a_stray_commit_still_fails(shop, server, launched, publisher):
    two = shop.worktree("d2")
    launched.amend(widen)
    two.commit("lib/new.py")
    (hint,) = hints_in(two("push", "origin", "HEAD", expect=1).out)
    assert hints_in(two.refused("delegate-out-of-scope")) == [hint] and "amend" not in hint
    follow(shop if publisher == "parent" else two, hint)
    two("push", "origin", "HEAD")
    two.commit("README.md", verify=False)
    two.refused("delegate-out-of-scope")


@pytest.mark.parametrize("command", ["publish", "checkpoint", "repair"])
def test_a_delegate_cannot_publish_its_own_commits_as_the_parents(server, launched, tmp_path, command):
    remote, _ = second_clone(server, launched, tmp_path / "elsewhere/remote")
    remote("switch", "-c", BRANCH)
    remote("add", remote.write("README.md"))
    remote("-c", "core.hooksPath=/dev/null", "commit", "-m", "No trailer")
    in_clone(launched, remote).observe()
    if command == "repair":
        in_clone(launched, remote).forge()
    remote.cli(command, *[launched.name] * (command == "repair"))
    follow(remote, hints_in(remote.refused("delegate-out-of-scope"))[0])
    remote.refused("delegate-out-of-scope")


@pytest.mark.parametrize("how", ["--merge", "--apply", "--interactive"])
def test_a_rebased_commit_keeps_whose_it_was(shop, server, launched, tmp_path, how):
    shop.commit("docs/parent.md")
    two = shop.worktree("d2")
    two.commit("src/web/app.js")
    colleague = server.clone(tmp_path / "colleague", hooks=False)
    colleague.commit("src/jobs/a.py")
    colleague.push()
    two("fetch", "origin")
    two("rebase", how, "origin/main", env={"GIT_EDITOR": "true"})
    assert [bool(two.text("log", "-1", "--format=%(trailers)", one)) for one in ("HEAD~", "HEAD")] == [False, True]
    two("push", "origin", "HEAD")


def test_a_fresh_branch_on_the_parents_unpushed_commit(shop, server, launched):
    shop.commit("docs/parent.md")
    two = shop.worktree("d2")
    (hint,) = hints_in(two("push", "origin", "HEAD", expect=1).out)
    two.refused("delegate-out-of-scope")
    follow(shop, hint)
    two("push", "origin", "HEAD")
    two("add", two.write("README.md"))
    two("-c", "core.hooksPath=/dev/null", "commit", "-m", "No trailer")
    follow(shop, hints_in(two.refused("delegate-out-of-scope"))[0])
    two.refused("delegate-out-of-scope")


def test_a_tracked_record_that_lags_and_the_parents_unpushed_commit(shop, server, tracked):
    tracked.start("T-web")
    tracked.launch("d2", "T-web")
    shop.commit()
    shop("push")
    shop.commit("docs/parent.md")
    two = shop.worktree("d2")
    assert "have the parent push it first" in two("push", "origin", "HEAD", expect=1).out
    shop("push")
    two("push", "origin", "HEAD")
    tracked.amend(widen)
    two.commit("lib/new.py")
    assert "push its tracked plan" in two("push", "origin", "HEAD", expect=1).out
    shop.commit()
    shop("push")
    two("push", "origin", "HEAD")


def test_the_parents_head_is_published_though_a_colleague_sent_the_same_events(shop, server, launched, tmp_path):
    other, theirs = second_clone(server, launched, tmp_path / "elsewhere/other")
    for plan in (launched, theirs):
        plan.observe()
    other.cli("publish")
    shop.commit("docs/parent.md")
    two = shop.worktree("d2")
    shop.cli("publish")
    two("push", "origin", "HEAD")
    assert "nothing was published" in other.cli("publish").out


def test_the_parents_fixup_of_a_delegates_commit(shop, server, launched):
    shop.worktree("d2").commit("src/web/app.js")
    launched.end("d2")
    shop("merge", "--ff-only", BRANCH)
    shop.write("src/web/app.js")
    shop("commit", "-a", "--amend", "--no-edit")
    shop.write("README.md")
    assert "a commit of its own" in shop("commit", "-a", "--amend", "--no-edit", expect=1).out
    shop("commit", "-a", "--fixup", "HEAD")
    shop("branch", "apart")
    shop("rebase", "-i", "--autosquash", "origin/main", env={"GIT_EDITOR": "true"})
    assert "a commit of its own" in shop("push", expect=1).out
    shop("push", "origin", "apart:main")


@pytest.mark.usefixtures("addons")
def test_a_commit_under_a_read_only_delegate_is_warned_of_and_its_result_is_kept(shop, ignored, tmp_path):
    ignored.start("T-docs")
    which = "--plan", ignored.dir, "--task", "T-docs", "--id", "r1"
    shop.cli("delegate", "launch", *which, "--read-only", "--prompt", write(tmp_path / "brief.md", "Read."))
    assert "warning[read-only-disturbed]" in shop.commit("src/a.py").out
    shop.cli("delegate", "collect", *which, "--result", write(tmp_path / "review.md", "Fine."), expect=5)
    end = ignored.events()[-2]
    assert end["state"] == "failed" and (ignored.dir / end["result_path"]).read_text() == "Fine."
    assert "read-only-disturbed" not in shop.commit("src/a.py").out


def with_extra(shop, plan, paths):
    """The plan's checkpoint with more files, some of which git's index would refuse."""

    def graft(tree, parts):
        rows = dict(reversed(line.split("\t")) for line in shop.text("ls-tree", tree).splitlines()) if tree else {}
        below = rows.get(parts[0], "").rpartition(" ")[2]
        rows[parts[0]] = f"040000 tree {graft(below, parts[1:])}" if parts[1:] else f"100644 blob {blob}"
        return shop.text("mktree", stdin="".join(f"{row}\t{name}\n" for name, row in rows.items()))

    blob, tree = shop.text("hash-object", "-w", "--stdin", stdin="marker\n"), plan.ref
    for path in paths:
        tree = graft(tree, path.split("/"))
    return shop.text("commit-tree", tree, "-p", plan.ref, "-m", "By hand")


@pytest.mark.parametrize("cited", [False, True])
def test_a_checkpoint_brings_nothing_but_its_plan(shop, server, ignored, tmp_path, cited):
    paths = ["marker.txt", ".git/marker", ".GIT/marker", f".dwp/plans/{ignored.name}/.git/marker"]
    shop.push()
    for path in paths * cited:
        ignored.observe(evidence_path=path)
    shop.cli("publish")
    handmade = f"{with_extra(shop, ignored, paths)}:{ignored.ref}"
    assert shop.refused("checkpoint-stray-path", handmade).count("error[") == len(paths) - cited
    server.cli("uninstall", "--server")
    shop.push(handmade)
    other = server.clone(tmp_path / "other", hooks=False)
    other.cli("fetch")
    for command in ("restore", "restore", "repair", "restore"):
        other.cli(command, ignored.name)
        in_clone(ignored, other).observe()
        other.cli("checkpoint")
    assert list(other.path.rglob("marker*")) == [] and "checkpoint-stray-path" in other.rules("--checkpoints")


def test_a_cited_file_outside_the_plan_comes_back_only_where_it_was_stored(shop, server, ignored, tmp_path):
    shop.push()
    notes = shop.write("notes/cache.txt", "cold\n")
    ignored.observe(evidence_path="notes/cache.txt")
    shop.cli("publish")
    shutil.rmtree(notes.parent)
    shop.cli("restore", ignored.name)
    assert notes.read_text() == "cold\n"
    other = Git(server.clone(tmp_path / "other").path)
    assert "not written" in other.cli("restore", ignored.name, "--from", "origin").out
    assert not (other.path / "notes").exists()
