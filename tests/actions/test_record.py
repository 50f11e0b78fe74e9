"""Each accepted update gets one landing, whatever goes wrong on the way."""

import json
import os
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from audits import CHAIN, CLAIMED, INVALID, MISSING
from harness import BIN, Git, script
from teams import MAIN, POLICY, UNACCOUNTED

slow = pytest.mark.slow
PENDING = "delegation-audit.pending"


def pairs(audit):
    return [(landing["old"], landing["new"]) for landing in audit.landings()]


def without_post_receive(audit):
    (audit.server.path / "hooks/post-receive").unlink()


@pytest.fixture
def host(audit):
    """The server runs no hook."""
    audit.server.cli("uninstall", "--server")
    return audit


def test_a_hook_that_was_there_still_runs_and_cannot_stop_the_recording(audit):
    audit.server.cli("uninstall", "--server")
    script(audit.server.path / "hooks/post-receive", "cat >../seen; exit 1")
    assert "which then runs" in audit.server.cli("install", "--server").out
    start, tip = audit.tip(), audit.by_hand()
    assert (audit.team.folder / "seen").read_text() == f"{start} {tip} refs/heads/main\n"
    assert pairs(audit) == [(start, tip)] and not os.listdir(audit.server.path / PENDING)


@slow
def test_a_server_with_only_the_old_hook_is_told_and_loses_nothing(audit, team, shop):
    assert "landings are not recorded" not in audit.server.cli("doctor", expect=None).out
    without_post_receive(audit)
    assert "landings are not recorded" in audit.server.cli("doctor", expect=1).out
    assert "landings are not recorded" not in shop.push("HEAD:refs/heads/open").out
    team.signed_commit("README.md")
    assert "landings are not recorded" in shop.push(MAIN).out
    tips = [audit.tip(), audit.squash(), audit.task()]
    assert audit.faults() == [(MISSING, tips[1]), (MISSING, tips[2])]
    audit.server.cli("install", "--server")
    assert "3 updates wait" in audit.server.cli("doctor", expect=1).out
    audit.server.cli("record")
    assert [new for _, new in pairs(audit)] == tips
    assert "nothing to record" in audit.server.cli("record").out
    assert audit.faults("--strict", expect=0) == []


@slow
def test_a_kill_at_any_step_loses_nothing(audit, killed_at_each_step):
    without_post_receive(audit)
    tips = [audit.tip(), audit.squash(), audit.task()]
    untouched = audit.team.folder / "untouched.git"
    shutil.copytree(audit.server.path, untouched, symlinks=True)
    for _ in killed_at_each_step(audit.server, "record"):
        audit.server.cli("record")
        assert pairs(audit) == list(pairwise(tips))
        assert audit.landings()[0]["squashed"] and not os.listdir(audit.server.path / PENDING)
        shutil.rmtree(audit.server.path)
        shutil.copytree(untouched, audit.server.path, symlinks=True)


@slow
def test_a_full_disk_refuses_a_push_or_delays_its_landing(audit, team, shop):
    def with_no_room(hook, stdin=""):
        def no_file_grows():
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

        command = [BIN / "delegation-audit-hook", hook]
        how = {"input": stdin, "capture_output": True, "text": True, "preexec_fn": no_file_grows}
        return subprocess.run(command, cwd=audit.server.path, check=False, **how)

    start = audit.tip()
    shop.commit(verify=False)
    shop.push("HEAD:refs/heads/open")
    refused = with_no_room("pre-receive", f"{start} {shop.text('rev-parse', 'HEAD')} refs/heads/main\n")
    assert refused.returncode == 2 and "could not be noted" in refused.stderr, refused.stderr

    without_post_receive(audit)
    tip = audit.squash()
    failed = with_no_room("post-receive")
    assert failed.returncode == 2 and "not recorded yet" in failed.stderr and pairs(audit) == []
    audit.server.cli("install", "--server")
    last = audit.by_hand()
    assert pairs(audit) == [(start, tip), (tip, last)]


@slow
def test_four_racing_pushes_each_get_one_landing(audit, team):
    start = audit.tip()
    signing = "-c", "gpg.format=ssh", "-c", f"user.signingKey={team.folder / 'dev'}", "-c", "commit.gpgSign=true"

    def push_three(clone):
        for number in range(3):
            clone.write(f"{clone.path.name}/{number}.txt")
            clone("add", "-A")
            clone(*signing, "commit", "-q", "-m", "By hand")
            while clone.push(MAIN, expect=None).returncode:
                clone(*signing, "pull", "-q", "--rebase")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(push_three, [audit.clone() for _ in range(4)]))
    tips = [start, *audit.server.text("rev-list", "--reverse", f"{start}..main").split()]
    assert len(tips) == 13 and pairs(audit) == list(pairwise(tips))
    assert audit.verify("--strict")["counts"] == {"updates": 12, "landings": 12, "verified": 12}


@slow
def test_a_push_that_git_turns_down_gets_no_landing(audit, team, shop):
    start = audit.tip()
    script(update := audit.server.path / "hooks/update", "exit 1")
    team.signed_commit("README.md")
    shop.push(MAIN, expect=1)
    update.unlink()
    tip = audit.by_hand()
    assert pairs(audit) == [(start, tip)] and not os.listdir(audit.server.path / PENDING)


