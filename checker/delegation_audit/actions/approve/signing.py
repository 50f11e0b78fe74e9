"""Signing what a person was shown, and storing that."""

import os
import time
from collections.abc import Sequence

from delegation_audit.actions.protect.keys import signing_time
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import approval, changes, layout, limits
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.changes import BoundChange, SignedChange
from delegation_audit.store import signed_changes
from delegation_audit.system import ssh
from delegation_audit.system.git.repo import Repo, setting
from delegation_audit.system.writing import write_whole

APPROVAL_KEY = "delegationAudit.approvalKey"


def approval_key(repo: Repo | None) -> str:
    if key := setting(repo, APPROVAL_KEY):
        return key
    raise CannotCheck(
        f"nothing was signed: git's config {APPROVAL_KEY} does not name a key. "
        "A person sets it to the path of their own SSH key"
    )


def sign_approval(unsigned: Approval, revision: int, key: str, signers: tuple[str, ...] | None, plan: str) -> str:
    """Returns the new file. It needs no lock, since no other file changes and no writer knows its name."""
    dated = unsigned._replace(signed_at=signing_time(time.time()))
    signed = dated._replace(signature=_signature(dated.message(), dated.signed_at, key, signers, approval.NAMESPACE))
    _check_size(signed.to_bytes(), approval.LARGEST)
    if os.path.islink(folder := f"{plan}/{layout.APPROVALS}") or os.path.isfile(folder):
        raise CannotCheck(f"nothing was written: {folder} is not a real folder. Move it away")
    write_whole(path := f"{folder}/{signed.file_name(revision)}", [signed.to_bytes()], plan)
    return path


def sign_changes(repo: Repo, bound: Sequence[BoundChange], key: str, signers: tuple[str, ...] | None) -> list[str]:
    """Returns their refs."""
    signed = []
    for change in bound:
        dated = SignedChange(change, signing_time(time.time()))
        signed.append(
            dated._replace(signature=_signature(dated.message(), dated.signed_at, key, signers, changes.NAMESPACE))
        )
        _check_size(signed[-1].to_bytes(), limits.DOCUMENT)
    return [signed_changes.add(repo, change) for change in signed]


def _signature(message: bytes, signed_at: str, key: str, signers: tuple[str, ...] | None, namespace: str) -> str:
    signature = ssh.sign(message, key, namespace, APPROVAL_KEY)
    if signers is not None and ssh.verify(message, signature, signed_at, signers, namespace).problem:
        raise CannotCheck(
            f"nothing was written: the committed policy does not list {APPROVAL_KEY} ({ssh.key_id(signature)}) "
            "under [approvals], or not for today"
        )
    return signature


def _check_size(data: bytes, limit: int) -> None:
    try:
        limits.check_size(len(data), limit)
    except limits.LimitExceeded as error:
        raise CannotCheck(f"nothing was written: with so many paths the signature {error}. Split the change") from None
