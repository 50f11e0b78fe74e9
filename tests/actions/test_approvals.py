"""Signed approvals, with real keys, ssh-keygen and ssh-agent."""

import json
import re
import shutil
import subprocess

import pytest

from approvers import APPROVAL_KEY, appoint, approve, approvers, signatures, widen
from harness import Git, cli, errors, run, ssh_key, warnings
from plans import Plan, canonical
from released import Released
from terminals import answering

pytestmark = pytest.mark.usefixtures("addons")
POLICY = ".delegation-audit.toml"


def launch(plan, name, task="T-api"):
    given = json.dumps({"delegation_id": name, "via": "agentkit", "prompt_digest": "sha256:" + "a" * 64})
    return "delegate", "launch", "--plan", plan.dir, "--task", task, "--json", given, "--worktree", f"../shop-{name}"


def view(shop, plan, *options):
    done = shop.cli("approve", plan.name, *options, expect=5, env={"COLUMNS": 100})
    assert "at a terminal" in done.stderr
    return done.stdout


@pytest.fixture
def key(shop, tmp_path):
    return appoint(shop, tmp_path)


@pytest.fixture
def signed(shop, plan, key):
    """Revision 1 is signed, in the file `signature`, and two tasks have started."""
    plan.signature = approve(shop, plan)
    plan.start("T-api", "T-docs")
    return plan


def test_the_view_shows_what_widens_since_the_last_signature(shop, signed):
    def change(contract):
        widen(contract)
        contract["tasks"][0]["touched_surface"] = [".github/"]
        contract["tasks"][3]["gate_intent"][0]["check"] = "true"
        contract["scope"]["forbidden_operations"] = ["release"]
        contract["title"] = "Vouchers"

    signed.amend(change)
    wider, twice, narrower, other, opens, _ = (part.splitlines() for part in view(shop, signed).split("\n\n")[3:])
    assert wider == [
        "Widens",
        "  no longer forbids deploy",
        "  T-api may now also change .github/",
        "  T-web may now also change deploy/",
        '  T-jobs no longer runs "make test"',
        "  T-jobs runs instead true",
    ]
    assert twice[1:] == ["  may change CI or the policy: T-api"]
    assert narrower == ["Narrows", "  forbids release", "  T-api may no longer change src/api/"]
    assert other[1:] == ["  title"]
    assert opens[1:] == [
        f"  on refs/heads/main, from {shop.text('rev-parse', 'HEAD')[:12]}: T-api, T-web, T-docs, T-jobs"
    ]


def test_any_change_of_autonomy_is_shown_as_a_widening(shop, key):
    plan = Plan(shop.path, generation=8)
    plan.amend(lambda contract: contract.update(autonomy={"queue": "none", "brain": False}))
    approve(shop, plan)
    plan.amend(lambda contract: contract.update(autonomy={"queue": "launch"}))
    wider = view(shop, plan).split("\n\n")[3].splitlines()
    assert wider == ["Widens", "  no longer sets autonomy.brain", "  sets autonomy.queue to launch"]


@pytest.mark.parametrize("title", ["गिफ़्ट कार्ड जोड़ें।", "บัตรของขวัญที่ใช้ได้", "می\u200cخرم", "Cafe\u0301 卡片。"])
def test_ordinary_text_of_any_script_is_shown_as_it_is(shop, key, title):
    assert f'title: "{title}"' in view(shop, Plan(shop.path, title=title))


def test_marks_that_hide_or_pile_up_are_spelled_out(shop, key):
    shown = view(shop, Plan(shop.path, title="a\ufe0f \u0301b\u200dc d" + "\u0301" * 6))
    assert 'title: "a\\ufe0f \\u0301b\\u200dc' in shown and "d" + "\u0301" * 4 + '\\u0301\\u0301"' in shown


def test_a_widening_that_a_later_revision_takes_back_is_shown(shop, signed):
    signed.amend(widen)
    signed.amend(lambda contract: contract["tasks"][1]["touched_surface"].pop())
    assert "revision 2: T-web may now also change deploy/" in view(shop, signed)


