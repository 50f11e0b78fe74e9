"""The generations of DWP that we can audit, and how they differ.

A document's version is the N of its `schema` URL, which ends in /vN.json. A plan's generation is its contract's
version. Which fields a version has is for the JSON Schemas to say, and a test holds them and this table to each other.
"""

from typing import NamedTuple

EVENT_URL = "https://deepworkplan.com/schema/journal-event/v{}.json"


class Generation(NamedTuple):
    """What the plans of one generation are made of, and what DWP's writers ask of them."""

    manifest_version: int
    event_versions: tuple[int, ...]  # a plan's events all have one of these. We start a journal with the first
    event_types: tuple[str, ...]
    evaluates_invariants: bool  # every writer asks for an evaluation of each invariant before it completes a task


_V6_EVENTS = (
    *("approval", "task_start", "gate_run", "control_pair", "observation", "resource_sample", "amendment"),
    *("adaptation", "intervention", "selection", "refusal", "view_render", "reconciliation", "journal_repair"),
)
GENERATIONS = {
    6: Generation(
        manifest_version=6,
        event_versions=(6,),
        event_types=_V6_EVENTS,
        evaluates_invariants=False,
    ),
    7: Generation(
        manifest_version=7,
        event_versions=(7,),
        event_types=(*_V6_EVENTS, "delegation"),
        evaluates_invariants=False,
    ),
    8: Generation(
        manifest_version=7,
        event_versions=(8, 7),  # an early v8 plan has v7 events throughout
        event_types=(*_V6_EVENTS, "delegation", "blocker"),
        evaluates_invariants=True,
    ),
}
OLDEST, NEWEST = min(GENERATIONS), max(GENERATIONS)
EVENT_TYPES = tuple(dict.fromkeys(kind for generation in GENERATIONS.values() for kind in generation.event_types))


def version_of(document: object) -> int:
    """The N of a document's `schema` URL, or 0 if it has no URL that ends in /vN.json."""
    url = document.get("schema") if isinstance(document, dict) else None
    if not isinstance(url, str) or not url.endswith(".json"):
        return 0
    number = url.removesuffix(".json").rpartition("/v")[2]
    return int(number) if number.isascii() and number.isdigit() and len(number) < 6 else 0
