"""A policy, as plain data. `policy_file` reads one."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.globs import Globs
from delegation_audit.journal.records.roles import (
    APPROVER,
    COMMITTER,
    PEOPLE,
    SEALER,
    WITNESS,
    Keyring,
    Role,
    is_pgp_fingerprint,
)

if TYPE_CHECKING:
    from delegation_audit.journal.records.pgp_keys import PgpKey

POLICY_FILE = ".delegation-audit.toml"
NOBODY = "# nobody"  # a signer line that keeps seals required, where an empty list would turn them off
SERVER_POLICY_FILE = "delegation-audit.toml"
SERVER_LOG = "delegation-audit.log"
SANDBOX, NO_ISOLATION = "sandbox", "none"


class Addon(NamedTuple):
    """What a DWP addon that runs delegates can do."""

    transport: str
    provides: tuple[str, ...] = ()
    max_goal_bytes: int = 0
    max_open: int = 0


ADDONS = {
    "agentkit": Addon("headless", ("subagents", "cancel_children", "model_routing")),
    "herdr": Addon("interactive", ("subagents", "cancel_children"), max_open=4),
}


class Waiver(NamedTuple):
    """A person's exception for one finding."""

    reason: str
    by: str | None = None
    at: str | None = None
    until: str | None = None  # the last day, in UTC

    def has_expired(self, today: str) -> bool:
        return self.until is not None and self.until < today


class ReviewRule(NamedTuple):
    """One entry of `protect.reviews`: how many of which people have to sign a change to some paths."""

    paths: tuple[str, ...]
    by: tuple[str, ...] = ()  # with none, every approver and committer
    people: int = 1  # the policy's `count`


class Protect(NamedTuple):
    """The policy's `[protect]` table."""

    refs: tuple[str, ...]
    committers: tuple[str, ...] = ()
    open_paths: tuple[str, ...] = ()
    approval_days: int = 30
    verify_from: str | None = None  # the commit at which `verify` starts
    pgp_committers: "tuple[PgpKey, ...]" = ()
    revoked_keys: tuple[str, ...] = ()  # as `read_revoked` gives them, and sorted
    require_touch: bool = False
    open_tags: tuple[str, ...] = ()  # patterns of the tags that anyone may set, move and delete, without refs/tags/
    reviews: tuple[ReviewRule, ...] = ()

    @property
    def lists_committers(self) -> bool:
        return bool(self.committers or self.pgp_committers)

    @property
    def revoked_fingerprints(self) -> frozenset[str]:
        """The OpenPGP keys and subkeys that are revoked: by `revoked_keys`, or in any listed copy of the key."""
        named = frozenset(filter(is_pgp_fingerprint, self.revoked_keys))
        return named.union(*(key.revoked for key in self.pgp_committers))

    def keyring(self, role: Role, lines: tuple[str, ...]) -> Keyring:
        """Some signer lines of a role, with the revocations and the touch that this table asks for."""
        revoked = tuple(key for key in self.revoked_keys if not is_pgp_fingerprint(key))
        return Keyring(lines, revoked, self.require_touch and role in PEOPLE)

    def covers(self, ref: str) -> bool:
        """Whether a ref is protected. As in a refspec, `*` spans slashes. Our own refs have rules of their own."""
        return not ref.startswith("refs/delegation-audit/") and any(fnmatchcase(ref, pattern) for pattern in self.refs)


class WitnessSettings(NamedTuple):
    """What `[witness]` says about how checks are run. A statement counts only under the settings that it names."""

    setup: str | None = None
    isolation: str = SANDBOX
    network: bool = False  # for checks; set-up always has it
    read_paths: tuple[str, ...] = ()
    test_paths: tuple[str, ...] | None = None  # None: the usual names in the common languages
    checks: tuple[str, ...] = ()  # the project's own, which every change that rests on a task has to pass


class Policy(NamedTuple):
    """What a policy file says. A role's signer lines are as listed: verify under `keyring`, which adds the rest."""

    plans: tuple[str, ...] = layout.PLANS
    enforce: bool = True
    require_plans: bool = False
    require_published: bool = False
    shared_paths: tuple[str, ...] = ()
    rules: Mapping[str, str] = {}
    addons: Mapping[str, Addon] = ADDONS
    signers: tuple[str, ...] = ()
    waivers: Mapping[str, Waiver] = {}  # by fingerprint
    expired: Mapping[str, Waiver] = {}
    # None where there is no such table. An empty list asks for a signature that nobody can give.
    approvers: tuple[str, ...] | None = None
    witnesses: tuple[str, ...] | None = None
    protect: Protect | None = None
    witness: WitnessSettings = WitnessSettings()
    unusable_signers: tuple[str, ...] = ()  # a sentence for each line that can never verify a signature

    @property
    def globs(self) -> Globs:
        return _globs(self.plans)

    def protects(self, ref: str | None) -> bool:
        return ref is not None and self.protect is not None and self.protect.covers(ref)

    @property
    def approval_days(self) -> int:
        return (self.protect or Protect(())).approval_days

    @property
    def reviews(self) -> tuple[ReviewRule, ...]:
        return self.protect.reviews if self.protect else ()

    @property
    def pgp_committers(self) -> "tuple[PgpKey, ...]":
        return self.protect.pgp_committers if self.protect else ()

    def on_day(self, today: str) -> "Policy":
        """The same policy, with the waivers that have run out by that day set apart."""
        every = {**self.expired, **self.waivers}
        expired = {mark: waiver for mark, waiver in every.items() if waiver.has_expired(today)}
        current = {mark: waiver for mark, waiver in every.items() if mark not in expired}
        return self._replace(waivers=current, expired=expired)

    def lines_of(self, role: Role) -> tuple[str, ...]:
        committers = self.protect.committers if self.protect else None
        lines = {SEALER: self.signers, APPROVER: self.approvers, WITNESS: self.witnesses, COMMITTER: committers}
        return lines[role] or ()

    def with_lines(self, role: Role, lines: tuple[str, ...]) -> "Policy":
        """The same policy, with other signers in a role.

        Seals that were required stay so with none, by a line that lists nobody.
        """
        if role == SEALER and self.signers and not lines:
            lines = (NOBODY,)
        if role == SEALER:
            return self._replace(signers=lines)
        if role == APPROVER:
            return self._replace(approvers=lines)
        if role == WITNESS:
            return self._replace(witnesses=lines)
        return self._replace(protect=self.protect._replace(committers=lines)) if self.protect else self

    def keyring(self, role: Role) -> Keyring:
        """Whose signatures count in a role."""
        return (self.protect or Protect(())).keyring(role, self.lines_of(role))


_globs = cache(Globs)


def witness_settings(given: Json) -> WitnessSettings:
    """Reads the policy's `[witness]` table, or a statement's copy of it."""
    test_paths = given.get("test_paths")
    return WitnessSettings(
        setup=given.get("setup") or None,
        isolation=given.get("isolation", SANDBOX),
        network=given.get("network", False),
        read_paths=tuple(given.get("read_paths", ())),
        test_paths=None if test_paths is None else tuple(test_paths),
        checks=tuple(given.get("checks", ())),
    )


def addon_enabled(config: object, name: str) -> bool | None:
    """What a DWP config.json says of an addon, or None if it does not name it."""
    addons = config.get("addons") if isinstance(config, dict) else None
    if not isinstance(addons, dict) or name not in addons:
        return None
    return isinstance(addons[name], dict) and addons[name].get("enabled") is True
