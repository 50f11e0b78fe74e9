"""What each request waits for. Nothing that a request says is believed, so its commit is judged again."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.requests.stops import (
    Candidate,
    Stop,
    as_requested,
    candidate_of,
    digest_of,
    judge_candidate,
)
from delegation_audit.errors import describe
from delegation_audit.journal.records.documents import clip, count
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.records import requests
from delegation_audit.protect.records.requests import Posted, RequestRefs
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.refs import RefView, from_ref_part
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.land_request import Decline, LandRequest, SentSignOff


class JudgedRequest(NamedTuple):
    """A request, and how its commit stands now."""

    posted: Posted
    stop: Stop | None  # None if it does not merge cleanly
    unsigned: list[SentSignOff]  # its sign-offs that still wait

    @property
    def request(self) -> LandRequest:
        return self.posted.request

    @property
    def declined(self) -> Decline | None:
        """A person's no, unless what is asked has changed since."""
        declined = self.request.declined
        return (
            declined
            if declined and self.stop and declined.about == digest_of(self.stop, self.request.signoffs)
            else None
        )


class Requests(NamedTuple):
    """A remote's requests."""

    judged: list[JudgedRequest]  # oldest first
    spent: list[str]  # the refs of those that have landed or expired
    notes: list[str]  # what was left out


def read_requests(context: Context, remote: Remote, keys: Collection[str] = ()) -> Requests:
    """Fetches and judges a remote's requests, or only those with some keys.

    One that cannot be judged holds up no other.
    """
    repo = context.repo
    if remote.name is None or remote.is_unreachable:
        return Requests([], [], [])
    found = requests.fetch(repo, remote.name, remote.records, context.policy.approval_days, keys)
    done = Requests([], found.expired, _what_was_left_out(found))
    merges, waiting = Merges(repo), list[tuple[Posted, Candidate]]()
    tip_of = cache(remote.tip)
    auditor_for = cache(lambda ref: context.auditor.under(remote.policy_for(ref, tip_of(ref))))
    for posted in found.posted:
        with _noting_failure(posted, done.notes):
            tip, commit = tip_of(posted.request.ref), commit_named(repo, posted.request.commit)
            if tip is None or not auditor_for(posted.request.ref).policy.protects(posted.request.ref):
                continue
            candidate = candidate_of(merges, posted.request.ref, tip, commit, posted.request.ran_on)
            # After a squash the ref lacks the commit, and merging that changes nothing.
            if candidate.merged and candidate.merged.tree == tip.tree and not posted.request.signoffs:
                done.spent.append(posted.ref)
            else:
                waiting.append((posted, candidate))
    remote.fetch_statements(tree for _, candidate in waiting for tree in candidate.trees)
    published = RefView.of_remote(repo, remote.name)
    view = published.listed_once() if waiting else published
    for posted, candidate in waiting:
        ref = posted.request.ref
        with _noting_failure(posted, done.notes):
            stop = judge_candidate(merges, auditor_for(ref), sources_on(remote, view, ref), candidate)
            unsigned = _unsigned_signoffs(published, auditor_for(ref), posted.request)
            done.judged.append(JudgedRequest(posted, stop and as_requested(stop, posted.request.about_tests), unsigned))
    return done


def sources_on(remote: Remote, view: RefView, ref: str) -> EvidenceSources:
    """Where the server will look for the evidence of a change to a ref."""
    default = remote.default
    return EvidenceSources(view, default_tip=default.tip if default and default.ref != ref else None)


@contextmanager
def _noting_failure(posted: Posted, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        why = clip(describe(error)[0], 300)
        notes.append(f"the request {posted.request.name} was left out, since it cannot be judged: {why}")


def _what_was_left_out(found: RequestRefs) -> list[str]:
    notes = []
    if found.left_out:
        notes.append(
            f"only the oldest {count(len(found.posted), 'request')} are read, "
            f"and {found.left_out:,} more are left out. "
            f"Delete stale ones under {requests.FOLDER}, or sign a change by name with `approve --change REV`"
        )
    if found.unreadable:
        notes.append(f"{count(found.unreadable, 'ref')} under {requests.FOLDER} cannot be read as a request")
    return notes


def _unsigned_signoffs(view: RefView, auditor: Auditor, request: LandRequest) -> list[SentSignOff]:
    """A request's sign-offs that are of a published plan, and that no listed person has signed since it was sent."""
    waiting = []
    for signoff in request.signoffs:
        copies = checkpoint_refs.checkpoints_of(view, [from_ref_part(signoff.plan.partition("/")[0])])
        places = [checkpoint_refs.open_checkpoint(view.repo, copy) for copy in copies if copy.tail == signoff.plan]
        for place in filter(None, places):
            signed = (one.approval for one in auditor.replay(place).signatures.signed)
            if not any(
                one.signoff and one.signoff[1] == signoff.digest and one.signed_at >= request.sent_at for one in signed
            ):
                waiting.append(signoff)
    return waiting
