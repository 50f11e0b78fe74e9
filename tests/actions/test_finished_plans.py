"""A plan whose tasks have all landed is judged in its own time, and nothing else can pass for one."""

import json
import shutil
import time

import pytest

from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.finishing.stretch import Stretch
from delegation_audit.protect.records.statements import recent_statements
from delegation_audit.store.policy import choice
from delegation_audit.system import ssh
from delegation_audit.system.git.repo import Repo
from harness import Git, cli, ssh_key
from plans import Plan
from teams import MAIN, POLICY, Team

ONE_TASK = {"api": ["src/api/"]}
COUNTED = "1 finished plan;"
slow = pytest.mark.slow


class Host(Team):
    """Its remote has no hooks, so whatever an agent pushes arrives. The plan is sealed, and has not landed."""

    def __init__(self, shop, plan, folder, tracked=False):
        self.tracked = tracked
        self.remote = Git.init(folder / "host.git", "--bare", hooks=False)
        shop("remote", "add", "origin", self.remote.path)
        seals = f"[seals]\nallowed_signers = {json.dumps(['agent@example.com ' + ssh_key(folder / 'seal')])}\n"
        shop("config", "delegationAudit.signingKey", folder / "seal")
        if not tracked:
            shop.ignore_plans()
        super().__init__(shop, plan, folder, tracked=True, top=seals)  # so that it does not publish unsealed work
        shop.cli("seal", plan.name, "--yes")
        self.first_policy = (shop.path / POLICY).read_text()
        self.share()

    def share(self):
        if self.tracked:
            self.shop.commit(verify=False)
            self.shop.push(MAIN)
        else:
            self.shop.cli("checkpoint", "--adopt", expect=None)
            self.shop.push("refs/delegation-audit/plans/*:refs/delegation-audit/plans/*")
            self.shop("fetch", "origin", "refs/delegation-audit/plans/*:refs/delegation-audit/remotes/origin/plans/*")

    def deliver(self, *tasks, to="main", **fields):
        self.claim(*tasks or ["T-api"], **fields)
        self.shop.push(f"HEAD:refs/heads/{to}")
        return self

    def edit_policy(self, old, new):
        text = (self.shop.path / POLICY).read_text()
        assert old in text
        self.shop.write(POLICY, text.replace(old, new))

    def replace_keys(self, *names, signed=True):
        for name in names:
            self.edit_policy(self.public_key(name).split()[1], ssh_key(self.folder / f"new-{name}").split()[1])
        if signed:
            self.signed_commit()
        else:
            self.shop.commit(verify=False)
        self.shop.push(MAIN)
        return self

    def with_old_policy(self, *command):
        """Runs a command as one who has kept the removed keys would."""
        today = (self.shop.path / POLICY).read_text()
        head = self.shop.text("rev-parse", "HEAD")
        self.shop.write(POLICY, self.first_policy)
        self.shop("commit", "-q", "--no-verify", "-m", "Old keys", POLICY)
        self.shop.cli(*command)
        self.shop("reset", "-q", head)
        self.shop.write(POLICY, today)


def status_of(repo, *options):
    (plan,) = json.loads(repo.cli("status", "--format", "json", *options).stdout)["plans"]
    return plan


def is_finished(host):
    return status_of(host.shop)["finished"]


def findings(repo, *options):
    return [finding["rule"] for finding in repo.report(*options)["findings"]]


def next_second():
    time.sleep(1.01 - time.time() % 1)


@pytest.fixture
def plan(tmp_path):
    return Plan(tmp_path / "shop", surfaces=ONE_TASK)


@pytest.fixture
def host(shop, plan, tmp_path):
    return Host(shop, plan, tmp_path)


@pytest.fixture(params=["ignored", "tracked"])
def either(request, shop, plan, tmp_path):
    return Host(shop, plan, tmp_path, tracked=request.param == "tracked")


def test_plan_is_finished_once_the_protected_ref_has_its_submission(host):
    host.deliver(to="work")
    assert not is_finished(host)
    host.shop.push(MAIN)
    assert is_finished(host)


