"""Which of the people's keys in the policy a setting such as `user.signingKey` names. No key is used to find out."""

import base64
import hashlib
import os
import re
import subprocess
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.journal.records.pgp_keys import PgpKey
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import PEOPLE, Role

_MOST_READ = 1 << 16
_PUBLIC = re.compile(r"(?<![^\s:])((?:ssh|ecdsa|sk)-[\w@.-]{1,64})[ \t]+(AAAA[A-Za-z0-9+/]+)")
_PRIVATE = re.compile(r"-----BEGIN OPENSSH PRIVATE KEY-----([A-Za-z0-9+/\s]+)")


class PublicKey(NamedTuple):
    """An SSH public key."""

    kind: str
    blob: bytes

    @property
    def fingerprint(self) -> str:
        """The key's fingerprint, as `ssh-keygen -l` shows it."""
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    @property
    def encoded(self) -> str:
        """The key in base64 with no padding, as a `Signer` and `revoked_keys` have it."""
        return base64.b64encode(self.blob).decode().rstrip("=")

    @property
    def line(self) -> str:
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"

    @property
    def is_on_hardware(self) -> bool:
        return self.kind.startswith("sk-")


def public_keys(text: str) -> list[PublicKey]:
    """The SSH public keys that stand anywhere in a text."""
    return [PublicKey(kind, blob) for kind, encoded in _PUBLIC.findall(text) if (blob := _decoded(encoded))]


def of_role(policy: Policy, role: Role) -> list[PublicKey]:
    return public_keys("\n".join(policy.lines_of(role)))


def of_people(policy: Policy) -> list[PublicKey]:
    """The approvers' and the committers' SSH keys."""
    return list(dict.fromkeys(key for role in PEOPLE for key in of_role(policy, role)))


def has_people(policy: Policy) -> bool:
    return bool(policy.pgp_committers or of_people(policy))


def names_pgp_key(setting: str, key: PgpKey) -> bool:
    """Whether gpg could take a setting to mean this key: by an id, a fingerprint or a part of a user id.

    A keygrip cannot be told without gpg, so it is taken for any key.
    """
    digits = "".join(setting.split()).upper().removeprefix("0X").removesuffix("!")
    if re.fullmatch("[0-9A-F]{8,}", digits):
        return any(digits in fingerprint for fingerprint in key.fingerprints)
    address = re.search("<([^<>]+)>", setting)
    part = (address[1] if address else setting.strip().lstrip("=@*<")).lower()
    return part.startswith("&") or any(part in user_id.lower() for user_id in key.user_ids)


def find_listed(setting: str, listed: list[PublicKey], folder: str) -> PublicKey | None:
    """The listed key that a setting names, by a public key's text or by the path from `folder` of either half.

    A certificate holds its authority's key, and a private key's file holds the public key in the clear.
    """
    if literal := public_keys(setting):
        blobs = [key.blob for key in literal]
    else:
        path = os.path.join(folder, os.path.expanduser(setting))
        text = _text_of(path)
        blobs = [_decoded("".join(body.split())) for body in _PRIVATE.findall(text)]
        if "PRIVATE KEY" in text and not blobs:
            text = public_half(path) or _text_of(f"{path}.pub")
        blobs += [key.blob for key in public_keys(text or _text_of(f"{path}.pub"))]
    return next((key for key in listed if any(key.blob in blob for blob in blobs)), None)


def public_half(path: str) -> str:
    """The public key of a private key's file, from ssh-keygen. Empty if that needs a passphrase."""
    return _output_of("ssh-keygen", "-y", "-P", "", "-f", path) if os.path.isfile(path) else ""


def in_ssh_agent() -> list[PublicKey]:
    return public_keys(_output_of("ssh-add", "-L"))


def _output_of(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False)
        return "" if done.returncode else done.stdout.decode(errors="replace")
    return ""


def _text_of(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, errors="replace") as file:
            return file.read(_MOST_READ)
    return ""


def _decoded(encoded: str) -> bytes:
    """A key's bytes from its base64. Empty if it is not base64, or is cut too short to be a key."""
    with suppress(ValueError):
        blob = base64.b64decode(encoded + "==")
        return blob if len(blob) >= 32 else b""
    return b""
