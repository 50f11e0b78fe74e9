"""OpenPGP committers, revoked keys, touches and gpg.ssh.program, on a protected ref."""

import json
import os

import pytest

import hardware
from calls import allowed, denied, settle
from delegation_audit.journal.records.pgp_keys import read_pgp_keys
from harness import cli, script, ssh_key
from pgp import listing
from teams import MAIN, POLICY, RANGE, UNACCOUNTED

pytestmark = pytest.mark.slow

PAT, TOUCH = "pat@example.com", "require_touch = true\n"
REVOKED, UNTOUCHED = "a key that has been revoked", "a hardware key that was touched"


@pytest.fixture(autouse=True)
def _gits_gpg(gpg, monkeypatch):
    monkeypatch.setenv("GNUPGHOME", gpg.home)


def add(team, setting):
    team.set_policy("[protect]\n", f"[protect]\n{setting}")


def on_branch_only(team, old, new):
    """The server keeps the policy that it has pinned."""
    text = (team.shop.path / POLICY).read_text()
    assert old in text
    team.shop.write(POLICY, text.replace(old, new))
    team.signed_commit()
    return team.shop.push(MAIN).out


def commit(team, key, path="README.md"):
    team.shop.write(path)
    team.shop("add", "-A")
    team.shop("commit", "-q", "--no-verify", "-m", "By hand", f"-S{key}!")


def revoking(*entries):
    return f"revoked_keys = {json.dumps(entries)}\n"


def doctor(repo):
    return " ".join(repo.cli("doctor", expect=None).out.split())


# OpenPGP


def test_listed_key_lands_is_traced_and_verifies(team, audit, gpg):
    key, stranger = gpg.key(usage="cert"), gpg.key("Sam <sam@example.com>")
    subkey = gpg.subkey(key)
    add(team, listing(gpg.export(key)))
    commit(team, stranger)
    assert "not with a committer's key" in team.shop.refused(UNACCOUNTED, MAIN)
    team.afresh()
    commit(team, subkey)
    team.shop.push(MAIN)
    assert f"signed by {PAT}" in team.shop.cli("trace", "HEAD", expect=None).out
    said = audit.clone().cli("verify", "--strict").out
    assert f"added {PAT} as committer, {key}" in said and f"commits signed by {PAT}" in said


def test_squash_lands_where_the_only_committer_has_an_openpgp_key(team, gpg):
    key = gpg.key()
    team.set_policy(f'committers = ["dev@example.com {team.public_key("dev")}"]\n', listing(gpg.export(key)))
    team.afresh("fix")
    commit(team, key)
    team.shop.push("fix")
    team.afresh()
    team.shop("merge", "-q", "--squash", "fix")
    team.shop.commit(verify=False)
    team.shop.push(MAIN)


def test_commit_dated_before_its_key_expired_does_not_land(team, gpg, tmp_path):
    key = gpg.key(expires="10d")
    add(team, listing(gpg.export(key)))
    program = script(tmp_path / "earlier", f'exec gpg --faked-system-time={gpg.born + 60} "$@"')
    team.shop.write("README.md")
    dated = {"GIT_COMMITTER_DATE": f"{gpg.born + 60} +0000"}
    team.shop("-c", f"gpg.program={program}", "commit", "-qam", "Dated back", "--no-verify", f"-S{key}", env=dated)
    assert "no longer valid" in team.shop.refused(UNACCOUNTED, MAIN)


def test_history_verifies_after_its_key_has_expired_and_been_revoked(team, audit, gpg):
    key = gpg.key(expires="110d")
    block = gpg.export(key)
    add(team, listing(block))
    commit(team, key)
    team.shop.push(MAIN)
    audit.task()
    gpg.revoke(key)
    team.set_policy(block, gpg.export(key))
    assert audit.verify("--strict", days=20)["findings"] == []
    assert f"revoked {PAT} as committer" in audit.clone().cli("verify").out


@pytest.mark.parametrize("how", ["removed", "subkey removed", "revoked", "subkey revoked", "by fingerprint", "renewed"])
def test_key_that_the_branch_gives_up_stops_counting_on_a_pinned_server(team, gpg, how):
    key = gpg.key()
    without_subkey, subkey = gpg.export(key), gpg.subkey(key)
    pinned = listing(gpg.export(key))
    add(team, pinned)
    commit(team, subkey, "docs/signed.md")
    team.shop("branch", "signed")
    team.afresh()
    if how.endswith("revoked"):
        gpg.revoke(key, subkey if how.startswith("subkey") else None)
    if how == "renewed":
        gpg("--quick-set-expire", key, "2y")
    texts = {"removed": "", "subkey removed": listing(without_subkey), "by fingerprint": pinned + revoking(key)}
    on_branch_only(team, pinned, texts.get(how, listing(gpg.export(key))))
    team.shop("merge", "-q", "--no-verify", "--no-edit", "signed")
    if how == "renewed":
        assert "protect.pgp_committers" in team.shop.push(MAIN).out
    else:
        team.shop.refused(UNACCOUNTED, MAIN)


