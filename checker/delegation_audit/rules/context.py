"""What the rules are given besides the plan's files."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from delegation_audit.records.files import Found, Place
from delegation_audit.records.policy import Policy
from delegation_audit.records.seal import Seal


class Secret(NamedTuple):
    line: int
    kind: str
    mark: str  # a digest that tells this secret from others; never the value


class Context(NamedTuple):
    policy: Policy
    signature_problem: Callable[[Seal, tuple[str, ...]], str | None]
    find_secrets: Callable[[Place, Found], Iterable[Secret]]
    progress: Callable[[str, int, int], None] | None = None  # given a plan, its bytes so far, and its bytes in all
