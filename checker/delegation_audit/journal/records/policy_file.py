"""Reading a policy file: its TOML, its schema, and the mistakes that the schema cannot see."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from typing import Any

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import pattern_limits, schemas
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.pgp_keys import PgpKey, read_pgp_keys
from delegation_audit.journal.records.policy import ADDONS, Addon, Policy, Protect, ReviewRule, Waiver, witness_settings
from delegation_audit.journal.records.roles import (
    COMMITTER,
    ROLES,
)
from delegation_audit.journal.records.signers import Signer, may_be_hardware, read_revoked, read_signer
from delegation_audit.journal.records.toml import load_toml

VERSION = 1


def parse_policy(data: bytes, origin: str, rule_names: Collection[str]) -> Policy:
    """Reads a policy, or raises CannotCheck with the cause. `origin` says where it is, for that message."""
    try:
        return _from_document(load_toml(data), rule_names)
    except UnicodeDecodeError:
        raise CannotCheck(f"the policy {origin} is not UTF-8: save it as UTF-8") from None
    except ValueError as error:
        raise CannotCheck(f"the policy {origin} is not valid: {error}") from None


def _check_version(given: object) -> None:
    if str(given) not in (f"{VERSION}", f"{VERSION}.0"):
        raise ValueError(
            f"its version is {clip(repr(given), 60)}, and this release reads only {VERSION}: "
            f"upgrade delegation-audit, or write `version = {VERSION}` if the number is a mistake"
        )


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _fold_case(document: Json) -> None:
    """Lowers severities, transports and fingerprints. What has the wrong shape is left for the schema to name."""
    rules, addons, waivers = (document.get(key) for key in ("rules", "addons", "waivers"))
    if isinstance(rules, dict):
        rules |= {name: _lowered(severity) for name, severity in rules.items()}
    if isinstance(addons, dict):
        _lower_in_each(addons.values(), "transport")
    if isinstance(waivers, list):
        _lower_in_each(waivers, "fingerprint")


def _lower_in_each(tables: Iterable[object], key: str) -> None:
    for table in tables:
        if isinstance(table, dict) and key in table:
            table[key] = _lowered(table[key])


def _addon(name: str, given: Json) -> Addon:
    if name not in ADDONS and "transport" not in given:
        raise ValueError(f"addons.{name}: a new addon needs a transport")
    addon = ADDONS.get(name, Addon(""))._replace(**given)
    # Any other ability is the user's own word, which a request must spell the same way.
    ours = {ability for known in ADDONS.values() for ability in known.provides}
    provides = tuple(ability.lower() if ability.lower() in ours else ability for ability in addon.provides)
    return Addon(addon.transport, provides, int(addon.max_goal_bytes), int(addon.max_open))


def _waiver(reason: str, by: str | None = None, at: str | None = None, until: str | None = None) -> Waiver:
    try:
        return Waiver(reason, by, at, date.fromisoformat(until).isoformat() if until else until)
    except ValueError:
        raise ValueError(f"waivers: until = {clip(until)} is not a date, as in 2030-01-31") from None


def _longest_lasting(waivers: list[tuple[str, Waiver]]) -> dict[str, Waiver]:
    """The waivers by fingerprint. Of two for one finding, one that has run out must not hide the other."""
    return dict(sorted(waivers, key=lambda pair: pair[1].until or "9999"))


def _spell_dates(waivers: object) -> None:
    """Turns the waivers' dates into text. TOML has dates of its own, and the schema knows only text."""
    if not isinstance(waivers, list):
        return
    for waiver in waivers:
        if isinstance(waiver, dict):
            waiver |= {key: value.isoformat() for key, value in waiver.items() if isinstance(value, date)}


def _respell_signers(document: Json) -> list[str]:
    """Puts each signer line as ssh-keygen takes it, and returns what is wrong with those that it cannot use.

    They do not make the policy invalid, since its other lines work. They go last: ssh-keygen may stop at one.
    """
    problems = []
    for role in ROLES:
        entries = role.entries(document)
        usable, unusable = [], []
        if not all(isinstance(entry, str) for entry in entries):
            continue  # the schema names that
        for number, entry in enumerate(map(str, entries), 1):
            signer = read_signer(entry, role.namespace)
            if not signer.problem:
                usable.append(signer.line)
                continue
            problems.append(f"line {number} of {role.setting}, {clip(signer.line, 40)!r}, {signer.problem}")
            if len(signer.line.split(maxsplit=1)) < 2 or "\n" in signer.line or "\r" in signer.line:
                raise ValueError(problems[-1])
            unusable.append(signer.line)
        entries[:] = usable + unusable
    return problems


