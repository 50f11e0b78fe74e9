"""A plan that is open for writing: locked, replayed, and appended to whole or not at all."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from delegation_audit.audit import policies
from delegation_audit.audit.baselines import Baseline, has_records, judge
from delegation_audit.audit.checkout import afresh, disk_of, path_of
from delegation_audit.audit.ignored import IgnoredPlan, guard
from delegation_audit.audit.on_disk import Target, find_plans, target_of
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site
from delegation_audit.audit.staged import head_policy
from delegation_audit.errors import CannotCheck, describe
from delegation_audit.git import checkpoints, worktrees
from delegation_audit.git.repo import Repo
from delegation_audit.host import lock
from delegation_audit.records import documents, layout
from delegation_audit.records.documents import Json
from delegation_audit.records.files import Place, is_inside
from delegation_audit.report.text import location
from delegation_audit.rules.finding import ERROR, Finding
from delegation_audit.rules.replay import Replay
from delegation_audit.rules.verdict import sift

Clock = Callable[[], float]
HELPER = {"kind": "helper", "identity": lock.IDENTITY}


class PlanFolder:
    """Where a plan is, and under which policy."""

    def __init__(self, session: Session, target: Target, path: str) -> None:
        self.session = session
        self.site = Site(session)
        self.notes: list[str] = []
        around = target._replace(folder=target.folder.rpartition("/")[0], is_plan=False)
        checkout = find_plans(session, around, whole=session.in_git, note_ids=True)
        places = [place for place in checkout.places if os.path.realpath(path_of(place)) == os.path.realpath(path)]
        places = places or find_plans(session, target, whole=False, note_ids=True).places
        if len(places) != 1 or not has_records(places[0]):
            raise CannotCheck(f"{path} is not a plan folder with a contract")
        self.place = places[0]
        self.path = path_of(self.place)
        self.root = os.path.join(disk_of(self.place).location, self.place.root)
        self.tracked = self.place in checkout.tracked
        self.siblings = [place for place in checkout.places if place.label != self.place.label]

    def baselines(self) -> list[Baseline]:
        session, base = self.session, None
        if self.tracked:
            base = Place(session.tree(session.repo.head), self.place.folder)
        elif session.in_git:
            base = IgnoredPlan(session, afresh(self.place), checkpoints.list_checkpoints(session.repo)).base
        return [Baseline(base, session.context)] if base and has_records(base) else []

    def checkpoint(self) -> None:
        """The event is on record by now, so a failure here is only a note."""
        if self.tracked or not self.session.in_git:
            return
        outcome = Outcome(self.session.policy)
        try:
            guard(self.site, [afresh(self.place)], outcome)
        except (CannotCheck, OSError) as error:
            self.notes.append(f"the plan was not checkpointed: {describe(error)[0]}")
        if outcome.errors:
            self.notes.append("the plan has errors, so it was not checkpointed: run `delegation-audit check`")


@contextmanager
def find_plan(path: str) -> Iterator[PlanFolder]:
    """PLAN is a folder, or the name of one in this repository's .dwp."""
    named = worktrees.dwp_dir()
    if not os.path.lexists(path) and "/" not in path:
        repo = Repo.around()
        path = f"{named or (repo.top if repo else '.') + '/.dwp'}/plans/{path}"
    target = target_of(path)
    if not target.is_plan:
        raise CannotCheck(f"{path} is not a plan folder")
    path, repo = os.path.join(target.top, target.folder), target.repo
    if repo is None and named and is_inside(os.path.realpath(path), os.path.realpath(named)):
        repo = Repo.around()
        target = Target(repo, repo.top, "", False) if repo else target
    with Session(repo, policies.on_disk(target.top)) as session:
        # A key that was only added on disk must not be able to have its seal carried on by an honest one.
        if repo and (signers := head_policy(session).signers):
            session.policy = session.policy._replace(signers=signers)
        yield PlanFolder(session, target, path)


def fault_line(found: Finding) -> str:
    return f"{location(found)}: {found.rule} ({found.fingerprint}): {found.message}. Hint: {found.hint}"


class OpenPlan:
    """Made while the lock is held."""

    def __init__(self, folder: PlanFolder, clock: Clock = time.time) -> None:
        self.folder, self.clock = folder, clock
        self.place = place = afresh(folder.place)
        self.scratch = f"{folder.path}/{layout.LOCK}"
        self.replay = Replay(place, folder.session.context, resumable=True)
        self.state, self.audit = self.replay.state, self.replay.audit()
        policy = folder.session.policy
        self.judged = judge(self.audit, folder.baselines(), policy)
        unwaived = sift(
            [found for found in self.audit.findings if found.halts and found.rule != "seal-invalid"], policy
        )
        torn = [found for found in self.audit.findings if found.rule == "torn-tail"]
        rewritten = [
            f for f in self.new_errors() if f.rule == "history-rewritten" and f.path != self.shown(layout.SEAL)
        ]
        if fault := next(iter([*unwaived.new, *torn, *rewritten]), None):
            raise CannotCheck(f"nothing was written. {fault_line(fault)}")
        if self.replay.stopped or not self.state.chain.final or layout.JOURNAL not in place.listing():
            raise CannotCheck("nothing was written: the plan has no contract and journal that can be replayed")
        self.contract = self.state.chain.final[-1]
        self.lines_before, self._seq = self.state.lines, self.state.seq
        self._entry = place.listing()[layout.JOURNAL]
        self._unframed = not place.files.tail(self._entry).endswith(b"\n") and place.files.size(self._entry) > 0
        self.pending: list[Json] = []
        if self._unframed:
            cause = "the last event was whole, but had no newline after it"
            self.add(self.event("journal_repair", {"byte_offset": place.files.size(self._entry), "cause": cause}))

    def shown(self, name: str) -> str:
        return f"{self.place.label}/{name}"

    def new_errors(self) -> list[Finding]:
        return [found for found in self.judged.sifted.new if found.severity == ERROR]

    def event(self, kind: str, fields: Json, actor: Json = HELPER) -> Json:
        """The next event. It is not yet part of the plan."""
        return fields | {
            "schema": self.replay.event_url,
            "type": kind,
            "seq": self._seq + len(self.pending) + 1,
            "ts": lock.utc(self.clock()),
            "plan": self.state.chain.plan,
            "contract_id": self.contract.id,
            "actor": actor,
        }

    def add(self, event: Json) -> None:
        self.pending.append(event)
        self.replay.feed([documents.canonical(event) + b"\n"])

    def pending_bytes(self) -> bytes:
        return b"".join(documents.canonical(event) + b"\n" for event in self.pending)

    def append(self) -> None:
        """By replacing the file with a longer one, so that neither a kill nor a full disk can tear a line."""
        files, entry = self.place.files, self._entry

        def content() -> Iterator[bytes]:
            yield from files.chunks(entry)
            yield b"\n" * self._unframed + self.pending_bytes()

        def unchanged() -> None:
            if os.stat(entry.key).st_size != files.size(entry):
                raise CannotCheck("nothing was written: another writer changed the journal without the lock")

        lock.write_whole(entry.key, content(), self.scratch, last_look=unchanged)
