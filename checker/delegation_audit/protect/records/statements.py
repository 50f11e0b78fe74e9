"""Signed statements, under a ref for each tree. A ref only gains files."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.model.finding import WARNING, Finding, at_file, finding
from delegation_audit.journal.model.signatures import Verify, verify_document
from delegation_audit.journal.records.files import FILE, Entry, read
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS, Keyring
from delegation_audit.journal.rules.history import rewritten
from delegation_audit.journal.rules.protection import WITNESS_INVALID
from delegation_audit.store.refs import (
    FETCHED,
    STATEMENTS,
    RefView,
    move_refs,
    write_blob,
    write_commit,
)
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import folder_lock
from delegation_audit.trust.formats.statement import Statement, parse_envelope

MOST = 200  # statements of one tree
_FILE_NAME = re.compile(r"[0-9a-f]{64}\.dsse\.json")
_MOST_SORTED = 500  # refs. To sort them by date, git reads the commit of each
_COMMITS = 200
_TREES = 20


class StoredStatement(NamedTuple):
    """One file under a tree's ref: the statement and its signer, or what is wrong with it."""

    key: str  # the id of its blob; for a fault of the whole ref, of that commit or of the tree
    statement: Statement | None
    by: str | None  # the listed witness that signed it
    problem: str | None
    sound: bool = False  # it can be read and its signature verifies, though the signer may not be listed


def tips_for(view: RefView, tree: str) -> list[str]:
    """The commits that hold statements about a tree."""
    return list(dict.fromkeys(tip for _, tip in view.tips(STATEMENTS, tree)))


def files_at(repo: Repo, tips: Sequence[str]) -> dict[str, Entry]:
    """The files in some commits of statements, by name."""
    commits = filter(None, map(repo.commit, tips))
    return {name: entry for commit in commits for name, entry in repo.tree(commit).listing("").items()}


def read_stored(
    repo: Repo, tree: str, entries: Sequence[Entry], keyring: Keyring, verify: Verify, now: float | None = None
) -> list[StoredStatement]:
    """Reads and verifies some files about a tree. With `now`, a witness's key has to be valid then too."""
    if len(entries) > MOST:
        return [StoredStatement(tree, None, None, f"is one of more than {MOST}, so none of them counts")]
    still_at = None if now is None else signing_time(now)
    return [_read(repo, tree, entry, keyring, verify, still_at) for entry in entries]


def for_tree(
    view: RefView, tree: str, keyring: Keyring, verify: Verify, now: float | None = None
) -> list[StoredStatement]:
    """Every stored statement about a tree, verified."""
    entries = list(files_at(view.repo, tips_for(view, tree)).values())
    return read_stored(view.repo, tree, entries, keyring, verify, now)


def latest(repo: Repo, keyring: Keyring, verify: Verify, most: int = 20) -> list[StoredStatement]:
    """The statements about HEAD's tree, and about the trees that were witnessed last."""
    options = "--sort=-committerdate", "--format=%(refname:lstrip=-1) %(refname) %(objectname)"
    listed = repo.text("for-each-ref", *options, STATEMENTS.local, f"{FETCHED}*/{STATEMENTS.folder}*")
    rows = [line.split(" ") for line in listed.split("\n") if line]
    trees = [tree for tree, _, _ in rows[:most]]
    if repo.head and trees:
        trees.insert(0, repo.head.tree)
    tips: dict[str, list[str]] = {tree: [] for tree in trees}
    for tree, _, tip in sorted(row for row in rows if row[0] in tips):
        if tip not in tips[tree]:
            tips[tree].append(tip)
    stored = []
    for tree, of_tree in tips.items():
        stored += read_stored(repo, tree, list(files_at(repo, of_tree).values()), keyring, verify)
    return stored


