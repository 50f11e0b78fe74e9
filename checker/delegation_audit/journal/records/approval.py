"""A person's signature on a revision of a contract, or on one sign-off."""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.journal.records import documents, schemas
from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.journal.records.documents import Json

VERSION = 2
NAMESPACE = "delegation-audit-approval"
LARGEST = 4 << 20
MOST = 1000  # approvals in one plan; each costs two runs of ssh-keygen
FILE_NAME = re.compile(r"(?:revision|signoff)-[0-9]+-[0-9]{14}Z-[0-9a-f]{8}\.json")


class Opening(NamedTuple):
    """What an approval opens on one ref."""

    ref: str
    base: str  # the ref's tip, as the approver saw it
    tasks: tuple[str, ...]
    landed: Mapping[str, str] = {}  # the tasks that it leaves closed since they had landed, each with its commit
    replaces: tuple[str, ...] = ()  # the ids of the latest approvals that the approver saw for this ref

    def to_json(self) -> Json:
        return self._asdict() | {"landed": dict(self.landed)}


class Approval(NamedTuple):
    """One signed file under a plan's approvals/."""

    plan: str
    root: str  # surfaces are relative to it, so a plan that moves would mean other paths
    contract_id: str
    signed_at: str  # as ssh-keygen takes a time
    signoff: tuple[int, str] | None = None  # the event's seq, and the SHA-256 of its line
    signature: str = ""
    version: int = VERSION  # format 1 has none of the fields below
    openings: tuple[Opening, ...] = ()
    tests_may_change: bool = False
    withdraws: bool = False  # it opens no task, and does not vouch for the contract
    changes: tuple[BoundChange, ...] = ()  # of a sign-off: the work that the person saw, for each ref

    def _signed(self) -> Json:
        fields: Json = {
            "version": self.version,
            "plan": self.plan,
            "root": self.root,
            "contract_id": self.contract_id,
            "signed_at": self.signed_at,
        }
        if self.signoff:
            fields["signoff"] = {"seq": self.signoff[0], "sha256": self.signoff[1]}
        if self.version == 1:
            return fields
        if self.signoff:
            return fields | {"changes": [change.to_json() for change in self.changes]}
        refs = [opening.to_json() for opening in self.openings]
        return fields | {"refs": refs, "tests_may_change": self.tests_may_change, "withdraws": self.withdraws}

    @property
    def namespace(self) -> str:
        return NAMESPACE

    def message(self) -> bytes:
        """The bytes that are signed."""
        return documents.canonical(self._signed())

    @property
    def id(self) -> str:
        return hashlib.sha256(self.message()).hexdigest()

    def opening(self, ref: str) -> Opening | None:
        return next((opening for opening in self.openings if opening.ref == ref), None)

    def to_bytes(self) -> bytes:
        from delegation_audit.journal.records import formatted  # only a writer pays for it

        return formatted.to_bytes(self._signed() | {"signature": self.signature})

    def file_name(self, revision: int) -> str:
        what = f"signoff-{self.signoff[0]}" if self.signoff else f"revision-{revision}"
        return f"{what}-{self.signed_at}-{hashlib.sha256(self.to_bytes()).hexdigest()[:8]}.json"

    @property
    def when(self) -> str:
        """The time of signing, as people read it."""
        return documents.spelled_time(self.signed_at)


def parse_approval(data: bytes) -> Approval:
    """Reads an approval from its file's bytes, without verifying it. Raises ValueError."""
    document = documents.parse(data)
    if problem := schemas.problem("approval", document):
        raise ValueError(problem)
    documents.seconds_of(document["signed_at"])
    signoff = document.get("signoff")
    return Approval(
        plan=document["plan"],
        root=document["root"],
        contract_id=document["contract_id"],
        signed_at=document["signed_at"],
        signoff=(int(signoff["seq"]), signoff["sha256"]) if signoff else None,
        signature=document["signature"],
        version=int(document["version"]),
        openings=tuple(map(_opening, document.get("refs", ()))),
        tests_may_change=document.get("tests_may_change", False),
        withdraws=document.get("withdraws", False),
        changes=tuple(map(BoundChange.from_json, document.get("changes", ()))),
    )


def _opening(given: Json) -> Opening:
    return Opening(given["ref"], given["base"], tuple(given["tasks"]), given["landed"], tuple(given["replaces"]))
