"""The people's keys that an agent on this machine could use without a person.

An agent runs as the same user, so what this process can use without asking, it can too.
"""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.pgp_keys import PgpKey
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.journal.records.roles import APPROVER, COMMITTER
from delegation_audit.store.policy import keys
from delegation_audit.store.policy.keys import PublicKey
from delegation_audit.system import gpg
from delegation_audit.system.git.repo import Repo

_APPROVAL_KEY, _COMMIT_KEY = "delegationAudit.approvalKey", "user.signingKey"
_PROTECT_IT = (
    "for a person: give it a passphrase with `ssh-keygen -p`, use a hardware key, or keep it on another machine"
)
_REQUIRE_TOUCH = "for a person: set require_touch = true under [protect], once every person has a hardware key"
_LAND_ANYTHING = "sign a commit that lands anything on a protected ref"


class UsableKey(NamedTuple):
    """A warning about one key, and how to make it safe."""

    text: str
    fix: str | None = None  # None where it may be safe already, and nothing can tell

    def __str__(self) -> str:
        return f"{self.text}; {self.fix}" if self.fix else self.text


def usable_keys(repo: Repo, policy: Policy) -> list[UsableKey]:
    """A warning for each person's key that an agent could use here. Under require_touch there is none."""
    if policy.protect and policy.protect.require_touch:
        return []
    return _ssh_keys(repo, policy) + list(dict.fromkeys(_pgp_keys(policy)))


def _ssh_keys(repo: Repo, policy: Policy) -> list[UsableKey]:
    """The warnings for the approval key, and for people's keys that git's settings, ~/.ssh or ssh-agent has.

    Whether a hardware key waits for a touch is up to the program that asks it to sign.
    """
    listed, usable = keys.of_people(policy), dict[PublicKey, UsableKey]()
    in_agent = keys.in_ssh_agent() if listed or repo.config(_APPROVAL_KEY) else []
    names = {key: f"the key {key.fingerprint}" for key in listed}
    for name, setting in _candidates(repo, search=bool(listed)):
        path = os.path.join(repo.top, os.path.expanduser(setting)).removesuffix(".pub")
        for key in keys.public_keys(keys.public_half(path)):
            if key in listed or name == _APPROVAL_KEY:
                usable.setdefault(key, _without_passphrase(key, name, _power(policy, key, name)))
        if name in (_APPROVAL_KEY, _COMMIT_KEY):
            loaded = keys.find_listed(setting, in_agent, repo.top)
            if loaded and (loaded in listed or name == _APPROVAL_KEY) and names.get(loaded) != _APPROVAL_KEY:
                names[loaded] = name
    for key in in_agent:
        if key in names:
            usable.setdefault(key, _in_agent(key, names[key], _power(policy, key, names[key])))
    revoked = policy.protect.revoked_keys if policy.protect else ()
    return [warning for key, warning in usable.items() if key.encoded not in revoked]


def _without_passphrase(key: PublicKey, name: str, power: str) -> UsableKey:
    if key.is_on_hardware:
        return _untouched(name, power)
    return UsableKey(f"{name} is a key file with no passphrase, so an agent can {power}", _PROTECT_IT)


def _in_agent(key: PublicKey, name: str, power: str) -> UsableKey:
    if key.is_on_hardware:
        return _untouched(name, power)
    return UsableKey(f"{name} is in ssh-agent: unless it was added with -c, an agent can {power}")


def _untouched(name: str, power: str) -> UsableKey:
    text = f"{name} is a hardware key whose signature counts with no touch, so an agent may be able to {power}"
    return UsableKey(text, _REQUIRE_TOUCH)


def _pgp_keys(policy: Policy) -> Iterator[UsableKey]:
    if policy.protect is None:
        return
    for key, kept in kept_here(policy.protect):
        name = f"the OpenPGP key of {key.name}"
        if kept is KeyStorage.IN_THE_CLEAR:
            fix = f"for a person: give it one with `gpg --change-passphrase {key.fingerprint}`"
            yield UsableKey(f"{name} has no passphrase, so an agent can {_LAND_ANYTHING}", fix)
        elif kept is KeyStorage.WITH_PASSPHRASE:
            yield UsableKey(f"{name} is here: while gpg-agent remembers its passphrase, an agent can {_LAND_ANYTHING}")
        else:
            yield UsableKey(f"{name} is on a card: unless that asks each time, an agent can {_LAND_ANYTHING}")


def _candidates(repo: Repo, search: bool) -> Iterator[tuple[str, str]]:
    """Each place where a key may be, after the name by which the user knows it."""
    for name in (_APPROVAL_KEY, _COMMIT_KEY):
        if setting := repo.config(name):
            yield name, setting
    if search:
        folder = os.path.expanduser("~/.ssh")
        files = {*glob.glob("*.pub", root_dir=folder), *glob.glob("id_*", root_dir=folder)}
        for file in sorted({file.removesuffix(".pub") for file in files}):
            yield f"~/.ssh/{file}", f"{folder}/{file}"


def _power(policy: Policy, key: PublicKey, name: str) -> str:
    """What an agent could do with a key, in words."""
    powers = []
    if name == _APPROVAL_KEY or key in keys.of_role(policy, APPROVER):
        powers.append("approve anything")
    if key in keys.of_role(policy, COMMITTER):
        powers.append(_LAND_ANYTHING)
    return ", and ".join(powers)


class KeyStorage(Enum):
    """How gpg-agent keeps a private key, by how its file begins. See GnuPG's agent/keyformat.txt."""

    IN_THE_CLEAR = b"private-key"
    WITH_PASSPHRASE = b"protected-private-key"
    ON_A_CARD = b"shadowed-private-key"


def kept_here(protect: Protect) -> Iterator[tuple[PgpKey, KeyStorage]]:
    """How each signing key and subkey that is not revoked is kept here.

    Without a gpg that works, an agent cannot sign either.
    """
    folder = os.path.expanduser(os.environ.get("GNUPGHOME") or "~/.gnupg") + "/private-keys-v1.d"
    revoked = protect.revoked_fingerprints
    keys = [key for key in protect.pgp_committers if key.fingerprint not in revoked]
    try:
        grips = gpg.signing_grips(keys) if os.path.isdir(folder) else {}
    except CannotCheck:
        return
    for key in keys:
        for fingerprint in sorted((grips.keys() & key.fingerprints) - revoked):
            if kept := _how_kept(f"{folder}/{grips[fingerprint]}.key"):
                yield key, kept


def _how_kept(path: str) -> KeyStorage | None:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            if match := re.search(rb"\((?:\d+:)?((?:protected-|shadowed-)?private-key)", file.read(1 << 16)):
                return KeyStorage(match[1])
    return None
