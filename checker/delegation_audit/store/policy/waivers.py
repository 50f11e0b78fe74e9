"""Adding a waiver to a policy file."""

import os

import tomlkit

from delegation_audit.journal.records.policy import Waiver
from delegation_audit.store.policy import policies
from delegation_audit.system.lock import folder_lock
from delegation_audit.system.writing import replace_file


def add_waiver(path: str, fingerprint: str, waiver: Waiver) -> None:
    path = os.path.realpath(path)
    with folder_lock(os.path.dirname(path)):
        replace_file(path, _with_waiver(path, fingerprint, waiver))


def _with_waiver(path: str, fingerprint: str, waiver: Waiver) -> bytes:
    """Keeps the file's comments, layout and line endings."""
    before = ""
    if os.path.exists(path):
        policies.from_file(path)
        with open(path, encoding="utf-8-sig", newline="") as file:
            before = file.read()
    document = tomlkit.parse(before.replace("\r\n", "\n").removesuffix("\n") + "\n" if before else "")
    waivers = document.setdefault("waivers", tomlkit.aot())
    fields = {name: value for name, value in waiver._asdict().items() if value is not None}
    same = [entry for entry in waivers if entry["fingerprint"].lower() == fingerprint]
    for entry in same:
        entry.pop("until", None)
        entry.update(fields)
    if not same:
        waivers.append({"fingerprint": fingerprint, **fields})
    after = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in before else "\n").encode()
    policies.from_bytes(after, "with this waiver")
    return after
