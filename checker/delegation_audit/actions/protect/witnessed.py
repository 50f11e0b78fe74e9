"""The witness statements that bear on a tree."""

from delegation_audit.actions.protect.keys import may_expire, signing_time
from delegation_audit.actions.protect.stores import Stores
from delegation_audit.journal.model.signatures import Verified, Verify
from delegation_audit.store import statements
from delegation_audit.system.git.repo import Repo


def stored_for(
    repo: Repo, stores: Stores, tree: str, witnesses: tuple[str, ...], verify: Verify, now: float
) -> list[statements.Stored]:
    """A witness's key has to be valid now as well, or one that has expired could date its statements back."""

    def verify_then_and_now(message: bytes, signature: str, when: str, signers: tuple[str, ...], role: str) -> Verified:
        verified = verify(message, signature, when, signers, role)
        if verified.problem or not may_expire(signers):
            return verified
        if verify(message, signature, signing_time(now), signers, role).problem:
            return Verified(None, "is signed by a key that is no longer valid", True)
        return verified

    tips = statements.tips_for(repo, tree, stores.fetched)
    if arriving := stores.arriving.get(statements.WITNESS + tree):
        tips = [*tips, arriving]
    return statements.read_stored(
        repo, tree, list(statements.files_at(repo, tips).values()), witnesses, verify_then_and_now
    )