def test_finished_plan_outlives_its_approver_and_its_seal_key(host):
    host.deliver().replace_keys("lead", "seal")
    assert findings(host.shop) == []


@pytest.mark.parametrize("moves", [False, True], ids=["in place", "to another file"])
def test_finished_plan_outlives_its_keys_where_the_policy_is_a_symbolic_link(host, moves):
    def link_policy_to(target):
        link = host.shop.path / POLICY
        host.shop.write(target, link.read_text())
        link.unlink()
        link.symlink_to(target)

    link_policy_to("config/audit.toml")
    host.signed_commit()
    host.deliver()
    if moves:
        link_policy_to("config/policy.toml")
    host.replace_keys("lead", "seal")
    assert (host.shop.path / POLICY).is_symlink()
    assert findings(host.shop) == [] and is_finished(host)


@slow
def test_leavers_approval_that_was_replaced_is_a_warning_only_until_the_plan_is_finished(host):
    host.replace_keys("lead")
    host.shop("config", "delegationAudit.approvalKey", host.folder / "new-lead")
    host.shop.cli("approve", host.plan.name, "--yes")
    host.share()
    assert findings(host.shop) == ["approval-invalid"]
    assert findings(host.deliver().shop, "--strict") == []


@slow
def test_plan_that_has_not_landed_goes_by_todays_keys(host):
    host.replace_keys("lead", "seal")
    assert {"approval-unsigned", "seal-invalid"} <= set(findings(host.shop))


@slow
@pytest.mark.parametrize("setting", ["revoked_keys", "require_touch"])
@pytest.mark.parametrize("has_landed", [True, False])
def test_later_condition_spares_only_a_finished_plan_whatever_is_cached(host, setting, has_landed):
    if has_landed:
        host.deliver()
    assert findings(host.shop) == []
    value = [host.public_key("lead"), host.public_key("seal")] if setting == "revoked_keys" else True
    host.edit_policy("[protect]\n", f"[protect]\n{setting} = {json.dumps(value)}\n")
    host.signed_commit()
    host.shop.push(MAIN)
    rules = findings(host.shop)
    assert rules == [] if has_landed else "approval-unsigned" in rules
    assert ("seal-invalid" in rules) == (setting == "revoked_keys" and not has_landed)


@slow
def test_every_command_judges_a_finished_plan_in_its_time(either):
    shop = either.deliver().replace_keys("lead", "seal").shop
    shop.commit("README.md", verify=False)
    for options in ([], ["--staged"], ["--rev", "HEAD"], ["--checkpoints"]):
        assert findings(shop, *options) == []
    shown = status_of(shop)
    assert [approval["by"] for approval in shown["approvals"]] == ["lead@example.com"]
    assert shown["delegations"][0]["sealed"] and shown["unsigned_revision"] is None
    assert shop.commit("README.md").out.endswith(": no errors\n")
    either.plan.observe()
    shop.commit()
    shop("push", "origin", "HEAD:refs/heads/work")
    shop.cli("publish")
    assert is_finished(either)


@slow
def test_fresh_clone_and_server_agree(team, server, tmp_path):
    team.work()
    team.land()
    team.set_policy(team.public_key("lead").split()[1], ssh_key(tmp_path / "next").split()[1])
    clone = server.clone(tmp_path / "auditor")
    clone.cli("fetch")
    for repo in (clone, server):
        assert findings(repo, "--checkpoints") == []
        assert repo.cli("status", "--checkpoints").stdout.startswith(COUNTED)
    team.plan.observe()
    team.shop.cli("publish")
    team.plan.start("T-api")
    team.plan.gate()
    team.shop.cli("checkpoint", "--adopt")
    team.shop.refused("approval-unsigned", team.plan.ref)


@slow
def test_finished_plans_are_counted_and_listed_when_asked_for(either, tmp_path):
    shop, plan = either.deliver().shop, either.plan
    assert shop.cli("status").stdout == f"{COUNTED} `delegation-audit status --all` lists it\n"
    doctor = shop.cli("doctor", expect=None).stdout
    assert COUNTED in doctor and plan.name not in doctor
    for asked in ("--all", plan.dir, plan.journal):
        assert "finished: all of its tasks have landed" in shop.cli("status", asked).stdout
    assert plan.name not in shop.cli("status", ".").stdout
    for options, is_listed in (([], False), (["--all"], True)):
        shop.cli("report", "--output", page := tmp_path / "page.html", *options)
        assert (plan.name in page.read_text()) == is_listed


