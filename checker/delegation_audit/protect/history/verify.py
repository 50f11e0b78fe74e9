"""`verify`: each update of a protected ref, judged again from a clone."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import OFF
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS, Keyring
from delegation_audit.protect.history import pull_heads, wording
from delegation_audit.protect.history.gaps import updates_in
from delegation_audit.protect.history.past import Past, remote_of_records
from delegation_audit.protect.history.rejudge import Rejudge, Verdict
from delegation_audit.protect.history.release import release_of
from delegation_audit.protect.history.route import Route, Step, route
from delegation_audit.protect.history.spans import FIRST_LANDING, Span, ends_of, require_history, spans_of
from delegation_audit.protect.history.tally import CLAIMED, FAILED, VERIFIED, Tally, VerifiedUpdate, key_changes
from delegation_audit.protect.landings import chain
from delegation_audit.store.fetching import fetch_all
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import Rewound, remote_refs
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust import refusal
from delegation_audit.trust.basis import Basis
from delegation_audit.trust.formats.landing import LATE, NOT_ENFORCED, Landing
from delegation_audit.trust.require import is_among_submissions

_COLLECT_EVERY = 50  # updates. Commands run with no garbage collector, and a judgement's caches refer to their owners


class Start(NamedTuple):
    """The commit at which a verification starts, and why."""

    commit: str | None
    why: str  # one of those in `spans`
    commits_before: int
    policy: Policy


class Verification:
    """One run of `verify`. `updates` does the work as it is iterated, and keeps only the findings and the tally."""

    def __init__(self, repo: Repo, span: str | None, ref: str | None, given: Policy | None) -> None:
        """`span` is A..B, or one tag or commit, which is also held to the rule for tags."""
        revision = span if span and ".." not in span else None
        end_name = revision or (span or "").partition("..")[2]
        tracked = end_name.removeprefix("refs/remotes/")
        named = next((name for name in repo.text("remote").split() if tracked.startswith(f"{name}/")), None)
        self.outcome, self.tally = Outcome(Policy()), Tally()
        remote = named or remote_of_records(repo)
        self._unfetched = self._fetch(repo, remote) if remote else None
        self._past = past = Past(repo, given, remote)
        if revision:
            require_history(repo)
        release = release_of(past, revision, ref) if revision else None
        self.ref = release.ref if release else past.ref_named(ref, end_name)
        if given and not given.protects(self.ref):
            raise CannotCheck(f"that policy does not protect {self.ref}, so there is nothing to verify")
        spans, why, notes = release.spans if release else spans_of(past, self.ref, *ends_of(past, self.ref, span))
        self.asked, self.end = span, spans[-1].end
        self._routes = [(part, route(repo, past.entries(part.ref), part.start, part.end)) for part in spans]
        self.total = sum(len(way.steps) for _, way in self._routes)
        self.done = 0  # of that total
        self.outcome.notes += notes
        if release:
            self.outcome.merge(release.outcome)
        first = spans[0].start
        before = int(repo.text("rev-list", "--count", first, "--")) if first else 0
        self.start = Start(first, why, before, Rejudge(past, spans[0]).policy_at_start())
        if why == FIRST_LANDING:
            self.outcome.add([wording.claimed_start(self.ref, first)])

    def _fetch(self, repo: Repo, remote: str) -> CannotCheck | None:
        """Fetches the remote's records. If that fails, what is here has to do, and the failure is returned."""
        try:
            fetch_all(repo, remote)
        except Rewound as error:  # every other record has arrived
            self.outcome.add([wording.rewritten_record(error)])
            return error
        except CannotCheck as error:
            self.outcome.notes.append(f"only what was here is verified, since {remote} could not be asked: {error}")
            return error
        return None

    def _require_landings(self, ref: str, step: Step) -> None:
        """Raises if a gap may only be this clone's, since the ref's landings could not be fetched."""
        error = self._unfetched
        if error and (not isinstance(error, Rewound) or chain.chain_ref(ref) in error.refs):
            raise CannotCheck(
                f"no landing here covers {(step.new or '')[:12]}, and those of {self._past.remote} could not be "
                f"fetched: {error}"
            )

    def updates(self) -> Iterator[VerifiedUpdate]:
        """Judges each update again, oldest first."""
        for span, way in self._routes:
            rejudge = Rejudge(self._past, span)
            signed_times = _SignedTimes(self._past, span.ref, rejudge, way.steps)
            if not self._unfetched:
                with suppress(CannotCheck):  # a gap that needs a request fails with it too, as it has no landing
                    pull_heads.fetch_for_gaps(self._past, rejudge, [step for step in way.steps if not step.link])
            for number, step in enumerate(way.steps):
                if step.link:
                    yield self._landing(span.ref, rejudge, step, signed_times, number)
                else:
                    for update in updates_in(self._past, rejudge, step, rejudge.at_hand):
                        yield self._uncovered(span.ref, rejudge.verdict_on(update, rejudge.at_hand))
                self.done += 1
            self._check_chain(span, way)

    def _landing(
        self, ref: str, rejudge: Rejudge, step: Step, signed_times: "_SignedTimes", number: int
    ) -> VerifiedUpdate:
        """Judges again an update that has a landing."""
        repo = self._past.repo
        link = next(chain.links_from(repo, ref, step.link))
        assert link.landing is not None
        vouched = chain.unsigned_statement(repo, link)
        verdict = rejudge.landed(step, link.landing, vouched, lambda policy: signed_times.after(number, policy))
        verdict.outcome.reword(lambda fault: wording.as_landed(repo, ref, verdict, fault))
        if verdict.claim:
            verdict.outcome.add([wording.claimed(ref, verdict)], step.new)
        return self._count(ref, verdict, link.landing)

    def _uncovered(self, ref: str, verdict: Verdict) -> VerifiedUpdate:
        """The result for an update with no landing.

        It passes only if it needs nothing from outside the ref's history.
        """
        repo, judgement = self._past.repo, verdict.judgement
        if not verdict.passes:
            fault = wording.unaccounted_gap(repo, ref, verdict)
        elif verdict.claim or (
            judgement and (judgement.basis.tasks or judgement.basis.approvers or judgement.squashed)
        ):
            fault = wording.recordable_gap(repo, ref, verdict)
        else:
            return self._count(ref, verdict, None)
        self._require_landings(ref, verdict.step)
        outcome = Outcome(verdict.outcome.policy)
        outcome.add([fault], verdict.step.new)
        return self._count(ref, verdict._replace(outcome=outcome), None)

    def _count(self, ref: str, verdict: Verdict, landing: Landing | None) -> VerifiedUpdate:
        """Adds a verdict to the outcome and the tally, and describes its update."""
        repo, (old, new, link, *_) = self._past.repo, verdict.step
        self.outcome.merge(verdict.outcome)
        if verdict.signed_time:
            time = verdict.signed_time
        elif landing and landing.verdict != LATE:
            time = landing.seconds
        else:
            time = repo.objects.committed_at(new or old or "")
        judgement = verdict.judgement
        keys = (
            key_changes(policy_at(repo, old), policy_at(repo, new))
            if judgement and judgement.change.kinds.policy
            else []
        )
        signed = judgement.account.requirement.signed if judgement else ()
        landed = VerifiedUpdate(
            ref=ref,
            old=old,
            new=new,
            subject=commit_named(repo, new).message.strip().partition("\n")[0] if new else "",
            landing=link,
            time=utc(time),
            is_time_signed=verdict.signed_time is not None,
            verdict=FAILED if not verdict.passes else CLAIMED if verdict.claim else VERIFIED,
            basis=judgement.basis if judgement else Basis(),
            keys=keys,
            exceptions=list(_exceptions(verdict, landing)),
            signed_paths=sorted(
                {path for one in signed for path in one.signed.change.paths if not is_among_submissions(path)}
            ),
        )
        self.tally.add(landed)
        if self.tally.updates % _COLLECT_EVERY == 0:
            gc.collect()
        return landed

    def _check_chain(self, span: Span, way: Route) -> None:
        """Adds a finding for each landing that is damaged, or does not fit the ref's history."""
        faults = [wording.invalid(span.ref, entry, entry.problem or "") for entry in way.damaged]
        strays, repo = way.strays, self._past.repo
        if span.ref != self.ref or span.end != self._past.tip(span.ref):
            # The landings after an earlier end are not in question.
            strays = [entry for entry in strays if entry.new and repo.reaches([span.end], entry.new)]
        elif (way.beyond or strays) and self._is_behind(span):
            strays = [entry for entry in strays if entry.new and repo.reaches([span.end], entry.new)]
            self.outcome.notes.append(f"{self._past.remote} has moved {span.ref} on: run `git fetch`, and verify again")
        else:
            problem = f"goes on from the tip of {span.ref}, which has been rewound past the hook or is out of date here"
            faults += [wording.invalid(span.ref, entry, problem) for entry in way.beyond]
        faults += [wording.invalid(span.ref, entry, f"does not fit the history of {span.ref}") for entry in strays]
        self.outcome.add(faults)

    def _is_behind(self, span: Span) -> bool:
        """Whether the remote has moved the ref on.

        Only it can tell a clone that is behind from a ref that was rewound.
        """
        repo, remote = self._past.repo, self._past.remote
        with suppress(CannotCheck):
            if remote and (theirs := remote_refs(repo, remote, span.ref).get(span.ref)):
                return theirs != span.end and (repo.commit(theirs) is None or repo.reaches([theirs], span.end))
        return False


