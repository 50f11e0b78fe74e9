"""A bad signature is a problem; an ssh-keygen that does not work is exit 2."""

import shutil

import pytest

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.roles import Keyring
from delegation_audit.system import ssh
from harness import cli, document, run, script, ssh_key
from plans import write

WHEN, MESSAGE, NAMESPACE = "20260302090000Z", b"Approved.", "test"
WRONG = "has a signature that does not verify"
UNLISTED = "is not signed by a key that allowed_signers lists for the time of signing"
KEYGEN = shutil.which("ssh-keygen")
WITHOUT_TIME = 'for word; do shift; case $word in -O*) ;; *) set -- "$@" "$word" ;; esac; done'
# What each does before it hands over to the real one, and the cause that we must give.
BROKEN = {
    "a crash": ("ulimit -c 0; kill -SEGV $$", "signal 11"),
    "killed": ("kill -KILL $$", "signal 9"),
    "too old for -Y": ("echo 'unknown option -- Y\nusage: ssh-keygen [-q]' >&2; exit 1", "unknown option -- Y. It"),
    "too old for -O": ("""echo 'Invalid option "verify-time"' >&2; exit 255""", "Invalid option"),
    "passes over -O": (WITHOUT_TIME, "expired"),
    "a missing library": ("echo 'libcrypto.so.3: cannot open shared object file' >&2; exit 127", "libcrypto"),
    "no passwd entry": ("echo 'No user exists for uid 1234' >&2; exit 255", "No user exists"),
    "only verify fails": ("[ $2 = verify ] && echo 'Could not verify signature.' && exit 255", "-Y verify"),
    "no answer": ("exit 0", "no answer"),
}


@pytest.fixture
def key(tmp_path):
    return ssh_key(tmp_path / "key")


@pytest.fixture
def signature(key, tmp_path):
    return ssh.sign(document(MESSAGE, NAMESPACE), str(tmp_path / "key"), "test.key")


def keygen_that(tmp_path, does):
    script(tmp_path / "bin/ssh-keygen", f'{does}\nexec {KEYGEN} "$@"')


@pytest.mark.parametrize(
    ("line", "message", "namespace", "expected"),
    [
        ("lead {key}", MESSAGE, NAMESPACE, ("lead", None, True)),
        ("lead {key}", b"Refused.", NAMESPACE, (None, WRONG, False)),
        ("lead {key}", MESSAGE, "other", (None, WRONG, False)),
        ('lead namespaces="other" {key}', MESSAGE, NAMESPACE, (None, WRONG, True)),
        ('lead valid-before="20260303" {key}', MESSAGE, NAMESPACE, ("lead", None, True)),
        ('lead valid-before="20260301" {key}', MESSAGE, NAMESPACE, (None, UNLISTED, True)),
        ("lead {other}", MESSAGE, NAMESPACE, (None, UNLISTED, True)),
        ("lead {other}", b"Refused.", NAMESPACE, (None, UNLISTED, False)),
        ("lead {other}", MESSAGE, "other", (None, UNLISTED, False)),
        ("", MESSAGE, NAMESPACE, (None, UNLISTED, True)),
    ],
)
def test_verify_says_who_signed_and_whether_it_is_sound(key, signature, tmp_path, line, message, namespace, expected):
    signer = line.format(key=key, other=ssh_key(tmp_path / "other"))
    assert ssh.verify(message, signature, WHEN, Keyring((signer,)), namespace) == expected


def test_a_damaged_signature_or_time_is_a_problem(key, signature):
    signers, lines = (ssh.signer_line(signature),), signature.splitlines(keepends=True)
    assert signers == (f"signer {key}",)
    for damaged in ("", "junk", "\ud800", "".join(lines[:2] + lines[-1:])):
        assert ssh.verify(MESSAGE, damaged, WHEN, Keyring(signers), NAMESPACE) == (None, UNLISTED, False)
    assert ssh.verify(MESSAGE, signature, "99999999999999Z", Keyring(signers), NAMESPACE) == (None, UNLISTED, True)


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_keygen_gives_its_cause_and_no_verdict(key, signature, tmp_path, case):
    does, cause = BROKEN[case]
    keygen_that(tmp_path, does)
    with pytest.raises(CannotCheck, match=cause):
        ssh.verify(MESSAGE, signature, WHEN, Keyring((f'lead valid-before="20260303" {key}',)), NAMESPACE)


def test_a_crash_on_this_signature_alone_is_no_verdict(key, signature, tmp_path):
    keygen_that(tmp_path, 'case "$*" in *"-I lead"*) kill -KILL $$ ;; esac')
    with pytest.raises(CannotCheck, match="signal 9"):
        ssh.verify(MESSAGE, signature, WHEN, Keyring((f"lead {key}",)), NAMESPACE)


def test_only_an_unlisted_signer_needs_check_novalidate(key, signature, tmp_path):
    keygen_that(tmp_path, "[ $2 = check-novalidate ] && exit 255")
    assert ssh.verify(b"Refused.", signature, WHEN, Keyring((f"lead {key}",)), NAMESPACE).problem == WRONG
    with pytest.raises(CannotCheck, match="check-novalidate"):
        ssh.verify(MESSAGE, signature, WHEN, Keyring(()), NAMESPACE)


@pytest.mark.parametrize("case", ["a crash", "too old for -Y", "no passwd entry", "no answer"])
def test_a_failure_to_sign_names_the_setting_and_the_cause(key, tmp_path, case):
    does, cause = BROKEN[case]
    keygen_that(tmp_path, does)
    with pytest.raises(CannotCheck, match=f"with test.key, .*{cause.removesuffix('. It')}"):
        ssh.sign(document(MESSAGE, NAMESPACE), str(tmp_path / "key"), "test.key")


def test_an_honest_seal_is_exit_2_under_a_broken_keygen(plan, key, tmp_path):
    run("git", "config", "--global", "delegationAudit.signingKey", tmp_path / "key")
    cli("seal", plan.worked().dir, "--yes")
    write(plan.root / ".delegation-audit.toml", f'seals.allowed_signers = ["lead {key}"]')
    cli(plan.root)
    keygen_that(tmp_path, BROKEN["no passwd entry"][0])
    said = cli(plan.root, expect=2).out
    assert "No user exists" in said and "seal-invalid" not in said
