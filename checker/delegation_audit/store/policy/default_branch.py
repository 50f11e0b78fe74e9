"""The default branch, whose policy governs the protected refs."""

from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote

_USUAL = "refs/heads/main"


class DefaultBranch(NamedTuple):
    ref: str
    tip: str | None  # None until it is pushed
    is_certain: bool = True  # otherwise it is only taken for the default branch by its name

    @property
    def name(self) -> str:
        return self.ref.removeprefix("refs/heads/")


def default_branch_of_server(repo: Repo, refs: Mapping[str, str] | None = None) -> DefaultBranch:
    """The branch that a server's HEAD names. `git init` may name one that is never pushed, and then main stands in."""
    refs = repo.refs("refs/heads/") if refs is None else refs
    ref = next((ref for ref in (repo.branch, _USUAL) if ref in refs), repo.branch or _USUAL)
    return DefaultBranch(ref, refs.get(ref))


def default_branch_seen_from(repo: Repo) -> DefaultBranch | None:
    """The default branch as this repository last saw it, under the remote's name for it. None if nothing fits."""
    if not repo.has_work_tree and repo.branch and repo.head:
        return DefaultBranch(repo.branch, repo.head.id)
    tracking = f"refs/remotes/{default_remote(repo) or 'origin'}/"
    named = repo.target_of(tracking + "HEAD")
    guesses = [prefix + name for prefix in (tracking, "refs/heads/") for name in ("main", "master")]
    candidates = [named, *guesses] if named else guesses
    tips = repo.refs(*candidates)  # for a full name that is missing, git would go on to a tag of that name
    for ref in candidates:
        if ref in tips:
            name = ref.removeprefix(tracking).removeprefix("refs/heads/")
            return DefaultBranch(f"refs/heads/{name}", tips[ref], is_certain=ref == named)
    return None
