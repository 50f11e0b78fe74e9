"""The OpenPGP public keys in a text, as people paste them.

Only the framing of packets is read here (RFC 9580, sections 4 to 6), so that a policy can be read with no gpg.
Whether a key is whole, may sign or has expired is for gpg to say.
"""

import binascii
import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.journal.records.documents import printable

_KEYS = "PUBLIC KEY BLOCK"
_SIGNATURE, _SECRET_KEY, _PUBLIC_KEY, _SECRET_SUBKEY, _USER_ID, _PUBLIC_SUBKEY = 2, 5, 6, 7, 13, 14
_REVOKES_KEY, _REVOKES_SUBKEY, _REVOKES_USER_ID = 0x20, 0x28, 0x30
_EXPORT = "paste all that `gpg --armor --export KEY` prints"
_DAMAGED = f"is cut short or damaged: {_EXPORT}"
_PRIVATE = f"has a private key: {_EXPORT}"


class PgpKey(NamedTuple):
    """One OpenPGP public key, with its subkeys."""

    fingerprint: str  # of the primary key, in upper case
    user_ids: tuple[str, ...]  # those that are revoked come last
    subkeys: tuple[str, ...]  # their fingerprints
    revoked: tuple[str, ...]  # the fingerprints for which it carries a revocation, whoever made that
    packets: bytes

    @property
    def name(self) -> str:
        """The address in the key's first user id, or else that whole user id."""
        address = re.search(r"<([^\s<>]+)>", self.user_ids[0])
        return address[1] if address else self.user_ids[0]

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return self.fingerprint, *self.subkeys

    @property
    def armored(self) -> str:
        """A block of this key alone, which ends with a line break."""
        encoded = _base64(self.packets)
        lines = [encoded[start : start + 64] for start in range(0, len(encoded), 64)]
        checksum = "=" + _base64(_crc24(self.packets))
        return "\n".join([f"-----BEGIN PGP {_KEYS}-----", "", *lines, checksum, f"-----END PGP {_KEYS}-----", ""])


class _Packet(NamedTuple):
    tag: int
    body: bytes
    whole: bytes


def read_pgp_keys(text: str) -> list[PgpKey]:
    """Reads each key of each armored block in a text. Raises ValueError, with words that complete "the text ..."."""
    if "PRIVATE KEY" in text:
        raise ValueError(_PRIVATE)
    keys = [key for block in _blocks(text, _KEYS) for key in _keys_in(block)]
    if not keys:
        raise ValueError(f"has no OpenPGP public key: {_EXPORT}")
    return keys


def signature_packet(armored: str) -> bytes | None:
    """The packet of an armored signature, or None unless the text holds one signature and nothing else."""
    try:
        packets = [packet for block in _blocks(armored, "SIGNATURE") for packet in _packets(block)]
    except ValueError:
        return None
    return packets[0].whole if [packet.tag for packet in packets] == [_SIGNATURE] else None


def key_id(fingerprint: str) -> str:
    """The 16 digits by which a signature names its key."""
    return fingerprint[-16:] if len(fingerprint) == 40 else fingerprint[:16]


def _blocks(text: str, kind: str) -> Iterator[bytes]:
    """The bytes of each armored block of one kind. The checksum is passed over, as the RFC asks."""
    for rest in text.split(f"-----BEGIN PGP {kind}-----")[1:]:
        body, end, _ = rest.partition(f"-----END PGP {kind}-----")
        words = [word for line in body.splitlines() if ":" not in line for word in line.split()]
        if words and re.fullmatch("=[A-Za-z0-9+/]{4}", words[-1]):
            words.pop()
        if not end:
            raise ValueError(_DAMAGED)
        try:
            yield binascii.a2b_base64("".join(words), strict_mode=True)
        except ValueError:
            raise ValueError(_DAMAGED) from None


