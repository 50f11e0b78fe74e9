"""From all of a plan's findings to a verdict: the policy grades them, waives some, and the baseline has some.

Only then is the list tidied, and tidying drops a finding only while one that is at least as grave stays in.
"""

from collections.abc import Container, Iterable
from typing import NamedTuple

from delegation_audit.journal.model.finding import ERROR, OFF, Finding
from delegation_audit.journal.records.policy import Policy

Known = Container[tuple[str, str]]  # fingerprints, each with a severity


class Graded(NamedTuple):
    """Findings, sorted into the new, those that the baseline already has, and the waived."""

    new: list[Finding]
    old: list[Finding]
    waived: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.new if finding.severity == ERROR]

    def plus(self, other: "Graded") -> "Graded":
        return Graded(self.new + other.new, self.old + other.old, self.waived + other.waived)


def graded(findings: Iterable[Finding], policy: Policy) -> list[Finding]:
    """The findings with the policy's severities, less those that it turns off.

    Of two with one fingerprint, the graver stays.
    """
    by_fingerprint: dict[str, Finding] = {}
    for finding in findings:
        if finding.rule in policy.rules:
            finding = finding._replace(severity=policy.rules[finding.rule])
        if finding.severity != OFF and (finding.fingerprint not in by_fingerprint or finding.severity == ERROR):
            by_fingerprint[finding.fingerprint] = finding
    return list(by_fingerprint.values())


def severities(findings: Iterable[Finding], policy: Policy) -> set[tuple[str, str]]:
    """The fingerprint and the severity of each finding, which is how a baseline's findings are `Known`."""
    return {(finding.fingerprint, finding.severity) for finding in graded(findings, policy)}


def is_known(finding: Finding, known: Known) -> bool:
    """Whether the baseline has this finding. A warning that has become an error is new."""
    return any((mark, ERROR) in known or (mark, finding.severity) in known for mark in finding.marks)


def waiver_of(finding: Finding, policy: Policy) -> str | None:
    """The fingerprint under which the policy waives a finding, if it does."""
    return next((mark for mark in finding.marks if mark in policy.waivers), None)


def grade(findings: Iterable[Finding], policy: Policy, known: Known = (), extended: bool = False) -> Graded:
    """Sorts findings into new, old and waived.

    `known` has the baseline's `severities`. If the plan is `extended`, a fault that halts the replay is never old.
    """
    new, old, waived = [], [], []
    for finding in graded(findings, policy):
        if waiver_of(finding, policy):
            waived.append(finding)
        elif not is_known(finding, known):
            new.append(finding)
        elif extended and finding.halts:
            new.append(finding._replace(message=f"{finding.message}; no event can be added until this is put right"))
        else:
            old.append(finding)
    return Graded(tidied(new), tidied(old), waived)


def tidied(findings: list[Finding]) -> list[Finding]:
    """The findings, less each that another in the same list explains: one fault, one finding."""
    by_mark = {finding.fingerprint: finding for finding in findings}
    hidden: dict[str, str] = {}  # the fingerprint of each finding that is left out, with that of its cause

    def shown_for(mark: str) -> str:
        while mark in hidden:
            mark = hidden[mark]
        return mark

    for finding in findings:
        cause = by_mark.get(shown_for(finding.cause or ""))
        if cause and cause is not finding and cause.severity in (ERROR, finding.severity):
            hidden[finding.fingerprint] = cause.fingerprint
    return [finding for finding in findings if finding.fingerprint not in hidden]
