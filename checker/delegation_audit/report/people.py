"""The policy's people, as text and as JSON."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from delegation_audit.actions.people.roster import Listing
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust.reviews import in_words, unreachable


def as_text(listings: Sequence[Listing]) -> Iterator[str]:
    for name, own in groupby(listings, key=lambda listing: listing.name):
        yield name
        for listing in own:
            yield f"  {listing.role:<9}  {key_of(listing)}"


def key_of(listing: Listing) -> str:
    if listing.problem:
        return f"{listing.fingerprint} counts for nothing: it {listing.problem}".lstrip()
    return " ".join(filter(None, [listing.kind, listing.fingerprint, listing.options]))


def as_json(listings: Sequence[Listing]) -> Json:
    people: dict[str, Json] = {}
    for listing in listings:
        person = people.setdefault(listing.name, {"name": listing.name, "roles": [], "keys": []})
        if not listing.problem and listing.role not in person["roles"]:
            person["roles"].append(listing.role)
        person["keys"].append(
            {
                "role": listing.role,
                "type": listing.kind or None,
                "fingerprint": listing.fingerprint or None,
                "options": listing.options or None,
                "problem": listing.problem,
            }
        )
    return {"version": 1, "people": list(people.values())}


def reviews_as_text(policy: Policy) -> Iterator[str]:
    for rule in policy.reviews:
        problem = ", which CANNOT BE MET: too few such people are listed" if rule in unreachable(policy) else ""
        yield f"review of {', '.join(rule.paths)}: {in_words(rule)}{problem}"


def reviews_as_json(policy: Policy) -> list[Json]:
    return [
        {
            "paths": rule.paths,
            "by": rule.by or None,
            "count": rule.people,
            "can_be_met": rule not in unreachable(policy),
        }
        for rule in policy.reviews
    ]
