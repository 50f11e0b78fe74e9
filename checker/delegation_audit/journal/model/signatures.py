"""The signatures under a plan's approvals/, verified."""

import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from delegation_audit.journal.records import approval, layout, limits
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, FOLDER, KIND_CODES, Entry, Place, read
from delegation_audit.journal.records.roles import Keyring

# What can be wrong with a signature. Each completes a sentence about the signed document.
BAD_SIGNATURE = "has a signature that does not verify"
UNLISTED_KEY = "is not signed by a key that allowed_signers lists for the time of signing"
EXPIRED_KEY = "is signed by a key that is no longer valid"
NO_VERIFIER = "cannot be verified here"
REVOKED_KEY = "is signed by a key that has been revoked"
UNTOUCHED = "is not signed by a hardware key that was touched, as require_touch demands"
EXPIRED_SIGNATURE = "has a signature that has expired"
WEAK_DIGEST = "is signed over a digest that is too weak, such as SHA-1"
# What a fingerprint hashes in place of those words.
PROBLEM_CODES = {
    BAD_SIGNATURE: "bad-signature",
    UNLISTED_KEY: "unlisted",
    EXPIRED_KEY: "expired",
    NO_VERIFIER: "no-verifier",
    REVOKED_KEY: "revoked",
    UNTOUCHED: "untouched",
    EXPIRED_SIGNATURE: "expired-signature",
    WEAK_DIGEST: "weak-digest",
}


class Verified(NamedTuple):
    """The result of verifying one signature."""

    principal: str | None  # who signed, if there is no problem
    problem: str | None  # one of those in PROBLEM_CODES
    sound: bool  # the signature is right for the message, whoever made it


# Verifies a signature, given the message, the signature, the time of signing, the keyring and the namespace.
Verify = Callable[[bytes, str, str, Keyring, str], Verified]


def cannot_verify(*_: object) -> Verified:
    """A `Verify` that passes no signature."""
    return Verified(None, NO_VERIFIER, False)


class SignedDocument(Protocol):
    """A seal, an approval, a signed change or a statement's envelope."""

    @property
    def namespace(self) -> str: ...

    @property
    def signature(self) -> str: ...

    @property
    def signed_at(self) -> str: ...

    def message(self) -> bytes: ...


def verify_document(
    document: SignedDocument, keyring: Keyring, verify: Verify, still_at: str | None = None
) -> Verified:
    """Verifies who of a keyring signed a document, at the time that the document states.

    That time is the signer's own word, so a key that has expired could date its signature back. With `still_at`, the
    key has to be valid then as well.
    """
    message, signature, namespace = document.message(), document.signature, document.namespace
    verified = verify(message, signature, document.signed_at, keyring, namespace)
    if verified.problem or still_at is None or not keyring.may_expire:
        return verified
    if verify(message, signature, still_at, keyring, namespace).problem:
        return Verified(None, EXPIRED_KEY, True)
    return verified


class Signed(NamedTuple):
    """An approval that verifies, with the revision that it names and its signer."""

    approval: Approval
    contract: Contract
    by: str


class Rejected(NamedTuple):
    """A file under approvals/ that does not count, and why."""

    name: str
    problem: str
    mark: str  # for the fingerprint: the digest of the file, or a code
    sound: bool = False  # only its key does not count
    approval: Approval | None = None  # what it says, if it can be read


