"""Signing what a person was shown, and storing that."""

import os
import time
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.signatures import REVOKED_KEY, UNTOUCHED, SignedDocument, verify_document
from delegation_audit.journal.records import approval, layout, limits
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER
from delegation_audit.journal.records.signers import read_signer
from delegation_audit.protect.records import signed_changes
from delegation_audit.store.policy import keys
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


def write_approval(signed: Approval, revision: int, plan: str) -> str:
    """Writes an approval into a plan's folder, and returns the new file.

    It needs no lock, since no other file changes and no writer knows its name.
    """
    folder = f"{plan}/{layout.APPROVALS}"
    if os.path.islink(folder) or os.path.isfile(folder):
        raise CannotCheck(f"nothing was written: {folder} is not a real folder. Move it away")
    path = f"{folder}/{signed.file_name(revision)}"
    write_whole(path, [signed.to_bytes()], plan)
    return path


def sign_change(repo: Repo, unsigned: SignedChange, key: ApprovalKey, policy: Policy) -> str:
    """Signs a change and stores it here. Returns its ref."""
    dated = unsigned._replace(signed_at=signing_time(time.time()))
    signed = dated._replace(signature=key.sign(dated))
    _check_listed(signed, policy)
    _check_size(signed.to_bytes(), limits.DOCUMENT)
    return signed_changes.add(repo, signed)


def own_name(repo: Repo, policy: Policy) -> str | None:
    """The name under which the policy lists the approval key, if that can be told without using the key."""
    key = keys.find_listed(repo.config(APPROVAL_KEY) or "", keys.of_role(policy, APPROVER), repo.top)
    signers = map(read_signer, policy.lines_of(APPROVER))
    return next(
        (signer.name for signer in signers if key and signer.key == key.encoded and "*" not in signer.name), None
    )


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
