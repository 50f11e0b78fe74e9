"""The result of a check."""

from collections.abc import Callable, Iterable

from delegation_audit.records.policy import Policy
from delegation_audit.rules.finding import ERROR, Finding
from delegation_audit.rules.records import no_plans
from delegation_audit.rules.replay import Audit
from delegation_audit.rules.verdict import Sifted, sift


class Outcome:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.notes: list[str] = []
        self.old: set[str] = set()  # the fingerprints of errors that the baseline already had
        self.waived: set[str] = set()
        self._findings: dict[tuple[str, str | None], Finding] = {}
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

    def count(self, audit: Audit, key: str = "") -> None:
        """A plan that is judged in several commits counts once, as it last stood."""
        self._plans[key or audit.place.label] = (audit.events, audit.digests) if audit.state else None

    def count_as(self, key: str, events: int, digests: int) -> None:
        self._plans[key] = events, digests

    def take(self, sifted: Sifted, commit: str | None = None) -> None:
        for found in sifted.new:
            key = found.fingerprint, None if commit else found.path
            if key not in self._findings or (found.severity == ERROR != self._findings[key].severity):
                self._findings[key] = found._replace(commit=found.commit or commit)
        self.old.update(found.fingerprint for found in sifted.old if found.severity == ERROR)
        self.waived.update(found.fingerprint for found in sifted.waived)

    def add(self, findings: Iterable[Finding | None], commit: str | None = None) -> None:
        self.take(sift(filter(None, findings), self.policy), commit)

    def reword(self, change: Callable[[Finding], Finding]) -> None:
        self._findings = {key: change(found) for key, found in self._findings.items()}

    def forgive_seals(self, tip: Audit) -> None:
        """A seal covers all that came before it, so a later one makes up for commits that had none."""
        if tip.sealing.file and tip.state:
            still, label = {found.fingerprint for found in tip.findings}, tip.place.label + "/"
            self._findings = {
                key: found
                for key, found in self._findings.items()
                if not (found.rule.startswith("seal-") and (found.path or "").startswith(label))
                or found.fingerprint in still
            }

    def require_plans(self, found_some: bool) -> None:
        if self.policy.require_plans and not found_some:
            self.add([no_plans()])

    def merge(self, other: "Outcome") -> None:
        """An error that its own policy enforces stays enforced."""
        enforce = any(one.policy.enforce and (one.errors or not (self.errors or other.errors)) for one in (self, other))
        self.policy = self.policy._replace(enforce=enforce)
        self.notes += other.notes
        self.old |= other.old
        self.waived |= other.waived
        self._findings |= other._findings
        self._plans |= other._plans

    def exit_code(self, strict: bool = False) -> int:
        return int(self.policy.enforce and bool(self._findings if strict else self.errors))
