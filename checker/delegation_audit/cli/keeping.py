"""The commands for plans that git ignores: checkpoint, publish, fetch and restore."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from delegation_audit.audit import policies
from delegation_audit.audit.checkout import read_checkout
from delegation_audit.audit.ignored import guard
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site
from delegation_audit.cli.options import PolicyFile
from delegation_audit.cli.output import given_policy, say, show
from delegation_audit.errors import CannotCheck
from delegation_audit.git.checkpoints import Checkpoint
from delegation_audit.git.repo import Repo
from delegation_audit.report.text import count

Remote = Annotated[str | None, typer.Argument(metavar="[REMOTE]", help="Default: this branch's remote, or origin.")]


@contextmanager
def _checkout(policy: str | None = None) -> Iterator[Session]:
    with Session(Repo.around()) as session:
        if not session.repo.has_work_tree:
            raise CannotCheck("this needs a checkout, and the repository is bare")
        session.policy = given_policy(policy) or policies.on_disk(session.repo.top)
        yield session


def _checkpoint(session: Session, adopt: bool) -> Outcome:
    outcome, checkout = Outcome(session.policy), read_checkout(session, note_ids=True)
    outcome.add(checkout.odd)
    for one in guard(Site(session), checkout.untracked, outcome, adopt=adopt)[1]:
        accepted = f", accepting {count(one.errors, 'error')}" * bool(adopt and one.errors)
        say([f"checkpointed {one.plan} at seq {one.seq}{accepted}: {one.ref}"])
    if checkout.tracked:
        outcome.notes.append(f"{count(len(checkout.tracked), 'tracked plan')} left to your commits")
    outcome.require_plans(bool(checkout.places))
    return outcome


def checkpoint(
    adopt: Annotated[bool, typer.Option("--adopt", help="Accept the plans as they are, findings and all.")] = False,
    policy: PolicyFile = None,
) -> None:
    """Checkpoint each ignored plan that passes its check. The hooks do this for you.

    \b
    Example, for a repository whose old plans have faults:
      delegation-audit checkpoint --adopt
    """
    with _checkout(policy) as session:
        outcome = _checkpoint(session, adopt)
    show(outcome)
    raise typer.Exit(outcome.exit_code())


def publish(remote: Remote = None, policy: PolicyFile = None) -> None:
    """Checkpoint, then send the checkpoints to a remote. A credential in one stops it.

    \b
    Example:
      delegation-audit publish origin
    """
    from delegation_audit.audit import sharing

    with _checkout(policy) as session:
        remote = remote or sharing.default_remote(session.repo)
        outcome, sent, refusal = _checkpoint(session, adopt=False), list[Checkpoint](), None
        if not outcome.exit_code():
            secrets = Outcome(session.policy._replace(enforce=True))
            sent, refusal = sharing.publish(session, secrets, remote)
            outcome.merge(secrets)
    say([f"published {one.ref}" for one in sent] or ["nothing was published"])
    say(refusal.split("\n") if refusal else ())
    show(outcome)
    raise typer.Exit(outcome.exit_code() or int(bool(refusal)))


def fetch(remote: Remote = None) -> None:
    """Fetch published checkpoints. They go into refs/delegation-audit/remotes/, and no file changes.

    \b
    Example:
      delegation-audit fetch && delegation-audit check --checkpoints
    """
    from delegation_audit.audit import sharing

    repo = Session(Repo.around()).repo
    fetched = sharing.fetch(repo, remote or sharing.default_remote(repo))
    say([*(one.ref for one in fetched), f"fetched {count(len(fetched), 'checkpoint')}"])


def restore(plan: Annotated[str, typer.Argument(metavar="PLAN", help="A name, NAME/ID, or a checkpoint ref.")]) -> None:
    """Bring a plan back from its checkpoint. Whatever that replaces is set aside.

    \b
    Example:
      delegation-audit restore PLAN_001_refunds
    """
    from delegation_audit.audit.restore import restore as bring_back

    with _checkout() as session:
        done = bring_back(session, plan)
    say([f"restored {done.path} up to seq {done.seq} ({done.ts}), writing {count(done.written, 'file')}"])
    say([f"from {done.ref}", *([f"what was there is set aside in {done.set_aside}"] if done.set_aside else [])])
