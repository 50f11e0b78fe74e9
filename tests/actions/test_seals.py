"""Seals, with real keys and ssh-keygen."""

import json
import shutil
import subprocess
import time

import pytest

from harness import run, ssh_key
from plans import Plan, write

pytestmark = pytest.mark.usefixtures("addons")


def signers(*lines):
    return f"[seals]\nallowed_signers = {json.dumps(lines)}\n"


def launch(plan, name, task="T-api"):
    given = json.dumps({"delegation_id": name, "via": "agentkit", "prompt_digest": "sha256:" + "a" * 64})
    return "delegate", "launch", "--plan", plan.dir, "--task", task, "--json", given, "--worktree", f"../shop-{name}"


@pytest.fixture
def key(shop, tmp_path):
    public = ssh_key(tmp_path / "key")
    shop("config", "delegationAudit.signingKey", tmp_path / "key")
    shop.policy(signers(f"lead@example.com {public}"))
    return public


@pytest.fixture
def sealed(shop, plan, key):
    plan.start("T-api", "T-web")
    shop.cli(*launch(plan, "d1"))
    plan.older_seal = (plan.dir / "journal.seal").read_bytes()
    shop.cli(*launch(plan, "d2"))
    return plan


def by_an_unlisted_key(shop, plan):
    plan.launch("d3")
    ssh_key(shop.path.parent / "stranger")
    elsewhere = shutil.copytree(plan.root / ".dwp", shop.path.parent / "elsewhere/.dwp") / "plans" / plan.name
    run("git", "config", "--global", "delegationAudit.signingKey", shop.path.parent / "stranger")
    shop.cli("seal", elsewhere, "--yes")
    shutil.copy(elsewhere / "journal.seal", plan.dir)


def from_another_plan(shop, plan):
    other = Plan(shop.path, "PLAN_002_store_credit").worked()
    shop.cli("seal", other.name, "--yes")
    shutil.copy(other.dir / "journal.seal", plan.dir)
    shutil.rmtree(other.dir)


FORGERIES = {
    "a perfect launch": (lambda shop, plan: plan.launch("d3"), "seal-missing"),
    "an unlisted key": (by_an_unlisted_key, "seal-invalid"),
    "another plan's seal": (from_another_plan, "seal-invalid"),
    "an older seal": (lambda shop, plan: plan.put("journal.seal", plan.older_seal), "history-rewritten"),
    "a deleted seal": (lambda shop, plan: (plan.dir / "journal.seal").unlink(), "seal-missing"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["tracked", "ignored"])
@pytest.mark.parametrize("case", FORGERIES)
def test_a_forgery_fails_at_commit_at_the_next_write_and_at_the_server(shop, server, sealed, case, kept):
    server.cli("install", "--server", "--policy", shop.path / ".delegation-audit.toml")
    (shop.ignore_plans() if kept == "ignored" else shop).commit()
    ref = sealed.ref if kept == "ignored" else "main"
    shop.push(ref)
    forge, rule = FORGERIES[case]
    forge(shop, sealed)
    shop.blocked(rule)
    before = sealed.lines()
    shop.cli(*launch(sealed, "d4"), expect=5)
    assert sealed.lines() == before
    shop.cli("checkpoint", "--adopt") if kept == "ignored" else shop.commit(verify=False)
    shop.refused(rule, ref)


def test_a_key_added_only_on_disk_cannot_launder_a_forgery(shop, sealed, key, tmp_path):
    by_an_unlisted_key(shop, sealed)
    shop.write(".delegation-audit.toml", signers(f"a {key}", f"b {(tmp_path / 'stranger.pub').read_text().strip()}"))
    shop.cli(*launch(sealed, "d4"), expect=5)


def test_a_forged_gate_run_is_not_sealed_over(shop, sealed):
    sealed.gate("T-web", code=1, exit_code=0, command="true")
    assert "evidence-forged" in shop.cli(*launch(sealed, "d3"), expect=5).out


def test_a_seal_outlives_other_events_a_roll_and_crlf(shop, sealed):
    sealed.roll()
    sealed.observe()
    for file in (*sealed.dir.glob("*.ndjson"), sealed.dir / "journal.seal"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert shop.rules() == []
    shop.cli(*launch(sealed, "d3"))
    assert shop.rules() == []


def test_seal_lists_the_events_and_signs_only_once_confirmed(shop, server, plan, key):
    server.cli("install", "--server", "--policy", shop.path / ".delegation-audit.toml")
    plan.worked()
    shop.commit(verify=False)
    assert shop.rules() == ["seal-missing"] * 2
    assert "d1  launched" in shop.cli("seal", plan.dir, stdin="n\n", expect=5).out
    assert "up to seq 5" in shop.cli("seal", plan.dir, stdin="y\n").out
    assert "no event" in shop.cli("seal", plan.dir).out
    shop.commit()
    shop("push")


def test_with_no_signers_nothing_is_asked(shop, plan):
    plan.start("T-api")
    shop.cli(*launch(plan, "d1"))
    assert not (plan.dir / "journal.seal").exists()
    plan.put("journal.seal", "junk")
    shop.commit()


def test_a_key_alone_seals_for_a_server_that_lists_it(shop, plan, key, tmp_path):
    policy = write(tmp_path / "server.toml", signers(f"lead {key}"))
    shop.policy("")
    plan.start("T-api")
    for name in ("d1", "d2"):
        shop.cli(*launch(plan, name))
    assert shop.rules("--policy", policy) == []
    plan.launch("d3")
    shop.cli(*launch(plan, "d4"))
    assert shop.rules("--policy", policy) == ["seal-missing"] * 2


def test_a_key_is_rotated_without_failing_finished_plans(shop, sealed, key, tmp_path):
    def retire(seconds):
        when = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + seconds))
        shop.policy(signers(f'lead valid-before="{when}" {key}', f"lead {new}"))

    new = ssh_key(tmp_path / "new")
    retire(-3600)
    assert shop.rules() == ["seal-invalid"]
    retire(0)
    time.sleep(1.1)
    assert shop.rules() == []
    assert "does not list" in shop.cli(*launch(sealed, "d3"), expect=2).out
    shop("config", "delegationAudit.signingKey", tmp_path / "new")
    shop.cli(*launch(sealed, "d3"))
    assert shop.rules() == []


