"""The command approve."""

import shutil
import sys
from typing import Annotated

import typer

from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.git.repo import setting
from delegation_audit.report import text


def approve(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="The plan's folder, or its name.")],
    yes: Annotated[bool, typer.Option("--yes", help="Sign without asking.")] = False,
    signoff: Annotated[
        int | None, typer.Option("--signoff", metavar="SEQ", help="Sign this sign-off event instead.")
    ] = None,
) -> None:
    """For a person: read what a plan's contract allows, and sign it.

    Shows the difference from the last signed revision, what widens first. Exits 5 if nothing is signed.

    \b
    Examples:
      delegation-audit approve PLAN_001_refunds
      delegation-audit approve PLAN_001_refunds --signoff 12
    """
    from delegation_audit.approvals import signing
    from delegation_audit.writer.plan import find_plan

    with find_plan(plan, trust_cache=False) as folder:
        key, policy = setting(folder.repo, signing.APPROVAL_KEY), folder.auditor.policy
        if key is None:
            raise CannotCheck(
                f"nothing was signed: git's config {signing.APPROVAL_KEY} does not name a key. "
                "A person sets it to the path of their own SSH key"
            )
        proposal = signing.propose(
            folder.auditor.replay(folder.place), signoff, min(shutil.get_terminal_size().columns, 120)
        )
        paint = text.painter(sys.stdout)
        print(*(paint(line.style, line.text) if line.style else line.text for line in proposal.lines), sep="\n")
        if not yes:
            _confirm()
        path = signing.sign(proposal, key, policy.approvers, folder.path)
        folder.checkpoint()
    what = f"revision {proposal.revision}" if signoff is None else f"the sign-off at seq {signoff}"
    say([f"signed {what} of {folder.place.name}: {path}"])
    if folder.repo:
        say(["commit that file" if folder.tracked else "`delegation-audit publish` sends it on"])
    tell([*folder.notes, *["the policy has no [approvals], so nothing here asks for it"] * (policy.approvers is None)])


def _confirm() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused("nothing was signed: approving is for a person at a terminal")
    print("Sign this with your key? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refused("nothing was signed")
