"""Which policy a server obeys in a push.

- A pinned policy, less the keys that the default branch's has dropped, where it protects that branch.
- If it follows the default branch, the policy that this had before the push, with its own waivers and `enforce`.
- Otherwise the defaults. If the default branch's policy asks to protect refs, that policy judges their
  updates as well. It can only add demands, so a policy that an agent pushed frees nothing.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import SERVER_POLICY_FILE, Policy
from delegation_audit.journal.records.toml import load_toml
from delegation_audit.store.policy import policies, removed_keys
from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.store.policy.timeline import PolicyTimeline, policy_bytes
from delegation_audit.system.git.repo import Repo

FOLLOW_FILE, FOLLOW_TEXT = "delegation-audit.follow", b"version 1\n"
OWN_SETTINGS = {"waivers", "enforce"}  # `waive` or a rollout makes such a file on a server that has no policy


class OwnPolicy(NamedTuple):
    """The policy that the server's administrator has written, and whether the server follows its default branch."""

    policy: Policy
    is_installed: bool  # it is pinned
    follows: bool = False


class ServerPolicy(NamedTuple):
    """What a server obeys in one push."""

    policy: Policy
    requested: Policy | None = None  # the default branch's, for the refs that it protects


def own_policy(repo: Repo, given: Policy | None = None) -> OwnPolicy:
    """Reads what the server's administrator has installed. `given` is the hook's --policy, which overrides it."""
    path = f"{repo.common_dir}/{SERVER_POLICY_FILE}"
    if given:
        return OwnPolicy(given, is_installed=True)
    if not os.path.lexists(path):
        return OwnPolicy(Policy(), is_installed=False, follows=_follows(repo))
    data = policies.bytes_of(path)
    policy = policies.from_bytes(data, path)
    is_installed = bool(policy.protect or load_toml(data).keys() - OWN_SETTINGS)
    return OwnPolicy(policy, is_installed, follows=not is_installed and _follows(repo))


def _follows(repo: Repo) -> bool:
    path = f"{repo.common_dir}/{FOLLOW_FILE}"
    if not os.path.lexists(path):
        return False
    if policies.bytes_of(path).split() != FOLLOW_TEXT.split():
        raise CannotCheck(f"{path} was written by a later release of delegation-audit, or is damaged; upgrade this one")
    return True


def followed(repo: Repo, own: Policy, branch: DefaultBranch) -> Policy:
    """The policy of a server that follows its default branch, with the server's own waivers and `enforce`.

    It is the branch's last policy that protects the branch. That is its tip's, unless it was moved past the hook.
    """
    if branch.tip and (policy := PolicyTimeline(repo, branch.tip).last_protecting(branch.ref)):
        waivers, expired = {**policy.waivers, **own.waivers}, {**policy.expired, **own.expired}
        return policy._replace(enforce=own.enforce, waivers=waivers, expired=expired)
    raise CannotCheck(
        f"the server follows the policy on {branch.name}, which has none that protects it: "
        "ask the server's administrator to point HEAD at the right branch, or to install a policy"
    )


def choose(repo: Repo, own: OwnPolicy, branch: DefaultBranch, needs_policy: Callable[[], bool]) -> ServerPolicy:
    """Chooses the policy for a push, as this module's docstring lists.

    A policy on the branch that cannot be read stops only a push that `needs_policy`: of the branch, or of a tag.
    """
    policy = own.policy
    if own.follows:
        return ServerPolicy(followed(repo, policy, branch))
    if branch.tip and policy.protects(branch.ref):
        return ServerPolicy(removed_keys.note_tip(repo, branch.tip).applied_to(policy))
    if own.is_installed:
        return ServerPolicy(policy)
    try:
        requested = asking_for_protection(repo, branch)
    except CannotCheck as error:
        if not needs_policy():
            return ServerPolicy(policy)
        raise CannotCheck(f"{error}. Ask the server's administrator to install a policy") from None
    if requested is None:
        return ServerPolicy(policy)
    enforce, waivers = policy.enforce and requested.enforce, {**requested.waivers, **policy.waivers}
    return ServerPolicy(policy, requested._replace(enforce=enforce, waivers=waivers))


def asking_for_protection(repo: Repo, branch: DefaultBranch) -> Policy | None:
    """The branch's policy, if it has [protect]. Raises CannotCheck for a policy that may have it, and is not valid."""
    data = policy_bytes(repo.tree(branch.tip))
    if not any(b"protect" in line.partition(b"#")[0] for line in data.split(b"\n")):
        return None
    policy = policies.from_bytes(data, f"on {branch.name}")
    return policy if policy.protect else None
