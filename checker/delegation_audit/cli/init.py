"""The command init."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck, Refused, describe
from delegation_audit.report import text
from delegation_audit.setup import dwp_skill
from delegation_audit.setup.init import steps
from delegation_audit.setup.init.proposal import PlannedWrite, Wishes, propose
from delegation_audit.setup.init.survey import Survey, survey
from delegation_audit.setup.install import open_repository
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.policy import choice


class Host(StrEnum):
    github = "github"
    gitlab = "gitlab"


def init(
    yes: Annotated[bool, typer.Option("--yes", help="Write what is proposed, without asking.")] = False,
    agents: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            metavar="NAME",
            help="Guard claude, codex, copilot, cursor or gemini. Repeatable. Default: those that the project uses.",
        ),
    ] = None,
    ci: Annotated[Host | None, typer.Option("--ci", help="Write its CI files. Default: the remote's host.")] = None,
    protect: Annotated[bool, typer.Option("--protect", help="Protect the default branch.")] = False,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="FILE", help="With --protect: the SSH key of the first approver and committer."),
    ] = None,
    setup: Annotated[
        str | None,
        typer.Option("--setup", metavar="CMD", help="What the witness runs first. Default: install the dependencies."),
    ] = None,
    checks: Annotated[
        list[str] | None,
        typer.Option(
            "--check", metavar="CMD", help="What every task must pass. Repeatable. Default: the project's test command."
        ),
    ] = None,
) -> None:
    """For a person: set this repository up.

    It proposes a policy, the hooks, the guard and the CI files, and asks. It only adds, so it can be run again.
    It ends with the steps that are left for you. Exits 5 if you write nothing.

    \b
    Examples:
      delegation-audit init
      delegation-audit init --yes --agent claude --protect --key ~/.ssh/approvals.pub
    """
    repo = open_repository(".", server=False)
    commands = list(dict.fromkeys(filter(str.strip, checks))) if checks else None
    found, wishes = survey(repo), Wishes(agents or (), ci.value if ci else None, protect, key, setup, commands)
    asks = not yes and sys.stdin.isatty() and sys.stdout.isatty()
    if asks and not protect and key is None and choice.on_disk(repo.top).protect is None:
        wishes = wishes._replace(protect=_wants_protection(found))
    proposal = propose(repo, found, wishes)
    _show(proposal.writes)
    tell(f"note: {note}" for note in proposal.notes)
    writes = proposal.writes if yes or not proposal.writes else _agreed(proposal.writes, asks)
    written = [write.target for write in writes if _write(write)]
    tell(f"warning: {warning}" for warning in steps.warnings(repo, proposal))
    if not proposal.policy.protects(found.default_ref):
        how = (
            "add it to protect.refs" if proposal.policy.protect else "run `delegation-audit init --protect --key FILE`"
        )
        say([f"{found.default_branch} is not protected: for that, {how}"])
    say(dwp_skill.introduction(repo, read_checkout(repo, proposal.policy)))
    for step in steps.steps_left(repo, found, proposal, written):
        say(["", step.heading, *step.lines])
    raise typer.Exit(0 if len(written) == len(writes) else CannotCheck.exit_code)


def _wants_protection(found: Survey) -> bool:
    if found.key is None or found.email is None:
        return False
    return _ask(f"Protect {found.default_branch}, with {found.key} as the key that approves and commits?", False)


def _show(writes: list[PlannedWrite]) -> None:
    say(["This will write:" if writes else "There is nothing to write."])
    for write in writes:
        say([f"  {write.target}", *(f"      {what}" for what in write.what)])


def _agreed(writes: list[PlannedWrite], asks: bool) -> list[PlannedWrite]:
    if not asks:
        raise Refused("nothing was written: there is no terminal to ask on. To write this, add --yes")
    chosen = [write for write in writes if write.question is None or _ask(write.question, True)]
    if not chosen or not _ask("Write these?", False):
        raise Refused("nothing was written")
    return chosen


def _ask(question: str, default: bool) -> bool:
    """Asks a yes-or-no question. An empty line gives the default, and the end of the input is a no."""
    print(f"{text.inert(question)} [{'Y/n' if default else 'y/N'}] ", end="", flush=True)
    line = sys.stdin.readline()
    return default if line == "\n" else line.strip().lower() in ("y", "yes")


def _write(write: PlannedWrite) -> bool:
    """Does one write, and returns whether it worked. A failure is only printed, so that the other writes go on."""
    try:
        say(write.do())
    except (CannotCheck, OSError) as error:
        tell([f"error: {write.target}: {describe(error)[0]}"])
        return False
    return True
