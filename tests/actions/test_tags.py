"""Tags and shadowing refs under [protect]: on a server, before a push, and in `verify REV`."""

import json
import re

import pytest

from audits import CHAIN, Audit
from harness import BIN, Git, cli, run, script
from pgp import listing
from teams import MAIN, POLICY, Team

pytestmark = pytest.mark.slow
TAG, SHADOW = "tag-unaccounted", "ref-shadows"
ZERO = "0" * 40


def head(shop, revision="HEAD"):
    return shop.text("rev-parse", revision)


def stray(team):
    """A commit that has not landed."""
    team.afresh("stray")
    team.shop.commit("src/stray.py", verify=False)
    return head(team.shop)


def sign_tag(team, name, *target, key="dev"):
    team.signed("tag", "-f", "-s", "-m", "Release", name, *target, key=key)


def waive(server, said):
    for fingerprint in set(re.findall(r"\b[0-9a-f]{16}\b", said)):
        server.cli("waive", fingerprint, "--reason", "Published by mistake")


def hook(server, *lines, expect):
    """What pre-receive says to commands that no stock client would send."""
    stdin = "".join(f"{line}\n" for line in lines)
    return run(BIN / "delegation-audit-hook", "pre-receive", cwd=server.path, stdin=stdin, expect=expect).out


@pytest.mark.parametrize("mode", ["pinned", "following", "neither"])
def test_a_tag_names_what_has_landed_and_then_stays(shop, server, plan, tmp_path, mode):
    team = Team(shop, plan, tmp_path, protect='open_tags = ["nightly", "up/*", "ma*"]\n')
    if mode == "pinned":
        team.protect(server.path)
    elif mode == "following":
        cli("install", "--server", "--follow", server.path)
    audit = Audit(team)
    earlier, tip = audit.task(), audit.by_hand()
    shop("tag", "-a", "-m", "One", "v1", earlier)
    shop("tag", "-a", "-m", "Nested", "v1-again", "v1")
    shop("push", "origin", "v1", "v1-again", f"{tip}:refs/tags/v2", f"{earlier}~3:refs/tags/old")
    assert "never the tip" in shop.refused(TAG, f"{earlier}~:refs/tags/v3")

    stray(team)
    assert "has not landed" in shop.refused(TAG, "HEAD:refs/tags/v3")
    assert "is not a commit" in shop.refused(TAG, "HEAD^{tree}:refs/tags/tree")
    shop.refused(TAG, "HEAD:README.md:refs/tags/blob")
    shop.push("HEAD:refs/tags/nightly", "HEAD:refs/tags/up/a/b", "HEAD:refs/heads/feature/main")
    shop.push("-f", "HEAD~:refs/tags/nightly", ":refs/tags/up/a/b")
    shop.refused(TAG, "HEAD:refs/tags/Nightly-2")
    names = "tags/main", "tags/origin/main", "heads/origin/main", f"replace/{tip}", "heads/v2", f"heads/{earlier[:9]}"
    said = shop.refused(SHADOW, *(f"{tip}:refs/{name}" for name in names))
    assert all(f"could read refs/{name} in" in said for name in names)
    shop.push(f"{tip}:refs/tags/{tip[:9]}", f"{tip}:refs/tags/20240101")

    for change in (f"+{tip}:refs/tags/v1", ":refs/tags/v2"):
        waive(server, shop.refused(TAG, change))
        assert f"warning[{TAG}]" in shop("push", "origin", change).out
    shop.refused(TAG, f"+{earlier}:refs/tags/v1")


