"""How a plan's checkpoint stands to the published one, as that was last seen."""

import shlex
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import journal, layout
from delegation_audit.journal.records.files import Place, is_inside
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.refs import FETCHED, RefView
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote


class SyncState(StrEnum):
    unpublished = "unpublished"
    published = "published"
    ahead = "ahead"
    behind = "behind"
    diverged = "diverged"


class Sync(NamedTuple):
    """How a plan here stands to its published version."""

    state: SyncState
    remote: str | None = None
    by_signatures: bool = False  # it lacks nothing else
    unsent: bool = False  # it has signatures that the published version lacks

    def way_on(self, plan: str) -> str | None:
        """What to run to bring the two versions together, or None if there is nothing to suggest."""
        take = f"`delegation-audit restore {shlex.quote(plan)} --from {shlex.quote(self.remote or '')}`"
        if self.by_signatures:
            return f"`delegation-audit fetch {shlex.quote(self.remote or '')}` brings in the signatures that it lacks"
        if self.unsent and self.state is SyncState.behind:
            return f"{take} brings in the rest and keeps your signatures; then `delegation-audit publish` sends them"
        return {
            SyncState.ahead: "`delegation-audit publish` sends the rest",
            SyncState.behind: f"{take} brings in the rest",
            SyncState.diverged: (
                f"{take} takes the published version, sets ours aside, and lists the events to do again"
            ),
        }.get(self.state)

    def describe(self, plan: str) -> str:
        return ": ".join(filter(None, [f"{plan} {self}", self.way_on(plan)]))

    def __str__(self) -> str:
        return {
            SyncState.unpublished: "is unpublished",
            SyncState.published: f"is as published on {self.remote}",
            SyncState.ahead: f"is ahead of {self.remote}",
            SyncState.behind: f"is behind {self.remote}",
            SyncState.diverged: f"has diverged from {self.remote}",
        }[self.state]


def compare(auditor: Auditor, ours: Place, theirs: Place | None) -> Sync:
    """How our version stands to theirs, for sending. A finished plan that is only behind counts as published."""
    synced = _standing(auditor, ours, theirs)
    only_lags = synced.state is SyncState.behind and not synced.unsent
    if theirs and only_lags and auditor.is_finished(ours) and auditor.is_finished(theirs):
        return Sync(SyncState.published)
    return synced


def _standing(auditor: Auditor, ours: Place, theirs: Place | None) -> Sync:
    """How two versions stand, by the records that they hold. Two clones may have made different commits of them."""
    if theirs is None:
        return Sync(SyncState.unpublished)
    names, their_names = approval_files(ours).keys(), approval_files(theirs).keys()
    lacking, unsent = auditor.losses(theirs, ours), bool(names - their_names)
    if not lacking:
        sizes = {(sum(map(len, journal.line_lists(place))), len(approval_files(place))) for place in (ours, theirs)}
        return Sync(SyncState.published if len(sizes) == 1 else SyncState.ahead, unsent=unsent)
    if _are_signatures(lacking, ours):
        return Sync(SyncState.behind, by_signatures=bool(their_names - names), unsent=unsent)
    state = SyncState.behind if _are_signatures(auditor.losses(ours, theirs), theirs) else SyncState.diverged
    return Sync(state, unsent=unsent)


def _are_signatures(losses: list[Finding], place: Place) -> bool:
    """Whether all that one version lacks is signatures. Signatures that were made in two clones never conflict."""
    return all(is_inside(loss.path or "", f"{place.label}/{layout.APPROVALS}") for loss in losses)


def of_plans(repo: Repo, auditor: Auditor, places: Collection[Place]) -> dict[Place, Sync]:
    """How each plan on disk stands to its fetched checkpoint: the default remote's, or else any remote's."""
    remote = default_remote(repo)
    tails = {place: checkpoint_refs.tail_of(place) for place in places}
    fetched: dict[str, Checkpoint] = {}
    any_remote = RefView(repo, (f"{FETCHED}*/",))
    for view in [RefView.of_remote(repo, remote), any_remote] if remote else [any_remote]:
        names = {place.name for place, tail in tails.items() if tail not in fetched}
        for checkpoint in checkpoint_refs.checkpoints_of(view, names):
            fetched.setdefault(checkpoint.tail, checkpoint)
    by_place = {}
    for place, tail in tails.items():
        theirs = fetched.get(tail)
        synced = _standing(auditor, place, theirs and checkpoint_refs.open_checkpoint(repo, theirs))
        by_place[place] = synced._replace(remote=theirs and checkpoint_refs.remote_of(theirs))
    return by_place
