"""One version of a plan against its baselines."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from delegation_audit.records import layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FILE, Place
from delegation_audit.records.policy import Policy
from delegation_audit.rules import history, replay
from delegation_audit.rules.context import Context
from delegation_audit.rules.finding import Finding
from delegation_audit.rules.replay import Audit
from delegation_audit.rules.verdict import Sifted, advise, grades, sift


class Baseline:
    """An earlier version of a plan. It is replayed only if there is a finding that it may already have had."""

    def __init__(self, place: Place, context: Context, accepted: Mapping[str, str] | None = None) -> None:
        self.place = place
        self.accepted = accepted or {}
        self.appended_to: int | None = None  # its number of lines, once its bytes are known to be a prefix
        self._context = context

    @cached_property
    def audit(self) -> Audit:
        return replay.audit(self.place, self._context)


class Judged(NamedTuple):
    audit: Audit
    sifted: Sifted
    recorded: int  # how many of its lines a baseline has


def judge(
    audit: Audit,
    baselines: Sequence[Baseline],
    policy: Policy,
    *,
    everything: bool = False,
    committed: bool = False,
    witnesses: Sequence[Baseline] = (),
) -> Judged:
    """Unless `everything` is asked for, a finding is old if a baseline or a witness has it."""
    found, recorded = list(audit.findings), 0
    for base in baselines:
        rewrites, lines = _history(base, audit)
        found += rewrites
        recorded = max(recorded, lines)
    known: set[tuple[str, str]] = set()
    earlier = [] if everything else [*baselines, *witnesses]
    for base in earlier:
        known.update(base.accepted.items())
    for base in earlier:
        if grades(audit.findings, policy) - known:
            known |= grades(base.audit.findings, policy)
    halted = bool(known) and any(one.halts for one in found)
    extended = halted and all(_journal_ids(base.place) != _journal_ids(audit.place) for base in earlier)
    return Judged(audit, advised(sift(found, policy, known, extended), audit, recorded, committed), recorded)


def advised(sifted: Sifted, audit: Audit, recorded: int, committed: bool = False) -> Sifted:
    """A rewrite comes first, since undoing it tends to undo the rest."""
    in_order = sorted(
        sifted.new, key=lambda one: (one.rule != history.HISTORY_REWRITTEN.name, one.ordinal or one.seq or 0)
    )
    rewritten = any(one.rule == history.HISTORY_REWRITTEN.name for one in in_order[:1])
    return sifted._replace(new=[advise(one, audit, recorded, committed, rewritten) for one in in_order])


def _history(base: Baseline, audit: Audit) -> tuple[list[Finding], int]:
    found, lines = history.compare(base.place, audit, base.appended_to)
    if not found:
        return found, lines
    # Putting back a contract or manifest that the baseline has broken is no rewrite.
    mended = _halting_paths(base.audit.findings, base.place) - _halting_paths(audit.findings, audit.place)
    found = [one for one in found if _in_plan(one, audit.place) not in mended - {layout.JOURNAL}]
    old_id, new_id = plan_id(base.place), plan_id(audit.place)
    if found and old_id != new_id and audit.state and not audit.state.chain.fault:
        return [history.replaced(audit.place, old_id, new_id)], 0
    return found, lines


def _in_plan(found: Finding, place: Place) -> str:
    return (found.path or "").removeprefix(place.label + "/")


def _halting_paths(findings: Iterable[Finding], place: Place) -> set[str]:
    return {_in_plan(found, place) for found in findings if found.halts}


def _journal_ids(place: Place) -> list[str]:
    entries = [place.listing()[name] for name, _ in layout.journal_files(place.listing())]
    return [place.files.content_id(entry) for entry in entries if entry.kind == FILE]


def has_records(place: Place) -> bool:
    return any(map(layout.is_core, place.listing()))
