"""One version of a plan with the state that its journal leads to, and what can be asked of the two."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from delegation_audit.errors import Moved
from delegation_audit.journal.model.finding import At, Finding, Rule, finding
from delegation_audit.journal.model.signatures import Signatures, Verify, cannot_verify, read_signatures
from delegation_audit.journal.model.state import Delegation, State
from delegation_audit.journal.records import journal, layout, schemas
from delegation_audit.journal.records.contract import Contract, Task
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER
from delegation_audit.journal.records.surface import PatternIndex, Surface, surface_of


class Chain(NamedTuple):
    """A plan's usable contract revisions."""

    by_id: dict[str, Contract]
    final: list[Contract]  # oldest first, without a pending revision
    generation: int | None = None
    plan: str | None = None
    fault: str | None = None  # the fingerprint of what is wrong with the chain


class Replay:
    """One version of a plan, with its policy, its contracts and the state that its journal has led to."""

    def __init__(
        self, place: Place, policy: Policy, chain: Chain | None, state: State, verify: Verify = cannot_verify
    ) -> None:
        self.place = place
        self.policy = policy
        self.skipped = chain is None  # the plan is older than journals, or the folder has no records
        self.chain = chain or Chain({}, [])
        self.state = state
        self.verify = verify
        self.finished = False  # all its tasks have landed, and `policy` and `verify` are of that time
        self.seen: dict[int, At] = {}  # the lines that `at` need not read again
        self._live: dict[int, Contract | None] = {}
        self._near: dict[tuple[str, ...], set[str]] = {}

    @property
    def lines(self) -> int:
        return self.state.intake.lines

    @property
    def seq(self) -> int:
        return self.state.intake.seq

    @property
    def stopped(self) -> bool:
        return self.skipped or self.state.intake.stopped

    def report(self, rule: Rule, at: At, message: str, **options: Any) -> Finding:
        """Adds a finding to the state, and returns it."""
        findings = self.state.findings
        reported = findings[str(len(findings))] = finding(rule, self.place.name, at, message, **options)
        return reported

    def at(self, ordinal: int) -> At:
        """The place and the line of an accepted event.

        If the event was replayed in an earlier run, the journal is read for it, once.
        """
        if ordinal not in self.seen:
            wanted = self.state.types[ordinal - 1]
            for number, (code, row) in enumerate(zip(self.state.types, journal.numbered(self.place), strict=False), 1):
                if code == wanted and number not in self.seen:
                    self.seen[number] = self._at(number, *row)
        if ordinal not in self.seen:
            raise Moved
        return self.seen[ordinal]

    def _at(self, ordinal: int, name: str, number: int, line: bytes) -> At:
        suffix, cause = self.state.intake.odd.get(str(ordinal), ("", None))
        seq = (journal.as_event(line) or {}).get("seq")
        if not isinstance(seq, int | float):
            raise Moved
        return At(f"{self.place.label}/{name}", line + suffix.encode(), number, int(seq), ordinal, cause)

    def event(self, ordinal: int) -> Json:
        event: Json = journal.parse_line(self.at(ordinal).content.partition(b"\n")[0])
        return event

    def ordinals(self, kind: str, after: int = 0) -> Iterator[int]:
        """The ordinals of the accepted events of one type."""
        while after := self.state.types.find(schemas.TYPE_CODES[kind], after) + 1:
            yield after

    # Contracts and tasks

    def cited(self, event: Json) -> Contract | None:
        """The revision that an event cites, if the plan has it."""
        return self.chain.by_id.get(event["contract_id"])

    @cached_property
    def revision_numbers(self) -> set[int]:
        return {contract.revision for contract in self.chain.by_id.values()}

    def approved(self) -> list[Contract]:
        """The revisions that have an approval event, oldest first."""
        return [contract for contract in self.chain.final if contract.id in self.state.revisions.approved]

    @cached_property
    def signatures(self) -> Signatures:
        """The plan's approvals, verified. They are not part of the state, so no handler of an event may ask.

        Where the chain is broken, an id says nothing of a revision's content, so no signature counts.
        """
        final = [] if self.chain.fault else self.chain.final
        return read_signatures(self.place, final, self.policy.keyring(APPROVER), self.verify)

    def live_contract(self) -> Contract | None:
        """The highest revision that has an approval: one dropped into the folder by hand widens nothing."""
        approvals = len(self.state.revisions.approved)  # they are only ever added
        if approvals not in self._live:
            candidates = self.approved() or self.chain.final[:1]
            self._live = {approvals: candidates[-1] if candidates else None}
        return self._live[approvals]

    def passes(self, task: str, criterion: str, trust: str) -> list[int]:
        """The seqs of a criterion's passing runs with that trust."""
        return self.state.tasks.passes.get(f"{task} {criterion} {trust}", [])

    def satisfied(self, contract: Contract, task: str, criterion: str, seq: int) -> bool:
        """Whether, at that seq, a passing run is later than the task's start and the criterion's invalidation."""
        passed = self._last_pass(contract, task, criterion, seq)
        if not passed:
            return False
        started = _latest(self.state.tasks.starts.get(task), seq)
        return started > 0 and passed > max(started, self._invalidated(contract, criterion, seq))

    def _last_pass(self, contract: Contract, task: str, criterion: str, seq: int) -> int:
        last = 0
        for trust in contract.accepted.get(criterion, ()):
            if passes := self.passes(task, criterion, trust):
                last = max(last, _latest(passes, seq))
        return last

    def _invalidated(self, contract: Contract, criterion: str, seq: int) -> int:
        """The seq of the latest amendment of a criterion that was in effect at that seq, or 0.

        An amendment that was cut off before its approval has no effect. But a revision with no approval is held to
        every amendment, or leaving the approval out would carry old evidence over to new criteria.
        """
        tasks = self.state.tasks
        if contract.revision > 1 and contract.id not in self.state.revisions.approved:
            return _latest(tasks.invalidations.get(criterion), seq)
        index = bisect_right(tasks.effective_at.get(criterion, ()), seq)
        return tasks.effective[criterion][index - 1] if index else 0

    def closing(self, contract: Contract, task: str, criterion: str) -> list[int]:
        """The seqs of the runs that satisfy a criterion now."""
        tasks = self.state.tasks
        started = _latest(tasks.starts.get(task), self.seq)
        since = max(started, self._invalidated(contract, criterion, self.seq)) if started else self.seq
        runs = (seq for trust in contract.accepted.get(criterion, ()) for seq in self.passes(task, criterion, trust))
        return sorted(seq for seq in runs if seq > since)

    def blocked(self, task: str, seq: int) -> bool:
        return bisect_right(self.state.tasks.blocks.get(task, ()), seq) % 2 == 1

    def complete(self, contract: Contract, task: Task, seq: int) -> bool:
        """Whether, at that seq, a task has started, has each criterion satisfied, and is not blocked."""
        for criterion in task.criteria:
            if not self.satisfied(contract, task.id, criterion, seq):
                return False
        return _latest(self.state.tasks.starts.get(task.id), seq) > 0 and not self.blocked(task.id, seq)

    def complete_for_every_writer(self, contract: Contract, task: Task, seq: int) -> bool:
        """Whether a task is complete for DWP's older writers too, which count an amendment before it is approved."""
        if not self.complete(contract, task, seq):
            return False
        amended = self.state.tasks.invalidations
        return all(
            self._last_pass(contract, task.id, criterion, seq) > _latest(amended.get(criterion), seq)
            for criterion in task.criteria
        )

    @cached_property
    def _surfaces(self) -> PatternIndex[str]:
        tasks = {(task.id, task.surface) for contract in self.chain.by_id.values() for task in contract.tasks.values()}
        return PatternIndex((pattern, name) for name, entries in tasks for pattern in self.surface(entries).patterns)

    def tasks_near(self, task: Task) -> set[str]:
        """The tasks whose surface, in any revision, may meet this one's."""
        if task.surface not in self._near:
            patterns = self.surface(task.surface).patterns
            self._near[task.surface] = {name for pattern in patterns for name in self._surfaces.near(pattern)}
        return self._near[task.surface]

    def surface(self, entries: tuple[str, ...]) -> Surface:
        return surface_of(entries, self.place.root)

    # Delegations

    def open(self) -> list[Delegation]:
        """The delegations that have not ended, in the order of their launches."""
        return [self.state.delegations[name] for name in self.state.holdings.open]

    def task_of(self, delegation: Delegation) -> tuple[Contract, Task] | None:
        """A delegation's task with its contract: the live one, or that of the launch if the task has left since."""
        for contract in (self.live_contract(), self.chain.by_id.get(delegation.contract_id)):
            if contract and delegation.task in contract.tasks:
                return contract, contract.tasks[delegation.task]
        return None

    def owned_surface(self, delegation: Delegation) -> Surface | None:
        """The paths that a delegation owns now, or None.

        A delegation that writes owns its task's surface until it is closed or the task is complete.
        """
        known = self.task_of(delegation) if delegation.writes and not delegation.end else None
        if known is None or self._is_done(delegation, *known):
            return None
        return self.surface(known[1].surface)

    def _is_done(self, delegation: Delegation, contract: Contract, task: Task) -> bool:
        """Whether a delegation's task is complete, so that the delegation owns no path.

        A writer that launched it for a complete task counts unapproved amendments, so then we do too.
        """
        if not self.complete(contract, task, self.seq):
            return False
        if self.complete(contract, task, delegation.seq):
            return self.complete_for_every_writer(contract, task, self.seq)
        return True

    def returned(self, path: str) -> Delegation | None:
        """The delegation whose result a path of the tree may be. Of several, the first that recorded a digest."""
        inner = path.removeprefix(f"{self.place.folder}/")
        inner = inner if inner != path else path.removeprefix(f"{self.place.root}/")
        parent, _, name = inner.rpartition("/")[0].rpartition("/")
        names = [name] if parent == layout.DELEGATIONS else []
        names.append(self.state.results.elsewhere.get(path, ""))
        owners = []
        for delegation in map(self.state.delegations.get, names):
            if delegation and delegation.end and path in self.place.candidates(delegation.end.result_path or "/"):
                owners.append((delegation.end, delegation))
        if not owners:
            return None
        _, first = min(owners, key=lambda owner: (not owner[0].result_digest, owner[0].ordinal))
        return first


def _latest(seqs: list[int] | None, at_most: int) -> int:
    """The highest of some rising seqs that is not past `at_most`, or 0."""
    index = bisect_right(seqs, at_most) if seqs else 0
    return seqs[index - 1] if seqs and index else 0
