"""How a commit stands with a protected ref: who has to act next, and what a person would be asked."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.actions.witness.put_back import checks_with_earlier_tests
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.explaining import Waits, next_step
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.judge import Judgement, judge
from delegation_audit.protect.records import statements
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit
from delegation_audit.trust.formats.land_request import SentSignOff
from delegation_audit.trust.questions import Question, Reason, is_still_open


class Stop(NamedTuple):
    """How a commit stands with a protected ref."""

    judgement: Judgement  # of its clean merge into the ref's tip
    waits: Waits
    questions: list[Question]
    witnessed: Judgement  # the one whose statements count here. It may be against an earlier tip

    @property
    def refusing(self) -> Judgement:
        """The judgement whose findings say why it has stopped."""
        has_failed = self.witnessed.account.failures or any(
            one.reason is Reason.EARLIER_TESTS for one in self.questions
        )
        return self.witnessed if has_failed else self.judgement


class Candidate(NamedTuple):
    """A commit that is to land on a ref, and its clean merges."""

    ref: str
    tip: Commit
    merged: Commit | None  # into the tip. None if they conflict
    earlier: tuple[str, Commit] | None  # an earlier tip against which a witness may have run it, and that merge
    was_queued: bool  # its request says that `witness serve` ran it against that one

    @property
    def trees(self) -> list[str]:
        """The trees whose statements bear on it."""
        return [merge.tree for merge in (self.merged, self.earlier and self.earlier[1]) if merge]


def candidate_of(merges: Merges, ref: str, tip: Commit, commit: Commit, ran_on: str | None = None) -> Candidate:
    """Merges a commit into a ref's tip, and into `ran_on`, or else the last tip that it has."""
    merged = merges.into(tip, commit)
    base = merges.repo.commit(ran_on) if ran_on else None
    if base and base.id == tip.id:
        return Candidate(ref, tip, merged, None, False)
    if base and merges.repo.reaches([tip.id], base.id) and (then := merges.into(base, commit)):
        return Candidate(ref, tip, merged, (base.id, then), True)
    fork = merges.repo.merge_base(tip.id, commit.id) if merged != commit else None
    return Candidate(ref, tip, merged, (fork, commit) if fork else None, False)


def stop_of(judgement: Judgement) -> Stop:
    return Stop(judgement, *next_step(judgement), judgement)


def judge_candidate(merges: Merges, auditor: Auditor, sources: EvidenceSources, candidate: Candidate) -> Stop | None:
    """How a commit stands with a ref, or None if it does not merge cleanly.

    A statement is about one tip. But a question that the witness raised stays open when the ref moves on, and so does
    a failure in the queue.
    """
    ref, tip, merged, then, was_queued = candidate
    if merged is None:
        return None
    stop = stop_of(judge(merges, auditor, sources, ref, tip.id, merged))
    if then is None or stop.judgement.account.has_statement or not statements.tips_for(sources.refs, then[1].tree):
        return stop
    earlier = stop_of(judge(merges, auditor, sources, ref, *then))
    if was_queued and stop.waits is Waits.FOR_WITNESS and earlier.judgement.account.failures:
        return stop._replace(waits=Waits.REFUSED, witnessed=earlier.judgement)
    still_open = [question for question in earlier.questions if is_still_open(question, stop.judgement.account)]
    if still_open and earlier.waits is Waits.FOR_PERSON and stop.waits in (Waits.FOR_WITNESS, Waits.FOR_PERSON):
        stop = stop._replace(waits=Waits.FOR_PERSON, questions=[*still_open, *stop.questions])
    return stop._replace(witnessed=earlier.judgement)


def asking_about_tests(stop: Stop) -> Stop:
    """A stop with the earlier tests in question, if it only waits for a witness and no result is here.

    It is for a person who names the change, and for an agent whose host signs no result.
    """
    judgement, requirement = stop.judgement, stop.judgement.account.requirement
    if stop.waits is not Waits.FOR_WITNESS or stop.witnessed.account.has_statement:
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
