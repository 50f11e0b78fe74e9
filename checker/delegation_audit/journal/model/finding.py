"""Rules and findings, as data.

A fingerprint hashes the content at fault: ids, digests, paths and codes that are never shown. It never hashes a
message, so rewording one breaks no waiver.
"""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

ERROR, WARNING, OFF = "error", "warning", "off"


class Rule(NamedTuple):
    """A rule's name, what `explain` says of it, and how its findings may be dealt with."""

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
    awaits_signature: bool = False  # a person's later signature makes up for it

    @property
    def ask(self) -> str:
        return f"ask a person: `delegation-audit explain {self.name}` says what they can do"

    def hint(self, remedy: str | None = None) -> str:
        """The hint for a finding: the remedy, and when to ask a person instead."""
        if remedy is None:
            remedy = self.remedy
        if not self.or_ask:
            return remedy or self.ask
        asking = f"{self.or_ask}, {self.ask}"
        return f"{remedy}. {asking}" if remedy else asking


class At(NamedTuple):
    """Where a fault is, and the content that is at fault."""

    path: str | None
    content: bytes
    line: int | None = None
    seq: int | None = None
    ordinal: int = 0  # the line's place among all of the plan's lines that are not blank
    cause: str | None = None

    def apart(self, aspect: str) -> "At":
        """This place with a fingerprint of its own, for one of several faults that a rule can find on a line."""
        return self._replace(content=self.content + b"\n" + aspect.encode())


class Finding(NamedTuple):
    """One fault under one rule, with its place, its message and its hint."""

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
        """Each fingerprint by which a waiver or a checkpoint may know this finding."""
        return (self.fingerprint, self.former) if self.former else (self.fingerprint,)


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def at_file(path: str | None, content: str, line: int | None = None) -> At:
    """The place of a fault that is no event's. `content` is what its fingerprint hashes."""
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
    """A finding under a rule.

    `hint` is the whole hint, and `remedy` only replaces the rule's. `former` is the content that an earlier release
    hashed for the same fault.
    """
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
        fingerprint(rule, plan, encode(former)) if former else None,
    )


class FaultKey:
    """The content of a fault that no line or file stands for: a code, and the values that tell it from its kin."""

    def __init__(self, code: str, *values: object) -> None:
        self.content = json.dumps([code, *values], sort_keys=True)
        self.former = former_content(code, *values) if code in _FORMER_CONTENT else None


def former_content(code: str, *values: object) -> str:
    """What an earlier release hashed for a fault, for `finding(former=...)`."""
    return _FORMER_CONTENT[code](*values)


def _cut(value: object, length: int = 120) -> str:
    text = str(value)
    return text if len(text) <= length else text[: length - 3] + "..."


