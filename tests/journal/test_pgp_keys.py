"""Reading `pgp_committers` and `revoked_keys`."""

import json
import textwrap

import pytest

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.pgp_keys import read_pgp_keys
from delegation_audit.journal.records.policy_file import has_committer, parse_policy
from harness import ssh_key

# Without its second line of digits, some of what is left looks like the start of a private key.
FIXED = """\
-----BEGIN PGP PUBLIC KEY BLOCK-----

mDMEazSVnRYJKwYBBAHaRw8BAQdAAH3D0fIws7RAjyl0DqTS5tqkCQ2KOQzPe0SJ
xx8gqhC0EHAxODdAZXhhbXBsZS5jb22IkAQTFggAOBYhBGUiOShKYFIoIh/d5U1N
getz60XFBQJrNJWdAhsDBQsJCAcCBhUKCQgLAgQWAgMBAh4BAheAAAoJEE1Ngetz
60XFSnYBAPcNgVK7Cn+C4xvX7SSvOM6Oywzd6dqpCH2GC5KxjZ6YAQDXBRN25Z5L
aWSSpoHkSKfn9urGwluXeXw90n5l87HrBA==
=BLU0
-----END PGP PUBLIC KEY BLOCK-----
"""


def policy_with(**settings):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    return parse_policy(f'[approvals]\n[protect]\nrefs = ["refs/heads/main"]\n{lines}'.encode(), "here", ())


def test_keys_are_read_as_people_paste_them(gpg):
    pat, sam = gpg.key(), gpg.key("Sam")
    subkey, block = gpg.subkey(pat), gpg.export(pat, sam)
    for text in (
        block,
        block.replace("\n", "\r\n"),
        textwrap.indent(block, "\t  "),
        block.replace("\n\n", "\n"),
        block.replace("\n\n", "\nComment: Pat's\n\n"),
        block.replace("\n", " "),
        f"Here are ours:\n{gpg.export(pat)}\n{gpg.export(sam)}",
    ):
        keys = read_pgp_keys(text)
        assert [(key.name, key.fingerprints) for key in keys] == [("pat@example.com", (pat, subkey)), ("Sam", (sam,))]
        assert [key.armored for key in keys] == [gpg.export(pat), gpg.export(sam)]


def test_block_that_cannot_be_read_is_named_and_the_others_count(gpg):
    key = gpg.key()
    block = gpg.export(key)
    lines = block.splitlines(keepends=True)
    with open(f"{gpg.home}/openpgp-revocs.d/{key}.rev") as file:
        revocation = file.read()
    for text, why in (
        (key, "has no OpenPGP public key"),
        ("".join(lines[:-1]), "is cut short"),
        (gpg("--armor", "--export-secret-keys", key), "has a private key"),
        (revocation, "has a revocation apart from its key"),
    ):
        policy = policy_with(pgp_committers=[block, text])
        (problem,) = policy.unusable_signers
        assert problem.startswith(f"entry 2 of protect.pgp_committers {why}")
        assert has_committer(policy)
        assert not has_committer(policy_with(pgp_committers=[text]))


@pytest.mark.parametrize("lost", range(2, 7))
def test_block_that_lost_a_line_is_called_damaged(lost):
    assert [key.name for key in read_pgp_keys(FIXED)] == ["p187@example.com"]
    lines = FIXED.splitlines(keepends=True)
    with pytest.raises(ValueError, match="is cut short or damaged"):
        read_pgp_keys("".join(lines[:lost] + lines[lost + 1 :]))


def test_key_that_cannot_count_is_no_committer(gpg, tmp_path):
    key, line = gpg.key(), f"dev {ssh_key(tmp_path / 'dev')}"
    block = gpg.export(key)
    assert has_committer(policy_with(committers=[line], revoked_keys=[key]))
    assert not has_committer(policy_with(committers=[line], revoked_keys=[line]))
    assert not has_committer(policy_with(pgp_committers=[block], revoked_keys=[f"0x{key[:20].lower()} {key[20:]}"]))
    assert not has_committer(policy_with(committers=[line], pgp_committers=[block], require_touch=True))
    assert has_committer(policy_with(committers=[line.replace(" ", " cert-authority ", 1)], require_touch=True))
    gpg.revoke(key)
    assert not has_committer(policy_with(pgp_committers=[block, gpg.export(key)]))


@pytest.mark.parametrize("entry", ["", "# Pat", "4AEE18F83AFDEB23", "SHA256:abc", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AA"])
def test_revoked_key_that_cannot_be_read_makes_the_policy_invalid(entry):
    with pytest.raises(CannotCheck, match=r"line 1 of protect\.revoked_keys"):
        policy_with(revoked_keys=[entry])
