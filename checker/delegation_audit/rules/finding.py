"""Rules and findings, as data."""

import hashlib
from typing import NamedTuple

ERROR, WARNING = "error", "warning"


class Rule(NamedTuple):
    name: str
    means: str
    why: str
    example: str
    remedy: str
    severity: str = ERROR
    blames_line: bool = False  # the event itself is the fault, and the remedy follows its removal


class At(NamedTuple):
    """Where a fault is, and the content that is at fault."""

    path: str
    content: bytes
    line: int | None = None
    seq: int | None = None
    ordinal: int = 0  # the line's place among all of the plan's lines that are not blank
    cause: str | None = None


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
    subject: str | None = None  # the file that the event at fault cites


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def at_file(path: str, content: str, line: int | None = None) -> At:
    return At(path, encode(content), line)


def finding(
    rule: Rule,
    plan: str | None,
    at: At,
    message: str,
    *,
    hint: str | None = None,
    severity: str | None = None,
    cause: str | None = None,
    halts: bool = False,
    subject: str | None = None,
) -> Finding:
    fingerprint = hashlib.sha256(encode(f"{rule.name}\0{plan or ''}\0") + at.content).hexdigest()[:16]
    return Finding(
        rule.name,
        severity or rule.severity,
        plan,
        at.path,
        at.line,
        at.seq,
        None,
        message,
        hint or rule.remedy,
        fingerprint,
        at.ordinal,
        cause or at.cause,
        halts,
        subject,
    )