def test_a_key_in_ssh_agent_signs_and_a_failed_signature_writes_nothing(shop, plan, key, tmp_path, monkeypatch):
    plan.start("T-api")
    shop("config", "delegationAudit.signingKey", f"key::{key}")
    assert "could not sign" in shop.cli(*launch(plan, "d1"), expect=2).out
    assert len(plan.lines()) == 2
    with subprocess.Popen(["ssh-agent", "-D"], stdout=subprocess.PIPE, text=True) as agent:
        try:
            monkeypatch.setenv("SSH_AUTH_SOCK", agent.stdout.readline().partition("=")[2].partition(";")[0])
            run("ssh-add", "-q", tmp_path / "key")
            (tmp_path / "key").unlink()
            shop.cli(*launch(plan, "d1"))
        finally:
            agent.terminate()
    assert (len(plan.lines()), shop.rules()) == (3, [])


def test_sealing_a_tracked_plan_is_not_the_read_only_delegates_change(shop, plan, key, tmp_path):
    plan.start("T-docs")
    shop.commit()
    common = "--plan", plan.dir, "--task", "T-docs", "--id", "d1"
    shop.cli("delegate", "launch", *common, "--read-only", "--prompt", write(tmp_path / "brief.md", "Look."))
    shop.cli("delegate", "collect", *common, "--result", write(tmp_path / "reply.md", "Fine."))
    assert plan.events()[-1]["state"] == "completed"
    shop.commit()


@pytest.mark.slow
def test_a_kill_at_any_step_of_a_write_leaves_nothing_lost_or_forged(shop, sealed, killed_at_each_step, tmp_path):
    shop.ignore_plans().commit()
    saved, lines, lengths = shutil.copytree(sealed.dir, tmp_path / "saved"), sealed.lines(), set()
    checkpoint = shop.text("rev-parse", sealed.ref)
    for _ in killed_at_each_step(shop, *launch(sealed, "d3"), events="files"):
        assert sealed.lines()[: len(lines)] == lines and shop.rules() == []
        lengths.add(len(sealed.lines()) - len(lines))
        shop.cli(*launch(sealed, "d4"))
        assert shop.rules() == [] and not (sealed.dir / ".journal.seal.pending").exists()
        shutil.rmtree(sealed.dir)
        shutil.copytree(saved, sealed.dir)
        shop("update-ref", sealed.ref, checkpoint)
    assert lengths == {0, 1}
