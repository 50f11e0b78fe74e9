"""Sign-offs that wait for a person in another clone.

A plan with an unsigned sign-off cannot be published. So the event travels by itself, in a commit whose parent is the
work that it is about. A request is no record: it accounts for nothing, and is deleted once it is answered.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import documents, schemas
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, read
from delegation_audit.store.refs import NAMESPACE, write_blob, write_commit_of_tree
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import delete_refs, fetch_refs, push_refs, remote_refs

FOLDER = NAMESPACE + "requests/"
VERSION = 1
_FILE = ".delegation-audit-signoff.json"
MOST = 200  # that are read
_LARGEST = 1 << 20


class SignOffRequest(NamedTuple):
    plan: str  # its name and the start of its id, as its checkpoint's ref ends
    line: str  # the event, as the journal has it
    ref: str  # where the work is to land
    work: str  # a commit
    sent_at: str  # as ssh-keygen takes a time

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.line.encode()).hexdigest()

    @property
    def event(self) -> Json:
        event: Json = documents.parse(self.line)
        return event

    @property
    def name(self) -> str:
        return f"{FOLDER}{self.digest[:16]}-{self.sent_at}"


def send(repo: Repo, remote: str, request: SignOffRequest) -> list[str]:
    """It takes the place of any earlier one for that event. Returns what the remote said, if it refused."""
    earlier = remote_refs(repo, remote, request.name.rpartition("-")[0])
    delete_refs(repo, remote, earlier)
    blob = write_blob(repo, documents.pretty({"version": VERSION, **request._asdict()}))
    # The work's tree stays as it is, so that a server sees no plan leave.
    rows = [row for row in repo.fields("ls-tree", "-z", "--full-tree", request.work) if not row.endswith(f"\t{_FILE}")]
    tree = repo.text("mktree", "-z", stdin="".join(f"{row}\0" for row in (*rows, f"100644 blob {blob}\t{_FILE}")))
    commit = write_commit_of_tree(repo, tree, [request.work], "Ask for a sign-off")
    return push_refs(repo, remote, {request.name: commit})[1]


def fetch(repo: Repo, remote: str) -> list[SignOffRequest]:
    """Those that can be read. They are kept under no ref here."""
    listed = dict(sorted(remote_refs(repo, remote, FOLDER).items())[:MOST])
    if listed:
        fetch_refs(repo, remote, list(listed))
    requests = []
    for name, tip in listed.items():
        with suppress(ValueError, CannotCheck):
            if (request := _read(repo, tip)).name == name:
                requests.append(request)
    return requests


def _read(repo: Repo, tip: str) -> SignOffRequest:
    """Raises ValueError."""
    commit = repo.commit(tip)
    entry = repo.tree(commit).listing("").get(_FILE)
    if commit is None or entry is None or entry.kind != FILE:
        raise ValueError("it is no request")
    match documents.parse(read(repo.tree(commit), entry, _LARGEST)):
        case {
            "version": 1,
            "plan": str(plan),
            "line": str(line),
            "ref": str(ref),
            "work": str(work),
            "sent_at": str(at),
        }:
            event = documents.parse(line)
            is_signoff = isinstance(event, dict) and (event.get("type"), event.get("trust")) == ("gate_run", "asserted")
            if commit.parents == (work,) and "\n" not in line and is_signoff and not schemas.event_problem(event):
                return SignOffRequest(plan, line, ref, work, at)
    raise ValueError("it is no request")


def withdraw(repo: Repo, remote: str, requests: Iterable[SignOffRequest]) -> None:
    delete_refs(repo, remote, [request.name for request in requests])
