"""The commands witness run, sign, show and serve."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from delegation_audit.actions.witness.agenda import agenda_for
from delegation_audit.actions.witness.attest import run_agenda
from delegation_audit.actions.witness.catch_up import catch_up
from delegation_audit.actions.witness.run import RunOptions
from delegation_audit.actions.witness.signing import sign_statements, statements_about
from delegation_audit.cli.options import PlainFormat, PolicyFile
from delegation_audit.cli.output import given_policy, say
from delegation_audit.errors import CannotCheck
from delegation_audit.report import text
from delegation_audit.report import witness as report
from delegation_audit.report.machine import dumps
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import replace_file

witness = typer.Typer(
    help="Run the contracts' own checks, and sign for the result.",
    rich_markup_mode=None,
    no_args_is_help=True,
)


@witness.command()
def run(
    plans: Annotated[list[str] | None, typer.Argument(metavar="[PLAN]...", help="Default: every plan.")] = None,
    rev: Annotated[str, typer.Option("--rev", metavar="REV", help="The commit whose tree is checked.")] = "HEAD",
    base: Annotated[
        str | None,
        typer.Option("--base", metavar="REV", help="The tip that it is to land on. Default: a protected main's."),
    ] = None,
    ref: Annotated[
        str | None, typer.Option("--ref", metavar="REF", help="The ref that --base is the tip of, if that is an id.")
    ] = None,
    setup: Annotated[
        str | None, typer.Option("--setup", metavar="CMD", help="Run first, in place of the policy's `setup`.")
    ] = None,
    runner: Annotated[
        str | None, typer.Option("--runner", metavar="CMD", help="Put before each command, in place of the sandbox.")
    ] = None,
    timeout: Annotated[float, typer.Option("--timeout", metavar="S", min=0, help="For each command.")] = 600,
    jobs: Annotated[int, typer.Option("--jobs", metavar="N", min=1, help="Checks at once, each in its own copy.")] = 1,
    env: Annotated[
        list[str] | None, typer.Option("--env", metavar="NAME", help="Pass this variable on too. Repeatable.")
    ] = None,
    logs: Annotated[str | None, typer.Option("--logs", metavar="DIR", help="Default: in the git directory.")] = None,
    policy: PolicyFile = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the statement here.")
    ] = None,
) -> None:
    """Run the checks of the tasks that a change submits in a sandbox, each on a fresh checkout.

    This runs code from the commit, so give it no key. Exit 0: all passed, or there was nothing to run; 1: a check
    failed; 2: there is no sandbox here, or the checkout, the set-up or a log failed.

    With --ref and --output, for a commit that has landed there, it also runs the earlier merges that no job witnessed.

    \b
    Example:
      delegation-audit witness run --base origin/main --output statement.json
    """
    if output and not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise CannotCheck(f"no check was run, since the folder of --output {output} does not exist")
    repo = Repo.here()
    agenda = agenda_for(repo, plans or [], rev, base, ref, given_policy(policy))
    if agenda.audit.findings or agenda.audit.notes:
        text.show_in_full(agenda.audit)
    options = RunOptions(setup, runner, timeout, jobs, env or (), logs)
    statement, altered = run_agenda(agenda, options, _progress)
    say(text.findings(altered.findings))
    if output:
        is_for_a_record = ref is not None and statement.passed and not plans
        earlier = catch_up(repo, agenda, given_policy(policy), options, _progress) if is_for_a_record else []
        replace_file(output, b"".join(one.to_bytes() for one in [*earlier, statement]))
    say(report.describe(statement))
    if output:
        say([f"wrote {output}"])
    raise typer.Exit(0 if statement.passed else 1)


def _progress(lines: Sequence[str]) -> None:
    sys.stderr.write("".join(text.inert(line) + "\n" for line in lines))
    sys.stderr.flush()


@witness.command()
def sign(
    file: Annotated[str, typer.Argument(metavar="FILE", help="What `witness run --output` wrote.")],
    rev: Annotated[
        str | None, typer.Option("--rev", metavar="REV", help="Refuse a statement about another tree.")
    ] = None,
) -> None:
    """For CI: sign a statement, and store it under its tree's ref.

    This runs nothing, so it can be the only job with the key. `publish` then sends it.

    \b
    Example:
      delegation-audit witness sign statement.json --rev HEAD && delegation-audit publish
    """
    say(f"signed {report.kind_of(statement)}: {ref}" for statement, ref in sign_statements(Repo.here(), file, rev))


@witness.command()
def show(
    rev: Annotated[str, typer.Argument(metavar="[REV]")] = "HEAD",
    form: Annotated[PlainFormat, typer.Option("--format", help="json is for programs.")] = PlainFormat.text,
    policy: PolicyFile = None,
) -> None:
    """Show the statements for a commit's tree, oldest first, and who signed each.

    \b
    Example:
      delegation-audit fetch && delegation-audit witness show origin/main
    """
    tree, stored = statements_about(Repo.here(), rev, given_policy(policy))
    if form is PlainFormat.json:
        print(dumps(report.as_json(tree, stored)))
    else:
        say(report.as_text(tree, stored))


@witness.command()
def serve(
    url: Annotated[str, typer.Argument(metavar="URL", help="Of the repository, as for `git clone`.")],
    once: Annotated[bool, typer.Option("--once", help="Do what is due now, and end.")] = False,
    timeout: Annotated[float, typer.Option("--timeout", metavar="S", min=0, help="For each command.")] = 600,
    jobs: Annotated[int, typer.Option("--jobs", metavar="N", min=1, help="Checks at once, each in its own copy.")] = 1,
    env: Annotated[
        list[str] | None, typer.Option("--env", metavar="NAME", help="Pass this variable on too. Never a secret.")
    ] = None,
    notify: Annotated[
        str | None,
        typer.Option("--notify", metavar="CMD", help="Run this, with JSON on its input, when a person is needed."),
    ] = None,
) -> None:
    """Be the witness of a plain server.

    It runs, signs and lands requests in order, and then witnesses each pushed branch that has a new submission. It runs
    nothing without the sandbox. The key is git's config delegationAudit.witnessKey.

    \b
    Example:
      delegation-audit witness serve git@localhost:shop.git
    """
    from delegation_audit.actions.land import serve as serving  # deferred: `witness run` does not need it

    serving.serve(url, once, RunOptions(timeout=timeout, jobs=jobs, env=env or ()), notify, _progress)
