"""The command check."""

from enum import StrEnum
from typing import Annotated

import typer

from delegation_audit.actions.check import revisions
from delegation_audit.actions.check.index import check_commit
from delegation_audit.actions.review.change import review
from delegation_audit.actions.witness.signing import read_statements
from delegation_audit.cli.options import Paths, PolicyFile
from delegation_audit.cli.output import check_on_disk, finish, given_policy, progress_bar
from delegation_audit.errors import CannotCheck
from delegation_audit.store.plans.cache import Cache
from delegation_audit.system.git.repo import Repo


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
    sources = sum([staged, rev is not None, span is not None, checkpoints])
    if sources > 1 or (sources and len(paths or ()) > 1):
        raise CannotCheck("give only one of --staged, --rev, --range and --checkpoints, and at most one PATH with it")
    if (ref is not None and span is None) or (witnessed is not None and ref is None):
        raise CannotCheck("--ref goes with --range, and --witnessed with --ref")
    if not sources:
        raise typer.Exit(finish(check_on_disk(paths, policy).outcome, form, strict))
    override = given_policy(policy)
    repo = Repo.here(paths[0] if paths else None)
    with progress_bar() as progress:
        if staged:
            outcome = check_commit(repo, Cache(), override, hook=False)
        elif rev is not None:
            outcome = revisions.check_revision(repo, rev, override, progress)
        elif span is not None:
            vouched = None if witnessed is None else [one.statement for one in read_statements(witnessed)]
            ranged = revisions.examine_range(repo, span, override, progress, ref, vouched)
            outcome = ranged.outcome
            if form is Format.markdown:
                raise typer.Exit(finish(outcome, form, strict, review(repo, ranged, span.partition("..")[0], vouched)))
        else:
            outcome = revisions.check_checkpoints(repo, override, progress)
    raise typer.Exit(finish(outcome, form, strict))
