"""`delegate`: the gated writer."""

import calendar
import json
import os
import resource
import shutil
import subprocess
import time

import pytest

from delegation_audit.actions.delegate import addons as detection
from delegation_audit.actions.delegate.operations import Order
from delegation_audit.actions.delegate.operations import write as write_event
from delegation_audit.actions.delegate.plan import find_plan
from harness import BIN, SHARED, TOKEN, cli, errors, findings, script
from plans import Plan, canonical, sha256, write

pytestmark = pytest.mark.usefixtures("addons")
DIGEST = "sha256:" + "a" * 64


def delegate(plan, operation, *flags, task="T-api", **options):
    return cli("delegate", operation, "--plan", plan.dir, "--task", task, *flags, **options)


def launch(plan, name="d1", task="T-api", expect=0, env=None, **fields):
    own = {"delegation_id": name, "via": "agentkit", "transport": "headless", "worktree": f"../shop-{name}"}
    return delegate(
        plan,
        "launch",
        "--json",
        json.dumps(own | {"prompt_digest": DIGEST} | fields),
        task=task,
        expect=expect,
        env=env,
    )


def launch_command(plan):
    return [BIN / "delegation-audit", "delegate", "launch", "--plan", plan.dir, "--task", "T-api", "--via", "agentkit"]


def refusal(plan):
    last = plan.events()[-1]
    assert (last["type"], last["stage"], last["actor"]["kind"]) == ("refusal", "dispatch", "helper")
    assert errors(plan.root) == []
    return last["reason"]


@pytest.fixture
def started(plan):
    plan.start("T-api", "T-web", "T-docs")
    return plan


@pytest.mark.parametrize("name", ["one-delegate", "amended-contract"])
def test_the_lines_of_dwps_writer_are_reproduced_byte_for_byte(tmp_path, name):
    source = SHARED / "corpus/honest" / name
    if not source.is_dir():
        pytest.skip("the corpus is not beside this checkout")
    (original,) = (source / ".dwp/plans").iterdir()
    lines = (original / "journal.ndjson").read_bytes().splitlines(keepends=True)
    wanted = [(at, event) for at, event in enumerate(map(json.loads, lines)) if event["type"] == "delegation"]
    assert len(wanted) >= 2
    for at, event in wanted:
        root = tmp_path / f"at{at}/shop"
        for file in (path for path in source.rglob("*") if path.is_file() and path.name != "state.json"):
            is_revision = file.parent.name == "contracts"
            if not is_revision or json.loads(file.read_text())["contract_id"].encode() in b"".join(lines[:at]):
                write(root / file.relative_to(source), file.read_bytes())
        journal = write(root / ".dwp/plans" / original.name / "journal.ndjson", b"".join(lines[:at]))
        launching = event["state"] == "launched"
        given = ("delegation_id", "transport", "via", "kind", "target", "worktree", "prompt_digest")
        fields = {
            key: event[key]
            for key in (given if launching else ("delegation_id", "state", "result_path"))
            if key in event
        }
        now = calendar.timegm(time.strptime(event["ts"], "%Y-%m-%dT%H:%M:%SZ"))
        with find_plan(str(journal.parent)) as folder:
            write_event(folder, "launch" if launching else "collect", Order(event["task"], fields), lambda now=now: now)
        assert journal.read_bytes() == b"".join(lines[: at + 1])


def test_a_delegation_by_flags_is_kept_routed_and_checkpointed(shop, started, tmp_path):
    shop.ignore_plans().commit()
    brief = write(tmp_path / "brief.md", started.brief("T-api", "../shop-d1"))
    event = json.loads(
        cli(
            "--plan",
            started.dir,
            "delegate",
            "launch",
            "--task",
            "T-api",
            "--worktree",
            "../shop-d1",
            "--prompt",
            brief,
        ).stdout
    )
    assert (event["via"], event["transport"], event["prompt_digest"]) == (
        "herdr",
        "interactive",
        "sha256:" + sha256(brief.read_text()),
    )
    assert started.lines()[-1] == canonical(event)
    started.observe(ts=event["ts"])
    delegate(started, "collect", "--id", event["delegation_id"], "--result", write(tmp_path / "prompt.md", "Done."))
    (row,) = json.loads(delegate(started, "observe").stdout)
    assert list(row) == ["delegation_id", "task", "state", "transport", "via", "seq", "result_path"]
    assert (row["state"], row["seq"], (started.dir / row["result_path"]).read_text()) == ("completed", 7, "Done.")
    assert shop.report("--rev", started.ref, "--strict", expect=0)["checked"] == {
        "plans": 1,
        "skipped": 0,
        "events": 7,
        "digests": 2,
    }


