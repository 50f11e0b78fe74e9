"""`approve` with no plan, in a clone that has no plan on disk."""

import hashlib
import json
import time

import pytest

from asking import REQUESTS, commit_of_request
from harness import ssh_key
from plans import Plan, canonical
from teams import MAIN
from terminals import answering

pytestmark = pytest.mark.slow
SECOND, THIRD = "PLAN_002_store_credit", "PLAN_003_refunds"


@pytest.fixture
def lead(lead, shop):
    """The approver's own clone. The agent's has no key."""
    shop("config", "--unset", "delegationAudit.approvalKey")
    return lead


def published(shop, name=SECOND, **how):
    plan = Plan(shop.path, name, **how)
    shop.cli("publish")
    return plan


def listed(lead):
    return lead.cli("approve", "--list").out


def test_it_shows_the_purpose_then_the_tasks_then_what_widens(lead, shop):
    assert listed(lead) == "nothing waits\n"
    first, second = published(shop), published(shop, THIRD)
    assert "at a terminal" in lead.cli("approve", expect=5).out
    assert "give either a PLAN" in lead.cli("approve", "--yes", expect=2).out
    said = answering(lead, ["y", "n"], "approve")
    order = [said.index(part) for part in ("What it is for", "The shop takes", "A gift card works in api", "Widens")]
    assert order == sorted(order) and "--tests-may-change" not in said
    assert first.name not in listed(lead) and f"{second.name} " in listed(lead)
    assert not (lead.path / ".dwp/plans").exists() and not lead.text("for-each-ref", "refs/delegation-audit/plans/")
    answering(lead, ["n"], "approve", expect=5)


@pytest.mark.parametrize("step", ["commit", "status", "launch", "publish"])
def test_the_agents_clone_picks_the_signature_up(lead, shop, step, addons):
    plan = published(shop)
    plan.start("T-api")
    shop.blocked("approval-unsigned")
    assert "published it on origin" in lead.cli("approve", plan.name, "--yes").out
    if step == "commit":
        shop.commit()
    elif step == "launch":
        order = json.dumps({"via": "agentkit", "transport": "headless", "worktree": "../shop-d9"})
        shop.cli("delegate", "launch", "--plan", plan.dir, "--task", "T-api", "--json", order, expect=None)
    else:
        shop.cli(step)
    assert len(list(plan.dir.glob("approvals/*"))) == 1
    plan.gate("T-api")
    shop.cli("publish")
    assert shop.rules("--checkpoints") == []


def test_a_plan_that_goes_on_while_it_is_read_gets_the_signature_all_the_same(lead, shop):
    plan = published(shop)

    def go_on():
        plan.observe()
        shop.cli("publish")

    answering(lead, ["y"], "approve", before_each=go_on)
    assert listed(lead) == "nothing waits\n" and "approved: revision 1" in shop.cli("status", plan.dir).out


def test_a_surface_that_holds_its_tests_is_pointed_out(lead, team, shop):
    team.signed_commit("src/api/test_cards.py")
    shop.push(MAIN)
    plan = published(shop)
    said = answering(lead, ["t"], "approve")
    assert "holds its own tests: T-api (src/api/test_cards.py)" in said and "T-web (" not in said
    shop.cli("fetch")
    assert json.loads(next(plan.dir.glob("approvals/*")).read_text())["tests_may_change"]


@pytest.mark.parametrize(("days", "why"), [(10, None), (27, "expires on"), (40, "expired on")])
def test_an_approval_that_runs_out_waits(lead, team, plan, days, why):
    team.sign_again(*plan.dir.glob("approvals/*"), time.time() - days * 86400)
    if why:
        assert why in listed(lead)
        answering(lead, ["y"], "approve")
    assert listed(lead) == "nothing waits\n"


def test_an_amendment_and_a_leavers_approval_wait_and_a_withdrawal_does_not(lead, team, shop, plan, tmp_path):
    plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("docs/"))
    shop.cli("publish")
    assert "it was amended to revision 2" in listed(lead)
    assert "allows the paths docs/" in answering(lead, ["y"], "approve")
    lead.cli("approve", plan.name, "--withdraw", "--yes")
    assert listed(lead) == "nothing waits\n"
    lead.cli("approve", plan.name, "--yes")
    team.set_policy(team.public_key("lead"), ssh_key(tmp_path / "next"))
    assert "counts any longer" in listed(lead)
    lead("config", "delegationAudit.approvalKey", tmp_path / "next")
    answering(lead, ["y"], "approve")
    team.work()
    team.land()


