"""Fetching a remote's records into our copies of its refs."""

from collections.abc import Mapping

from delegation_audit.store.refs import (
    FOLDERS,
    NAMESPACE,
    RefStore,
    copy_of,
    covering,
    fetched_copies,
    pack_if_many_loose,
)
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import fetch_refs, remote_refs


def fetch_all(repo: Repo, remote: str) -> list[str]:
    """Fetches every record of a remote. Returns the refs that were new or had moved, by the remote's names."""
    return fetch_listed(repo, remote, remote_refs(repo, remote, *FOLDERS))


def fetch_listed(repo: Repo, remote: str, tips: Mapping[str, str]) -> list[str]:
    """Fetches the records whose copy differs from the tips that a remote has just listed, and returns their refs.

    A ref that the remote has rewound is an error, and our copy stays. There is one fetch, so the others still arrive.
    """
    seen, folder = fetched_copies(repo, remote, tips), copy_of(NAMESPACE, remote)
    differing = [ref for ref, tip in tips.items() if seen.get(folder + ref.removeprefix(NAMESPACE)) != tip]
    try:
        if differing:
            # With a star, a ref that has gone since it was listed is no error.
            fetch_refs(repo, remote, [f"{start}*:{copy_of(start, remote)}*" for start in covering(differing)])
    finally:
        pack_if_many_loose(repo)
    return differing


def fetch_store(repo: Repo, remote: str, store: RefStore, start: str = "") -> None:
    """Fetches the refs of one kind whose names begin with `start`, as `fetch_listed` does."""
    fetch_listed(repo, remote, remote_refs(repo, remote, store.local + start))
