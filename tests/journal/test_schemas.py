"""Our schemas against DWP's published ones, on generated documents and on every small change to them."""

import copy
import json
import random
import re

import jsonschema
import pytest

from delegation_audit.journal.engine import intake
from delegation_audit.journal.records import schemas
from delegation_audit.journal.records.generations import EVENT_TYPES, EVENT_URL, GENERATIONS
from harness import PROJECT, SHARED, findings
from plans import URL, Plan, canonical

UPSTREAM = SHARED / "upstream/schemas"
VERSIONS = {
    "journal-event": {version for generation in GENERATIONS.values() for version in generation.event_versions},
    "plan-contract": set(GENERATIONS),
    "plan-manifest": {generation.manifest_version for generation in GENERATIONS.values()},
}
STRINGS = [
    *("T-a", "AC-a", "INV-a", "PLAN_001_a_b", "PLAN_a", "a", "a_b", "a-b", "A.b", "a" * 64, "sha256:" + "a" * 64),
    *("1.2.3", "local:w1:p2", "a/b", "/a", "a/../b", "a/..b", "..", "", " ", "a\nb", "é", "2026-03-02T09:00:00Z"),
    *(
        "2026-13-02T09:00:00Z",
        "2026-03-02",
        *("x" * length for length in (100, 101, 200, 201, 300, 301, 500, 501, 1001)),
    ),
]
OTHERS = [None, True, False, -1, 0, 1, 10, 11, 1.5, [], ["a"], ["T-a", "T-a"], {}, {"a": "b"}]
FORMATS = jsonschema.FormatChecker([])
FORMATS.checks("date-time")(lambda value: not isinstance(value, str) or value == "2026-03-02T09:00:00Z")


@pytest.mark.parametrize("path", sorted((PROJECT / "schemas").glob("*.json")), ids=lambda path: path.stem)
def test_each_schema_is_a_schema(path):
    jsonschema.Draft202012Validator.check_schema(json.loads(path.read_text()))


@pytest.mark.parametrize("kind", VERSIONS)
def test_each_schema_takes_the_versions_in_the_table_of_generations(kind):
    name = kind.partition("-")[2]
    schema = schemas.load(schemas.ENVELOPE if name == "event" else name)
    assert schema["properties"]["schema"]["enum"] == [URL.format(kind, version) for version in sorted(VERSIONS[kind])]


def test_the_event_schema_has_the_types_in_the_table_of_generations():
    whole = schemas.load("event")
    assert sorted(whole["$defs"]["envelope"]["properties"]["type"]["enum"]) == sorted(EVENT_TYPES)
    assert sorted(part["if"]["properties"]["type"]["const"] for part in whole["allOf"]) == sorted(EVENT_TYPES)


@pytest.mark.parametrize("number", GENERATIONS)
def test_a_generations_events_may_have_just_the_types_in_its_row(number):
    generation = GENERATIONS[number]
    url = EVENT_URL.format(generation.event_versions[0])
    taken = {kind for kind in EVENT_TYPES if url in schemas.load(f"event:{kind}")["properties"]["schema"]["enum"]}
    assert taken == set(generation.event_types)


@pytest.mark.parametrize(
    ("number", "version"), [(number, version) for number, row in GENERATIONS.items() for version in row.event_versions]
)
def test_a_plan_of_each_generation_in_the_table_passes(tmp_path, number, version):
    plan = Plan(tmp_path / "shop", generation=number, approve=False)
    manifest = json.loads((plan.dir / "manifest.json").read_text())
    manifest["schema"] = URL.format("plan-manifest", GENERATIONS[number].manifest_version)
    plan.put("manifest.json", json.dumps(manifest))
    plan.generation = version
    plan.approve()
    if "delegation" in GENERATIONS[version].event_types:
        plan.worked()
    assert findings(plan.root) == []


@pytest.mark.parametrize("kind", intake._FLAT)
def test_the_types_that_the_quick_parser_takes_for_flat_have_no_number_but_the_seq(kind):
    properties = {name: part for name, part in schemas.load(f"event:{kind}")["properties"].items() if name != "seq"}
    assert not re.search(r'"(number|integer)"', json.dumps(properties))


