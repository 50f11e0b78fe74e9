"""An ignored plan and its checkpoint: the baseline that it has, and the checkpoint that it is due."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from delegation_audit.journal.engine.grading import graded
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.files import FILE, Place, is_inside
from delegation_audit.journal.rules.commits import writers
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.contents import contents, files_of, may_hold
from delegation_audit.store.checkpoints.write import CheckpointDraft, tree_id
from delegation_audit.store.plans.auditor import Assessment, Baseline
from delegation_audit.system.git.repo import Repo, identity


def by_plan(checkpoints: Iterable[Checkpoint]) -> dict[str, list[Checkpoint]]:
    grouped: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        grouped.setdefault(checkpoint.plan, []).append(checkpoint)
    return grouped


class Kept:
    def __init__(self, repo: Repo, place: Place, local: Mapping[str, list[Checkpoint]]) -> None:
        """`local` has this repository's checkpoints, `by_plan`."""
        self._repo = repo
        self._folder = place.folder
        self._namesakes = local.get(place.name, [])
        self.ref = checkpoint_refs.ref_for(place)
        self.own = next((checkpoint for checkpoint in self._namesakes if checkpoint.ref == self.ref), None)

    @cached_property
    def checkpointed(self) -> Baseline | None:
        """Its own checkpoint; else that of the plan that was in its folder before."""
        candidates = [self.own] if self.own else self._namesakes
        for checkpoint in candidates:
            place = checkpoint_refs.open_checkpoint(self._repo, checkpoint)
            if place and (self.own or (place.folder == self._folder and place.has_records)):
                return Baseline(place, accepted=checkpoint.accepted if self.own else {})
        return None

    def baselines(self) -> list[Baseline]:
        """With no checkpoint, HEAD's version, if the plan was tracked."""
        if self.checkpointed:
            return [self.checkpointed]
        if self.own:
            return []
        committed = Place(self._repo.tree(self._repo.head), self._folder)
        return [Baseline(committed)] if committed.has_records else []

    def holds_all_of(self, replay: Replay) -> bool:
        """Whether each file that an audit would read is, byte for byte, in the checkpoint, and nothing else is."""
        if self.own is None:
            return False
        checkpoint_refs.check_format(self.own.ref, self.own.message)
        saved_at = self.own.message.partition("\n")[0].rpartition(" at seq ")[2]
        if saved_at.isdigit() and saved_at != str(replay.seq):
            return False
        by_path, disk = contents(replay), replay.place.files
        if any(item.link or item.entry.kind != FILE for item in by_path.values()):
            return False
        return self._is_saved({path: disk.content_id(item.entry) for path, item in by_path.items()})

    def _is_saved(self, blobs: Mapping[str, str]) -> bool:
        return self.own is not None and self.own.tree == tree_id(self._repo.hash_name, blobs)

    def draft(self, assessed: Assessment, adopt: bool = False, with_head: bool = False) -> CheckpointDraft | None:
        """None if the checkpoint already has it all, and if asked, the parent's HEAD too."""
        replay, disk = assessed.replay, assessed.place.files
        if replay.skipped or not assessed.place.has_records:
            return None
        files = files_of(contents(replay))
        base = self.checkpointed if self.own else None
        blobs = {path: disk.content_id(entry) for path, entry in files.items()}
        stored = self._repo.files_in(self.own.tree) if self.own and base else {}
        if base and base.place.folder == self._folder:
            blobs = _carried(stored, replay) | blobs
        adopted = assessed.graded.errors if adopt else []
        is_parents = writers([replay]) and not self._repo.branch.startswith("refs/heads/dwp/PLAN_")
        head = f"Head: {self._repo.head.id}" if is_parents and self._repo.head else ""
        if self._is_saved(blobs) and self.own and not adopted and (head in self.own.message or not with_head):
            return None
        lines = [f"{'Adopt' if adopted else 'Checkpoint'} {ascii(assessed.place.name)[1:-1]} at seq {replay.seq}", ""]
        for finding in graded(assessed.audit.findings, replay.policy):
            lines.append(f"Accepted: {finding.fingerprint} {finding.severity} {finding.rule} seq {finding.seq or '-'}")
        lines += [f"Adopted: {finding.fingerprint} {finding.rule}" for finding in adopted]
        if adopted:
            lines.append(f"Adopted-By: {identity(self._repo)}")
        if head:
            lines.append(head)
        unstored = {path: entry for path, entry in files.items() if stored.get(path) != blobs[path]}
        return CheckpointDraft(self.ref, [self.own.commit] if self.own else [], "\n".join(lines), blobs, disk, unstored)


def _carried(stored: Mapping[str, str], replay: Replay) -> dict[str, str]:
    """A cited source file may have moved on since. The checkpoint keeps it as it was."""
    outside = {path: blob for path, blob in stored.items() if not is_inside(path, replay.place.folder)}
    allowed = may_hold(replay) if outside else set()
    return {path: blob for path, blob in outside.items() if path in allowed}
