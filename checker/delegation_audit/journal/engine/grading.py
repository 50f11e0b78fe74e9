"""From all of a plan's findings to a verdict: the policy grades them, waives some, and the baseline has some.

Only then is the list tidied, and tidying drops a finding only while one that is at least as grave stays in.
"""

from collections.abc import Container, Iterable
from typing import NamedTuple

from delegation_audit.journal.model.finding import ERROR, OFF, Finding
from delegation_audit.journal.records.policy import Policy

Known = Container[tuple[str, str]]  # fingerprints, each with a severity


class Graded(NamedTuple):
    new: list[Finding]
    old: list[Finding]
    waived: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [found for found in self.new if found.severity == ERROR]

    def plus(self, other: "Graded") -> "Graded":
        return Graded(self.new + other.new, self.old + other.old, self.waived + other.waived)


def graded(findings: Iterable[Finding], policy: Policy) -> list[Finding]:
    """With the policy's severities, less those that it turns off. Of two with one fingerprint, the graver."""
    found: dict[str, Finding] = {}
    for one in findings:
        one = one._replace(severity=policy.rules[one.rule]) if one.rule in policy.rules else one
        if one.severity != OFF and (one.fingerprint not in found or one.severity == ERROR):
            found[one.fingerprint] = one
    return list(found.values())


def severities(findings: Iterable[Finding], policy: Policy) -> set[tuple[str, str]]:
    return {(one.fingerprint, one.severity) for one in graded(findings, policy)}


def is_known(found: Finding, known: Known) -> bool:
    """A warning that has become an error is new."""
    return any((mark, ERROR) in known or (mark, found.severity) in known for mark in found.marks)


def waiver_of(found: Finding, policy: Policy) -> str | None:
    return next((mark for mark in found.marks if mark in policy.waivers), None)


def grade(findings: Iterable[Finding], policy: Policy, known: Known = (), extended: bool = False) -> Graded:
    """`known` has the baseline's `grades`. If the plan is `extended`, a fault that halts the replay is never old."""
    new, old, waived = Graded([], [], [])
    for one in graded(findings, policy):
        if waiver_of(one, policy):
            waived.append(one)
        elif not is_known(one, known):
            new.append(one)
        elif extended and one.halts:
            new.append(one._replace(message=f"{one.message}; no event can be added until this is put right"))
        else:
            old.append(one)
    return Graded(tidied(new), tidied(old), waived)


def tidied(findings: list[Finding]) -> list[Finding]:
    """One fault, one finding: leaves out each that another in the same list explains."""
    by_mark, hidden = {one.fingerprint: one for one in findings}, dict[str, str]()

    def shown_for(mark: str) -> str:
        while mark in hidden:
            mark = hidden[mark]
        return mark

    for one in findings:
        cause = by_mark.get(shown_for(one.cause or ""))
        if cause and cause is not one and cause.severity in (ERROR, one.severity):
            hidden[one.fingerprint] = cause.fingerprint
    return [one for one in findings if one.fingerprint not in hidden]
