"""A person's answer about a change. A yes is signed and published at once, and a no is hung on the request."""

from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.actions.approve import custody, signing
from delegation_audit.actions.approve.approve import Confirm
from delegation_audit.actions.approve.changes import propose_change
from delegation_audit.actions.approve.proposals import ApproversClone
from delegation_audit.actions.context import Context
from delegation_audit.actions.requests.asking import OwnRequest
from delegation_audit.actions.requests.states import JudgedRequest
from delegation_audit.actions.requests.stops import Stop, as_requested, asking_about_tests, digest_of
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.explaining import Waits
from delegation_audit.protect.records import requests, signed_changes
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import CHANGES
from delegation_audit.store.remote import Remote
from delegation_audit.system import ssh
from delegation_audit.system.git.repo import Repo, identity
from delegation_audit.system.git.transfer import remote_refs
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.check_refusals import listed
from delegation_audit.trust.formats.land_request import LONGEST_LINE, LONGEST_NAME, Decline, LandRequest
from delegation_audit.trust.formats.signed_change import SignedChange

_ATTEMPTS = 5  # each is lost only to the witness's reply


class Answered(NamedTuple):
    """What became of a yes."""

    lines: list[str]
    is_sent: bool = True  # false if the remote did not take the signature


def approve_change(
    repo: Repo, revision: str, refs: Sequence[str], despite_checks: bool, width: int, confirm: Confirm
) -> Answered:
    """`approve --change`: shows and signs what is in question about any commit, for each ref."""
    key, policy = signing.approval_key(repo), choice.committed(repo)
    clone = ApproversClone(Context(repo, policy), Remote(repo, policy))
    warnings = [*clone.remote.warnings, *clone.remote.refresh(revision), *map(str, custody.usable_keys(repo, policy))]
    commit, tips = commit_named(repo, revision).id, clone.tips(refs or [clone.remote.default_ref])
    stops = [asking_about_tests(clone.stop(ref, tip, commit)) for ref, tip in tips.items()]
    proposals = [
        (stop, proposal) for stop in stops if (proposal := propose_change(stop, revision, width, despite_checks))
    ]
    if not proposals:
        return _publish(clone, f"nothing to sign: all of {revision} is accounted for already")
    confirm([line for _, proposal in proposals for line in proposal.lines], warnings, False)
    answers = [_say_yes(clone, stop, commit, proposal.unsigned, key, revision) for stop, proposal in proposals]
    return Answered([line for answer in answers for line in answer.lines], all(answer.is_sent for answer in answers))


def approve_request(clone: ApproversClone, request: LandRequest, width: int, confirm: Confirm) -> Answered:
    """Shows and signs what is in question about a request, as it stands now."""
    key, tip = signing.approval_key(clone.repo), clone.tips([request.ref])[request.ref]
    stop = as_requested(clone.stop(request.ref, tip, request.commit), request.about_tests)
    proposal = (
        propose_change(stop, request.commit[:12], width, log=(request.log or ()) if request.ran_on else ())
        if stop.waits is Waits.FOR_PERSON
        else None
    )
    if proposal is None:
        return _publish(clone, f"{request.commit[:12]} no longer waits for a person")
    warnings = [*clone.remote.warnings, *map(str, custody.usable_keys(clone.repo, clone.context.policy))]
    confirm(proposal.lines, warnings, False)
    return _say_yes(clone, stop, request.commit, proposal.unsigned, key)


def _say_yes(
    clone: ApproversClone,
    stop: Stop,
    commit: str,
    unsigned: SignedChange,
    key: signing.ApprovalKey,
    revision: str | None = None,
) -> Answered:
    """Signs a change and publishes it. With a `revision`, which no request is about, it asks for any witness too."""
    repo, remote, policy, ref = clone.repo, clone.remote.name, stop.judgement.policy, unsigned.change.ref
    stored = signing.sign_change(repo, unsigned, key, policy)
    lines, is_sent = _publish(clone, f"signed the change to {ref}: {stored}", policy)
    if remote is None or not is_sent:
        return Answered(lines, is_sent)
    after = clone.stop(ref, commit_named(repo, unsigned.change.base), commit)
    if after.waits is Waits.FOR_PERSON:
        lines += [f"still to be signed, {listed(question.paths)}: {question.why}" for question in after.questions]
    elif after.waits is Waits.FOR_WITNESS:
        lines.append("its checks have yet to pass for the witness")
    needs_request = after.waits is Waits.FOR_PERSON or (after.waits is Waits.FOR_WITNESS and policy.lines_of(WITNESS))
    if revision and needs_request and ref.startswith("refs/heads/"):
        lines += _ask_for_the_rest(clone, remote, f"{revision} for {ref}", ref, commit)
    return Answered(lines)


def _publish(clone: ApproversClone, said: str, policy: Policy | None = None) -> Answered:
    """Sends each signed change that the remote lacks, such as one that it did not take last time."""
    repo, remote = clone.repo, clone.remote.name
    if remote is None:
        return Answered([said])
    try:
        sent, refusal = signed_changes.publish(repo, remote, policy or clone.context.policy, ssh.verify)
    except CannotCheck as error:
        sent, refusal = [], [str(error)]
    if refusal:
        return Answered(
            [said, *refusal, f"{remote} does not have it yet: `delegation-audit publish` tries again"], False
        )
    CHANGES.note_published(repo, remote, {ref: tip for ref, tip in repo.refs(CHANGES.local).items() if ref in sent})
    return Answered([said, f"published it on {remote}"] if sent else [said])


def _ask_for_the_rest(clone: ApproversClone, remote: str, name: str, ref: str, commit: str) -> list[str]:
    """Makes a request that does not land, unless one is about that commit already. Returns any refusal."""
    if clone.requests_about(ref, commit):
        return []
    own = OwnRequest(clone.repo, remote, name)
    return own.send(own.draft(ref, commit), own.current(clone.context.policy.approval_days, clone.remote.records))[1]


def decline(clone: ApproversClone, judged: JudgedRequest, reason: str) -> None:
    """Hangs a person's no on a request, for `land`, `submit` and `status` to show."""
    repo, remote, policy, request = clone.repo, clone.remote.name or "", clone.context.policy, judged.request
    assert judged.stop is not None
    by = clip(signing.own_name(repo, policy) or identity(repo), LONGEST_NAME)
    declined = Decline(
        by, clip(" ".join(requests.as_reply([reason])), LONGEST_LINE), digest_of(judged.stop, request.signoffs)
    )
    refusal: list[str] = []
    for _ in range(_ATTEMPTS):
        refs = remote_refs(repo, remote, requests.FOLDER)
        for posted in requests.fetch(repo, remote, refs, policy.approval_days, [request.key]).posted[-1:]:
            if not (refusal := requests.reply(repo, remote, posted, posted.request._replace(declined=declined))):
                return
    raise CannotCheck(f"your no was not sent: {' '.join(refusal) or 'the request has gone'}")
