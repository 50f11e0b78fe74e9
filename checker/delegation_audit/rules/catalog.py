"""Every rule, by group. A rule's text stands beside its code; `explain`, SARIF and the docs read it from here."""

from types import ModuleType

from delegation_audit.rules import (
    briefs,
    chain,
    commits,
    contract,
    digests,
    evidence,
    history,
    launch,
    ownership,
    records,
    routing,
    seals,
    snapshot,
    transitions,
)
from delegation_audit.rules.finding import Rule

_MODULES: dict[str, list[ModuleType]] = {
    "Records": [records],
    "Contract": [chain, contract],
    "Launch": [launch],
    "Transitions": [transitions],
    "Digests": [digests],
    "Evidence": [evidence, snapshot],
    "History": [history],
    "Ownership": [ownership, commits],
    "Briefs": [briefs],
    "Routing": [routing],
    "Seals": [seals],
}

RULES: dict[str, Rule] = {}
GROUPS: dict[str, str] = {}  # by rule; a module that imports a rule comes after the one that defines it
for _group, _modules in _MODULES.items():
    for _rule in (value for module in _modules for value in vars(module).values() if isinstance(value, Rule)):
        RULES.setdefault(_rule.name, _rule)
        GROUPS.setdefault(_rule.name, _group)
