"""For `status`: how each of this clone's requests stands."""

from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.requests.asking import forget_request, own_branches, said_no
from delegation_audit.actions.requests.states import JudgedRequest, read_requests
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.protect.explaining import Waits, enforced_outcome
from delegation_audit.protect.records.board import Board, fetch_board
from delegation_audit.protect.records.requests import is_overtaken
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.policy import choice
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.check_refusals import listed

DECLINED, GONE, UNKNOWN = "declined", "gone", "unknown"  # the states beside those of `Waits`


class RequestStatus(NamedTuple):
    """One request of this clone."""

    branch: str
    state: str
    why: list[str]
    ref: str | None = None
    commit: str | None = None


def own_requests(repo: Repo | None) -> list[RequestStatus]:
    """Asks the remote, if this clone has sent any request.

    One that has gone is listed once more, and then forgotten.
    """
    branches = own_branches(repo) if repo else {}
    if repo is None or not branches:
        return []
    remote = Remote(repo, choice.or_defaults(lambda: choice.committed(repo)))
    context = Context(repo, remote.policy_for(remote.default_ref, remote.default_tip), Cache())
    found = read_requests(context, remote, branches)
    latest = {judged.request.key: judged for judged in found.judged}
    statuses, board = [], fetch_board(repo, remote.name or "", remote.records)
    for key, branch in sorted(branches.items(), key=lambda item: item[1]):
        if key in latest:
            request = latest[key].request
            statuses.append(RequestStatus(branch, *_state_of(latest[key], remote, board), request.ref, request.commit))
        elif remote.is_unreachable or any(key in ref for ref in remote.records.keys() - found.spent):
            statuses.append(RequestStatus(branch, UNKNOWN, [*remote.warnings, *found.notes]))
        else:
            statuses.append(RequestStatus(branch, GONE, [_why_gone(repo, remote, branch)]))
            forget_request(repo, key)
    return statuses


def _why_gone(repo: Repo, remote: Remote, branch: str) -> str:
    """What became of a request that the remote no longer has, as far as its branch tells."""
    own = repo.commit(f"refs/heads/{branch}")
    if own is None:
        return "it has landed, was cancelled or has expired"
    for ref in remote.protected_refs():
        if (tip := remote.tip(ref)) and repo.reaches([tip.id], own.id):
            return f"it has landed: {ref} has all of this branch, up to {own.id[:12]}"
    return (
        "no protected ref has all of this branch: it was cancelled or has expired, "
        "or was squashed, or the branch has newer commits"
    )


def _state_of(judged: JudgedRequest, remote: Remote, board: Board | None) -> tuple[str, list[str]]:
    """A request's state, and lines that say why."""
    request, stop = judged.request, judged.stop
    again = f"run `delegation-audit {'land' if request.lands else 'submit'}` again"
    if stop is None:
        return Waits.REFUSED, [f"it no longer merges cleanly: merge {request.ref} into the branch, and {again}"]
    copy = remote.tip(request.branch.ref) if request.branch else None
    if copy and is_overtaken(stop.judgement.repo, request, copy.id):
        return Waits.REFUSED, [f"its branch has gained a commit on {remote.name}: for the way on, {again}"]
    signoffs = judged.unsigned
    if judged.declined and (signoffs or stop.waits is Waits.FOR_PERSON):
        return DECLINED, [said_no(judged.declined)]
    if signoffs:
        return Waits.FOR_PERSON, [f"the sign-off at seq {signoff.event['seq']} is not signed" for signoff in signoffs]
    if request.signoffs:
        return Waits.READY, [f"its sign-offs are signed: {again}"]
    if stop.waits is Waits.FOR_PERSON:
        return stop.waits, [f"{listed(question.paths)}: {question.why}" for question in stop.questions]
    if stop.waits is Waits.REFUSED:
        errors = [fault for fault in enforced_outcome(stop.refusing).findings if fault.severity == ERROR]
        return stop.waits, [fault.message.partition("\n")[0] for fault in errors] + [f"for the way on, {again}"]
    if request.log and request.ran_on and not stop.witnessed.account.has_statement:
        return Waits.REFUSED, [f"the witness says (unsigned): {request.log[-1]}", f"for the way on, {again}"]
    is_seen_to = board and board.pushes and not (request.ran_on and stop.waits is Waits.READY)
    place = [board.place_of(request.key)] if board and stop.waits is Waits.FOR_WITNESS else []
    place = [*(f"{yes.by} has said yes" for yes in stop.judgement.account.requirement.signed), *place]
    if board and not request.lands:
        return stop.waits, [*place, "it only asks, so run `delegation-audit land` to land it"]
    return stop.waits, [*place, again] if request.lands and not is_seen_to else place
