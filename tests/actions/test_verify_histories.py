"""`verify` on histories of every shape: release branches, tags, merges that turn first parents, side policies."""

import json
import time

import pytest

from audits import CHAIN, INVALID, Audit
from harness import Git, run, ssh_key
from plans import canonical
from teams import MAIN, POLICY, Team

pytestmark = pytest.mark.slow
RELEASE_CHAIN = "refs/delegation-audit/landings/heads%2Frelease%2F1"


def first_policy(branch, key):
    return f'[approvals]\n[protect]\nrefs = ["refs/heads/{branch}"]\ncommitters = ["dev@example.com {key}"]\n'


def head(shop):
    return shop.text("rev-parse", "HEAD")


def landing(ref, *, old=None, new, start=None):
    now = time.strftime("%Y%m%d%H%M%SZ", time.gmtime())
    return {
        "version": 1,
        "ref": ref,
        "old": old,
        "new": new,
        "start": start or old,
        "time": now,
        "verdict": "late",
        "default_tip": None,
        "records": {},
        "squashed": [],
    }


def edit(shop, old, new):
    text = (shop.path / POLICY).read_text()
    assert old in text
    shop.write(POLICY, text.replace(old, new))


def strict(audit, *options, expect=0):
    return audit.clone().cli("verify", "--strict", *options, expect=expect)


def test_chain_of_an_unprotected_branch_makes_no_judged_tip(audit, team, shop):
    team.afresh("junk")
    edit(shop, '"refs/heads/main"', '"refs/heads/main", "refs/heads/junk"')
    shop.commit("deploy/run.sh", verify=False)
    shop("commit", "-q", "--allow-empty", "--no-verify", "-m", "Empty")
    shop.push("junk")
    shop.push("HEAD:refs/heads/release/1", expect=1)
    assert "does not protect refs/heads/junk" in shop.cli("record", "--ref", "junk", expect=1).out
    shop.push("HEAD:refs/heads/release/1", expect=1)

    audit.server.cli("uninstall", "--server")
    shop.cli("record", "--ref", "junk")
    shop.push("HEAD:refs/heads/release/1")
    strict(audit, "--ref", "release/1", expect=1)


def test_forged_start_of_a_release_is_not_believed(audit, shop):
    shop("checkout", "-q", "--detach", "origin/main^")
    shop.commit("deploy/run.sh", verify=False)
    bad = audit.behind_the_hook("release/1")
    strict(audit, "--ref", "release/1", expect=1)
    audit.write_chain([landing("refs/heads/release/1", new=bad, start=bad)], chain=RELEASE_CHAIN)
    strict(audit, "--ref", "release/1", expect=1)


def test_pushed_landing_with_another_start_is_refused(audit, shop):
    tip = audit.task()
    (audit.server.path / "hooks/post-receive").unlink()
    shop.push("HEAD:refs/heads/release/1")
    audit.write_chain(
        [landing("refs/heads/release/1", new=tip, start=shop.text("rev-parse", "HEAD^"))], shop, chain=RELEASE_CHAIN
    )
    shop.refused(INVALID, RELEASE_CHAIN)
    audit.server.cli("record")
    strict(audit, "--ref", "release/1")


def test_pushed_landing_does_not_launder_not_enforced(audit, shop):
    own = audit.server.path / "delegation-audit.toml"
    text, start = own.read_text(), audit.tip()
    own.write_text("enforce = false\n" + text)
    (audit.server.path / "hooks/post-receive").unlink()
    shop.commit("deploy/run.sh", verify=False)
    shop.push(MAIN)
    own.write_text(text)
    audit.write_chain([landing("refs/heads/main", old=start, new=audit.tip())], shop)
    shop.push(CHAIN, expect=1)


def test_later_policy_does_not_excuse_a_release_update(audit, team, shop):
    shop.push("HEAD:refs/heads/release/1")
    shop.commit("deploy/run.sh", verify=False)
    audit.behind_the_hook("release/1")
    strict(audit, "--ref", "release/1", expect=1)
    team.afresh()
    time.sleep(1.1)
    team.set_policy("[protect]\n", '[protect]\nopen_paths = ["deploy/"]\n')
    strict(audit, "--ref", "release/1", expect=1)


def test_two_policy_changes_behind_a_merge_of_main(audit, team, shop, tmp_path):
    start = audit.tip()
    team.set_policy("committers = [", f'committers = ["dev2@example.com {ssh_key(tmp_path / "dev2")}", ')
    edit(shop, team.public_key("ci"), ssh_key(tmp_path / "ci2"))
    team.signed_commit(key="dev2")
    shop.push(MAIN)
    team.protect(audit.server.path)
    shop("checkout", "-q", "-B", "old", start)
    team.signed_commit("docs/a.md")
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    shop.push(MAIN)
    shop.push("HEAD:refs/heads/release/1")
    team.signed_commit("fix.txt", key="dev2")
    shop.push("HEAD:refs/heads/release/1")
    strict(audit)
    strict(audit, "--ref", "release/1")


