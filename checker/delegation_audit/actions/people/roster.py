"""Who holds which role in a policy."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.journal.records.pgp_keys import PgpKey
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.policy_file import could_count
from delegation_audit.journal.records.roles import COMMITTER, PEOPLE, ROLES, Role
from delegation_audit.journal.records.signers import read_signer
from delegation_audit.store.policy.keys import PublicKey

_REVOKED = "is revoked"
_NO_TOUCH = "cannot show the touch that protect.require_touch asks for"


class Listing(NamedTuple):
    """One key in one role."""

    name: str
    role: str
    kind: str
    fingerprint: str
    options: str = ""  # as ssh-keygen takes them
    problem: str | None = None  # why it counts for nothing
    other_names: tuple[str, ...] = ()

    def is_of(self, name: str) -> bool:
        """Whether the key is listed under this name, in any letter case.

        An SSH line may give several names, with commas.
        """
        names = self.name, *self.name.split(","), *self.other_names
        return name.casefold() in map(str.casefold, names)


def roster(policy: Policy) -> list[Listing]:
    """Every key of the policy in each of its roles, sorted by name and then in the order of the roles."""
    return sorted(dict.fromkeys(_listings(policy)), key=lambda listing: listing.name.casefold())


def _listings(policy: Policy) -> Iterator[Listing]:
    for role in ROLES:
        for line in policy.lines_of(role):
            if listing := ssh_listing(line, role):
                yield listing._replace(problem=listing.problem or _why_void(policy, role, line))
    for key in policy.pgp_committers:
        listing = pgp_listing(key)
        if policy.protect and key.fingerprint in policy.protect.revoked_fingerprints:
            listing = listing._replace(problem=_REVOKED)
        elif policy.protect and policy.protect.require_touch:
            listing = listing._replace(problem=_NO_TOUCH)
        yield listing


def _why_void(policy: Policy, role: Role, line: str) -> str | None:
    signer = read_signer(line, role.namespace)
    if policy.protect and signer.key in policy.protect.revoked_keys:
        return _REVOKED
    if policy.protect and role in PEOPLE and not could_count(policy.protect, signer):
        return _NO_TOUCH
    return None


def pgp_listing(key: PgpKey) -> Listing:
    addresses = re.findall(r"<([^\s<>]+)>", "\n".join(key.user_ids))
    return Listing(key.name, COMMITTER.name, "openpgp", key.fingerprint, other_names=(*key.user_ids, *addresses))


def ssh_listing(line: str, role: Role) -> Listing | None:
    """The listing for one line of a role's SSH signers. None for a comment."""
    signer = read_signer(line, role.namespace)
    if signer.problem:
        return Listing(signer.name or "".join(signer.line.split()[:1]), role.name, "", "", problem=signer.problem)
    if signer.key is None:
        return None
    head = signer.line.partition(f" {signer.key}")[0]
    *options, kind = head.removeprefix('"').removeprefix(signer.name).removeprefix('"').split()
    key = PublicKey(kind, base64.b64decode(signer.key + "=="))
    return Listing(signer.name, role.name, kind, key.fingerprint, " ".join(options))
