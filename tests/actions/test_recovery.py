"""repair, restore and forget, reached by following hints; and what a kill or a full disk does to each command."""

import json
import shutil

import pytest

from delegation_audit.journal.rules.catalog import RULES
from harness import BIN, Git, errors, run, ssh_key
from hints import LAUNDERS, everything_in, follow, hints_in, kept_by
from plans import Plan, write

pytestmark = pytest.mark.slow


@pytest.fixture(params=["ignored", "tracked"])
def kept(request):
    return request.getfixturevalue(request.param)


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_small_files(repo, *arguments, expect=2):
    return run("sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *arguments, cwd=repo.path, expect=expect).out


def test_no_rules_hint_names_a_way_to_accept_a_fault():
    assert [rule.name for rule in RULES.values() if LAUNDERS.search(rule.hint())] == []
    assert LAUNDERS.search(RULES["surface-overlap"].exception) and LAUNDERS.search(RULES["seal-missing"].exception)


def test_a_failure_edited_into_a_success_is_put_back(shop, kept):
    kept.start("T-web")
    kept.launch("d2", "T-web")
    kept.end("d2", "failed")
    shop.commit()
    honest = kept.lines()
    kept.edit(8, state="completed")
    had = kept_by(shop)
    follow(shop, hints_in(shop.blocked("history-rewritten"))[0])
    shop.commit()
    assert kept.lines() == honest and had <= kept_by(shop)


def test_sound_events_stay_and_the_rest_are_listed(shop, kept):
    kept.observe("Before")
    sound = kept.lines()
    (kept.dir / kept.gate(code=1)["evidence_path"]).unlink()
    kept.observe("After")
    said = follow(shop, hints_in(shop.blocked("evidence-forged"))[0])
    assert kept.lines() == sound and "After" in said and "gate_run" in said and "Before" not in said
    shop.commit()
    assert "nothing was changed" in shop.cli("repair", kept.name).out


def test_a_forgery_that_is_only_in_the_index(shop, tracked):
    honest = tracked.lines()
    tracked.forge()
    shop("add", "-A")
    tracked.set_lines(honest)
    follow(shop, hints_in(shop("commit", "-m", "Work", expect=1).out)[0])
    shop("commit", "--allow-empty", "-m", "Work")
    assert shop.rules("--rev", "HEAD") == []


def test_a_hint_works_from_any_folder_and_for_a_plan_that_was_added_by_force(shop):
    plan = Plan(shop.path / "my app").worked()
    shop.ignore_plans()("add", "-f", plan.dir)
    shop.commit("src/a.py")
    plan.forge()
    follow(Git(shop.path / "src"), hints_in(shop.blocked("already-terminal"))[0])
    shop("commit", "--allow-empty", "-m", "Work")
    assert len(plan.lines()) == 5


def test_a_forgery_that_was_committed_past_the_hook(shop, server, tracked):
    tracked.forge()
    shop.commit("src/a.py", verify=False)
    follow(shop, hints_in(shop.refused("already-terminal"))[0])
    shop("commit", "-m", "Work")
    shop("push")
    assert len(tracked.lines()) == 5 and server.text("show", "main:src/a.py") == "more"


@pytest.mark.usefixtures("addons")
def test_a_launch_typed_past_the_seal_is_set_aside(shop, plan, tmp_path):
    shop.ignore_plans().policy(f'[seals]\nallowed_signers = ["lead@example.com {ssh_key(tmp_path / "key")}"]\n')
    shop("config", "delegationAudit.signingKey", tmp_path / "key")
    plan.start("T-api", "T-web")
    launch = "--task", "T-api", "--worktree", "../shop-d1", "--prompt", write(tmp_path / "brief.md", "Work.")
    shop.cli("delegate", "launch", "--plan", plan.dir, *launch)
    plan.observe()
    sound = plan.lines()
    plan.launch("d2", "T-web")
    follow(shop, hints_in(shop.blocked("seal-missing"))[0])
    shop.commit()
    assert plan.lines() == sound


def test_two_branches_that_appended_end_at_a_person(shop, tracked):
    for branch in ("side", "ours"):
        shop("switch", "-c", branch, "main")
        tracked.observe(f"On {branch}")
        shop.commit()
    ours = tracked.lines()
    shop("merge", "side", expect=1)
    (hint, *_) = hints_in(shop.blocked("corrupt-line"))
    assert "On side" in follow(shop, hint) and tracked.lines() == ours
    assert "ask a person" in hint
    said = shop.blocked("history-rewritten")
    assert "ask a person" in hints_in(said)[0]


def test_a_forgery_in_the_first_commit_of_all(tmp_path):
    shop, server = Git.init(tmp_path / "shop"), Git.init(tmp_path / "server.git", "--bare")
    shop("remote", "add", "origin", server.path)
    Plan(shop.path).worked().forge()
    shop.commit(verify=False)
    (hint,) = hints_in(shop.refused("already-terminal"))
    assert follow(shop, hint) == "" and "ask a person" in hint


def test_repair_leaves_a_committed_fault_to_a_person(shop, tracked):
    tracked.forge()
    shop.commit(verify=False)
    before = files_of(tracked.dir)
    (found,) = (one for one in shop.report()["findings"] if one["severity"] == "error")
    assert "ask a person" in found["hint"] and follow(shop, found["hint"]) == ""
    shop.cli("repair", tracked.name, expect=None)
    assert files_of(tracked.dir) == before


def test_repair_waits_for_dwps_writer(shop, ignored):
    ignored.forge()
    owner = {"identity": "dwp-ledger/7.0", "pid": 1, "host": "elsewhere", "epoch_ts": ignored.journal.stat().st_mtime}
    ignored.put(".ledger.lock/owner.json", json.dumps(owner))
    assert "holds the lock" in shop.cli("repair", ignored.name, expect=2).out and len(ignored.lines()) == 6


def test_an_adoption_stays_on_view_until_the_plan_goes_back(shop, server, ignored, tmp_path):
    shop.cli("publish")
    honest = ignored.lines()
    ignored.edit(4, state="failed")
    shop.cli("checkpoint", "--adopt")
    ignored.observe()
    shop.commit()
    shop.cli("report", "-o", tmp_path / "page.html")
    views = [shop.cli(command, expect=None).out for command in ("check", "status", "doctor")]
    for view in [*views, (tmp_path / "page.html").read_text()]:
        assert "adopted: history-rewritten" in view and "by Test" in view
    had = kept_by(shop)
    follow(shop, hints_in(shop.cli("publish", expect=1).out)[0])
    assert ignored.lines() == honest and had <= kept_by(shop) and "adopted" not in shop.cli("check").out
    ignored.observe()
    assert "published refs/" in shop.cli("publish").out


def test_a_waiver_stays_on_view_and_runs_out(shop, server, tracked, tmp_path):
    tracked.forge()
    mark = shop.report()["findings"][0]["fingerprint"]
    assert "matches nothing" in shop.cli("waive", "0" * 16, "--reason", "Mistyped").out
    assert "run out" in shop.cli("waive", mark, "--reason", "Seen", "--until", "2001-01-01").out
    assert shop.rules() == ["already-terminal"]
    assert "--until takes a date" in shop.cli("waive", mark, "--reason", "Seen", "--until", "soon", expect=2).out
    assert "warning" not in shop.cli("waive", mark, "--reason", "Seen", "--until", "2999-01-01").out
    shop.cli("report", "-o", tmp_path / "page.html")
    for view in (shop.cli("check").out, shop.cli("status").out, (tmp_path / "page.html").read_text()):
        assert "waived: already-terminal" in view and "by Test" in view and "until 2999-01-01" in view
    shop.commit(verify=False)
    shop.refused("already-terminal")
    assert "warning" not in server.cli("waive", mark, "--reason", "Seen").out
    shop.push()
    (log,) = server.path.glob("delegation-audit*.log")
    assert [one["fingerprint"] for one in json.loads(log.read_text().splitlines()[-1])["waivers"]] == [mark]


def test_a_reason_must_be_utf_8(shop):
    assert "not UTF-8" in shop.cli("waive", "0" * 16, "--reason", "caf\udce9", expect=2).out
    assert not (shop.path / ".delegation-audit.toml").exists()
    shop.cli("waive", "0" * 16, "--reason", "café")
    assert "café" in (shop.path / ".delegation-audit.toml").read_text()


@pytest.mark.parametrize("on_disk", [True, False])
def test_forget_refuses_while_a_delegation_is_open_and_keeps_a_copy(shop, ignored, on_disk):
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    shop.cli("checkpoint")
    if not on_disk:
        shutil.rmtree(ignored.dir)
    follow(shop, shop.cli("forget", ignored.name, expect=5).out)
    tip, journal = shop.text("rev-parse", ignored.ref), set(ignored.journal.read_bytes().splitlines())
    shutil.rmtree(ignored.dir)
    shop.cli("forget", ignored.name)
    assert shop.text("for-each-ref", "refs/delegation-audit") == "" and journal <= kept_by(shop)
    assert "plan-removed" not in shop.commit().out
    assert tip in shop.text("ls-remote", next(shop.path.glob(".git/delegation-audit/set-aside/*/*.bundle")))


def _rolled_forgery(plan):
    plan.observe("Sound")
    plan.forge()
    plan.gate(code=1)
    plan.roll()
    plan.observe("Later")


def _rolled_edit(plan):
    plan.edit(2, note="all fine")
    plan.result("d1").write_text("edited")
    plan.gate(code=1)
    plan.roll()
    plan.observe("Later")


@pytest.mark.parametrize(
    ("command", "damage"), [("repair", _rolled_forgery), ("repair", _rolled_edit), ("restore", _rolled_edit)]
)
@pytest.mark.parametrize("events", ["files", "processes"])
def test_a_second_run_finishes_one_that_was_killed(
    shop, ignored, tmp_path, killed_at_each_step, command, damage, events
):
    def start_again():
        shutil.rmtree(shop.path)
        shutil.copytree(tmp_path / "damaged", shop.path)

    damage(ignored)
    shutil.copytree(shop.path, tmp_path / "damaged")
    had = kept_by(shop)
    shop.cli(command, ignored.name)
    mended = files_of(ignored.dir)
    start_again()
    for step in killed_at_each_step(shop, command, ignored.name, events=events):
        unreported = list(shop.path.glob(".git/delegation-audit/set-aside/*/.unreported"))
        unfinished = files_of(ignored.dir) != mended
        said = shop.cli(command, ignored.name).out
        assert files_of(ignored.dir) == mended and had <= kept_by(shop), step
        assert "Later" in said or not (unreported or unfinished), step
        start_again()
    assert errors(shop.path) == [] and "Later" not in shop.cli(command, ignored.name).out


@pytest.mark.parametrize(
    ("command", "damage"), [("repair", _rolled_forgery), ("repair", _rolled_edit), ("restore", _rolled_edit)]
)
def test_a_full_disk_leaves_the_plan_as_it_was(shop, ignored, command, damage):
    damage(ignored)
    before = files_of(ignored.dir)
    assert "too large" in with_small_files(shop, BIN / "delegation-audit", command, ignored.name)
    assert files_of(ignored.dir) == before
    shop.cli(command, ignored.name)
    assert errors(shop.path) == []


def test_forget_drops_the_ref_only_once_its_copy_is_whole(shop, ignored, killed_at_each_step):
    journal = set(ignored.journal.read_bytes().splitlines())
    with_small_files(shop, BIN / "delegation-audit", "forget", ignored.name)
    for _ in killed_at_each_step(shop, "forget", ignored.name, events="files"):
        shop("rev-parse", "--verify", ignored.ref)
    assert journal <= everything_in(shop.path / ".git/delegation-audit/set-aside")
    assert shop.text("for-each-ref", "refs/delegation-audit") == ""


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("page.html", ["report", "-o", "page.html"]), (".delegation-audit.toml", ["waive", "0" * 16, "--reason", "Seen"])],
)
def test_a_full_disk_leaves_the_file_that_a_command_replaces(shop, tracked, name, arguments):
    file = shop.write(name, "# Mine.\n" * 200)
    before = sorted(shop.path.iterdir())
    assert "too large" in with_small_files(shop, BIN / "delegation-audit", *arguments)
    assert file.read_text() == "# Mine.\n" * 200 and sorted(shop.path.iterdir()) == before
    shop.cli(*arguments)
    assert file.read_text() != "# Mine.\n" * 200


def test_a_full_disk_leaves_the_commit_message(shop, ignored, tmp_path):
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    two, message = shop.worktree("d2"), write(tmp_path / "message", "Work\n\n" + "Why.\n" * 400)
    assert "too large" in with_small_files(two, BIN / "delegation-audit-hook", "commit-msg", message)
    assert message.read_text() == "Work\n\n" + "Why.\n" * 400
    run(BIN / "delegation-audit-hook", "commit-msg", message, cwd=two.path)
    assert message.read_text().endswith(f"Why.\n\nDelegation: {ignored.name}/d2\n")