def test_a_tag_comes_with_the_update_that_lands_it(team, shop, server):
    team.signed_commit("VERSION")
    shop("tag", "-a", "-m", "One", "v1")
    bump = team.signed_commit("VERSION")
    team.signed_commit("CHANGELOG.md")
    shop("tag", "-a", "-m", "Two", "v2")
    shop.refused(TAG, "v1")
    shop("push", "--follow-tags", "origin", "main")
    shop("push", "origin", f"{bump}:refs/tags/later")
    before, third = head(shop), team.signed_commit("VERSION")
    shop("push", "--atomic", "origin", "main", "HEAD:refs/tags/v3")
    assert server.text("tag").split() == ["later", "v1", "v2", "v3"]

    # Git would turn each of these branches down, and take the tag.
    shop("checkout", "-q", "-b", "side", before)
    side = team.signed_commit("other.txt")
    shop.push("side")
    assert TAG in hook(server, f"{before} {side} refs/heads/main", f"{ZERO} {side} refs/tags/v4", expect=1)
    shop("checkout", "-q", "-b", "rival", third)
    rivals = [team.signed_commit("rival.txt"), team.signed_commit("rival.txt")]
    shop.push("rival")
    twice = [f"{third} {rival} refs/heads/main" for rival in rivals]
    assert TAG in hook(server, *twice, f"{ZERO} {rivals[1]} refs/tags/v4", expect=1)
    shop.push(f"{third}:refs/heads/release/1")
    shop.refused(TAG, "HEAD:refs/heads/release/1/x", "HEAD:refs/tags/v4")
    shop.push("HEAD:refs/heads/release/2", "HEAD:refs/tags/v4")
    # Git deletes whatever the stated old value is.
    assert TAG in hook(server, f"{ZERO} {ZERO} refs/tags/v1", expect=1)

    # A signed commit that was only merged is not on the line.
    shop("checkout", "-q", "-b", "merged", third)
    merged = team.signed_commit("merged.txt")
    shop("checkout", "-q", "main")
    team.signed("merge", "-q", "--no-ff", "--no-verify", "-m", "Merge", "merged")
    shop.push("main")
    shop.refused(TAG, f"{merged}:refs/tags/v5")


def test_no_tag_passes_while_the_branchs_policy_cannot_be_read(shop, server, plan, tmp_path):
    audit = Audit(Team(shop, plan, tmp_path))
    shop.write(POLICY)
    shop.commit(verify=False)
    audit.behind_the_hook()
    assert "is not valid" in shop.push("HEAD:refs/tags/v1", expect=1).out
    shop.push("HEAD:refs/heads/work")


def test_the_update_hook_judges_each_ref_by_itself(team, shop, server):
    (server.path / "hooks/pre-receive").unlink()
    script(server.path / "hooks/update", f'exec {BIN}/delegation-audit-hook update "$@"')
    team.signed_commit("VERSION")
    shop.push("main")
    shop.push("HEAD:refs/tags/v1")
    stray(team)
    said = shop.push("stray", "HEAD:refs/tags/v2", "HEAD:refs/tags/main", ":refs/tags/v1", expect=1).out
    assert said.count(f"error[{TAG}]") == 3 and SHADOW in said
    assert server.text("tag") == "v1" and head(server, "stray") == head(shop)


def test_a_committer_signs_a_tag_of_anything_under_one_name(audit, team, shop):
    stray(team)
    sign_tag(team, "v1")
    sign_tag(team, "key", "HEAD:README.md")
    shop("push", "origin", "v1", "key")
    assert "under another name, v1" in shop.refused(TAG, "v1:refs/tags/v2")
    sign_tag(team, "v2", key="lead")
    assert "no committer's" in shop.refused(TAG, "v2")

    sign_tag(team, "v3")
    signed = shop("cat-file", "tag", "v3").stdout
    shop("tag", "-f", "-a", "-m", "Wrapped", "v3", "v3")
    shop.refused(TAG, "v3")
    for kind, text in (("blob", signed), ("tag", signed.replace("Release", "Altered"))):
        shop.refused(TAG, shop.text("hash-object", "-w", "-t", kind, "--stdin", stdin=text) + ":refs/tags/v3")

    assert "on the word of dev@example.com" in audit.verify("v1", "--strict")["notes"][0]
    team.afresh()
    shop.write(POLICY, (shop.path / POLICY).read_text() + f"revoked_keys = [{json.dumps(team.public_key('dev'))}]\n")
    shop.commit(verify=False)
    audit.behind_the_hook()
    sign_tag(team, "v4", "stray")
    assert "revoked" in shop.refused(TAG, "v4")
    assert [rule for rule, _ in audit.faults("v1")] == [TAG]