DAMAGE = {
    "a changed event": lambda plan: plan.edit(2, note="Other words."),
    "a cut journal": lambda plan: plan.set_lines(plan.lines()[:-1]),
    "a forged end": lambda plan: plan.forge(),
    "a changed result": lambda plan: plan.result("d1").write_text("{}"),
    "no seal": lambda plan: (plan.dir / "journal.seal").unlink(),
    "no approval": lambda plan: shutil.rmtree(plan.dir / "approvals"),
}


@slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_a_finished_plan_is_still_an_error(either, damage):
    shop = either.deliver().replace_keys("lead", "seal").shop
    DAMAGE[damage](either.plan)
    assert shop.rules()
    assert either.plan.name in shop.cli("status").stdout
    assert either.plan.name in shop.cli("doctor", expect=None).stdout
    shop.commit(expect=1)


def add_task(contract):
    contract["tasks"].append(contract["tasks"][0] | {"id": "T-more", "touched_surface": ["src/more/"]})


def work_again(host):
    host.plan.ts = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 60))
    host.plan.start("T-api")
    host.plan.gate()


REOPENINGS = {
    "a reopened task": lambda host: host.shop.cli("approve", host.plan.name, "--yes", "--reopen", "T-api"),
    "a new task": lambda host: host.plan.amend(add_task),
    "an open delegation": lambda host: host.plan.launch("d2"),
    "a new start": lambda host: host.plan.start("T-api"),
    "a task done again": work_again,
}


@slow
@pytest.mark.parametrize("change", REOPENINGS)
def test_more_to_do_makes_a_plan_unfinished_again(either, change):
    REOPENINGS[change](either.deliver())
    assert not is_finished(either)
    either.share()
    assert not is_finished(either)


@slow
def test_renewal_leaves_a_plan_finished_and_a_reopened_task_can_land_again(host):
    host.deliver().approve()
    assert is_finished(host)
    host.approve("--reopen", "T-api")
    assert not is_finished(host)
    assert is_finished(host.deliver())


@slow
@pytest.mark.parametrize("fields", [{"contract_id": "a" * 64}, {"root": "other"}])
def test_submission_of_something_else_finishes_nothing(host, fields):
    assert not is_finished(host.deliver(**fields))


@slow
def test_local_main_finishes_nothing(host):
    host.claim("T-api")
    assert not is_finished(host)
    host.shop("update-ref", "-d", "refs/remotes/origin/main")
    assert not is_finished(host)


@slow
def test_plan_is_finished_only_once_it_has_landed_on_each_ref(host):
    host.shop.push("HEAD:refs/heads/release/1")
    host.approve("--ref", "release/1")
    assert not is_finished(host.deliver())
    host.shop.push("HEAD:refs/heads/release/1")
    next_second()
    assert is_finished(host.replace_keys("lead"))


@slow
def test_removed_seal_key_vouches_for_no_later_event(either):
    either.deliver().replace_keys("seal")
    next_second()
    either.plan.start("T-api")
    either.plan.launch("d2", prompt=True)
    either.plan.end("d2")
    either.plan.gate()
    either.with_old_policy("seal", either.plan.name, "--yes")
    assert "seal-invalid" in findings(either.shop)
    either.share()
    assert "seal-invalid" in findings(either.shop)


@slow
def test_finished_plan_may_be_sealed_again_with_the_new_key(host):
    host.deliver().replace_keys("lead", "seal")
    host.shop("config", "delegationAudit.signingKey", host.folder / "new-seal")
    host.shop.cli("seal", host.plan.name, "--yes")
    assert findings(host.shop) == []


@slow
def test_removed_approver_signs_nothing_later(either):
    either.deliver().replace_keys("lead")
    next_second()
    either.with_old_policy("approve", either.plan.name, "--yes")
    either.share()
    assert "approval-invalid" in findings(either.shop)
    assert not is_finished(either)