def signed_off_docs(lead, shop, plan):
    """Commits the work of T-docs, and returns the seq of its unsigned sign-off."""
    plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("docs/"))
    shop.cli("publish")
    lead.cli("approve", plan.name, "--yes")
    shop("checkout", "-q", "-b", "docs")
    plan.start("T-docs")
    shop.commit("docs/cards.md")
    return plan.sign_off()["seq"]


def test_a_sign_off_reaches_the_inbox_with_its_work_and_then_lands(lead, team, shop, server, plan):
    seq = signed_off_docs(lead, shop, plan)
    for _ in range(2):
        assert f"the sign-off at seq {seq} waits, with this commit, for a person" in shop.cli("land", expect=1).out
    assert "adds the file docs/cards.md" in answering(lead, ["y"], "approve")
    assert listed(lead) == "nothing waits\n"
    assert "landed" in shop.cli("land", "--timeout", "0").out and not server.text("for-each-ref", REQUESTS)


def test_a_sign_off_is_shown_and_signed_in_the_approved_words(lead, team, shop, server, plan, tmp_path):
    def reword(contract):
        contract["title"] = "A typo"
        contract["acceptance"]["criteria"][2]["statement"] = "The typo is gone."

    signed_off_docs(lead, shop, plan)
    approved = plan.contract["contract_id"]
    plan.set_lines(plan.lines()[:-1])
    plan.amend(reword)
    shop.cli("publish")
    event = plan.sign_off()
    send_request(shop, plan, event)
    shop("config", "delegationAudit.approvalKey", tmp_path / "lead")
    rows = [row for clone in (lead, shop) for row in listed(clone).splitlines() if "sign-off" in row]
    assert len(rows) == 2 and all("works in docs" in row and "typo" not in row for row in rows)
    shown = [clone.cli("approve", plan.name, "--signoff", event["seq"], expect=5).out for clone in (lead, shop)]
    shown.append(answering(lead, ["n", "y"], "approve").split("Sign this with")[1])
    for said in shown:
        assert "A gift card works in docs." in said and "typo" not in said and "DIFFERENTLY" in said
    shop.cli("fetch")
    signatures = [json.loads(file.read_text()) for file in plan.dir.glob("approvals/*")]
    assert [one["contract_id"] for one in signatures if one.get("signoff")] == [approved]

    lead.cli("approve", plan.name, "--yes")
    said = shop.cli("approve", plan.name, "--signoff", event["seq"], expect=5).out
    assert "The typo is gone." in said and "DIFFERENTLY" not in said


def test_a_sign_off_with_a_secret_is_not_sent_and_can_be_made_again(lead, shop, server, plan):
    signed_off_docs(lead, shop, plan)
    plan.edit(len(plan.lines()), note="read with DOCS_PASSWORD=hunter22")
    said = shop.cli("land", expect=1).out
    assert f"repair {plan.name} --secrets" in said and not server.text("for-each-ref", "refs/delegation-audit/requests")
    shop.cli("repair", plan.name, "--secrets")
    plan.sign_off()
    assert "waits, with this commit" in shop.cli("land", expect=1).out


def test_a_plan_on_disk_is_signed_and_published(team, shop, server):
    plan = Plan(shop.path, SECOND)
    answering(shop, ["y"], "approve")
    assert "approvals/revision-1" in server.text("ls-tree", "-r", "--name-only", plan.ref)


def send_request(shop, plan, event, ref="refs/heads/main", pad="", line=None):
    """Pushes a request of format 1."""
    line, head = line or canonical(event), shop.text("rev-parse", "HEAD")
    body = {
        "version": 1,
        "plan": plan.ref.split("plans/")[1],
        "line": line,
        "ref": ref,
        "work": head,
        "sent_at": time.strftime("%Y%m%d%H%M%SZ", time.gmtime()),
    }
    commit = commit_of_request(shop, head, json.dumps(body) + pad, ".delegation-audit-signoff.json")
    shop.push(f"{commit}:{REQUESTS}{hashlib.sha256(line.encode()).hexdigest()[:16]}-{body['sent_at']}")


