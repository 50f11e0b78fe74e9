"""Reading a policy from a file, a tree, the disk or HEAD. `choice` says which one applies."""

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
    """A policy file's bytes, but no more of them than it takes to refuse a file that is too large."""
    with open(path, "rb") as file:
        return file.read(limits.DOCUMENT + 1)


def from_bytes(data: bytes, origin: str) -> Policy:
    """The policy in a file's bytes, with its waivers as they stand today. `origin` names the file in an error."""
    return _parsed(data, origin).on_day(time.strftime("%Y-%m-%d", time.gmtime(time.time())))


@lru_cache(maxsize=16)
def _parsed(data: bytes, origin: str) -> Policy:
    """A parsed policy. It is remembered, since `verify` asks for the same few once for each update."""
    from delegation_audit.journal.records.policy_file import parse_policy  # a repository may have no policy

    return parse_policy(data, origin, RULES)


def from_file(path: str) -> Policy:
    return from_bytes(bytes_of(path), path)


def from_tree(files: Files, where: str) -> Policy:
    """The policy at the top of a tree or a folder, or the defaults if it has none. `where` goes into an error."""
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
    """The policy for plans as they lie in a checkout: `given`, or the one in that folder."""
    return given or from_tree(Disk(folder), "on disk")


def at_head(repo: Repo, given: Policy | None = None) -> Policy:
    """The policy for what is about to be committed or pushed: `given`, or HEAD's."""
    try:
        return given or from_tree(repo.tree(repo.head), "at HEAD")
    except CannotCheck as error:
        raise CannotCheck(f"{error}. Mend it, and commit it by itself") from None


def or_defaults(choose: Callable[[], Policy]) -> Policy:
    """The chosen policy, or the defaults if it cannot be read.

    It is for a step that gives no verdict. A broken policy is for a check to report.
    """
    try:
        return choose()
    except CannotCheck:
        return Policy()