class Signatures(NamedTuple):
    """What the files under a plan's approvals/ come to."""

    revisions: list[Signed]  # by revision, then by time
    signoffs: dict[str, Signed]  # by the SHA-256 of the event's line
    rejected: list[Rejected]
    signed: list[Signed]  # all that a listed person signed, withdrawals too
    overtaken: bool = False  # a later revision was signed with a key that is not listed

    @property
    def covered(self) -> int:
        """The highest signed revision. Its id covers its parent's, so the signature vouches for the chain up to it."""
        return self.revisions[-1].contract.revision if self.revisions else 0

    @property
    def replaced(self) -> set[str]:
        """The ids of the approvals that a later one replaces, whoever signed that."""
        sound = [file.approval for file in self.rejected if file.sound and file.approval]
        stated = [*sound, *(signed.approval for signed in self.signed)]
        return {earlier for said in stated for opening in said.openings for earlier in opening.replaces}

    def covering(self, revision: int, root: str) -> Signed | None:
        """The first signature that vouches for a revision, with the plan where it is now."""
        own = (
            signed for signed in self.revisions if signed.contract.revision >= revision and signed.approval.root == root
        )
        return next(own, None)

    def newest(self, root: str) -> Signed | None:
        """The signature that says what a delegate is allowed now.

        Removing a key brings no earlier, wider one back. There is none unless the plan is where it was signed.
        """
        latest = [
            signed
            for signed in self.revisions
            if signed.contract.revision == self.covered and signed.approval.root == root
        ]
        return latest[-1] if latest and not self.overtaken else None


def approval_files(place: Place) -> dict[str, Entry]:
    """The files under approvals/, but for those whose names start with a dot: a file manager's or git's."""
    return {name: entry for name, entry in sorted(place.listing(layout.APPROVALS).items()) if name[0] != "."}


def read_signatures(place: Place, final: list[Contract], keyring: Keyring, verify: Verify) -> Signatures:
    """Reads and verifies each file under approvals/. `final` has the plan's revisions."""
    signatures, revisions = Signatures([], {}, [], []), {contract.id: contract for contract in final}
    for file in _read_folder(place, revisions, keyring, verify):
        if isinstance(file, Rejected):
            signatures.rejected.append(file)
            continue
        signatures.signed.append(file)
        if file.approval.signoff:
            signatures.signoffs[file.approval.signoff[1]] = file
        elif not file.approval.withdraws:
            signatures.revisions.append(file)
    signatures.revisions.sort(key=lambda signed: (signed.contract.revision, signed.approval.signed_at))
    unlisted = (
        file.approval for file in signatures.rejected if file.sound and file.approval and not file.approval.signoff
    )
    return signatures._replace(
        overtaken=any(revisions[said.contract_id].revision > signatures.covered for said in unlisted)
    )


def _read_folder(
    place: Place, revisions: dict[str, Contract], keyring: Keyring, verify: Verify
) -> Iterator[Signed | Rejected]:
    files, folder = approval_files(place), place.listing().get(layout.APPROVALS)
    if folder and folder.kind != FOLDER:
        yield Rejected("", f"is a {folder.kind}, not a folder", KIND_CODES[folder.kind])
    if len(files) > approval.MOST:
        yield Rejected("", f"holds more than {approval.MOST:,} files, so none of them counts", "too many")
        return
    for name, entry in files.items():
        yield _read_file(place, name, entry, revisions, keyring, verify)


def _read_file(
    place: Place, name: str, entry: Entry, revisions: dict[str, Contract], keyring: Keyring, verify: Verify
) -> Signed | Rejected:
    if entry.kind != FILE:
        return Rejected(name, f"is a {entry.kind}, not a file", KIND_CODES[entry.kind])
    try:
        data = read(place.files, entry, approval.LARGEST)
    except limits.LimitExceeded as error:
        return Rejected(name, str(error), "too large")
    mark = hashlib.sha256(data.replace(b"\r", b"")).hexdigest()
    try:
        stated = approval.parse_approval(data)
    except ValueError as error:
        return Rejected(name, f"cannot be read: {error}", mark)
    if stated.plan != place.name:
        return Rejected(name, f"was made for {clip(stated.plan)}", mark)
    if stated.contract_id not in revisions:
        problem = f"was made for the contract {stated.contract_id[:12]}, which this plan does not have"
        return Rejected(name, problem, mark, approval=stated)
    verified = verify_document(stated, keyring, verify)
    if verified.problem is None:
        return Signed(stated, revisions[stated.contract_id], verified.principal or "")
    problem = verified.problem if verified.sound else BAD_SIGNATURE
    return Rejected(name, problem, mark, verified.sound, stated)
