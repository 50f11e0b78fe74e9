"""What users of the released version rely on still holds."""

import json
import random
import re
import shutil

import pytest

from delegation_audit.actions.check.disk import check_paths
from delegation_audit.journal.records.policy import Policy, Waiver
from delegation_audit.journal.rules.catalog import RULES
from harness import SHARED, Git, cli, ssh_key
from plans import Plan, write
from random_plans import any_step
from released import Released

pytestmark = pytest.mark.slow
HONEST = sorted((SHARED / "corpus/honest").glob("*"))
DOCUMENTS = ["state.json", "contract.json", "manifest.json", "journal.seal", "contracts/contract.r2.json"]
DOCUMENTS += [f"analysis_results/delegations/d1/{name}.json" for name in ("request", "receipt")]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"))


@pytest.fixture
def clone(tmp_path):
    repo = Git.init(tmp_path / "shop", hooks=False).ignore_plans()
    repo.commit("README.md")
    return repo


def launch(plan, name):
    given = json.dumps({"delegation_id": name, "via": "agentkit", "prompt_digest": "sha256:" + "a" * 64})
    return "delegate", "launch", "--plan", plan.dir, "--task", "T-api", "--json", given, "--worktree", f"../{name}"


def assert_still_waived(released, root, signers=()):
    """Each of the released version's findings is waived by its fingerprint, or is not found today at all."""
    policy = write(root.parent / "policy.toml", f"[seals]\nallowed_signers = {json.dumps(signers)}" * bool(signers))
    old = json.loads(released.cli("check", root, "--policy", policy, "--format", "json", expect=None).stdout)[
        "findings"
    ]
    waivers = {one["fingerprint"]: Waiver("Seen") for one in old}
    before, after = (
        check_paths([str(root)], Policy(signers=signers, waivers=given)).outcome for given in ({}, waivers)
    )
    lapsed = {(one["rule"], one["message"]) for one in old if one["fingerprint"] not in after.waived}
    assert not lapsed & {(one.rule, one.message) for one in after.findings}
    assert not {rule for rule, _ in lapsed} & {one.rule for one in after.findings}, (lapsed, before.findings)
    return len(after.waived)


@pytest.mark.parametrize("root", sorted((SHARED / "corpus/forged").glob("*")), ids=lambda root: root.name)
def test_a_released_fingerprint_waives_its_forgery_of_the_corpus(released, tmp_path, root):
    assert assert_still_waived(released, shutil.copytree(root, tmp_path / "shop"))


@pytest.mark.parametrize("seed", range(25))
def test_released_fingerprints_waive_random_faults(released, plan, seed):
    chance = random.Random(seed)
    for _ in range(25):
        any_step(plan, chance)
    assert assert_still_waived(released, plan.root)


@pytest.mark.parametrize("file", DOCUMENTS)
@pytest.mark.parametrize("text", ["{", "{}", "[]", "\ufeff{}"])
def test_a_released_fingerprint_waives_a_broken_file(released, tmp_path, plan, file, text):
    plan.worked().put(file, text)
    signers = (f"lead {ssh_key(tmp_path / 'key')}",) * (file == "journal.seal")
    assert assert_still_waived(released, plan.root, signers)


def test_a_released_waiver_of_a_delegates_change_still_waives(released, tmp_path, clone, plan):
    clone.write(".gitignore", "")
    plan.start("T-api")
    plan.launch("d1")
    clone.commit()
    delegate, span = clone.worktree("d1"), ("--range", "main..HEAD", "--policy", write(tmp_path / "policy.toml", ""))
    delegate.commit("README.md", ".dwp/notes.md")
    old = json.loads(released.cli("check", *span, "--format", "json", cwd=delegate.path, expect=1).stdout)["findings"]
    assert sorted(delegate.rules(*span)) == sorted(one["rule"] for one in old) != []
    for one in old:
        released.cli("waive", one["fingerprint"], "--reason", "Seen", *span[2:], cwd=delegate.path)
    assert "2 waived" in delegate.cli("check", *span).out


@pytest.mark.usefixtures("addons")
def test_its_checkpoints_seals_and_policies_open(released, tmp_path, clone, plan):
    clone.policy(f'[seals]\nallowed_signers = ["lead {ssh_key(tmp_path / "key")}"]\n')
    clone("config", "delegationAudit.signingKey", tmp_path / "key")
    plan.start("T-api")
    released.cli(*launch(plan, "d1"), cwd=clone.path)
    plan.observe(seq=9, ts=plan.events()[-1]["ts"])
    (fault,) = json.loads(released.cli("check", "--format", "json", cwd=clone.path, expect=1).stdout)["findings"]
    released.cli("waive", fault["fingerprint"], "--reason", "Seen", cwd=clone.path)
    clone.commit()
    released.cli("checkpoint", cwd=clone.path)
    events = plan.events()
    shutil.rmtree(plan.dir)
    assert "1 waived" in clone.cli("check", "--checkpoints", "--strict").out
    clone.cli("restore", plan.name)
    assert plan.events() == events
    clone.cli(*launch(plan, "d2"))
    assert "1 waived" in released.cli("check", "--strict", cwd=clone.path).out


