"""The command waive."""

import os
import shlex
from typing import Annotated

import typer

from delegation_audit.actions.waive import waive_finding
from delegation_audit.cli.output import say, tell


def waive(
    fingerprint: Annotated[str, typer.Argument(metavar="FINGERPRINT", help="As a finding shows it.")],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why this finding is accepted.")],
    until: Annotated[
        str | None, typer.Option("--until", metavar="DATE", help="Its last day, as 2030-01-31, in UTC.")
    ] = None,
    policy: Annotated[str | None, typer.Option("--policy", metavar="FILE", help="The policy file to edit.")] = None,
) -> None:
    """For a person: accept one finding, by adding it to the policy. In a bare repository, to the server's.

    \b
    Example:
      delegation-audit waive 3f2a9c1d5e7b8a60 --reason "the lock went stale during a long gate"
    """
    done = waive_finding(fingerprint, reason, until, policy)
    say([f"waived {done.fingerprint} in {done.path}"])
    tell(f"warning: {warning}" for warning in done.warnings)
    if done.needs_commit:
        name = shlex.quote(os.path.relpath(done.path))
        say([f"hooks obey the policy at HEAD, so commit it by itself: git add {name}; git commit {name}"])
