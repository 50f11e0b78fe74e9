"""`witness sign` and `witness show`. Neither runs anything of the change."""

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


def read_statement(path: str) -> Envelope:
    """Reads a statement that `witness run` wrote. It has no signature yet."""
    with open(path, "rb") as file:
        data = file.read(limits.DOCUMENT // 2 + 1)
    try:
        limits.check_size(len(data), limits.DOCUMENT // 2)  # so that its envelope is within the limit too
        return Envelope(data, parse_statement(data))
    except ValueError as error:
        raise CannotCheck(f"{path} is not a statement that `witness run` wrote: {error}") from None


def sign_statement(repo: Repo, path: str, revision: str | None) -> tuple[Statement, str]:
    """Signs a statement and stores it. Returns the statement, and the ref that now holds it."""
    unsigned = read_statement(path)
    statement = unsigned.statement
    if revision is not None and not _is_about(repo, statement, commit_named(repo, revision)):
        raise CannotCheck(
            f"nothing was signed: {path} is about the tree {statement.tree[:12]}, which is not that of {revision}"
        )
    signed = signed_envelope(repo, unsigned)
    return statement, statements.add(repo, statement.tree, signed.to_bytes(ssh.key_id(signed.signature)))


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
