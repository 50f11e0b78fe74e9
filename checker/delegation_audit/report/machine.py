"""Findings for programs: JSON, SARIF and GitHub's annotations."""

import hashlib
import json
from collections.abc import Iterator
from urllib.parse import quote

from delegation_audit.journal.model.finding import ERROR, Finding, Rule
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.rules.catalog import GROUPS, RULES
from delegation_audit.report import exceptions
from delegation_audit.report.text import inert, location, summary
from delegation_audit.store.plans.outcome import Outcome

_FIELDS = ("rule", "severity", "plan", "path", "line", "seq", "commit", "message", "hint", "fingerprint")


def dumps(value: object, indent: int | None = 2, sort_keys: bool = False) -> str:
    """JSON that is safe to print in CI, where a runner takes `##[` anywhere in a line for a command."""
    return json.dumps(value, indent=indent, sort_keys=sort_keys).replace("##[", "##\\u005b")


def as_json(outcome: Outcome, ok: bool) -> str:
    findings = [{name: getattr(found, name) for name in _FIELDS} for found in outcome.findings]
    excepted = {"exceptions": [one._asdict() for one in outcome.exceptions]} if outcome.exceptions else {}
    return dumps({"version": 1, "ok": ok, "checked": outcome.checked, "findings": findings} | excepted)


def as_github(outcome: Outcome) -> Iterator[str]:
    def data(text: object) -> str:
        return inert(text).replace("%", "%25")

    for found in outcome.findings:
        given = {"file": found.path, "line": found.line, "title": found.rule}
        properties = (
            f"{key}={data(text).replace(':', '%3A').replace(',', '%2C')}" for key, text in given.items() if text
        )
        commit = f"%0Acommit: {found.commit}" if found.commit else ""
        # GitHub keeps ten annotations of each severity a step. The rest are only in the log, which shows no property.
        what = f"{data(location(found))}: [{found.rule}] {data(found.message)}"
        body = f"{what}%0Ahint: {data(found.hint)}%0Afingerprint: {found.fingerprint}{commit}"
        yield f"::{found.severity} {','.join(properties)}::{body}"
    yield from (inert(exceptions.describe(one)) for one in outcome.exceptions)
    yield summary(outcome)


def as_code_quality(outcome: Outcome) -> str:
    """GitLab's report for a merge request's widget. It takes two entries with one fingerprint for one."""
    entries = [
        {
            "description": f"{inert(found.message)}. Hint: {inert(found.hint)}",
            "check_name": found.rule,
            "fingerprint": hashlib.sha256(ascii((found.fingerprint, found.path)).encode()).hexdigest()[:32],
            "severity": "blocker" if found.severity == ERROR else "minor",
            "location": {"path": found.path or ".delegation-audit.toml", "lines": {"begin": found.line or 1}},
        }
        for found in outcome.findings
    ]
    return dumps(entries)


def as_sarif(outcome: Outcome) -> str:
    from importlib.metadata import version

    driver = {
        "name": "delegation-audit",
        "version": version("delegation-audit"),
        "rules": list(map(_rule, RULES.values())),
    }
    run = {
        "tool": {"driver": driver},
        "results": list(map(_result, outcome.findings)),
        "properties": {"checked": outcome.checked},
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dumps({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> Json:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.means},
        "fullDescription": {"text": f"{rule.means} {rule.why}"},
        "help": {"text": f"Example: {rule.example}\nRemedy: {remedy(rule)}"},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": [GROUPS[rule.name]]},
    }


def remedy(rule: Rule) -> str:
    steps = (
        f"run `delegation-audit repair PLAN`, then {rule.remedy}" if rule.repairable else rule.remedy or "ask a person"
    )
    return f"{steps[0].upper()}{steps[1:]}."


def _result(found: Finding) -> Json:
    # In a SARIF message, square brackets make a link.
    text = f"{inert(found.message)}. Hint: {inert(found.hint)}".replace("[", "\\[").replace("]", "\\]")
    path = quote(found.path or ".delegation-audit.toml", errors="backslashreplace")
    place = {
        "artifactLocation": {"uri": "file://" * path.startswith("/") + path},
        "region": {"startLine": found.line or 1},
    }
    return {
        "ruleId": found.rule,
        "ruleIndex": list(RULES).index(found.rule),
        "level": found.severity,
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"delegationAudit/v1": found.fingerprint},
        "properties": {"plan": found.plan, "seq": found.seq, "commit": found.commit},
    }
