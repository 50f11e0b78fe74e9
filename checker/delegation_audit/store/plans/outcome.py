"""The result of a check."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from delegation_audit.journal.engine.grading import Graded, grade, waiver_of
from delegation_audit.journal.model.audit import Audit
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.records import no_plans
from delegation_audit.store.plans.counts import PlanCounts


class GrantedException(NamedTuple):
    """A person's exception: a waiver that was used, or an adoption."""

    kind: str
    plan: str | None
    rules: tuple[str, ...]
    by: str | None
    at: str | None
    fingerprint: str | None = None
    reason: str | None = None
    until: str | None = None
    seq: int | None = None


class Outcome:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.notes: list[str] = []
        self.old: set[str] = set()  # the fingerprints of errors that the baseline already had
        self.waived: set[str] = set()
        self.plan_names: set[str] = set()  # of those that were judged
        self.exceptions: dict[GrantedException, None] = {}
        self._findings: dict[tuple[str, str | None, bool], Finding] = {}  # the last says whether it is enforced
        self._plans: dict[str, tuple[int, int] | None] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def errors(self) -> int:
        return sum(found.severity == ERROR for found in self._findings.values())

    @property
    def checked(self) -> dict[str, int]:
        counts = [count for count in self._plans.values() if count]
        return {
            "plans": len(counts),
            "skipped": len(self._plans) - len(counts),
            "events": sum(events for events, _ in counts),
            "digests": sum(digests for _, digests in counts),
        }

    def exit_code(self, strict: bool = False) -> int:
        return int(any(key[-1] and (strict or found.severity == ERROR) for key, found in self._findings.items()))

    def count(self, audit: Audit, key: str = "") -> None:
        """A plan that is judged in several commits counts once, as it last stood."""
        self.plan_names.add(audit.place.name)
        self._plans[key or audit.place.label] = None if audit.replay.skipped else (audit.replay.lines, audit.digests)

    def count_unchanged(self, key: str, counts: PlanCounts) -> None:
        self._plans[key] = counts.counts
        self.old.update(counts.old)
        self.waived.update(counts.waived)

    def take(self, graded: Graded, commit: str | None = None) -> None:
        for found in graded.new:
            key = found.fingerprint, None if commit else found.path, self.policy.enforce
            self._keep(key, found._replace(commit=found.commit or commit))
            if lapsed := next(filter(None, map(self.policy.expired.get, found.marks)), None):
                self.notes.append(f"the waiver of {found.fingerprint} ran out on {lapsed.until}")
        self.old.update(found.fingerprint for found in graded.old if found.severity == ERROR)
        for found in graded.waived:
            mark = str(waiver_of(found, self.policy))
            reason, by, at, until = self.policy.waivers[mark]
            self.waived.add(mark)
            waiver = GrantedException("waiver", found.plan, (found.rule,), by, at, mark, reason, until, found.seq)
            self.exceptions[waiver] = None

    def _keep(self, key: tuple[str, str | None, bool], found: Finding) -> None:
        if key not in self._findings or found.severity == ERROR != self._findings[key].severity:
            self._findings[key] = found

    def add(self, findings: Iterable[Finding | None], commit: str | None = None) -> None:
        self.take(grade(filter(None, findings), self.policy), commit)

    def reword(self, change: Callable[[Finding], Finding]) -> None:
        self._findings = {key: change(found) for key, found in self._findings.items()}

    def forgivable(self) -> set[str]:
        """The plan folders with a finding that a later seal or signature could make up for."""
        rules = ((RULES[found.rule], found.path or "") for found in self._findings.values())
        return {path.rpartition("/")[0] for rule, path in rules if rule.about_seal or rule.awaits_signature}

    def forgive(self, tip: Audit) -> None:
        """A seal or a signature covers what came before it, so a later one makes up for commits that had none."""
        still, label = {found.fingerprint for found in tip.findings}, tip.place.label + "/"
        for key, found in list(self._findings.items()):
            rule = RULES[found.rule]
            made_up = (rule.about_seal and tip.sealing.file) or (rule.awaits_signature and not tip.replay.stopped)
            if made_up and (found.path or "").startswith(label) and found.fingerprint not in still:
                del self._findings[key]

    def require_plans(self, found_some: bool) -> None:
        if self.policy.require_plans and not found_some:
            self.add([no_plans()])

    def merge(self, other: "Outcome") -> None:
        """Each finding stays as grave, and as enforced, as its own policy made it."""
        self.notes += other.notes
        self.old |= other.old
        self.plan_names |= other.plan_names
        self.waived |= other.waived
        self.exceptions |= other.exceptions
        self._plans |= other._plans
        for key, found in other._findings.items():
            self._keep(key, found)
