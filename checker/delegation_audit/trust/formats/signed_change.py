"""A signed change: an approver's signature on what an update does to some paths."""

import hashlib
from typing import NamedTuple

from delegation_audit.journal.records import documents, schemas
from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.journal.records.documents import Json

VERSION = 2
NAMESPACE = "delegation-audit-change"


class SignedChange(NamedTuple):
    """An approver's yes. It accounts for its paths, and counts only with the submissions among them."""

    change: BoundChange
    signed_at: str  # as ssh-keygen takes a time
    signature: str = ""
    despite_checks: bool = False  # the change lands whatever its checks do, if it is the whole update
    earlier_tests: tuple[str, ...] = ()  # files that the plan's earlier tasks altered, and that may stay so
    version: int = VERSION  # format 1 has neither of those, and overruled the checks of the tasks that it had

    def _signed(self) -> Json:
        fields: Json = {"version": self.version, "change": self.change.to_json(), "signed_at": self.signed_at}
        if self.version == 1:
            return fields
        return fields | {"despite_checks": self.despite_checks, "earlier_tests": self.earlier_tests}

    @property
    def namespace(self) -> str:
        return NAMESPACE

    def message(self) -> bytes:
        """The bytes that are signed."""
        return documents.canonical(self._signed())

    def to_bytes(self) -> bytes:
        return documents.pretty(self._signed() | {"signature": self.signature})

    @property
    def name(self) -> str:
        """It starts with the time, so that one that has expired need not be opened."""
        return f"{self.signed_at}-{hashlib.sha256(self.to_bytes()).hexdigest()[:16]}"


def parse_signed_change(data: bytes) -> SignedChange:
    """Reads a signed change. Raises ValueError."""
    document = documents.parse(data)
    if problem := schemas.problem("change", document):
        raise ValueError(problem)
    documents.seconds_of(document["signed_at"])
    return SignedChange(
        BoundChange.from_json(document["change"]),
        document["signed_at"],
        document["signature"],
        document.get("despite_checks", False),
        tuple(document.get("earlier_tests", ())),
        int(document["version"]),
    )