# Earlier releases hashed these words, and stored waivers and checkpoints hold the results. They are never shown.
# Change nothing here, not even a closing space, when a message is reworded. A new fault needs no entry.
_FORMER_CONTENT: dict[str, Callable[..., str]] = {
    # The journal
    "gap": lambda first, last: f"event {first} is" if first == last else f"events {first} to {last} are",
    "journal-events": lambda: "the plan has more than 1 GiB of events",
    "journal-bad-lines": lambda: "the journal has more than 1000 lines that are not events, so the replay stops here",
    "journal-size": lambda: "a line is larger than 8 MiB, so the replay stops here",
    "journal-nesting": lambda: "a line nests deeper than 32 levels, so the replay stops here",
    # The manifest and the contracts. The first value is the file's name.
    "generation": lambda name, number: f"{name} {name} is v{number}; the newest known is v8 ",
    "old-manifest": lambda name, number: (
        f"{name} the manifest says v{number}, but the plan has records that only v6 began "
    ),
    "manifest-schema": lambda name, problem: f"{name} the manifest breaks its schema: {problem} ",
    "contract-schema": lambda name, problem, actual: f"{name} the contract is not valid: {problem} {actual}",
    "not-json": lambda name, reason, digest: f"{name} {name} is not JSON in UTF-8: {reason} {digest}",
    "not-file": lambda name, kind: f"{name} {name} is a {kind}, not a file ",
    "not-folder": lambda name, kind: f"{name} {name} is a {kind}, not a folder ",
    "document-size": lambda name: f"{name} {name} is larger than 16 MiB ",
    "document-nesting": lambda name: f"{name} {name} nests deeper than 32 levels ",
    "empty-journal": lambda name: f"{name} the journal is empty, but gates have been run ",
    "missing": lambda name, missing: f"{name} the plan has no {' and no '.join(missing)} ",
    "missing-yet": lambda missing: f"the plan has no {' and no '.join(missing)} yet",
    "wrong-id": lambda name, stated, actual: (
        f"{name} the contract says that its id is {stated[:12]}, but it hashes to {actual[:12]} {actual}"
    ),
    "not-first": lambda name, own: f"{name} contract.json is not revision 1 {own}",
    "folder-name": lambda name, plan, folder: (
        f"{name} the contract is for {plan}, but its folder is named {_cut(folder)} "
    ),
    "manifest-plan": lambda name, stated, actual: (
        f"{name} the manifest's plan is {_cut(stated)}, but the contract makes it {actual} "
    ),
    "manifest-id": lambda name, stated, actual: (
        f"{name} the manifest's contract id is {_cut(stated)}, but the contract makes it {actual} "
    ),
    "manifest-generation": lambda name, stated, actual: (
        f"{name} the manifest's generation is {_cut(stated)}, but the contract makes it {actual} "
    ),
    "no-revision": lambda name: f"{name} this is no revision, yet the writer may load it as the contract ",
    "first-differs": lambda name, actual: f"{name} revision 1 differs from contract.json {actual}",
    "link-number": lambda name, number, stated, actual: (
        f"{name} the file is named for revision {number}, but holds revision {stated} {actual}"
    ),
    "link-gap": lambda name, number, parent, actual: (
        f"{name} revision {number} follows revision {parent}: those between are missing {actual}"
    ),
    "link-parent": lambda name, number, parent_id, actual: (
        f"{name} revision {number} does not cite revision {number - 1}, {parent_id[:12]}, as its parent {actual}"
    ),
    "link-plan": lambda name, number, actual: (
        f"{name} revision {number} changes the plan's name or generation {actual}"
    ),
    # Gate logs
    "log-missing": lambda path, expected: f"{path} {expected} is missing",
    "log-link": lambda path, expected: f"{path} {expected} is a link",
    "log-kind": lambda path, expected, kind: f"{path} {expected} is a {kind}",
    "log-exit": lambda path, expected, code: f"{path} {expected} ends in exit {code}, but the event says {expected}",
    "log-no-exit": lambda path, expected: f"{path} {expected} does not end in an exit code",
    "log-lfs": lambda path, expected: f"{path} {expected} is a Git LFS pointer, so its exit code cannot be read",
    # Requests and receipts. `text` is the document.
    "not-offered": lambda name, via, text: (
        f"delegation {name} went to {via}, which is not among the request's offers {text}"
    ),
    "needs-unmet": lambda name, via, needs, text: (
        f"delegation {name} went to {via}, which does not provide {', '.join(needs)} {text}"
    ),
    "goal-size": lambda name, via, most, size, text: (
        f"delegation {name} went to {via}, which takes a goal of at most {most} bytes, and this one has {size} {text}"
    ),
    "not-least": lambda name, via, least, text: (
        f"delegation {name} went to {via}, but {_cut(least)} accepted the request and comes first {text}"
    ),
    "receipt-state": lambda name, status, state, text: (
        f"the receipt of {name} says {status}, but the journal, {state} {text}"
    ),
    "unusable": lambda name, file, error, text: f"the {file} of delegation {name} cannot be used: {error} {text}",
    # Seals. `tail` is the end of the file.
    "seal-shrank": lambda was, now: f"the seal covered {was} events, and now covers {now}",
    "seal-unreadable": lambda error, tail: f"cannot be read: {error} {tail}",
    "seal-plan": lambda plan, tail: f"was made for {_cut(plan)} {tail}",
    "seal-ahead": lambda seq, tail: f"covers events up to seq {seq}, and the journal lacks some of them {tail}",
    "seal-digest": lambda seq, tail: f"does not match the events up to seq {seq} {tail}",
    "seal-no-verifier": lambda tail: f"cannot be verified here {tail}",
    "seal-bad-signature": lambda tail: f"has a signature that does not verify {tail}",
    "seal-unlisted": lambda tail: f"is not signed by a key that allowed_signers lists for the time of signing {tail}",
    # Checkpoints
    "checkpoint-ref": lambda ref: f"{ref} is not a commit under refs/delegation-audit/plans/<plan>/<id>",
    "checkpoint-plan": lambda commit, name, short_id: (
        f"checkpoint {commit[:12]} does not hold exactly one plan {name} with the id {short_id}"
    ),
    "checkpoint-empty": lambda name: f"the checkpoint holds no contract or journal of {name}",
    # The snapshot
    "snapshot-size": lambda: "state.json is larger than 16 MiB",
    "snapshot-nesting": lambda: "state.json nests deeper than 32 levels",
    "snapshot-unreadable": lambda error, digest: f"state.json cannot be read: {error}{digest}",
    "snapshot-plan": lambda plan: f"state.json belongs to {_cut(plan)}",
    "snapshot-ahead": lambda kind, seq: (
        f"state.json has seen the {_cut(kind, 40)} at seq {seq}, which the journal lacks"
    ),
    "snapshot-contract": lambda contract_id: (
        f"state.json was made under contract {contract_id[:12]}, which the plan does not have"
    ),
    "task-unproven": lambda task, seq: (
        f"state.json says that {_cut(task)} is completed, but no gate run up to seq {seq} supports that"
    ),
    "task-blocked": lambda task, seq: f"state.json says that {_cut(task)} is completed, but it is blocked at seq {seq}",
    "criterion-unproven": lambda task, criterion, seq: (
        f"state.json says that {_cut(criterion)} of {_cut(task)} is satisfied, "
        f"but no gate run up to seq {seq} supports that"
    ),
}
