"""A plan that is open for writing: locked, replayed, and appended to whole or not at all."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from delegation_audit.actions.check.ignored import check_and_checkpoint
from delegation_audit.actions.context import PlanContext
from delegation_audit.errors import CannotCheck, describe
from delegation_audit.journal.engine.grading import grade
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records import documents, layout
from delegation_audit.journal.records.documents import Json, printable
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.generations import EVENT_URL, GENERATIONS
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.history import HISTORY_REWRITTEN
from delegation_audit.journal.rules.records import TORN_TAIL
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.keep import Kept, by_plan
from delegation_audit.store.checkpoints.write import ReadOnlyRepository
from delegation_audit.store.plans import lock
from delegation_audit.store.plans.advice import Situation, Stage, advise
from delegation_audit.store.plans.auditor import AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.find import afresh, disk_of, path_of
from delegation_audit.store.plans.target import named_plan
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import ref_part
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Repo, setting
from delegation_audit.system.git.worktrees import note_checkout
from delegation_audit.system.writing import write_whole

Clock = Callable[[], float]
HELPER = {"kind": "helper", "identity": lock.IDENTITY}
SIGNING_KEY = "delegationAudit.signingKey"


class PlanFolder(NamedTuple):
    """Where a plan is, and under which policy."""

    repo: Repo | None
    worktrees: WorktreeIndex
    place: Place
    tracked: bool
    siblings: list[Place]
    key: str | None
    notes: list[str]

    @property
    def auditor(self) -> Auditor:
        return self.worktrees.auditor

    @property
    def path(self) -> str:
        return path_of(self.place)

    @property
    def root(self) -> str:
        return os.path.join(disk_of(self.place).location, self.place.root)

    def baselines(self, place: Place) -> list[Baseline]:
        """The earlier versions that the plan is held against: the one in HEAD, or else its local checkpoints."""
        if self.repo is None:
            return []
        if self.tracked:
            committed = Place(self.repo.tree(self.repo.head), place.folder)
            if committed.has_records:
                return [Baseline(committed)]
        prefix = f"{checkpoint_refs.LOCAL}{ref_part(place.name)}/"
        return Kept(self.repo, place, by_plan(checkpoint_refs.list_checkpoints(self.repo, prefix))).baselines()

    def checkpoint(self) -> None:
        """Checkpoints a plan that git does not track. The event is on record by now, so a failure is only a note."""
        if self.tracked or self.repo is None:
            return
        try:
            if check_and_checkpoint(self.repo, self.worktrees, [afresh(self.place)]).outcome.errors:
                self.notes.append("the plan has errors, so it was not checkpointed: run `delegation-audit check`")
        except ReadOnlyRepository as error:
            self.notes.append(str(error))
        except (CannotCheck, OSError) as error:
            self.notes.append(f"the plan was not checkpointed: {describe(error)[0]}")


@contextmanager
def find_plan(plan: str, trust_cache: bool = True) -> Iterator[PlanFolder]:
    """Finds the plan that a command names, and keeps its cache open meanwhile."""
    named = named_plan(plan)
    repo, place, policy = named.repo, named.place, choice.for_writing(named.repo, named.top)
    if not place.has_records:
        raise CannotCheck(f"{plan} is not a plan folder with a contract")
    key = setting(repo, SIGNING_KEY)
    siblings = [other for other in named.checkout.places if other.label != place.label]
    if repo and trust_cache:
        note_checkout(repo)
    # An agent can write a clone's cache, so nothing is signed on its word.
    with Cache(repo.common_dir if repo and trust_cache and not key else None) as cache:
        yield PlanFolder(repo, PlanContext(repo, policy, cache).worktrees, place, named.tracked, siblings, key, [])


def fault_line(fault: Finding) -> str:
    return f"{printable(fault.location)}: {fault.rule} ({fault.fingerprint}): {fault.message}. Hint: {fault.hint}"


class OpenPlan:
    """A plan's replay, and the events that are about to be appended. Make it while the plan's lock is held."""

    def __init__(self, folder: PlanFolder, clock: Clock = time.time) -> None:
        self.folder, self.clock = folder, clock
        self.place = place = afresh(folder.place)
        self.scratch = f"{folder.path}/{layout.LOCK}"
        self.assessed = folder.auditor.assess(
            place, folder.baselines(place), AuditOptions(cited_files=bool(folder.key or folder.auditor.policy.signers))
        )
        self.replay = self.assessed.replay
        if fault := next(self._blocking_faults(), None):
            raise CannotCheck(f"nothing was written. {self.explained(fault)}")
        if self.replay.stopped or not self.replay.chain.final or layout.JOURNAL not in place.listing():
            raise CannotCheck("nothing was written: the plan has no contract and journal that can be replayed")
        self.contract = self.replay.chain.final[-1]
        self._entry = place.listing()[layout.JOURNAL]
        self._lacks_newline = not place.files.tail(self._entry).endswith(b"\n") and place.files.size(self._entry) > 0
        self.pending: list[Json] = []
        if self._lacks_newline:
            cause = "the last event was whole, but had no newline after it"
            self.pending.append(
                self.event("journal_repair", {"byte_offset": place.files.size(self._entry), "cause": cause})
            )

    def _blocking_faults(self) -> Iterator[Finding]:
        """The faults past which no event can be added. What is wrong with the seal is for the sealing to say."""
        findings = self.assessed.audit.findings
        halting = [finding for finding in findings if finding.halts and not RULES[finding.rule].about_seal]
        yield from grade(halting, self.replay.policy).new
        for finding in findings:
            if finding.rule == TORN_TAIL.name:
                yield finding
        for finding in self.assessed.graded.errors:
            if finding.rule == HISTORY_REWRITTEN.name and not self.is_about_seal(finding):
                yield finding

    def is_about_seal(self, finding: Finding) -> bool:
        return RULES[finding.rule].about_seal or finding.path == f"{self.place.label}/{layout.SEAL}"

    def explained(self, finding: Finding) -> str:
        """A finding as one line, with the hint that a hook would give."""
        for new in self.assessed.graded.new:
            if new.fingerprint == finding.fingerprint:
                return fault_line(new)
        return fault_line(advise(finding, Situation(self.place, Stage.WORKING, None, True), old=True))

    def event(self, kind: str, fields: Json, actor: Json = HELPER) -> Json:
        """Makes the next event, with its envelope. The event is not yet part of the plan."""
        version = GENERATIONS[self.contract.generation].event_versions[0]
        return fields | {
            "schema": self.replay.state.intake.url or EVENT_URL.format(version),
            "type": kind,
            "seq": self.replay.seq + len(self.pending) + 1,
            "ts": utc(self.clock()),
            "plan": self.replay.chain.plan,
            "contract_id": self.contract.id,
            "actor": actor,
        }

    def pending_bytes(self) -> bytes:
        return b"".join(documents.canonical(event) + b"\n" for event in self.pending)

    def append(self) -> None:
        """Appends the pending events to the journal.

        The file is replaced with a longer one, so that neither a kill nor a full disk can tear a line.
        """
        files, entry = self.place.files, self._entry

        def content() -> Iterator[bytes]:
            yield from files.chunks(entry)
            if self._lacks_newline:
                yield b"\n"
            yield self.pending_bytes()

        def unchanged() -> None:
            if os.stat(entry.key).st_size != files.size(entry):
                raise CannotCheck("nothing was written: another writer changed the journal without the lock")

        write_whole(entry.key, content(), self.scratch, last_look=unchanged)
