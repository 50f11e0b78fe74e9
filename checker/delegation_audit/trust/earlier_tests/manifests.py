"""Putting back the scripts and test settings of a manifest, while its dependencies stay as the change has them."""

import configparser
import json
import re
from collections.abc import Collection, Iterator, Mapping, MutableMapping
from fnmatch import fnmatchcase
from typing import Any

from delegation_audit.journal.records import documents
from delegation_audit.journal.records.toml import load_toml

_INI_SECTIONS = ("pytest", "tool:pytest", "tox", "tox:tox", "testenv*", "base*", "coverage:*", "aliases")
# By file name, the dotted keys that say how tests are run. An INI file has patterns of sections instead.
PARTS = {
    "package.json": ("scripts", "config", "jest", "mocha", "ava", "vitest", "jasmine", "tap", "nyc", "c8", "wireit"),
    "composer.json": ("scripts",),
    "deno.json": ("tasks", "test"),
    "pyproject.toml": (
        *("tool.pytest", "tool.coverage", "tool.tox", "tool.poe", "tool.taskipy", "tool.pdm.scripts"),
        *("tool.hatch.envs", "tool.rye.scripts", "project.entry-points.pytest11", "tool.poetry.plugins.pytest11"),
    ),
    "tox.toml": ("env_list", "env_run_base", "env", "ignore_errors"),
    "Cargo.toml": ("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness", "workspace.default-members"),
    "setup.cfg": _INI_SECTIONS,
    "tox.ini": _INI_SECTIONS,
    "pom.xml": (),
}
_DEPENDENCIES = ("deps", "extras", "dependency_groups", "dependencies", "extra-dependencies", "features", "requires")
_NPMS_OWN_SCRIPTS = ("install", "prepare", "dependencies", "publish", "pack")
# Maven's properties that turn tests off or choose among them, and its plugins that run them.
_POM_PROPERTY = re.compile(
    rb"<(skipTests|skipITs|test|groups|excludedGroups|(?:maven\.test|surefire|failsafe)\.[\w.]+)>[^<]*</\1>"
)
_POM_PLUGIN = re.compile(rb"<plugin>(?:(?!</?plugin>).)*+</plugin>", re.DOTALL)
_POM_VERSION = re.compile(rb"<version>[^<]*</version>")


def parse(name: str, data: bytes) -> Any:
    """A structured file as plain data, by the ending of its name. None if it cannot be read."""
    import yaml  # deferred: few projects have a file that needs it

    try:
        if name.endswith(".json"):
            return documents.loose(data)
        if name.endswith(".toml"):
            return load_toml(data)
        if name.endswith((".yml", ".yaml")):
            return _without_aliases(yaml.load(data, yaml.BaseLoader), set())
        parser = configparser.ConfigParser(interpolation=None, default_section="", strict=False)
        parser.optionxform = str  # type: ignore[assignment,method-assign]
        parser.read_string(data.decode("utf-8-sig"))
        return {section: dict(parser[section]) for section in parser.sections()}
    except (ValueError, RecursionError, configparser.Error, yaml.YAMLError):
        return None


def _without_aliases(value: Any, seen: set[int]) -> Any:
    """YAML data in which each list and table stands once. Aliases can make a small file stand for endless data."""
    if not isinstance(value, list | dict):
        return value
    if id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, list):
        return [_without_aliases(inner, seen) for inner in value]
    return {key: _without_aliases(inner, seen) for key, inner in value.items()}


def value_at(document: Any, key: str) -> Any:
    """What a document has under a dotted key, or None."""
    for part in key.split("."):
        document = document.get(part) if isinstance(document, Mapping) else None
    return document


def put_back(name: str, earlier: bytes | None, new: bytes, new_tasks: Collection[str]) -> bytes | None:
    """The new manifest with the earlier one's scripts and test settings.

    None if the whole file has to go back: either cannot be read, or a pom.xml's test settings differ. `earlier` is None
    if the change adds the file. `new_tasks` are the scripts that the check needs the change to add.
    """
    if name == "pom.xml":
        return new if list(_test_parts_of_pom(earlier or b"")) == list(_test_parts_of_pom(new)) else None
    old, document = {} if earlier is None else parse(name, earlier), parse(name, new)
    if not isinstance(old, dict) or not isinstance(document, dict):
        return None
    if name.endswith((".cfg", ".ini")):
        sections = [section for section in old | document if section not in new_tasks]
        keys = [[section] for section in sections if any(fnmatchcase(section, own) for own in PARTS[name])]
    else:
        keys = [key.split(".") for key in PARTS[name]]
    kept = {*new_tasks, *(() if name.endswith(".json") else _DEPENDENCIES)}  # in JSON, those would be scripts' names
    if name == "package.json":
        kept |= _new_plain_scripts(old, document)
    for key in keys:
        _replace(document, old, key, kept)
    return new if document == parse(name, new) else _written(name, document, new)


def _new_plain_scripts(old: Any, document: Any) -> set[str]:
    """The scripts that a package.json gains and that run only when they are called by name."""
    before, now = (own if isinstance(own := value_at(one, "scripts"), dict) else {} for one in (old, document))
    hooks = {hook + name for hook in ("pre", "post") for name in (*now, *before, *_NPMS_OWN_SCRIPTS)}
    return now.keys() - before.keys() - hooks - set(_NPMS_OWN_SCRIPTS)


def _replace(document: MutableMapping[str, Any], old: Any, key: list[str], kept: Collection[str]) -> None:
    """Gives a key of the document the value that the old one has for it."""
    first, *rest = key
    earlier, now = old.get(first) if isinstance(old, Mapping) else None, document.get(first)
    if rest:
        inner = now if isinstance(now, dict) else {}
        _replace(inner, earlier, rest, kept)
        if inner:
            document[first] = inner
    elif (value := _earlier_value(earlier, now, kept)) is not None:
        document[first] = value
    else:
        document.pop(first, None)


def _earlier_value(earlier: Any, now: Any, kept: Collection[str]) -> Any:
    """The earlier value of a part, but with the present value of each key that is `kept`, at any depth."""
    if not isinstance(now, dict) or not isinstance(earlier, dict | None):
        return earlier
    merged = dict(earlier or {})
    for key, value in now.items():
        if key in kept:
            merged[key] = value
        elif (inner := _earlier_value(merged.get(key), value, kept)) is not None:
            merged[key] = inner
    return merged if merged or earlier is not None else None


def _written(name: str, document: dict[str, Any], like: bytes) -> bytes:
    """A manifest's content. JSON is indented `like` the file that it replaces, since a suite may check the format."""
    if name.endswith(".json"):
        indent = re.search(rb"\n([ \t]+)", like)
        text = json.dumps(document, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
        return text.encode(errors="backslashreplace") + b"\n"
    if name.endswith(".toml"):
        import tomlkit  # deferred: it is slow to load

        return tomlkit.dumps(document).encode()
    lines = []
    for section, settings in document.items():
        lines += [f"[{section}]", *(f"{key} = {value}".replace("\n", "\n    ") for key, value in settings.items()), ""]
    return "\n".join(lines).encode()


def _test_parts_of_pom(data: bytes) -> Iterator[bytes]:
    """What a pom.xml says of how its tests are run, but for the plugins' versions."""
    yield from (match[0] for match in _POM_PROPERTY.finditer(data))
    for plugin in _POM_PLUGIN.findall(data):
        if b"surefire" in plugin or b"failsafe" in plugin:
            yield b"".join(_POM_VERSION.sub(b"", plugin).split())
