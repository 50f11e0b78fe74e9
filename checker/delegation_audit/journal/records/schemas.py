"""Our JSON Schemas. jsonschema-rs validates; jsonschema, slow to import, words a failure."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.generations import EVENT_TYPES

ENVELOPE = "event:envelope"  # the schema of what every event has
TYPE_CODES = {name: code for code, name in enumerate(EVENT_TYPES, 1)}  # as `State.types` has them


@cache
def load(name: str) -> Json:
    """A schema by file name, or `event:TYPE` for the closed schema of one type of event."""
    import pkgutil  # a hook may have nothing to validate

    if name.startswith("event:"):
        return _event_schema(name.removeprefix("event:"))
    schema: Json = json.loads(pkgutil.get_data("delegation_audit._schemas", f"{name}.json") or b"")
    return schema


def _event_schema(kind: str) -> Json:
    """The schema of one type of event, with the envelope folded in.

    That is quicker than `unevaluatedProperties`, and names a stray key.
    """
    definitions = load("event")["$defs"]
    envelope, own = definitions["envelope"], definitions[kind]
    return {
        **{key: value for key, value in own.items() if key not in ("$ref", "unevaluatedProperties")},
        "type": "object",
        "properties": envelope["properties"] | own["properties"],
        "required": list(dict.fromkeys(envelope["required"] + own["required"])),
        "additionalProperties": False,
        "$defs": {name: part for name, part in definitions.items() if "$ref" not in part and part is not envelope},
    }


@cache
def validator(name: str) -> Callable[[Any], bool]:
    """A test for one schema. It raises ValueError for a string with a lone surrogate, which Rust cannot hold."""
    import jsonschema_rs  # slow to load, and a hook may have nothing to validate

    return jsonschema_rs.Draft202012Validator(load(name)).is_valid


@cache
def event_validator(kind: str) -> Callable[[Any], bool]:
    return validator(f"event:{kind}")


def problem(name: str, document: object) -> str | None:
    """Why the document breaks the schema, or None if it does not."""
    try:
        if validator(name)(document):
            return None
        fallback = "a value has a stray newline or is not a finite number"
    except ValueError:
        fallback = None
    import jsonschema  # slower still, and needed only for a failure

    error = next(jsonschema.Draft202012Validator(load(name)).iter_errors(document), None)
    if error is None:
        return fallback
    where = ".".join(str(step) for step in error.absolute_path)
    reason = error.message.replace(repr(error.instance), clip(repr(error.instance), 60))
    if error.validator == "not":
        reason = f"{clip(repr(error.instance), 60)} is not allowed here"
    elif error.validator is None:
        reason = f"the value {clip(repr(error.instance), 60)} belongs to a field that is not allowed here"
    return clip(f"{where}: {reason}" if where else reason, 240)


def fits_if_extended(name: str, document: object) -> bool:
    """Whether the document would fit a later version of the schema, with more fields and more values to choose from."""
    try:
        return _extended_validator(name)(document)
    except ValueError:
        return False


@cache
def _extended_validator(name: str) -> Callable[[Any], bool]:
    import jsonschema_rs  # slow to load, and a hook may have nothing to validate

    return jsonschema_rs.Draft202012Validator(_extended(load(name))).is_valid


def _extended(schema: Any) -> Any:
    """A schema widened to allow more fields, and any string where it lists strings to choose from.

    Conditions stay as they are, since a wider condition would make the schema narrower.
    """
    if isinstance(schema, list):
        return list(map(_extended, schema))
    if not isinstance(schema, dict):
        return schema
    wider = {key: part if key in ("if", "not") else _extended(part) for key, part in schema.items()}
    if wider.get("additionalProperties") is False:
        del wider["additionalProperties"]
    if all(isinstance(value, str) for value in wider.get("enum", [None])):
        del wider["enum"]
        wider["type"] = "string"
    return wider


def event_problem(event: object) -> str | None:
    """Why an event breaks the schema of its type, or None if it does not."""
    if not isinstance(event, dict):
        return "the line is not a JSON object"
    if event.get("type") not in EVENT_TYPES:
        return f"type: {clip(repr(event.get('type')), 60)} is not a type of event"
    return problem(f"event:{event['type']}", event)
