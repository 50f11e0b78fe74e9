"""Signed changes, each under a ref of its own that never moves."""

import re
import time
from collections.abc import Iterator

from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.model.signatures import Verified, Verify, verify_document
from delegation_audit.journal.records.files import FILE, read
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER
from delegation_audit.journal.rules.approvals import APPROVAL_INVALID
from delegation_audit.journal.rules.history import rewritten
from delegation_audit.store.refs import (
    CHANGES,
    RefView,
    move_refs,
    write_blob,
    write_commit,
)
from delegation_audit.system import sshsig
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import push_refs, remote_refs
from delegation_audit.trust import people
from delegation_audit.trust.evidence import ChangeApproval, Update, VoidChange
from delegation_audit.trust.formats.signed_change import SignedChange, parse_signed_change
from delegation_audit.trust.grant import DAY

_FILE = "change.json"
_NAME = re.compile(r"[0-9]{14}Z-[0-9a-f]{16}")


def add(repo: Repo, signed: SignedChange) -> str:
    """Stores a signed change here, and returns its ref."""
    ref = CHANGES.local + signed.name
    if repo.resolve(ref) is None:
        commit = write_commit(repo, {_FILE: write_blob(repo, signed.to_bytes())}, [], "Approve a change")
        move_refs(repo, [(ref, commit, None)], "Approve")
    return ref


def within(
    view: RefView, update: Update, policy: Policy, verify: Verify, now: float
) -> tuple[list[ChangeApproval], list[VoidChange]]:
    """The signed changes that an update makes: those of an approver whose key counts now, and the others."""
    approvals, void = [], []
    for signed in _recent(view.repo, view.tips(CHANGES), policy, now).values():
        if not people.is_within(signed.change, update):
            continue
        verified = _verified(signed, policy, verify, now)
        if verified.principal:
            approvals.append(ChangeApproval(signed, verified.principal, sshsig.key_of(signed.signature)))
        elif verified.problem:
            void.append(VoidChange(signed, verified.problem))
    return approvals, void


def paths_signed_in(view: RefView, update: Update, policy: Policy, verify: Verify) -> set[str]:
    """The paths of a past update that a listed approver signed, however long ago."""
    every = _recent(view.repo, view.tips(CHANGES), policy, now=0).values()
    own = (signed for signed in every if people.is_within(signed.change, update))
    by_approvers = (signed for signed in own if verify_document(signed, policy.keyring(APPROVER), verify).principal)
    return {path for signed in by_approvers for path in signed.change.paths}


def check_move(
    repo: Repo, ref: str, old: str | None, new: str | None, policy: Policy, verify: Verify
) -> Iterator[Finding]:
    """The findings for a push to a signed change's ref. With no approvers in the policy, any signer will do."""
    if new is None or old is not None:
        message = "a signed change can be neither moved nor deleted"
        yield rewritten(None, ref, f"{ref} {old} {new}", message, "leave the ref")
        return
    try:
        signed = _read(repo, ref, new)
        verified = verify_document(signed, policy.keyring(APPROVER), verify)
        problem = None if verified.sound and policy.approvers is None else verified.problem
    except ValueError as error:
        problem = f"cannot be read: {error}"
    if problem:
        hint = f"push without that ref. If a person signed it, {APPROVAL_INVALID.ask}"
        yield finding(APPROVAL_INVALID, None, at_file(ref, f"{ref} {new}"), f"this signed change {problem}", hint=hint)


def publish(repo: Repo, remote: str, policy: Policy, verify: Verify) -> tuple[list[str], list[str]]:
    """Pushes the signed changes that the remote lacks.

    Returns the refs that were sent, and any refusal. One that has lapsed stays here.
    """
    now, local = time.time(), repo.refs(CHANGES.local)
    recent = _recent(repo, list(local.items()), policy, now)
    theirs = remote_refs(repo, remote, CHANGES.local) if recent else {}
    due = {
        ref: local[ref]
        for ref, signed in recent.items()
        if ref not in theirs and (policy.approvers is None or _verified(signed, policy, verify, now).principal)
    }
    return push_refs(repo, remote, due)


def _recent(repo: Repo, refs: list[tuple[str, str]], policy: Policy, now: float) -> dict[str, SignedChange]:
    """By ref, the signed changes that can be read and whose name does not show them to have expired."""
    oldest = signing_time(max(now - policy.approval_days * DAY, 0))
    recent = {}
    for tip, ref in {tip: ref for ref, tip in refs if ref.rpartition("/")[2] >= oldest}.items():
        try:
            recent[ref] = _read(repo, ref, tip)
        except ValueError:
            continue
    return recent


def _read(repo: Repo, ref: str, tip: str) -> SignedChange:
    """The signed change under a ref. Raises ValueError."""
    name, commit = ref.partition(f"/{CHANGES.folder}")[2], repo.commit(tip)
    if commit is None or commit.id != tip or commit.parents or not _NAME.fullmatch(name):
        raise ValueError(f"it is not one commit under {CHANGES.local}<time>-<digest>")
    tree = repo.tree(commit)
    files = tree.listing("")
    if list(files) != [_FILE] or files[_FILE].kind != FILE:
        raise ValueError(f"it holds something other than one file {_FILE}")
    signed = parse_signed_change(read(tree, files[_FILE]))
    if signed.name != name:
        raise ValueError("it is stored under another's name")
    return signed


def _verified(signed: SignedChange, policy: Policy, verify: Verify, now: float) -> Verified:
    return verify_document(signed, policy.keyring(APPROVER), verify, signing_time(now))
