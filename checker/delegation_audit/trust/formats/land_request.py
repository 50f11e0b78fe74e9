"""A request: "I want this commit on that ref". It is unsigned and never believed, so each reader judges the commit."""

import hashlib
from typing import NamedTuple

from delegation_audit.journal.records import documents, schemas
from delegation_audit.journal.records.documents import Json

VERSION = 2
LARGEST = 4 << 20
MOST_SIGNOFFS, MOST_LOG_LINES, LONGEST_LINE, LONGEST_NAME = 50, 400, 1000, 200  # as in the schema


class SentSignOff(NamedTuple):
    """A sign-off that travels with a request, since a plan cannot be published until that is signed."""

    plan: str  # its name and the start of its id, as its checkpoint's ref ends
    line: str  # the event, as the journal has it

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.line.encode()).hexdigest()

    @property
    def event(self) -> Json:
        event: Json = documents.parse(self.line)
        return event


class Decline(NamedTuple):
    """A person's no. Anyone who can push could have written it."""

    by: str
    reason: str
    about: str  # a digest of what was asked, so that a no stands until the question changes


class BranchCopy(NamedTuple):
    """The server's copy of the branch that a request is for."""

    ref: str
    tip: str | None  # as `land` left it
    is_kept: bool  # it is not deleted once it has landed


class LandRequest(NamedTuple):
    """One clone's request for one of its branches, with what the witness and a person have replied."""

    key: str  # the same for each request of that branch
    sent_at: str  # as ssh-keygen takes a time
    ref: str
    commit: str
    lands: bool = False  # `land` made it. Otherwise it only asks for a person or for the witness
    signoffs: tuple[SentSignOff, ...] = ()
    log: tuple[str, ...] | None = None  # what `witness serve` said when it stopped short of landing it
    declined: Decline | None = None
    about_tests: bool = False  # the agent says that the earlier tests fail, in a job that signs nothing
    branch: BranchCopy | None = None
    ran_on: str | None = None  # the ref's tip when `witness serve` last ran it, by which its statement is found

    @property
    def name(self) -> str:
        """How its ref ends. The time is there so that one that has expired need not be fetched."""
        return f"{self.key}-{self.sent_at}"

    def to_bytes(self) -> bytes:
        signoffs = [signoff._asdict() for signoff in self.signoffs]
        declined = self.declined._asdict() if self.declined else None
        parts = {"signoffs": signoffs, "declined": declined, "branch": self.branch._asdict() if self.branch else None}
        return documents.pretty({"version": VERSION, **self._asdict(), **parts})


def parse_request(data: bytes) -> LandRequest:
    """Reads a request. One of format 1 is a single sign-off with its work. Raises ValueError."""
    match document := documents.parse(data):
        case {"version": 1, "plan": str(plan), "line": str(line), "ref": ref, "work": work, "sent_at": sent_at}:
            signoff = SentSignOff(plan, line)
            document = documents.parse(
                LandRequest(signoff.digest[:16], sent_at, ref, work, signoffs=(signoff,)).to_bytes()
            )
    if problem := schemas.problem("land-request", document):
        raise ValueError(problem)
    documents.seconds_of(document["sent_at"])
    signoffs = tuple(SentSignOff(**given) for given in document["signoffs"])
    if not all(map(_is_signoff, signoffs)):
        raise ValueError("it carries an event that is no sign-off")
    log = None if document["log"] is None else tuple(document["log"])
    declined = Decline(**document["declined"]) if document["declined"] else None
    branch = BranchCopy(**document["branch"]) if document.get("branch") else None
    del document["version"]
    return LandRequest(**document | {"signoffs": signoffs, "log": log, "declined": declined, "branch": branch})


def _is_signoff(signoff: SentSignOff) -> bool:
    event = documents.parse(signoff.line.encode())
    if not isinstance(event, dict) or "\n" in signoff.line or schemas.event_problem(event):
        return False
    return (event["type"], event.get("trust")) == ("gate_run", "asserted")
