"""The rules' own text, for `explain` and for docs/rules.md."""

import re
import textwrap
from collections.abc import Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.rules.catalog import GROUPS, RULES
from delegation_audit.report.machine import remedy

_WAIVE = (
    "To accept one finding, review it and run `delegation-audit waive FINGERPRINT --reason TEXT [--until DATE]`. "
    "Commit the policy by itself; on a server, its administrator runs the same in the bare repository."
)
_ADOPT = "To accept an ignored plan's faults as they are, run `delegation-audit checkpoint --adopt`."


def explain(name: str | None) -> Iterator[str]:
    if name is None:
        yield from (f"{rule.name:26}{rule.severity:9}{GROUPS[rule.name]}" for rule in RULES.values())
        return
    if name not in RULES:
        import difflib

        near = "".join(f"; did you mean {one}?" for one in difflib.get_close_matches(name, RULES, 1))
        raise CannotCheck(f"there is no rule {name}{near or '; `delegation-audit explain` lists the rules'}")
    rule = RULES[name]
    yield f"{rule.name} ({GROUPS[name]}, {rule.severity})"
    parts = {"What it means": rule.means, "Why it matters": rule.why, "Example": rule.example, "Remedy": remedy(rule)}
    parts["Exceptions, for a person and never for an agent"] = " ".join(
        filter(None, [rule.exception, _WAIVE, _ADOPT * rule.repairable])
    )
    for heading, text in parts.items():
        yield f"\n{heading}"
        unbroken = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
        yield textwrap.fill(unbroken, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False).replace(
            "\0", " "
        )


def markdown_table() -> str:
    rows = ["| Group | Rule | Default | Means |", "|---|---|---|---|"]
    for rule in RULES.values():
        means = rule.means.replace("<", "&lt;")
        rows.append(f"| {GROUPS[rule.name]} | `{rule.name}` | {rule.severity} | {means} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    print(markdown_table(), end="")