@slow
def test_submission_on_a_branch_from_before_the_removal_brings_no_key_back(host):
    shop, before = host.shop, host.shop.text("rev-parse", "HEAD")
    host.replace_keys("lead")
    shop("checkout", "-q", "-b", "stale", before)
    host.claim("T-api")
    shop("merge", "-q", "--no-verify", "--no-edit", "origin/main")
    shop.push(MAIN)
    assert "approval-unsigned" in findings(shop)


@slow
def test_policy_that_stood_only_between_two_tips_counts_for_nothing(host):
    shop = host.replace_keys("lead").shop
    today = (shop.path / POLICY).read_text()
    shop.write(POLICY, host.first_policy)
    host.claim("T-api")
    shop.write(POLICY, today)
    shop.commit(verify=False)
    shop.push(MAIN)
    assert "approval-unsigned" in findings(shop)


@slow
@pytest.mark.parametrize("signed", [True, False])
def test_return_to_an_earlier_policy_takes_a_committers_signature(host, signed):
    shop = host.replace_keys("lead", signed=False).shop
    earlier = (shop.path / POLICY).read_text()
    shop.write(POLICY, host.first_policy)
    host.signed_commit()
    host.deliver()
    shop.write(POLICY, earlier)
    if signed:
        host.signed_commit()
    else:
        shop.commit(verify=False)
    shop.push(MAIN)
    assert is_finished(host) == signed


@slow
def test_squashed_change_of_keys_needs_no_signature(host):
    assert is_finished(host.deliver().replace_keys("lead", signed=False).replace_keys("seal", signed=False))
    assert findings(host.shop) == []


@slow
def test_seals_that_were_asked_for_later_are_not_missed(team):
    team.work()
    team.land()
    assert COUNTED in team.shop.cli("status").stdout
    line = json.dumps(["agent@example.com " + ssh_key(team.folder / "seal")])
    team.set_policy("[approvals]", f"[seals]\nallowed_signers = {line}\n[approvals]")
    assert findings(team.shop) == []
    team.plan.launch("d2")
    assert "seal-missing" in findings(team.shop)


@slow
@pytest.mark.parametrize(("approved", "landed", "is_waived"), [(20, 15, True), (20, 5, False), (5, 15, False)], ids=str)
def test_waiver_counts_if_it_did_on_the_day_of_the_landing(host, monkeypatch, approved, landed, is_waived):
    """Each time is in days before now, and the waiver ran out ten days ago."""
    shop, now = host.shop, time.time()
    (approval,) = (host.plan.dir / "approvals").iterdir()
    shop.push("--delete", host.plan.ref)
    Git.init(host.folder / "server.git", "--bare", hooks=False)
    host.sign_again(approval, now - approved * 86400)
    shop.push("--delete", host.plan.ref)
    for ref in shop.text("for-each-ref", "--format=%(refname)", "refs/delegation-audit/").split():
        shop("update-ref", "-d", ref)
    host.plan.result("d1").write_text("{}")
    host.share()
    (fault,) = shop.report()["findings"]
    until = time.strftime("%Y-%m-%d", time.gmtime(now - 10 * 86400))
    waiver = f'[[waivers]]\nfingerprint = "{fault["fingerprint"]}"\nreason = "Known"\nuntil = "{until}"\n'
    host.edit_policy("[approvals]", f"{waiver}[approvals]")
    host.signed_commit()
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(now) - landed * 86400} +0000")
    host.deliver()
    assert findings(shop) == ([] if is_waived else [fault["rule"]])
    assert findings(shop, "--checkpoints") == ([] if is_waived else [fault["rule"]])


@slow
def test_folder_of_a_finished_plan_may_go(host):
    shop = host.shop
    shutil.rmtree(host.plan.dir)
    assert "plan-removed" in shop.commit("README.md").out
    host.deliver()
    for _ in range(2):
        assert "plan-removed" not in shop.commit("README.md").out
    assert findings(shop) == []
    shop("update-ref", "refs/remotes/origin/main", "origin/main~")
    assert "plan-removed" in shop.commit("README.md").out