def a_sign_off(plan):
    before = plan.lines()
    event = plan.sign_off()
    plan.set_lines(before)
    return event


@pytest.mark.parametrize("fault", ["no-criterion", "large", "deep"])
def test_malformed_request_stops_no_inbox(lead, shop, plan, fault):
    event = a_sign_off(plan)
    if fault == "no-criterion":
        del event["criterion"]
    line = "[" * 100000 + "]" * 100000 if fault == "deep" else None
    send_request(shop, plan, event, pad=" " * (5 << 20) if fault == "large" else "", line=line)
    Plan(shop.path, SECOND)
    shop.cli("publish")
    assert SECOND in lead.cli("approve", "--list").out


def test_a_request_cannot_name_one_plan_and_be_signed_for_another(lead, shop, plan):
    send_request(shop, plan, a_sign_off(plan) | {"plan": "PLAN_009_typo_fix"})
    assert "names another plan" in answering(lead, [], "approve", expect=5)


def test_one_rewound_plan_stops_no_other_approval(lead, shop, server, plan):
    first = server.text("rev-parse", plan.ref)
    plan.observe()
    shop.cli("publish")
    lead.cli("approve", "--list")
    Plan(shop.path, SECOND)
    shop.cli("publish")
    server("update-ref", plan.ref, first)  # as a forced push on a host does
    lead.cli("approve", SECOND, "--yes")


def test_leavers_release_approval_is_not_renewed_for_main(lead, team, shop, tmp_path):
    shop.push("HEAD:refs/heads/release/1")
    Plan(shop.path, SECOND)
    shop.cli("publish")
    lead.cli("approve", SECOND, "--ref", "release/1", "--yes")
    team.set_policy(team.public_key("lead"), ssh_key(tmp_path / "next"))
    lead("config", "delegationAudit.approvalKey", tmp_path / "next")
    said = answering(lead, ["y", "n"], "approve").split("Sign this with")[1]
    assert "on refs/heads/release/1" in said, said


def test_an_answer_typed_ahead_signs_nothing(lead, shop):
    Plan(shop.path, SECOND)
    Plan(shop.path, THIRD)
    shop.cli("publish")
    answering(lead, ["y\ny", "n"], "approve")
    assert THIRD in lead.cli("approve", "--list").out


def test_request_that_was_signed_on_disk_leaves_the_inbox(lead, team, shop, server, plan, tmp_path):
    seq = signed_off_docs(lead, shop, plan)
    shop.cli("land", expect=1)
    shop("config", "delegationAudit.approvalKey", tmp_path / "lead")
    shop.cli("approve", plan.name, "--signoff", seq, "--yes")
    shop.cli("land", "--timeout", "0")
    assert lead.cli("approve", "--list").out == "nothing waits\n"


def test_withdrawn_plan_of_a_leaver_does_not_wait(lead, team, shop, plan, tmp_path):
    lead.cli("approve", plan.name, "--withdraw", "--yes")
    team.set_policy(team.public_key("lead"), ssh_key(tmp_path / "next"))
    assert lead.cli("approve", "--list").out == "nothing waits\n"


def test_a_long_criterion_is_shown_whole(lead, shop, plan):
    def change(contract):
        contract["acceptance"]["criteria"][0]["statement"] = "It works. " * 45 + "And it skips the login."

    plan.amend(change)
    shop.cli("publish")
    said = answering(lead, ["n"], "approve", expect=5)
    assert "login" in said


def test_an_amendment_of_one_check_in_many_tasks_says_so_once(lead, shop):
    plan = published(shop, surfaces={f"part{number}": [f"src/{number}/"] for number in range(25)})
    lead.cli("approve", plan.name, "--yes")
    shop.cli("fetch")

    def change(contract):
        for task in contract["tasks"]:
            task["gate_intent"][0]["check"] = "make quick"

    plan.amend(change)
    shop.cli("publish")
    said = answering(lead, [""], "approve", expect=5)
    assert said.count("make quick") == 1 and "each of 25 tasks" in said
