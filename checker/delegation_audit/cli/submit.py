"""The command submit."""

from typing import Annotated

import typer

from delegation_audit.actions.submit import submit as submitting
from delegation_audit.cli.output import checkout_here, say
from delegation_audit.journal.rules.protection import COMMIT_UNACCOUNTED
from delegation_audit.report.sharing import publication_lines, signature_lines
from delegation_audit.report.text import show_in_full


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
    squash: Annotated[
        bool, typer.Option("--squash", help="Make one commit of the branch, so that what was put back stays out.")
    ] = False,
    ask: Annotated[
        bool, typer.Option("--ask", help="After earlier-tests-fail in a job that signs nothing: ask a person.")
    ] = False,
) -> None:
    """Say which tasks this branch delivers.

    It commits a submission of the open, complete tasks that the committed change needs, and publishes the plan. A task
    lands once. It drops a task whose work has left the branch. Exits 1 if some path or commit is still unaccounted
    for. If a person could sign for it, it asks one.

    \b
    Examples:
      delegation-audit submit
      delegation-audit submit PLAN_001_refunds --task T-api --ref release/2
    """
    done = submitting.submit(checkout_here(), submitting.SubmitOptions(plans or [], tasks or [], ref, squash, ask))
    say(f"note: {warning}" for warning in (*done.warnings, *done.notes))
    say(signature_lines(done.signatures, done.publication.remote if done.publication else "the remote"))
    say(f"dropped {task}, since this branch no longer has work of its own for it" for task in done.dropped)
    for path, submission in done.added.items():
        say([f"submitted {', '.join(submission.tasks)} of {submission.plan}: committed {path}"])
    if not done.added:
        say([f"already submitted: {', '.join(done.delivered)}" if done.delivered else "no task was submitted"])
    if done.squashed_from:
        say([f"made one commit of this branch, whose tip was {done.squashed_from}"])
    if done.publication:
        say(publication_lines(done.publication))
        show_in_full(done.publication.outcome)
    if done.lacking:
        say([f"still unaccounted for on {done.ref}:", *(f"- {line}" for line in done.lacking)])
    elif done.strays:
        say([f"nothing accounts for these commits on {done.ref}:", *(f"- {line}" for line in done.strays)])
        say([f"to go on, {COMMIT_UNACCOUNTED.remedy}"])
    elif done.needs_witness:
        say([f"each path is accounted for on {done.ref} once a witness has run its checks: land or push this branch"])
    else:
        say([f"each path is accounted for on {done.ref}"])
    say([*done.unsent, *done.asking.lines, done.asking.way_on] if done.asking else done.unsent)
    if not done.is_protected:
        say([f"note: the policy does not protect {done.ref}, so nothing there asks for a submission"])
    if done.publication and done.publication.exit_code:
        raise typer.Exit(done.publication.exit_code)
    raise typer.Exit(1 if (done.lacking or done.strays or done.asking) and done.is_protected else 0)