def _from_document(document: Json, rule_names: Collection[str]) -> Policy:
    _check_version(document.pop("version", VERSION))  # first, since a later version may have keys that we do not know
    _fold_case(document)
    _spell_dates(document.get("waivers"))
    unusable_signers = _respell_signers(document)
    if problem := schemas.problem("policy", document):
        raise ValueError(problem)
    if unknown := sorted(set(document.get("rules", ())) - set(rule_names)):
        raise ValueError(f"there is no rule {unknown[0]!r}; `delegation-audit explain` lists the rules")
    for pattern in document.get("plans", ()):
        if pattern.startswith("/") or ".." in pattern.split("/") or pattern.rstrip("/").endswith("**"):
            raise ValueError(f"plans: {pattern!r} must name plan folders inside the repository, as in `.dwp/plans/*`")
    protect, witness = document.get("protect", {}), document.get("witness", {})
    pattern_limits.check_lists(
        [
            *(document.get(key, ()) for key in ("plans", "shared_paths")),
            *(protect.get(key, ()) for key in ("refs", "open_paths", "open_tags")),
            witness.get("test_paths", ()),
            *(review["paths"] for review in protect.get("reviews", ())),
        ]
    )
    waivers = [(given.pop("fingerprint"), _waiver(**given)) for given in document.get("waivers", ())]
    pgp_committers, unusable_blocks = _pgp_keys(protect.get("pgp_committers", ()))
    policy = Policy(
        plans=tuple(document.get("plans", Policy().plans)),
        enforce=document.get("enforce", True),
        require_plans=document.get("require_plans", False),
        require_published=document.get("require_published", False),
        shared_paths=tuple(document.get("shared_paths", ())),
        rules=document.get("rules", {}),
        addons=ADDONS | {name: _addon(name, given) for name, given in document.get("addons", {}).items()},
        signers=tuple(document.get("seals", {}).get("allowed_signers", ())),
        waivers=_longest_lasting(waivers),
        approvers=_signers_in(document, "approvals"),
        witnesses=_signers_in(document, "witness"),
        protect=_protect(protect, pgp_committers) if protect else None,
        witness=witness_settings(witness),
        unusable_signers=(*unusable_signers, *unusable_blocks),
    )
    _check_roles(policy)
    return policy


def _pgp_keys(entries: Iterable[str]) -> tuple[tuple[PgpKey, ...], list[str]]:
    """The keys, and what is wrong with each entry that cannot be read."""
    keys, problems = [], []
    for number, entry in enumerate(entries, 1):
        try:
            keys += read_pgp_keys(entry)
        except ValueError as error:
            problems.append(f"entry {number} of protect.pgp_committers {error}")
    return tuple(keys), problems


def _revoked_keys(entries: Iterable[str]) -> tuple[str, ...]:
    """The entries of `revoked_keys`, sorted. One that cannot be read is an error, or its key would still count."""
    keys = set()
    for number, entry in enumerate(entries, 1):
        try:
            keys.add(read_revoked(entry))
        except ValueError as error:
            raise ValueError(f"line {number} of protect.revoked_keys {error}") from None
    return tuple(sorted(keys))


def _signers_in(document: Json, table: str) -> tuple[str, ...] | None:
    return tuple(document[table].get("allowed_signers", ())) if table in document else None


def _protect(given: Json, pgp_committers: tuple[PgpKey, ...]) -> Protect:
    if short := [ref for ref in given["refs"] if not ref.startswith("refs/") or ref.endswith("/")]:
        raise ValueError(
            f"protect.refs: {clip(short[0])!r} must be a whole name, as in refs/heads/main or refs/heads/v*"
        )
    return Protect(
        refs=tuple(given["refs"]),
        committers=tuple(given.get("committers", ())),
        open_paths=tuple(given.get("open_paths", ())),
        approval_days=int(given.get("approval_days", 30)),
        verify_from=_lowered(given.get("verify_from")),
        pgp_committers=pgp_committers,
        revoked_keys=_revoked_keys(given.get("revoked_keys", ())),
        require_touch=given.get("require_touch", False),
        open_tags=tuple(pattern.removeprefix("refs/tags/") for pattern in given.get("open_tags", ())),
        reviews=tuple(
            ReviewRule(tuple(one["paths"]), tuple(one.get("by", ())), int(one.get("count", 1)))
            for one in given.get("reviews", ())
        ),
    )


def _check_roles(policy: Policy) -> None:
    """Refuses a seal key or a witness's key that has another role too: agents hold the one, and come near the other."""
    if policy.protect and policy.approvers is None:
        raise ValueError("[protect] needs [approvals]")
    lists = {
        "[seals]": policy.signers,
        "[witness]": policy.witnesses,
        "[approvals]": policy.approvers,
        "protect.committers": policy.protect.committers if policy.protect else None,
    }
    keys = {
        name: set(re.findall(r"\sAAAA[A-Za-z0-9+/]+", "\n".join(lines or ()).replace("\t", " ")))
        for name, lines in lists.items()
    }
    for own in ("[seals]", "[witness]"):
        if other := next((name for name in keys if name != own and keys[name] & keys[own]), None):
            raise ValueError(f"a key under {own} is also under {other}: each of those roles needs a key of its own")


def could_count(protect: Protect, person: Signer) -> bool:
    """Whether a person's line is usable, is not revoked, and can give a touch if that is asked for."""
    if person.problem or person.key is None or person.key in protect.revoked_keys:
        return False
    return not protect.require_touch or may_be_hardware(person)


def has_committer(policy: Policy) -> bool:
    """Whether some key is listed whose signature on a commit could count."""
    protect = policy.protect
    if protect is None:
        return False
    if any(could_count(protect, read_signer(line, COMMITTER.namespace)) for line in protect.committers):
        return True
    unrevoked = {key.fingerprint for key in protect.pgp_committers} - protect.revoked_fingerprints
    return bool(unrevoked) and not protect.require_touch
