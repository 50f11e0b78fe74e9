"""A secret stays at home, its agent goes on, and one that got out can be purged. Every secret here is made up."""

import re

import pytest

from asking import REQUESTS, request_by_hand
from delegation_audit.protect.records import requests
from harness import PROJECT, cli, run
from isolation import needs_sandbox
from teams import MAIN

pytestmark = pytest.mark.slow
VALUE = "k3J9" + "xQ2mZ7pL4w8Rt5"


def gate_that_prints(plan, text):
    log = plan.dir / plan.gate()["evidence_path"]
    log.write_text(log.read_text().replace("--- stderr", f"{text}\n--- stderr"))
    return log


def holds(repo, text=VALUE):
    """Whether any object has it, be that reachable or not."""
    return text in repo.text("cat-file", "--batch-all-objects", "--batch")


def follow_hint(shop, said, **options):
    assert VALUE not in said
    said = shop.cli(*re.search(r"`delegation-audit (repair [^`]+)`", said)[1].split(), **options).out
    assert VALUE not in said
    return said


def test_an_agent_masks_its_logs_and_lands(audit, team, shop, server, plan):
    published, env = server.text("rev-parse", plan.ref), {"DEPLOY_TOKEN": "mine alone, really"}
    log = gate_that_prints(plan, f"DB_PASSWORD={VALUE}\n> Authorization: Bearer {VALUE}\nusing mine alone, really")
    shop.cli("checkpoint")
    plan.observe()
    shop.cli("checkpoint")
    events = plan.lines()
    assert shop.rules(env=env) == [] and "secret-in-record" in shop("push", "origin", plan.ref, expect=1).out
    said = shop.cli("publish", expect=1, env=env).out
    assert said.count("error[secret-in-record]") == 3 and "DEPLOY_TOKEN" in said and "alone" not in said
    assert "took a secret out of" in follow_hint(shop, said, env=env)
    assert "DB_PASSWORD=***\n> Authorization: Bearer ***\nusing ***\n" in log.read_text() and plan.lines() == events
    assert VALUE in next(shop.path.glob(f".git/delegation-audit/set-aside/**/{log.name}")).read_text()
    assert "nothing was changed" in shop.cli("repair", plan.name, "--secrets").out
    team.work()
    team.land()
    assert not holds(server) and server.text("rev-list", f"{plan.ref}..{published}") == ""
    assert audit.verify("--strict")["counts"]["verified"] == 1


@pytest.mark.parametrize("where", ["event", "result", "prompt", "an earlier checkpoint", "a project's file"])
@pytest.mark.parametrize("is_published", [True, False])
def test_there_is_a_way_on_wherever_the_secret_is(shop, server, ignored, where, is_published):
    if is_published:
        shop.cli("publish")
    text, before = f"DB_PASSWORD={VALUE}", len(ignored.lines())
    if where == "event":
        ignored.observe(f"I ran {text} make")
    elif where in ("result", "prompt"):
        ignored.start("T-web")
        ignored.launch("d2", "T-web", prompt=text if where == "prompt" else True)
        ignored.end("d2", result=text.encode() if where == "result" else b"{}")
    else:
        file = ignored.put("notes.txt", text) if where == "an earlier checkpoint" else shop.write("notes.txt", text)
        ignored.observe(evidence_path="notes.txt")
    ignored.snapshot("T-api")
    said = shop.cli("publish", expect=1).out
    if where == "a project's file":
        assert "Take it out of that file" in follow_hint(shop, said, expect=5)
    if where in ("an earlier checkpoint", "a project's file"):
        file.write_text("tidied")
    assert ("Record again" in follow_hint(shop, said)) == (where in ("event", "result"))
    assert len(ignored.lines()) - before == {"event": 0, "result": 2, "prompt": 3}.get(where, 1)
    assert "published refs/" in shop.cli("publish").out or where == "event"
    assert not holds(server) and shop.rules("--checkpoints") == []


def test_masking_hides_no_rewrite_and_no_adoption(shop, server, ignored):
    gate_that_prints(ignored, f"DB_PASSWORD={VALUE}")
    shop.cli("checkpoint")
    tip = shop.text("rev-parse", ignored.ref)
    ignored.edit(2, ts="2026-03-02T09:00:01Z")
    assert "first" in shop.cli("repair", ignored.name, "--secrets", expect=5).out
    assert shop.text("rev-parse", ignored.ref) == tip
    shop.cli("checkpoint", "--adopt")
    assert "adoption" in shop.cli("repair", ignored.name, "--secrets", expect=5).out


def test_what_the_remote_has_already_stops_nothing(shop, server, ignored):
    ignored.observe(f"I ran DB_PASSWORD={VALUE} make")
    ignored.amend(lambda contract: contract.update(title="Set TEST_PASSWORD=hunter22 first"))
    shop.cli("checkpoint")
    shop.push(ignored.ref)  # as an earlier release did
    ignored.roll()
    gate_that_prints(ignored, "+ TEST_PASSWORD=hunter22 make")
    assert "published refs/" in shop.cli("publish").out and shop.rules("--checkpoints") == []
    gate_that_prints(ignored, "+ TEST_PASSWORD=hunter23 make")
    shop.cli("publish", expect=1)


