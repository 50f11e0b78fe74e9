"""Adding a person to the policy on disk, and removing one."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import tomlkit
from tomlkit import TOMLDocument

from delegation_audit.actions.people import openpgp
from delegation_audit.actions.people.roster import Listing, roster, ssh_listing
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import NOBODY, POLICY_FILE, Policy
from delegation_audit.journal.records.policy_file import has_committer
from delegation_audit.journal.records.roles import APPROVER, COMMITTER, ROLES, SEALER, WITNESS, Role
from delegation_audit.store.policy import choice, editing, key_files, policies
from delegation_audit.store.policy.key_files import KeyFile
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.reviews import in_words, unreachable


class Changed(NamedTuple):
    """What adding or removing a person did to the policy."""

    name: str
    listings: list[Listing]  # those that were added or removed
    before: Policy
    after: Policy
    warnings: list[str]


def add_person(repo: Repo, name: str, roles: Sequence[Role], key_paths: Sequence[str]) -> Changed:
    name, before = key_files.checked_name(name), choice.on_disk(repo.top)
    files = [key_files.read_key_file(path) for path in key_paths]
    if COMMITTER in roles and before.protect is None:
        raise CannotCheck(
            "no ref is protected, so there are no committers: `delegation-audit init --protect` does that"
        )
    added: list[Listing] = []

    def change(document: TOMLDocument) -> None:
        for role in dict.fromkeys(roles):
            for file in files:
                added.extend(add_keys(document, name, role, file))

    editing.edit(f"{repo.top}/{POLICY_FILE}", change, f"with {name}")
    after = choice.on_disk(repo.top)
    void = [listing for listing in roster(after) if listing.problem and listing.is_of(name)]
    warnings = [f"a key of {name} counts for nothing as {listing.role}: it {listing.problem}" for listing in void]
    warnings += [
        f"the review of {', '.join(rule.paths)} still lacks people: it is by {in_words(rule)}"
        for rule in unreachable(after)
    ]
    if APPROVER in roles and before.approvers is None:
        warnings.append("this turns approvals on: each plan that is under way will need `approve`")
    if WITNESS in roles and before.witnesses is None and before.protect:
        warnings.append("this turns the witness on: no task will land without its statement")
    return Changed(name, added, before, after, warnings)


def add_keys(document: TOMLDocument, name: str, role: Role, file: KeyFile) -> list[Listing]:
    """Lists a file's keys in a role, and returns those that the role lacked."""
    if file.is_openpgp and role == COMMITTER:
        return openpgp.add_keys(document, name, file)
    listed = (ssh_listing(str(entry), role) for entry in role.entries(document))
    holders = {listing.fingerprint: listing for listing in listed if listing}
    added = []
    for signer in key_files.signers_in(file, name, role):
        listing = ssh_listing(signer.line, role)
        if listing and _is_new(listing, holders.get(listing.fingerprint)):
            editing.append(document, role.table, role.key, signer.line)
            added.append(listing)
    return added


def _is_new(listing: Listing, holder: Listing | None) -> bool:
    if holder and not holder.is_of(listing.name):
        raise CannotCheck(f"the key {listing.fingerprint} is already that of the {holder.role} {holder.name}")
    if holder and listing.options and listing.options != holder.options:
        raise CannotCheck(f"the key {listing.fingerprint} is listed with other options: remove {holder.name} first")
    return holder is None


def remove_person(repo: Repo, name: str) -> Changed:
    """Takes every key of that name out of every role."""
    name, before = _as_listed(name), choice.on_disk(repo.top)
    removed: list[Listing] = []

    def change(document: TOMLDocument) -> None:
        for role in ROLES:
            removed.extend(_remove_keys(document, name, role))
        removed.extend(openpgp.remove_keys(document, name))
        if not removed:
            return
        left = policies.from_bytes(tomlkit.dumps(document.unwrap()).encode(), f"without {name}")
        if has_committer(before) and any(listing.role == COMMITTER.name for listing in removed):
            _require_committer(left, name)
        _require_reviewers(before, left, name)

    editing.edit(f"{repo.top}/{POLICY_FILE}", change, f"without {name}")
    after = choice.on_disk(repo.top)
    return Changed(name, removed, before, after, _after_removal(name, removed, roster(after)))


def _as_listed(name: str) -> str:
    """A name as the policy would list it.

    A name that `add` would refuse stays as given, since a line written by hand may have one, such as an authority's
    pattern.
    """
    try:
        return key_files.checked_name(name)
    except CannotCheck:
        return name


def _remove_keys(document: TOMLDocument, name: str, role: Role) -> list[Listing]:
    entries, removed = role.entries(document), []
    for index in reversed(range(len(entries))):
        listing = ssh_listing(str(entries[index]), role)
        if listing and listing.is_of(name):
            del entries[index]
            removed.append(listing)
    if role == SEALER and removed and not entries:
        editing.append(document, role.table, role.key, NOBODY)
    return removed[::-1]


def _require_committer(policy: Policy, name: str) -> None:
    if not has_committer(policy):
        raise CannotCheck(
            f"{name} is the last committer, and without one nobody could change the policy again. "
            "Add another first: `delegation-audit people add NAME --role committer --key FILE`"
        )


def _require_reviewers(before: Policy, after: Policy, name: str) -> None:
    """Refuses a removal that leaves too few people for a review."""
    if lost := [rule for rule in unreachable(after) if rule not in unreachable(before)]:
        raise CannotCheck(
            f"without {name}, the review of {', '.join(lost[0].paths)} by "
            f"{in_words(lost[0])} could not be met. Add another "
            "person or lower its count first. A key that was stolen goes under protect.revoked_keys, "
            "whatever that leaves"
        )


def _after_removal(name: str, removed: list[Listing], left: list[Listing]) -> list[str]:
    warnings = []
    if not removed:
        close = difflib.get_close_matches(name, {listing.name for listing in left}, n=1)
        warnings.append(f"the policy lists no {name}" + (f": did you mean {close[0]}?" if close else ""))
    gone = {listing.fingerprint for listing in removed if listing.fingerprint}
    for listing in left:
        if listing.fingerprint in gone:
            warnings.append(f"the key {listing.fingerprint} still counts, as that of the {listing.role} {listing.name}")
        elif "cert-authority" in listing.options:
            warnings.append(
                f"a certificate for {name} from the authority of {listing.name} would still count as {listing.role}: "
                "list it under protect.revoked_keys"
            )
    for role in (APPROVER, WITNESS):
        if role.name in {listing.role for listing in removed} - {listing.role for listing in left}:
            warnings.append(f"no {role.name} is left, so no task can land until one is added")
    return warnings
