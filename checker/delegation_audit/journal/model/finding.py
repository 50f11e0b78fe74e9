"""Rules and findings, as data."""

import hashlib
from typing import NamedTuple

ERROR, WARNING, OFF = "error", "warning", "off"


class Rule(NamedTuple):
    name: str
    means: str
    why: str
    example: str
    remedy: str  # only what an agent may safely do; for a rule that `repair` mends, what to do after that
    severity: str = ERROR
    repairable: bool = False  # `repair` sets it right
    or_ask: str = ""  # when to ask a person instead, as in "If the surface is too narrow"
    exception: str = ""  # what a person can do, besides waiving it
    relaxable: bool = False  # the policy's severity holds at the writer's gate too
    sealable: bool = False  # a seal over the events does not vouch for it
    about_seal: bool = False  # a later seal makes up for it
    awaits_signature: bool = False  # a person's later signature does

    @property
    def ask(self) -> str:
        return f"ask a person: `delegation-audit explain {self.name}` says what they can do"

    def hint(self, remedy: str | None = None) -> str:
        steps = [self.remedy if remedy is None else remedy, self.or_ask and f"{self.or_ask}, {self.ask}"]
        return ". ".join(filter(None, steps)) or self.ask


class At(NamedTuple):
    """Where a fault is, and the content that is at fault."""

    path: str | None
    content: bytes
    line: int | None = None
    seq: int | None = None
    ordinal: int = 0  # the line's place among all of the plan's lines that are not blank
    cause: str | None = None

    def apart(self, aspect: str) -> "At":
        """One of several faults that a rule can find on a line, with a fingerprint of its own."""
        return self._replace(content=self.content + b"\n" + aspect.encode())


class Finding(NamedTuple):
    rule: str
    severity: str
    plan: str | None
    path: str | None
    line: int | None
    seq: int | None
    commit: str | None
    message: str
    hint: str
    fingerprint: str
    ordinal: int = 0
    cause: str | None = None  # the fingerprint of a fault that would explain this one
    halts: bool = False  # the plan cannot be replayed past this fault
    subject: str | None = None  # the file, in its tree, that the event at fault cites
    absent: bool = False  # the subject is not there
    own_hint: bool = False  # the hint is the whole way on, wherever the fault lies
    former: str | None = None  # another fingerprint, by which stored waivers and checkpoints know it
    listed: bool = False  # the message is a heading and a list, a line to an item

    @property
    def location(self) -> str:
        where = self.path or self.plan or "delegation-audit"
        return f"{where}:{self.line}" if self.line else where

    @property
    def marks(self) -> tuple[str, ...]:
        return (self.fingerprint, self.former) if self.former else (self.fingerprint,)


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def at_file(path: str | None, content: str, line: int | None = None) -> At:
    return At(path, encode(content), line)


def fingerprint(rule: Rule, plan: str | None, content: bytes) -> str:
    return hashlib.sha256(encode(f"{rule.name}\0{plan or ''}\0") + content).hexdigest()[:16]


def finding(
    rule: Rule,
    plan: str | None,
    at: At,
    message: str,
    *,
    hint: str | None = None,
    remedy: str | None = None,
    severity: str | None = None,
    cause: str | None = None,
    halts: bool = False,
    subject: str | None = None,
    absent: bool = False,
    former: str | None = None,
) -> Finding:
    """`hint` is the whole hint, and `remedy` only replaces the rule's. `former` is the content of that fingerprint."""
    return Finding(
        rule.name,
        severity or rule.severity,
        plan,
        at.path,
        at.line,
        at.seq,
        None,
        message,
        hint or rule.hint(remedy),
        fingerprint(rule, plan, at.content),
        at.ordinal,
        cause or at.cause,
        halts,
        subject,
        absent,
        hint is not None,
        former and fingerprint(rule, plan, encode(former)),
    )