@slow
@pytest.mark.parametrize("signed", [True, False])
def test_a_job_after_the_merge_records_on_a_host(host, team, shop, signed):
    if not signed:
        shop.write(POLICY, (shop.path / POLICY).read_text().replace(f'"ci@example.com {team.public_key("ci")}"', ""))
        team.signed_commit()
        shop.push(MAIN)
    start = host.tip()
    team.work()
    shop.push(MAIN)
    job, statement = host.clone(), team.folder / "after.json"
    span = f"{start}..{host.tip()}"
    assert f"error[{MISSING}]" in job.cli("record", span, expect=1).out
    job.cli("witness", "run", "--base", start, "--ref", "main", "--output", statement)
    if signed:
        job("config", "delegationAudit.witnessKey", team.folder / "ci")
        job.cli("witness", "sign", statement, "--rev", "HEAD")
    options = () if signed else ("--witnessed", statement)
    assert "recorded" in job.cli("record", span, "--ref", "main", *options).out
    assert "nothing to record" in job.cli("record", span, *options).out
    assert host.faults(days=90, expect=0) == ([] if signed else [(CLAIMED, host.tip())])


def test_the_push_that_first_protects_a_branch_has_nothing_to_record(host):
    assert "nothing to record" in host.clone().cli("record", "HEAD^..HEAD").out


@slow
def test_jobs_that_record_at_once_and_out_of_order_lose_nothing(host):
    tips = [host.tip(), *(host.by_hand() for _ in range(4))]
    spans = [f"{old}..{new}" for old, new in pairwise(tips)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda clone, span: clone.cli("record", span), [host.clone() for _ in spans], spans[::-1]))
    assert sorted(f"{old}..{new}" for old, new in pairs(host)) == sorted(spans)
    assert host.verify("--strict")["counts"]["landings"] == 4


@slow
def test_record_finds_the_updates_of_a_history_that_has_no_landings(host, team, shop, plan):
    start = host.tip()
    team.afresh("branch")
    shop.commit("bot/one.txt", verify=False)
    changed = host.signed_change("bot/two.txt")
    signed = host.by_hand()
    shop("checkout", "-q", "-B", "task", start)
    team.work()
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    team.land()
    tips = [start, changed, signed, host.tip()]
    host.clone().cli("record")
    assert pairs(host) == list(pairwise(tips))
    assert host.faults("--strict", days=90, expect=0) == []


@slow
def test_a_server_takes_only_the_landings_that_it_would_record(audit, team, shop):
    audit.by_hand()
    shop.cli("fetch")
    (first,) = audit.landings()
    shop.refused("history-rewritten", f":{CHAIN}")
    shop.commit("deploy/run.sh", verify=False)
    forged = first | {"old": first["new"], "start": first["new"], "new": shop.text("rev-parse", "HEAD")}
    for landing in (forged | {"verdict": "late"}, first | {"verdict": "late"}):
        audit.write_chain([landing], shop, onto=first["id"])
        shop.refused(INVALID, CHAIN)
    audit.write_chain([forged], shop)
    shop.refused("history-rewritten", f"+{CHAIN}")

    team.afresh()
    without_post_receive(audit)
    tip = audit.task()
    audit.clone().cli("record")
    audit.server.cli("record")
    assert pairs(audit) == [(first["old"], first["new"]), (first["new"], tip)]
    assert audit.faults("--strict", expect=0) == []


@slow
@pytest.mark.parametrize("kept_in", ["notes", "tips"])
def test_a_commit_that_was_never_a_tip_is_known_without_a_chain(audit, team, shop, kept_in):
    without_post_receive(audit)
    start = audit.tip()
    shop.commit("deploy/run.sh", verify=False)
    passed_over = shop.text("rev-parse", "HEAD")
    shop("reset", "-q", "--hard", team.merge_leaving_aside(start, passed_over))
    shop.push(MAIN)
    if kept_in == "tips":
        shutil.rmtree(audit.server.path / PENDING)
        rows = f"\nversion 1\n{passed_over} {start}\n{start} {start}\n{audit.tip()} {audit.tip()}\n"
        (audit.server.path / "delegation-audit.tips").write_text(rows)
        audit.server.cli("install", "--server")
        audit.by_hand()
    assert "deploy/run.sh" in shop.refused(UNACCOUNTED, f"{passed_over}:refs/heads/release/1")
    shop.push(f"{start}:refs/heads/release/1")


@slow
def test_a_waived_rewind_is_recorded_and_is_an_error_only_the_server_excused(audit, shop):
    start, tip = audit.tip(), audit.by_hand()
    fingerprint = shop.refused(UNACCOUNTED, f"+{start}:main").partition("fingerprint: ")[2][:16]
    audit.server.cli("waive", fingerprint, "--reason", "A leak")
    shop.push(f"+{start}:main")
    assert pairs(audit) == [(start, tip), (tip, start)]
    assert audit.faults() == [(UNACCOUNTED, start)]


def test_each_layout_gets_both_hooks(tmp_path):
    bare = Git.init(tmp_path / "bare.git", "--bare", hooks=False)
    (bare.path / "custom_hooks").mkdir()
    bare.cli("install", "--server")
    assert os.access(bare.path / "custom_hooks/post-receive.d/delegation-audit", os.X_OK)
    bare.cli("uninstall", "--server")
    assert not list((bare.path / "custom_hooks").glob("*/*"))


def test_a_note_of_a_later_release_is_kept(audit):
    (audit.server.path / PENDING).mkdir()
    (note := audit.server.path / PENDING / "1.json").write_text(json.dumps({"version": 2}))
    assert "later release" in audit.server.cli("record", expect=2).out and note.exists()
