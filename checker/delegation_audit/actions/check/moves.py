"""What a push or a range brings, and what the receiving side already has."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.system.git.repo import Commit, Repo

WITNESS = checkpoint_refs.NAMESPACE + "witness/"
CHANGES = checkpoint_refs.NAMESPACE + "changes/"


class Update(NamedTuple):
    ref: str
    old: str | None
    new: str | None


class Move(NamedTuple):
    """An update of a ref to a commit."""

    ref: str
    old: Commit | None
    new: Commit


class Known(NamedTuple):
    """What the receiving side already has."""

    tips: Sequence[str]  # commits that these reach are not judged again
    branches: Sequence[str] = ()  # where a tracked record may be
    trunk: str | None = None  # a fault that the default branch has is not new on another
    live: Callable[[], list[Place]] = list
    parents: Sequence[str] = ()  # other tips whose commits are no delegate's
    checkpoints: str = checkpoint_refs.NAMESPACE  # the refs that hold published plans
    refs: Mapping[str, str] = {}  # its refs, by their names there
    default_ref: str | None = None
    proposed: str | None = None  # a ref that has not really moved, so its new tip makes no commit the parent's
    guards: Mapping[str, Policy] | None = None  # by ref, the policy that protects it there, if not the auditor's


class Push(NamedTuple):
    repo: Repo
    updates: list[Update]
    moves: list[Move]
    known: Known

    @property
    def had(self) -> list[str]:
        return [*self.known.tips, *(move.old.id for move in self.moves if move.old)]

    def arriving(self) -> list[Checkpoint]:
        named = (
            (ref, new)
            for ref, _, new in self.updates
            if ref.startswith(checkpoint_refs.LOCAL) and checkpoint_refs.parse_ref(ref)
        )
        tips = ((ref, self.repo.commit(new)) for ref, new in named if new)
        return [Checkpoint(ref, commit.id, commit.tree, commit.message) for ref, commit in tips if commit]

    def stored(self) -> list[Checkpoint]:
        return checkpoint_refs.list_checkpoints(self.repo, self.known.checkpoints)

    def published(self) -> list[Checkpoint]:
        """The checkpoints as they will be once the push has landed."""
        arriving = self.arriving()
        replaced = {one.ref for one in arriving}
        return [one for one in self.stored() if one.ref not in replaced] + arriving
