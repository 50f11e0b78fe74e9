"""One version of a plan, audited under a policy and assessed against its baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from delegation_audit.journal.engine import cited_files, present
from delegation_audit.journal.engine.grading import Graded, Known, grade, is_known, severities
from delegation_audit.journal.engine.replay import ProgressCallback, no_progress
from delegation_audit.journal.model.audit import Audit, Probes, Secret
from delegation_audit.journal.model.finding import OFF, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Verified, Verify
from delegation_audit.journal.records import journal, layout
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import FILE, Entry, Found, Place, lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import Keyring
from delegation_audit.journal.rules import history
from delegation_audit.journal.rules.briefs import SECRET_IN_RECORD
from delegation_audit.store.plans.advice import Situation, Stage, advise
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.replays import Replays
from delegation_audit.system.git import trees
from delegation_audit.system.git.objects import Tree

if TYPE_CHECKING:
    from delegation_audit.store.plans.terms import Finish


class Baseline(NamedTuple):
    """An earlier version of a plan."""

    place: Place
    binding: bool = True  # the new version must extend it. Otherwise it only shows which findings are not new
    accepted: Mapping[str, str] | None = None  # of a checkpoint: the severity of each finding that it had


class AuditOptions(NamedTuple):
    stage: Stage = Stage.WORKING
    commit: str | None = None
    everything: bool = False  # old findings are listed too
    narrow: bool = False  # only the cited files that the change bears on are read: the rest could only be old
    cited_files: bool = True  # a caller that asks only about the journal and its history can do without them


class Assessment(NamedTuple):
    """A plan's audit, with its findings sorted into new, old and waived."""

    audit: Audit
    graded: Graded
    recorded: int = 0  # how many of its lines a baseline has
    finished: bool = False  # it was assessed as a finished plan

    @property
    def replay(self) -> Replay:
        return self.audit.replay

    @property
    def place(self) -> Place:
        return self.audit.place


class FinishedPlans(Protocol):
    """Knows which plans have landed whole. Only a protected ref can tell, so `protect.finishing` supplies it."""

    @property
    def tips(self) -> Mapping[str, str]:
        """The tips of the protected refs that the answers go by."""

    def published_commit(self, tail: str) -> str | None:
        """The shared checkpoint that the answer for a plan goes by. `tail` is how its ref ends."""

    def of(self, version: Replay) -> "Finish | None":
        """The terms of a version of a plan, or None unless it is finished."""