def _packets(data: bytes) -> Iterator[_Packet]:
    start = 0
    while start < len(data):
        tag, header, size = _header(data[start : start + 6].ljust(6, b"\0"))
        end = start + header + size
        if end > len(data):
            raise ValueError(_DAMAGED)
        yield _Packet(tag, data[start + header : end], data[start:end])
        start = end


def _header(head: bytes) -> tuple[int, int, int]:
    """A packet's tag, and the sizes of its header and its body. No key or signature has a body of open length."""
    if head[0] >> 6 == 0b10 and head[0] & 3 != 3:
        header = 1 + (1 << (head[0] & 3))
        return head[0] >> 2 & 15, header, int.from_bytes(head[1:header])
    if head[0] >> 6 == 0b11:
        tag = head[0] & 63
        if head[1] < 192:
            return tag, 2, head[1]
        if head[1] < 224:
            return tag, 3, (head[1] - 192 << 8) + head[2] + 192
        if head[1] == 255:
            return tag, 6, int.from_bytes(head[2:])
    raise ValueError(_DAMAGED)


def _keys_in(block: bytes) -> list[PgpKey]:
    by_key: list[list[_Packet]] = []
    for packet in list(_packets(block)):  # all are framed first, or damage could pass for a private key
        if packet.tag in (_SECRET_KEY, _SECRET_SUBKEY):
            raise ValueError(_PRIVATE)
        if packet.tag == _PUBLIC_KEY:
            by_key.append([])
        if by_key:
            by_key[-1].append(packet)
        elif _signature_type(packet) == _REVOKES_KEY:
            raise ValueError("has a revocation apart from its key: put the key's fingerprint in protect.revoked_keys")
        else:
            raise ValueError(_DAMAGED)
    return [_key(packets) for packets in by_key]


def _key(packets: list[_Packet]) -> PgpKey:
    fingerprints, user_ids, revoked, given_up = [], [], set(), set()
    for packet in packets:
        if packet.tag in (_PUBLIC_KEY, _PUBLIC_SUBKEY):
            fingerprints.append(_fingerprint(packet.body))
        elif packet.tag == _USER_ID:
            user_ids.append(printable(packet.body.decode(errors="replace")))
        elif _signature_type(packet) == _REVOKES_KEY:
            revoked.add(fingerprints[0])
        elif _signature_type(packet) == _REVOKES_SUBKEY:
            revoked.add(fingerprints[-1])
        elif _signature_type(packet) == _REVOKES_USER_ID:
            given_up.update(user_ids[-1:])
    user_ids = sorted(filter(None, user_ids), key=lambda user_id: user_id in given_up)
    if not user_ids:
        raise ValueError(f"has a key with no user id, which gpg does not take: {_EXPORT}")
    whole = b"".join(packet.whole for packet in packets)
    return PgpKey(fingerprints[0], tuple(user_ids), tuple(fingerprints[1:]), tuple(sorted(revoked)), whole)


def _signature_type(packet: _Packet) -> int | None:
    if packet.tag != _SIGNATURE or len(packet.body) < 3:
        return None
    return packet.body[2] if packet.body[0] < 4 else packet.body[1]


def _fingerprint(body: bytes) -> str:
    version = int.from_bytes(body[:1])
    if version == 4 and len(body) < 1 << 16:
        return hashlib.sha1(b"\x99" + len(body).to_bytes(2) + body, usedforsecurity=False).hexdigest().upper()
    if version == 5:
        return hashlib.sha256(b"\x9a" + len(body).to_bytes(4) + body).hexdigest().upper()
    raise ValueError(f"has a key of version {version}, and gpg verifies only with those of version 4 or 5")


def _base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _crc24(data: bytes) -> bytes:
    crc = 0xB704CE
    for byte in data:
        crc ^= byte << 16
        for _ in range(8):
            crc = crc << 1 ^ (0x1864CFB if crc & 0x800000 else 0)
    return crc.to_bytes(3)
