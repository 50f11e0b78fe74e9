"""The commands for a protected ref's past: verify and record."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from delegation_audit.actions.witness.signing import read_statements
from delegation_audit.cli.options import PolicyFile
from delegation_audit.cli.output import given_policy, say
from delegation_audit.protect.history import record as recording
from delegation_audit.protect.history.tally import VerifiedUpdate
from delegation_audit.protect.history.verify import Verification
from delegation_audit.report import text
from delegation_audit.report.history import formats, page, words
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import replace_file

Span = Annotated[
    str | None, typer.Argument(metavar="[A..B]", help="Default: from where the protection began, to the ref's tip.")
]
Ref = Annotated[str | None, typer.Option("--ref", metavar="REF", help="Default: the default branch.")]


class VerifyFormat(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


def verify(
    span: Annotated[
        str | None,
        typer.Argument(metavar="[A..B|REV]", help="Default: from where the protection began, to the ref's tip."),
    ] = None,
    ref: Ref = None,
    policy: PolicyFile = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for what is only claimed, too.")] = False,
    form: Annotated[
        VerifyFormat, typer.Option("--format", help="The exit code is the same in each.")
    ] = VerifyFormat.text,
) -> None:
    """Verify a protected ref's history.

    It fetches the records, and judges each update again, with the policy and at the time of its landing. Given one tag
    or commit, it verifies the history up to there, and that it has landed or is a tag that a committer signed.

    \b
    Examples, in any clone:
      delegation-audit verify v1.0..origin/main --strict
      delegation-audit verify refs/tags/v1.1 --strict
    """
    verification = Verification(Repo.here(), span, ref, given_policy(policy))
    updates = _with_progress(verification)
    if form is VerifyFormat.json:
        lines = formats.as_json(verification, updates, strict)
    elif form is VerifyFormat.markdown:
        lines = formats.as_markdown(verification, updates)
    else:
        lines = formats.as_text(verification, updates, text.painter(sys.stdout))
    for line in lines:
        print(line)
    raise typer.Exit(verification.outcome.exit_code(strict))


def write_page(repo: Repo, span: str, ref: str | None, policy: str | None, output: str) -> None:
    """Verifies a range and writes its HTML page, for `report --range`."""
    verification = Verification(repo, span, ref, given_policy(policy))
    replace_file(output, "\n".join([*page.render(verification, _with_progress(verification)), ""]).encode())
    say([f"wrote {output}", *text.notes(verification.outcome), words.result(verification)])


def _with_progress(verification: Verification) -> Iterator[VerifiedUpdate]:
    """The verified updates, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from verification.updates()
        return
    from rich import console, progress  # deferred: it is slow to load

    columns = "verifying", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=verification.total)
        for landed in verification.updates():
            bar.update(task, completed=verification.done)
            yield landed


def record(
    span: Span = None,
    ref: Ref = None,
    witnessed: Annotated[
        str | None, typer.Option("--witnessed", metavar="FILE", help="Keep this unsigned statement, as a claim.")
    ] = None,
    policy: PolicyFile = None,
) -> None:
    """Write the landings that a protected ref lacks.

    This is for a server's administrator, or for CI after a merge. It needs the evidence to be there still. Gaps
    before A are filled too, but are no error. A clone publishes what it records. Run twice, it changes nothing.

    \b
    Example:
      delegation-audit record "$BEFORE..$AFTER" --ref main
    """
    request = recording.RecordOptions(span, ref, read_statements(witnessed) if witnessed else (), given_policy(policy))
    done = recording.record(Repo.here(), request)
    if not done.refusal:
        say(f"recorded {words.short(new.start)}..{words.short(new.new)} on {new.ref}" for new in done.landings)
    if not done.landings:
        say(["nothing was recorded" if done.outcome.findings else "nothing to record"])
    say(done.refusal)
    say(f"note: {note}" for note in done.outcome.notes)
    for line in text.findings(done.outcome.findings, text.painter(sys.stdout)):
        print(line)
    raise typer.Exit(done.exit_code)
