"""`approve`: show a person what stands now, and sign that if they agree."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from delegation_audit.actions.approve import current, custody, proposals, published, signing
from delegation_audit.actions.approve.lines import Line
from delegation_audit.actions.approve.proposals import ApproversClone, Asked, Proposal
from delegation_audit.actions.context import Context
from delegation_audit.actions.delegate.plan import find_plan
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.protect.records import requests
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.find import afresh, read_checkout
from delegation_audit.store.policy import choice
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote
from delegation_audit.trust.formats.land_request import SentSignOff

# Is given what the person is to read, warnings, and whether to offer that the tests may change. It raises Refused
# unless they agree, and returns whether they took that offer.
Confirm = Callable[[list[Line], list[str], bool], bool]
_NOT_ASKED_FOR = "the policy has no [approvals], so nothing here asks for it"


class Approved(NamedTuple):
    """Where a signature on a plan was stored."""

    plan: str
    revision: int
    path: str  # of the new file, or the ref of the published checkpoint that has it
    is_tracked: bool
    is_in_git: bool
    notes: list[str]
    published_on: str | None = None
    unsent: Sequence[str] = ()  # why the remote does not have it


def approvers_clone(repo: Repo) -> ApproversClone:
    """The clone in which a person signs. It has just fetched, and goes by the policy that the remote has now."""
    remote = Remote(repo, choice.or_defaults(lambda: choice.committed(repo)))
    return ApproversClone(Context(repo, remote.policy_for(remote.default_ref, remote.default_tip), Cache()), remote)


def approve_plan(plan: str, asked: Asked, width: int, confirm: Confirm) -> Approved:
    """Shows and signs a plan that is on disk, or else one that is published."""
    repo = None if os.path.lexists(plan) else Repo.around()
    if repo and default_remote(repo) and not _is_on_disk(repo, plan):
        clone = approvers_clone(repo)
        if checkpoint := published.find_published(repo, clone.remote.name or "", plan):
            return approve_published(clone, checkpoint, asked, width, confirm)
    return approve_on_disk(plan, asked, width, confirm)


def _is_on_disk(repo: Repo, plan: str) -> bool:
    places = read_checkout(repo, choice.on_disk(repo.top)).places if repo.has_work_tree else []
    return any(plan in (place.name, place.label) for place in places)


def _agreed(proposal: Proposal, warnings: list[str], confirm: Confirm) -> Approval:
    """Shows a proposal, and returns the approval that the person agreed to."""
    if confirm(proposal.lines, warnings, proposal.offers_tests):
        return proposal.unsigned._replace(tests_may_change=True)
    return proposal.unsigned


def approve_published(
    clone: ApproversClone,
    checkpoint: Checkpoint,
    asked: Asked,
    width: int,
    confirm: Confirm,
    sent: SentSignOff | None = None,
) -> Approved:
    """Shows and signs a plan by its published checkpoint.

    Nothing is written to the disk, so the signature is sent at once.
    """
    repo, auditor, remote = clone.repo, clone.context.auditor, clone.remote.name or ""
    key = signing.approval_key(repo)
    if clone.remote.is_unreachable:
        raise CannotCheck(f"nothing was signed: {clone.remote.warnings[0]}")
    checkpoint = published.find_published(repo, remote, f"{checkpoint.plan}/{checkpoint.short_id}") or checkpoint
    replay = auditor.replay(published.open_published(repo, checkpoint))
    if not plan_id(replay.place).startswith(checkpoint.short_id):
        raise Refused(f"nothing was signed: {checkpoint.ref} holds another plan than it names")
    if asked.signoff is not None and sent is None:
        asked, sent = _with_request(clone, checkpoint, asked)
    if asked.signoff is not None and asked.change is None:
        raise Refused(f"nothing was signed: {checkpoint.plan} is not on disk, so name its work with --change REV")
    proposal = proposals.propose(clone, replay, asked, width, sent)
    unsigned = _agreed(
        proposal, [*clone.remote.warnings, *map(str, custody.usable_keys(repo, auditor.policy))], confirm
    )
    signed = signing.signed_approval(unsigned, key, auditor.policy)
    ref = published.publish_signature(repo, remote, checkpoint, signed, proposal.revision)
    notes = [_NOT_ASKED_FOR] if auditor.policy.approvers is None else []
    return Approved(checkpoint.plan, proposal.revision, ref, False, True, notes, remote)


def _with_request(clone: ApproversClone, checkpoint: Checkpoint, asked: Asked) -> tuple[Asked, SentSignOff | None]:
    """The options with the ref and the work of the latest request that carries their sign-off, and that sign-off."""
    found = requests.fetch(
        clone.repo, clone.remote.name or "", clone.remote.records, clone.context.policy.approval_days
    )
    for request, _ in reversed(found.posted):
        for sent in request.signoffs:
            if (sent.plan, sent.event["seq"]) == (checkpoint.tail, asked.signoff):
                return asked._replace(refs=asked.refs or [request.ref], change=asked.change or request.commit), sent
    return asked, None


def approve_on_disk(plan: str, asked: Asked, width: int, confirm: Confirm) -> Approved:
    """Shows and signs a plan that is on disk, and publishes it unless git tracks it."""
    with find_plan(plan, trust_cache=False) as folder:
        repo, auditor = folder.repo, folder.auditor
        key, clone = signing.approval_key(repo), None
        warnings: list[str] = []
        if repo:
            clone = ApproversClone(Context(repo, auditor.policy), Remote(repo, auditor.policy))
            warnings += clone.remote.warnings
            if clone.remote.name and not folder.tracked:
                warnings += current.catch_up(repo, auditor, folder.place, clone.remote.name)
            warnings += map(str, custody.usable_keys(repo, auditor.policy))
        replay = auditor.replay(afresh(folder.place))
        proposal = proposals.propose(clone, replay, asked, width)
        unsigned = _agreed(proposal, warnings + current.unfinished_amendment(replay), confirm)
        signed = signing.signed_approval(unsigned, key, auditor.policy)
        path = signing.write_approval(signed, proposal.revision, folder.path)
        folder.checkpoint()
        latest = auditor.replay(afresh(folder.place)).chain.final[-1:]
        remote = clone.remote.name if clone and not folder.tracked else None
        unsent = (
            published.publish_from_disk(repo, auditor, remote, folder.place, signed, proposal.revision)
            if repo and remote
            else []
        )
    notes = []
    if latest and latest != replay.chain.final[-1:]:
        notes.append(
            f"note: the plan has gone on to revision {latest[0].revision} meanwhile, which you have not signed"
        )
    notes += folder.notes
    if auditor.policy.approvers is None:
        notes.append(_NOT_ASKED_FOR)
    return Approved(
        replay.place.name,
        proposal.revision,
        path,
        folder.tracked,
        repo is not None,
        notes,
        None if unsent else remote,
        unsent,
    )
