"""The server's copy of the branch that `land` lands."""

from collections.abc import Iterable
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import push_commits, remote_refs
from delegation_audit.trust.formats.land_request import BranchCopy


class ServerCopy:
    """A remote's branch of the same name as the one here. Each write holds a lease on the tip that was last seen."""

    def __init__(self, repo: Repo, remote: str, ref: str) -> None:
        """With an empty `ref`, as for a detached HEAD, there is no copy and none is made."""
        self._repo, self._remote, self._ref = repo, remote, ref
        self.name = ref.removeprefix("refs/heads/")
        self._seen: str | None = None

    def added_by_others(self, landed: Commit) -> str | None:
        """The copy's tip, if it has not landed and this branch has never had it.

        A reflog remembers what was amended.
        """
        repo = self._repo
        self._seen = tip = remote_refs(repo, self._remote, self._ref).get(self._ref) if self._ref else None
        if tip is None or repo.commit(tip) is None:
            return tip
        had = repo.text("rev-list", "--walk-reflogs", self._ref, "--").split()
        return None if repo.reaches([landed.id, repo.resolve(self._ref) or landed.id, *had], tip) else tip

    def lease_for(self, head: Commit) -> str | None:
        """The option for a push that moves the copy to a commit, or None if it is there.

        From now on it counts as there.
        """
        if not self._ref or self._seen == head.id:
            return None
        lease, self._seen = f"--force-with-lease={self._ref}:{self._seen or ''}", head.id
        return lease

    @property
    def as_left(self) -> BranchCopy | None:
        """The copy, for a request. It is kept after the landing if the user has made it this branch's upstream."""
        is_kept = self._repo.config(f"branch.{self.name}.merge") == self._ref
        return BranchCopy(self._ref, self._seen, is_kept) if self._ref else None


def delete_if_landed(repo: Repo, remote: str, copies: Iterable[BranchCopy | None], landed: str) -> None:
    """Deletes the server's copies of some branches, where each is as `land` left it and all of that has landed."""
    tips = {copy.ref: copy.tip for copy in copies if copy and copy.tip and not copy.is_kept and repo.commit(copy.tip)}
    leases = {ref: f"--force-with-lease={ref}:{tip}" for ref, tip in tips.items() if repo.reaches([landed], tip)}
    if leases:
        with suppress(CannotCheck):  # a server may allow no deletions
            push_commits(repo, remote, dict.fromkeys(leases, ""), "--no-verify", *leases.values())