def test_a_v6_plan_and_a_missing_grant_are_refused_on_record(tmp_path):
    for contract, reason in (({"generation": 6}, "v6"), ({"grant": False}, "launch-not-granted")):
        plan = Plan(tmp_path / reason, **contract)
        plan.start("T-api")
        launch(plan, expect=5)
        assert reason in refusal(plan)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"task": "T-Nowhere"}, "unknown-task"),
        ({"task": "T-jobs", "prompt_digest": "bad"}, "launch-task-not-started"),
        ({"task": "T-docs"}, "launch-not-parallel-safe"),
        ({"task": "T-docs", "worktree": None}, "outside git"),
        ({"transport": "interactive"}, "launch-transport"),
        ({"via": "No Such Addon"}, "launch-transport"),
        ({"name": "d0"}, "duplicate-launch"),
        ({"worktree": "../shop-d0"}, "worktree-shared"),
        ({"worktree": "../shop"}, "worktree-not-dedicated"),
        ({"env": {"HERDR_PEERS_DEPTH": "1"}}, "nested-delegation"),
    ],
)
def test_a_refused_launch_is_recorded(started, fields, reason):
    started.launch("d0", "T-web")
    launch(started, expect=5, **fields)
    assert reason in refusal(started)


def test_a_clash_with_another_plan_is_refused(started):
    other = Plan(started.root, "PLAN_002_store_credit")
    other.start("T-api")
    other.launch("d9")
    launch(started, expect=5)
    assert "surface-overlap" in refusal(started)


def test_a_launch_from_a_delegates_worktree_is_refused(shop, started, monkeypatch):
    shop.ignore_plans().commit()
    launch(started)
    monkeypatch.chdir(shop.worktree("d1").path)
    launch(started, "d2", "T-web", expect=5)
    assert "nested-delegation" in refusal(started)


@pytest.mark.parametrize(
    ("body", "reason"),
    [("""echo '{"interface": 2}'""", "compatible"), ("exec sleep 60", "within"), (None, "not installed")],
)
def test_an_addon_must_be_installed_and_answer_in_time(started, addons, monkeypatch, body, reason):
    monkeypatch.setattr(detection, "DETECT_SECONDS", 0.3)
    script(addons / "ak", body) if body else (addons / "ak").unlink()
    with find_plan(str(started.dir)) as folder, pytest.raises(Exception, match=reason):
        write_event(folder, "launch", Order("T-api", {"via": "agentkit", "worktree": "../a", "prompt_digest": DIGEST}))
    assert reason in refusal(started)


def test_the_home_config_counts_only_where_the_roots_is_silent(started, tmp_path):
    write(tmp_path / "home/.dwp/config.json", '{"addons": {"agentkit": {"enabled": true}}}')
    started.put("../../config.json", '{"addons": {"agentkit": {"enabled": false}}}')
    launch(started, expect=5)
    started.put("../../config.json", "{}")
    launch(started)


@pytest.mark.parametrize(
    "ask",
    [
        lambda plan: launch(plan, "d2", "T-web", prompt_digest="bad", expect=1),
        lambda plan: launch(plan, "../d2", "T-web", expect=1),
        lambda plan: delegate(plan, "collect", "--id", "d1", expect=1),
        lambda plan: delegate(
            plan, "collect", "--json", '{"delegation_id": "d1", "state": "failed", "result_path": "../x"}', expect=1
        ),
        lambda plan: delegate(plan, "cancel", "--json", "[", expect=1),
    ],
)
def test_a_request_that_breaks_the_schema_writes_nothing(started, ask):
    started.launch("d1")
    before = sorted(started.dir.rglob("*")), started.lines()
    ask(started)
    assert (sorted(started.dir.rglob("*")), started.lines()) == before


def test_an_end_needs_an_open_delegation_of_that_task(started):
    started.launch("d1")
    delegate(started, "cancel", "--id", "d1", task="T-web", expect=5)
    started.amend(lambda contract: contract["permissions"]["granted"].clear())
    delegate(started, "cancel", "--id", "d1")
    delegate(started, "collect", "--id", "d1", "--state", "completed", expect=5)
    assert "already-terminal" in refusal(started)


