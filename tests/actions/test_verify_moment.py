"""A signed statement fixes the moment by which `verify` judges a landing, and an unsigned one fixes nothing."""

import json
import time

import pytest

from audits import CHAIN, CLAIMED, MISSING
from harness import ssh_key
from teams import MAIN, POLICY, UNACCOUNTED, UNWITNESSED

pytestmark = pytest.mark.slow


def forge_landing(audit, start, new, records):
    now = time.strftime("%Y%m%d%H%M%SZ", time.gmtime())
    landing = {"version": 1, "ref": "refs/heads/main", "old": start, "start": start, "new": new, "time": now}
    audit.write_chain([landing | {"verdict": "passed", "default_tip": None, "records": records, "squashed": []}])


def withdraw_unpublished(team):
    assert "NOT PUBLISHED" in team.approve_offline(team.plan.dir, "--withdraw", expect=1)


def test_a_withdrawal_that_is_published_after_the_landing_fails_nothing_and_is_listed(audit, team, shop, plan):
    team.work()
    statement = team.statement()
    read = statement["predicate"]["configuration"][0]["annotations"]
    assert read["checkpoint"] == audit.server.text("rev-parse", plan.ref) and len(read["approvals"]) == 1
    withdraw_unpublished(team)
    shop.push(MAIN, team.attest(statement))
    shop.cli("publish")
    (update,) = audit.verify("--strict")["updates"]
    assert update["verdict"] == "verified" and "lead@example.com withdrew" in update["exceptions"][0]
    audit.server("update-ref", "-d", CHAIN)
    assert "recorded" in audit.server.cli("record").out


def test_nor_does_one_by_someone_who_has_left_and_an_approval_after_the_run_still_counts(audit, team, shop, tmp_path):
    lead = team.public_key("lead")
    team.set_policy(f'{lead}"', f'{lead}", "second {ssh_key(tmp_path / "second")}"')
    team.work()
    statement = team.attest()
    shop("config", "delegationAudit.approvalKey", tmp_path / "second")
    team.approve()
    withdraw_unpublished(team)
    shop.push(MAIN, statement)
    shop.cli("publish")
    team.set_policy(f', "second {team.public_key("second")}"', "")
    assert audit.faults("--strict", expect=0) == []


def test_a_withdrawal_that_the_witness_could_read_counts_whatever_the_landing_keeps(audit, team, shop, plan):
    start = audit.tip()
    team.work()
    records = {plan.ref: audit.server.text("rev-parse", plan.ref)}
    honest = team.statement()
    team.approve("--withdraw")
    shop.push(ref := team.attest(team.statement()))
    forge_landing(audit, start, audit.behind_the_hook(), records | {ref: audit.server.text("rev-parse", ref)})
    assert "withdrawn" in audit.verify(expect=1)["findings"][0]["message"]
    audit.server("update-ref", "-d", CHAIN)
    audit.server.cli("record", expect=1)
    audit.server("update-ref", "refs/heads/main", start)
    assert "was withdrawn" in shop.refused(UNACCOUNTED, MAIN, team.attest(honest))


def test_with_no_witness_such_a_landing_is_claimed(audit, team, shop):
    text = (shop.path / POLICY).read_text()
    team.set_policy(text[text.index("[witness]") : text.index("[protect]")], "")
    team.work()
    withdraw_unpublished(team)
    shop.push(MAIN)
    shop.cli("publish")
    assert audit.faults(expect=0) == [(CLAIMED, audit.tip())]


def test_an_unsigned_statement_counts_for_nothing_where_a_witness_is_listed(audit, team, shop, plan):
    start = audit.tip()
    team.work("nothing that passes")
    statement = team.statement(expect=1)
    shop.push(team.attest(statement))
    statement["predicate"]["result"] = "PASSED"
    statement["predicate"]["configuration"][0]["annotations"]["results"][0] |= {"outcome": "passed", "exitCode": 0}
    (made_up := team.folder / "made-up.json").write_text(json.dumps(statement))
    moved = audit.behind_the_hook()
    assert "counts for nothing" in audit.server.cli("record", "--witnessed", made_up, expect=1).out
    assert (MISSING, moved) in audit.faults()

    forge_landing(audit, start, moved, {plan.ref: (kept := audit.server.text("rev-parse", plan.ref))})
    blob = audit.server.text("hash-object", "-w", made_up)
    listing = audit.server.text("ls-tree", CHAIN) + f"\n100644 blob {blob}\twitnessed.json\n"
    tree = audit.server.text("mktree", stdin=listing)
    audit.server("update-ref", CHAIN, audit.server.text("commit-tree", "-m", "Land", "-p", moved, "-p", kept, tree))
    assert audit.faults() == [(UNWITNESSED, moved)]
