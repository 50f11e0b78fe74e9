"""Which policy a server obeys in a push.

- A pinned policy, less the keys that the default branch's has dropped, where it protects that branch.
- With none pinned, the defaults. If the default branch's policy asks to protect refs, that policy judges their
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
from delegation_audit.system.git.repo import Repo

_OWN_SETTINGS = {"waivers", "enforce"}  # `waive` or a rollout makes such a file on a server that has no policy


class OwnPolicy(NamedTuple):
    """What the server's administrator has written."""

    policy: Policy
    is_installed: bool


class ServerPolicy(NamedTuple):
    policy: Policy
    requested: Policy | None = None  # the default branch's, for the refs that it protects


def own_policy(repo: Repo, given: Policy | None = None) -> OwnPolicy:
    """`given` is the hook's --policy."""
    path = f"{repo.common_dir}/{SERVER_POLICY_FILE}"
    if given:
        return OwnPolicy(given, is_installed=True)
    if not os.path.lexists(path):
        return OwnPolicy(Policy(), is_installed=False)
    data = policies.bytes_of(path)
    policy = policies.from_bytes(data, path)
    return OwnPolicy(policy, is_installed=bool(policy.protect or load_toml(data).keys() - _OWN_SETTINGS))


def choose(repo: Repo, own: OwnPolicy, branch: DefaultBranch, moves_branch: Callable[[], bool]) -> ServerPolicy:
    """A policy on the branch that cannot be read stops only a push that moves the branch."""
    policy = own.policy
    if branch.tip and policy.protects(branch.ref):
        return ServerPolicy(removed_keys.note_tip(repo, branch.tip).applied_to(policy))
    if own.is_installed:
        return ServerPolicy(policy)
    try:
        requested = asking_for_protection(repo, branch)
    except CannotCheck as error:
        if not moves_branch():
            return ServerPolicy(policy)
        raise CannotCheck(f"{error}. Ask the server's administrator to install a policy") from None
    if requested is None:
        return ServerPolicy(policy)
    enforce, waivers = policy.enforce and requested.enforce, {**requested.waivers, **policy.waivers}
    return ServerPolicy(policy, requested._replace(enforce=enforce, waivers=waivers))


def asking_for_protection(repo: Repo, branch: DefaultBranch) -> Policy | None:
    """The branch's policy, if it has [protect]. Raises CannotCheck for one that may have, and is not valid."""
    data = removed_keys.policy_bytes(repo.tree(branch.tip))
    if not any(b"protect" in line.partition(b"#")[0] for line in data.split(b"\n")):
        return None
    policy = policies.from_bytes(data, f"on {branch.name}")
    return policy if policy.protect else None
