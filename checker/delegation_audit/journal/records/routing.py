"""Requests, offers, routing and receipts: the contract between a caller and a runner, whatever the transport."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from delegation_audit.journal.records import schemas
from delegation_audit.journal.records.documents import Json

VERSION = 1


def _checked(schema: str, document: Any) -> Json:
    """A document's fields but for its version. Raises ValueError if it breaks the schema."""
    if problem := schemas.problem(schema, document):
        raise ValueError(f"invalid {schema}: {problem}")
    return {key: value for key, value in document.items() if key != "version"}


@dataclass(frozen=True)
class Request:
    """What a caller wants done. An empty `cwd` lets the runner choose; `constraints` is carried unchanged."""

    goal: str
    cwd: str = ""
    needs: Sequence[str] = ()
    constraints: Any = field(default_factory=dict)

    @classmethod
    def from_json(cls, document: object) -> "Request":
        """Reads a request. Raises ValueError if the document is not one."""
        fields = _checked("request", document)
        return cls(fields["goal"], fields.get("cwd", ""), tuple(fields.get("needs", ())), fields.get("constraints", {}))

    def to_json(self) -> Json:
        return {"version": VERSION, **vars(self), "needs": list(self.needs)}


@dataclass(frozen=True)
class Offer:
    """What a runner can do. A `max_goal_bytes` of 0 or less is no limit."""

    name: str
    provides: Sequence[str] = ()
    max_goal_bytes: int = 0

    def refusal(self, request: Request) -> str | None:
        """Why this offer does not accept the request, or None if it does."""
        if missing := unmet_needs(request, self):
            return "does not provide " + ", ".join(missing)
        size = goal_bytes(request)
        if 0 < self.max_goal_bytes < size:
            return f"takes a goal of at most {self.max_goal_bytes} bytes, and this one has {size}"
        return None

    def to_json(self) -> Json:
        return {**vars(self), "provides": list(self.provides)}


class NoRunner(LookupError):
    """No offer accepts the request. `reasons` has each offer's own, by name."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.reasons = dict(sorted(reasons.items()))
        listed = "; ".join(f"{name} {reason}" for name, reason in self.reasons.items())
        super().__init__(f"no runner accepts the request: {listed or 'there is no offer'}")


def route(request: Request, offers: Iterable[Offer]) -> Offer:
    """The accepting offer with the fewest distinct capabilities, then the first by name. Raises NoRunner."""
    needs, size = set(request.needs), goal_bytes(request)
    ranked = sorted(offers, key=lambda offer: (len(set(offer.provides)), offer.name))
    for offer in ranked:
        if needs <= set(offer.provides) and not 0 < offer.max_goal_bytes < size:
            return offer
    raise NoRunner({offer.name: str(offer.refusal(request)) for offer in ranked})


def unmet_needs(request: Request, offer: Offer) -> list[str]:
    return sorted(set(request.needs) - set(offer.provides))


def goal_bytes(request: Request) -> int:
    return len(request.goal.encode(errors="surrogatepass"))


@dataclass(frozen=True)
class Receipt:
    """What came back from a runner.

    Raises ValueError unless `completed` has only a summary, or `failed` or `refused` a failure.
    """

    status: str
    summary: str | None = None
    failure: str | None = None
    artifacts: Any = field(default_factory=list)

    def __post_init__(self) -> None:
        _checked("receipt", self.to_json())

    @classmethod
    def from_json(cls, document: object) -> "Receipt":
        return cls(**_checked("receipt", document))

    def to_json(self) -> Json:
        return {"version": VERSION, **vars(self)}

    @property
    def journal_state(self) -> str:
        """The state that the journal records for this receipt. It has no `refused`, and records `failed` for that."""
        return "completed" if self.status == "completed" else "failed"
