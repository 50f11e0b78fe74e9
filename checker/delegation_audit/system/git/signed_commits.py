"""A commit's or a tag's SSH or OpenPGP signature, read from the object, so that no gpg.* setting has a say."""

import hashlib
import os
import re
from typing import NamedTuple

from delegation_audit.system.git.repo import Repo

NAMESPACE = "git"
_SSH, _PGP = "-----BEGIN SSH SIGNATURE-----\n", "-----BEGIN PGP SIGNATURE-----\n"
_LAST_SECOND = 253402300799
_LARGEST_TAG = 16 << 20
_TAG_HEADER = rb"object [0-9a-f]+\ntype [a-z]+\ntag ([^\n]+)\n"


class GitSignature(NamedTuple):
    """The signature in a commit or a tag, with the bytes that it covers."""

    message: bytes  # what is signed
    signature: str
    committed_at: int = 0  # of a commit, by the committer's own word

    @property
    def is_pgp(self) -> bool:
        return self.signature.startswith(_PGP)


def signature_of(repo: Repo, commit: str) -> GitSignature | None:
    """A commit's signature, not yet verified. None if it has none, or its header is malformed."""
    header, gap, message = b"".join(repo.objects.chunks(commit)).partition(b"\n\n")
    own = b"gpgsig" if repo.hash_name == "sha1" else b"gpgsig-sha256"
    name = b""
    signature: list[bytes] = []
    rest: list[bytes] = []
    for line in header.split(b"\n"):
        if not line.startswith(b" "):  # such a line continues the field before it
            name = line.partition(b" ")[0]
        # Git stops reading parents at such a line, so moving it up would cut a signed commit from its history.
        if name.startswith(b"gpgsig") and not any(earlier.startswith(b"committer ") for earlier in rest):
            return None
        if name == own:
            signature.append(line.partition(b" ")[2])
        elif not name.startswith(b"gpgsig"):
            rest.append(line)
    times = [line.rsplit(b" ", 2)[-2] for line in rest if line.startswith(b"committer ")]
    text = b"\n".join([*signature, b""]).decode(errors="replace")
    if not text.startswith((_SSH, _PGP)) or not times or not times[0].isdigit() or len(times[0]) > 12:
        return None
    return GitSignature(b"\n".join(rest) + gap + message, text, min(int(times[0]), _LAST_SECOND))


def tag_signature_of(repo: Repo, object_id: str) -> tuple[str, GitSignature] | None:
    """The name in a signed tag object, and its signature. As in git, the last signature counts, and ends the object."""
    if repo.objects.size(object_id) > _LARGEST_TAG:
        return None
    data = b"".join(repo.objects.chunks(object_id))
    start = max(data.rfind(b"\n" + marker.encode()) for marker in (_SSH, _PGP)) + 1
    header = re.match(_TAG_HEADER, data[:start])
    # A blob can hold the bytes of a signed tag.
    if header is None or hashlib.new(repo.hash_name, b"tag %d\0" % len(data) + data).hexdigest() != object_id:
        return None
    return os.fsdecode(header[1]), GitSignature(data[:start], data[start:].decode(errors="replace"))