@pytest.mark.parametrize("commits", [1, 2])
def test_policy_by_pull_request(shop, server, tmp_path, commits):
    key = ssh_key(tmp_path / "dev")
    shop("checkout", "-q", "-b", "policy")
    shop.write(POLICY, first_policy("main", key))
    shop.commit(verify=False)
    if commits == 2:
        shop.commit("docs/policy.md", verify=False)
    shop("checkout", "-q", "main")
    shop.commit("meanwhile.txt", verify=False)
    shop.push("main")
    shop("merge", "-q", "--no-ff", "--no-edit", "--no-verify", "policy")
    shop.push("main")
    server.clone(tmp_path / "auditor", hooks=False).cli("verify", "--strict")


def test_release_from_release_on_a_host(audit, team, shop):
    audit.server.cli("uninstall", "--server")
    start = audit.tip()
    shop.push("HEAD:refs/heads/release/1")
    team.approve("--ref", "release/1")
    shop.write("src/api/cards.py", "LIMIT = 1\n")
    shop.commit(verify=False)
    team.submit("--ref", "release/1")
    team.land("release/1")
    audit.clone().cli("record", f"{start}..{head(shop)}", "--ref", "release/1")
    strict(audit, "--ref", "release/1")
    shop.push("HEAD:refs/heads/release/1.1")
    audit.clone().cli("record", f"{'0' * 40}..{head(shop)}", "--ref", "release/1.1")
    strict(audit, "--ref", "release/1.1")


def test_release_from_release_on_a_server_and_parent_deleted(audit, team, shop):
    shop.push("HEAD:refs/heads/release/1")
    team.signed_commit("fix.txt")
    shop.push("HEAD:refs/heads/release/1")
    shop.push("HEAD:refs/heads/release/1.1")
    strict(audit, "--ref", "release/1.1")
    fingerprint = shop.refused("change-unaccounted", ":release/1").partition("fingerprint: ")[2][:16]
    audit.server.cli("waive", fingerprint, "--reason", "End of life")
    shop.push(":release/1")
    strict(audit, "--ref", "release/1.1")


def test_trunk_with_no_origin_head(audit, team, shop):
    team.set_policy('"refs/heads/main"', '"refs/heads/main", "refs/heads/trunk"')
    shop.push("HEAD:refs/heads/trunk", "HEAD:refs/heads/release/1")
    audit.server("symbolic-ref", "HEAD", "refs/heads/trunk")
    audit.server("update-ref", "-d", "refs/heads/main")
    audit.server("update-ref", "-d", CHAIN)
    shop.commit("deploy/run.sh", verify=False)
    audit.behind_the_hook("trunk")
    clone = audit.clone()
    clone.cli("verify", expect=1)
    clone("remote", "set-head", "origin", "-d")
    assert "refs/heads/trunk from" in clone.cli("verify", expect=1).out


def test_side_policy_does_not_stop_verify_of_a_release(shop, server, plan, tmp_path):
    team = Team(shop, plan, tmp_path)
    edit(shop, ', "refs/heads/release/*"', "")
    shop("add", "-A")
    shop("commit", "-q", "--amend", "--no-edit", "--no-verify")
    server("fetch", "-q", shop.path, "+HEAD:refs/heads/main")
    shop("fetch", "-q")
    audit = Audit(team.protect(server.path))
    start = audit.tip()
    team.set_policy('"refs/heads/main"', '"refs/heads/main", "refs/heads/release/*"')
    tip = audit.tip()
    shop.push("HEAD:refs/heads/release/1")
    strict(audit, "--ref", "release/1")
    shop("checkout", "-q", "--detach", start)
    edit(shop, '"refs/heads/main"', '"refs/heads/*", "refs/heads/release/*"')
    shop.commit(verify=False)
    shop.push(f"{team.merge_leaving_aside(tip, 'HEAD')}:main")
    strict(audit, "--ref", "release/1")


def test_approver_of_a_side_policy_cannot_void_a_landing(audit, team, shop, plan, tmp_path):
    tip = audit.tip()
    shop("checkout", "-q", "--detach")
    edit(shop, team.public_key("lead"), ssh_key(tmp_path / "m"))
    shop.commit(verify=False)
    side = head(shop)
    shop.push(f"{team.merge_leaving_aside(tip, side)}:main")
    team.afresh()
    before = audit.tip()
    audit.task()
    strict(audit)
    known = set(plan.dir.rglob("*.json"))
    team.approve_offline(plan.dir, "--withdraw", expect=1)
    (file,) = set(plan.dir.rglob("*.json")) - known
    fields = json.loads(file.read_text().replace(audit.tip(), before))
    del fields["signature"]
    early = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() - 60))
    file = file.rename(file.with_name(file.name.replace(fields["signed_at"], early)))
    fields["signed_at"] = early
    words = "ssh-keygen", "-Y", "sign", "-n", "delegation-audit-approval", "-f", tmp_path / "m"
    file.write_text(json.dumps(fields | {"signature": run(*words, stdin=canonical(fields)).stdout}))
    shop("update-ref", plan.ref, audit.server.text("rev-parse", plan.ref))
    assert "published refs" in shop.cli("publish").out
    strict(audit)


