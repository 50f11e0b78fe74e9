"""Which ref a name or a revision stands for."""

from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.system.git.repo import Commit, Repo

_HEADS = "refs/heads/"


def full_name(repo: Repo, ref: str) -> str:
    """As the remote calls it. `origin/main` is main, or a check of it would find nothing protected, and pass."""
    remote, _, branch = ref.removeprefix("refs/remotes/").partition("/")
    if branch and not ref.startswith(_HEADS) and remote in repo.text("remote").split():
        named = repo.target_of(f"refs/remotes/{remote}/HEAD") if branch == "HEAD" else None
        return _HEADS + (named.removeprefix(f"refs/remotes/{remote}/") if named else branch)
    return ref if ref.startswith("refs/") else _HEADS + ref


def refs_at(repo: Repo, revision: str, commit: Commit, default: DefaultBranch | None) -> list[str]:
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
