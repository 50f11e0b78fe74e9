"""A person's signature on a revision of a contract, or on one sign-off."""

import hashlib
import re
from typing import NamedTuple

from delegation_audit.records import documents, schemas
from delegation_audit.records.documents import Json

VERSION = 1
NAMESPACE = "delegation-audit-approval"
LARGEST = 64 << 10
MOST = 1000  # in one plan; each costs two runs of ssh-keygen
FILE_NAME = re.compile(r"(?:revision|signoff)-[0-9]+-[0-9]{14}Z-[0-9a-f]{8}\.json")


class Approval(NamedTuple):
    plan: str
    root: str  # surfaces are relative to it, so a plan that moves would mean other paths
    contract_id: str
    signed_at: str  # as ssh-keygen takes a time
    signoff: tuple[int, str] | None = None  # the event's seq, and the SHA-256 of its line
    signature: str = ""

    def _signed(self) -> Json:
        fields = {"version": VERSION, "plan": self.plan, "root": self.root, "contract_id": self.contract_id}
        signoff = {"signoff": {"seq": self.signoff[0], "sha256": self.signoff[1]}} if self.signoff else {}
        return fields | signoff | {"signed_at": self.signed_at}

    def message(self) -> bytes:
        """The bytes that are signed."""
        return documents.canonical(self._signed())

    def to_bytes(self) -> bytes:
        return documents.pretty(self._signed() | {"signature": self.signature})

    def file_name(self, revision: int) -> str:
        what = f"signoff-{self.signoff[0]}" if self.signoff else f"revision-{revision}"
        return f"{what}-{self.signed_at}-{hashlib.sha256(self.to_bytes()).hexdigest()[:8]}.json"

    @property
    def when(self) -> str:
        return re.sub(r"(....)(..)(..)(..)(..)(..)", r"\1-\2-\3T\4:\5:\6", self.signed_at)


def parse_approval(data: bytes) -> Approval:
    """Raises ValueError."""
    document = documents.parse(data)
    if problem := schemas.problem("approval", document):
        raise ValueError(problem)
    signoff = (int(document["signoff"]["seq"]), document["signoff"]["sha256"]) if "signoff" in document else None
    names = "plan", "root", "contract_id", "signed_at"
    approval = Approval._make([*(document[name] for name in names), signoff, document["signature"]])
    if documents.parse_time(approval.when) is None:
        raise ValueError("signed_at is not a time in the calendar")
    return approval
