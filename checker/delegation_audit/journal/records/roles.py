"""The four roles in which a policy lists keys, and the keyring of one."""

import re
from typing import NamedTuple

from delegation_audit.journal.records.documents import Json

_FINGERPRINT = "[0-9A-F]{40}|[0-9A-F]{64}"


class Role(NamedTuple):
    """A role, with the table and the key under which a policy lists its signers."""

    name: str
    table: str
    key: str
    namespace: str  # in which it signs

    @property
    def setting(self) -> str:
        return f"{self.table}.{self.key}"

    def entries(self, document: Json) -> list[object]:
        """This role's signer entries as they are written, in a policy document that need not be valid."""
        table = document.get(self.table)
        listed = table.get(self.key) if isinstance(table, dict) else None
        return listed if isinstance(listed, list) else []


SEALER = Role("sealer", "seals", "allowed_signers", "delegation-audit")
APPROVER = Role("approver", "approvals", "allowed_signers", "delegation-audit-approval")
WITNESS = Role("witness", "witness", "allowed_signers", "delegation-audit-witness")
COMMITTER = Role("committer", "protect", "committers", "git")
ROLES = (COMMITTER, APPROVER, WITNESS, SEALER)
PEOPLE = (COMMITTER, APPROVER)


class Keyring(NamedTuple):
    """Whose SSH signatures count in one role. A verdict on a signature needs no more, so caches key on this."""

    lines: tuple[str, ...] = ()  # as in an allowed_signers file
    revoked: tuple[str, ...] = ()  # keys, in base64 with no padding
    needs_touch: bool = False  # only a hardware key counts, and only if it was touched

    @property
    def may_expire(self) -> bool:
        """Whether some key may be valid at one time and not at another."""
        return any(option in line.lower() for line in self.lines for option in ("valid-before", "cert-authority"))


def is_pgp_fingerprint(key: str) -> bool:
    return re.fullmatch(_FINGERPRINT, key) is not None
