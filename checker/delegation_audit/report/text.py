"""Findings, exceptions and events as text for a terminal or a log."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.records.documents import Json, clip, count, printable
from delegation_audit.store.plans.outcome import GrantedException, Outcome

_MOST_SHOWN = 20
_COLOUR_CODES = {
    "error": "1;31",
    "warning": "1;33",
    "bold": "1",
    "dim": "2",
    "good": "32",
    "removed": "31",
    "hunk": "36",
}
# The fields of an event that its line shows.
_FIELDS = "seq", "ts", "type", "task", "delegation_id", "state", "via", "worktree", "result_path", "criterion", "action"

Paint = Callable[[str, str], str]  # takes a style and a text


def inert(text: object) -> str:
    """Text from a record, with nothing left in it that a terminal or a CI log would act on."""
    shown = printable(str(text)).replace("##[", "##\\x5b")
    return shown.replace("::", ":\\x3a", 1) if shown.lstrip().startswith("::") else shown


def painter(stream: TextIO) -> Paint:
    """The function that colours text for this stream.

    It changes nothing unless the stream is a terminal with colour.
    """
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        return lambda style, text: f"\x1b[{_COLOUR_CODES[style]}m{text}\x1b[0m"
    return lambda style, text: text


def location(finding: Finding) -> str:
    return inert(finding.location)


def summary(outcome: Outcome) -> str:
    """The last line of a report: what was checked, and how many errors and warnings were found."""
    checked, errors = outcome.checked, outcome.errors
    warnings = len(outcome.findings) - errors
    line = "checked " + ", ".join(count(checked[noun + "s"], noun) for noun in ("plan", "event", "digest"))
    if checked["skipped"]:
        line += f" ({checked['skipped']} skipped, with no journal to replay)"
    line += f": {count(errors, 'error') if errors else 'no errors'}"
    if warnings:
        line += f", {count(warnings, 'warning')}"
    if outcome.waived:
        line += f", {len(outcome.waived)} waived"
    if errors and not outcome.exit_code():
        line += " (not enforced: the policy has enforce = false)"
    return line


def notes(outcome: Outcome) -> list[str]:
    lines = list(outcome.notes)
    if outcome.old:
        older = count(len(outcome.old), "older error")
        lines.append(f"{older} already in the baseline; `delegation-audit check` lists all")
    return [f"note: {inert(line)}" for line in dict.fromkeys(lines)]


def message_lines(finding: Finding) -> list[str]:
    """A finding's message as inert lines: a sentence, and the items of its list if it has one."""
    first, *items = finding.message.split("\n") if finding.listed else [finding.message]
    return [inert(first), *(f"- {inert(item)}" for item in items)]


def findings(shown: Iterable[Finding], paint: Paint = lambda style, text: text) -> Iterator[str]:
    for finding in shown:
        commit = f" in commit {finding.commit[:12]}" if finding.commit else ""
        label = paint(finding.severity, f"{finding.severity}[{finding.rule}]")
        yield f"{paint('bold', location(finding))}: {label}{commit}"
        yield from (f"  {line}" for line in message_lines(finding))
        yield f"  hint: {inert(finding.hint)}"
        yield paint("dim", f"  fingerprint: {finding.fingerprint}")


def render(outcome: Outcome, paint: Paint, most: int | None = None) -> Iterator[str]:
    """An outcome as lines.

    If `most` is given, only that many findings are shown, errors first, and the rest are counted.
    """
    every = outcome.findings
    shown = every if most is None else sorted(every, key=lambda finding: finding.severity != ERROR)[:most]
    yield from findings(shown, paint)
    if len(shown) < len(every):
        yield f"... and {len(every) - len(shown)} more; `delegation-audit check`, or `check --range`, lists all"
    if most is None:
        yield from (inert(describe(exception)) for exception in outcome.exceptions)
    yield from notes(outcome)
    yield summary(outcome)


def show_in_full(outcome: Outcome) -> None:
    print(*render(outcome, painter(sys.stdout)), sep="\n")


def show_briefly(outcome: Outcome) -> int:
    """Prints the first findings, for a hook, and returns the hook's exit code."""
    print(*render(outcome, painter(sys.stdout), _MOST_SHOWN), sep="\n")
    return outcome.exit_code()


def event_line(event: Json) -> str:
    """A journal event on one line, by its main fields."""
    said = [clip(event[name], 60) for name in ("statement", "command") if name in event]
    return "  ".join([*(clip(event[name]) for name in _FIELDS if name in event), *said])


def describe(exception: GrantedException) -> str:
    """A waiver or an adoption on one line."""
    who = f"by {exception.by or 'someone who is not on record'}"
    if exception.at:
        who += f" at {exception.at}"
    what = ", ".join(exception.rules) or "its changes"
    if exception.plan:
        what += f" in {exception.plan}"
    if exception.fingerprint is None:
        return f"adopted: {what} at seq {exception.seq}, {who}"
    until = f", until {exception.until}" if exception.until else ""
    return f"waived: {what} ({exception.fingerprint}), {who}{until}: {exception.reason}"
