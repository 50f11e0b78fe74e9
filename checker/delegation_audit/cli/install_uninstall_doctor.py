"""The commands that set a repository up: install, uninstall and doctor."""

import sys
from itertools import groupby
from typing import Annotated

import typer

from delegation_audit.cli.output import say
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import count
from delegation_audit.report import text
from delegation_audit.setup import agents
from delegation_audit.setup import install as hooks
from delegation_audit.setup.doctor import examine
from delegation_audit.system.git.repo import Repo

Repository = Annotated[str, typer.Argument(metavar="[REPO]", help="Default: this repository.", show_default=False)]
Server = Annotated[bool, typer.Option("--server", help="The hooks of a repository that is pushed to.")]
ServerPolicy = Annotated[str | None, typer.Option("--policy", metavar="FILE", help="With --server: pin this policy.")]
Follow = Annotated[
    bool, typer.Option("--follow", help="With --server: obey the default branch's policy, in place of a pinned one.")
]
Agent = Annotated[
    str | None,
    typer.Option(
        "--agent",
        metavar="NAME",
        help="The guard in that agent's settings, not git's hooks: claude, codex, copilot, cursor or gemini.",
    ),
]
User = Annotated[bool, typer.Option("--user", help="With --agent: in your own settings, for every folder.")]


def _check_options(server: bool, policy: str | None, agent: str | None, user: bool) -> None:
    if user and agent is None:
        raise CannotCheck("--user goes with --agent")
    if agent is not None and (server or policy):
        raise CannotCheck("--agent goes with none of --server, --policy and --follow")


def install(
    repo: Repository = ".",
    server: Server = False,
    policy: ServerPolicy = None,
    follow: Follow = False,
    agent: Agent = None,
    user: User = False,
) -> None:
    """Install the git hooks. A hook that is already there is kept, and runs first.

    With husky, lefthook or a hooks folder in a work tree, this prints the steps to take, and exits 2 until they are.

    \b
    Examples:
      delegation-audit install
      delegation-audit install --agent claude
      delegation-audit install --agent codex --user
      delegation-audit install --server /srv/git/shop.git
    """
    _check_options(server or follow, policy, agent, user)
    if agent is None:
        say(hooks.install(hooks.open_repository(repo, server), server, policy, follow))
    elif user:
        say(agents.install_for_user(Repo.around(repo), agent))
    else:
        say(agents.install(hooks.open_repository(repo, server), agent))


def uninstall(repo: Repository = ".", server: Server = False, agent: Agent = None, user: User = False) -> None:
    """Remove the git hooks, and put back those that were kept. Checkpoints, policy and log stay.

    \b
    Example:
      delegation-audit uninstall --server /srv/git/shop.git
    """
    _check_options(server, None, agent, user)
    if user and repo != ".":
        raise CannotCheck("--user takes no REPO: it removes the guard from your own settings, for every folder")
    if agent is None:
        say(hooks.uninstall(hooks.open_repository(repo, server), server))
    elif user:
        say(agents.uninstall_for_user(agent))
    else:
        say(agents.uninstall(hooks.open_repository(repo, server), agent))


def doctor(repo: Repository = ".") -> None:
    """Show which hooks are active and what protects each plan. Lists each hazard with its fix, and then exits 1.

    \b
    Example:
      delegation-audit doctor
    """
    lines = list(dict.fromkeys(examine(hooks.open_repository(repo, server=True))))
    paint = text.painter(sys.stdout)
    for section, group in groupby(lines, key=lambda line: line.section):
        print(paint("bold", section))
        for line in group:
            sign = paint("warning", "!!") if line.fix else paint("good", "ok")
            print(f"  {sign}  {text.inert(line.text)}")
            if line.fix:
                say([f"      fix: {line.fix}"])
    hazards = sum(line.fix is not None for line in lines)
    print(f"{count(hazards, 'hazard')}. Hooks in a clone can be skipped: a server hook or a CI check enforces.")
    raise typer.Exit(1 if hazards else 0)
