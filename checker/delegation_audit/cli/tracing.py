"""The command trace."""

from typing import Annotated

import typer

from delegation_audit.cli.options import PlainFormat, PolicyFile
from delegation_audit.cli.output import given_policy, say
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.policy import policies
from delegation_audit.system.git.repo import Repo


def trace(
    wanted: Annotated[str, typer.Argument(metavar="PATH|COMMIT", help="For a path, its last 20 commits.")],
    form: Annotated[PlainFormat, typer.Option("--format", help="json is for programs.")] = PlainFormat.text,
    policy: PolicyFile = None,
) -> None:
    """Show the task, delegate, approval and checks behind a change.

    \b
    Example, in a fresh clone:
      delegation-audit fetch && delegation-audit trace src/api/cards.py
    """
    from delegation_audit.actions.review.trace import Tracer, commits_for
    from delegation_audit.report import trace as report
    from delegation_audit.report.machine import dumps

    repo = Repo.here()
    commits, path = commits_for(repo, wanted)
    tracer = Tracer(repo, Auditor(given_policy(policy) or policies.of_repository(repo), Cache()))
    traced = [tracer.trace(commit, path) for commit in commits]
    if form is PlainFormat.json:
        print(dumps(report.as_json(traced, path)))
    else:
        say(report.as_text(traced))
