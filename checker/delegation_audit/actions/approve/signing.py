"""Signing what a person was shown, and storing that."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.signatures import REVOKED_KEY, UNTOUCHED, SignedDocument, verify_document
from delegation_audit.journal.records import approval, layout, limits
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER
from delegation_audit.protect.records import signed_changes
from delegation_audit.system import ssh, ssh_program
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.repo import Repo, setting
from delegation_audit.system.writing import write_whole
from delegation_audit.trust.formats.signed_change import SignedChange

APPROVAL_KEY = "delegationAudit.approvalKey"


class ApprovalKey(NamedTuple):
    """The key that a person signs with."""

    key: str
    program: str | None  # which signs in place of ssh-keygen

    def sign(self, document: SignedDocument) -> str:
        if self.program:
            return ssh_program.sign(document, self.key, APPROVAL_KEY, self.program)
        return ssh.sign(document, self.key, APPROVAL_KEY)


def approval_key(repo: Repo | None) -> ApprovalKey:
    if key := setting(repo, APPROVAL_KEY):
        return ApprovalKey(key, _program(repo))
    raise CannotCheck(
        f"nothing was signed: git's config {APPROVAL_KEY} does not name a key. "
        "A person sets it to the path of their own SSH key"
    )


def _program(repo: Repo | None) -> str | None:
    """The program that git's config names for signing, if any. Git runs it from the top of the checkout."""
    program = os.path.expanduser(setting(repo, ssh_program.SETTING) or "")
    if repo and repo.has_work_tree and "/" in program:
        return os.path.join(repo.top, program)
    return program or None


def signed_approval(unsigned: Approval, key: ApprovalKey, policy: Policy) -> Approval:
    dated = unsigned._replace(signed_at=signing_time(time.time()))
    signed = dated._replace(signature=key.sign(dated))
    _check_listed(signed, policy)
    _check_size(signed.to_bytes(), approval.LARGEST)
    return signed


def sign_approval(unsigned: Approval, revision: int, key: ApprovalKey, policy: Policy, plan: str) -> str:
    """Signs an approval, writes it into the plan's folder, and returns the new file.

    It needs no lock, since no other file changes and no writer knows its name.
    """
    signed = signed_approval(unsigned, key, policy)
    folder = f"{plan}/{layout.APPROVALS}"
    if os.path.islink(folder) or os.path.isfile(folder):
        raise CannotCheck(f"nothing was written: {folder} is not a real folder. Move it away")
    path = f"{folder}/{signed.file_name(revision)}"
    write_whole(path, [signed.to_bytes()], plan)
    return path


def sign_changes(repo: Repo, bound: Sequence[BoundChange], key: ApprovalKey, policy: Policy) -> list[str]:
    """Returns their refs."""
    signed = []
    for change in bound:
        dated = SignedChange(change, signing_time(time.time()))
        signed.append(dated._replace(signature=key.sign(dated)))
        _check_listed(signed[-1], policy)
        _check_size(signed[-1].to_bytes(), limits.DOCUMENT)
    return [signed_changes.add(repo, change) for change in signed]


def _check_listed(signed: SignedDocument, policy: Policy) -> None:
    problem = (
        None if policy.approvers is None else verify_document(signed, policy.keyring(APPROVER), ssh.verify).problem
    )
    if problem in (REVOKED_KEY, UNTOUCHED):
        raise CannotCheck(f"nothing was written: with {APPROVAL_KEY} ({ssh.key_id(signed.signature)}) it {problem}")
    if problem:
        raise CannotCheck(
            f"nothing was written: the committed policy does not list {APPROVAL_KEY} ({ssh.key_id(signed.signature)}) "
            "under [approvals], or not for today"
        )


def _check_size(data: bytes, limit: int) -> None:
    try:
        limits.check_size(len(data), limit)
    except limits.LimitExceeded as error:
        raise CannotCheck(f"nothing was written: with so many paths the signature {error}. Split the change") from None