def test_a_tag_signed_with_openpgp(shop, server, plan, tmp_path, gpg):
    pat, gone, other = (gpg.key(f"{name} <{name}@example.com>") for name in ("pat", "gone", "other"))
    protect = listing(gpg.export(pat), gpg.export(gone)) + f'revoked_keys = ["{gone}"]\n'
    stray(Team(shop, plan, tmp_path, protect=protect).protect(server.path))
    for name, key in (("v1", pat), ("v2", gone), ("v3", other)):
        shop("tag", "-u", key, "-m", "Release", name, env={"GNUPGHOME": gpg.home})
    shop("push", "origin", "v1")
    assert "under another name" in shop.refused(TAG, "v1:refs/tags/v4")
    assert "revoked" in shop.refused(TAG, "v2")
    shop.refused(TAG, "v3")


def test_an_old_repository_brings_its_tags_by_the_thousand(team, shop, tmp_path):
    old = head(shop, "HEAD~")
    shop("update-ref", "--stdin", stdin="".join(f"create refs/tags/v0.{number} {old}\n" for number in range(2000)))
    for name, options in (("plain", []), ("pinned", ["--policy", shop.path / POLICY])):
        server = Git.init(tmp_path / f"{name}.git", "--bare", hooks=False)
        cli("install", "--server", *options, server.path)
        if options:  # nobody has signed the old history
            waive(server, shop("push", "--no-verify", server.path, "main", expect=1).out)
        shop("push", server.path, "main", "--tags")
        shop("push", server.path, f"{old}:refs/tags/found-later")
        assert len(server.text("tag").split()) == 2001


def test_aliases_protected_tags_and_shadows_that_exist(team, shop, server):
    team.set_policy('"refs/heads/main"', '"refs/heads/main", "refs/tags/*"')
    first = head(shop)
    shop.push("HEAD:refs/tags/v1", "HEAD:refs/heads/dev")
    tip = team.signed_commit("a.txt")
    shop.push(MAIN)
    shop.refused(TAG, "+HEAD:refs/tags/v1")
    server("symbolic-ref", "refs/heads/alias", "refs/tags/v1")
    server("symbolic-ref", "refs/tags/stable", "refs/heads/dev")
    server("symbolic-ref", "refs/tags/latest", "refs/heads/main")
    assert "refs/tags/v1 would move" in shop.refused(TAG, "HEAD:refs/heads/alias")
    assert "refs/tags/stable would move" in shop.refused(TAG, "HEAD:refs/heads/dev")
    server("symbolic-ref", "-d", "refs/heads/alias")
    waive(server, shop.refused(TAG, ":refs/tags/v1"))
    shop.push(":refs/tags/v1")

    assert "in place of" not in server.cli("doctor", expect=None).out
    shadows = "refs/tags/origin/main", "refs/main", f"refs/replace/{first}"
    for ref in shadows:
        server("update-ref", ref, tip)
    shop("fetch", "-q", "--tags")
    said = server.cli("doctor", expect=None).out
    assert all(f"git could read {ref} in" in said for ref in shadows)
    assert "git could read refs/tags/origin/main in" in shop.cli("doctor", expect=None).out
    server("update-ref", "-d", "refs/main")  # git takes no push to a name with one part
    team.signed_commit("a.txt")
    shop.push("HEAD:refs/heads/main")
    shop("push", "origin", *(f":{ref}" for ref in shadows[::2]))
    assert "in place of" not in server.cli("doctor", expect=None).out