def _read(
    repo: Repo, tree: str, entry: Entry, keyring: Keyring, verify: Verify, still_at: str | None
) -> StoredStatement:
    try:
        if entry.kind != FILE:
            raise ValueError(f"it is a {entry.kind}")
        envelope = parse_envelope(read(repo.tree(None), entry))
    except ValueError as error:
        return StoredStatement(entry.key, None, None, f"cannot be read: {error}")
    if envelope.statement.tree != tree:
        return StoredStatement(entry.key, None, None, f"is about the tree {envelope.statement.tree[:12]}")
    verified = verify_document(envelope, keyring, verify, still_at)
    if not verified.sound:
        return StoredStatement(entry.key, None, None, "has a signature that does not verify")
    return StoredStatement(entry.key, envelope.statement, verified.principal, verified.problem, sound=True)


def invalid(tree: str, stored: StoredStatement, severity: str | None = None) -> Finding:
    """The finding for a stored statement that has a problem."""
    message = f"a statement for the tree {tree[:12]} {stored.problem}"
    hint = "nothing to do: it counts for nothing" if severity == WARNING else None
    return finding(
        WITNESS_INVALID,
        None,
        at_file(STATEMENTS.local + tree, f"{tree} {stored.key}"),
        message,
        severity=severity,
        hint=hint,
    )


def check_move(
    repo: Repo, ref: str, old: str | None, new: str | None, policy: Policy, verify: Verify
) -> Iterator[Finding]:
    """The findings for a push to a tree's ref of statements. With no witnesses in the policy, any signer will do."""
    tree = ref.removeprefix(STATEMENTS.local)
    hint = "run `delegation-audit publish`, which adds to the statements that are there"
    if new and repo.resolve(new + "^{commit}") != new:
        yield invalid(tree, StoredStatement(new, None, None, "is not in a commit"))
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
        yield invalid(
            tree, StoredStatement(new, None, None, f"must be one of 1 to {MOST} files named <sha256>.dsse.json")
        )
        return
    for stored in read_stored(repo, tree, list(brought.values()), policy.keyring(WITNESS), verify):
        if stored.problem and not (stored.sound and policy.witnesses is None):
            yield invalid(tree, stored)


def add(repo: Repo, tree: str, envelope: bytes) -> str:
    """Adds a statement, and all that have been fetched, to the tree's ref. Returns that ref."""
    ref = STATEMENTS.local + tree
    blob = write_blob(repo, envelope)
    with folder_lock(repo.common_dir):
        own, tips = repo.resolve(ref), tips_for(RefView.of_clone(repo), tree)
        blobs = blobs_at(repo, tips) | {f"{hashlib.sha256(envelope).hexdigest()}.dsse.json": blob}
        move_refs(repo, [(ref, commit_of(repo, tree, blobs, tips), own)], "Witness")
    return ref


def blobs_at(repo: Repo, tips: Sequence[str]) -> dict[str, str]:
    """The id of each statement, by its name."""
    return {name: entry.key for name, entry in files_at(repo, tips).items() if entry.kind == FILE}


def commit_of(repo: Repo, tree: str, blobs: Mapping[str, str], parents: Sequence[str]) -> str:
    """A commit of statements about `tree`. No ref is moved."""
    commits = [parent.id for parent in map(repo.commit, parents) if parent]
    return write_commit(repo, blobs, commits, f"Witness {tree}")


def recent_statements(repo: Repo, keyring: Keyring, verify: Verify, most: int = _MOST_SORTED) -> list[StoredStatement]:
    """The statements that `status` shows: those about HEAD's tree and the trees that were witnessed last.

    With more than `most` refs, the latest commits of the branches say which trees those are.
    """
    refs = repo.refs(*RefView.of_clone(repo).patterns(STATEMENTS))
    if len(refs) <= most:
        return latest(repo, keyring, verify)
    options = f"--max-count={_COMMITS}", "--no-commit-header", "--format=%T", "--branches", "--remotes"
    trees = [repo.head.tree] if repo.head else []
    trees += repo.text("rev-list", *options).split()
    tips: dict[str, list[str]] = {tree: [] for tree in trees}
    for ref, tip in refs.items():
        of_tree = tips.get(ref.rpartition("/")[2])
        if of_tree is not None and tip not in of_tree:
            of_tree.append(tip)
    stored = []
    for tree in [tree for tree in tips if tips[tree]][:_TREES]:
        entries = list(files_at(repo, tips[tree]).values())
        stored += read_stored(repo, tree, entries, keyring, verify)
    return stored
