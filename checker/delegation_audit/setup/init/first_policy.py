"""What `init` puts in the policy. A setting that is there already stays as it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tomlkit
from tomlkit import TOMLDocument

from delegation_audit.actions.people.change import add_keys
from delegation_audit.journal.records.policy_file import VERSION
from delegation_audit.journal.records.roles import APPROVER, COMMITTER, WITNESS
from delegation_audit.setup.init.survey import Survey
from delegation_audit.store.policy import editing
from delegation_audit.store.policy.key_files import KeyFile


class Lead(NamedTuple):
    """The first approver and committer."""

    name: str
    key: KeyFile


def fill_in(
    document: TOMLDocument, survey: Survey, lead: Lead | None, setup: str | None, checks: Sequence[str] | None
) -> Iterator[str]:
    """Adds what the policy lacks as it is iterated, and yields a line for each gain.

    With a `lead`, the default branch is protected. A team that protects a ref with no witness has chosen so, and gets a
    witness only by asking for a `setup` or `checks`. Where those are None, a new witness gets the survey's.
    """
    if not document.as_string().strip():
        document.add(tomlkit.comment("The policy of delegation-audit. `delegation-audit people` edits its keys."))
        document["version"] = VERSION
    if survey.projects.lock_files and "shared_paths" not in document:
        document["shared_paths"] = survey.projects.lock_files
        yield f"any task may change {', '.join(survey.projects.lock_files)}"
    starts_protecting = lead is not None and "protect" not in document
    if starts_protecting:
        editing.table_in(document, "protect")["refs"] = [survey.default_ref]
        yield f"{survey.default_branch} is protected"
    if lead:
        yield from _add_lead(document, lead)
    if (starts_protecting or setup or checks) and WITNESS.table not in document:
        editing.table_in(document, WITNESS.table)[WITNESS.key] = []
        yield "a task lands only once a witness has run its checks"
        setup = survey.projects.setup if setup is None else setup
        checks = survey.projects.checks if checks is None else checks
    if setup and "setup" not in document.unwrap()[WITNESS.table]:
        editing.table_in(document, WITNESS.table)["setup"] = setup
        yield f"before the checks, the witness runs: {setup}"
    if checks and "checks" not in document.unwrap()[WITNESS.table]:
        editing.table_in(document, WITNESS.table)["checks"] = list(checks)
        yield from (f"every task must also pass: {check}" for check in checks)


def _add_lead(document: TOMLDocument, lead: Lead) -> Iterator[str]:
    for role in (COMMITTER, APPROVER):
        has_pgp = role == COMMITTER and document.unwrap()["protect"].get("pgp_committers")
        if not role.entries(document) and not has_pgp:
            for listing in add_keys(document, lead.name, role, lead.key):
                yield f"{listing.name} is {listing.role}, with the key {listing.fingerprint}"
