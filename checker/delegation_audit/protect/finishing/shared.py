"""What a repository has last seen of the remote: its protected refs, and each plan as it is shared there."""

from functools import cached_property
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.refs import PLANS, ref_part
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote

_HEADS = "refs/heads/"
_MOST_LOOKUPS = 8  # after so many, all checkpoints are listed once


class SharedPlan(NamedTuple):
    """A plan as others can see it."""

    place: Place
    checkpoint: Checkpoint | None = None  # none for a tracked plan


class Shared:
    """The protected refs and the plans as the remote had them at the last fetch."""

    def __init__(self, repo: Repo, policy: Policy) -> None:
        self._repo = repo
        self._policy = policy
        self._lookups = 0

    @cached_property
    def _remote(self) -> str | None:
        return default_remote(self._repo) if self._repo.has_work_tree else None

    @cached_property
    def tips(self) -> dict[str, str]:
        """The tip of each protected ref.

        An agent can move a local branch, so those count only where there is no remote.
        """
        if self._remote:
            prefix = f"refs/remotes/{self._remote}/"
            refs = {_HEADS + ref.removeprefix(prefix): tip for ref, tip in self._repo.refs(prefix).items()}
        elif self._repo.has_work_tree and self._repo.text("remote"):
            refs = {}
        else:
            refs = self._repo.refs(_HEADS)
        return {ref: tip for ref, tip in refs.items() if self._policy.protects(ref) and ref != _HEADS + "HEAD"}

    @cached_property
    def default_ref(self) -> str | None:
        branch = default_branch_seen_from(self._repo)
        return branch.ref if branch and branch.ref in self.tips else None

    @cached_property
    def _trees(self) -> list[Tree]:
        """The trees of the protected tips, the default branch's first."""
        refs = sorted(self.tips, key=lambda ref: ref != self.default_ref)
        commits = filter(None, (self._repo.commit(self.tips[ref]) for ref in refs))
        return list(map(self._repo.tree, commits))

    def plan(self, place: Place) -> SharedPlan | None:
        """A plan as a protected ref tracks it; or else its published checkpoint, or with none seen, the one here."""
        own_id = plan_id(place)
        for tree in self._trees:
            tracked = Place(tree, place.folder)
            if tracked.has_records and plan_id(tracked) == own_id:
                return SharedPlan(tracked)
        checkpoint = self.checkpoint(f"{ref_part(place.name)}/{own_id[:12]}")
        try:
            opened = checkpoint_refs.open_checkpoint(self._repo, checkpoint) if checkpoint else None
        except CannotCheck:
            return None  # the plan is then unfinished, and `check --checkpoints` says what is wrong
        return SharedPlan(opened, checkpoint) if opened and opened.root == place.root else None

    def checkpoint(self, tail: str) -> Checkpoint | None:
        """The fetched checkpoint whose ref ends in `tail`, or else the local one."""
        self._lookups += 1
        return (self._listed(tail) if self._lookups <= _MOST_LOOKUPS else self._all).get(tail)

    @cached_property
    def _all(self) -> dict[str, Checkpoint]:
        return self._listed("")

    def _listed(self, tail: str) -> dict[str, Checkpoint]:
        folders = [PLANS.local, PLANS.fetched_from(self._remote)] if self._remote else [PLANS.local]
        listed = checkpoint_refs.list_checkpoints(self._repo, *(folder + tail for folder in folders))
        fetched_last = sorted(listed, key=lambda checkpoint: not checkpoint.ref.startswith(PLANS.local))
        return {checkpoint.tail: checkpoint for checkpoint in fetched_last}

    def as_it_was(self, plan: SharedPlan, commit: str, time: int) -> Place | None:
        """A tracked plan as that commit has it, and an ignored one as its last checkpoint up to that time."""
        if plan.checkpoint is None:
            return Place(self._repo.tree(commit), plan.place.folder)
        earlier = plan.checkpoint.commit
        while self._time_of(earlier) > time:
            parents = self._repo.objects.header(earlier, "parent")
            if not parents:
                return None
            earlier = parents[0]
        if earlier == plan.checkpoint.commit:
            return plan.place
        return checkpoint_refs.locate(self._repo.tree(earlier), plan.place.name)

    def _time_of(self, commit: str) -> float:
        match " ".join(self._repo.objects.header(commit, "committer")[:1]).split():
            case [*_, time, _] if time.isascii() and time.isdigit():
                return float(time)
        return float("inf")
