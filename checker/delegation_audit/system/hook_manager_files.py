"""Reading a hook manager's configuration file, within our limits on size and nesting."""

import os
import re
import tomllib
from typing import Any

import yaml

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.toml import check_keys

# An unclosed string or comment runs to the end, so that no part of the text is scanned twice.
_JSON_COMMENT = r'("(?:[^"\\]++|\\.?)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)'


def read_settings(top: str, name: str) -> Any:
    """The content of a file of YAML, TOML, or JSON with comments, as its name says. Raises CannotCheck."""
    try:
        with open(os.path.join(top, name), "rb") as file:
            data = file.read(limits.SETTINGS + 1)
        limits.check_size(len(data), limits.SETTINGS)
        if name.endswith(".toml"):
            return _from_toml(data.decode())
        if name.endswith((".json", ".jsonc")):
            return yaml.load(
                re.sub(_JSON_COMMENT, r"\1", data.decode(), flags=re.DOTALL).expandtabs(1), _BoundedYamlLoader
            )
        return yaml.load(data, _BoundedYamlLoader)
    except RecursionError:
        raise CannotCheck(f"{name} {limits.too_deep()}") from None
    except limits.LimitExceeded as error:
        raise CannotCheck(f"{name} {error}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise CannotCheck(f"{name} cannot be read: {' '.join(str(error).split())}") from None


def _from_toml(text: str) -> Any:
    """Parses TOML with tomllib, or else with tomlkit.

    prek writes TOML 1.1, whose inline tables span lines. tomllib, which is far quicker, reads only 1.0.
    """
    check_keys(text)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        import tomlkit  # slow to load, and few files need it

        try:
            document = tomlkit.parse(text).unwrap()
        except tomlkit.exceptions.TOMLKitError as error:
            raise ValueError(error) from None
    limits.check_nesting(document)
    return document


class _BoundedYamlLoader(yaml.SafeLoader):
    """A YAML loader that limits nesting and size. It counts what each alias stands for before anything is built."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._size = 0  # so far, with aliases spelled out
        self._sizes: dict[int, int] = {}  # of each finished node, by its id

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_alias, before = self.check_event(yaml.AliasEvent), self._size
        self._depth += 1
        if self._depth > limits.NESTING + 1:
            raise limits.too_deep()
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            self._size += self._sizes.get(id(node), limits.DOCUMENT)  # unfinished: it contains itself
        else:
            self._size += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
            self._sizes[id(node)] = self._size - before
        if self._size > 2 * limits.SETTINGS:
            raise limits.LimitExceeded("has aliases that stand for more than 2 MiB")
        return node


# No setting that we read is a number, and one in base 60 takes time in the square of its length.
for _tag in ("int", "float"):
    _BoundedYamlLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: str(node.value))