@slow
def test_tracked_folder_of_a_finished_plan_may_go(shop, plan, tmp_path):
    host = Host(shop, plan, tmp_path, tracked=True)
    shutil.rmtree(plan.dir)
    assert findings(shop) == ["plan-removed"]
    shop("checkout", "-q", "--", ".dwp")
    host.deliver()
    shutil.rmtree(plan.dir)
    assert findings(shop) == []
    assert "plan-removed" not in shop.commit().out


@slow
@pytest.mark.parametrize("lands", [True, False])
def test_only_an_unfinished_plan_is_told_that_it_is_behind(host, tmp_path, lands):
    if lands:
        host.deliver()
    other = host.remote.clone(tmp_path / "other")
    other.cli("restore", host.plan.name, "--from", "origin")
    host.plan.observe()
    next_second()
    host.approve()
    other("fetch", "origin", "refs/delegation-audit/plans/*:refs/delegation-audit/remotes/origin/plans/*")
    for command in (["status", "--all"], ["doctor"], ["publish"]):
        assert ("is behind" in cli(*command, cwd=other.path, expect=None).out) != lands
    assert status_of(other)["sync"] == "behind"


@slow
def test_many_plans_are_told_apart_in_any_order_of_their_bases(host):
    plans = []
    for number in range(9, 2, -1):
        plans.append(plan := Plan(host.shop.path, f"PLAN_00{number}_more", surfaces=ONE_TASK))
        host.shop.cli("approve", plan.dir, "--yes")
        plan.start("T-api")
        plan.gate()
        host.deliver("T-api" if number % 2 else "T-other", plan=plan)
    host.shop.cli("publish")
    shown = json.loads(host.shop.cli("status", "--format", "json").stdout)["plans"]
    assert {plan["plan"] for plan in shown if plan["finished"]} == {plan.name for plan in plans[::2]}


@slow
def test_statements_are_found_by_recent_commits_where_there_are_many(host):
    host.work()
    host.attest()
    host.shop.commit("README.md", verify=False)
    repo = Repo(str(host.shop.path))
    witnesses = choice.on_disk(repo.top).keyring(WITNESS)
    by_date, by_commits = (recent_statements(repo, witnesses, ssh.verify, most) for most in (1, 0))
    assert by_date == by_commits and [stored.by for stored in by_date] == ["ci@example.com"]


@slow
def test_finished_plan_is_restored_and_repaired_after_its_keys_have_gone(host, tmp_path):
    host.deliver().replace_keys("lead", "seal")
    other = host.remote.clone(tmp_path / "other")
    other.cli("restore", host.plan.name, "--from", "origin")
    assert other.commit("README.md").out.endswith(": no errors\n")
    lines = host.plan.lines()
    host.plan.forge()
    host.shop.cli("repair", host.plan.name, expect=None)
    assert host.plan.lines() == lines and findings(host.shop) == []


@slow
def test_published_checkpoint_of_a_later_format_leaves_a_plan_unfinished(host):
    shop, ref = host.deliver().replace_keys("lead").shop, host.plan.ref
    later = shop.text("commit-tree", "-p", ref, "-m", "Later\n\nCheckpoint-Format: 9", f"{ref}^{{tree}}")
    shop("update-ref", ref.replace("/plans/", "/remotes/origin/plans/"), later)
    assert "approval-unsigned" in findings(shop)


def test_the_end_of_a_shallow_clone_adds_no_submission(shop, tmp_path):
    said = {"version": 1, "plan": "PLAN_001_gift_cards", "root": "", "contract_id": "0" * 64, "tasks": ["T-api"]}
    shop.write(".delegation-audit/submissions/a.json", json.dumps(said))
    shop.commit(verify=False)
    tip, shallow = shop.text("rev-parse", "HEAD"), shop.clone(tmp_path / "shallow", "--depth=1", hooks=False)
    assert Stretch(Repo(str(shop.path)), tip).submissions and not Stretch(Repo(str(shallow.path)), tip).submissions
