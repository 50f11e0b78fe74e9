"""Hints that fit where a fault lies. Agents follow them literally, so none names a command that accepts a fault."""

import shlex
from collections.abc import Sized
from enum import Enum, auto
from typing import NamedTuple

from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.chain import CONTRACT_INVALID
from delegation_audit.journal.rules.records import EVENT_SCHEMA, WRONG_PLAN
from delegation_audit.journal.rules.snapshot import SNAPSHOT_INVALID

# Under these rules, a finding has a hint of its own only where a newer DWP may be the cause.
_UNKNOWN_TO_US = {rule.name for rule in (EVENT_SCHEMA, WRONG_PLAN, CONTRACT_INVALID, SNAPSHOT_INVALID)}


class Stage(Enum):
    """Where the version of a plan is kept, which decides how a fault in it can be mended."""

    WORKING = auto()  # on disk or in the index
    ROOT = auto()  # a commit with no parent
    COMMIT = auto()
    MERGE = auto()
    TIP = auto()  # a ref's new tip, against its old one
    CHECKPOINT = auto()

    @staticmethod
    def of_commit(parents: Sized) -> "Stage":
        return {0: Stage.ROOT, 1: Stage.COMMIT}.get(len(parents), Stage.MERGE)


class Situation(NamedTuple):
    """What a hint has to know of the version that has the fault."""

    place: Place
    stage: Stage
    commit: str | None
    has_baseline: bool


def plan_word(place: Place) -> str:
    """A plan's name or path, quoted for a command line."""
    return shlex.quote(place.name if place.label == f".dwp/plans/{place.name}" else place.label)


def advise(finding: Finding, where: Situation, old: bool) -> Finding:
    """The finding, with a hint that fits its situation. `old` says that a baseline has the finding too."""
    rule = RULES[finding.rule]
    mendable = rule.repairable and not rule.awaits_signature and finding.severity == ERROR
    if mendable and finding.own_hint and finding.rule in _UNKNOWN_TO_US:
        usual = _remedy(finding._replace(hint=rule.hint(), own_hint=False), where, old)
        hint = f"{finding.hint}. If it was written by hand, or the newest release says the same: {usual}"
    else:
        hint = _remedy(finding, where, old) if mendable else finding.hint
    return finding._replace(hint=hint.replace("repair PLAN", f"repair {plan_word(where.place)}"))


def _remedy(finding: Finding, where: Situation, old: bool) -> str:
    ask, back = RULES[finding.rule].ask, f"{(where.commit or '')[:12]}~"
    steps = finding.hint if finding.own_hint else f"run `delegation-audit repair PLAN`, then {finding.hint}"
    if where.stage is Stage.CHECKPOINT:
        return (
            "a checkpoint cannot be amended. If it is not yet published, `delegation-audit repair PLAN --from REMOTE` "
            f"goes back to the version that is. Otherwise {ask}"
        )
    if old:
        return steps if finding.own_hint else f"this is already committed or checkpointed, so leave it and {ask}"
    if where.stage is Stage.TIP:
        return f"merge the ref's old tip, or rebase onto it, and push without force. If the old tip has to go, {ask}"
    if where.stage is Stage.MERGE:
        return f"make this merge again, keeping all of each parent's records. If both added events, {ask}"
    if where.stage is Stage.ROOT:
        return f"this is the first commit of its history, so there is none to go back to: {ask}"
    if where.stage is Stage.COMMIT:
        return f"if others have this commit, {ask}. If not, take it back with `git reset --soft {back}`; {steps}"
    if where.has_baseline or finding.own_hint:
        return steps
    if finding.halts and not finding.ordinal:
        return f"no earlier version is here to put back: undo your own edit if it was one, and otherwise {ask}"
    return f"{steps}. If the plan had this fault before you began, leave it and {ask}"
