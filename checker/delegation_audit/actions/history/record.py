"""`record`: writing the landings that a ref lacks, where the evidence is still there."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.actions.history.gaps import updates_in
from delegation_audit.actions.history.past import Past
from delegation_audit.actions.history.rejudge import Evidence, Rejudge, Verdict
from delegation_audit.actions.history.route import Step, route
from delegation_audit.actions.history.spans import Span, spans_of
from delegation_audit.actions.history.verify import ends_of
from delegation_audit.actions.history.wording import unaccounted_gap
from delegation_audit.errors import CannotCheck, Moved
from delegation_audit.journal.records.landing import LATE, Landing
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.journal.records.statement import Envelope
from delegation_audit.store import statement_sharing
from delegation_audit.store.landings import chain, recorder, sharing
from delegation_audit.store.landings.chain import Draft
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import fetch_all
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote, fetch_refs
from delegation_audit.system.lock import folder_lock

_ATTEMPTS = 30  # each is lost only to another job that got through
_LISTS_A_WITNESS = (
    "an unsigned statement counts for nothing where the policy lists a witness's key. "
    "A person can give that key to the job that records, which then signs the statement"
)


class Recorded(NamedTuple):
    landings: list[Landing]
    outcome: Outcome  # has what could not be recorded
    remote: str | None
    refusal: list[str]  # what the remote said, if it did not take them

    @property
    def exit_code(self) -> int:
        return self.outcome.exit_code() or int(bool(self.refusal))


class Request(NamedTuple):
    span: str | None
    ref: str | None
    witnessed: Envelope | None = None
    policy: Policy | None = None


def record(repo: Repo, request: Request) -> Recorded:
    """A clone fetches first, and publishes what it has recorded. A server also records what its hook has noted."""
    noted = recorder.record_noted(repo)
    remote = default_remote(repo) if repo.has_work_tree else None
    if remote is None:
        done = _record_here(repo, request, None)
        return done._replace(landings=noted + done.landings)
    # A landing keeps only what the remote has: a checkpoint that was never published may hold a secret.
    _, statements_refused = statement_sharing.publish(repo, remote)
    for _ in range(_ATTEMPTS):
        fetch_all(repo, remote)
        done = _record_here(repo, request, remote)
        sent = sharing.publish(repo, remote)
        if not sent.overtaken:
            return done._replace(refusal=statements_refused + sent.refusal)
    raise CannotCheck(f"others keep recording on {remote}: run `delegation-audit record` again")


def _record_here(repo: Repo, request: Request, remote: str | None) -> Recorded:
    while True:
        past = Past(repo, request.policy, remote, published=True)
        ref = past.ref_named(request.ref, (request.span or "").partition("..")[2])
        if remote and ref.startswith("refs/heads/"):
            fetch_refs(repo, remote, [f"+{ref}:refs/remotes/{remote}/{ref.removeprefix('refs/heads/')}"])
            past = Past(repo, request.policy, remote, published=True)
        if not repo.has_work_tree and not request.policy and past.policies(ref, past.tip(ref)).first is None:
            own = choice.of_server(repo)
            past = Past(repo, own if own.protects(ref) else None)
        outcome = Outcome(Policy())
        drafts = list(missing_landings(past, ref, request, outcome))
        try:
            if drafts:
                with folder_lock(repo.common_dir):
                    if chain.chain_tips(repo, remote).get(ref) != past.chain_tips.get(ref):
                        continue
                    chain.append(repo, ref, drafts, past.chain_tips.get(ref))
        except Moved:
            continue
        return Recorded([draft.landing for draft in drafts], outcome, remote, [])


def missing_landings(past: Past, ref: str, request: Request, outcome: Outcome) -> Iterator[Draft]:
    """Those that can be written. What nothing accounts for is added to the outcome."""
    repo, tip = past.repo, past.tip(ref)
    start, end = ends_of(past, ref, request.span)
    if not repo.reaches([tip], end):
        raise CannotCheck(f"nothing was recorded: {end[:12]} has not landed on {ref}")
    if start and not past.given and not past.governed_by_default(ref) and not past.policies(ref, end).before(start):
        start = None  # the range begins before the protection does
    span = Span(ref, spans_of(past, ref, start, end).spans[-1].start, tip)
    rejudge = Rejudge(past, span)
    if request.witnessed and rejudge.policy_at_start().lines_of(WITNESS):
        outcome.notes.append(_LISTS_A_WITNESS)
    evidence = rejudge.at_hand._replace(vouched=[request.witnessed.statement] if request.witnessed else [])
    for gap in route(repo, past.entries(ref), span.start, tip).steps:
        if gap.link or gap.new is None or (gap.old and repo.reaches([gap.old], end)):
            continue
        if repo.reaches([gap.new], end):
            gap = gap._replace(new=end)
        for verdict in _updates(past, rejudge, gap, evidence, as_given=(gap.old, gap.new) == (start, end)):
            if verdict.passes:
                yield _draft(past, ref, verdict, request.witnessed)
            else:
                outcome.add([unaccounted_gap(repo, ref, verdict)], verdict.step.new)


def _updates(past: Past, rejudge: Rejudge, gap: Step, evidence: Evidence, as_given: bool) -> Iterator[Verdict]:
    """A range that is given outright, as by a host after a merge, is tried as one update first."""
    whole = rejudge.judge(gap, evidence) if as_given else None
    if whole and whole.passes:
        yield whole
        return
    for step in updates_in(past, rejudge, gap, evidence):
        yield rejudge.judge(step, evidence)


def _draft(past: Past, ref: str, verdict: Verdict, witnessed: Envelope | None) -> Draft:
    judge, (old, new, *_) = verdict.judge, verdict.step
    assert judge is not None
    default_tip = past.default.tip if past.default and past.default.ref != ref else None
    landing = Landing(ref, old, new, old, signing_time(time.time()), LATE, default_tip, judge.records, judge.squashed)
    is_needed = witnessed is not None and judge.basis.is_unsigned
    return Draft(landing, witnessed.payload if witnessed and is_needed else None)
