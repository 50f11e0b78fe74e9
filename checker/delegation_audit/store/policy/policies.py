"""Reading a policy from a file or a tree. `choice` says which one applies."""

import time
from functools import lru_cache

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.files import FILE, Files, Place, read
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.system.clock import utc_day


def bytes_of(path: str) -> bytes:
    """No more of them than it takes to refuse the file."""
    with open(path, "rb") as file:
        return file.read(limits.DOCUMENT + 1)


def from_bytes(data: bytes, origin: str) -> Policy:
    return _parsed(data, origin).on_day(utc_day(time.time()))


@lru_cache(maxsize=16)
def _parsed(data: bytes, origin: str) -> Policy:
    """`verify` asks for the same few policies once for each update."""
    from delegation_audit.journal.records.policy_file import parse_policy  # a repository may have no policy

    return parse_policy(data, origin, RULES)


def from_file(path: str) -> Policy:
    return from_bytes(bytes_of(path), path)


def from_tree(files: Files, where: str) -> Policy:
    file = Place(files, "").follow(POLICY_FILE)
    if file is None:
        return Policy()
    origin = f"{POLICY_FILE} {where}"
    if file.entry.kind != FILE:
        raise CannotCheck(f"the policy {origin} is a {file.entry.kind}, not a file in the repository")
    try:
        return from_bytes(read(files, file.entry), origin)
    except limits.LimitExceeded as error:
        raise CannotCheck(f"the policy {origin} {error}") from None
