"""`record`: writing the landings that a ref lacks, where the evidence is still there."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.errors import CannotCheck, Moved
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.history import pull_heads
from delegation_audit.protect.history.gaps import gaps_of, updates_in
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import RecordsAtHand, Rejudge, Verdict
from delegation_audit.protect.history.route import Step
from delegation_audit.protect.history.spans import Span, ends_of
from delegation_audit.protect.history.wording import unaccounted_gap
from delegation_audit.protect.judge import records_read
from delegation_audit.protect.landings import chain, recorder
from delegation_audit.protect.landings.chain import LandingDraft
from delegation_audit.protect.records import statement_sharing
from delegation_audit.store.fetching import fetch_all
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import LANDINGS, move_refs
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote, fetch_refs, push_refs, remote_refs
from delegation_audit.system.writing import folder_lock
from delegation_audit.trust.decide import why_not_counted
from delegation_audit.trust.formats.landing import LATE, Landing
from delegation_audit.trust.formats.statement import Envelope

_ATTEMPTS = 30  # each is lost only to another job that got through
_LISTS_A_WITNESS = (
    "an unsigned statement counts for nothing where the policy lists a witness's key. "
    "A person can give that key to the job that records, which then signs the statement"
)


class RecordResult(NamedTuple):
    """What `record` wrote, and what it could not."""

    landings: list[Landing]
    outcome: Outcome  # has what could not be recorded
    remote: str | None
    refusal: list[str]  # what the remote said, if it did not take them

    @property
    def exit_code(self) -> int:
        return self.outcome.exit_code() or int(bool(self.refusal))


class RecordOptions(NamedTuple):
    """What the command was given."""

    span: str | None
    ref: str | None
    witnessed: Sequence[Envelope] = ()
    policy: Policy | None = None


def record(repo: Repo, request: RecordOptions) -> RecordResult:
    """Writes the landings that a ref lacks.

    A clone fetches first, and publishes what it has recorded. A server also records what its hook has noted.
    """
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
        sent = publish(repo, remote)
        if not sent.overtaken:
            return done._replace(refusal=statements_refused + sent.refusal)
    raise CannotCheck(f"others keep recording on {remote}: run `delegation-audit record` again")


def _record_here(repo: Repo, request: RecordOptions, remote: str | None) -> RecordResult:
    """Adds the missing landings to the local chain, and starts again if another process has moved that."""
    while True:
        past = Past(repo, request.policy, remote, published=True)
        ref = past.ref_named(request.ref, (request.span or "").partition("..")[2])
        if remote and ref.startswith("refs/heads/"):
            fetch_refs(repo, remote, [f"+{ref}:refs/remotes/{remote}/{ref.removeprefix('refs/heads/')}"])
            past = Past(repo, request.policy, remote, published=True)
            pull_heads.fetch_for_range(past, ref, *ends_of(past, ref, request.span))
        if not repo.has_work_tree and not request.policy and past.policies(ref, past.tip(ref)).first is None:
            own = choice.of_server(repo)
            past = Past(repo, own if own.protects(ref) else None, None)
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
        return RecordResult([draft.landing for draft in drafts], outcome, remote, [])


def missing_landings(past: Past, ref: str, request: RecordOptions, outcome: Outcome) -> Iterator[LandingDraft]:
    """The landings that a ref lacks and that can still be written, in the range and before it.

    What nothing accounts for is added to the outcome: as an error in the range, and as a note before it.
    """
    repo = past.repo
    start, end = ends_of(past, ref, request.span)
    if not repo.reaches([past.tip(ref)], end):
        raise CannotCheck(f"nothing was recorded: {end[:12]} has not landed on {ref}")
    gaps = gaps_of(past, ref, start, end)
    if request.witnessed and Rejudge(past, Span(ref, gaps.start, end)).policy_at_start().lines_of(WITNESS):
        outcome.notes.append(_LISTS_A_WITNESS)
    evidence = gaps.rejudge.at_hand._replace(vouched=[envelope.statement for envelope in request.witnessed])
    left = 0
    for gap in [*gaps.earlier, *gaps.within]:
        for verdict in _updates(past, gaps.rejudge, gap, evidence, as_given=(gap.old, gap.new) == (start, end)):
            if verdict.passes:
                yield _draft(past, ref, verdict, request.witnessed)
            elif gap in gaps.earlier:
                left += 1
            else:
                outcome.add([unaccounted_gap(repo, ref, verdict)], verdict.step.new)
    if left:
        outcome.notes.append(
            f"{count(left, 'earlier commit')} could not be recorded; `delegation-audit verify` says why"
        )


def _updates(past: Past, rejudge: Rejudge, gap: Step, evidence: RecordsAtHand, as_given: bool) -> Iterator[Verdict]:
    """The verdict on each update in a gap.

    A range that is given outright, as by a host after a merge, is tried as one update first.
    """
    whole = rejudge.verdict_on(gap, evidence) if as_given else None
    if whole and whole.passes:
        yield whole
        return
    for step in updates_in(past, rejudge, gap, evidence):
        yield rejudge.verdict_on(step, evidence)


def _draft(past: Past, ref: str, verdict: Verdict, witnessed: Sequence[Envelope]) -> LandingDraft:
    """The landing for an update that has passed."""
    judgement, (old, new, *_) = verdict.judgement, verdict.step
    assert judgement is not None
    default_tip = past.default.tip if past.default and past.default.ref != ref else None
    landing = Landing(
        ref, old, new, old, signing_time(time.time()), LATE, default_tip, records_read(judgement), judgement.squashed
    )
    change, policy = judgement.change, judgement.policy
    own = (envelope.payload for envelope in witnessed if not why_not_counted(envelope.statement, change, policy))
    return LandingDraft(landing, next(own, None) if judgement.basis.is_unsigned else None)


class Sent(NamedTuple):
    """The chains that a remote took."""

    refs: list[str]
    refusal: list[str]  # what the remote said, if it refused any
    overtaken: bool  # another clone has recorded meanwhile, so ours has to be done again after that


def publish(repo: Repo, remote: str) -> Sent:
    """Pushes the local chains of landings.

    A local chain that the remote does not take is dropped, since `record` makes it again from the evidence.
    """
    local = repo.refs(LANDINGS.local)
    if not local:
        return Sent([], [], False)
    fetched = repo.refs(LANDINGS.fetched_from(remote))
    seen = {chain.chain_ref(chain.protected_ref(name)): tip for name, tip in fetched.items()}
    due = {ref: tip for ref, tip in local.items() if ref not in seen or _goes_on(repo, tip, seen[ref])}
    taken, said = push_refs(repo, remote, due)
    LANDINGS.note_published(repo, remote, {ref: due[ref] for ref in taken})
    refused = [ref for ref in due if ref not in taken]
    if not refused:
        return Sent(taken, [], False)
    theirs = remote_refs(repo, remote, LANDINGS.local)
    move_refs(repo, [(ref, seen.get(ref), due[ref]) for ref in refused], "Not taken")
    return Sent(taken, said, any(theirs.get(ref) != seen.get(ref) for ref in refused))


def _goes_on(repo: Repo, ours: str, theirs: str) -> bool:
    return ours != theirs and repo.reaches([ours], theirs)