def test_contract_text_can_neither_hide_a_line_nor_pass_for_one(shop, signed):
    check = "make\x1b[2K\r\nNarrows\n\u202e" + " " * 90 + "Narrows " * 30 + "; the-end"
    signed.amend(lambda contract: contract["tasks"][0]["gate_intent"][0].update(check=check))
    shown = view(shop, signed)
    lines = [line for line in shown.split("\n") if not line.startswith("note: delegationAudit.approvalKey")]
    assert all(line.isprintable() and len(line) <= 100 for line in lines) and "the-end" in shown
    assert [line for line in lines[1:-2] if line[:1].strip()] == ["What it is for", "Tasks", "Widens", "Opens"]


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 5)])
def test_at_a_terminal_it_asks_and_signs_only_what_it_showed(shop, plan, key, tmp_path, answer, code):
    with (tmp_path / "stderr").open("w") as stderr:
        answering(
            shop, [answer], "approve", plan.dir, expect=code, before_each=lambda: plan.amend(widen), stderr=stderr
        )
    assert ("gone on to revision 2 meanwhile" in (tmp_path / "stderr").read_text()) == (not code)
    assert [json.loads(one)["contract_id"] for one in signatures(plan).values()] == [plan.first_id] * (not code)


def test_nothing_is_signed_without_a_terminal_a_key_or_a_listed_key(shop, plan, key, tmp_path):
    assert "at a terminal" in shop.cli("approve", plan.name, stdin="y\n", expect=5).out
    assert "no sign-off" in shop.cli("approve", plan.name, "--yes", "--signoff", 1, expect=2).out
    ssh_key(tmp_path / "stranger")
    shop("config", APPROVAL_KEY, tmp_path / "stranger")
    assert "does not list" in shop.cli("approve", plan.name, "--yes", expect=2).out
    shop("config", "--unset", APPROVAL_KEY)
    assert "does not name a key" in shop.cli("approve", plan.name, "--yes", expect=2).out
    assert signatures(plan) == {}