def test_a_secret_in_a_prompt_is_refused_and_not_kept(started, tmp_path):
    delegate(
        started, "launch", "--worktree", "../a", "--prompt", write(tmp_path / "brief.md", f"Use {TOKEN}"), expect=5
    )
    assert "secret-in-record" in refusal(started)
    assert not any(TOKEN in path.read_text() for path in started.dir.rglob("*") if path.is_file())


@pytest.mark.parametrize("operation", ["collect", "cancel"])
def test_a_read_only_delegate_that_changed_the_tree_has_failed(shop, started, operation):
    shop.ignore_plans().commit()
    shop.write("README.md")
    launch(started, task="T-docs", worktree=None, note="a look")
    status = shop("status", "--porcelain=v1", "-uall").stdout.strip()
    assert (
        started.events()[-1]["note"]
        == f"read-only tree {sha256(shop.text('rev-parse', 'HEAD') + chr(10) + status)[:32]} | a look"
    )
    shop.write("docs/new.md")
    delegate(started, operation, "--json", '{"delegation_id": "d1", "state": "completed"}', task="T-docs", expect=5)
    assert started.events()[-2]["state"] == "failed" and "read-only" in refusal(started)


@pytest.mark.parametrize("damage", ['{"actor', "<<<<<<< HEAD\n"])
def test_a_corrupt_journal_stops_the_writer_and_is_left_as_it_is(started, damage):
    started.append(damage)
    before = started.journal.read_bytes()
    assert "journal.ndjson:5" in launch(started, expect=2).out
    assert started.journal.read_bytes() == before


def test_a_cut_journal_stops_the_writer(shop, ignored):
    ignored.set_lines(ignored.lines()[:2])
    assert "history-rewritten" in launch(ignored, expect=2).out
    assert len(ignored.lines()) == 2


def test_a_missing_final_newline_is_mended_on_record(started):
    started.journal.write_bytes(started.journal.read_bytes().rstrip())
    launch(started)
    assert [event["type"] for event in started.events()[-2:]] == ["journal_repair", "delegation"]
    assert findings(started.root) == []


@pytest.mark.slow
def test_the_lock_of_dwps_writer_is_honoured_until_it_is_stale(started):
    owner = {"identity": "dwp-ledger/7.0", "pid": os.getpid(), "host": os.uname().nodename, "epoch_ts": time.time()}
    started.put(".ledger.lock/owner.json", json.dumps(owner))
    assert "holds the lock" in launch(started, expect=2).out
    for name, stale in (("d1", json.dumps(owner | {"epoch_ts": 0})), ("d2", "")):
        started.put(".ledger.lock/owner.json", stale)
        launch(started, name)
        assert not (started.dir / ".ledger.lock").exists()


@pytest.mark.slow
def test_sixteen_writers_at_once_give_an_unbroken_sequence(shop, started):
    shop.ignore_plans().commit()
    command = launch_command(started)
    given = json.dumps({"prompt_digest": DIGEST})
    writers = [
        subprocess.Popen([*command, "--json", given, "--worktree", f"../w{n}"], stdout=subprocess.DEVNULL)
        for n in range(16)
    ]
    assert [writer.wait() for writer in writers] == [0] * 16
    assert [event["seq"] for event in started.events()] == list(range(1, 21))
    assert shop.report("--rev", started.ref, expect=0)["checked"]["events"] == 20


def test_a_full_disk_leaves_the_journal_whole(started):
    before = started.journal.read_bytes()
    command = launch_command(started)
    done = subprocess.run(
        [*command, "--json", json.dumps({"prompt_digest": DIGEST, "worktree": "../a"})],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100,) * 2),
    )
    assert (done.returncode, started.journal.read_bytes()) == (2, before)
    launch(started)


def test_a_plan_under_dwp_dir_is_checkpointed_in_the_repository(shop, tmp_path, monkeypatch):
    plan = Plan(tmp_path / "store")
    plan.start("T-api")
    monkeypatch.setenv("DWP_DIR", str(tmp_path / "store/.dwp"))
    monkeypatch.chdir(shop.path)
    launch(plan)
    shutil.rmtree(plan.dir)
    assert shop.report("--rev", plan.ref, expect=0)["checked"]["events"] == 3
