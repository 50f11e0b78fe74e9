"""The policy's part in `install --server`."""

import os
from collections.abc import Iterator
from contextlib import suppress

import tomlkit

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import SERVER_POLICY_FILE, Policy, Protect
from delegation_audit.journal.records.policy_file import has_committer
from delegation_audit.journal.records.roles import COMMITTER, ROLES
from delegation_audit.journal.records.signers import read_signer
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.setup import copies
from delegation_audit.store.policy import hazards, key_hazards, policies, removed_keys
from delegation_audit.store.policy.default_branch import DefaultBranch, default_branch_of_server
from delegation_audit.store.policy.server_policy import (
    FOLLOW_FILE,
    FOLLOW_TEXT,
    OWN_SETTINGS,
    asking_for_protection,
    own_policy,
)
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import write_whole


def install_policy(repo: Repo, source: str) -> Iterator[str]:
    """Copies a policy to the server, unless it cannot do its job. The caller holds the lock of the git directory."""
    data, refs = policies.bytes_of(source), repo.refs()
    policy, branch = policies.from_bytes(data, source), default_branch_of_server(repo, refs)
    if problems := _refusals(policy, hazards.shown_refs(refs), branch):
        raise CannotCheck(f"the policy {source} was not installed: {'; '.join(problems)}")
    restored = list(_restored(repo, policy, branch))
    yield from _copy(repo, data)
    with suppress(FileNotFoundError):
        os.unlink(f"{repo.common_dir}/{FOLLOW_FILE}")
    removed_keys.start_afresh(repo, branch.tip)
    yield from restored


def follow(repo: Repo, asked: bool) -> Iterator[str]:
    """Has the server obey its default branch's policy.

    Unless `asked`, a server that pins a policy is left as it is, and it is no error if there is nothing to follow.
    """
    if not asked and own_policy(repo).is_installed:
        return
    branch = default_branch_of_server(repo)
    try:
        policy = asking_for_protection(repo, branch)
    except CannotCheck:
        if asked:
            raise
        return
    if policy is None or not policy.protects(branch.ref):
        if asked:
            raise CannotCheck(f"there is nothing to follow: push a policy to {branch.name} that protects it")
        return
    write_whole(f"{repo.common_dir}/{FOLLOW_FILE}", [FOLLOW_TEXT], repo.common_dir, 0o644)
    yield from _unpin(repo)
    yield f"follows the policy on {branch.name}: each push is judged by the one that it had before"
    if not has_committer(policy):
        yield "warning: it lists no committer, so no push can change it"


def _unpin(repo: Repo) -> Iterator[str]:
    """Takes the pinned policy out of the server's file, leaving only the server's own settings. A copy is kept."""
    path = f"{repo.common_dir}/{SERVER_POLICY_FILE}"
    if not own_policy(repo).is_installed:
        return
    own = {name: value for name, value in load_toml(policies.bytes_of(path)).items() if name in OWN_SETTINGS}
    yield f"the pinned policy is now {copies.save(repo, path)}; its waivers and `enforce` stay in {path}"
    write_whole(path, [tomlkit.dumps(own).encode()], repo.common_dir, 0o644)


def _refusals(policy: Policy, refs: list[str], branch: DefaultBranch) -> list[str]:
    """Why a policy cannot do its job.

    A pattern may wait for its first ref. A whole name that matches nothing, beside a default branch, is a slip.
    """
    problems = [*policy.unusable_signers, *key_hazards.refused_by_gpg(policy)]
    names_a_ref = policy.protect is not None and not all(map(is_glob, policy.protect.refs))
    if names_a_ref and branch.tip and not any(map(policy.protects, refs)):
        problems.append(
            f"{hazards.missing_ref(policy, refs, branch.ref)}. Correct protect.refs, or push that ref first"
        )
    return problems


def _restored(repo: Repo, policy: Policy, branch: DefaultBranch) -> Iterator[str]:
    """Warnings for the keys that this policy makes count again, though the default branch has removed them."""
    if branch.tip is None or not policy.protects(branch.ref):
        return
    try:
        lost = removed_keys.at_tip(repo, branch.tip).lost(policy)
    except CannotCheck:  # installing is what mends it
        yield f"warning: {removed_keys.KEYS_FILE} could not be read, so every key of this policy counts"
        return
    for role, signer in lost:
        yield f"warning: {signer.name} counts as {role.name} again, though it was removed on {branch.name}"


def _copy(repo: Repo, data: bytes) -> Iterator[str]:
    target = f"{repo.common_dir}/{SERVER_POLICY_FILE}"
    if os.path.isfile(target) and policies.bytes_of(target) == data:
        yield f"{target} is that policy already"
        return
    try:
        if os.path.lexists(target):
            yield f"the server had another policy, which may hold waivers: a copy is at {copies.save(repo, target)}"
        write_whole(target, [data], repo.common_dir, 0o644)
    except OSError as error:
        raise CannotCheck(f"{target} could not be replaced: {error.strerror}") from None
    yield f"copied the policy to {target}"


def warnings(repo: Repo) -> Iterator[str]:
    """The server's hazards as it now stands and, with no policy pinned, the keys that it trusts."""
    own, refs = own_policy(repo), repo.refs()
    branch = default_branch_of_server(repo, refs)
    for hazard in hazards.of_server(repo, own, branch, hazards.shown_refs(refs)):
        yield f"warning: {hazard.text}; {hazard.fix}"
    if not own.is_installed and (requested := asking_for_protection(repo, branch)):
        yield from _trusted(requested)
        try:
            yield from (f"warning: {problem}" for problem in key_hazards.refused_by_gpg(requested))
        except CannotCheck as error:
            yield f"warning: {error}"


def _trusted(policy: Policy) -> Iterator[str]:
    protect = policy.protect or Protect(())
    for role in ROLES:
        for signer in map(read_signer, policy.lines_of(role)):
            if signer.key and not signer.problem and signer.key not in protect.revoked_keys:
                yield f"trusts {signer.name} as {role.name}, with the key that ends in {signer.key[-12:]}"
    for key in protect.pgp_committers:
        if key.fingerprint not in protect.revoked_fingerprints:
            yield f"trusts {key.name} as {COMMITTER.name}, with the OpenPGP key {key.fingerprint}"
