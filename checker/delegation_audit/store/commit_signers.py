"""Whether a committer has signed a commit or a tag, with an SSH key or an OpenPGP key."""

from delegation_audit.journal.model.signatures import UNTOUCHED, Verified, Verify
from delegation_audit.journal.records.policy import Protect
from delegation_audit.journal.records.roles import COMMITTER
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git import signed_commits
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.signed_commits import GitSignature


def signature_of(repo: Repo, commit: str, protect: Protect) -> GitSignature | None:
    """A commit's signature, not yet verified, if the policy lists a key of that kind for committers.

    A host signs most of its merges with OpenPGP. Where no such key is listed, they are as good as unsigned.
    """
    signed = signed_commits.signature_of(repo, commit) if protect.lists_committers else None
    return None if signed and signed.is_pgp and not protect.pgp_committers else signed


def verify_commit(repo: Repo, commit: str, protect: Protect, verify: Verify, at: float | None) -> Verified | None:
    """Verifies a commit's signature against the committers' keys. None for a commit with no signature.

    The key has to be valid at the time `at`, or without that at the commit's own.
    """
    signed = signature_of(repo, commit, protect)
    if signed is None:
        return None
    return _verified(signed, protect, verify, signed.committed_at if at is None else at)


def verify_tag(repo: Repo, object_id: str, protect: Protect, verify: Verify, at: float) -> tuple[str, Verified] | None:
    """The name under which a tag object was signed, and by whom. None for any object that is no signed tag."""
    signed = signed_commits.tag_signature_of(repo, object_id)
    return (signed[0], _verified(signed[1], protect, verify, at)) if signed else None


def _verified(signed: GitSignature, protect: Protect, verify: Verify, when: float) -> Verified:
    if not signed.is_pgp:
        namespace = signed_commits.NAMESPACE
        keyring = protect.keyring(COMMITTER, protect.committers)
        return verify(signed.message, signed.signature, signing_time(when), keyring, namespace)
    if protect.require_touch:  # an OpenPGP signature does not say where its key is
        return Verified(None, UNTOUCHED, False)
    from delegation_audit.system import gpg  # deferred: most policies list no OpenPGP key

    return gpg.verify(signed.message, signed.signature, when, protect.pgp_committers, protect.revoked_fingerprints)


def signer_of(repo: Repo, commit: str, protect: Protect, verify: Verify, at: float | None) -> str | None:
    """The committer whose valid signature a commit has, or None."""
    verified = verify_commit(repo, commit, protect, verify, at)
    return verified.principal if verified else None
