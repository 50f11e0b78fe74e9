"""Making sure that the plan which a person is shown is the one that stands now."""

from delegation_audit.actions.recover.restore import restore
from delegation_audit.errors import Refused
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place
from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.plan_index import Copy, PlanIndex
from delegation_audit.protect.gather.plans import Replayed
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.store.checkpoints import checkpoint_refs, sync
from delegation_audit.store.checkpoints.signatures import take_signatures
from delegation_audit.store.checkpoints.sync import SyncState
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.find import afresh
from delegation_audit.store.refs import FETCHED, RefView
from delegation_audit.system.git.repo import Commit, Repo


def catch_up(repo: Repo, auditor: Auditor, place: Place, remote: str) -> list[str]:
    """Brings an ignored plan up to its published version, where that loses nothing. Returns what there is to say."""
    take_signatures(repo, auditor, remote, place.name)
    (shared,) = sync.of_plans(repo, auditor, [afresh(place)]).values()
    if shared.state is SyncState.behind and not shared.by_signatures:
        restored = restore(repo, auditor, f"{place.name}/{plan_id(place)[:12]}", remote)
        restored.aside.reported()
        return [f"the copy here was behind {remote}, and was brought up to date, to seq {restored.seq}"]
    return [shared.describe(place.name)] if shared.state is SyncState.diverged else []


def all_copies(repo: Repo, auditor: Auditor, replay: Replay, tips: list[Commit]) -> list[Replayed]:
    """Every copy of a plan: the one here first, then those in checkpoints and in the trees of some commits."""
    place = replay.place
    index = PlanIndex(repo, auditor.policy, [tip.tree for tip in tips], EvidenceSources(RefView.of_clone(repo)))
    others: list[Copy] = []
    for copies in index.named(place.name):
        others += [copy for copy in copies if plan_id(copy.place) == plan_id(place)]
    return [Replayed(replay, None), *plans.replay_copies(auditor, others)]


def refuse_if_outdated(copies: list[Replayed]) -> None:
    """Refuses to go on if another copy has a later revision.

    An approval of an earlier revision would replace that of a later one, which may be narrower.
    """
    here = copies[0].replay
    for replay, checkpoint in copies[1:]:
        if not plans.is_usable(replay) or replay.chain.final[-1].id in here.chain.by_id:
            continue
        later = (
            f"nothing was signed: the copy of {here.place.name} here lacks revision {replay.chain.final[-1].revision}"
        )
        if checkpoint is None:
            raise Refused(f"{later}, which the remote has in a commit. Pull or merge that first")
        if checkpoint.ref.startswith(FETCHED):
            remote = checkpoint_refs.remote_of(checkpoint)
            raise Refused(f"{later}. `delegation-audit restore {here.place.name} --from {remote}` brings that")


def unfinished_amendment(replay: Replay) -> list[str]:
    """A warning for each amendment that was begun and not finished."""
    pending = (layout.PENDING_REVISION.fullmatch(name) for name in replay.place.listing(layout.REVISIONS))
    later = [int(match[1]) for match in pending if match and int(match[1]) > replay.chain.final[-1].revision]
    return [f"an amendment to revision {number} is not finished, and is not what you sign" for number in later]