def test_tags_and_several_refs(audit, team, shop):
    team.set_policy('"refs/heads/main"', '"refs/heads/main", "refs/tags/v*"')
    audit.task()
    shop("tag", "-a", "-m", "One", "v1")
    shop.push("v1")
    team.signed_commit("a.txt")
    shop("tag", "v2")
    shop.push(MAIN, "v2", "HEAD:refs/heads/release/2")
    for ref in ("refs/tags/v1", "refs/tags/v2", "release/2", "main"):
        strict(audit, "--ref", ref)
    strict(audit, "v1..v2")
    strict(audit, "..v1")


def test_release_from_before_the_protection(audit, team, shop):
    audit.by_hand()
    shop("checkout", "-q", "--detach", "HEAD~2")
    shop.push("HEAD:refs/heads/release/0")
    team.signed_commit("fix.txt")
    shop.push("HEAD:refs/heads/release/0")
    strict(audit, "--ref", "release/0")


def test_tracked_plan(shop, server, plan, tmp_path):
    audit = Audit(Team(shop, plan, tmp_path, tracked=True).protect(server.path))
    audit.task()
    shop.cli("approve", plan.dir, "--yes", "--reopen", "T-api")
    audit.team.work("LIMIT = 2")
    audit.team.land()
    audit.verify("--strict", days=90)


def test_sha256_first_push_no_witness(tmp_path):
    server = Git.init(tmp_path / "s.git", "--bare", "--object-format=sha256", "-b", "master", hooks=False)
    shop = Git.init(tmp_path / "c", "--object-format=sha256", "-b", "master", hooks=False)
    key = ssh_key(tmp_path / "dev")
    sign = "-c", "gpg.format=ssh", "-c", f"user.signingKey={tmp_path / 'dev'}", "commit", "-S", "-qm", "x"
    shop.write(POLICY, first_policy("master", key))
    server.cli("install", "--server", "--policy", shop.path / POLICY)
    shop("remote", "add", "origin", server.path)
    for number in range(3):
        shop.write("a.txt")
        shop("add", "-A")
        shop(*sign)
        if number:
            shop.push("master")
    shop.cli("fetch")
    shop.cli("verify", "--strict")
    shop.cli("record")


def test_stack(audit, team, shop):
    team.afresh("one")
    team.work()
    team.afresh()
    shop("merge", "-q", "--squash", "one")
    shop.commit(verify=False)
    team.land()
    shop("checkout", "-q", "one")
    team.signed_commit("docs/b.md")
    shop("merge", "-q", "--no-edit", "--no-verify", "origin/main")
    shop.push(MAIN)
    audit.verify("--strict", days=90)


def test_key_with_valid_before(audit, team):
    soon = time.strftime("%Y%m%d", time.gmtime(time.time() + 10 * 86400))
    team.set_policy("lead@example.com ", f'lead@example.com valid-before=\\"{soon}\\" ')
    team.set_policy("ci@example.com ", f'ci@example.com valid-before=\\"{soon}\\" ')
    team.set_policy("dev@example.com ", f'dev@example.com valid-before=\\"{soon}\\" ')
    audit.by_hand()
    audit.task()
    audit.verify("--strict", days=90)


def test_pushed_main_beside_master_with_no_origin_head(audit, team, shop):
    edit(shop, '"refs/heads/main"', '"refs/heads/master"')
    team.signed_commit()
    shop.push(MAIN)
    audit.server("branch", "-m", "main", "master")
    team.protect(audit.server.path)
    audit.server("update-ref", "-d", CHAIN)
    shop.commit("deploy/run.sh", verify=False)
    audit.behind_the_hook("master")
    shop("checkout", "-q", "--orphan", "own")
    edit(shop, '"refs/heads/master"', '"refs/heads/main"')
    shop.commit(verify=False)
    shop.push("HEAD:refs/heads/main")
    clone = audit.clone()
    clone.cli("verify", expect=1)
    clone("remote", "set-head", "origin", "-d")
    clone.cli("verify", "--strict", expect=1)


def test_a_landing_from_nothing_to_nothing_is_invalid(audit):
    audit.by_hand()
    audit.write_chain([*audit.landings(), landing("refs/heads/main", new=None)])
    assert audit.faults() == [(INVALID, None)]


def test_a_removed_committer_cannot_move_the_start_from_a_side_that_still_lists_them(audit, team, shop, tmp_path):
    start = audit.tip()
    team.set_policy(team.public_key("dev"), ssh_key(tmp_path / "next"))
    shop.commit("deploy/run.sh", verify=False)
    bad = head(shop)
    shop("checkout", "-q", "--detach", start)
    shop.write(POLICY, (shop.path / POLICY).read_text() + f'verify_from = "{bad}"\n')
    side = team.signed_commit()
    shop("checkout", "-q", shop.text("commit-tree", "-m", "Merge", "-p", side, "-p", bad, f"{side}^{{tree}}"))
    audit.behind_the_hook()
    report = audit.verify(expect=1)
    assert report["start"]["commit"] == start and "is not used" in report["notes"][0]
