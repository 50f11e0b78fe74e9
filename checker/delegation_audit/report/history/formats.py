"""A verified history as text, JSON and Markdown.

The verdict comes first, and is known last. So each update's lines wait in a file, and memory does not grow with them.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.protect.history.tally import VerifiedUpdate, keys_of
from delegation_audit.protect.history.verify import Verification
from delegation_audit.report import text
from delegation_audit.report.history import words
from delegation_audit.report.machine import dumps, finding_json, plain
from delegation_audit.report.markdown import code
from delegation_audit.system import AT_EXIT

MOST_FINDINGS = 100  # in any format but JSON


def spooled(updates: Iterable[VerifiedUpdate], line_of: Callable[[VerifiedUpdate], str]) -> Iterator[str]:
    """The lines of all updates, by way of a temporary file. Every update is verified before this returns."""
    file: IO[str] = AT_EXIT.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))  # noqa: SIM115
    file.writelines(line_of(landed) + "\n" for landed in updates)
    file.seek(0)
    return (line.removesuffix("\n") for line in file)


def shown_findings(verification: Verification) -> tuple[list[Finding], str | None]:
    """The findings to show, with errors first, and the line that counts the rest if any are left out."""
    every = sorted(verification.outcome.findings, key=lambda finding: finding.severity != ERROR)
    rest = f"... and {len(every) - MOST_FINDINGS:,} more; `verify --format json` lists all"
    return every[:MOST_FINDINGS], rest if len(every) > MOST_FINDINGS else None


def as_text(verification: Verification, updates: Iterable[VerifiedUpdate], paint: text.Paint) -> Iterator[str]:
    rows = spooled(updates, _text_row)
    yield words.start(verification, text.inert)
    yield from rows
    findings, rest = shown_findings(verification)
    yield from text.findings(findings, paint)
    if rest:
        yield rest
    for heading, lines in words.sections(verification, text.inert).items():
        if lines:
            yield paint("bold", heading)
            yield from (f"  {line}" for line in lines)
    yield from text.notes(verification.outcome)
    yield words.result(verification)


def _text_row(landed: VerifiedUpdate) -> str:
    first, *others = words.rests_on(landed, text.inert) or ["see below"]
    head = f"  {words.short(landed.new):12}  {landed.time[:10]}  {landed.verdict:8}  "
    return "\n".join([head + first, *(" " * len(head) + line for line in others)])


def as_json(verification: Verification, updates: Iterable[VerifiedUpdate], strict: bool) -> Iterator[str]:
    """The lines of one JSON object, in which each update has a line of its own."""
    rows = spooled(updates, lambda landed: dumps(plain(landed), indent=None))
    start, tally = verification.start, verification.tally
    report = {
        "version": 1,
        "ok": not verification.outcome.exit_code(strict),
        "ref": verification.ref,
        "start": {"commit": start.commit, "why": start.why, "commits_before": start.commits_before},
        "end": verification.end,
        "trusted": plain(list(keys_of(start.policy))),
        "counts": {"updates": tally.updates, "landings": tally.landings, **tally.verdicts},
        "people": {
            "task_approvers": tally.task_approvers,
            "change_approvers": tally.change_approvers,
            "committers": tally.committers,
            "witnesses": tally.witnesses,
        },
        "findings": [finding_json(finding) for finding in verification.outcome.findings],
        "notes": list(dict.fromkeys(verification.outcome.notes)),
    }
    yield dumps(report).removesuffix("\n}") + ',\n  "updates": ['
    for number, row in enumerate(rows, 1):
        yield f"    {row}," if number < tally.updates else f"    {row}"
    yield "  ]\n}"


def as_markdown(verification: Verification, updates: Iterable[VerifiedUpdate]) -> Iterator[str]:
    rows = spooled(updates, _markdown_row)
    yield from (f"## delegation-audit: {words.result(verification)}", "", f"{words.start(verification, code)}.", "")
    findings, rest = shown_findings(verification)
    if findings:
        yield from ("### Findings", "")
        for finding in findings:
            message = " ".join(code(line, 400) for line in finding.message.split("\n"))
            yield f"- **{finding.severity}** {code(finding.rule)} in {words.short(finding.commit)}: {message}"
        yield from ([f"- {rest}", ""] if rest else [""])
    if verification.tally.updates:
        yield from ("### Updates", "", "| Tip | Time | Verdict | Rests on |", "|---|---|---|---|")
        yield from rows
        yield ""
    for heading, lines in words.sections(verification, lambda value: code(value, 400)).items():
        if lines:
            yield from (f"### {heading}", "", *(f"- {line}" for line in lines), "")
    for note in dict.fromkeys(verification.outcome.notes):
        yield from (f"Note: {code(note, 400)}", "")
    yield words.LIMITS


def _markdown_row(landed: VerifiedUpdate) -> str:
    time = landed.time if landed.is_time_signed else f"*{landed.time}*"
    rests_on = "<br>".join(words.rests_on(landed, code))
    return f"| {words.short(landed.new)} {code(landed.subject, 60)} | {time} | {landed.verdict} | {rests_on} |"
