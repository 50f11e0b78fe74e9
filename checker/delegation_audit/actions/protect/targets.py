"""Which ref a change is for, where that ref stands, and whose policy governs it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.store.checkpoints import sync
from delegation_audit.store.policy import policies
from delegation_audit.system.git.repo import Commit, Repo

_HEADS = "refs/heads/"


class Branch(NamedTuple):
    ref: str  # as the remote calls it
    tip: Commit
    is_certain: bool = True  # otherwise it is only taken for the default branch by its name


def full_name(repo: Repo, ref: str) -> str:
    """As the remote calls it. `origin/main` is main, or a check of it would find nothing protected, and pass."""
    remote, _, branch = ref.removeprefix("refs/remotes/").partition("/")
    if branch and not ref.startswith(_HEADS) and remote in repo.text("remote").split():
        named = repo.target_of(f"refs/remotes/{remote}/HEAD") if branch == "HEAD" else None
        return _HEADS + (named.removeprefix(f"refs/remotes/{remote}/") if named else branch)
    return ref if ref.startswith("refs/") else _HEADS + ref


def protects(policy: Policy, ref: str | None) -> bool:
    return bool(ref and policy.protect and policy.protect.covers(ref))


def default_branch(repo: Repo) -> Branch | None:
    """As this repository last saw it."""
    if not repo.has_work_tree and repo.branch and repo.head:
        return Branch(repo.branch, repo.head)
    tracking = f"refs/remotes/{sync.default_remote(repo) or 'origin'}/"
    named = repo.target_of(tracking + "HEAD")
    guesses = [prefix + name for prefix in (tracking, _HEADS) for name in ("main", "master")]
    for ref in [named, *guesses] if named else guesses:
        if tip := repo.commit(ref):
            return Branch(_HEADS + ref.removeprefix(tracking).removeprefix(_HEADS), tip, ref == named)
    return None


def governing_policy(repo: Repo, ref: str, own: Policy, default: Branch | None) -> Policy:
    """The default branch's governs every ref that it protects, so a branch from an old commit brings no old one back.

    `own` is the ref's. Anyone may have made a branch that only has a default's name, unless that is protected too.
    """
    if default is None or default.ref == ref:
        return own
    if protects(own, ref) and not (default.is_certain or protects(own, default.ref)):
        return own
    policy = last_sound_policy(repo, default.tip)
    return policy if protects(policy, ref) else own


def last_sound_policy(repo: Repo, tip: Commit) -> Policy:
    def versions() -> Iterator[str]:
        yield tip.id
        yield from repo.text("rev-list", "--first-parent", tip.id, "--", POLICY_FILE).split()

    for commit in versions():
        with suppress(CannotCheck):
            return policies.from_tree(repo.tree(commit), f"at {commit[:12]}")
    return Policy()


def refs_at(repo: Repo, revision: str, commit: Commit, default: Branch | None) -> list[str]:
    """The branches that a revision may stand for: the one that it names, or else those whose tip it is."""
    named = repo.text(
        "rev-parse", "--symbolic-full-name", "--verify", "--quiet", "--end-of-options", revision, allow=(1,)
    )
    if branch := _branch_name(named):
        return [branch]
    pointing = repo.text("for-each-ref", f"--points-at={commit.id}", "--format=%(refname)", _HEADS, "refs/remotes/")
    branches = filter(None, map(_branch_name, pointing.split()))
    return sorted(set(branches), key=lambda ref: (default is None or ref != default.ref, ref))


def _branch_name(ref: str) -> str | None:
    if ref.startswith(_HEADS):
        return ref
    if ref.startswith("refs/remotes/") and not ref.endswith("/HEAD"):
        return _HEADS + ref.split("/", 3)[-1]
    return None
