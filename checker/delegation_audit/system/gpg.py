"""Verifying OpenPGP signatures, with gpg.

Each question gets a new home folder that holds only the keys it is about. gpg reads no options, keeps no trust
database, and starts neither its agent nor its network daemon. Its answer is its status lines: see GnuPG's doc/DETAILS.
As with ssh-keygen, a refusal counts only if gpg accepts a sample that is known to be good.
"""

import base64
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.signatures import (
    BAD_SIGNATURE,
    EXPIRED_KEY,
    EXPIRED_SIGNATURE,
    REVOKED_KEY,
    UNLISTED_KEY,
    WEAK_DIGEST,
    Verified,
)
from delegation_audit.journal.records.pgp_keys import PgpKey, key_id, signature_packet
from delegation_audit.system.programs import run_program

_SECONDS = 60
_INSTALL = "GnuPG 2.2 or later"
_LAST_SECOND = 2**32 - 2  # of gpg's clock
_OPTIONS = (
    *("--no-options", "--batch", "--no-tty", "--status-fd=1", "--with-colons", "--trust-model=always"),
    *("--no-autostart", "--disable-dirmngr", "--no-auto-key-retrieve"),
    # The dates at which a key and a signature say that they were made are the signer's own word.
    *("--ignore-time-conflict", "--ignore-valid-from"),
)
_OF_EXACT_BYTES = "00"  # a signature of the text class holds for other line endings too
_WEAK_DIGESTS = ("1", "2", "3")  # MD5, SHA-1 and RIPEMD-160
_LAPSES = {"REVKEYSIG": REVOKED_KEY, "EXPKEYSIG": EXPIRED_KEY, "EXPSIG": EXPIRED_SIGNATURE}
# The key expired a day later, so a gpg that passes over the time that it is given refuses the sample.
_SAMPLE_TIME = 1577836800
_SAMPLE_KEY = """
mDMEXgvhABYJKwYBBAHaRw8BAQdAJ3U+i5GlEzIiavghK4ic3exaJXXGkq5YI5Bksub4jHS0BnNhbXBsZYiWBBMWCAA+FiEE
8y/qD+3BQjqdcw40oN+MJ7NOzJAFAl4L4QACGwMFCQABUYAFCwkIBwIGFQoJCAsCBBYCAwECHgECF4AACgkQoN+MJ7NOzJAY
+QD+MpKSUCOPjUgt8cVBtB8EngI+NmyTymhjRzp4q4uIPG0BAN0qkIFHw97S4o5FthZlyc9eNu8cUwiE2jx2uC5hAqkH
"""
_SAMPLE_SIGNATURE = """
iHUEABYIAB0WIQTzL+oP7cFCOp1zDjSg34wns07MkAUCXgvhAAAKCRCg34wns07MkNMpAP9mFDGkBiTkh13HMt3UtRdRJe3F
7GcBTaeE24vlCOza4AEAzmai9FllRGeFfLKxmcUYfiMZhPJFj7jGIOV022d1Dw0=
"""


class _Answer(NamedTuple):
    """What one run of gpg printed, its exit code, and the cause to give if it failed."""

    lines: list[str]
    exit_code: int
    cause: str

    def status(self, keyword: str) -> list[list[str]]:
        """The arguments of each status line that has this keyword."""
        return [line.split()[2:] for line in self.lines if line.split()[:2] == ["[GNUPG:]", keyword]]

    @property
    def is_good(self) -> bool:
        return not self.exit_code and len(self.status("GOODSIG")) == len(self.status("VALIDSIG")) == 1


