"""A server's default branch."""

from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.system.git.repo import Repo

_USUAL = "refs/heads/main"


class DefaultBranch(NamedTuple):
    ref: str
    tip: str | None  # None until it is pushed

    @property
    def name(self) -> str:
        return self.ref.removeprefix("refs/heads/")


def default_branch(repo: Repo, refs: Mapping[str, str] | None = None) -> DefaultBranch:
    """The one that HEAD names. `git init` may name one that the team never pushes, and then main stands in."""
    refs = repo.refs("refs/heads/") if refs is None else refs
    ref = next((ref for ref in (repo.branch, _USUAL) if ref in refs), repo.branch or _USUAL)
    return DefaultBranch(ref, refs.get(ref))
