"""The digests of files, allowing for what git does to one that it tracks."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from delegation_audit.journal.records.files import FILE, Found, Place

ATTRIBUTES_LINE = "**/.dwp/plans/** -text -filter"
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize [0-9]+\n")


def sha256(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def with_lf(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes with each CRLF as LF."""
    held = b""
    for chunk in chunks:
        block = held + chunk
        held = b"\r" if block.endswith(b"\r") else b""
        yield block.removesuffix(b"\r").replace(b"\r\n", b"\n")
    yield held


def with_crlf(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return (chunk.replace(b"\n", b"\r\n") for chunk in with_lf(chunks))


def digest_of(place: Place, file: Found) -> str:
    if (digest := place.digests.get(file.entry)) is None:
        digest = place.digests[file.entry] = sha256(place.files.chunks(file.entry))
    return digest


def lfs_digest(place: Place, file: Found) -> str | None:
    """The SHA-256 of the file that a Git LFS pointer stands for, or None if the file is no such pointer."""
    pointer = _LFS_POINTER.fullmatch(next(place.files.chunks(file.entry), b""))
    return pointer[1].decode() if pointer and place.files.filter_of(file.path) == "lfs" else None


def has_digest(place: Place, file: Found, wanted: str) -> bool:
    """Whether the file's SHA-256 starts with `wanted`, allowing for what git does to a file that it tracks."""
    if file.entry.kind != FILE:
        return False
    if digest_of(place, file).startswith(wanted) or (lfs_digest(place, file) or "").startswith(wanted):
        return True
    converted = place.files.filter_of(file.path) == "crlf"
    return converted and sha256(with_lf(place.files.chunks(file.entry))).startswith(wanted)
