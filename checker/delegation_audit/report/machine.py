"""Findings for programs: JSON, SARIF, GitHub's annotations and GitLab's code quality report."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from delegation_audit.journal.model.finding import ERROR, Finding, Rule
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.rules.catalog import GROUPS, RULES
from delegation_audit.report.text import describe, inert, location, message_lines, summary
from delegation_audit.store.plans.outcome import Outcome

_FIELDS = ("rule", "severity", "plan", "path", "line", "seq", "commit", "message", "hint", "fingerprint")


def dumps(value: object, indent: int | None = 2, sort_keys: bool = False) -> str:
    """JSON that is safe to print in CI, where a runner takes `##[` anywhere in a line for a command."""
    return json.dumps(value, indent=indent, sort_keys=sort_keys).replace("##[", "##\\u005b")


def plain(value: Any) -> Any:
    """A value with each named tuple in it made a dict, so that JSON has an object for it."""
    if hasattr(value, "_asdict"):
        return {name: plain(field) for name, field in value._asdict().items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def finding_json(finding: Finding) -> Json:
    return {name: getattr(finding, name) for name in _FIELDS}


def as_json(outcome: Outcome, ok: bool) -> str:
    findings = [finding_json(finding) for finding in outcome.findings]
    report = {"version": 1, "ok": ok, "checked": outcome.checked, "findings": findings}
    if outcome.exceptions:
        report["exceptions"] = [exception._asdict() for exception in outcome.exceptions]
    return dumps(report)


def as_github(outcome: Outcome) -> Iterator[str]:
    def data(text: object) -> str:
        return inert(text).replace("%", "%25")

    for finding in outcome.findings:
        given = {"file": finding.path, "line": finding.line, "title": finding.rule}
        properties = (
            f"{key}={data(text).replace(':', '%3A').replace(',', '%2C')}" for key, text in given.items() if text
        )
        commit = f"%0Acommit: {finding.commit}" if finding.commit else ""
        # GitHub keeps ten annotations of each severity a step. The rest are only in the log, which shows no property.
        message = "%0A".join(line.replace("%", "%25") for line in message_lines(finding))
        what = f"{data(location(finding))}: [{finding.rule}] {message}"
        body = f"{what}%0Ahint: {data(finding.hint)}%0Afingerprint: {finding.fingerprint}{commit}"
        yield f"::{finding.severity} {','.join(properties)}::{body}"
    yield from (inert(describe(exception)) for exception in outcome.exceptions)
    yield summary(outcome)


def _on_one_line(finding: Finding) -> str:
    return f"{' '.join(message_lines(finding)).removesuffix('.')}. Hint: {inert(finding.hint)}"


def as_code_quality(outcome: Outcome) -> str:
    """The findings as GitLab's report for a merge request's widget.

    GitLab merges entries that have the same fingerprint, so each path gets its own.
    """
    entries = [
        {
            "description": _on_one_line(finding),
            "check_name": finding.rule,
            "fingerprint": hashlib.sha256(ascii((finding.fingerprint, finding.path)).encode()).hexdigest()[:32],
            "severity": "blocker" if finding.severity == ERROR else "minor",
            "location": {"path": finding.path or ".delegation-audit.toml", "lines": {"begin": finding.line or 1}},
        }
        for finding in outcome.findings
    ]
    return dumps(entries)


def as_sarif(outcome: Outcome) -> str:
    from importlib.metadata import version  # deferred: it is slow to load, and only SARIF needs it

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
    if rule.repairable:
        steps = f"run `delegation-audit repair PLAN`, then {rule.remedy}"
    else:
        steps = rule.remedy or "ask a person"
    return f"{steps[0].upper()}{steps[1:]}."


def _result(finding: Finding) -> Json:
    # In a SARIF message, square brackets make a link.
    text = _on_one_line(finding).replace("[", "\\[").replace("]", "\\]")
    path = quote(finding.path or ".delegation-audit.toml", errors="backslashreplace")
    place = {
        "artifactLocation": {"uri": f"file://{path}" if path.startswith("/") else path},
        "region": {"startLine": finding.line or 1},
    }
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"delegationAudit/v1": finding.fingerprint},
        "properties": {"plan": finding.plan, "seq": finding.seq, "commit": finding.commit},
    }
