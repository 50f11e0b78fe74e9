"""From all of a plan's findings to those that are shown: the policy, the baseline, and one finding to a fault."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from delegation_audit.records.policy import Policy
from delegation_audit.rules.catalog import RULES
from delegation_audit.rules.finding import ERROR, Finding
from delegation_audit.rules.replay import Audit


class Sifted(NamedTuple):
    new: list[Finding]
    old: list[Finding]
    waived: list[Finding]


def grades(findings: Iterable[Finding], policy: Policy) -> set[tuple[str, str]]:
    """The fingerprint and severity of each finding that the policy does not turn off."""
    graded = (_graded(one, policy) for one in findings)
    return {(one.fingerprint, one.severity) for one in graded if one.severity != "off"}


def sift(
    findings: Iterable[Finding], policy: Policy, before: Container[tuple[str, str]] = (), extended: bool = False
) -> Sifted:
    """A finding that another fault explains is left out only while that fault is as new as it is.

    `before` has the baseline's `grades`. If the plan is `extended`, a fault that halts the replay is never old.
    """
    found = {one.fingerprint: _graded(one, policy) for one in findings}

    def is_old(one: Finding) -> bool:
        # A warning that has become an error is new.
        return (one.fingerprint, ERROR) in before or (one.fingerprint, one.severity) in before

    def is_explained(one: Finding) -> bool:
        cause = found.get(one.cause or "")
        if cause is None or cause is one or (cause.severity != ERROR and cause.severity != one.severity):
            return False
        if cause.fingerprint in policy.waivers and cause.halts:
            return False
        return is_old(one) or not is_old(cause)

    sifted = Sifted([], [], [])
    for one in found.values():
        if one.severity == "off" or is_explained(one):
            continue
        if one.fingerprint in policy.waivers:
            sifted.waived.append(one)
        elif not is_old(one):
            sifted.new.append(one)
        elif extended and one.halts:
            sifted.new.append(
                one._replace(message=f"{one.message}; no event can be added until this is mended or waived")
            )
        else:
            sifted.old.append(one)
    return sifted


def _graded(found: Finding, policy: Policy) -> Finding:
    return found._replace(severity=policy.rules[found.rule]) if found.rule in policy.rules else found


def advise(found: Finding, audit: Audit, recorded: int, committed: bool, rewritten: bool) -> Finding:
    """Makes a hint safe to follow: a line may be removed only if it is the last, and no baseline has it."""
    if not (RULES[found.rule].blames_line and found.ordinal and found.hint == RULES[found.rule].remedy):
        return found
    if committed:
        hint = "drop the line from this commit (git rebase -i); if it is already shared, review it and waive this"
    elif found.ordinal <= recorded and rewritten:
        hint = "this plan's history has been edited: put it back first, from git or with `delegation-audit restore`"
    elif found.ordinal <= recorded:
        hint = "the line is already committed or checkpointed, so leave it: review it, then waive this"
    elif found.ordinal == audit.removable:
        hint = f"this is the last line and is not yet committed: remove it, then {found.hint}"
    else:
        hint = (
            "later records depend on this line, so leave it in. If it was edited, put it back from git or with "
            "`delegation-audit restore`; otherwise review it, then waive this"
        )
    return found._replace(hint=hint)
