"""`witness run`, `sign` and `show`."""

import base64
import hashlib
import json
import os
import re
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse, ParseDict
from in_toto_attestation.predicates.test_result.v0 import test_result_pb2
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement

from harness import BIN, PROJECT, run, script, ssh_key
from isolation import NO_ISOLATION_LINE, POLICY_LINE, needs_sandbox
from teams import Team
from witness_jobs import soon


@pytest.fixture
def checked_by(shop, plan, tmp_path, monkeypatch):
    """Completes a task for each check. The policy lists no approvers, so the journal's word on approval is taken."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))

    def complete(*checks, settings=POLICY_LINE):
        def change(contract):
            contract["scope"]["allowed_command_classes"] += ["sh", "test", "env"]
            for task, check in zip(contract["tasks"], checks, strict=False):
                task["gate_intent"][0]["check"] = check

        plan.amend(change)
        for task in plan.contract["tasks"][: len(checks)]:
            plan.start(task["id"])
            plan.gate(task["id"])
        shop.write(".delegation-audit.toml", f"[witness]\n{settings}")
        shop.ignore_plans().commit(verify=False)

    return complete


def witness(shop, *options, **settings):
    return shop.cli("witness", "run", *options, **settings).out


def has_ended(noted):
    return not Path(f"/proc/{noted.read_text().strip()}").exists()


def test_it_sees_only_the_commit_and_leaves_the_checkout_alone(shop, checked_by, tmp_path):
    checked_by("test ! -e draft && test $(wc -l <README.md) = 1 && rm README.md && touch new")
    shop.write("README.md")
    shop("add", shop.write("draft"))
    before = shop.text("status", "--porcelain"), (shop.path / ".git/index").read_bytes(), shop.text("worktree", "list")
    assert "1 check, passed" in witness(shop)
    assert before[1:] == ((shop.path / ".git/index").read_bytes(), shop.text("worktree", "list"))
    assert before[0] == shop.text("status", "--porcelain") and soon(lambda: not os.listdir(tmp_path / "tmp"))


def test_a_check_gets_no_key_socket_or_token(shop, checked_by, tmp_path):
    checked_by("env")
    secrets = {"SSH_AUTH_SOCK": "s3cret", "GITHUB_TOKEN": "s3cret", "ANYTHING": "s3cret", "WANTED": "yes"}
    witness(shop, "--logs", tmp_path / "logs", "--env", "WANTED", env=secrets)
    (log,) = (file.read_text() for file in tmp_path.glob("logs/*/*.log"))
    assert "s3cret" not in log and "WANTED=yes" in log and f"HOME={os.environ['HOME']}\n" not in log


def test_a_failure_shows_the_end_of_a_long_log_as_text(shop, checked_by, tmp_path):
    checked_by("""sh -c 'yes | head -c 30000000; printf "\\033[2Jthe-end\\n" >/dev/stderr; exit 3'""")
    said = witness(shop, "--logs", tmp_path / "logs", "-o", tmp_path / "out.json", expect=1)
    (log,) = (file.read_bytes() for file in tmp_path.glob("logs/*/*.log"))
    assert "failed with exit 3" in said and "2Jthe-end" in said and "\033" not in said and len(said) < 3000
    assert log.startswith(b"y\n") and log.endswith(b"the-end\n") and len(log) < 2 * 2**20 + 100
    assert f"left out {30_000_012 - 2 * 2**20} bytes".encode() in log
    assert hashlib.sha256(log).hexdigest() in (tmp_path / "out.json").read_text()


def test_a_timeout_ends_a_process_that_left_its_session(shop, checked_by, tmp_path):
    checked_by(f"sh -c 'setsid sleep 60 & echo $! >{tmp_path}/pid; sleep 60'", settings=NO_ISOLATION_LINE)
    assert "timed out after 2 s" in witness(shop, "--timeout", 2, expect=1)
    assert has_ended(tmp_path / "pid")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_killed_leaves_no_process_and_no_checkout(shop, checked_by, tmp_path, how):
    checked_by(
        f"sh -c 'sleep 60 & echo $! >{tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; wait'",
        settings=NO_ISOLATION_LINE,
    )
    command = [BIN / "delegation-audit", "witness", "run"]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores SIGINT
    with subprocess.Popen(command, cwd=shop.path, preexec_fn=as_in_a_terminal) as running:
        assert soon((tmp_path / "pid").exists)
        running.send_signal(how)
    assert running.returncode and soon(lambda: has_ended(tmp_path / "pid") and not os.listdir(tmp_path / "tmp"))


def test_equal_checks_run_once_and_none_sees_what_another_changed(shop, checked_by, tmp_path):
    counted = f"sh -c 'echo >>{tmp_path}/runs; rm README.md'"
    checked_by(counted, counted, "test -f README.md", settings=NO_ISOLATION_LINE)
    witness(shop)
    assert (tmp_path / "runs").read_text() == "\n"


def test_setup_and_runner_come_from_the_caller(shop, checked_by, tmp_path):
    checked_by('test -f installed -a "$INSIDE" = yes')
    runner = script(tmp_path / "runner", 'test -d "$WITNESS_CHECKOUT" && INSIDE=yes exec "$@"')
    witness(shop, "--setup", "touch installed", "--runner", runner, "--jobs", 2, "-o", out := tmp_path / "out.json")
    kept = out.read_text()
    assert conditions_in(out)["isolation"] == "runner"
    witness(shop, "--setup", "touch installed", expect=1)
    assert "set-up failed" in witness(shop, "--setup", "false", "-o", out, expect=2) and out.read_text() == kept
    assert "no check was run, since the folder" in witness(shop, "-o", tmp_path / "gone/out.json", expect=2)


def conditions_in(file):
    return json.loads(file.read_text())["subject"][0]["annotations"]


def test_the_statement_names_the_setup_that_ran(shop, checked_by, tmp_path):
    checked_by("test -f installed", settings=f'{POLICY_LINE}setup = "touch installed"\n')
    assert "after the set-up: touch installed" in witness(shop, "-o", out := tmp_path / "out.json")
    assert conditions_in(out)["setup"] == "touch installed"
    assert "not the policy's: true" in witness(shop, "--setup", "true", "-o", out, expect=1)
    assert (conditions_in(out)["setup"], conditions_in(out)["settings"]["setup"]) == ("true", "touch installed")


@needs_sandbox
def test_the_sandbox_is_the_default_and_an_empty_runner_does_not_replace_it(shop, checked_by, tmp_path):
    checked_by(f"test ! -e {shop.path}/README.md", settings="")
    assert "run in the sandbox, with no network" in witness(shop, "--runner", "", "-o", tmp_path / "out.json")
    assert conditions_in(tmp_path / "out.json")["isolation"] == "sandbox"


def test_a_run_with_no_isolation_says_so(shop, checked_by, tmp_path):
    checked_by(f"test -e {shop.path}/README.md", settings=NO_ISOLATION_LINE)
    assert "run with no isolation" in witness(shop, "-o", tmp_path / "out.json")
    assert conditions_in(tmp_path / "out.json")["isolation"] == "none"


def test_where_no_sandbox_can_be_made_nothing_is_run_but_behind_a_runner(shop, checked_by, tmp_path):
    checked_by(f"sh -c 'touch {tmp_path}/ran'", settings="")
    script(tmp_path / "bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    said = witness(shop, "-o", tmp_path / "out.json", expect=2)
    assert "cannot be isolated here" in said and "--runner" in said and 'isolation = "none"' in said
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out.json").exists()
    assert "nothing to run" in witness(shop, "--base", "HEAD")
    witness(shop, "--runner", "env")
    assert (tmp_path / "ran").exists()


def test_a_log_that_cannot_be_written_is_no_verdict(shop, checked_by, tmp_path):
    checked_by("sh -c 'yes | head -c 900000'")
    command = BIN / "delegation-audit", "witness", "run", "-o", tmp_path / "out.json"
    done = run("sh", "-c", 'ulimit -f 200 && exec "$@"', "sh", *command, cwd=shop.path, expect=2)
    assert "could not write the log" in done.out and not (tmp_path / "out.json").exists()
    assert "1 check, passed" in run(*command, cwd=shop.path).out


def test_a_failure_on_the_base_too_is_told_from_one_that_the_change_brought(shop, checked_by):
    checked_by("test -f src/api/cards.py -a -f missing", "test ! -f src/web/app.js")
    shop.commit("src/api/cards.py", "src/web/app.js")
    said = witness(shop, "--base", "HEAD^", expect=1)
    assert re.search(
        r"AC-api: failed .*\n  it fails on the base too.*\n.*AC-web: failed .*\n  it passes on the base", said
    )


def test_a_run_with_nothing_to_run_is_not_signed_as_passing(shop, checked_by, tmp_path):
    checked_by("test 1")
    ssh_key(tmp_path / "ci")
    shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    witness(shop, "--base", "HEAD", "-o", out := tmp_path / "out.json")
    said = shop.cli("witness", "sign", out).out
    assert "nothing to run" in said and "passing" not in said
    witness(shop, "-o", out)
    assert "a passing statement" in shop.cli("witness", "sign", out).out


def test_only_an_allowed_class_of_command_is_run_and_only_by_the_witness(shop, server, checked_by, tmp_path):
    checked_by(f"touch {tmp_path}/ran", f"sh -c 'touch {tmp_path}/allowed'", settings=NO_ISOLATION_LINE)
    for command in (["check"], ["publish"], ["status"], ["check", "--range", "origin/main..HEAD", "--ref", "main"]):
        shop.cli(*command)
    shop("push", "origin", "main")
    assert not (tmp_path / "allowed").exists()
    witness(shop, expect=1)
    assert (tmp_path / "allowed").exists() and not (tmp_path / "ran").exists()


def test_base_chooses_the_tasks_and_the_policy(shop, checked_by, plan, tmp_path):
    checked_by("test 1", "test ''")
    assert "nothing to run" in witness(shop, "--base", "HEAD")
    shop.commit("src/api/cards.py")
    assert "1 check, passed" in witness(shop, "--base", "HEAD^")
    shop.policy(f'[witness]\n{POLICY_LINE}[approvals]\nallowed_signers = ["lead {ssh_key(tmp_path / "lead")}"]\n')
    assert f"nothing is run for {plan.name}" in witness(shop)
    assert "1 check, passed" in witness(shop, "--base", "HEAD^^")


def test_a_plan_with_errors_is_not_run(shop, checked_by, plan, tmp_path):
    checked_by(f"sh -c 'touch {tmp_path}/ran'", settings=NO_ISOLATION_LINE)
    plan.worked().forge()
    assert "already-terminal" in witness(shop, expect=1) and not (tmp_path / "ran").exists()


@pytest.fixture
def team(shop, server, plan, tmp_path):
    team = Team(shop, plan, tmp_path)
    team.branch("api", "LIMIT = 500")
    return team


def test_the_envelope_holds_a_statement_that_in_toto_and_ssh_keygen_accept(team, shop, tmp_path):
    ref = team.attest()
    stored = shop.text("show", f"{ref}:{shop.text('ls-tree', '--name-only', ref)}")
    parsed = Parse(payload := base64.b64decode(json.loads(stored)["payload"]), statement_pb2.Statement())
    Statement.copy_from_pb(parsed).validate()
    predicate = ParseDict(json.loads(payload)["predicate"], test_result_pb2.TestResult())
    assert dict(parsed.subject[0].digest) == {"gitTree": shop.text("rev-parse", "HEAD^{tree}")}
    assert (predicate.result, predicate.configuration[0].digest["sha256"]) == ("PASSED", team.plan.first_id)
    (tmp_path / "signers").write_text(f"ci@example.com {(tmp_path / 'ci.pub').read_text()}")
    by_hand = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/witness.md").read_text(), re.DOTALL)[-1]
    (tmp_path / "envelope.json").write_text(stored)
    assert "Good" in run("sh", "-ec", by_hand).out
    forged = base64.b64encode(payload.replace(b"T-api", b"T-web")).decode()
    (tmp_path / "envelope.json").write_text(stored.replace(json.loads(stored)["payload"], forged))
    run("sh", "-ec", by_hand, expect="failure")


@pytest.mark.slow
def test_statements_travel_and_show_says_who_signed(team, shop, server, tmp_path):
    team.witness(server.path, "api")
    team.attest(team.statement("--runner", "false", expect=1))
    shop.cli("publish")
    fresh = server.clone(tmp_path / "fresh", hooks=False)
    assert "no witness statement" in fresh.cli("witness", "show", "origin/api").out
    fresh.cli("fetch")
    assert fresh.cli("witness", "show", "origin/api").out.count("ci@example.com") == 2
    shown = json.loads(fresh.cli("witness", "show", "origin/api", "--format", "json").stdout)
    assert sorted(statement["passed"] for statement in shown["statements"]) == [False, True]


def test_sign_refuses_what_is_no_statement_another_trees_and_a_missing_key(team, shop, tmp_path):
    team.statement()
    file = tmp_path / "statement.json"
    assert "does not name a key" in shop.cli("witness", "sign", file, expect=2).out
    shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    assert "is about the tree" in shop.cli("witness", "sign", file, "--rev", "main", expect=2).out
    for text in ("", "{}", "[" * 100_000):
        file.write_text(text)
        shop.cli("witness", "sign", file, expect=2)
        shop.cli("check", "--range", "main..api", "--ref", "main", "--witnessed", file, expect=2)
    assert shop.text("for-each-ref", "refs/delegation-audit/witness/") == ""
