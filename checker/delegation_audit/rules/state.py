"""What a replay knows so far."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from delegation_audit.records import journal, layout
from delegation_audit.records.contract import Contract, Task
from delegation_audit.records.documents import Json
from delegation_audit.records.files import Place
from delegation_audit.records.surface import Surface
from delegation_audit.rules.context import Context
from delegation_audit.rules.finding import At, Finding, Rule, finding

COPIED = ("task", "transport", "via", "kind", "profile", "target", "worktree")
ABSENT = False  # no field of a delegation may be a boolean
_ALL_ABSENT = [ABSENT] * len(COPIED)


class Delegation:
    """A launch, and the event that ended it."""

    __slots__ = (
        "contract",
        "copied",
        "end",
        "id",
        "launch",
        "prompt_digest",
        "result_digest",
        "result_path",
        "site",
        "state",
        "task",
        "verified",
        "via",
        "worktree",
        "writes",
    )

    def __init__(self, event: Json, at: At, contract: Contract | None) -> None:
        self.id: str = event["delegation_id"]
        self.task: str = event["task"]
        self.via: str = event["via"]
        self.worktree: str | None = event.get("worktree")
        self.writes = event.get("worktree", ABSENT) is not None
        self.copied = copied_fields(event)
        self.prompt_digest: str | None = event.get("prompt_digest")
        self.contract = contract
        self.launch = at
        self.state = "launched"
        self.end: At | None = None
        self.result_path: str | None = None
        self.result_digest: str | None = None
        self.verified = False
        self.site: tuple[str, str] | None = None  # a writer's machine, and its worktree's path from the top

    @property
    def folder(self) -> str:
        return f"{layout.DELEGATIONS}/{self.id}"

    @property
    def machine(self) -> str:
        """The machine in an interactive delegate's `machine:pane` target; empty for this one."""
        _, transport, _, _, _, target, _ = self.copied
        if transport != "interactive" or not target or ":" not in target:
            return ""
        machine: str = target.partition(":")[0]
        return "" if machine in ("local", "localhost") else machine


def copied_fields(event: Json) -> list[Any]:
    return list(map(event.get, COPIED, _ALL_ABSENT))


def event_at(at: At) -> Json:
    """The event that was accepted at a place. Only its bytes are kept, since they are smaller."""
    event: Json = journal.parse_line(at.content.partition(b"\n")[0])
    return event


class Chain(NamedTuple):
    """A plan's usable contract revisions."""

    by_id: dict[str, Contract]
    final: list[Contract]  # oldest first, without a pending revision
    generation: int | None = None
    plan: str | None = None
    fault: str | None = None  # the fingerprint of what is wrong with the chain


class State:
    def __init__(self, place: Place, context: Context, chain: Chain) -> None:
        self.place = place
        self.context = context
        self.chain = chain
        self.findings: list[Finding] = []
        self.claims: dict[int, tuple[Callable[[Any, Any], None], Any]] = {}  # about files, not yet looked into

        self.lines = 0
        self.seq = 0  # the highest so far
        self.types: list[str] = []  # of each event; in step with seq while `losses` is empty
        self.losses: list[tuple[int, str]] = []  # the ordinal and fingerprint of each lost or unreadable event
        self._excuses: list[str] = []
        self.irregular = False  # a seq was repeated or out of order

        self.contract: Contract | None = None  # the revision that the event in hand cites
        self.newest_used = 0  # revisions, as cited by events other than approvals
        self.newest_approved = 0
        self.approved: set[str] = set()
        self.unknown_ids: dict[str, str] = {}
        self.abandoned: set[str] = set()

        self.starts: defaultdict[str, list[int]] = defaultdict(list)
        self.passes: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)  # by task, criterion, trust
        self.invalidations: defaultdict[str, list[int]] = defaultdict(list)
        self.logs: dict[str, int] = {}  # the ordinal that cites each gate log
        self.results: dict[str, Delegation] = {}  # by each path that a result_path may mean

        self.delegations: dict[str, Delegation] = {}
        self.delegation_events: list[At] = []
        self.open: dict[str, Delegation] = {}
        self.open_by_via: defaultdict[str, int] = defaultdict(int)
        self.writers_by_task: dict[str, dict[str, Delegation]] = {}
        self.writers_by_worktree: dict[tuple[str, str] | None, dict[str, Delegation]] = {}
        self.past_clashes: dict[str, Finding] = {}

    def report(self, rule: Rule, at: At, message: str, **options: Any) -> Finding:
        found = finding(rule, self.place.name, at, message, **options)
        self.findings.append(found)
        return found

    def lose(self, count: int, fingerprint: str) -> None:
        self.losses.append((self.lines, fingerprint))
        self._excuses += [fingerprint] * min(count, 10_000 - len(self._excuses))

    def excuse(self) -> str | None:
        """Each lost event can stand in for one event that should have come earlier."""
        return self._excuses.pop() if self._excuses else None

    def loss_after(self, ordinal: int) -> str | None:
        return self.losses[-1][1] if self.losses and self.losses[-1][0] > ordinal else None

    def live_contract(self) -> Contract | None:
        """The highest revision that has an approval: one dropped into the folder by hand widens nothing."""
        final = self.chain.final
        return next((one for one in reversed(final) if one.id in self.approved), final[0] if final else None)

    def satisfied(self, contract: Contract, task: str, criterion: str, seq: int) -> bool:
        """Whether, at that seq, a passing run is later than the task's start and the criterion's invalidation."""
        for trust in contract.accepted.get(criterion, ()):
            if passes := self.passes.get((task, criterion, trust)):
                started = _latest(self.starts.get(task), seq)
                if started and _latest(passes, seq) > max(started, _latest(self.invalidations.get(criterion), seq)):
                    return True
        return False

    def complete(self, contract: Contract, task: Task, seq: int) -> bool:
        for criterion in task.criteria:
            if not self.satisfied(contract, task.id, criterion, seq):
                return False
        return _latest(self.starts.get(task.id), seq) > 0

    def task_of(self, delegation: Delegation) -> tuple[Contract, Task] | None:
        """The task in the live contract, or as it was at launch if it has left since."""
        for contract in (self.live_contract(), delegation.contract):
            if contract and delegation.task in contract.tasks:
                return contract, contract.tasks[delegation.task]
        return None

    def owned_surface(self, delegation: Delegation) -> Surface | None:
        """A delegation that writes owns its task's surface until it is closed or the task is complete."""
        known = self.task_of(delegation) if delegation.writes and not delegation.end else None
        if known is None or self.complete(*known, self.seq):
            return None
        return Surface(known[1].surface, self.place.root)


def _latest(seqs: list[int] | None, at_most: int) -> int:
    index = bisect_right(seqs, at_most) if seqs else 0
    return seqs[index - 1] if seqs and index else 0
