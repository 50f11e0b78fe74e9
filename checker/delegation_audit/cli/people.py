"""The commands people, people add and people remove."""

import json
import shlex
from enum import StrEnum
from typing import Annotated

import typer

from delegation_audit.actions.people import committing
from delegation_audit.actions.people.change import Changed, add_person, remove_person
from delegation_audit.actions.people.roster import roster
from delegation_audit.actions.people.stranded import stranded_plans
from delegation_audit.cli.options import PlainFormat
from delegation_audit.cli.output import checkout_here, say, tell
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import POLICY_FILE
from delegation_audit.journal.records.roles import APPROVER, ROLES
from delegation_audit.report import people as report
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.reviews import unreachable

people = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, typer.Argument(metavar="NAME", help="As the policy lists it, usually an email address.")]


class RoleName(StrEnum):
    approver = "approver"
    committer = "committer"
    witness = "witness"


@people.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print the list.")] = PlainFormat.text,
) -> None:
    """List who holds which role, or add or remove someone.

    \b
    Examples:
      delegation-audit people
      delegation-audit people add ana@example.com --role approver --role committer --key ana.keys
      delegation-audit people remove ana@example.com
    """
    if context.invoked_subcommand:
        return
    repo = Repo.here()
    policy = choice.of_repository(repo)
    listings = roster(policy)
    if form is PlainFormat.json:
        print(json.dumps(report.as_json(listings) | {"reviews": report.reviews_as_json(policy)}, indent=2))
    else:
        say(report.as_text(listings) if listings else ["the policy lists nobody"])
        say(report.reviews_as_text(policy))
    if repo.has_work_tree and listings != roster(choice.or_defaults(lambda: choice.at_head(repo))):
        tell(["note: this is the policy on disk, and the committed one lists others"])
    if unreachable(policy):
        raise CannotCheck("a review cannot be met: list more people, or lower its count")


@people.command()
def add(
    name: Name,
    roles: Annotated[list[RoleName], typer.Option("--role", help="Repeatable.")],
    keys: Annotated[
        list[str],
        typer.Option(
            "--key", metavar="FILE", help="SSH public keys, or for a committer an armored OpenPGP key. Repeatable."
        ),
    ],
) -> None:
    """For a person: give someone a role in the policy.

    \b
    Example:
      delegation-audit people add ana@example.com --role approver --key ana.pub
    """
    repo = checkout_here()
    done = add_person(repo, name, [role for role in ROLES if role.name in roles], keys)
    say(f"added {listing.name} as {listing.role}: {report.key_of(listing)}" for listing in done.listings)
    if not done.listings:
        say([f"{done.name} is already listed so"])
    tell(f"warning: {warning}" for warning in done.warnings)
    _say_how_to_commit(repo, f"Add {done.name} to the policy")


@people.command()
def remove(name: Name) -> None:
    """For a person: take someone out of every role.

    It fetches, and lists the open plans that need approving again.

    \b
    Example:
      delegation-audit people remove ana@example.com
    """
    repo = checkout_here()
    done = remove_person(repo, name)
    say(f"removed {listing.name} as {listing.role}: {report.key_of(listing)}" for listing in done.listings)
    tell(f"warning: {warning}" for warning in done.warnings)
    _say_how_to_commit(repo, f"Remove {done.name} from the policy")
    _say_what_to_approve(repo, done)


def _say_how_to_commit(repo: Repo, message: str) -> None:
    paths = committing.uncommitted(repo, committing.with_links(repo, POLICY_FILE))
    if not paths:
        return
    if committing.in_force(repo).protect:
        what = "It counts once it is on the default branch. A committer signs a commit of the policy alone"
    else:
        what = "Commit the policy by itself"
    say(["", f"# {what}, and then push:", *committing.commit_commands(repo, paths, message)])


def _say_what_to_approve(repo: Repo, done: Changed) -> None:
    """Prints the commands that approve again the plans which a removal leaves with no approval.

    The approvers at HEAD count as earlier ones too, so that a second run says the same.
    """
    committed = choice.or_defaults(lambda: choice.at_head(repo))
    approvers = tuple(dict.fromkeys([*done.before.lines_of(APPROVER), *committed.lines_of(APPROVER)]))
    if done.after.approvers is None or set(approvers) <= set(done.after.lines_of(APPROVER)):
        return
    search = stranded_plans(repo, done.before.with_lines(APPROVER, approvers), done.after)
    tell(f"warning: {warning}" for warning in search.warnings)
    if not search.plans:
        say(["", "# No open plan needs approving again."])
        return
    say(["", "# These open plans then need approving again, by another approver:"])
    for plan in search.plans:
        refs = [] if plan.refs == (search.default_ref,) else [f"--ref={ref}" for ref in plan.refs]
        say([shlex.join(["delegation-audit", "approve", plan.plan, *refs])])
