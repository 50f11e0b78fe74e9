"""The result of auditing one version of a plan, with no baseline."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from delegation_audit.journal.model.finding import At, Finding, Rule, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.files import Found, Place


class Secret(NamedTuple):
    """A credential that was found in a file."""

    line: int
    kind: str
    mark: str  # a digest that tells this secret from others; never the value


class Probes(NamedTuple):
    """What the rules need of this machine."""

    find_secrets: Callable[[Place, Found], Iterable[Secret]]


class Sealing(NamedTuple):
    """How many events a plan's seal covers, or what is wrong with it."""

    events: int = 0  # how many are covered
    file: str | None = None  # the seal that covers them
    problem: str | None = None
    code: str = ""  # with the values, what a fingerprint hashes for the problem
    values: tuple[object, ...] = ()


class Audit(NamedTuple):
    """A replay, with the findings of all three phases before the policy grades them."""

    replay: Replay
    findings: list[Finding]
    digests: int = 0  # how many files were read and matched their digests
    verified: Collection[str] = ()  # the delegations whose result matched its digest
    sealing: Sealing = Sealing()

    @property
    def place(self) -> Place:
        return self.replay.place


class Inspection:
    """The check of a plan's cited files while it is under way: what it has found and counted so far."""

    def __init__(self, replay: Replay, probes: Probes) -> None:
        self.replay = replay
        self.place = replay.place
        self.probes = probes
        self.findings: list[Finding] = []
        self.digests = 0
        self.verified: set[str] = set()

    def report(self, rule: Rule, at: At, message: str, **options: Any) -> None:
        self.findings.append(finding(rule, self.place.name, at, message, **options))
