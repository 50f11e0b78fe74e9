"""A protected ref's landings: a chain of commits that only moves forward.

A landing's first parent is the landing before it. Its other parents are the ref's new tip and the evidence, so that
fetching the chain brings those, and no pruning takes them.
"""

import copy
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import FILE, read
from delegation_audit.store.refs import LANDINGS, from_ref_part, move_refs, ref_part, write_blob, write_commit
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.trust.formats.landing import LARGEST, Landing, LaterFormat, parse_landing
from delegation_audit.trust.formats.statement import Statement, parse_statement

_LANDING, _UNSIGNED_STATEMENT = "landing.json", "witnessed.json"
_SUBJECT = "Land"


class ChainLink(NamedTuple):
    """One commit of a chain."""

    id: str
    landing: Landing | None  # None if it cannot be read
    problem: str | None = None  # completes "this landing ..."


class LandingDraft(NamedTuple):
    """A landing that is yet to be written."""

    landing: Landing
    unsigned_statement: bytes | None = None


def chain_name(ref: str) -> str:
    """The name of a ref's chain below the store's folder.

    It is one part, since a deleted ref's name may become another's folder.
    """
    return ref_part(ref.removeprefix("refs/"))


def chain_ref(ref: str) -> str:
    return LANDINGS.local + chain_name(ref)


def protected_ref(chain: str) -> str:
    """The ref whose landings a local or fetched chain holds."""
    return "refs/" + from_ref_part(chain.rpartition("/")[2])


def chain_tips(repo: Repo, remote: str | None) -> dict[str, str]:
    """The tip of each chain, by protected ref. The remote's chain counts, unless the local one goes on from it."""
    tips = {protected_ref(chain): tip for chain, tip in repo.refs(LANDINGS.local).items()}
    fetched = repo.refs(LANDINGS.fetched_from(remote)) if remote else {}
    for chain, tip in fetched.items():
        local = tips.get(protected_ref(chain))
        if local is None or not repo.reaches([local], tip):
            tips[protected_ref(chain)] = tip
    return tips


def links_from(repo: Repo, ref: str, tip: str | None) -> Iterator[ChainLink]:
    """The links of a chain from a tip back, newest first.

    Of a run of commits that hold no landing, only the first is given.
    """
    was_unreadable = False
    while tip:
        commit = repo.commit(tip)
        if commit is None:
            yield ChainLink(tip, None, "is no commit here")
            return
        link = _read_link(repo, ref, commit)
        if link.landing or not was_unreadable:
            yield link
        was_unreadable = link.landing is None
        tip = next(iter(commit.parents), None)
        if link.landing and tip == link.landing.new:  # the first of the chain
            return


def links_by_new_tip(repo: Repo, chain_tip: str) -> dict[str, str]:
    """For each tip, the first landing that leads to it. It goes by the commits' subjects, and reads no landing."""
    rows = repo.text("rev-list", "--first-parent", "--no-commit-header", "--format=%H %P %s", chain_tip, "--")
    links = {}
    for link, *words in map(str.split, rows.split("\n")):
        if words[-2:-1] == [_SUBJECT] and words[-1] in words[:2]:
            links[words[-1]] = link
            if words[-1] == words[0]:  # the first of the chain
                break
    return links


def _read_link(repo: Repo, ref: str, commit: Commit) -> ChainLink:
    tree = repo.tree(commit)
    try:
        entry = tree.listing("").get(_LANDING)
        if entry is None or entry.kind != FILE:
            raise ValueError(f"it has no file {_LANDING}")
        landing = parse_landing(read(tree, entry, LARGEST))
    except LaterFormat as error:
        return ChainLink(commit.id, None, f"cannot be read: {error}, so upgrade delegation-audit")
    except (ValueError, CannotCheck) as error:
        return ChainLink(commit.id, None, f"cannot be read: {error}")
    if landing.ref != ref:
        return ChainLink(commit.id, None, f"is about {landing.ref}")
    if not set(commit.parents) >= set(landing.kept) - {landing.previous}:
        return ChainLink(commit.id, None, f"names {(landing.new or 'nothing')[:12]} or evidence that it does not keep")
    if list(commit.parents) != landing.kept:
        return ChainLink(commit.id, landing, "is not where it was recorded: the chain before it was cut or rewritten")
    return ChainLink(commit.id, landing)


def unsigned_statement(repo: Repo, link: ChainLink) -> Statement | None:
    """The statement that `record --witnessed` was given for a landing, if it can be read."""
    tree = repo.tree(link.id)
    entry = tree.listing("").get(_UNSIGNED_STATEMENT)
    try:
        return parse_statement(read(tree, entry)) if entry and entry.kind == FILE else None
    except ValueError:
        return None


def _with_fsync(repo: Repo) -> Repo:
    """The same repository, set to flush what it writes.

    By default git flushes neither loose objects nor refs, and a server's note goes once its landing is written.
    """
    flushing = copy.copy(repo)
    settings = f"{repo.env.get('GIT_CONFIG_PARAMETERS', '')} 'core.fsync=committed,reference'"
    flushing.env = repo.env | {"GIT_CONFIG_PARAMETERS": settings.strip()}
    return flushing


def append(repo: Repo, ref: str, drafts: Sequence[LandingDraft], onto: str | None) -> str:
    """Writes landings after `onto`, moves the local chain to the last, and returns that. Raises Moved in a race."""
    local, tip = repo.resolve(chain_ref(ref)), onto
    repo = _with_fsync(repo)
    for landing, statement in drafts:
        landing = landing._replace(previous=tip)
        blobs = {_LANDING: write_blob(repo, landing.to_bytes())}
        if statement:
            blobs[_UNSIGNED_STATEMENT] = write_blob(repo, statement)
        tip = write_commit(repo, blobs, landing.kept, f"{_SUBJECT} {landing.new or 'nothing'}")
    assert tip is not None
    move_refs(repo, [(chain_ref(ref), tip, local)], "Record")
    return tip


def squashed_before(repo: Repo, ref: str, chain_tip: str, old: str, commits: Collection[str]) -> dict[str, set[str]]:
    """For those of the commits that were squashed into `old`, the tips of the branches that had them.

    A chain keeps each squashed branch as a parent, so it is read only as far back as it reaches one of the commits.
    """
    branches: dict[str, set[str]] = {}
    suspects = _reached(repo, chain_tip, old, commits)
    if not suspects:
        return branches
    for _, landing, _ in links_from(repo, ref, chain_tip):
        if landing is None or not landing.squashed:
            continue
        if landing.new and repo.reaches([old], landing.new):
            for tip in landing.squashed:
                for commit in _reached(repo, tip, old, suspects):
                    branches.setdefault(commit, set()).add(tip)
        if landing.previous is None or not _reached(repo, landing.previous, old, suspects):
            break
    return branches


def _reached(repo: Repo, tip: str, old: str, commits: Collection[str]) -> set[str]:
    """Those of the commits that `tip` has. `old` has none of them, and only bounds the walk."""
    if repo.commit(tip) is None:  # a landing may name any commit as the one before it
        return set()
    return set(commits) - {commit.id for commit in repo.commits([*commits, f"^{tip}", f"^{old}"])}
