"""What the check of a plan's cited files has found so far."""

from typing import Any

from delegation_audit.journal.model.audit import Probes
from delegation_audit.journal.model.finding import At, Finding, Rule, finding
from delegation_audit.journal.model.replay import Replay


class Inspection:
    def __init__(self, replay: Replay, probes: Probes) -> None:
        self.replay = replay
        self.place = replay.place
        self.probes = probes
        self.findings: list[Finding] = []
        self.digests = 0
        self.verified: set[str] = set()

    def report(self, rule: Rule, at: At, message: str, **options: Any) -> None:
        self.findings.append(finding(rule, self.place.name, at, message, **options))
