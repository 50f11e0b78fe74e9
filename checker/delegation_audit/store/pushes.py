"""What a push or a range brings, and what the receiving side already has."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import Place
from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.store.refs import RefView, is_record_ref
from delegation_audit.store.worktree_index import branch_delegation
from delegation_audit.system.git.repo import Commit
from delegation_audit.system.git.walks import new_commits

_ID = "[0-9a-f]{40}|[0-9a-f]{64}"
RECEIVE = re.compile(rf"(?P<old>{_ID}) (?P<new>{_ID}) (?P<ref>[^ \0]+)")
# The local ref comes first, as the user typed it, and may have spaces.
PUSH = re.compile(rf".+ (?P<new>{_ID}) (?P<ref>[^ \0]+) (?P<old>{_ID})")


class RefUpdate(NamedTuple):
    """One ref of a push, with its old and its new object. None stands for no ref."""

    ref: str
    old: str | None
    new: str | None


class Move(NamedTuple):
    """An update of a ref to a commit."""

    ref: str
    old: Commit | None
    new: Commit


class Destination(NamedTuple):
    """What the receiving side already has."""

    tips: Sequence[str]  # commits that these reach are not checked again
    branches: Sequence[str]  # the tips in which a tracked plan may be
    default: DefaultBranch  # a fault that it has is not new on another branch
    refs: RefView
    plans_on_disk: Callable[[], list[Place]] = list


class Push:
    """The updates of one push, and the commits that they bring to the receiving side."""

    def __init__(self, updates: list[RefUpdate], destination: Destination) -> None:
        self.repo = destination.refs.repo
        self.updates = updates
        self.destination = destination
        self.refs = destination.refs._replace(arriving={ref: new for ref, _, new in updates if new})

    @cached_property
    def moves(self) -> list[Move]:
        """The updates that put a commit on a ref which holds none of our records."""
        moves = []
        for ref, old, new in self.updates:
            if new and not is_record_ref(ref) and (tip := self.repo.commit(new)):
                moves.append(Move(ref, self.repo.commit(old) if old else None, tip))
        return moves

    @property
    def had(self) -> list[str]:
        """The tips that the receiving side had before the push."""
        return [*self.destination.tips, *(move.old.id for move in self.moves if move.old)]

    @cached_property
    def commits(self) -> list[Commit]:
        """The commits that are new to the receiving side, parents first."""
        return new_commits(self.repo, [move.new.id for move in self.moves], self.had) if self.moves else []

    @property
    def parents_tips(self) -> list[str]:
        """The new tips of branches that are no delegate's."""
        branches = (move for move in self.moves if move.ref.startswith("refs/heads/"))
        return [move.new.id for move in branches if not branch_delegation(move.ref)]


def parse_updates(data: bytes, form: re.Pattern[str]) -> list[RefUpdate]:
    """The updates in the lines that git gives a hook. `form` is RECEIVE or PUSH."""
    updates = []
    for line in filter(None, (os.fsdecode(line.strip()) for line in data.split(b"\n"))):
        match = form.fullmatch(line)
        if match is None:
            raise CannotCheck(f"the hook was given a line that is not a ref update: {clip(line)}")
        old, new = (match[side] if match[side].strip("0") else None for side in ("old", "new"))
        updates.append(RefUpdate(match["ref"], old, new))
    return updates