def test_a_plan_that_it_adopted_stays_adopted(released, clone, plan):
    plan.worked().forge()
    plan.put("state.json", "{")
    released.cli("checkpoint", "--adopt", cwd=clone.path)
    clone.cli("install")
    plan.observe()
    clone.commit()
    plan.end("d1", "cancelled")
    clone.blocked("already-terminal")


def test_its_hooks_run_on_todays_package(tmp_path, clone, plan):
    old, server = Released(tmp_path / "old"), Git.init(tmp_path / "server.git", "--bare", hooks=False)
    old.cli("install", cwd=clone.path)
    old.cli("install", "--server", cwd=server.path)
    old.upgrade()
    clone("remote", "add", "origin", server.path)
    clone.write(".gitignore", "")
    plan.worked()
    clone.commit()
    clone("push", "origin", "main")
    assert all(any(repo.path.glob("**/delegation-audit/cache/*")) for repo in (clone, server))  # which only today's has
    plan.forge()
    clone.blocked("already-terminal")
    clone.commit(verify=False)
    said = clone("push", "origin", "main", expect=1).out
    assert "error[already-terminal]" in said and "remote:" not in said
    clone.refused("already-terminal")


@pytest.mark.parametrize("root", [None, *HONEST], ids=lambda root: root.name if root else "generated")
def test_its_server_accepts_todays_checkpoints(released, tmp_path, clone, root):
    server = Git.init(tmp_path / "server.git", "--bare", hooks=False)
    released.cli("install", "--server", cwd=server.path)
    clone("remote", "add", "origin", server.path)
    if root:
        shutil.copytree(root / ".dwp", clone.path / ".dwp", copy_function=shutil.copyfile)
    plan = Plan(clone.path, "PLAN_900_gift_cards")
    for change in (plan.worked, lambda: (plan.roll(), plan.amend(), plan.start("T-docs"), plan.sign_off())):
        change()
        clone.cli("publish")
        assert server.text("for-each-ref") == clone.text("for-each-ref", "refs/delegation-audit/plans") != ""
    assert '"accepted"' in (server.path / "delegation-audit.log").read_text()


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, each in value.items() for found in (f"{path}.{key}", *keys(each, f"{path}.{key}"))}
    return {found for each in value for found in keys(each, path)} if isinstance(value, list) else set()


@pytest.mark.parametrize("command", ["check --format json", "check --format sarif", "status --format json"])
def test_json_keeps_its_keys(released, plan, command):
    plan.worked().forge()
    plan.start("T-web")
    plan.launch("d2", "T-web")
    old = released.cli(*command.replace("status --format json", "status --json").split(), plan.root, expect=None)
    new = cli(*command.split(), plan.root, expect=None)
    assert set() < keys(json.loads(old.stdout)) <= keys(json.loads(new.stdout))
    assert old.returncode == new.returncode


def test_rules_commands_and_flags_keep_their_names(released):
    names = released.evaluate("from delegation_audit.rules.catalog import RULES; print(*RULES)").split()
    assert len(names) > 40 and set(names) <= set(RULES)
    pending, seen, removed = [[]], 0, {}
    while pending:
        command = pending.pop()
        old, new = (one(*command, "--help").stdout for one in (released.cli, cli))
        if gone := set(re.findall(r"--[a-z-]+", old)) - set(re.findall(r"--[a-z-]+", new)):
            removed[" ".join(command)] = gone
        pending += [[*command, name] for name in re.findall(r"^  ([a-z]+)  ", old.partition("Commands:")[2], re.M)]
        seen += 1
    assert seen > 12
    assert removed == {"status": {"--json"}}  # as the changelog says


@pytest.mark.usefixtures("addons")
def test_exit_codes_keep_their_meanings(released, plan):
    def codes(*command):
        return [one(*command, cwd=plan.root, expect=None).returncode for one in (released.cli, cli)]

    assert codes(*launch(plan, "d1")) == [5, 5]
    assert codes("check") == [0, 0]
    plan.observe(ts="2020-01-01T00:00:00Z")
    assert codes("check") + codes("check", "--strict") == [0, 0, 1, 1]
    plan.observe(seq=99)
    assert codes("check") == [1, 1]
    assert codes("check", "nowhere") + codes("check", "--no-such-flag") + codes("check", "--staged") == [2] * 6
