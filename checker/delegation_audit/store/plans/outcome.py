"""The result of a check."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from delegation_audit.journal.engine.grading import Graded, grade, severities, waiver_of
from delegation_audit.journal.model.audit import Audit
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.files import FILE, Place, join, lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.records import no_plans
from delegation_audit.store.plans.auditor import Auditor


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


class PlanCounts(NamedTuple):
    """What the summary says of a plan that is the same as its baseline.

    Such a plan has no new finding, whatever is in it, so no verdict rests on a count.
    """

    counts: tuple[int, int] | None  # events and digests; None for a plan that is skipped
    old: list[str]  # the fingerprints of its errors
    waived: list[str]


class Outcome:
    """The findings, notes and counts that a check gathers, over any number of plans and commits."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.notes: list[str] = []
        self.old: set[str] = set()  # the fingerprints of errors that the baseline already had
        self.waived: set[str] = set()
        self.plan_names: set[str] = set()  # of those that were assessed
        self.exceptions: dict[GrantedException, None] = {}
        self._findings: dict[tuple[str, str | None, bool], Finding] = {}  # the last says whether it is enforced
        self._plans: dict[str, tuple[int, int] | None] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def errors(self) -> int:
        return sum(finding.severity == ERROR for finding in self._findings.values())

    @property
    def checked(self) -> dict[str, int]:
        """How many plans, events and digests were checked, and how many plans were skipped."""
        counts = [count for count in self._plans.values() if count]
        return {
            "plans": len(counts),
            "skipped": len(self._plans) - len(counts),
            "events": sum(events for events, _ in counts),
            "digests": sum(digests for _, digests in counts),
        }

    def exit_code(self, strict: bool = False) -> int:
        """The check's exit code: 1 if an enforced finding is an error, or with `strict` if there is any."""
        enforced = (finding for (_, _, is_enforced), finding in self._findings.items() if is_enforced)
        return int(any(strict or finding.severity == ERROR for finding in enforced))

    def count(self, audit: Audit, key: str = "") -> None:
        """Counts an audited plan. A plan that is assessed in several commits counts once, as it last stood."""
        self.plan_names.add(audit.place.name)
        self._plans[key or audit.place.label] = None if audit.replay.skipped else (audit.replay.lines, audit.digests)

    def count_unchanged(self, key: str, counts: PlanCounts) -> None:
        self._plans[key] = counts.counts
        self.old.update(counts.old)
        self.waived.update(counts.waived)

    def take(self, graded: Graded, commit: str | None = None, under: Policy | None = None) -> None:
        """Adds findings that are already graded.

        `under` is the policy that graded them, if it may be a finished plan's.
        """
        policy = under or self.policy
        for finding in graded.new:
            key = finding.fingerprint, None if commit else finding.path, self.policy.enforce
            self._keep(key, finding._replace(commit=finding.commit or commit))
            if lapsed := next(filter(None, map(policy.expired.get, finding.marks)), None):
                self.notes.append(f"the waiver of {finding.fingerprint} ran out on {lapsed.until}")
        self.old.update(finding.fingerprint for finding in graded.old if finding.severity == ERROR)
        for finding in graded.waived:
            mark = str(waiver_of(finding, policy))
            reason, by, at, until = policy.waivers[mark]
            self.waived.add(mark)
            waiver = GrantedException("waiver", finding.plan, (finding.rule,), by, at, mark, reason, until, finding.seq)
            self.exceptions[waiver] = None

    def _keep(self, key: tuple[str, str | None, bool], finding: Finding) -> None:
        if key not in self._findings or (finding.severity == ERROR and self._findings[key].severity != ERROR):
            self._findings[key] = finding

    def add(self, findings: Iterable[Finding | None], commit: str | None = None) -> None:
        """Grades findings under this outcome's policy, and adds them. Each is new."""
        self.take(grade(filter(None, findings), self.policy), commit)

    def reword(self, change: Callable[[Finding], Finding]) -> None:
        self._findings = {key: change(finding) for key, finding in self._findings.items()}

    def forgivable(self) -> set[str]:
        """The plan folders with a finding that a later seal or signature could make up for."""
        rules = ((RULES[finding.rule], finding.path or "") for finding in self._findings.values())
        return {path.rpartition("/")[0] for rule, path in rules if rule.about_seal or rule.awaits_signature}

    def forgive(self, tip: Audit) -> None:
        """Drops the findings for a missing seal or signature that the plan's tip no longer has.

        A seal or a signature covers what came before it, so a later one makes up for commits that had none.
        """
        still, label = {finding.fingerprint for finding in tip.findings}, tip.place.label + "/"
        for key, finding in list(self._findings.items()):
            rule = RULES[finding.rule]
            made_up = (rule.about_seal and tip.sealing.file) or (rule.awaits_signature and not tip.replay.stopped)
            if made_up and (finding.path or "").startswith(label) and finding.fingerprint not in still:
                del self._findings[key]

    def require_plans(self, found_some: bool) -> None:
        """Adds a finding if the policy requires plans and none was found."""
        if self.policy.require_plans and not found_some:
            self.add([no_plans()])

    def merge(self, other: "Outcome") -> None:
        """Adds all of another outcome. Each finding stays as grave, and as enforced, as its own policy made it."""
        self.notes += other.notes
        self.old |= other.old
        self.plan_names |= other.plan_names
        self.waived |= other.waived
        self.exceptions |= other.exceptions
        self._plans |= other._plans
        for key, finding in other._findings.items():
            self._keep(key, finding)


def count_plan(auditor: Auditor, place: Place, content: object) -> PlanCounts:
    """The counts of a plan that is the same as its baseline, from the cache if it has them.

    `content` names all the bytes that the plan's audit reads. With none, the counts are not kept.
    """
    cache, policy = auditor.cache, auditor.policy
    key = cache.key((policy, place.label, content)) if cache and content else None
    match cache.get_note(key) if cache and key else None:
        case [[int(events), int(digests)], list(old), list(waived)]:
            return PlanCounts((events, digests), list(map(str, old)), list(map(str, waived)))
    audit = auditor.audit(auditor.replay(place), scanned=place)
    graded = _all_old(audit)
    if graded.old and (finish := auditor.finish_of(audit.replay)):
        graded = _all_old(auditor.audit(finish.view_of(audit.replay), scanned=place))
        policy = finish.terms.policy
    counts = PlanCounts(
        None if audit.replay.skipped else (audit.replay.lines, audit.digests),
        [finding.fingerprint for finding in graded.old if finding.severity == ERROR],
        [str(waiver_of(finding, policy)) for finding in graded.waived],
    )
    if cache and key and _keeps_to_its_folder(audit.replay):
        cache.put_note(key, counts)
    return counts


def _all_old(audit: Audit) -> Graded:
    return grade(audit.findings, audit.replay.policy, severities(audit.findings, audit.replay.policy))


def _keeps_to_its_folder(replay: Replay) -> bool:
    """Whether every result and file that a plan cites is a plain file in its own folder."""
    place, state = replay.place, replay.state
    results = (
        delegation.end.result_path
        for delegation in state.delegations.values()
        if delegation.end and delegation.end.result_path
    )
    paths = [*results, *(cited.path for cited in state.citations.values())]
    entries = (lookup(place.files, join(place.folder, path)) for path in paths)
    return all(entry and entry.kind == FILE for entry in entries)
