"""The commands for plans that git ignores: checkpoint, publish and fetch."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from delegation_audit.cli.options import PolicyFile
from delegation_audit.cli.output import checkout_here, given_policy, say
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.policy import Policy
from delegation_audit.report.text import show_in_full
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import policies
from delegation_audit.system.git.repo import Repo

if TYPE_CHECKING:
    from delegation_audit.store.checkpoints.share import Published

Remote = Annotated[str | None, typer.Argument(metavar="[REMOTE]", help="Default: this branch's remote, or origin.")]


def _checkpoint(repo: Repo, auditor: Auditor, adopt: bool = False, with_head: bool = False) -> Outcome:
    from delegation_audit.actions.check.ignored import Keeping, check_and_checkpoint
    from delegation_audit.actions.check.parents import checkpoint_parents
    from delegation_audit.store.plans.find import read_checkout
    from delegation_audit.store.worktree_index import WorktreeIndex
    from delegation_audit.system.git.worktrees import note_checkout

    note_checkout(repo)
    worktrees = WorktreeIndex(repo, auditor)
    if worktrees.delegates_here:
        outcome = Outcome(auditor.policy)
        outcome.notes += [
            f"this is the work of {worktrees.delegates_here[0].describe()}, so no plan here is checkpointed"
        ]
        outcome.notes += checkpoint_parents(worktrees)
        return outcome
    checkout = read_checkout(repo, auditor.policy, note_ids=True)
    outcome, _, saved = check_and_checkpoint(repo, worktrees, checkout.untracked, how=Keeping(adopt, with_head))
    outcome.add(checkout.odd)
    for one in saved:
        accepted = f", accepting {count(one.errors, 'error')}" * bool(adopt and one.errors)
        say([f"checkpointed {one.plan} at seq {one.seq}{accepted}: {one.ref}"])
    if checkout.tracked:
        outcome.notes.append(f"{count(len(checkout.tracked), 'tracked plan')} left to your commits")
    outcome.require_plans(bool(checkout.places))
    return outcome


def checkpoint(
    adopt: Annotated[bool, typer.Option("--adopt", help="For a person: accept the plans, findings and all.")] = False,
    policy: PolicyFile = None,
) -> None:
    """Checkpoint each ignored plan that passes its check. The hooks do this for you.

    \b
    Example, for a repository whose old plans have faults:
      delegation-audit checkpoint --adopt
    """
    repo = checkout_here()
    with Cache(repo.common_dir) as cache:
        outcome = _checkpoint(repo, Auditor(given_policy(policy) or policies.on_disk(repo.top), cache), adopt)
    show_in_full(outcome)
    raise typer.Exit(outcome.exit_code())


def _publish_plans(repo: Repo, auditor: Auditor, remote: str) -> "tuple[Outcome, Published]":
    from delegation_audit.store.checkpoints.share import Published, publish

    # A signing job has no plans of its own, and may have no checkout.
    idle = not repo.has_work_tree or (auditor.policy.require_plans and repo.config("delegationAudit.witnessKey"))
    outcome = Outcome(auditor.policy) if idle else _checkpoint(repo, auditor, with_head=True)
    if outcome.exit_code():
        return outcome, Published([], [], [], Outcome(auditor.policy))
    return outcome, publish(repo, auditor, remote)


def take_signatures_from(repo: Repo, auditor: Auditor, remote: str) -> bool:
    from delegation_audit.actions.approve.carry import take_signatures
    from delegation_audit.journal.rules.approvals import APPROVAL_INVALID
    from delegation_audit.store.checkpoints import checkpoint_refs

    found = take_signatures(repo, auditor, checkpoint_refs.list_checkpoints(repo, checkpoint_refs.fetched_from(remote)))
    for path, problem in found:
        left = f"{path} is on {remote}, and was not added: it {problem}. {APPROVAL_INVALID.ask.capitalize()}"
        say([left if problem else f"added the signature {path}"])
    return any(not one.problem for one in found)


def publish(remote: Remote = None, policy: PolicyFile = None) -> None:
    """Checkpoint, then send checkpoints, witness statements and signed changes.

    A credential in a checkpoint stops it.

    \b
    Example:
      delegation-audit publish origin
    """
    from delegation_audit.store.checkpoints import share

    repo = Repo.here()
    raise typer.Exit(publish_to(repo, share.named_or_default(repo, remote), policy))


def publish_to(repo: Repo, remote: str, policy: str | None) -> int:
    """Returns the exit code."""
    from delegation_audit.store import signed_changes
    from delegation_audit.store import statement_sharing as statements
    from delegation_audit.store.checkpoints.sync import Standing

    with Cache(repo.common_dir) as cache:
        auditor = Auditor(given_policy(policy) or policies.of_repository(repo), cache)
        outcome, done = _publish_plans(repo, auditor, remote)
        if any(sync.by_signatures for _, sync in done.held) and take_signatures_from(repo, auditor, remote):
            outcome, again = _publish_plans(repo, auditor, remote)
            done = again._replace(sent=done.sent + again.sent)
    witnessed, refusal = statements.publish(repo, remote)
    changes, refused = signed_changes.publish(repo, remote, auditor.policy, auditor.verify)
    refusal += refused
    say(
        [f"published {ref}" for ref in (*(one.ref for one in done.sent), *witnessed, *changes)]
        or ["nothing was published"]
    )
    say([*(sync.describe(one.plan) for one, sync in done.held), *done.refusal, *refusal])
    outcome.merge(done.secrets)
    show_in_full(outcome)
    stuck = any(sync.standing is Standing.diverged or sync.unsent or sync.by_signatures for _, sync in done.held)
    return outcome.exit_code() or int(stuck or bool(done.refusal or refusal))


def fetch(remote: Remote = None) -> None:
    """Fetch published checkpoints, witness statements and signed changes.

    They go into refs/delegation-audit/remotes/. No file changes, but a plan on disk gains the signatures that it lacks.

    \b
    Example:
      delegation-audit fetch && delegation-audit check --checkpoints
    """
    from delegation_audit.store import signed_changes
    from delegation_audit.store import statement_sharing as statements
    from delegation_audit.store.checkpoints import share

    repo = Repo.here()
    remote = share.named_or_default(repo, remote)
    changes = signed_changes.fetch(repo, remote)
    fetched, trees = share.fetch(repo, remote), statements.fetch(repo, remote)
    say(one.ref for one in fetched)
    policy = Policy()
    with suppress(CannotCheck):  # a policy that cannot be read is for a check to report
        policy = policies.of_repository(repo)
    take_signatures_from(repo, Auditor(policy), remote)
    parts = [count(len(fetched), "checkpoint")]
    if changes:
        parts.append(count(changes, "signed change"))
    if trees:
        parts.append(f"and statements for {count(trees, 'tree')}")
    say([f"fetched {', '.join(parts)}"])
