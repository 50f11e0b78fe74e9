"""Where a delegation may be on record: in plans on disk, in checkpoints, and in the trees of commits."""

import re
from collections.abc import Sequence
from functools import cached_property

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.files import FOLDER, Place
from delegation_audit.journal.rules.commits import Recorded
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.refs import MOST_NAMED, RefView, ref_part
from delegation_audit.store.worktree_index import longest
from delegation_audit.system.git import trees

_HEAD = re.compile(r"^Head: ([0-9a-f]{40,64})$", re.MULTILINE)


class DelegationIndex:
    """Looks delegations up by name, in the plans on disk, the checkpoints in view and the trees of some tips."""

    def __init__(self, view: RefView, auditor: Auditor, tips: Sequence[str], on_disk: list[Place]) -> None:
        self.repo = view.repo
        self.auditor = auditor
        self.consulted: list[Checkpoint] = []
        self._view = view
        self._tips = tips
        self._on_disk: dict[str, list[Place]] = {}
        for place in on_disk:
            self._on_disk.setdefault(place.name, []).append(place)
        self._tracked: dict[str | None, dict[str, dict[str, Place]]] = {}
        self._replays: dict[tuple[str, str | None], list[Replay]] = {}

    def find(self, name: str, without: str | None = None) -> list[Recorded]:
        """Each record of the delegation `<plan>/<id>`. There may be several, since two people's plans may share a name.

        `without` is a tip whose tree has no say.
        """
        plan, _, delegation = name.partition("/")
        if (plan, without) not in self._replays:
            self._replays[plan, without] = list(map(self.auditor.replay, longest(self._places(plan, without))))
        replays = self._replays[plan, without]
        return [
            Recorded(replay, replay.state.delegations[delegation])
            for replay in replays
            if delegation in replay.state.delegations
        ]

    def parents_heads(self, plan: str) -> list[str]:
        """Where the parent's checkout stood at each checkpoint that had a delegate open."""
        history = self.repo.commits([checkpoint.commit for checkpoint in self._checkpoints(plan)])
        return list({head for commit in history for head in _HEAD.findall(commit.message)})

    def _checkpoints(self, plan: str) -> list[Checkpoint]:
        """A plan's checkpoints, as they will be once a push has landed.

        Git may go through all refs to list those of one plan, so once many plans were asked for it lists them all.
        """
        if len(self._replays) < MOST_NAMED:
            visible = checkpoint_refs.visible_checkpoints(self._view, plan)
        else:
            visible = self._all_checkpoints.get(ref_part(plan), [])
        return list({checkpoint.ref: checkpoint for checkpoint in visible}.values())

    @cached_property
    def _all_checkpoints(self) -> dict[str, list[Checkpoint]]:
        """Every checkpoint in view, by its plan's name as the ref spells it."""
        by_name: dict[str, list[Checkpoint]] = {}
        for checkpoint in checkpoint_refs.visible_checkpoints(self._view):
            by_name.setdefault(checkpoint.tail.partition("/")[0], []).append(checkpoint)
        return by_name

    def _places(self, plan: str, without: str | None) -> list[Place]:
        checkpoints = self._checkpoints(plan)
        self.consulted += checkpoints
        opened = filter(None, (checkpoint_refs.open_checkpoint(self.repo, checkpoint) for checkpoint in checkpoints))
        if without not in self._tracked:
            self._tracked[without] = self._plans_in([tip for tip in self._tips if tip != without])
        return [*self._on_disk.get(plan, ()), *opened, *self._tracked[without].get(plan, {}).values()]

    def _plans_in(self, tips: list[str]) -> dict[str, dict[str, Place]]:
        """The tracked plans in the trees of these tips, by name and then by the id of the plan's folder."""
        tracked: dict[str, dict[str, Place]] = {}
        previous = self.repo.tree(None)
        for tree in map(self.repo.tree, dict.fromkeys(tips)):
            for (folder, _, entry), is_plan in trees.differing_folders(previous, tree, self.auditor.policy.globs):
                if is_plan and entry and entry.kind == FOLDER:
                    tracked.setdefault(folder.rpartition("/")[2], {})[entry.key] = Place(tree, folder)
            previous = tree
        return tracked
