"""Signing and verifying, with ssh-keygen -Y.

ssh-keygen exits with 255 both for a bad signature and for troubles of its own. So a refusal counts only if
the same operation accepts a sample that is known to be good.

Only ssh-keygen says whether a signer line admits a key. For a sound signature its answer rests on nothing but the
keyring and the time. So it holds for the key's next sound signature too, whose soundness is worked out in this process.
"""

import base64
import hashlib
import os
import re
import signal
import subprocess
import tempfile
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.signatures import (
    BAD_SIGNATURE,
    REVOKED_KEY,
    UNLISTED_KEY,
    UNTOUCHED,
    SignedDocument,
    Verified,
)
from delegation_audit.journal.records.roles import Keyring
from delegation_audit.journal.records.signers import key_line
from delegation_audit.system import sshsig
from delegation_audit.system.programs import run_program

_SECONDS_TO_SIGN = 60  # long enough to touch a hardware key
_REFUSED = 255
_INSTALL = "OpenSSH 8.9 or later"
_ARMOR = "-----BEGIN SSH SIGNATURE-----"
_SAMPLE_SIGNATURE = f"""{_ARMOR}
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgibMwAXkOAif70FWJI0dmiWpb/S
cp/oBg4Mv4vtHRSUYAAAAGc2FtcGxlAAAAAAAAAAZzaGE1MTIAAABTAAAAC3NzaC1lZDI1
NTE5AAAAQMw9Q/a5NR3e5XNvHYAW6KrSX9esNT6Bh9UbPWyB7XYFmGwITo34g18qxSAMlu
9f1zHclXwY1SqMMaz3AV529wY=
-----END SSH SIGNATURE-----
"""
_MOST_PRECEDENTS = 1024

_Done = subprocess.CompletedProcess[bytes]
# What ssh-keygen said of a sound signature, by how it was made, the keyring, and the period.
_precedents: dict[tuple[sshsig.Method, Keyring, object], Verified] = {}
_LIMIT = re.compile(r'valid-(?:after|before)="([0-9]{8}|[0-9]{12}|[0-9]{14})"')
_TIME = re.compile(r"[0-9]{14}Z")
# ssh-keygen reads no time up to the first, and on some systems none after the second.
_ENDS_OF_TIME = "19700101000000", "20380119031407"


class _Question(NamedTuple):
    """All that ssh-keygen is given in order to verify one signature."""

    message: bytes
    signature: str
    signed_at: str
    signers: tuple[str, ...]
    namespace: str
    principal: str = ""
    revoked: tuple[str, ...] = ()


def _keygen(*arguments: str, message: bytes) -> _Done:
    """Runs `ssh-keygen -Y`. It runs in UTC, so that a key's valid-before means the same on every machine."""
    command = ["ssh-keygen", "-Y", *arguments]
    missing = f"signatures need ssh-keygen, which is not on PATH: install {_INSTALL}"
    return run_program(command, message, env={"TZ": "UTC"}, seconds=_SECONDS_TO_SIGN, if_missing=missing)


def _succeeded(done: _Done) -> bool:
    return not done.returncode and bool(done.stdout)


def cause(done: _Done) -> str:
    """Why ssh-keygen, or a program in its place, has failed."""
    if done.returncode < 0:
        return f"it was ended by signal {-done.returncode} ({signal.strsignal(-done.returncode)})"
    said = done.stderr.decode(errors="replace").partition("usage:")[0].strip().splitlines()
    return "; ".join(said[-3:]) or f"it exited with {done.returncode} and gave no answer"


