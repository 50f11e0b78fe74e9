"""Codex's record of the hooks that its user trusts, in `config.toml`.

Codex runs no other hook, and `codex exec` does not ask. The record names a hook by its file and its position, and holds
a digest of it. Only our own commands are ever entered.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.agents import AGENTS
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.setup import agent_entries
from delegation_audit.setup.agent_files import field, listed, read_loosely, read_text
from delegation_audit.system.writing import replace_file

_CODEX = AGENTS["codex"]
_DEFAULT_TIMEOUT = 600
_MOST_CHARACTERS = 1 << 17  # that tomlkit is given to rewrite
# A table's lines up to its last value, and one blank line after that.
_TABLE_BODY = r"(?:(?:[ \t]*(?:#[^\r\n]*)?\r?\n)*+[ \t]*\w+[ \t]*=.*\n?)*+(?:\r?\n)?"


class _Hook(NamedTuple):
    """One hook in a settings file, with the key and the digest under which Codex records its trust."""

    key: str
    digest: str
    given: Any


def config_path() -> str:
    return _CODEX.user_switch_paths[0]


def user_hooks_path() -> str:
    """The user's hooks file as Codex spells it: links are followed only in CODEX_HOME."""
    folder = _CODEX.user_folder
    is_moved = bool(os.environ.get(folder.variable))
    return os.path.join(os.path.realpath(folder.path) if is_moved else folder.path, _CODEX.user_settings)


def is_trusted(path: str, settings: Any) -> bool:
    """Whether each entry of ours in this file is trusted, and not turned off."""
    state = field(read_loosely(config_path()), "hooks", "state")
    return all(
        field(state, hook.key, "trusted_hash") == hook.digest and field(state, hook.key, "enabled") is not False
        for hook in _hooks(path, settings)
        if agent_entries.is_ours(hook.given)
    )


def is_project_trusted(top: str) -> bool:
    return bool(field(read_loosely(config_path()), "projects", top, "trust_level") == "trusted")


def trust(settings: Any) -> None:
    """Marks our entries in the user's own hooks file as trusted."""
    _record({hook.key: {"trusted_hash": hook.digest} for hook in _as_we_write_them(settings)})


def distrust(settings: Any) -> None:
    _record(dict.fromkeys(hook.key for hook in _as_we_write_them(settings)))


def moves_others(before: Any, after: Any) -> bool:
    """Whether a hook that is not ours has a new position, and so has lost its trust."""
    kept = {(hook.key, hook.digest) for hook in _hooks("", before)}
    return any((hook.key, hook.digest) not in kept for hook in _hooks("", after))


def _as_we_write_them(settings: Any) -> list[_Hook]:
    """Our unchanged entries: one for each event, however many the file has."""
    command = agent_entries.command_for("codex")
    by_event: dict[str, _Hook] = {}
    for hook in _hooks(user_hooks_path(), settings):
        if hook.given == {"type": "command", "command": command}:
            by_event.setdefault(hook.key.rsplit(":", 2)[0], hook)
    return list(by_event.values())


def _hooks(path: str, settings: Any) -> Iterator[_Hook]:
    for event in _CODEX.events:
        label = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
        for group_number, group in enumerate(listed(settings, "hooks", event)):
            matcher = field(group, "matcher")
            for number, hook in enumerate(listed(group, "hooks")):
                if isinstance(hook, dict):
                    yield _Hook(f"{path}:{label}:{group_number}:{number}", _digest(label, matcher, hook), hook)


def _digest(label: str, matcher: Any, hook: dict[str, Any]) -> str:
    identity = {"event_name": label, "hooks": [{"timeout": _DEFAULT_TIMEOUT, "async": False} | hook]}
    if isinstance(matcher, str) and label != "stop":
        identity["matcher"] = matcher[:1024]
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _record(changes: dict[str, dict[str, str] | None]) -> None:
    """Sets each hook's record, or takes it out for None. Nothing else in the file may change its meaning."""
    path = config_path()
    try:
        text = read_text(path)
        before = load_toml(text.encode())
        state = field(before, "hooks", "state") or {}
        changes = {key: record for key, record in changes.items() if field(state, key) != record}
        if not changes:
            return
        edited = _edited(text, changes, replacing=any(key in state for key in changes))
        after = load_toml(edited.encode())
        wanted = {key: record for key, record in (state | changes).items() if record is not None}
        if (field(after, "hooks", "state") or {}) != wanted or _without_state(after) != _without_state(before):
            raise ValueError("its hooks are not in tables of their own")
    except (ValueError, TypeError, RecursionError, TOMLKitError) as error:
        raise CannotCheck(f"{path} was left as it is ({error}): review the guard in Codex, with /hooks") from None
    replace_file(path, edited.encode())


def _edited(text: str, changes: dict[str, dict[str, str] | None], replacing: bool) -> str:
    """The text with the changes made. New records go at the end, so that the rest is not touched."""
    if replacing:
        if len(text) > _MOST_CHARACTERS:
            raise ValueError(f"it is larger than {_MOST_CHARACTERS >> 10} KiB")
        text = _without_records(text, list(changes))
    records = {key: record for key, record in changes.items() if record}
    added = tomlkit.dumps({"hooks": {"state": records}}) if records else ""
    parts = [part.strip("\r\n") for part in (text, added) if part.strip()]
    return "\n\n".join(parts) + "\n" if parts else ""


def _without_records(text: str, keys: list[str]) -> str:
    """Takes these hooks' records out.

    A table is cut from the text, since tomlkit would delete the user's comments below it too. Any other form is left
    to tomlkit.
    """
    for key in keys:
        header = re.escape(f"[hooks.state.{tomlkit.key(key).as_string()}]")
        text = re.sub(rf"(?m)^{header}\r?\n{_TABLE_BODY}", "", text, count=1)
    document: Any = tomlkit.parse(text)
    state = field(document, "hooks", "state") or {}
    for key in keys:
        if key in state:
            del document["hooks"]["state"][key]
    return tomlkit.dumps(document)


def _without_state(config: dict[str, Any]) -> dict[str, Any]:
    hooks = {key: value for key, value in dict(config.get("hooks", {})).items() if key != "state"}
    return config | {"hooks": hooks}
