"""`revoked_keys` and `require_touch`, whatever has been verified before in this process."""

import json

import pytest

from delegation_audit.journal.model.signatures import REVOKED_KEY, UNLISTED_KEY, UNTOUCHED
from delegation_audit.journal.records import roles
from delegation_audit.journal.records.policy_file import parse_policy
from delegation_audit.system import ssh
from hardware import PIN_ONLY, TOUCHED, HardwareKey
from harness import run, ssh_key

ROLES = {
    "approvers": ("[approvals]\nallowed_signers = LINE\n[protect]\n", "delegation-audit-approval"),
    "witnesses": ("[witness]\nallowed_signers = LINE\n[approvals]\n[protect]\n", "delegation-audit-witness"),
    "signers": ("[seals]\nallowed_signers = LINE\n[approvals]\n[protect]\n", "delegation-audit"),
}
APPROVAL = ROLES["approvers"][1]


def verdict(signature, line, message=b"work", role="approvers", **settings):
    tables, namespace = ROLES[role]
    text = tables.replace("LINE", json.dumps([line])) + "refs = []\n"
    text += "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    signers = parse_policy(text.encode(), "here", ()).keyring(
        next(one for one in roles.ROLES if one.namespace == namespace)
    )
    verified = ssh.verify(message, signature, "20300101000000Z", signers, namespace)
    return verified.principal or verified.problem


def sign(key, namespace=APPROVAL):
    return run("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", key, stdin="work").stdout


def certify(authority, key):
    run("ssh-keygen", "-q", "-s", authority, "-I", "id", "-n", "lead", f"{key}.pub")
    return key.with_name(f"{key.name}-cert.pub")


@pytest.mark.parametrize("role", ROLES)
def test_revoked_key_counts_in_no_role(tmp_path, role):
    key, other = ssh_key(tmp_path / "key"), ssh_key(tmp_path / "other")
    signature, line = sign(tmp_path / "key", ROLES[role][1]), f"lead {key}"
    assert verdict(signature, line, role=role) == "lead"
    assert verdict(signature, line, role=role, revoked_keys=[other, key]) == REVOKED_KEY
    assert verdict(signature, line, role=role, revoked_keys=[other]) == "lead"
    assert verdict(signature, f"lead {other}", role=role, revoked_keys=[key]) == UNLISTED_KEY


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_one_certificate_of_an_authority_is_revoked(tmp_path, kind):
    authority = ssh_key(tmp_path / "ca")
    run("ssh-keygen", "-q", "-t", kind, *(["-b", 1024] if kind == "rsa" else []), "-N", "", "-f", tmp_path / "lost")
    ssh_key(tmp_path / "kept")
    lost, kept = (certify(tmp_path / "ca", tmp_path / name) for name in ("lost", "kept"))
    line = f"lead cert-authority {authority}"
    for entry in (lost.read_text(), (tmp_path / "lost.pub").read_text()):
        assert verdict(sign(lost), line, revoked_keys=[entry]) == REVOKED_KEY
        assert verdict(sign(kept), line, revoked_keys=[entry]) == "lead"
    assert verdict(sign(kept), line, revoked_keys=[authority]) == REVOKED_KEY


def test_touch_is_asked_of_each_signature():
    key = HardwareKey("lead")
    for message in (b"first", b"after a precedent"):
        for flags, expected in ((TOUCHED, "lead"), (0, UNTOUCHED), (PIN_ONLY, UNTOUCHED), (PIN_ONLY | TOUCHED, "lead")):
            signature = key.sign(message, APPROVAL, flags)
            assert verdict(signature, f"lead {key.public}", message) == "lead"
            assert verdict(signature, f"lead {key.public}", message, require_touch=True) == expected


def test_touch_is_asked_under_an_authority(tmp_path):
    key, line = HardwareKey("lead"), f"lead cert-authority {ssh_key(tmp_path / 'ca')}"
    (tmp_path / "key.pub").write_text(key.public)
    certificate = certify(tmp_path / "ca", tmp_path / "key").read_text()
    touched, untouched = (key.sign(b"work", APPROVAL, flags, certificate) for flags in (TOUCHED, 0))
    assert verdict(touched, line, require_touch=True) == "lead"
    assert verdict(untouched, line, require_touch=True) == UNTOUCHED
    assert verdict(touched, line, revoked_keys=[certificate]) == REVOKED_KEY


@pytest.mark.parametrize(("role", "expected"), [("approvers", UNTOUCHED), ("witnesses", "lead"), ("signers", "lead")])
def test_touch_is_asked_only_of_people(tmp_path, role, expected):
    line = f"lead {ssh_key(tmp_path / 'key')}"
    assert verdict(sign(tmp_path / "key", ROLES[role][1]), line, role=role, require_touch=True) == expected
