"""How `land` pushes the agent's branch. It never forces a push."""

from typing import NamedTuple

from delegation_audit.journal.records.policy import Policy
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import delete_refs, remote_refs

_HEADS = "refs/heads/"


class Pushed(NamedTuple):
    ref: str
    is_temporary: bool

    @property
    def name(self) -> str:
        return self.ref.removeprefix(_HEADS)

    def remove_if_temporary(self, repo: Repo, remote: str) -> None:
        if self.is_temporary:
            delete_refs(repo, remote, [self.ref])


def push_for_witness(repo: Repo, remote: str, head: Commit, policy: Policy) -> tuple[Pushed, list[str]]:
    """Under the branch's own name, unless that is protected or the server's has other commits. Returns any refusal."""
    own = repo.branch
    theirs = remote_refs(repo, remote, own).get(own) if own else None
    goes_on = theirs is None or (repo.commit(theirs) is not None and repo.reaches([head.id], theirs))
    if own and goes_on and not policy.protects(own):
        pushed = Pushed(own, is_temporary=False)
    else:
        pushed = Pushed(f"{_HEADS}land-{head.id[:12]}", is_temporary=True)
    return pushed, push(repo, remote, head.id, pushed.ref)


def push(repo: Repo, remote: str, commit: str, ref: str) -> list[str]:
    """With the user's own hooks. Returns what was said, if it was refused."""
    process = repo.start("push", "--quiet", "--no-follow-tags", "--", remote, f"{commit}:{ref}")
    said = b"".join(process.communicate()).decode(errors="replace")
    if not process.returncode:
        return []
    return [line.rstrip() for line in said.splitlines() if line.strip()] or ["git push failed"]
