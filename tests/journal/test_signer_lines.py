"""A signer line is taken if it has one meaning. Any other is named, with its cause. ssh-keygen has the last word."""

import json
from pathlib import Path

import pytest

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import approval, seal
from delegation_audit.journal.records.policy_file import parse_policy
from delegation_audit.journal.records.roles import APPROVER, COMMITTER, ROLES, SEALER, WITNESS
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.system import ssh
from delegation_audit.trust.formats import statement
from harness import document, run, ssh_key

NOW = "20260601000000Z"


class Key:
    def __init__(self, path, public=None):
        self.path, self.public = path, public or ssh_key(path)
        self.kind, self.blob = self.public.split()[:2]
        self.fingerprint = run("ssh-keygen", "-l", "-f", f"{path}.pub").stdout.split()[1]

    def line(self, form):
        fields = {"key": self.public, "kind": self.kind, "blob": self.blob, "fingerprint": self.fingerprint}
        return form.format(cut=self.public[:-8], unpadded=self.public.rstrip("="), **fields)

    def counts_as(self, policy, role=COMMITTER, when=NOW):
        signature = ssh.sign(document(b"work", role.namespace), str(self.path), "the key")
        return ssh.verify(b"work", signature, when, policy.keyring(role), role.namespace).principal


@pytest.fixture
def key(tmp_path):
    return Key(tmp_path / "key")


def listing(*lines, role=COMMITTER):
    rest = '\nprotect.refs = ["refs/heads/main"]\n[approvals]' if role == COMMITTER else ""
    return parse_policy(f"{role.setting} = {json.dumps(lines)}{rest}".encode(), "test", RULES)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("dev@example.com {key} laptop", "dev@example.com"),
        ("Release Manager {key}", "Release Manager"),
        ('"Release Manager" {key}', "Release Manager"),
        ("Release Manager <dev@example.com> {key}", "dev@example.com"),
        ('"Manager, Release" <dev@example.com> namespaces="git" {key}', "dev@example.com"),
        ("dev@example.com, dev@example.org {key}", "dev@example.com"),
        ("dev\u00a0{kind}\u00a0{blob}", "dev"),
        ("\ufeffdev\t{key}\u200b", "dev"),
        ("\n  dev {key}\r\n", "dev"),
        ("dev {blob}", "dev"),
        ("{blob}", "signer"),
        ("key::{key}", "signer"),
        ("dev key::{key}", "dev"),
        ('dev valid-before="2027-01-01" {key}', "dev"),
        ("dev valid-after=2026-01-01 valid-before=2027-01-01T10:00:00Z {key}", "dev"),
        ('valid-before="20270101Z" {key}', "signer"),
        ("dev namespaces=\u201cfile,g*\u201d {key}", "dev"),
    ],
)
def test_a_line_with_one_meaning_verifies(key, form, name):
    policy = listing(key.line(form))
    assert policy.unusable_signers == ()
    assert key.counts_as(policy) == name


@pytest.mark.parametrize(
    "form", ['dev valid-before="2026-05-31" {key}', "Release Manager valid-after=2026-06-02 {key}"]
)
def test_a_respelled_date_still_limits_the_key(key, form):
    policy = listing(key.line(form))
    assert policy.unusable_signers == () and key.counts_as(policy) is None


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("dev {cut}", "cut short"),
        ("dev {key}AAAA", "cut short or damaged"),
        ("dev {fingerprint}", "fingerprint"),
        ("dev {kind} {fingerprint}", "fingerprint"),
        ("dev ~/.ssh/id_ed25519.pub", "no SSH public key"),
        ("dev ssh-rsa {blob}", "calls its key ssh-rsa, but the key is ssh-ed25519"),
        ('dev valid-before="01/02/2027" {key}', "not a time"),
        ('dev valid-before="2027-02-30" {key}', "not a time"),
        ('dev valid-after="20270101",valid-before="20260101" {key}', "never valid"),
        ('dev valid-until="20270101" {key}', "no option"),
        ("dev cert-authorty {key}", "no option"),
        ("former dev@example.com {key}", "no option"),
        ("// dev {key}", "where one name belongs"),
        ('dev namespaces="file" {key}', "namespaces other than git"),
        ('dev namespaces="*,!git" {key}', "namespaces other than git"),
        ('"dev {key}', "never closed"),
        ("!dev {key}", "matches nobody"),
    ],
)
def test_any_other_line_is_named_and_harms_no_other(key, tmp_path, form, cause):
    other = Key(tmp_path / "other")
    policy = listing("# the team", key.line(form), f"lead {other.public}")
    (problem,) = policy.unusable_signers
    assert problem.startswith("line 2 of protect.committers") and cause in problem
    assert key.counts_as(policy) is None
    assert other.counts_as(policy) == "lead"


def test_a_second_key_on_a_line_is_named_and_the_first_still_counts(key, tmp_path):
    policy = listing(f"dev {key.public} {ssh_key(tmp_path / 'other')}")
    assert "second key" in policy.unusable_signers[0] and key.counts_as(policy) == "dev"


@pytest.mark.parametrize(("form", "cause"), [("a {key}\nb {key}", "line break"), ("{fingerprint}", "fingerprint")])
def test_an_entry_that_is_no_line_makes_the_policy_invalid(key, form, cause):
    with pytest.raises(CannotCheck, match=f"line 1 of protect.committers.*{cause}"):
        listing(key.line(form))


@pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
def test_each_role_is_read_in_its_own_namespace(key, role):
    own = listing(f'Release Manager namespaces="{role.namespace}" {key.public}', role=role)
    assert own.unusable_signers == () and key.counts_as(own, role) == "Release Manager"
    assert role.setting in listing(f'dev namespaces="file" {key.public}', role=role).unusable_signers[0]


def test_the_roles_namespaces_are_those_that_are_signed_in():
    assert [role.namespace for role in (SEALER, APPROVER, WITNESS)] == [
        module.NAMESPACE for module in (seal, approval, statement)
    ]


@pytest.mark.parametrize("options", [("-t", "rsa", "-b", "2048"), ("-t", "ecdsa"), ("-t", "ecdsa", "-b", "521")])
def test_other_types_of_key(tmp_path, options):
    run("ssh-keygen", "-q", *options, "-N", "", "-C", "", "-f", tmp_path / "key")
    key = Key(tmp_path / "key", (tmp_path / "key.pub").read_text().strip())
    assert key.counts_as(listing(key.line("dev {unpadded}"))) == "dev"
    assert "cut short" in listing(key.line("dev {cut}")).unusable_signers[0]


def test_certificates(key, tmp_path):
    authority = ssh_key(tmp_path / "ca")
    run("ssh-keygen", "-q", "-s", tmp_path / "ca", "-I", "dev", "-n", "dev@example.com", f"{key.path}.pub")
    key.path = Path(f"{key.path}-cert.pub")
    for line in (f"*@example.com cert-authority {authority}", f"dev@example.com {key.path.read_text()}"):
        policy = listing(line)
        assert policy.unusable_signers == () and key.counts_as(policy) == "dev@example.com"
    assert "names nobody" in listing(f"cert-authority {authority}").unusable_signers[0]


def test_an_unusable_line_still_makes_seals_required(plan, key):
    policy = listing(key.line("dev {cut}"), role=SEALER)
    assert policy.signers and policy.unusable_signers


def test_a_respelled_key_may_not_take_two_roles(key):
    text = f'seals.allowed_signers = ["key::{key.public}"]\napprovals.allowed_signers = ["{key.blob}"]'
    with pytest.raises(CannotCheck, match="a key of its own"):
        parse_policy(text.encode(), "test", RULES)