def test_gpg_is_needed_only_where_a_key_is_listed(team, gpg, tmp_path):
    key = gpg.key()
    broken = {"PATH": f"{script(tmp_path / 'broken/gpg', 'echo no library >&2; exit 2').parent}:{os.environ['PATH']}"}
    commit(team, key)
    team.shop.cli("check", *RANGE, env=broken, expect=1)
    team.afresh()
    add(team, listing(gpg.export(key)))
    commit(team, key)
    assert "no library" in team.shop.cli("check", *RANGE, env=broken, expect=2).out
    team.shop.cli("check", *RANGE)


def test_server_says_whom_it_trusts_and_refuses_a_key_that_cannot_sign(team, server, gpg):
    key = gpg.key()
    add(team, listing(gpg.export(key)))
    said = cli("install", "--server", "--follow", server.path).out
    assert f"trusts {PAT} as committer, with the OpenPGP key {key}" in said and "export it again" not in said
    (whole,) = read_pgp_keys(gpg.export(key))
    damaged = whole._replace(packets=whole.packets[:-1] + bytes([whole.packets[-1] ^ 1])).armored
    text = (team.shop.path / POLICY).read_text()
    for block in (damaged, gpg.export(gpg.key("Sam", usage="cert"))):
        team.shop.write(POLICY, text.replace(whole.armored, block))
        assert "export it again" in doctor(team.shop)
        said = cli("install", "--server", "--policy", team.shop.path / POLICY, server.path, expect=2).out
        assert "export it again" in said


def test_guard_denies_a_commit_that_a_listed_key_would_sign(shop, gpg):
    key, own = gpg.key(), gpg.key("Agent <agent@example.org>")
    subkey = gpg.subkey(key)
    shop.policy(f'[approvals]\n[protect]\nrefs = ["refs/heads/main"]\n{listing(gpg.export(key))}')
    settle(shop)
    for named in (key, f"0x{subkey[-16:].lower()}!", PAT, "Pat"):
        denied(shop, command=f"git commit '-S{named}' -m Work")
    denied(shop, command=f"git -c user.email={PAT} commit -S -m Work")
    allowed(shop, command="git commit -S -m Work")
    allowed(shop, command=f"git commit -S{own} -m Work")
    shop("config", "user.signingKey", key)
    allowed(shop, command="git commit -m Work")
    shop("config", "commit.gpgSign", "true")
    denied(shop, command="git commit -m Work")
    allowed(shop, command="git -c gpg.format=ssh commit -m Work")


def test_doctor_names_a_key_within_reach_and_a_hosts_own(shop, gpg):
    key, host = gpg.key("Pat <1+pat@users.noreply.github.com>"), gpg.key("GitHub <noreply@github.com>")
    locked = "--passphrase=secret", "--s2k-count=65536", "--quick-generate-key", "Sam", "ed25519"
    gpg(*locked)
    table = '[approvals]\n[protect]\nrefs = ["refs/heads/main"]\n'
    shop.policy(table + listing(gpg.export(key, "=Sam")))
    said = doctor(shop)
    assert "1+pat@users.noreply.github.com has no passphrase" in said and "own key" not in said
    assert "Sam is here: while gpg-agent remembers" in said
    shop.write(POLICY, table + listing(gpg.export(host)))
    gpg("--yes", "--delete-secret-keys", host)
    said = doctor(shop)
    assert "GitHub's own key, which signs for anyone" in said and "no passphrase" not in said


# revoked_keys


def test_revoked_keys_reach_a_pinned_server_and_leave_history_good(team, audit):
    audit.signed_change()
    team.work()
    statement = team.attest()
    team.shop.push(MAIN, statement)
    team.shop.commit("setup.cfg", verify=False)
    team.approve_change()
    team.shop("branch", "signed")
    team.afresh()
    on_branch_only(team, "[protect]\n", "[protect]\n" + revoking(team.public_key("lead"), team.public_key("ci")))
    team.shop("merge", "-q", "--no-verify", "--no-edit", "signed")
    said = team.shop.refused(UNACCOUNTED, MAIN)
    assert REVOKED in said and "protect.revoked_keys" in said
    assert REVOKED in team.shop.cli("approve", "--change", "HEAD", "--yes", expect=2).out
    assert "revoked lead@example.com as approver" in audit.clone().cli("verify", "--strict").out


