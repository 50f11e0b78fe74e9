"""Signing and verifying seals, with ssh-keygen -Y."""

import base64
import os
import subprocess
from functools import lru_cache

from delegation_audit.errors import CannotCheck
from delegation_audit.records.seal import Seal

NAMESPACE = "delegation-audit"
_SECONDS_TO_SIGN = 60  # long enough to touch a hardware key


def _keygen(*arguments: str, message: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """In UTC, so that a key's valid-before means the same on every machine."""
    command, env = ["ssh-keygen", "-Y", *arguments], os.environ | {"TZ": "UTC"}
    try:
        return subprocess.run(command, input=message, capture_output=True, timeout=_SECONDS_TO_SIGN, env=env)
    except FileNotFoundError:
        raise CannotCheck("seals need ssh-keygen, which is not on PATH: install OpenSSH 8.9 or later") from None
    except subprocess.TimeoutExpired:
        raise CannotCheck(f"ssh-keygen did not answer within {_SECONDS_TO_SIGN} s") from None


def _put(folder: str, name: str, text: str) -> str:
    with open(f"{folder}/{name}", "w", encoding="utf-8") as file:
        file.write(text)
    return f"{folder}/{name}"


def sign(seal: Seal, key: str) -> Seal:
    """`key` is a private key's path or, for a key in ssh-agent, the public key's path or `key::` and its text."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        literal = key.startswith(("key::", "ssh-")) and " " in key
        path = _put(folder, "key.pub", key.removeprefix("key::")) if literal else os.path.expanduser(key)
        done = _keygen("sign", "-n", NAMESPACE, "-f", path, message=seal.message())
    if done.returncode or not done.stdout:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CannotCheck(f"could not sign with delegationAudit.signingKey, so nothing was written: {reason}")
    return seal._replace(signature=done.stdout.decode())


def signer_line(seal: Seal) -> str:
    """The allowed_signers line for the key of a seal that we have just signed (see OpenSSH's PROTOCOL.sshsig)."""
    blob = base64.b64decode("".join(seal.signature.splitlines()[1:-1]))
    key = blob[14 : 14 + int.from_bytes(blob[10:14])]
    return f"signer {key[4 : 4 + int.from_bytes(key[:4])].decode()} {base64.b64encode(key).decode()}"


@lru_cache(maxsize=256)
def signature_problem(seal: Seal, signers: tuple[str, ...]) -> str | None:
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        files = ["-f", _put(folder, "signers", "\n".join(signers) + "\n"), "-s", _put(folder, "sig", seal.signature)]
        when = f"-Overify-time={seal.signed_at.removesuffix('Z')}"  # OpenSSH knows the Z only from 9.1
        principals = _keygen("find-principals", *files, when).stdout.decode(errors="replace").splitlines()
        for principal in principals:
            if not _keygen("verify", *files, "-I", principal, "-n", NAMESPACE, when, message=seal.message()).returncode:
                return None
    if principals:
        return "has a signature that does not verify"
    return "is not signed by a key that allowed_signers lists for the time of signing"
