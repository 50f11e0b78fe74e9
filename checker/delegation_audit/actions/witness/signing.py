"""`witness sign` and `witness show`. Neither runs anything of the change."""

import re

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.records import statements
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import RefView
from delegation_audit.system import ssh
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.statement import Envelope, Statement, parse_statement

WITNESS_KEY = "delegationAudit.witnessKey"
_BETWEEN_STATEMENTS = re.compile(rb"(?<=\n}\n)(?={)")  # only a statement's outermost braces start a line


def read_statements(path: str) -> list[Envelope]:
    """Reads what `witness run` wrote, which has no signature yet: its own statement, after any that it caught up on."""
    with open(path, "rb") as file:
        data = file.read(limits.DOCUMENT // 2 + 1)
    try:
        limits.check_size(len(data), limits.DOCUMENT // 2)  # so that an envelope is within the limit too
        return [Envelope(part, parse_statement(part)) for part in _BETWEEN_STATEMENTS.split(data)]
    except ValueError as error:
        raise CannotCheck(f"{path} is not a statement that `witness run` wrote: {error}") from None


def sign_statements(repo: Repo, path: str, revision: str | None) -> list[tuple[Statement, str]]:
    """Signs and stores the statements in a file, and returns each with the ref that now holds it.

    With a revision, the last must be about that, and any other about a commit in its history.
    """
    *earlier, own = unsigned = read_statements(path)
    if revision is not None:
        commit = commit_named(repo, revision)
        strangers = [one for one in earlier if not _is_about_the_past(repo, one.statement, commit)]
        strangers += [] if _is_about(repo, own.statement, commit) else [own]
        if strangers:
            tree = strangers[-1].statement.tree[:12]
            raise CannotCheck(f"nothing was signed: {path} is about the tree {tree}, which is not that of {revision}")
    stored = []
    for signed in [signed_envelope(repo, envelope) for envelope in unsigned]:
        ref = statements.add(repo, signed.statement.tree, signed.to_bytes(ssh.key_id(signed.signature)))
        stored.append((signed.statement, ref))
    return stored


def signed_envelope(repo: Repo, unsigned: Envelope) -> Envelope:
    key = repo.config(WITNESS_KEY)
    if key is None:
        raise CannotCheck(f"nothing was signed: {WITNESS_KEY} does not name a key. Signing is for CI")
    return unsigned._replace(signature=ssh.sign(unsigned, key, WITNESS_KEY))


def statements_about(repo: Repo, revision: str, given: Policy | None) -> tuple[str, list[statements.StoredStatement]]:
    """A commit's tree, and the statements for it."""
    tree, signers = commit_named(repo, revision).tree, choice.of_repository(repo, given).keyring(WITNESS)
    return tree, statements.for_tree(RefView.of_clone(repo), tree, signers, ssh.verify)


def _is_about(repo: Repo, statement: Statement, commit: Commit) -> bool:
    """Whether a statement is about a commit's tree, or about its clean merge into the statement's base."""
    if statement.tree == commit.tree:
        return True
    if statement.conditions is None or statement.conditions.base_commit is None:
        return False
    base = repo.commit(statement.conditions.base_commit)
    merged = Merges(repo).into(base, commit) if base else None
    return merged is not None and merged.tree == statement.tree


def _is_about_the_past(repo: Repo, statement: Statement, commit: Commit) -> bool:
    """Whether a statement is about the tree of a commit in another's history."""
    named = repo.commit(statement.commit)
    return named is not None and named.tree == statement.tree and repo.reaches([commit.id], named.id)
