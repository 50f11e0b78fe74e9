"""Reading a policy from a file or a tree. `choice` says which one applies."""

import time
from collections.abc import Callable
from functools import lru_cache

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.files import FILE, Files, Place, read
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.store.disk import Disk
from delegation_audit.system.git.repo import Repo


def bytes_of(path: str) -> bytes:
    """No more of them than it takes to refuse the file."""
    with open(path, "rb") as file:
        return file.read(limits.DOCUMENT + 1)


def from_bytes(data: bytes, origin: str) -> Policy:
    return _parsed(data, origin).on_day(time.strftime("%Y-%m-%d", time.gmtime(time.time())))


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


def on_disk(folder: str, given: Policy | None = None) -> Policy:
    """For plans as they lie in a checkout."""
    return given or from_tree(Disk(folder), "on disk")


def at_head(repo: Repo, given: Policy | None = None) -> Policy:
    """For what is about to be committed or pushed."""
    try:
        return given or from_tree(repo.tree(repo.head), "at HEAD")
    except CannotCheck as error:
        raise CannotCheck(f"{error}. Mend it, and commit it by itself") from None


def or_defaults(choose: Callable[[], Policy]) -> Policy:
    """For a step that gives no verdict. A policy that cannot be read is for a check to report."""
    try:
        return choose()
    except CannotCheck:
        return Policy()