def verify(message: bytes, signature: str, at: float, keys: Sequence[PgpKey], revoked: Collection[str]) -> Verified:
    """Verifies a signature against these keys as they were at the time `at`.

    `revoked` has fingerprints of keys and of subkeys.
    """
    packet = signature_packet(signature)
    if packet is None:
        return Verified(None, BAD_SIGNATURE, False)
    # gpg looks a key up by an id that the signature spells out, so no other key can matter.
    named = [key for key in keys if any(bytes.fromhex(key_id(own)) in packet for own in key.fingerprints)]
    if not named:
        return Verified(None, UNLISTED_KEY, False)
    answer = _verify(message, packet, at, b"".join(key.packets for key in named))
    if not answer.is_good:
        _check_works()
    valid = answer.status("VALIDSIG")
    if len(valid) != 1 or len(valid[0]) < 10:
        return Verified(None, BAD_SIGNATURE, False)
    signing_key, *_, digest, signature_class, primary_key = valid[0][:10]
    key = next((key for key in named if key.fingerprint == primary_key), None)
    if key is None or signature_class != _OF_EXACT_BYTES:
        return Verified(None, BAD_SIGNATURE, False)
    if signing_key in revoked or primary_key in revoked:
        return Verified(None, REVOKED_KEY, True)
    if digest in _WEAK_DIGESTS:
        return Verified(None, WEAK_DIGEST, False)
    for keyword, problem in _LAPSES.items():
        if answer.status(keyword):
            return Verified(None, problem, True)
    return Verified(key.name, None, True) if answer.is_good else Verified(None, BAD_SIGNATURE, False)


def signing_grips(keys: Sequence[PgpKey]) -> dict[str, str]:
    """The keygrip of each key and subkey that gpg takes as one for signing, expired or not, keyed by fingerprint."""
    if not keys:
        return {}
    _check_works()
    with _home_with(b"".join(key.packets for key in keys)) as home:
        listing = _run(home, "--with-keygrip", "--with-subkey-fingerprint", "--list-keys")
    grips, signs, fingerprint = {}, False, ""
    for kind, *fields in (line.split(":") + [""] * 11 for line in listing.lines):
        if kind in ("pub", "sub"):
            signs = "s" in fields[10] and fields[0] != "i"
        elif kind == "fpr":
            fingerprint = fields[8]
        elif kind == "grp" and signs:
            grips[fingerprint] = fields[8]
    return grips


def _check_works() -> None:
    answer = _verify(b"sample", base64.b64decode(_SAMPLE_SIGNATURE), _SAMPLE_TIME, base64.b64decode(_SAMPLE_KEY))
    if not answer.is_good:
        raise CannotCheck(
            f"gpg does not work here, so nothing was checked against protect.pgp_committers: {answer.cause}. "
            f"It must be {_INSTALL}, and able to run as this user"
        )


def _verify(message: bytes, packet: bytes, at: float, keys: bytes) -> _Answer:
    clock = f"--faked-system-time={min(max(int(at), 1), _LAST_SECOND)}!"
    with _home_with(keys, clock) as home:
        with open(f"{home}/signature", "wb") as file:
            file.write(packet)
        return _run(home, clock, "--verify", f"{home}/signature", "-", data=message)


@contextmanager
def _home_with(keys: bytes, *options: str) -> Iterator[str]:
    """A temporary home folder for gpg, into which these keys are imported.

    Importing merges the copies of a key. Its exit code is ignored: it fails for lack of an agent even where it works.
    """
    try:
        with tempfile.TemporaryDirectory() as home:
            _run(home, *options, "--import", data=keys)
            yield home
    except OSError as error:
        raise CannotCheck(f"no keyring could be made for gpg: {error.strerror}") from None


def _run(home: str, *arguments: str, data: bytes = b"") -> _Answer:
    command = ["gpg", "--homedir", home, *_OPTIONS, *arguments]
    missing = f"protect.pgp_committers needs gpg, which is not on PATH: install {_INSTALL}"
    done = run_program(command, data, env={"GNUPGHOME": home}, seconds=_SECONDS, if_missing=missing)
    if done.returncode < 0:
        raise CannotCheck(f"gpg was ended by signal {-done.returncode}")
    said = done.stderr.decode(errors="replace").strip().splitlines()
    cause = "; ".join(said[-3:]) or f"it exited with {done.returncode} and gave no answer"
    return _Answer(done.stdout.decode(errors="replace").split("\n"), done.returncode, cause)
