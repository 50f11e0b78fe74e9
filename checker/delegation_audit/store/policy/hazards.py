"""Where a policy does not protect what it seems to. `install --server`, `doctor` and a push all say these."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.journal.records.policy_file import has_committer
from delegation_audit.journal.records.roles import ROLES
from delegation_audit.store.policy import key_hazards, policies, removed_keys
from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.store.policy.server_policy import OwnPolicy, asking_for_protection, followed
from delegation_audit.store.policy.timeline import policy_bytes
from delegation_audit.system.git.repo import Repo

_INSTALL = (
    "for the server's administrator: review the default branch's policy and follow it, "
    "with `install --server --follow`, or pin one with `install --server --policy FILE`"
)
_SETTINGS = ("plans", "require_plans", "require_published", "shared_paths", "rules", "addons", "witness")


class Hazard(NamedTuple):
    """A weakness in a policy or a server's set-up, and what mends it."""

    text: str
    fix: str


NOT_RECORDING = Hazard(
    "the server has no post-receive hook of ours, so landings are not recorded and no clone can verify them",
    "for the server's administrator: run `delegation-audit install --server`, then `delegation-audit record`",
)


def shown_refs(refs: Collection[str]) -> list[str]:
    """The refs less our own, which no policy protects."""
    return [ref for ref in refs if not ref.startswith("refs/delegation-audit/")]


def of_policy(policy: Policy, refs: Collection[str], default: str) -> Iterator[Hazard]:
    """The hazards of a policy by itself. `refs` are the repository's, and `default` is its default branch's."""
    for problem in policy.unusable_signers:
        yield Hazard(problem, "for a person: correct that line of the policy, or take it out")
    for problem in key_hazards.without_touch(policy):
        yield Hazard(problem, "for a person: list a hardware key in its place, from `ssh-keygen -t ed25519-sk`")
    for problem in key_hazards.hosts_keys(policy):
        yield Hazard(problem, "for a person: take it out, and sign a bot's work with `approve --change`")
    if missed := missing_ref(policy, refs, default):
        yield Hazard(missed, "for a person: correct protect.refs in the policy, or push that ref")


def missing_ref(policy: Policy, refs: Collection[str], default: str) -> str | None:
    """A warning if the policy protects no ref that exists, or names a missing one and not the default branch."""
    if policy.protect is None or not refs:
        return None
    if not policy.protect.refs:
        return "protect.refs is empty, so nothing is protected"
    if not any(map(policy.protects, refs)):
        if policy.protects(default):  # it has yet to be pushed
            return None
        return (
            f"the policy protects {_some(policy.protect.refs)}, but there is only {_some(refs)}: nothing is protected"
        )
    missing = [ref for ref in policy.protect.refs if not is_glob(ref) and ref not in refs]
    if missing and not policy.protects(default):
        return f"the policy protects {_some(missing)}, which does not exist, and not the default branch, {default}"
    return None


def of_server(repo: Repo, own: OwnPolicy, branch: DefaultBranch, refs: Collection[str]) -> Iterator[Hazard]:
    """The hazards of a server's policy, by itself and against the one on its default branch."""
    yield from of_policy(own.policy, refs, branch.ref)
    try:
        if own.follows:
            yield from of_policy(followed(repo, own.policy, branch), refs, branch.ref)
        elif own.policy.protect:
            yield from _against_branch(repo, own.policy, branch)
        elif requested := asking_for_protection(repo, branch):
            yield _protection_requested(own, requested, branch)
            if not own.is_installed:
                yield from of_policy(requested, refs, branch.ref)
    except CannotCheck as error:
        yield Hazard(str(error), _INSTALL if own.policy.protect is None else "for a person: correct it")


def _protection_requested(own: OwnPolicy, requested: Policy, branch: DefaultBranch) -> Hazard:
    asked = f"the policy on {branch.name} asks to protect {_some(requested.protect.refs if requested.protect else ())}"
    if own.is_installed:
        return Hazard(f"{asked}, but the server's has no [protect]: nothing is protected", _INSTALL)
    return Hazard(
        f"{asked}, and the server has no policy: it judges those refs by {branch.name}'s, which nobody installed",
        _INSTALL,
    )


def _against_branch(repo: Repo, pinned: Policy, branch: DefaultBranch) -> Iterator[Hazard]:
    """The hazards of a pinned policy that has fallen behind the default branch's."""
    if branch.tip is None:
        return
    if pinned.protects(branch.ref):
        keys = removed_keys.at_tip(repo, branch.tip)
        if lost := keys.lost(pinned):
            names = _some([f"{signer.name} as {role.name}" for role, signer in lost])
            yield Hazard(f"removed from the policy on {branch.name}, and so no longer counted: {names}", _INSTALL)
        if has_committer(pinned) and not has_committer(keys.applied_to(pinned)):
            yield Hazard("no committer is left, so no push can change the policy", _INSTALL)
    data = policy_bytes(repo.tree(branch.tip))
    if data and (settings := differences(pinned, policies.from_bytes(data, f"on {branch.name}"))):
        yield Hazard(f"the server's policy differs from the one on {branch.name} in {_some(settings)}", _INSTALL)


def differences(ours: Policy, theirs: Policy) -> list[str]:
    """The names of the settings in which two policies differ. Waivers and `enforce` are a server's own."""
    names = [role.setting for role in ROLES if set(ours.lines_of(role)) != set(theirs.lines_of(role))]
    names += [name for name in _SETTINGS if getattr(ours, name) != getattr(theirs, name)]
    if ours.protect and theirs.protect:
        if set(ours.pgp_committers) != set(theirs.pgp_committers):
            names.append("protect.pgp_committers")
        if ours.protect.revoked_keys != theirs.protect.revoked_keys:
            names.append("protect.revoked_keys")
    if _obeyed_of_protect(ours) != _obeyed_of_protect(theirs):
        names.append("[protect]")
    for table, field in (("[approvals]", "approvers"), ("[witness]", "witnesses")):
        if (getattr(ours, field) is None) != (getattr(theirs, field) is None):
            names.append(table)
    return names


def _obeyed_of_protect(policy: Policy) -> Protect | None:
    """A policy's [protect], less the keys, which are compared apart, and `verify_from`, which no server reads."""
    if policy.protect is None:
        return None
    return policy.protect._replace(committers=(), pgp_committers=(), revoked_keys=(), verify_from=None)


def _some(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    shown = [clip(name, 80) for name in list(names)[:5]]
    rest = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return (", ".join(shown) or "nothing") + rest
