"""The command submit."""

from typing import Annotated

import typer

from delegation_audit.cli.keeping import publish_to, take_signatures_from
from delegation_audit.cli.output import checkout_here, say
from delegation_audit.errors import Refused
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.policy import policies
from delegation_audit.store.worktree_index import WorktreeIndex


def submit(
    plans: Annotated[
        list[str] | None, typer.Argument(metavar="[PLAN]...", help="Default: any that the change needs.")
    ] = None,
    tasks: Annotated[
        list[str] | None, typer.Option("--task", metavar="TASK", help="Name this task, and pick none. Repeatable.")
    ] = None,
    ref: Annotated[
        str | None, typer.Option("--ref", metavar="REF", help="Where it is to land. Default: the default branch.")
    ] = None,
) -> None:
    """Say which tasks this branch delivers: commit a submission of them, and publish the plan.

    It picks the open, complete tasks that the committed change needs. A task lands once. Exits 1 if some path is still
    unaccounted for, and says who can help.

    \b
    Examples:
      delegation-audit submit
      delegation-audit submit PLAN_001_refunds --task T-api --ref release/2
    """
    from delegation_audit.actions import submit
    from delegation_audit.actions.protect.remote import Remote

    repo = checkout_here()
    auditor = Auditor(policies.at_head(repo))
    if delegates := WorktreeIndex(repo, auditor).delegates_here:
        raise Refused(f"nothing was submitted: this is the work of {delegates[0].describe()}, and its parent submits")
    remote = Remote(repo, auditor.policy)
    say(f"note: {warning}" for warning in remote.warnings)
    if remote.name:
        take_signatures_from(repo, auditor, remote.name)
    done = submit.submit(repo, remote, plans or [], tasks or [], ref)
    for path, submission in done.added.items():
        say([f"submitted {', '.join(submission.tasks)} of {submission.plan}: committed {path}"])
    if not done.added:
        say([f"already submitted: {', '.join(done.delivered)}" if done.delivered else "no task was submitted"])
    code = publish_to(repo, remote.name, None) if remote.name and done.delivered else 0
    if done.lacking:
        say([f"still unaccounted for on {done.ref}:", *(f"- {line}" for line in done.lacking)])
    elif done.needs_witness:
        say([f"each path is accounted for on {done.ref} once CI has witnessed it: push this branch"])
    else:
        say([f"each path is accounted for on {done.ref}"])
    if not done.is_protected:
        say([f"note: the policy does not protect {done.ref}, so nothing there asks for a submission"])
    raise typer.Exit(code or int(bool(done.lacking) and done.is_protected))
