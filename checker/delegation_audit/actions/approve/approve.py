"""`approve`: show a person what stands now, and sign that if they agree."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from delegation_audit.actions.approve import current, custody, proposals, signing
from delegation_audit.actions.approve.lines import Line
from delegation_audit.actions.approve.proposals import Asked, Clone
from delegation_audit.actions.context import Context
from delegation_audit.actions.delegate.plan import find_plan
from delegation_audit.actions.protect.remote import Remote
from delegation_audit.store.plans.find import afresh
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo

# Is given what the person is to read, and warnings. It raises Refused unless they agree.
Confirm = Callable[[list[Line], list[str]], None]
_NOT_ASKED_FOR = "the policy has no [approvals], so nothing here asks for it"


class Approved(NamedTuple):
    plan: str
    revision: int
    path: str  # of the new file
    is_tracked: bool
    is_in_git: bool
    notes: list[str]


class ApprovedChanges(NamedTuple):
    stored: dict[str, str]  # by the ref that a change is for, the ref that holds its signature
    notes: list[str]


def approve_plan(plan: str, asked: Asked, width: int, confirm: Confirm) -> Approved:
    with find_plan(plan, trust_cache=False) as folder:
        repo, auditor = folder.repo, folder.auditor
        key, clone = signing.approval_key(repo), None
        warnings: list[str] = []
        if repo:
            clone = Clone(Context(repo, auditor.policy), Remote(repo, auditor.policy))
            warnings += clone.remote.warnings
            if clone.remote.name and not folder.tracked:
                warnings += current.catch_up(repo, auditor, folder.place, clone.remote.name)
            warnings += map(str, custody.usable_keys(repo, auditor.policy))
        replay = auditor.replay(afresh(folder.place))
        proposal = proposals.propose(clone, replay, asked, width)
        confirm(proposal.lines, warnings + current.unfinished_amendment(replay))
        path = signing.sign_approval(proposal.unsigned, proposal.revision, key, auditor.policy.approvers, folder.path)
        folder.checkpoint()
        latest = auditor.replay(afresh(folder.place)).chain.final[-1:]
    notes = []
    if latest and latest != replay.chain.final[-1:]:
        notes.append(
            f"note: the plan has gone on to revision {latest[0].revision} meanwhile, which you have not signed"
        )
    notes += folder.notes
    if auditor.policy.approvers is None:
        notes.append(_NOT_ASKED_FOR)
    return Approved(replay.place.name, proposal.revision, path, folder.tracked, repo is not None, notes)


def approve_change(repo: Repo, revision: str, refs: Sequence[str], width: int, confirm: Confirm) -> ApprovedChanges:
    key, policy = signing.approval_key(repo), choice.committed(repo)
    remote = Remote(repo, policy)
    warnings = remote.warnings + remote.refresh(revision)
    warnings += map(str, custody.usable_keys(repo, policy))
    lines, changes = proposals.propose_change(Clone(Context(repo, policy), remote), revision, refs, width)
    confirm(lines, warnings)
    signers = remote.policy_for(changes[0].ref, repo.commit(changes[0].base)).approvers
    stored = signing.sign_changes(repo, changes, key, signers)
    by_ref = {change.ref: ref for change, ref in zip(changes, stored, strict=True)}
    return ApprovedChanges(by_ref, [_NOT_ASKED_FOR] if signers is None else [])
