"""Findings for a terminal."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn, TextIO

from delegation_audit.audit.outcome import Outcome
from delegation_audit.errors import describe
from delegation_audit.rules.finding import ERROR, Finding

_CODES = {"error": "1;31", "warning": "1;33", "bold": "1", "dim": "2", "good": "32"}
Paint = Callable[[str, str], str]


def inert(text: object) -> str:
    """Text from a record, with nothing left in it that a terminal or a CI log would act on."""
    shown = str(text)
    if not shown.isprintable():
        shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shown)
    shown = shown.replace("##[", "##\\x5b")
    return shown.replace("::", ":\\x3a", 1) if shown.lstrip().startswith("::") else shown


def painter(stream: TextIO) -> Paint:
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        return lambda style, text: f"\x1b[{_CODES[style]}m{text}\x1b[0m"
    return lambda style, text: text


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def location(found: Finding) -> str:
    where = (found.path or found.plan or "delegation-audit") + (f":{found.line}" if found.line else "")
    return inert(where)


def summary(outcome: Outcome) -> str:
    checked, errors = outcome.checked, outcome.errors
    warnings = len(outcome.findings) - errors
    line = "checked " + ", ".join(count(checked[noun + "s"], noun) for noun in ("plan", "event", "digest"))
    line += f" ({checked['skipped']} skipped, with no journal to replay)" * bool(checked["skipped"])
    line += f": {count(errors, 'error') if errors else 'no errors'}"
    line += f", {count(warnings, 'warning')}" * bool(warnings) + f", {len(outcome.waived)} waived" * bool(
        outcome.waived
    )
    return line + " (not enforced: the policy has enforce = false)" * bool(errors and not outcome.policy.enforce)


def notes(outcome: Outcome) -> list[str]:
    old = f"{count(len(outcome.old), 'older error')} already in the baseline; `delegation-audit check` lists all"
    return [f"note: {inert(note)}" for note in dict.fromkeys(outcome.notes + [old] * bool(outcome.old))]


def render(outcome: Outcome, paint: Paint, most: int | None = None) -> Iterator[str]:
    """With `most`, only the first findings, errors first, and a count of the rest."""
    findings = outcome.findings
    shown = findings if most is None else sorted(findings, key=lambda found: found.severity != ERROR)[:most]
    for found in shown:
        commit = f" in commit {found.commit[:12]}" if found.commit else ""
        yield f"{paint('bold', location(found))}: {paint(found.severity, f'{found.severity}[{found.rule}]')}{commit}"
        yield f"  {inert(found.message)}"
        yield f"  hint: {inert(found.hint)}"
        yield paint("dim", f"  fingerprint: {found.fingerprint}")
    if len(shown) < len(findings):
        yield f"... and {len(findings) - len(shown)} more; `delegation-audit check`, or `check --range`, lists all"
    if any("waive" in found.hint for found in shown if found.severity == ERROR):
        yield "to waive: `delegation-audit waive FINGERPRINT --reason TEXT`, then commit the policy by itself"
    yield from notes(outcome)
    yield summary(outcome)


def run_to_exit(command: Callable[[], int], prefix: str = "") -> NoReturn:
    """A replay makes many objects and no garbage cycles. The process is short, so we neither collect nor free them."""
    gc.disable()
    code = _guarded(command, prefix)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)


def _guarded(command: Callable[[], int], prefix: str) -> int:
    """The one place where a failure becomes a line and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 2
    except Exception as error:
        if os.environ.get("DELEGATION_AUDIT_TRACEBACK"):
            raise
        message, code = describe(error)
        print(f"{prefix}delegation-audit: {inert(message)}", file=sys.stderr)
    return code