@pytest.mark.parametrize("where", ["log", "cited file", "result"])
def test_the_documented_purge(audit, team, shop, server, plan, tmp_path, where):
    """The secret has no form by which a search would know it."""
    if where == "log":
        gate_that_prints(plan, f"using {VALUE}")
    elif where == "result":
        plan.start("T-web")
        plan.launch("d2", "T-web", prompt=True)
        plan.end("d2", result=VALUE.encode())
    else:
        plan.put("notes.txt", f"using {VALUE}")
        plan.observe(evidence_path="notes.txt")
    team.work()
    team.land()
    audit.squash()
    audit.by_hand()
    report = server.text("commit-tree", "-m", VALUE, server.text("mktree"))
    server("update-ref", REQUESTS + "a-b", report)
    shop.cli("fetch")
    admin = server.clone(tmp_path / "admin")
    page = (PROJECT / "docs/recover.md").read_text().partition("## Purge")[2]
    in_a_clone, on_the_server, in_each_clone = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    env = {"PLAN": plan.name, "CLONE": admin.path}
    said = run("sh", "-ec", in_a_clone, cwd=admin.path, env=env, stdin=VALUE + "\n").out
    assert ("error[result-digest]" in said) == (where == "result")
    assert holds(server)
    run("sh", "-ec", on_the_server, cwd=server.path, env=env)
    assert not holds(server)

    plan.observe()
    shop.cli("publish", expect=1)
    shop.cli("record", expect=None)
    shop("update-ref", "-d", plan.ref.replace("/plans/", "/remotes/origin/plans/"))
    assert "diverged" in shop.cli("publish", expect=1).out and not holds(server)
    shop("push", "origin", plan.ref, "--force", "--no-verify", expect=1)
    if where == "result":
        shop.cli("waive", said.partition("fingerprint: ")[2][:16], "--reason", "Purged")
    run("sh", "-ec", in_each_clone, cwd=shop.path, env=env)
    plan.observe()
    assert "published refs/" in shop.cli("publish").out and not holds(server)
    fresh = server.clone(tmp_path / "fresh")
    fresh.cli("fetch")
    assert audit.verify("--strict")["counts"] == {"updates": 3, "landings": 3, "verified": 3}
    assert fresh.rules("--checkpoints") == ["result-digest"] * (where == "result")


@needs_sandbox
def test_the_log_on_a_request_is_masked(team, shop, server, tmp_path):
    long_line = "printf 'DB_PASSWORD=a%09000d' 1; cat src/api/cards.py"
    shop.write("Makefile", f"test:\n\t@{long_line}; echo it is $$PLAIN; env; false\n")
    team.signed_commit()
    shop.push(MAIN)
    team.branch("api", VALUE)
    shop.push(request := request_by_hand(shop))
    env = {"GIT_CONFIG_KEY_0": "delegationAudit.witnessKey", "GIT_CONFIG_VALUE_0": tmp_path / "ci"}
    env |= {"GIT_CONFIG_COUNT": 1, "XDG_STATE_HOME": tmp_path / "state", "PLAIN": "passed along"}
    cli("witness", "serve", "--once", "--env", "PLAIN", server.path, env=env)
    report = server.text("show", request.partition(":")[2] + ":.delegation-audit-request.json")
    assert "| DB_PASSWORD=***" in report and "it is ***" in report and "FAILED" in report
    assert VALUE not in report and "passed along" not in report
    statement = str(team.statement("--setup", f"true --password={VALUE}", expect=1))
    assert "--password=***" in statement and VALUE not in statement


def test_a_reply_is_masked_whoever_wrote_its_lines(monkeypatch):
    monkeypatch.setenv("PLAIN", "passed along " + VALUE)
    lines = [f"  | {VALUE}", "." * 980 + f" https://app:{VALUE[::-1]}@example.com", "1 failed"]
    reply = "\n".join(requests.as_reply(lines, ["PLAIN"]))
    assert reply.endswith("1 failed") and VALUE not in reply and "app:5" not in reply


def test_a_purge_neither_loses_a_published_record_nor_passes_with_no_secret_found(team, shop, server, plan, tmp_path):
    admin = server.clone(tmp_path / "admin")
    admin.cli("restore", plan.name, "--from", "origin")
    assert "no secret was found" in admin.cli("forget", plan.name, "--purge", expect=5).out
    plan.observe(f"using {VALUE}")
    shop.cli("publish")
    admin.cli("fetch")
    said = admin.cli("forget", plan.name, "--purge", env={"LEAKED_SECRET": VALUE}, expect=5).out
    assert "has records that this copy lacks" in said
