"""The commands status and report."""

import os
import sys
import time
from typing import Annotated

import typer

from delegation_audit.actions.check.disk import Checked, check_paths
from delegation_audit.actions.check.for_status import check_checkpointed, only_fetched, picked_up_signatures
from delegation_audit.actions.requests.status import own_requests
from delegation_audit.cli.options import Paths, PlainFormat, PolicyFile
from delegation_audit.cli.output import given_policy, progress_bar, say, tell
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import POLICY_FILE
from delegation_audit.report import text
from delegation_audit.report.machine import dumps
from delegation_audit.report.page import render as render_page
from delegation_audit.report.status import render, statuses, without_finished
from delegation_audit.setup.active import is_active
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import replace_file

FromCheckpoints = Annotated[
    bool, typer.Option("--checkpoints", help="Show the plans in checkpoints, local or fetched.")
]
All = Annotated[bool, typer.Option("--all", help="List finished plans too, whose tasks have all landed.")]


def _plans(paths: list[str] | None, policy: str | None, checkpoints: bool, missing: bool) -> Checked:
    if checkpoints and len(paths or ()) > 1:
        raise CannotCheck("give at most one PATH with --checkpoints")
    if checkpoints:
        return check_checkpointed(Repo.here(paths[0] if paths else None), given_policy(policy))
    with progress_bar() as progress:
        checked = check_paths(paths or [], given_policy(policy), progress, missing)
    if not checked.plans and not paths:
        checked.outcome.notes += only_fetched(Repo.around(), checked)
    return checked


def status(
    paths: Paths = None,
    checkpoints: FromCheckpoints = False,
    every: All = False,
    policy: PolicyFile = None,
    form: Annotated[PlainFormat, typer.Option("--format", help="json is for programs.")] = PlainFormat.text,
) -> None:
    """Show delegations, who owns which paths, and requests.

    \b
    Example:
      delegation-audit status --format json
    """
    checked = _plans(paths, policy, checkpoints, missing=False)
    if not checkpoints and picked_up_signatures(checked):
        checked = _plans(paths, policy, checkpoints, missing=False)
    listed, finished = (checked, 0) if every or form is PlainFormat.json else without_finished(checked, paths or ())
    plans = [plan for _, plan in statuses(listed, time.time())]
    empty = [] if checked.plans else checked.outcome.notes
    clone = None if paths or checkpoints else Repo.around()
    requests = own_requests(clone)
    if form is PlainFormat.json:
        print(dumps({"version": 1, "plans": plans, "requests": [request._asdict() for request in requests]}))
        tell(empty)
        return
    if empty:
        say(empty)
    else:
        print(*render(plans, text.painter(sys.stdout), finished), sep="\n")
    tell(_lacks_hooks(clone))
    for request in requests:
        onto = f", {request.commit[:12]} for {request.ref}" if request.commit else ""
        say(
            [
                f"request of {request.branch}{onto}: {request.state.replace('-', ' ')}",
                *(f"  {line}" for line in request.why),
            ]
        )


def _lacks_hooks(repo: Repo | None) -> list[str]:
    """A note for a clone of a repository that is set up, if its own commits go unchecked."""
    if (
        repo
        and repo.has_work_tree
        and os.path.exists(f"{repo.top}/{POLICY_FILE}")
        and not is_active(repo, "pre-commit")
    ):
        return ["note: this clone's hooks are not active: run `delegation-audit install`"]
    return []


def report(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")],
    paths: Paths = None,
    checkpoints: FromCheckpoints = False,
    every: All = False,
    span: Annotated[
        str | None, typer.Option("--range", metavar="A..B", help="In place of plans, what `verify` says of A..B.")
    ] = None,
    ref: Annotated[str | None, typer.Option("--ref", metavar="REF", help="With --range: the protected ref.")] = None,
    policy: PolicyFile = None,
) -> None:
    """Write one HTML page, of the plans or of a release.

    It has each one's timeline and findings. Exits 0 once the page is written.

    \b
    Examples:
      delegation-audit report --output audit.html
      delegation-audit report --range v1.0..v1.1 --output release.html
    """
    if span is not None:
        if paths or checkpoints or every:
            raise CannotCheck("--range goes with neither a PATH, --checkpoints nor --all")
        from delegation_audit.cli.verify_record import write_page  # deferred: `status` does not need it

        write_page(Repo.here(), span, ref, policy, output)
        return
    if ref is not None:
        raise CannotCheck("--ref goes with --range")
    checked = _plans(paths, policy, checkpoints, missing=True)
    listed, finished = (checked, 0) if every else without_finished(checked, paths or ())
    replace_file(output, render_page(listed, time.time(), finished).encode())
    notes = [] if checked.plans else checked.outcome.notes
    say([f"wrote {output}", *notes, text.summary(checked.outcome)])