@pytest.mark.parametrize("version", sorted(VERSIONS["journal-event"]))
def test_a_plain_observation_of_each_version_fits_its_schema(plan, version):
    event = plan.observe(schema=EVENT_URL.format(version))
    (run,) = intake.decode(canonical(event).encode(), (event["contract_id"], event["plan"], event["schema"]))
    assert isinstance(run, intake.PlainObservations) and schemas.event_problem(event) is None


def generate(schema, top, chance):
    """A document with the right parts. The conditions between parts are left to chance."""
    if "$ref" in schema:
        return generate(top["$defs"][schema["$ref"].rpartition("/")[2]], top, chance)
    if "const" in schema or "enum" in schema:
        return chance.choice(schema.get("enum") or [schema["const"]])
    if "properties" in schema:
        parts = schema["properties"].items()
        return {
            key: generate(part, top, chance)
            for key, part in parts
            if key in schema.get("required", ()) or chance.random() < 0.7
        }
    if schema["type"] == "array":
        return [generate(schema["items"], top, chance)]
    fits = jsonschema.Draft202012Validator(schema, format_checker=FORMATS).is_valid
    return chance.choice([value for value in STRINGS + OTHERS if fits(value)])


def changes(document, words):
    """Each value replaced by each other, each key removed, and a key added."""

    def places(value, path=()):
        yield path
        items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for key, inner in items:
            yield from places(inner, (*path, key))

    for path in list(places(document))[1:]:
        for value in [*STRINGS, *OTHERS, *words, "remove", "add"]:
            changed = parent = copy.deepcopy(document)
            for key in path[:-1]:
                parent = parent[key]
            if value == "remove":
                del parent[path[-1]]
            elif value == "add" and isinstance(parent, dict):
                parent["parallel_safe" if "gate_intent" in parent else "autonomy"] = (
                    True if "gate_intent" in parent else {}
                )
            else:
                parent[path[-1]] = value
            yield path, value, changed


def is_loose(path, value):
    """Where DWP's writer is known to go beyond its schemas."""
    too_long = path in (("command",), ("title",)) and isinstance(value, str) and len(value) > 200
    return too_long or (path == ("limit_id",) and value is None)


@pytest.mark.slow
@pytest.mark.skipif(not UPSTREAM.is_dir(), reason="DWP's schemas are not beside this checkout")
@pytest.mark.parametrize("name", [f"{kind}-v{version}" for kind in VERSIONS for version in sorted(VERSIONS[kind])])
def test_we_agree_with_dwps_schemas(name):
    import jsonschema_rs

    theirs, chance = json.loads((UPSTREAM / f"{name}.json").read_text()), random.Random(name)
    if name == "plan-contract-v6":
        theirs["properties"]["plan"] = json.loads((UPSTREAM / "plan-contract-v7.json").read_text())["properties"][
            "plan"
        ]
    is_theirs = jsonschema_rs.Draft202012Validator(theirs, validate_formats=True).is_valid
    own = name.split("-")[1]
    whole = jsonschema.Draft202012Validator(schemas.load(own))
    shapes = [theirs]
    if own == "event":
        kinds = [theirs["$defs"][kind] for kind in theirs["properties"]["type"]["enum"]]
        shapes = [
            {"properties": theirs["properties"] | one["properties"], "required": theirs["required"] + one["required"]}
            for one in kinds
        ]
    words = ["launched", "cancelled", "raised", "resolved", "lead", "C1", "enforced", "human", "blocker", "delegation"]

    def is_ours(document):
        if own == "event" and document.get("type") in EVENT_TYPES:
            return schemas.validator(f"event:{document['type']}")(document)
        return schemas.validator(own)(document)

    for shape in shapes:
        made = [generate(shape, theirs, chance) for _ in range(60 if own == "event" else 6)]
        assert (
            [is_ours(one) for one in made] == [is_theirs(one) for one in made] == [whole.is_valid(one) for one in made]
        )
        document = max(filter(is_theirs, made), key=lambda one: str(one).count(":"))
        for path, value, changed in changes(document, words):
            assert is_ours(changed) == is_theirs(changed) or is_loose(path, value), (path, value)
            assert is_ours(changed) == schemas.validator(own)(changed), (path, value)
