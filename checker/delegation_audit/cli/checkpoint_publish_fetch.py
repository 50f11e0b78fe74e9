"""The commands for plans that git ignores: checkpoint, publish and fetch."""

from typing import Annotated

import typer

from delegation_audit.actions import checkpoint as checkpointing
from delegation_audit.actions import sharing
from delegation_audit.cli.options import PolicyFile
from delegation_audit.cli.output import checkout_here, given_policy, say
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import count
from delegation_audit.report.sharing import fetched_lines, publication_lines, saved_lines
from delegation_audit.report.text import show_in_full
from delegation_audit.system.git.repo import Repo

Remote = Annotated[str | None, typer.Argument(metavar="[REMOTE]", help="Default: this branch's remote, or origin.")]


def checkpoint(
    adopt: Annotated[bool, typer.Option("--adopt", help="For a person: accept the plans, findings and all.")] = False,
    policy: PolicyFile = None,
) -> None:
    """Checkpoint each ignored plan that passes its check. The hooks do this for you.

    \b
    Example, for a repository whose old plans have faults:
      delegation-audit checkpoint --adopt
    """
    outcome, _, saved = checkpointing.checkpoint(checkout_here(), given_policy(policy), adopt)
    say(saved_lines(saved, adopt))
    show_in_full(outcome)
    raise typer.Exit(outcome.exit_code())


def publish(remote: Remote = None, policy: PolicyFile = None) -> None:
    """Checkpoint, then send all records to a remote.

    Those are checkpoints, witness statements and signed changes. A credential in a checkpoint stops it.

    \b
    Example:
      delegation-audit publish origin
    """
    publication = sharing.publish(Repo.here(), remote, given_policy(policy))
    say(publication_lines(publication))
    show_in_full(publication.outcome)
    raise typer.Exit(publication.exit_code)


def fetch(
    remote: Remote = None,
    span: Annotated[
        str | None,
        typer.Option(
            "--range", metavar="A..B", help="For CI: also fetch the pull requests that were squashed into it."
        ),
    ] = None,
    ref: Annotated[str | None, typer.Option("--ref", metavar="REF", help="With --range: the protected ref.")] = None,
    accept_rewritten: Annotated[
        bool,
        typer.Option("--accept-rewritten", help="For a person: take records that the remote has rewritten, too."),
    ] = False,
) -> None:
    """Fetch the records that a remote has.

    They go into refs/delegation-audit/remotes/. No file changes, but a plan on disk gains the signatures that it lacks.

    \b
    Examples:
      delegation-audit fetch && delegation-audit check --checkpoints
      delegation-audit fetch --range "$BEFORE..$AFTER" --ref main
    """
    if ref is not None and span is None:
        raise CannotCheck("--ref goes with --range")
    repo = Repo.here()
    fetched = sharing.fetch(repo, remote, accept_rewritten)
    say(fetched_lines(fetched))
    if span is not None:
        from delegation_audit.protect.history import pull_heads  # deferred: few fetches need to judge

        if heads := pull_heads.fetch_for_span(repo, fetched.remote, span, ref):
            say([f"fetched {count(len(heads), 'pull request')}"])
