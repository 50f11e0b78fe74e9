"""Changing a policy file, with its comments, layout and line endings kept."""

import codecs
import os
import re
import tomllib
from collections.abc import Callable
from typing import Any

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, InlineTable, Item, String

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Waiver
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.store.policy import policies
from delegation_audit.system.writing import folder_lock, replace_file

Change = Callable[[TOMLDocument], None]
_STRING_OR_COMMENT = re.compile(
    r'(?s)"""(?:\\.|[^\\])*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*+"' r"|'[^']*+'" r"|#[^\n]*+"
)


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
    if not _reads_back(written, document):
        raise by_hand
    after = mark + written.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
    policies.from_bytes(after, origin)
    return after


def _reads_back(text: str, document: TOMLDocument) -> bool:
    """Whether the text that tomlkit wrote means what its document does. If not, the fault is not the policy's."""
    try:
        return load_toml(text.encode()) == document.unwrap()
    except tomllib.TOMLDecodeError:
        return False
    except ValueError:  # it is over a limit, which reading it as a policy reports
        return True


def table_in(document: TOMLDocument, name: str) -> Any:
    """The table of that name, which is added if it is missing."""
    if name not in document:
        document[name] = tomlkit.table()
    return document[name]


def append(document: TOMLDocument, table: str, key: str, entry: str) -> None:
    """Adds an entry to a list. A list that was empty or missing gets a line for each entry."""
    settings = table_in(document, table)
    entries: Array = settings.get(key, tomlkit.array())
    if entries.as_string() == "[]" and not isinstance(settings, InlineTable):
        entries = tomlkit.array("[\n]")
    settings[key] = _with_entry(entries, as_entry(entry))


def _with_entry(entries: Array, entry: Item) -> Array:
    """A list with one more entry, in the list's own layout.

    This edits the text, since tomlkit's `append` can leave out a comma, or put the entry inside a comment.
    """
    text, new = entries.as_string(), entry.as_string()
    bare = _STRING_OR_COMMENT.sub(lambda found: (" " if found[0][0] == "#" else "_") * len(found[0]), text)
    end = len(bare[:-1].rstrip())  # of the last entry, its comma, or the opening bracket
    comma = "" if bare[end - 1] in "[," else ","
    closing_line = bare.rfind("\n") + 1
    if closing_line <= end:
        return tomlkit.array(f"{text[:end]}{comma}{' ' if entries else ''}{new}{text[end:]}")
    indents = re.findall(r"\n([ \t]*)[_{]", bare) or ["    "]
    return tomlkit.array(f"{text[:end]}{comma}{text[end:closing_line]}{indents[-1]}{new},\n{text[closing_line:]}")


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
        if same:
            return
        if isinstance(waivers, AoT):
            waivers.append({"fingerprint": fingerprint, **fields})
        else:
            entry = tomlkit.inline_table()
            entry.update({"fingerprint": fingerprint, **fields})
            document["waivers"] = _with_entry(waivers, entry)

    edit(path, change, "with this waiver")
