"""Records that a newer DWP may have written. They still fail, but `repair` would set honest work aside."""

from delegation_audit.journal.records import documents, schemas
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.generations import EVENT_TYPES, OLDEST, version_of

UPGRADE_FIRST = (
    "a newer DWP may have written this, so leave it as it is and ask a person to upgrade delegation-audit first, "
    "wherever this check ran"
)


def hint_for_document(schema: str, document: object) -> str | None:
    """The hint for a document that breaks its schema, if only by fields and values that we do not know."""
    if schemas.fits_if_extended(schema, document) and not schemas.validator(schema)(document):
        return UPGRADE_FIRST
    return None


def hint_for_event(event: object, line: bytes) -> str | None:
    """The same for an event, which must also be in the writer's bytes. Its type, too, may be unknown."""
    if not isinstance(event, dict) or documents.canonical(event) != line or _is_ruled_out(event):
        return None
    schema = f"event:{event['type']}" if event.get("type") in EVENT_TYPES else schemas.ENVELOPE
    return hint_for_document(schema, event)


def _is_ruled_out(event: Json) -> bool:
    """By DWP's own rules: no writer goes back a generation, and a delegation is never evidence."""
    return version_of(event) < OLDEST or (event.get("type") == "delegation" and "trust" in event)