def test_a_key_in_ssh_agent_signs_and_doctor_says_who_could_use_it(shop, plan, key, tmp_path, monkeypatch):
    assert "no passphrase" in shop.cli("doctor", expect=1).out
    with subprocess.Popen(["ssh-agent", "-D"], stdout=subprocess.PIPE, text=True) as agent:
        try:
            monkeypatch.setenv("SSH_AUTH_SOCK", agent.stdout.readline().partition("=")[2].partition(";")[0])
            run("ssh-add", "-q", tmp_path / "lead")
            run("ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "a passphrase", "-f", tmp_path / "lead")
            shop("config", APPROVAL_KEY, f"key::{key}")
            approve(shop, plan)
            shop("config", APPROVAL_KEY, tmp_path / "lead")
            said = shop.cli("doctor", expect=None).out
        finally:
            agent.terminate()
    assert "is in ssh-agent" in said and "no passphrase" not in said
    plan.start("T-api")
    assert shop.rules() == []


def test_a_typed_approval_stops_the_writer_and_the_commit_until_a_person_signs(shop, plan, key):
    assert shop.rules() == []
    plan.start("T-api")
    shop.blocked("approval-unsigned")
    assert "ask a person" in shop.cli(*launch(plan, "d1"), expect=5).out and plan.events()[-1]["type"] == "refusal"
    approve(shop, plan)
    shop.cli(*launch(plan, "d1"))
    shop.commit()


def test_the_writer_refuses_the_first_launch_under_an_unsigned_revision(shop, signed):
    signed.amend(widen)
    assert shop.rules() == []
    assert "approval-unsigned" in shop.cli(*launch(signed, "d1"), expect=5).out
    assert signed.events()[-1]["type"] != "delegation"


def test_an_unsigned_revision_widens_no_delegates_surface(shop, signed):
    shop.ignore_plans().commit()
    signed.start("T-web")
    signed.launch("d2", "T-web")
    two = shop.worktree("d2")
    signed.amend(widen)
    two.blocked("delegate-out-of-scope", "deploy/run.sh")
    approve(shop, signed)
    two.commit()


def test_without_the_table_nothing_is_asked_or_shown(shop, plan):
    plan.worked().start("T-docs")
    plan.sign_off()
    plan.put("approvals/notes.txt", "Not a signature.")
    assert shop.report()["findings"] == [] and "signed" not in shop.cli("status").out


def typed_revision(shop, plan):
    plan.amend(widen)
    plan.start("T-web")


def by_a_stranger(shop, plan):
    typed_revision(shop, plan)
    folder = shop.path.parent
    ssh_key(folder / "stranger")
    elsewhere = shutil.copytree(plan.root / ".dwp", folder / "elsewhere/.dwp") / "plans" / plan.name
    run("git", "config", "--global", APPROVAL_KEY, folder / "stranger")
    cli("approve", elsewhere, "--yes")
    shutil.copytree(elsewhere / "approvals", plan.dir / "approvals", dirs_exist_ok=True)


def from_another_plan(shop, plan):
    other = Plan(shop.path, "PLAN_002_store_credit")
    shutil.copy(approve(shop, other), plan.dir / "approvals")
    shutil.rmtree(other.dir)


def from_another_revision(shop, plan):
    typed_revision(shop, plan)
    moved = json.loads(plan.signature.read_text()) | {"contract_id": plan.contract["contract_id"]}
    plan.put("approvals/" + plan.signature.name.replace("revision-1", "revision-2"), json.dumps(moved))


def resigned(shop, plan, namespace):
    """The listed key's signature on the live revision."""
    fields = json.loads(plan.signature.read_text()) | {"contract_id": plan.contract["contract_id"]}
    del fields["signature"]
    made = run("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", shop.path.parent / "lead", stdin=canonical(fields))
    name = plan.signature.name.replace("revision-1", "revision-2")
    plan.put(f"approvals/{name}", json.dumps(fields | {"signature": made.stdout}))


def from_another_role(shop, plan):
    typed_revision(shop, plan)
    resigned(shop, plan, "git")


def replaced(shop, plan):
    plan.signature.write_text(json.dumps(json.loads(plan.signature.read_text()) | {"signed_at": "20260101000000Z"}))


FORGERIES = {
    "a typed approval": (typed_revision, "approval-unsigned"),
    "a typed sign-off": (lambda shop, plan: plan.sign_off(), "approval-unsigned"),
    "a stranger's key": (by_a_stranger, "approval-unsigned"),
    "another plan's": (from_another_plan, "approval-invalid"),
    "another revision's": (from_another_revision, "approval-invalid"),
    "another role's": (from_another_role, "approval-invalid"),
    "deleted": (lambda shop, plan: plan.signature.unlink(), "history-rewritten"),
    "replaced": (replaced, "history-rewritten"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "kept"), [*((case, "ignored") for case in FORGERIES), ("a typed approval", "git"), ("deleted", "git")]
)
def test_a_forgery_fails_at_commit_and_at_the_server(shop, signed, server, case, kept):
    """It is signed before there is a server, from which a commit would fetch a lost signature."""
    server.cli("install", "--server", "--policy", shop.path / POLICY)
    (shop.ignore_plans() if kept == "ignored" else shop).commit()
    ref = signed.ref if kept == "ignored" else "main"
    shop.push(ref)
    forge, rule = FORGERIES[case]
    forge(shop, signed)
    shop.blocked(rule)
    shop.cli("checkpoint", "--adopt") if kept == "ignored" else shop.commit(verify=False)
    shop.refused(rule, ref)


def test_the_same_signature_in_the_approvers_role_counts(shop, signed):
    typed_revision(shop, signed)
    resigned(shop, signed, "delegation-audit-approval")
    assert shop.report()["findings"] == []


def test_a_key_counts_for_the_time_of_signing_and_only_while_it_is_listed(shop, signed, key, tmp_path):
    assert errors(shop.path, approvers(f'lead valid-before="20990101" {key}')) == []
    for line in (f'lead valid-before="20200101" {key}', f"other {ssh_key(tmp_path / 'other')}"):
        assert set(errors(shop.path, approvers(line))) == {"approval-unsigned"}
        assert warnings(shop.path, approvers(line)) == ["approval-invalid"]


def test_a_signed_sign_off_covers_that_event_alone(shop, signed):
    seq = signed.sign_off()["seq"]
    assert "that file is as it was then" in view(shop, signed, "--signoff", seq)
    signed.put("review.txt", "Something else.\n")
    assert "HAS CHANGED" in view(shop, signed, "--signoff", seq)
    signed.put("review.txt", "Read it.\n")
    approve(shop, signed, "--signoff", seq)
    assert shop.rules() == []
    assert f"approved: the sign-off at seq {seq}, signed by lead@example.com" in shop.cli("status").out
    signed.sign_off()
    assert shop.rules() == ["approval-unsigned"]


def test_a_malformed_or_oversized_file_is_a_finding(shop, signed):
    good = json.loads(signed.signature.read_text())
    armor = "-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----\n"
    changes = [
        *({"signature": one} for one in ("", "\0", "\ud800", armor.format("AAAA"), armor.format("A" * 30_000), 7)),
        *({"signed_at": one} for one in ("20261399000000Z", "00010101000000Z", "19700101000000Z", "99991231235959Z")),
        *({"version": 3}, {"root": "\ud800"}, {"plan": "x\n"}, {"signoff": {"seq": 1e30, "sha256": "a" * 64}}),
    ]
    bad = [b"", b"\xff", b"[]", b"[" * 50_000, b" " * 5_000_000, *(json.dumps(good | one) for one in changes)]
    for number, data in enumerate(bad):
        signed.put(f"approvals/{number}.json", data)
    signed.put("approvals/folder/inside.json", "{}")
    (signed.dir / "approvals/link.json").symlink_to(signed.signature.name)
    signed.put("approvals/.DS_Store", "")
    assert shop.rules() == ["approval-invalid"] * (len(bad) + 2)
    shop.blocked("approval-invalid")


def test_status_and_report_show_who_approved_what_and_when(shop, signed, tmp_path):
    signed.amend(widen)
    (one,) = json.loads(shop.cli("status", "--format", "json").stdout)["plans"][0]["approvals"]
    assert one["at"].translate(dict.fromkeys(b"-:T")) == json.loads(signed.signature.read_text())["signed_at"]
    shop.cli("report", "-o", tmp_path / "page.html")
    for shown in (shop.cli("status").out, (tmp_path / "page.html").read_text()):
        assert f"revision 1, signed by lead@example.com at {one['at']}" in shown
        assert "revision 2 is not signed" in shown


@pytest.mark.slow
def test_a_person_signs_in_another_clone_while_the_agent_goes_on(shop, plan, key, server, tmp_path):
    shop.ignore_plans().commit()
    shop.push()
    shop.cli("publish")
    desk = server.clone(tmp_path / "desk")
    desk("config", APPROVAL_KEY, tmp_path / "lead")
    desk.cli("restore", plan.name, "--from", "origin")
    desk.cli("approve", plan.name, "--yes")
    desk.cli("publish")
    plan.start("T-api")
    assert shop.rules() == ["approval-unsigned"]
    shop.cli("fetch")
    assert shop.rules() == [] and len(signatures(plan)) == 1
    shop.cli("publish")
    third = server.clone(tmp_path / "third", hooks=False)
    third.cli("restore", plan.name, "--from", "origin")
    shown = third.cli("status").out
    assert "2 events" in shown and "signed by lead@example.com" in shown


@pytest.fixture
def desk(shop, plan, key, server, tmp_path):
    """An approver's clone, with the plan as it was first published."""
    shop.ignore_plans().commit()
    shop.push()
    shop.cli("publish")
    clone = server.clone(tmp_path / "desk", hooks=False)
    clone("config", APPROVAL_KEY, tmp_path / "lead")
    clone.cli("restore", plan.name, "--from", "origin")
    return clone


def test_it_shows_and_signs_the_revision_and_the_tip_that_the_remote_has_now(shop, plan, desk):
    plan.amend(widen)
    shop.commit("README.md")
    shop.push()
    shop.cli("publish")
    said = desk.cli("approve", plan.name, "--yes").out
    assert "was behind origin" in said and "signed revision 2" in said
    assert f"from {shop.text('rev-parse', 'HEAD')[:12]}" in said


def test_it_signs_nothing_of_a_copy_that_has_diverged_from_a_later_revision(shop, plan, desk):
    plan.amend(widen)
    shop.cli("publish")
    journal = desk.path / ".dwp/plans" / plan.name / "journal.ndjson"
    journal.write_text(journal.read_text() + canonical(json.loads(journal.read_text()) | {"seq": 2}) + "\n")
    assert "lacks revision 2" in desk.cli("approve", plan.name, "--yes", expect=5).out


def test_it_says_when_the_remote_cannot_be_asked_or_an_amendment_is_unfinished(shop, plan, desk, tmp_path):
    assert not re.search("out of date|not finished", view(shop, plan))
    plan.amend(widen, finish=False)
    shop("remote", "set-url", "origin", tmp_path / "gone.git")
    shown = view(shop, plan)
    assert "may be out of date" in shown and "amendment to revision 2 is not finished" in shown


def test_a_ref_that_the_remote_lacks_has_to_be_pushed_first(shop, plan, desk):
    shop("branch", "release/1")
    assert "Push it first" in shop.cli("approve", plan.name, "--yes", "--ref", "release/1", expect=5).out
    assert "has no task T-none" in shop.cli("approve", plan.name, "--yes", "--reopen", "T-none", expect=2).out
    assert signatures(plan) == {}


@pytest.mark.slow
def test_signatures_made_in_two_clones_are_both_kept(shop, signed, server, tmp_path):
    shop.ignore_plans().commit()
    shop.push()
    shop.cli("publish")
    desk = server.clone(tmp_path / "desk")
    desk("config", APPROVAL_KEY, tmp_path / "lead")
    desk.cli("restore", signed.name, "--from", "origin")
    desk.cli("approve", signed.name, "--yes")
    desk.cli("publish")
    signed.amend(widen)
    approve(shop, signed)
    shop.cli("publish")
    assert len(server.text("ls-tree", "-r", "--name-only", signed.ref).split("approvals/")) - 1 == 3
    assert len(signatures(signed)) == 3


@pytest.mark.slow
def test_a_server_on_the_released_version_accepts_a_checkpoint_with_signatures(shop, signed, tmp_path):
    old, server = Released(tmp_path / "old"), Git.init(tmp_path / "old.git", "--bare", hooks=False)
    old.cli("install", "--server", cwd=server.path)
    shop("remote", "add", "origin", server.path)
    shop.ignore_plans().commit()
    shop.cli("publish")
    assert signed.signature.name in server.text("ls-tree", "-r", signed.ref)
    signed.worked().forge()
    shop.cli("checkpoint", "--adopt")
    shop.refused("already-terminal", signed.ref)


@pytest.mark.slow
def test_a_clone_on_the_released_version_cannot_drop_signatures_unnoticed(shop, signed, server, tmp_path):
    shop.ignore_plans().commit()
    shop.cli("publish")
    (shop.path / POLICY).unlink()
    shop.commit(verify=False)
    signed.worked()
    Released(tmp_path / "old").cli("checkpoint", cwd=shop.path)
    assert signed.signature.name not in shop.text("ls-tree", "-r", signed.ref)
    shop.refused("history-rewritten", signed.ref)
