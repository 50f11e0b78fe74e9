"""Which policy applies. A change is never checked under its own policy, but under the one from before it.

`given` is a --policy, which overrides each choice. What a server obeys in a push is in `server_policy`. `on_disk`,
`at_head` and `or_defaults` are defined in `policies`, so that the commit hook need not load the rest.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.store.policy import policies, removed_keys, server_policy
from delegation_audit.store.policy.default_branch import DefaultBranch, default_branch_of_server
from delegation_audit.store.policy.policies import at_head as at_head
from delegation_audit.store.policy.policies import on_disk as on_disk
from delegation_audit.store.policy.policies import or_defaults as or_defaults
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.system.git.repo import Commit, Repo


def of_server(repo: Repo) -> Policy:
    """A bare repository's policy: the one that it follows, or its own less the keys removed on the default branch."""
    policy, _, follows = server_policy.own_policy(repo)
    if follows:
        return server_policy.followed(repo, policy, default_branch_of_server(repo))
    if policy.protect:
        branch = default_branch_of_server(repo)
        if branch.tip and policy.protects(branch.ref):
            return removed_keys.at_tip(repo, branch.tip).applied_to(policy)
    return policy


def of_repository(repo: Repo, given: Policy | None = None) -> Policy:
    """The policy for the records under our refs: the one on disk in a checkout, or a server's."""
    return given or (on_disk(repo.top) if repo.has_work_tree else of_server(repo))


def committed(repo: Repo) -> Policy:
    """The policy at HEAD in a checkout, or a server's. Nothing that is only on disk counts."""
    return at_head(repo) if repo.has_work_tree else of_server(repo)


def for_writing(repo: Repo | None, top: str) -> Policy:
    """The policy for adding to a plan: the one on disk, with HEAD's keys.

    A key that was only added on disk must neither seal nor approve.
    """
    policy = on_disk(top)
    if repo is None:
        return policy
    head = at_head(repo)
    approvers = policy.approvers if head.approvers is None else head.approvers
    protect = policy.protect
    if head.protect:
        protect = (protect or head.protect)._replace(
            revoked_keys=head.protect.revoked_keys, require_touch=head.protect.require_touch
        )
    return policy._replace(signers=head.signers or policy.signers, approvers=approvers, protect=protect)


def at_commit(repo: Repo, commit: str | None, where: str | None = None) -> Policy:
    """A commit's policy. With no commit, the defaults. `where` names the commit in an error."""
    return policies.from_tree(repo.tree(commit), where or f"at {(commit or '')[:12]}")


def for_commit(repo: Repo, commit: Commit, revision: str) -> Policy:
    """The policy for checking one commit: its first parent's, or its own if it changes nothing but the policy.

    A merge always goes by its first parent's, since it brings in more than it changes.
    """
    if len(commit.parents) < 2 and list(repo.changed_paths([commit.id])[commit.id]) == [POLICY_FILE]:
        return at_commit(repo, commit.id, f"at {revision}")
    return at_commit(repo, next(iter(commit.parents), None), f"at the parent of {revision}")


def for_range(repo: Repo, target: str, tip: str, commits: Iterable[str], ref: str | None) -> Policy:
    """The policy for checking a range: its target's.

    A range that changes nothing else can replace a broken policy. On a protected ref it goes by the last sound one.
    """
    try:
        return at_commit(repo, target)
    except CannotCheck:
        if {path for paths in repo.changed_paths(commits).values() for path in paths} != {POLICY_FILE}:
            raise
        at_commit(repo, tip)
        before = PolicyTimeline(repo, target).last_sound()
        return before if before.protects(ref) else Policy()


def for_witness(repo: Repo, base: str, commit: str, refs: Sequence[str]) -> Policy:
    """The policy for a witness's run: the base's. A change that mends a broken one goes by the last sound one."""
    try:
        return at_commit(repo, base)
    except CannotCheck:
        before = PolicyTimeline(repo, base).last_sound()
        if base == commit or not any(map(before.protects, refs)):
            raise
        return before


def governing(repo: Repo, ref: str, own: Policy, default: DefaultBranch | None) -> Policy:
    """The policy that judges a ref: the default branch's if that protects the ref, and otherwise the ref's `own`.

    So a branch from an old commit brings no old policy back. Anyone may have made a branch that only has a default's
    name, unless that name is protected too.
    """
    if default is None or default.tip is None or default.ref == ref:
        return own
    if own.protects(ref) and not (default.is_certain or own.protects(default.ref)):
        return own
    policy = PolicyTimeline(repo, default.tip).last_sound()
    return policy if policy.protects(ref) else own


def for_pushed_refs(
    repo: Repo, old_tips: Mapping[str, str | None], default_tip: str | None, given: Policy | None
) -> dict[str, Policy]:
    """The policy of each protected ref in a push to a remote: its default branch's, or else that of the ref itself."""

    @cache
    def at_tip(tip: str) -> Policy:
        commit = repo.commit(tip)
        return or_defaults(lambda: at_commit(repo, commit and commit.id))  # the push may be the one that mends it

    by_ref = {}
    for ref, old in old_tips.items():
        candidates = [given] if given else (at_tip(tip) for tip in (default_tip, old) if tip)
        if policy := next((candidate for candidate in candidates if candidate.protects(ref)), None):
            by_ref[ref] = policy
    return by_ref


def for_other_refs(repo: Repo, default_tip: str | None, given: Policy | None) -> Policy:
    """The policy for the tags and the names in a push to a remote: its default branch's."""
    return given or or_defaults(lambda: at_commit(repo, default_tip))
