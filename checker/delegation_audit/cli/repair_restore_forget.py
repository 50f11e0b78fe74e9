"""The commands that put a plan right: repair, restore and forget."""

import sys
from typing import Annotated

import typer

from delegation_audit.actions.recover.aside import Aside
from delegation_audit.actions.recover.forget import forget as drop
from delegation_audit.actions.recover.masking import Masked, mask_unpublished, purge
from delegation_audit.actions.recover.mending import mend, staging_command
from delegation_audit.actions.recover.restore import restore_plan
from delegation_audit.cli.output import checkout_here, say
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records.documents import Json, count
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.report.text import event_line, show_in_full
from delegation_audit.store.checkpoints import sync
from delegation_audit.store.plans.advice import plan_word
from delegation_audit.store.plans.find import path_of
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.plans.target import Named, named_plan

Checkpointed = Annotated[str, typer.Argument(metavar="PLAN", help="A name, NAME/ID, or a checkpoint ref.")]
From = Annotated[
    str | None, typer.Option("--from", metavar="REMOTE", help="Go by the version that is published there.")
]


def _report(aside: Aside, events: list[Json]) -> None:
    if aside.folder:
        say([f"what was there is set aside in {aside.folder}"])
    if events:
        say(["these events are no longer in the journal. Record again, through the writer, only what really happened:"])
        say(f"  {event_line(event)}" for event in events)
    sys.stdout.flush()
    aside.reported()


def repair(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="The plan's folder, or its name.")],
    remote: From = None,
    secrets: Annotated[bool, typer.Option("--secrets", help="Take out the secrets that stop `publish`.")] = False,
) -> None:
    """Set a plan right after a bad record. Nothing is deleted.

    Sets aside its events from the first new fault on, and puts back what was changed.
    If it is cut off, run it again. Exits 1 if an error is left.

    \b
    Examples:
      delegation-audit repair PLAN_001_refunds
      delegation-audit repair PLAN_001_refunds --from origin
      delegation-audit repair PLAN_001_refunds --secrets
    """
    if secrets and remote:
        raise CannotCheck("--secrets and --from do not go together")
    named = named_plan(plan)
    if secrets:
        raise typer.Exit(_repair_secrets(named))
    (assessed, put_back, dropped, lost_to), aside, adopted, notes = mend(named, remote)
    changed, outcome = bool(aside.folder or put_back), Outcome(assessed.replay.policy)
    repaired = f"repaired {named.place.label}, keeping {count(assessed.replay.lines, 'event')}"
    say([repaired if changed else "nothing was changed", *(f"put back {path}" for path in put_back)])
    _report(aside, dropped)
    if lost_to:
        say([f"state.json had seen events up to seq {lost_to}, which no copy of the journal has: do that work again"])
    outcome.count(assessed.audit)
    outcome.take(assessed.graded)
    outcome.notes += notes
    if command := staging_command(named):
        outcome.notes.append(f"stage the plan again: `{command}`")
    if adopted and not changed:
        outcome.notes.append(
            f"the plan was adopted; `delegation-audit repair {plan_word(named.place)} --from REMOTE` "
            "goes back to the published version"
        )
    outcome.reword(_unrepairable)
    show_in_full(outcome)
    raise typer.Exit(outcome.exit_code())


def _repair_secrets(named: Named) -> int:
    done = mask_unpublished(named)
    if not done.aside.folder:
        say(["nothing was changed: what is not yet published holds no secret that can be found"])
    outcome = _report_masked(done)
    show_in_full(outcome)
    return outcome.exit_code()


def _report_masked(done: Masked) -> Outcome:
    """Says what was changed, and returns how the plan now stands."""
    say(f"took a secret out of {path}" for path in done.changed)
    _report(done.aside, done.dropped)
    outcome = Outcome(done.assessed.replay.policy)
    outcome.count(done.assessed.audit)
    outcome.take(done.assessed.graded)
    return outcome


def _unrepairable(finding: Finding) -> Finding:
    rule = RULES[finding.rule]
    if rule.repairable and not finding.own_hint:
        return finding._replace(hint=f"repair cannot set this right, so {rule.ask}")
    return finding


def restore(plan: Checkpointed, remote: From = None) -> None:
    """Bring a plan back from its checkpoint. Whatever that replaces is set aside.

    \b
    Examples:
      delegation-audit restore PLAN_001_refunds
      delegation-audit restore PLAN_001_refunds --from origin
    """
    repo = checkout_here()
    done, now = restore_plan(repo, plan, remote)
    say([f"restored {path_of(done.place)} up to seq {done.seq} ({done.ts}), writing {count(done.written, 'file')}"])
    say([f"from {done.ref}"])
    _report(done.aside, done.dropped)
    for path in done.withheld:
        say([f"not written, since it lies outside the plan and this clone did not store it: {path}"])
    if now.state in (sync.SyncState.behind, sync.SyncState.diverged) or now.unsent:
        say([now.describe(done.place.name)])


def forget(
    plan: Checkpointed,
    purging: Annotated[
        bool, typer.Option("--purge", help="Mask every secret, even a published one, and start its checkpoints anew.")
    ] = False,
) -> None:
    """For a person: drop a plan's local checkpoint, keeping a copy.

    \b
    Example:
      delegation-audit forget PLAN_001_refunds
    """
    if purging:
        done = purge(named_plan(plan))
        outcome = _report_masked(done)
        outcome.reword(lambda finding: finding._replace(hint="the purge adopts this here; for other clones, waive it"))
        show_in_full(outcome)
        say([f"{done.ref} starts anew, here only: a server keeps the old one until its administrator replaces it"])
        return
    ref, folder = drop(checkout_here(), plan)
    say([f"forgot {ref}", f"its files, and its history as checkpoints.bundle, are in {folder}"])
