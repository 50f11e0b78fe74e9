"""The server's copy of the branch that `land` lands."""

from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import push_commits, remote_refs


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

    def push(self, head: Commit) -> list[str]:
        """Moves the copy to a commit, and returns any refusal."""
        if not self._ref or self._seen == head.id:
            return []
        refusal = push_commits(self._repo, self._remote, {self._ref: head.id}, self._lease)
        self._seen = self._seen if refusal else head.id
        return refusal

    def delete_if_landed(self, landed: Commit) -> None:
        """Deletes a copy that has nothing more, unless the user has made it this branch's upstream."""
        repo = self._repo
        if (
            self._seen
            and repo.reaches([landed.id], self._seen)
            and repo.config(f"branch.{self.name}.merge") != self._ref
        ):
            with suppress(CannotCheck):  # a server may allow no deletions
                push_commits(repo, self._remote, {self._ref: ""}, "--no-verify", self._lease)

    @property
    def _lease(self) -> str:
        return f"--force-with-lease={self._ref}:{self._seen or ''}"
