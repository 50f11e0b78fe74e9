"""What each request waits for. Nothing that a request says is believed, so its commit is judged again."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.witness.put_back import checks_with_earlier_tests
from delegation_audit.errors import describe
from delegation_audit.journal.records.documents import clip, count
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.explaining import Waits, next_step
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.judge import Judgement, judge
from delegation_audit.protect.records import requests, statements
from delegation_audit.protect.records.requests import Posted, RequestRefs
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.refs import RefView, from_ref_part
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.land_request import Decline, LandRequest, SentSignOff
from delegation_audit.trust.questions import Question, Reason, is_still_open


class Stop(NamedTuple):
    """How a commit stands with a protected ref."""

    judgement: Judgement  # of its clean merge into the ref's tip
    waits: Waits
    questions: list[Question]
    witnessed: Judgement  # the one whose statements count here. It may be against the earlier tip that the commit has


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


def stop_of(judgement: Judgement) -> Stop:
    return Stop(judgement, *next_step(judgement), judgement)


def judge_commit(
    merges: Merges, auditor: Auditor, sources: EvidenceSources, ref: str, tip: Commit, commit: Commit
) -> Stop | None:
    """How a commit stands with a ref, or None if it does not merge cleanly.

    A statement is about one tip. So a question that the witness raised stays open when the ref moves on.
    """
    merged = merges.into(tip, commit)
    if merged is None:
        return None
    stop = stop_of(judge(merges, auditor, sources, ref, tip.id, merged))
    if merged == commit or stop.judgement.change.statements or not statements.tips_for(sources.refs, commit.tree):
        return stop
    earlier = stop_of(judge(merges, auditor, sources, ref, merges.repo.merge_base(tip.id, commit.id), commit))
    still_open = [question for question in earlier.questions if is_still_open(question, stop.judgement.account)]
    if still_open and earlier.waits is Waits.FOR_PERSON and stop.waits in (Waits.FOR_WITNESS, Waits.FOR_PERSON):
        stop = stop._replace(waits=Waits.FOR_PERSON, questions=[*still_open, *stop.questions])
    return stop._replace(witnessed=earlier.judgement)


def asking_about_tests(stop: Stop) -> Stop:
    """A stop with the earlier tests in question, if it only waits for a witness and no result is here.

    It is for a person who names the change, and for an agent whose host signs no result.
    """
    judgement, requirement = stop.judgement, stop.judgement.account.requirement
    if stop.waits is not Waits.FOR_WITNESS or stop.witnessed.change.statements:
        return stop
    checks, _ = checks_with_earlier_tests(judgement, requirement, requirement.checks)
    paths = sorted({path for check in checks for files in check.earlier_tests for path in files})
    why = "no witness's result is here, and the checks also have to pass with these files as they were"
    questions = [Question(Reason.EARLIER_TESTS, why, paths)]
    return stop._replace(waits=Waits.FOR_PERSON, questions=questions) if paths else stop


def as_requested(stop: Stop, about_tests: bool) -> Stop:
    """A stop with the question that an agent has raised, which counts only where no witness signs."""
    return asking_about_tests(stop) if about_tests and not stop.judgement.policy.lines_of(WITNESS) else stop


def digest_of(stop: Stop, signoffs: Sequence[SentSignOff]) -> str:
    """A digest of what a person is asked: each path in question with its content, or sign-offs with all the work."""
    changes = stop.judgement.update.changes
    paths = changes if signoffs else {path for question in stop.questions for path in question.paths}
    asked = [(path, changes[path].new if path in changes else "") for path in sorted(paths)]
    return hashlib.sha256(ascii([asked, [signoff.digest for signoff in signoffs]]).encode()).hexdigest()


def read_requests(context: Context, remote: Remote, keys: Collection[str] = ()) -> Requests:
    """Fetches and judges a remote's requests, or only those with some keys.

    One that cannot be judged holds up no other.
    """
    repo = context.repo
    if remote.name is None or remote.is_unreachable:
        return Requests([], [], [])
    found = requests.fetch(repo, remote.name, remote.records, context.policy.approval_days, keys)
    done = Requests([], found.expired, _what_was_left_out(found))
    merges, waiting = Merges(repo), list[tuple[Posted, Commit, Commit]]()
    tip_of = cache(remote.tip)
    auditor_for = cache(lambda ref: context.auditor.under(remote.policy_for(ref, tip_of(ref))))
    trees = []
    for posted in found.posted:
        with _noting_failure(posted, done.notes):
            tip, commit = tip_of(posted.request.ref), commit_named(repo, posted.request.commit)
            if tip is None or not auditor_for(posted.request.ref).policy.protects(posted.request.ref):
                continue
            merged = merges.into(tip, commit)
            # After a squash the ref lacks the commit, and merging that changes nothing.
            if merged and merged.tree == tip.tree and not posted.request.signoffs:
                done.spent.append(posted.ref)
            else:
                waiting.append((posted, tip, commit))
                trees += [commit.tree, merged.tree if merged else commit.tree]
    remote.fetch_statements(trees)
    published = RefView.of_remote(repo, remote.name)
    view = published.listed_once() if waiting else published
    for posted, tip, commit in waiting:
        ref = posted.request.ref
        with _noting_failure(posted, done.notes):
            stop = judge_commit(merges, auditor_for(ref), sources_on(remote, view, ref), ref, tip, commit)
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