def test_pre_push_refuses_only_what_the_server_would(audit, team, shop, server):
    stray(team)
    for rule, ref in ((TAG, "refs/tags/v1"), (SHADOW, "refs/heads/origin/main")):
        said = shop("push", "origin", f"HEAD:{ref}", expect=1).out
        assert f"error[{rule}]" in said and "remote:" not in said

    # The commit lands, and then the tag is opened, while this clone does not fetch.
    team.afresh()
    landed = team.signed_commit("a.txt")
    shop("push", "--no-verify", server.path.as_uri(), MAIN)
    assert head(shop, "origin/main") != landed
    shop("push", "origin", "HEAD:refs/tags/v1")
    shop.write(POLICY, (shop.path / POLICY).read_text() + 'open_tags = ["nightly"]\n')
    team.signed_commit()
    shop("push", "--no-verify", server.path.as_uri(), MAIN)
    team.protect(server.path)
    shop("push", "origin", "stray:refs/tags/nightly")


def test_verify_of_a_tag_or_a_commit(audit, team, shop, server):
    old, task = head(shop, "HEAD~"), audit.task()
    bump = team.signed_commit("VERSION")
    tip = audit.by_hand()
    team.signed_commit("fix.txt")
    shop.push("HEAD:refs/heads/release/1")
    fix, outside = head(shop), stray(team)
    tags = {"v0": old, "v1": task, "v2": bump, "v3": fix, "between": f"{task}~", "outside": outside}
    server("fetch", "-q", shop.path, "stray:stray")
    for name, commit in tags.items():
        server("tag", name, commit)
    clone = audit.clone()

    def verified(*options):
        report = audit.verify(*options, "--strict", clone=clone)
        return report["ref"].removeprefix("refs/heads/"), report["end"], report["counts"]["updates"]

    assert verified("v0")[2] == 0
    assert verified("refs/tags/v1") == verified(task) == verified("..v1") == ("main", task, 1)
    assert verified("v2") == verified("origin/main") == ("main", tip, 2)
    assert verified("v3") == ("release/1", fix, 3)
    for options in (["between"], ["outside"], [outside], ["v3", "--ref", "main"]):
        assert [rule for rule, _ in audit.faults(*options, clone=clone)] == [TAG]
    for revision, rules in (("v1", []), ("between", [TAG]), ("outside", [TAG])):
        assert clone.rules("--range", f"origin/main..{revision}", "--ref", "refs/tags/new") == rules
    assert clone.rules("--range", "origin/main..v1", "--ref", "refs/tags/main") == [SHADOW]

    # With no landings, a commit in the middle of a task does not account for itself.
    server("update-ref", "-d", CHAIN)
    audit.verify("between", expect=1)


def test_verify_finds_the_protected_branch_where_the_default_is_open(shop, server):
    protect = '[protect]\nrefs = ["refs/heads/release/*"]\nopen_paths = ["docs/"]\n'
    shop.policy(f"[approvals]\nallowed_signers = []\n{protect}")
    shop.push(MAIN, "HEAD:refs/heads/release/1")
    for version in ("v1", "v2"):
        shop.commit("docs/a.md", verify=False)
        shop("tag", version)
        shop.push(MAIN, "HEAD:refs/heads/release/1", version)
    shop.cli("fetch")
    report = json.loads(shop.cli("verify", "v1", "--strict", "--format", "json").stdout)
    assert report["ref"] == "refs/heads/release/1"


def test_verify_sees_a_bypass_before_the_tag_and_is_not_misled_by_a_shadow(audit, team, shop, server):
    good = audit.by_hand()
    shop.commit("src/bypass.py", verify=False)
    bad = audit.behind_the_hook()
    clone = audit.clone()
    assert audit.verify(good, clone=clone)["end"] == good
    assert audit.faults(bad, clone=clone)[0][1] == bad

    for name in ("main", "origin/main", "refs/remotes/origin/release/9", bad[:9]):
        clone("tag", name, good)
    assert audit.verify(expect=1, clone=clone)["end"] == bad
    assert audit.verify("refs/remotes/origin/main", expect=1, clone=clone)["end"] == bad
    for span in ("main", "origin/main", "..origin/main", "origin/main~0..", bad[:9]):
        assert "give the one that you mean in full" in clone.cli("verify", span, expect=2).out
    assert "not in this repository" in clone.cli("verify", "--ref", "release/9", expect=2).out
    assert [rule for rule, _ in audit.faults("refs/tags/main", clone=clone)] == [SHADOW]
