"""What `verify` says of each update, and of all of them together."""

from collections import Counter
from typing import NamedTuple

from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.journal.records.roles import COMMITTER, ROLES, is_pgp_fingerprint
from delegation_audit.journal.records.signers import key_line, read_signer
from delegation_audit.store.policy.keys import public_keys
from delegation_audit.trust.basis import Basis

VERIFIED, CLAIMED, FAILED = "verified", "claimed", "failed"
ADDED, REMOVED, CHANGED = "added", "removed", "changed"
REVOKED, UNREVOKED = "revoked", "unrevoked"


class Key(NamedTuple):
    """A key in one role."""

    role: str
    name: str
    fingerprint: str


class KeyChange(NamedTuple):
    """What an update did to one key of the policy."""

    change: str  # one of those above. A key has CHANGED in its dates, its subkeys, or whether it needs a touch
    key: Key


class VerifiedUpdate(NamedTuple):
    """What `verify` says of one update of a ref."""

    ref: str
    old: str | None
    new: str | None
    subject: str
    landing: str | None  # its commit, if it has one
    time: str
    is_time_signed: bool
    verdict: str
    basis: Basis
    keys: list[KeyChange]
    exceptions: list[str]
    signed_paths: list[str]  # that an approver's signed change covers


class Tally:
    """The totals of a verification. It grows with the people and the exceptions, and not with the history."""

    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self.landings = 0
        self.committers: Counter[str] = Counter()  # updates with their signed commits
        self.task_approvers: Counter[str] = Counter()  # tasks
        self.change_approvers: Counter[str] = Counter()  # updates with their signed changes
        self.witnesses: Counter[str] = Counter()  # tasks
        self.notable: list[VerifiedUpdate] = []  # those that change keys, or have an exception

    @property
    def updates(self) -> int:
        return self.verdicts.total()

    def add(self, landed: VerifiedUpdate) -> None:
        self.verdicts[landed.verdict] += 1
        self.landings += landed.landing is not None
        self.committers.update(landed.basis.committers)
        self.change_approvers.update(landed.basis.approvers)
        self.task_approvers.update(task.approver for task in landed.basis.tasks if task.approver)
        self.witnesses.update(task.witness for task in landed.basis.tasks if task.witness)
        if landed.keys or landed.exceptions:
            self.notable.append(landed)


def keys_of(policy: Policy) -> dict[Key, object]:
    """A policy's keys that are not revoked, each with all that decides what it counts for."""
    protect, revoked = policy.protect or Protect(()), _revoked(policy)
    keys: dict[Key, object] = {}
    for role in ROLES:
        touch = policy.keyring(role).needs_touch
        for signer in map(read_signer, policy.lines_of(role)):
            if signer.key and not signer.problem:
                for key in public_keys(signer.line)[:1]:
                    keys[Key(role.name, signer.name, key.fingerprint)] = signer.line, touch
    for pgp_key in policy.pgp_committers:
        keys[Key(COMMITTER.name, pgp_key.name, pgp_key.fingerprint)] = pgp_key.packets, protect.require_touch
    return {key: terms for key, terms in keys.items() if key.fingerprint not in revoked}


def _revoked(policy: Policy) -> set[str]:
    """The fingerprints of the keys that a policy revokes."""
    if policy.protect is None:
        return set()
    lines = [key_line(key) for key in policy.protect.revoked_keys if not is_pgp_fingerprint(key)]
    return {key.fingerprint for key in public_keys("\n".join(lines))} | policy.protect.revoked_fingerprints


def key_changes(before: Policy, after: Policy) -> list[KeyChange]:
    """How the keys differ between two policies.

    A revoked key may have had no line of its own, as a subkey or under an authority.
    """
    old, new = keys_of(before), keys_of(after)
    was_revoked, revoked = _revoked(before), _revoked(after)
    changes = [KeyChange(REVOKED if key.fingerprint in revoked else REMOVED, key) for key in old if key not in new]
    changes += [KeyChange(ADDED, key) for key in new if key not in old]
    changes += [KeyChange(CHANGED, key) for key in new if key in old and new[key] != old[key]]
    named = {change.key.fingerprint for change in changes}
    changes += [KeyChange(REVOKED, _unnamed(key)) for key in sorted(revoked - was_revoked - named)]
    listed = {fingerprint for key in after.pgp_committers for fingerprint in key.fingerprints}
    freed = [key for key in sorted(was_revoked - revoked - named) if key in listed or not is_pgp_fingerprint(key)]
    return changes + [KeyChange(UNREVOKED, _unnamed(key)) for key in freed]


def _unnamed(fingerprint: str) -> Key:
    return Key("any role", "a key", fingerprint)
