"""Changing a policy file, with its comments, layout and line endings kept."""

import codecs
import os
from collections.abc import Callable
from typing import Any

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable, String

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Waiver
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.store.policy import policies
from delegation_audit.system.writing import folder_lock, replace_file

Change = Callable[[TOMLDocument], None]


def edit(path: str, change: Change, origin: str) -> None:
    """Changes a policy file, under its folder's lock. If the result is not valid, nothing is written.

    `origin` names the result in that error.
    """
    path = os.path.realpath(path)
    with folder_lock(os.path.dirname(path)):
        before = read(path)
        after = edited(before, change, origin)
        if after != before:
            replace_file(path, after)


def read(path: str) -> bytes:
    """The bytes of a policy file, which has to be valid. Empty if there is no such file."""
    if not os.path.exists(path):
        return b""
    data = policies.bytes_of(path)
    policies.from_bytes(data, path)
    return data


def edited(before: bytes, change: Change, origin: str) -> bytes:
    """A policy's bytes after a change. Raises CannotCheck if they are not valid, or the layout cannot hold it."""
    text = before.decode("utf-8-sig")
    by_hand = CannotCheck(f"the policy {origin} cannot be written in the layout that it has: edit it by hand")
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text else "")
        unchanged = document.unwrap()
        change(document)
    except TOMLKitError:
        raise by_hand from None
    if document.unwrap() == unchanged:
        return before
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    written = tomlkit.dumps(document)
    after = mark + written.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
    policies.from_bytes(after, origin)
    if load_toml(written.encode()) != document.unwrap():  # tomlkit can put a new key in the wrong table
        raise by_hand
    return after


def table_in(document: TOMLDocument, name: str) -> Any:
    """The table of that name, which is added if it is missing."""
    if name not in document:
        document[name] = tomlkit.table()
    return document[name]


def append(document: TOMLDocument, table: str, key: str, entry: str) -> None:
    """Adds an entry to a list. A list that was empty or missing gets a line for each entry."""
    settings = table_in(document, table)
    if key not in settings:
        settings[key] = tomlkit.array()
    entries: Array = settings[key]
    is_inline = isinstance(settings, InlineTable)
    if entries.as_string() == "[]" and not is_inline:
        entries.multiline(True)
    entries.append(as_entry(entry))


def as_entry(text: str) -> String:
    return tomlkit.string(text, literal="\n" in text, multiline="\n" in text)


def add_waiver(path: str, fingerprint: str, waiver: Waiver) -> None:
    def change(document: tomlkit.TOMLDocument) -> None:
        waivers = document.setdefault("waivers", tomlkit.aot())
        fields = {name: value for name, value in waiver._asdict().items() if value is not None}
        same = [entry for entry in waivers if entry["fingerprint"].lower() == fingerprint]
        for entry in same:
            entry.pop("until", None)
            entry.update(fields)
        if not same:
            waivers.append({"fingerprint": fingerprint, **fields})

    edit(path, change, "with this waiver")