class _SignedTimes:
    """For each step of a route, the time of the next signed statement. The search never goes over a step twice."""

    def __init__(self, past: Past, ref: str, rejudge: Rejudge, steps: Sequence[Step]) -> None:
        self._repo, self._ref, self._rejudge, self._steps = past.repo, ref, rejudge, steps
        self._found: dict[Keyring, tuple[int, float | None]] = {}  # by the witnesses that count

    def after(self, number: int, policy: Policy) -> float | None:
        """The time of the first signed statement after the step with that number, if there is one."""
        witnesses = policy.keyring(WITNESS)
        if witnesses.lines and self._found.get(witnesses, (-1, None))[0] <= number:
            self._found[witnesses] = self._search(number + 1, policy)
        return self._found[witnesses][1] if witnesses.lines else None

    def _search(self, first: int, policy: Policy) -> tuple[int, float | None]:
        for number in range(first, len(self._steps)):
            old, new, link, *_ = self._steps[number]
            landing = next(chain.links_from(self._repo, self._ref, link)).landing if link else None
            if new and landing:
                time = self._rejudge.signed_time(old, new, self._rejudge.evidence_of(landing), policy)
                if time:
                    return number, time
        return len(self._steps), None


def _exceptions(verdict: Verdict, landing: Landing | None) -> Iterator[str]:
    """A line for each way in which an update landed outside the usual rules."""
    policy, judgement = verdict.outcome.policy, verdict.judgement
    if landing and landing.verdict == NOT_ENFORCED:
        yield "the server found errors in that push, and had enforce = false"
    if judgement and not judgement.account.lands and verdict.passes:
        rules = {fault.rule for fault in refusal.findings(judgement.account, policy)}
        for rule in sorted(rules & policy.rules.keys()):
            yield f"the policy {'turns off' if policy.rules[rule] == OFF else 'only warns of'} {rule}"
    for name in judgement.account.requirement.despite_checks if judgement else ():
        yield f"{name} signed it with --despite-checks, so it landed whatever its checks did"
    for approval, by in verdict.overtaken:
        what = "withdrew the approval" if approval.withdraws else "signed another approval"
        yield f"{by or 'a former approver'} {what} of {approval.plan} at {approval.when}, which was published too late"
    for waiver in verdict.outcome.exceptions:
        until = f", until {waiver.until}" if waiver.until else ""
        who = waiver.by or "someone who is not on record"
        yield f"{', '.join(waiver.rules)} ({waiver.fingerprint}) is waived by {who}{until}: {waiver.reason}"
