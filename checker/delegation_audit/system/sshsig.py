"""Reading an SSH signature that is written as ssh-keygen writes one. See OpenSSH's PROTOCOL.sshsig and PROTOCOL.u2f."""

import base64
import binascii
import hashlib
import re
from typing import NamedTuple

from delegation_audit.journal.records.signers import plain_key

_ARMORED = re.compile(r"-----BEGIN SSH SIGNATURE-----\n((?:[A-Za-z0-9+/=]{1,76}\n){1,99})-----END SSH SIGNATURE-----\n")
_MAGIC = b"SSHSIG"
_START = _MAGIC + (1).to_bytes(4)
_HASHES = (b"sha256", b"sha512")
_USER_PRESENT = 0x01
_FLAGS_AND_COUNTER = 5  # bytes, which end the signature of a hardware key


class Method(NamedTuple):
    """All that a signature says of how it was made."""

    key: bytes
    namespace: bytes
    hash_name: bytes
    algorithm: bytes
    flags: bytes  # of a hardware key: whether it was touched


class SshSignature(NamedTuple):
    """An SSH signature, taken apart."""

    method: Method
    value: bytes
    counter: bytes  # of a hardware key

    def signed_data(self, message: bytes) -> bytes:
        """The bytes that the key signs for this message."""
        digest = hashlib.new(self.method.hash_name.decode(), message).digest()
        fields = self.method.namespace, b"", self.method.hash_name, digest
        return _MAGIC + b"".join(len(field).to_bytes(4) + field for field in fields)


def parse(armored: str) -> SshSignature | None:
    """Takes an armored signature apart. None for anything unusual, which ssh-keygen may yet accept."""
    match = _ARMORED.fullmatch(armored)
    if match is None:
        return None
    try:
        return _parse(match[1].replace("\n", ""))
    except ValueError:
        return None


def rewrapped(armored: str) -> str:
    """An armored signature with its lines broken as ssh-keygen breaks them."""
    lines = armored.strip().splitlines()
    body = "".join(line.strip() for line in lines[1:-1])
    return "\n".join([*lines[:1], *re.findall(".{1,70}", body), *lines[-1:], ""])


def shows_touch(armored: str) -> bool:
    """Whether a signature says that a hardware key was touched. The key signs that flag, so a sound one cannot lie."""
    signature = parse(armored)
    return signature is not None and bool(int.from_bytes(signature.method.flags) & _USER_PRESENT)


def _parse(encoded: str) -> SshSignature:
    blob = binascii.a2b_base64(encoded)
    if binascii.b2a_base64(blob, newline=False).decode() != encoded or not blob.startswith(_START):
        raise ValueError("it is not version 1, in canonical base64")
    key, namespace, reserved, hash_name, inner = strings(blob.removeprefix(_START))
    if reserved or hash_name not in _HASHES:
        raise ValueError("it has an extension")
    ending = b""
    if key.startswith(b"sk-", 4):
        inner, ending = inner[:-_FLAGS_AND_COUNTER], inner[-_FLAGS_AND_COUNTER:]
    algorithm, value = strings(inner)
    return SshSignature(Method(key, namespace, hash_name, algorithm, ending[:1]), value, ending[1:])


def strings(data: bytes) -> list[bytes]:
    """Splits SSH wire data, in which each field follows its length.

    Raises ValueError if a byte is missing or left over.
    """
    fields, start = [], 0
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise ValueError("a field is cut short")
        fields.append(data[start + 4 : end])
        start = end
    return fields


def number(field: bytes) -> int:
    """The integer in an SSH mpint field. Raises ValueError unless it is positive, and in its shortest form."""
    value = int.from_bytes(field, signed=True)
    if value <= 0 or len(field) != value.bit_length() // 8 + 1:
        raise ValueError("a number is not canonical")
    return value


def key_of(armored: str) -> str | None:
    """The key that made a signature, as a signer's line spells it. For a certificate, the key that it certifies."""
    parsed = parse(armored)
    return plain_key(base64.b64encode(parsed.method.key).decode().rstrip("=")) if parsed else None
