"""The policy file."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.records import limits, schemas
from delegation_audit.records.documents import Json

POLICY_FILE = ".delegation-audit.toml"
SERVER_POLICY_FILE = "delegation-audit.toml"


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


def _from_document(document: Json, rule_names: Collection[str]) -> Policy:
    if problem := schemas.problem("policy", document):
        raise ValueError(problem)
    if unknown := sorted(set(document.get("rules", ())) - set(rule_names)):
        raise ValueError(f"there is no rule {unknown[0]!r}; `delegation-audit explain` lists the rules")
    for pattern in document.get("plans", ()):
        if pattern.startswith("/") or ".." in pattern.split("/") or pattern.rstrip("/").endswith("**"):
            raise ValueError(f"plans: {pattern!r} must name plan folders inside the repository, as in `.dwp/plans/*`")
    addons = dict(ADDONS)
    for name, given in document.get("addons", {}).items():
        if name not in addons and "transport" not in given:
            raise ValueError(f"addons.{name}: a new addon needs a transport")
        known = addons.get(name, Addon(""))
        addons[name] = known._replace(**given | {"provides": tuple(given.get("provides", known.provides))})
    return Policy(
        plans=tuple(document.get("plans", Policy().plans)),
        enforce=document.get("enforce", True),
        require_plans=document.get("require_plans", False),
        require_published=document.get("require_published", False),
        shared_paths=tuple(document.get("shared_paths", ())),
        rules=document.get("rules", {}),
        addons=addons,
        signers=tuple(document.get("seals", {}).get("allowed_signers", ())),
        waivers={waiver["fingerprint"]: waiver["reason"] for waiver in document.get("waivers", ())},
    )


def addon_enabled(config: object, name: str) -> bool | None:
    """What a DWP config.json says of an addon, or None if it does not name it."""
    addons = config.get("addons") if isinstance(config, dict) else None
    if not isinstance(addons, dict) or name not in addons:
        return None
    return isinstance(addons[name], dict) and addons[name].get("enabled") is True