def test_approval_by_a_revoked_key_opens_nothing(team):
    team.work()
    team.shop("branch", "submitted")
    team.afresh()
    add(team, revoking(team.public_key("lead")))
    team.shop("merge", "-q", "--no-verify", "--no-edit", "submitted")
    assert f"T-api is signed by {REVOKED}" in team.shop.refused(UNACCOUNTED, MAIN)


def test_revocation_outlasts_a_policy_that_cannot_be_read(team, audit):
    other = f'"other@example.com {ssh_key(team.folder / "other")}", '
    team.set_policy("\ncommitters = [", f"\ncommitters = [{other}")
    on_branch_only(team, "[protect]\n", "[protect]\n" + revoking(team.public_key("other")))
    audit.by_hand()
    team.shop.write(POLICY, (team.shop.path / POLICY).read_text() + "[not toml\n")
    team.shop.commit(verify=False)
    audit.behind_the_hook()
    team.signed_commit("README.md", key="other")
    assert REVOKED in team.shop.refused(UNACCOUNTED, MAIN)


# require_touch and gpg.ssh.program


def use_hardware(team, flags):
    program = script(team.folder / "token", hardware.program(flags))
    team.shop("config", "gpg.ssh.program", program)


def test_only_what_was_touched_lands(team, gpg):
    text, key = (team.shop.path / POLICY).read_text(), gpg.key()
    for name in ("lead", "dev"):
        text = text.replace(team.public_key(name), hardware.HardwareKey(name).public)
    team.set_policy((team.shop.path / POLICY).read_text(), text + listing(gpg.export(key)))
    use_hardware(team, 0)
    team.shop.commit("setup.cfg", verify=False)
    team.approve_change()
    team.shop("branch", "signed")
    team.afresh()
    add(team, TOUCH)
    team.signed_commit("README.md")
    assert UNTOUCHED in team.shop.refused(UNACCOUNTED, MAIN)
    team.afresh()
    commit(team, key)
    assert UNTOUCHED in team.shop.refused(UNACCOUNTED, MAIN)
    assert "an OpenPGP signature shows no touch" in doctor(team.shop)
    team.afresh()
    team.shop("merge", "-q", "--no-verify", "--no-edit", "signed")
    assert UNTOUCHED in team.shop.refused(UNACCOUNTED, MAIN)
    assert UNTOUCHED in team.shop.cli("approve", team.plan.name, "--yes", expect=2).out
    use_hardware(team, hardware.TOUCHED)
    team.approve_change()
    team.signed_commit("README.md")
    team.shop.push(MAIN)


def test_doctor_takes_a_hardware_key_for_guarded_only_under_require_touch(shop, tmp_path):
    key = hardware.HardwareKey("lead").public
    script(tmp_path / "bin/ssh-add", f"echo {key}")
    text = f'[approvals]\nallowed_signers = ["lead {key}"]\n[protect]\nrefs = ["refs/heads/main"]\n'
    shop.write(POLICY, text)
    assert "counts with no touch" in doctor(shop)
    shop.write(POLICY, text + TOUCH + f'committers = ["dev {ssh_key(tmp_path / "dev")}"]\n')
    said = doctor(shop)
    assert "counts with no touch" not in said and "lead cannot sign" not in said and "dev cannot sign" in said


def test_program_signs_as_for_git_and_never_verifies(team, tmp_path):
    log = tmp_path / "calls"
    signs = (
        f'for file; do :; done; ssh-keygen -Y sign -n "$4" -f {tmp_path}/lead "$file"; sed -i "s/$/\\r/" "$file.sig"'
    )
    team.shop("config", "gpg.ssh.program", script(tmp_path / "a vault/sign", f'echo "$@" >> {log}; {signs}'))
    team.shop("config", "delegationAudit.approvalKey", f"key::{team.public_key('lead')}")
    team.approve()
    team.shop.commit("setup.cfg", verify=False)
    team.approve_change()
    team.shop.cli("check", *RANGE)
    calls = [line.split() for line in log.read_text().splitlines()]
    assert [call[:5] + call[6:-1] for call in calls] == [
        ["-Y", "sign", "-n", f"delegation-audit-{kind}", "-f", "-U"] for kind in ("approval", "change")
    ]


def test_program_that_fails_writes_nothing(team, tmp_path):
    before = sorted(team.plan.dir.glob("approvals/*"))
    for body, cause in (
        ("echo the vault is locked >&2; exit 1", "the vault is locked"),
        ("true", "it wrote no signature"),
        ('echo nonsense > "$7.sig"', "no signature of this document"),
        ('echo other > "$7"; ssh-keygen "$@"', "no signature of this document"),
        (None, "No such file"),
    ):
        team.shop("config", "gpg.ssh.program", script(tmp_path / "sign", body) if body else "~/missing")
        assert cause in team.shop.cli("approve", team.plan.name, "--yes", expect=2).out
    assert sorted(team.plan.dir.glob("approvals/*")) == before
