"""The keys that the default branch's policy has listed and lists no longer. A server's own policy loses them too.

It also loses those that the branch revokes, for as long as the branch does.

The server notes what the branch lists before each push, so it sees every tip that the branch has had, and no commit
in between, which nobody judged. Installing a policy starts the note afresh. A server that has none yet makes it from
the branch's history.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import Files
from delegation_audit.journal.records.pgp_keys import read_pgp_keys
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import COMMITTER, ROLES, Role, is_pgp_fingerprint
from delegation_audit.journal.records.signers import Signer, read_revoked, read_signer
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.store.policy.timeline import PolicyTimeline, policy_bytes
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import folder_lock, write_whole

KEYS_FILE = "delegation-audit.keys"
_VERSION = 1

Listing = frozenset[tuple[str, str]]  # a role's name, and an SSH key or the fingerprint of an OpenPGP key or subkey
_REVOKED = "revoked"  # in place of a role. Such a row is only ever among the listed


class BranchKeys(NamedTuple):
    """The keys that a branch's policy lists now, and those that it has removed, each with its role."""

    listed: Listing = frozenset()
    removed: Listing = frozenset()

    def after(self, tree: Files) -> "BranchKeys":
        """The keys once the branch has moved on to this tree."""
        listed = _listed_in(tree, self.listed)
        removed = (self.removed | self.listed) - listed
        return BranchKeys(listed, frozenset((role, key) for role, key in removed if role != _REVOKED))

    @property
    def revoked(self) -> frozenset[str]:
        return frozenset(key for role, key in self.listed if role == _REVOKED)

    @property
    def _gone(self) -> set[str]:
        """The removed keys that the branch now lists in no role."""
        return {key for _, key in self.removed} - {key for role, key in self.listed if role != _REVOKED}

    def lost(self, policy: Policy) -> list[tuple[Role, Signer]]:
        """The policy's lines whose key has left that role on the branch, or has left the branch's policy altogether."""
        if not self.removed:
            return []
        gone = self._gone
        signers = ((role, read_signer(line)._replace(line=line)) for role in ROLES for line in policy.lines_of(role))
        lost = [
            (role, signer) for role, signer in signers if signer.key in gone or (role.name, signer.key) in self.removed
        ]
        pgp_keys = (key for key in policy.pgp_committers if key.fingerprint in gone)
        return lost + [(COMMITTER, Signer(key.fingerprint, key.name, key.fingerprint)) for key in pgp_keys]

    def applied_to(self, policy: Policy) -> Policy:
        """The policy without the keys that it has `lost`, and with the branch's revocations."""
        lost = self.lost(policy)
        for role in {role for role, _ in lost}:
            dropped = {signer.line for its_role, signer in lost if its_role == role}
            policy = policy.with_lines(role, tuple(line for line in policy.lines_of(role) if line not in dropped))
        protect = policy.protect
        if protect is None or not (self.removed or self.revoked):
            return policy
        # A subkey cannot be taken out of its key's block, so one that has gone is revoked instead.
        gone = self._gone
        kept = tuple(key for key in protect.pgp_committers if key.fingerprint not in gone)
        subkeys = {subkey for key in kept for subkey in key.subkeys if subkey in gone}
        revoked = tuple(sorted({*protect.revoked_keys, *self.revoked, *subkeys}))
        return policy._replace(protect=protect._replace(pgp_committers=kept, revoked_keys=revoked))


def at_tip(repo: Repo, tip: str) -> BranchKeys:
    """The default branch's keys at a tip, going on from the server's note, or with none from the history."""
    return (_stored(repo) or _from_history(repo, tip)).after(repo.tree(tip))


def note_tip(repo: Repo, tip: str) -> BranchKeys:
    """The keys that `at_tip` gives, which are also noted for later pushes."""
    stored = _stored(repo)
    if stored and stored.after(repo.tree(tip)) == stored:
        return stored
    with folder_lock(repo.common_dir):
        keys = at_tip(repo, tip)
        try:
            _store(repo, keys)
        except CannotCheck:
            if stored:  # otherwise the history tells it again next time
                raise
    return keys


def start_afresh(repo: Repo, tip: str | None) -> None:
    """Forgets the removed keys, for a policy that has just been installed.

    The caller holds the git directory's lock.
    """
    if tip:
        _store(repo, BranchKeys().after(repo.tree(tip)))
    else:
        with suppress(FileNotFoundError):
            os.unlink(_path(repo))


def _listed_in(tree: Files, before: Listing) -> Listing:
    """The keys that a tree's policy lists, even if that policy is not valid.

    If it is not even TOML, a key keeps the roles that it had `before` while a line still has it. A revocation then
    stands. So does an OpenPGP key, which cannot be told from a line.
    """
    data = policy_bytes(tree)
    try:
        document = load_toml(data)
    except ValueError:
        lines = data.decode(errors="replace").splitlines()
        words = {word for line in lines for word in re.findall("[A-Za-z0-9+/]+", line.partition("#")[0])}
        return frozenset(
            (role, key) for role, key in before if key in words or role == _REVOKED or is_pgp_fingerprint(key)
        )
    entries = ((role, entry) for role in ROLES for entry in role.entries(document) if isinstance(entry, str))
    ssh_keys = ((role.name, key) for role, entry in entries if (key := read_signer(entry).key))
    return frozenset([*ssh_keys, *_under_protect(document, before)])


def _under_protect(document: Json, before: Listing) -> Iterator[tuple[str, str]]:
    """The OpenPGP keys and the revocations. While an entry of `revoked_keys` cannot be read, the earlier ones stand."""
    for entry in COMMITTER._replace(key="pgp_committers").entries(document):
        with suppress(ValueError):
            for key in read_pgp_keys(str(entry)):
                yield from ((COMMITTER.name, fingerprint) for fingerprint in key.fingerprints)
                yield from ((_REVOKED, fingerprint) for fingerprint in key.revoked)
    for entry in COMMITTER._replace(key="revoked_keys").entries(document):
        try:
            yield _REVOKED, read_revoked(str(entry))
        except ValueError:
            yield from (row for row in before if row[0] == _REVOKED)


def _from_history(repo: Repo, tip: str) -> BranchKeys:
    keys = BranchKeys()
    for commit in PolicyTimeline(repo, tip).graph:
        keys = keys.after(repo.tree(commit))
    return keys


def _path(repo: Repo) -> str:
    return f"{repo.common_dir}/{KEYS_FILE}"


def _stored(repo: Repo) -> BranchKeys | None:
    try:
        with open(_path(repo), "rb") as file:
            document = json.load(file)
        if document["version"] != _VERSION:
            raise CannotCheck(f"{_path(repo)} was written by a later release of delegation-audit; upgrade this one")
        return BranchKeys(*(frozenset((role, key) for role, key in document[part]) for part in BranchKeys._fields))
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise CannotCheck(
            f"{_path(repo)} is damaged, so the keys that were removed are not known: "
            "ask the server's administrator to install its policy again"
        ) from None


def _store(repo: Repo, keys: BranchKeys) -> None:
    document = {"version": _VERSION, "listed": sorted(keys.listed), "removed": sorted(keys.removed)}
    try:
        write_whole(_path(repo), [json.dumps(document).encode(), b"\n"], repo.common_dir, 0o644)
    except OSError as error:
        raise CannotCheck(f"the default branch's keys could not be noted in {_path(repo)}: {error.strerror}") from None