class Auditor:
    """Replays plans under one policy, audits them, and assesses each against its earlier versions.

    `finished_plans` is called once a plan may be finished. Without it, no plan is.
    """

    def __init__(
        self,
        policy: Policy,
        cache: Cache | None = None,
        progress: ProgressCallback = no_progress,
        finished_plans: "Callable[[Auditor], FinishedPlans] | None" = None,
        verify: Verify | None = None,
    ) -> None:
        self.policy = policy
        self.cache = cache
        self.verify = verify or _verify
        self._finished_plans = finished_plans
        self._progress = progress
        self._replays = Replays(policy, cache, progress, self.verify)
        self._secrets: dict[Entry, list[Secret]] = {}

    def replay(self, place: Place) -> Replay:
        return self._replays.of(place)

    def under(self, policy: Policy) -> "Auditor":
        """An auditor with the same cache, for another policy."""
        return self if policy == self.policy else Auditor(policy, self.cache, finished_plans=self._finished_plans)

    @cached_property
    def finishes(self) -> FinishedPlans | None:
        """What knows the finished plans, or None where nothing can land."""
        return self._finished_plans(self) if self._finished_plans and self.policy.protect else None

    def finish_of(self, replay: Replay) -> "Finish | None":
        """The terms of a version of a plan, or None unless it is finished."""
        return self.finishes.of(replay) if self.finishes else None

    def is_finished(self, place: Place) -> bool:
        return self.finishes is not None and self.finishes.of(self.replay(place)) is not None

    def as_of(self, finish: "Finish") -> "Auditor":
        """The auditor of one finished plan, and of its earlier versions."""
        auditor = Auditor(finish.terms.policy, self.cache, self._progress, verify=finish.terms.verify)
        auditor._secrets = self._secrets
        return auditor

    def audit(self, replay: Replay, scanned: Place | None = None, only: cited_files.CitedFiles | None = None) -> Audit:
        """Every finding of one version, with no regard to baselines. `only` limits the cited files that are read."""
        return present.audit(replay, self.probes(scanned), only)

    def probes(self, scanned: Place | None = None) -> Probes:
        """The search for secrets that an audit is given.

        The detector is slow to load, so a file that is the same in `scanned` is not searched.
        """

        def find_secrets(place: Place, file: Found) -> list[Secret]:
            return [] if scanned and _has_same(scanned, place, file) else self._find_secrets(place, file.entry)

        return Probes(find_secrets)

    def _find_secrets(self, place: Place, entry: Entry) -> list[Secret]:
        from delegation_audit.system import secrets  # deferred: the detector is slow to load

        if self.policy.rules.get(SECRET_IN_RECORD.name) == OFF:
            return []
        if place.files.location or entry not in self._secrets:
            self._secrets[entry] = list(secrets.scan(place.files.chunks(entry)))
        return self._secrets[entry]

    def losses(self, old: Place, new: Place) -> list[Finding]:
        """A finding for each thing that the new version lacks of the old, wherever the two are kept."""
        before, replay = self._replays.after(old, new)
        return history.compare(old, replay, before.lines if before else None, flat=True)[0]

    def assess(
        self, place: Place, baselines: Sequence[Baseline] = (), options: AuditOptions = AuditOptions()
    ) -> Assessment:
        """Audits a version, holds it to its baselines, and grades the findings.

        A finding is old if a baseline has it. A baseline is audited only if there is a finding to ask it about.
        """
        return self._assess(*self._replay_after(baselines, place), baselines, options)

    def assess_in_its_time(
        self, place: Place, baselines: Sequence[Baseline] = (), options: AuditOptions = AuditOptions()
    ) -> Assessment:
        """Assesses a version as `assess` does, but a finished plan by its own terms.

        It is for checks, and never for adding to a plan. Those terms only take findings away. So unless everything is
        wanted, nobody asks whether a plan with no findings is finished.
        """
        before, replay = self._replay_after(baselines, place)
        today = None if options.everything else self._assess(before, replay, baselines, options)
        if today and not (today.graded.new or today.graded.old):
            return today
        finish = self.finish_of(replay)
        if finish is None:
            return today or self._assess(before, replay, baselines, options)
        before = finish.terms.applied_to(before) if before else None
        return self.as_of(finish)._assess(before, finish.view_of(replay), baselines, options)._replace(finished=True)

    def _replay_after(self, baselines: Sequence[Baseline], place: Place) -> tuple[Replay | None, Replay]:
        return self._replays.after(baselines[0].place, place) if baselines else (None, self.replay(place))

    def _assess(
        self, before: Replay | None, replay: Replay, baselines: Sequence[Baseline], options: AuditOptions
    ) -> Assessment:
        place, first = replay.place, baselines[0].place if baselines else None
        asked = None if options.cited_files else cited_files.CitedFiles((), ())
        only = _files_to_recheck(before, replay) if before and options.narrow and options.cited_files else asked
        audit = self.audit(replay, None if options.everything else first, only)

        @cache
        def audit_of(base: Place) -> Audit:
            if before and base is first:
                return self.audit(before, place, only)
            return self.audit(self.replay(base), place if base is first else first, asked)

        rewrites: list[Finding] = []
        recorded = 0
        for base in baselines:
            if not base.binding:
                continue
            prefix = before.lines if before and base.place is first else None
            losses, lines = history.compare(base.place, replay, prefix, flat=base.accepted is not None)
            if losses:
                rewrites += _unless_mended(losses, audit_of(base.place), audit)
            recorded = max(recorded, lines)
        known = self._known(audit, baselines, audit_of)
        extended = any(finding.halts for finding in audit.findings) and _has_new_journal(place, baselines)
        graded = grade([*rewrites, *audit.findings], self.policy, () if options.everything else known, extended)
        where = Situation(place, options.stage, options.commit, bool(baselines))
        advised = [
            advise(finding, where, is_known(finding, known)) for finding in sorted(graded.new, key=_mending_order)
        ]
        return Assessment(audit, graded._replace(new=advised), recorded)

    def _known(self, audit: Audit, baselines: Sequence[Baseline], audit_of: Callable[[Place], Audit]) -> Known:
        """The findings that the baselines had, as far as it takes to explain those of the audit."""
        known = {pair for base in baselines for pair in (base.accepted or {}).items()}
        for base in baselines:
            if severities(audit.findings, self.policy) - known:
                known |= severities(audit_of(base.place).findings, self.policy)
        return known


