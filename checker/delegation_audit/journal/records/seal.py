"""The seal: one signature over a plan's events so far."""

from typing import NamedTuple

from delegation_audit.journal.records import documents, schemas

VERSION = 1
NAMESPACE = "delegation-audit"


class Seal(NamedTuple):
    """A signature over the digest of a plan's first `events` lines."""

    plan: str
    seq: int
    events: int  # equals seq, unless the plan was adopted with a broken sequence
    sha256: str
    signed_at: str  # as ssh-keygen takes a time, so that a key's valid-before can apply
    signature: str = ""

    @property
    def namespace(self) -> str:
        return NAMESPACE

    def message(self) -> bytes:
        """The bytes that are signed."""
        fields = self._asdict() | {"version": VERSION}
        del fields["signature"]
        return documents.canonical(fields)

    def to_bytes(self) -> bytes:
        from delegation_audit.journal.records import formatted  # only a writer pays for it

        return formatted.to_bytes(self._asdict() | {"version": VERSION})


def parse_seal(data: bytes) -> Seal:
    """Reads a seal from its file's bytes, without verifying it. Raises ValueError."""
    document = documents.parse(data)
    if problem := schemas.problem("seal", document):
        raise ValueError(problem)
    del document["version"]
    return Seal(**document | {"seq": int(document["seq"]), "events": int(document["events"])})
