"""The policy file."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.records import limits, schemas
from delegation_audit.records.documents import Json, clip

POLICY_FILE = ".delegation-audit.toml"
SERVER_POLICY_FILE = "delegation-audit.toml"
VERSION = 1


class Addon(NamedTuple):
    transport: str
    provides: tuple[str, ...] = ()
    max_goal_bytes: int = 0
    max_open: int = 0


ADDONS = {
    "agentkit": Addon("headless", ("subagents", "cancel_children", "model_routing")),
    "herdr": Addon("interactive", ("subagents", "cancel_children"), max_open=4),
}


class Policy(NamedTuple):
    plans: tuple[str, ...] = ("**/.dwp/plans/*",)
    enforce: bool = True
    require_plans: bool = False
    require_published: bool = False
    shared_paths: tuple[str, ...] = ()
    rules: Mapping[str, str] = {}
    addons: Mapping[str, Addon] = ADDONS
    signers: tuple[str, ...] = ()
    waivers: Mapping[str, str] = {}  # the reason, by fingerprint


def parse_policy(data: bytes, origin: str, rule_names: Collection[str]) -> Policy:
    import tomllib

    try:
        limits.check_size(len(data), limits.DOCUMENT)
        document = tomllib.loads(data.decode("utf-8-sig"))
        limits.check_nesting(document)
        return _from_document(document, rule_names)
    except UnicodeDecodeError:
        raise CannotCheck(f"the policy {origin} is not UTF-8: save it as UTF-8") from None
    except RecursionError:
        raise CannotCheck(f"the policy {origin} {limits.too_deep()}") from None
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
    """Of severities, transports and fingerprints. What has the wrong shape is left for the schema to name."""
    rules, addons, waivers = (document.get(key) for key in ("rules", "addons", "waivers"))
    if isinstance(rules, dict):
        rules |= {name: _lowered(severity) for name, severity in rules.items()}
    for key, tables in (
        ("transport", addons.values() if isinstance(addons, dict) else ()),
        ("fingerprint", waivers if isinstance(waivers, list) else ()),
    ):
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


def _signer(line: str) -> str:
    """A line pasted from a `.pub` file has no principal, and ssh-keygen would pass over it in silence."""
    return f"signer {line}" if re.match(r"\s*(ssh|ecdsa|sk)-\S+\s+AAAA", line) else line


def _from_document(document: Json, rule_names: Collection[str]) -> Policy:
    _check_version(document.pop("version", VERSION))  # first, since a later version may have keys that we do not know
    _fold_case(document)
    if problem := schemas.problem("policy", document):
        raise ValueError(problem)
    if unknown := sorted(set(document.get("rules", ())) - set(rule_names)):
        raise ValueError(f"there is no rule {unknown[0]!r}; `delegation-audit explain` lists the rules")
    for pattern in document.get("plans", ()):
        if pattern.startswith("/") or ".." in pattern.split("/") or pattern.rstrip("/").endswith("**"):
            raise ValueError(f"plans: {pattern!r} must name plan folders inside the repository, as in `.dwp/plans/*`")
    return Policy(
        plans=tuple(document.get("plans", Policy().plans)),
        enforce=document.get("enforce", True),
        require_plans=document.get("require_plans", False),
        require_published=document.get("require_published", False),
        shared_paths=tuple(document.get("shared_paths", ())),
        rules=document.get("rules", {}),
        addons=ADDONS | {name: _addon(name, given) for name, given in document.get("addons", {}).items()},
        signers=tuple(map(_signer, document.get("seals", {}).get("allowed_signers", ()))),
        waivers={waiver["fingerprint"]: waiver["reason"] for waiver in document.get("waivers", ())},
    )


def addon_enabled(config: object, name: str) -> bool | None:
    """What a DWP config.json says of an addon, or None if it does not name it."""
    addons = config.get("addons") if isinstance(config, dict) else None
    if not isinstance(addons, dict) or name not in addons:
        return None
    return isinstance(addons[name], dict) and addons[name].get("enabled") is True