def _mending_order(finding: Finding) -> tuple[bool, int]:
    """The key that sorts findings as the journal has them, but a rewrite first: undoing it tends to undo the rest."""
    return finding.rule != history.HISTORY_REWRITTEN.name, finding.ordinal or finding.seq or 0


def _has_same(other: Place, place: Place, file: Found) -> bool:
    """Whether another version has the same file at that path."""
    entry = lookup(other.files, file.path)
    return bool(entry and entry.kind == FILE and other.files.content_id(entry) == place.files.content_id(file.entry))


def _verify(message: bytes, signature: str, signed_at: str, keyring: Keyring, namespace: str) -> Verified:
    from delegation_audit.system import ssh  # deferred: most commits have no signature to verify

    return ssh.verify(message, signature, signed_at, keyring, namespace)


def _files_to_recheck(before: Replay, after: Replay) -> cited_files.CitedFiles | None:
    """The cited files that the change between two versions bears on.

    None means all, and is given wherever an event may cite a file that is not its own plan's.
    """
    tree, places = after.place.files, (before.place, after.place)
    old, new = (lookup(place.files, place.folder) for place in places)
    root_has_results = any(layout.RESULTS in place.files.listing(place.root) for place in places)
    if not (old and new and isinstance(tree, Tree)) or root_has_results:
        return None
    changed = trees.plain_changes(tree.objects, old, new)
    return None if changed is None else cited_files.to_recheck(before.state, after.state, changed)


def _unless_mended(rewrites: list[Finding], base: Audit, audit: Audit) -> list[Finding]:
    """The rewrites, less those that put back a contract or manifest which the baseline has broken.

    If another plan has taken the folder, they all become one finding.
    """
    mended = _halting_paths(base.findings, base.place) - _halting_paths(audit.findings, audit.place) - {layout.JOURNAL}
    rewrites = [rewrite for rewrite in rewrites if _in_plan(rewrite, audit.place) not in mended]
    old_id, new_id = plan_id(base.place), plan_id(audit.place)
    if rewrites and old_id != new_id and not audit.replay.skipped and not audit.replay.chain.fault:
        return [history.replaced(audit.place, old_id, new_id)]
    return rewrites


def _in_plan(finding: Finding, place: Place) -> str:
    return (finding.path or "").removeprefix(place.label + "/")


def _halting_paths(findings: Iterable[Finding], place: Place) -> set[str]:
    return {_in_plan(finding, place) for finding in findings if finding.halts}


def _has_new_journal(place: Place, baselines: Sequence[Baseline]) -> bool:
    """Whether the journal differs from that of every baseline."""

    def ids(version: Place) -> list[str]:
        return [version.files.content_id(entry) for _, entry in journal.files(version)]

    return all(ids(base.place) != ids(place) for base in baselines)
