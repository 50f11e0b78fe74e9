"""The commands that only read: check, status, report and explain."""

import sys
import time
from enum import StrEnum
from typing import Annotated

import typer

from delegation_audit.actions.check.disk import Checked
from delegation_audit.cli.options import Paths, PlainFormat, PolicyFile
from delegation_audit.cli.output import check_on_disk, finish, given_policy, progress_bar, read_statement, say, tell
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.report import text
from delegation_audit.system.git.repo import Repo

FromCheckpoints = Annotated[
    bool, typer.Option("--checkpoints", help="Show the plans in checkpoints, local or fetched.")
]


class Format(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"
    github = "github"
    markdown = "markdown"
    codequality = "codequality"


def check(
    paths: Paths = None,
    staged: Annotated[bool, typer.Option("--staged", help="Check the index, under the policy at HEAD.")] = False,
    rev: Annotated[str | None, typer.Option("--rev", metavar="REV", help="Check a commit or a checkpoint ref.")] = None,
    span: Annotated[
        str | None, typer.Option("--range", metavar="A..B", help="Check what B adds to A, under the policy at A.")
    ] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Check every checkpoint, local or fetched.")
    ] = False,
    ref: Annotated[
        str | None, typer.Option("--ref", metavar="REF", help="With --range: judge it as a push of B to REF.")
    ] = None,
    witnessed: Annotated[
        str | None, typer.Option("--witnessed", metavar="FILE", help="With --ref: trust this unsigned statement.")
    ] = None,
    policy: PolicyFile = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for warnings too.")] = False,
    form: Annotated[Format, typer.Option("--format", help="The exit code is the same in each.")] = Format.text,
) -> None:
    """Check plans on disk, in the index or in commits. Writes nothing.

    \b
    Examples:
      delegation-audit check .dwp/plans/PLAN_001_refunds
      delegation-audit check --range origin/main..HEAD --format markdown
      delegation-audit check --range origin/main..HEAD --ref main --witnessed statement.json
    """
    from delegation_audit.actions.check import revisions
    from delegation_audit.actions.check.index import check_commit
    from delegation_audit.store.plans.cache import Cache

    sources = sum([staged, rev is not None, span is not None, checkpoints])
    if sources > 1 or (sources and len(paths or ()) > 1):
        raise CannotCheck("give only one of --staged, --rev, --range and --checkpoints, and at most one PATH with it")
    if (ref is not None and span is None) or (witnessed is not None and ref is None):
        raise CannotCheck("--ref goes with --range, and --witnessed with --ref")
    if not sources:
        raise typer.Exit(finish(check_on_disk(paths, policy).outcome, form, strict))
    override = given_policy(policy)
    repo = Repo.here(paths[0] if paths else None)
    with progress_bar() as watch:
        if staged:
            outcome = check_commit(repo, Cache(), override, hook=False)
        elif rev is not None:
            outcome = revisions.check_revision(repo, rev, override, watch)
        elif span is not None:
            vouched = None if witnessed is None else [read_statement(witnessed)[1]]
            outcome = (ranged := revisions.judge_range(repo, span, override, watch, ref, vouched)).outcome
            if form is Format.markdown:
                from delegation_audit.actions.review.change import review

                raise typer.Exit(finish(outcome, form, strict, review(repo, ranged, span.partition("..")[0], vouched)))
        else:
            outcome = revisions.check_checkpoints(repo, override, watch)
    raise typer.Exit(finish(outcome, form, strict))


def _plans(paths: list[str] | None, policy: str | None, checkpoints: bool) -> Checked:
    from delegation_audit.actions.check.checkpointed import check_checkpointed, only_fetched

    if checkpoints and len(paths or ()) > 1:
        raise CannotCheck("give at most one PATH with --checkpoints")
    if checkpoints:
        return check_checkpointed(Repo.here(paths[0] if paths else None), given_policy(policy))
    checked = check_on_disk(paths, policy)
    if not checked.plans and not paths:
        checked.outcome.notes += only_fetched(Repo.around(), checked)
    return checked


def status(
    paths: Paths = None,
    checkpoints: FromCheckpoints = False,
    policy: PolicyFile = None,
    form: Annotated[PlainFormat, typer.Option("--format", help="json is for programs.")] = PlainFormat.text,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """Show each plan's delegations, and who owns which paths now.

    \b
    Example:
      delegation-audit status --format json
    """
    from delegation_audit.report.machine import dumps
    from delegation_audit.report.status import render, statuses

    checked = _plans(paths, policy, checkpoints)
    plans, empty = [plan for _, plan in statuses(checked, time.time())], checked.outcome.notes * (not checked.plans)
    if as_json or form is PlainFormat.json:
        print(dumps({"version": 1, "plans": plans}))
        tell(empty)
    elif empty:
        say(empty)
    else:
        print(*render(plans, text.painter(sys.stdout)), sep="\n")


def report(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")],
    paths: Paths = None,
    checkpoints: FromCheckpoints = False,
    policy: PolicyFile = None,
) -> None:
    """Write one HTML page with each plan's timeline and findings. Exits 0 once the page is written.

    \b
    Example:
      delegation-audit report --output audit.html
    """
    from delegation_audit.report.page import render
    from delegation_audit.system.writing import replace_file

    checked = _plans(paths, policy, checkpoints)
    replace_file(output, render(checked, time.time()).encode())
    say([f"wrote {output}", *checked.outcome.notes * (not checked.plans), text.summary(checked.outcome)])


def _rule_names(incomplete: str) -> list[str]:
    return [name for name in RULES if name.startswith(incomplete)]


def explain(rule: Annotated[str | None, typer.Argument(metavar="[RULE]", autocompletion=_rule_names)] = None) -> None:
    """Say what a rule means, why it matters, and what to do. With no rule, list them all.

    \b
    Example:
      delegation-audit explain already-terminal
    """
    from delegation_audit.report import explain as rules

    print(*rules.explain(rule), sep="\n")