def _put(folder: str, name: str, text: str) -> str:
    with open(f"{folder}/{name}", "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    return f"{folder}/{name}"


def is_literal(key: str) -> bool:
    """Whether a setting is a public key's text, and no path."""
    return key.startswith(("key::", "ssh-")) and " " in key


def key_file(key: str, folder: str) -> str:
    """The path of the key that a setting names. A key that is given as text is first written to a file in `folder`."""
    return _put(folder, "key.pub", key.removeprefix("key::")) if is_literal(key) else os.path.expanduser(key)


def sign(document: SignedDocument, key: str, setting: str) -> str:
    """Signs a document, and returns the armored signature.

    `key` is a private key's path or, for a key in ssh-agent, the public key's path or `key::` and its text. `setting`
    is the name under which git's config gave it.
    """
    with tempfile.TemporaryDirectory() as folder:
        done = _keygen("sign", "-n", document.namespace, "-f", key_file(key, folder), message=document.message())
    if done.returncode or not done.stdout.startswith(_ARMOR.encode()):
        raise CannotCheck(f"ssh-keygen could not sign with {setting}, so nothing was written: {cause(done)}")
    return done.stdout.decode()


def _public_key(signature: str) -> str:
    """The key that a signature carries, as its type and its base64. See OpenSSH's PROTOCOL.sshsig."""
    blob = base64.b64decode("".join(signature.splitlines()[1:-1]))
    key = blob[14 : 14 + int.from_bytes(blob[10:14])]
    return f"{key[4 : 4 + int.from_bytes(key[:4])].decode()} {base64.b64encode(key).decode()}"


def key_id(signature: str) -> str:
    """The fingerprint of the key that made a signature, as `ssh-keygen -l` shows it."""
    digest = hashlib.sha256(base64.b64decode(_public_key(signature).split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def signer_line(signature: str) -> str:
    """The allowed_signers line for the key of a signature that we have just made, or that is sound."""
    return f"signer {_public_key(signature)}"


def _sample() -> _Question:
    """A question that a working ssh-keygen accepts.

    Its key expired long ago, so an ssh-keygen that passes over verify-time refuses it.
    """
    signer = f'sample valid-before="20200102" {_public_key(_SAMPLE_SIGNATURE)}'
    return _Question(b"sample", _SAMPLE_SIGNATURE, "20200101000000Z", (signer,), "sample", "sample")


def _run(operation: str, signed: _Question) -> _Done:
    with tempfile.TemporaryDirectory() as folder:
        when = f"-Overify-time={signed.signed_at.removesuffix('Z')}"  # OpenSSH knows the Z only from 9.1
        listed = "-f", _put(folder, "signers", "\n".join(signed.signers) + "\n"), when
        revoked = []
        if signed.revoked:
            revoked = ["-r", _put(folder, "revoked", "".join(f"{key_line(key)}\n" for key in signed.revoked))]
        options = {
            "find-principals": listed,
            "verify": (*listed, "-I", signed.principal, "-n", signed.namespace, *revoked),
            "check-novalidate": ("-n", signed.namespace),
        }
        signature = _put(folder, "signature", signed.signature)
        return _keygen(operation, "-s", signature, *options[operation], message=signed.message)


def _answer(operation: str, signed: _Question) -> str:
    """What ssh-keygen prints if it accepts, or "" if it refuses. Raises CannotCheck if it refuses the sample too."""
    done = _run(operation, signed)
    if _succeeded(done):
        return done.stdout.decode(errors="replace")
    if done.returncode in (0, _REFUSED):
        done = _run(operation, _sample()._replace(revoked=signed.revoked))
        if _succeeded(done):
            return ""
    raise CannotCheck(
        f"`ssh-keygen -Y {operation}` does not work here, so a signature was not checked: {cause(done)}. "
        f"It must be {_INSTALL}, and able to run as this user"
    )


@lru_cache(maxsize=256)
def verify(message: bytes, signature: str, signed_at: str, keyring: Keyring, namespace: str) -> Verified:
    """Verifies a signature. `signed_at` is the time, as YYYYMMDDHHMMSSZ, at which the keyring's lines apply."""
    parsed = sshsig.parse(signature)
    if parsed is None or parsed.method.namespace != os.fsencode(namespace):
        return ask_keygen(message, signature, signed_at, keyring, namespace)
    case = parsed.method, keyring, period_of(signed_at, keyring.lines)
    if (precedent := _precedents.get(case)) and _is_surely_sound(parsed, message):
        return precedent
    verified = ask_keygen(message, signature, signed_at, keyring, namespace)
    # A certificate has times of its own, but is never surely sound, so its precedent is never followed.
    if verified.sound:
        if len(_precedents) >= _MOST_PRECEDENTS:
            _precedents.clear()
        _precedents[case] = verified
    return verified


def is_sound(message: bytes, signature: str, namespace: str) -> bool:
    """Whether a signature is right for the message, whoever made it, and is written as ssh-keygen writes one."""
    signed = _Question(message, signature, "", (), namespace)
    return sshsig.parse(signature) is not None and bool(_answer("check-novalidate", signed))


def _is_surely_sound(signature: sshsig.SshSignature, message: bytes) -> bool:
    try:
        from delegation_audit.system import ssh_arithmetic  # takes almost as long to load as ssh-keygen to verify
    except ImportError:
        return False
    return ssh_arithmetic.is_surely_sound(signature, message)


def ask_keygen(message: bytes, signature: str, signed_at: str, keyring: Keyring, namespace: str) -> Verified:
    """Verifies a signature as `verify` does, but always by running ssh-keygen."""
    signed = _Question(message, signature, signed_at, keyring.lines, namespace)
    principals = _answer("find-principals", signed).splitlines()
    for principal in principals:
        as_principal = signed._replace(principal=principal)
        if _answer("verify", as_principal._replace(revoked=keyring.revoked)):
            if keyring.needs_touch and not sshsig.shows_touch(signature):
                return Verified(None, UNTOUCHED, True)
            return Verified(principal, None, True)
        if keyring.revoked and _answer("verify", as_principal):
            return Verified(None, REVOKED_KEY, True)
    # find-principals also finds a key that is listed only for other namespaces.
    maybe_unlisted = not principals or any("namespaces=" in line.lower() for line in keyring.lines)
    sound = maybe_unlisted and bool(_answer("check-novalidate", signed))
    if principals:
        return Verified(None, BAD_SIGNATURE, sound)
    return Verified(None, UNLISTED_KEY, sound)


def period_of(signed_at: str, signers: tuple[str, ...]) -> tuple[int, int] | str:
    """A value for the period in which a time falls, during which the same signer lines are valid.

    It is the same for two times only if no line's validity starts or ends between them, or at one of them. Where that
    is not plain to see, a time is a period of its own.
    """
    limits, digits = _limits(signers), signed_at.removesuffix("Z")
    if limits is None or not _TIME.fullmatch(signed_at) or not _is_on_the_calendar(digits):
        return signed_at
    return sum(limit < digits for limit in limits), sum(limit <= digits for limit in limits)


@lru_cache(maxsize=16)
def _limits(signers: tuple[str, ...]) -> list[str] | None:
    """The times at which a signer line's validity starts or ends. None if one of them is not plainly written."""
    text = "\n".join(signers)
    limits = [digits.ljust(14, "0") for digits in _LIMIT.findall(text)]
    if len(limits) != text.lower().count("valid-") or not all(map(_is_on_the_calendar, limits)):
        return None
    return [*limits, *_ENDS_OF_TIME]


def _is_on_the_calendar(digits: str) -> bool:
    """Whether the digits are a real date and time.

    ssh-keygen takes 30 February for a day in March, which would sort wrongly.
    """
    try:
        datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
    except ValueError:
        return False
    return digits[8:10] != "24"
