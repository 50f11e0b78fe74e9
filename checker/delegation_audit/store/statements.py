"""Signed statements, under a ref for each tree. A ref only gains files."""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from delegation_audit.journal.model.finding import WARNING, Finding, at_file, finding
from delegation_audit.journal.model.signatures import Verify
from delegation_audit.journal.records import statement
from delegation_audit.journal.records.files import FILE, Entry, read
from delegation_audit.journal.records.statement import Statement
from delegation_audit.journal.rules.history import rewritten
from delegation_audit.journal.rules.protection import WITNESS_INVALID
from delegation_audit.store.checkpoints.checkpoint_refs import FETCHED, NAMESPACE, ref_part
from delegation_audit.store.checkpoints.write import move_refs
from delegation_audit.system.git.repo import Repo

WITNESS = NAMESPACE + "witness/"
MOST = 200  # statements of one tree
_FILE_NAME = re.compile(r"[0-9a-f]{64}\.dsse\.json")


class Stored(NamedTuple):
    key: str  # the id of its blob
    statement: Statement | None
    by: str | None  # the listed witness that signed it
    problem: str | None
    sound: bool = False  # at worst, its signer is not listed


def fetched_from(remote: str) -> str:
    return f"{FETCHED}{ref_part(remote)}/witness/"


def tips_for(repo: Repo, tree: str, fetched: bool = True) -> list[str]:
    patterns = [WITNESS + tree]
    if fetched:
        patterns.append(f"{FETCHED}*/witness/{tree}")
    return list(dict.fromkeys(repo.refs(*patterns).values()))


def files_at(repo: Repo, tips: Sequence[str]) -> dict[str, Entry]:
    commits = filter(None, map(repo.commit, tips))
    return {name: entry for commit in commits for name, entry in repo.tree(commit).listing("").items()}


def read_stored(
    repo: Repo, tree: str, entries: Sequence[Entry], signers: tuple[str, ...], verify: Verify
) -> list[Stored]:
    if len(entries) > MOST:
        return [Stored(tree, None, None, f"is one of more than {MOST}, so none of them counts")]
    return [_read(repo, tree, entry, signers, verify) for entry in entries]


def for_tree(repo: Repo, tree: str, signers: tuple[str, ...], verify: Verify) -> list[Stored]:
    """Local and fetched."""
    return read_stored(repo, tree, list(files_at(repo, tips_for(repo, tree)).values()), signers, verify)


def latest(repo: Repo, signers: tuple[str, ...], verify: Verify, most: int = 20) -> list[Stored]:
    """Those of HEAD's tree, and of the trees that were witnessed last."""
    refs = repo.text(
        "for-each-ref",
        "--sort=-committerdate",
        f"--count={most}",
        "--format=%(refname)",
        WITNESS,
        f"{FETCHED}*/witness/*",
    ).split()
    trees = dict.fromkeys(
        [*([repo.head.tree] if repo.head and refs else []), *(ref.rpartition("/")[2] for ref in refs)]
    )
    return [stored for tree in trees for stored in for_tree(repo, tree, signers, verify)]


def _read(repo: Repo, tree: str, entry: Entry, signers: tuple[str, ...], verify: Verify) -> Stored:
    try:
        if entry.kind != FILE:
            raise ValueError(f"it is a {entry.kind}")
        payload, signature = statement.open_envelope(read(repo.tree(None), entry))
        said = statement.parse_statement(payload)
    except ValueError as error:
        return Stored(entry.key, None, None, f"cannot be read: {error}")
    if said.tree != tree:
        return Stored(entry.key, None, None, f"is about the tree {said.tree[:12]}")
    by, problem, sound = verify(
        statement.signed_bytes(payload), signature, re.sub("[-:T]", "", said.finished), signers, statement.NAMESPACE
    )
    return Stored(
        entry.key, said if sound else None, by, problem if sound else "has a signature that does not verify", sound
    )


def invalid(tree: str, stored: Stored, severity: str | None = None) -> Finding:
    message = f"a statement for the tree {tree[:12]} {stored.problem}"
    hint = "nothing to do: it counts for nothing" if severity == WARNING else None
    return finding(
        WITNESS_INVALID, None, at_file(WITNESS + tree, f"{tree} {stored.key}"), message, severity=severity, hint=hint
    )


def check_move(
    repo: Repo, ref: str, old: str | None, new: str | None, signers: tuple[str, ...] | None, verify: Verify
) -> Iterator[Finding]:
    """With no witnesses in the policy, any signer will do."""
    tree, hint = (
        ref.removeprefix(WITNESS),
        "run `delegation-audit publish`, which adds to the statements that are there",
    )
    if new and repo.resolve(new + "^{commit}") != new:
        yield invalid(tree, Stored(new, None, None, "is not in a commit"))
        return
    if new is None or (old and not repo.reaches([new], old)):
        yield rewritten(
            None, ref, f"{ref} {old} {new}", "a witness ref only moves forward, and cannot be deleted", hint
        )
        return
    had, now = files_at(repo, [old] if old else []), files_at(repo, [new])
    if any(now.get(name) != entry for name, entry in had.items()):
        yield rewritten(None, ref, f"{ref} {old} {new}", "a statement that was stored has changed or is gone", hint)
    brought = {name: entry for name, entry in now.items() if name not in had}
    if len(now) > MOST or not now or not all(map(_FILE_NAME.fullmatch, brought)):
        yield invalid(tree, Stored(new, None, None, f"must be one of 1 to {MOST} files named <sha256>.dsse.json"))
        return
    for stored in read_stored(repo, tree, list(brought.values()), signers or (), verify):
        if stored.problem and not (stored.sound and signers is None):
            yield invalid(tree, stored)


@contextmanager
def writing(repo: Repo) -> Iterator[None]:
    """Makes those who change this clone's witness refs take turns. The lock goes with its process."""
    folder = os.open(repo.common_dir, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def add(repo: Repo, tree: str, envelope: bytes) -> str:
    """Joins a statement, and all that have been fetched, to the tree's ref. Returns that."""
    ref = WITNESS + tree
    blob = repo.run("hash-object", "-w", "--no-filters", "--stdin", stdin=envelope).decode().strip()
    with writing(repo):
        own, tips = repo.resolve(ref), tips_for(repo, tree)
        blobs = blobs_at(repo, tips) | {f"{hashlib.sha256(envelope).hexdigest()}.dsse.json": blob}
        move_refs(repo, [(ref, write_commit(repo, tree, blobs, tips), own)], "Witness")
    return ref


def blobs_at(repo: Repo, tips: Sequence[str]) -> dict[str, str]:
    """The id of each statement, by its name."""
    return {name: entry.key for name, entry in files_at(repo, tips).items() if entry.kind == FILE}


def write_commit(repo: Repo, tree: str, blobs: Mapping[str, str], parents: Sequence[str]) -> str:
    """A commit of statements about `tree`. No ref is moved."""
    listed = repo.text("mktree", "-z", stdin="".join(f"100644 blob {blob}\t{name}\0" for name, blob in blobs.items()))
    who = f"delegation-audit <delegation-audit@localhost> {int(time.time())} +0000"
    parent_lines = "".join(f"parent {parent.id}\n" for parent in map(repo.commit, parents) if parent)
    text = f"tree {listed}\n{parent_lines}author {who}\ncommitter {who}\n\nWitness {tree}\n"
    return repo.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)
