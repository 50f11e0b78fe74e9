"""The command explain."""

from typing import Annotated

import typer

from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.report import explain as rules


def _rule_names(incomplete: str) -> list[str]:
    return [name for name in RULES if name.startswith(incomplete)]


def explain(rule: Annotated[str | None, typer.Argument(metavar="[RULE]", autocompletion=_rule_names)] = None) -> None:
    """Say what a rule means, why it matters, and what to do. With no rule, list them all.

    \b
    Example:
      delegation-audit explain already-terminal
    """
    print(*rules.explain(rule), sep="\n")
