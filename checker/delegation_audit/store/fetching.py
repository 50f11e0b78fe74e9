"""Fetching a remote's records into our copies of its refs."""

from collections.abc import Mapping, Sequence

from delegation_audit.journal.records.documents import count
from delegation_audit.store.refs import (
    FOLDERS,
    LANDINGS,
    NAMESPACE,
    RefStore,
    copy_of,
    covering,
    fetched_copies,
    move_refs,
    pack_if_many_loose,
)
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import Rewound, fetch_refs, remote_refs

SET_ASIDE = NAMESPACE + "set-aside/"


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
    except Rewound:
        now = fetched_copies(repo, remote, differing)
        copies = {ref: copy_of(ref, remote) for ref in differing}
        rewritten = [ref for ref, copy in copies.items() if copy in seen and now.get(copy) == seen[copy]]
        raise _rewritten(remote, rewritten or differing) from None
    finally:
        pack_if_many_loose(repo)
    return differing


def _rewritten(remote: str, refs: Sequence[str]) -> Rewound:
    others = f" and {count(len(refs) - 1, 'other')}" if len(refs) > 1 else ""
    return Rewound(
        f"{remote} has rewritten a record, {refs[0]}{others}; the copy fetched before is kept. Ask a person whether "
        "the server was restored from a backup. If so, its administrator can take what it lost from this clone, or "
        "that person runs `delegation-audit fetch --accept-rewritten` here",
        refs,
    )


def fetch_accepting_rewritten(repo: Repo, remote: str) -> tuple[list[str], list[str]]:
    """Fetches every record, also those that the remote has rewritten. Our copies of those are set aside.

    So are landings that the remote lacks, fetched or recorded here, which `record` would send back. Returns the refs
    that were new or had moved, and the refs that now hold what was set aside.
    """
    tips = remote_refs(repo, remote, *FOLDERS)
    try:
        fetched, stale = fetch_listed(repo, remote, tips), {}
    except Rewound as error:
        fetched, seen = [], fetched_copies(repo, remote, error.refs)
        stale = {copy: seen[copy] for ref in error.refs if (copy := copy_of(ref, remote)) in seen}
    for ref, tip in repo.refs(LANDINGS.local, LANDINGS.fetched_from(remote)).items():
        theirs = tips.get(LANDINGS.local + ref.rpartition("/")[2])
        if theirs is None or not repo.reaches([theirs], tip):
            stale[ref] = tip
    # With its tip in the name, no ref takes the place of one that was set aside before.
    aside = {f"{SET_ASIDE}{tip[:12]}/{ref.removeprefix(NAMESPACE)}": tip for ref, tip in stale.items()}
    kept = repo.refs(SET_ASIDE)
    moves: list[tuple[str, str | None, str | None]] = [(ref, tip, kept.get(ref)) for ref, tip in aside.items()]
    move_refs(repo, moves + [(ref, None, tip) for ref, tip in stale.items()], "Set aside")
    return fetched + fetch_all(repo, remote), list(aside)


def fetch_store(repo: Repo, remote: str, store: RefStore, start: str = "") -> None:
    """Fetches the refs of one kind whose names begin with `start`, as `fetch_listed` does."""
    fetch_listed(repo, remote, remote_refs(repo, remote, store.local + start))
