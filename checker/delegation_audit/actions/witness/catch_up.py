"""Witnessing the earlier merges that no job ran for, in the job after a later one.

A host starts no pipeline for some merges, and cancels others. What goes wrong here fails nothing: the gap stays, and
`verify` shows it.
"""

from collections.abc import Iterator

from delegation_audit.actions.witness.agenda import Agenda, agenda_of_landed
from delegation_audit.actions.witness.attest import run_agenda
from delegation_audit.actions.witness.run import RunOptions, Say
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.explaining import only_lacks_witness
from delegation_audit.protect.history.gaps import gaps_of, is_accounted_for, updates_in
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import Rejudge, Verdict
from delegation_audit.protect.history.route import Step
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote
from delegation_audit.trust.formats.statement import Statement

_MOST_RUNS = 10  # in one job. The next takes the rest


def catch_up(repo: Repo, own: Agenda, given: Policy | None, options: RunOptions, say: Say) -> list[Statement]:
    """Runs the updates before a landed one that lack only a witness, newest first. Returns those that passed."""
    ref, remote = own.judgement.ref, default_remote(repo)
    if ref is None or remote is None or own.base is None:
        return []
    passed: list[Statement] = []
    try:
        past = Past(repo, given, remote, may_ask=False)
        if repo.reaches([past.tip(ref)], own.commit.id):
            gaps = gaps_of(past, ref, own.base.id, own.commit.id)
            runs = _Runs(past, gaps.rejudge, options, say)
            for gap in reversed(gaps.earlier):
                passed += runs.fill(gap)
    except CannotCheck as error:
        say([f"earlier merges were not looked for: {error}"])
    return passed[::-1]


def _waits(verdict: Verdict) -> bool:
    return not verdict.passes and verdict.judgement is not None and only_lacks_witness(verdict.judgement)


class _Runs:
    """The runs that one job makes for earlier merges."""

    def __init__(self, past: Past, rejudge: Rejudge, options: RunOptions, say: Say) -> None:
        self._past, self._rejudge, self._options, self._say = past, rejudge, options, say
        self._left = _MOST_RUNS

    def fill(self, gap: Step) -> list[Statement]:
        """The passing statements for a gap's updates.

        Git does not say where one merge ended. So if a part fails, the gap is also tried as one update.
        """
        parts = list(self._waiting_in(gap))[::-1][: self._left]
        passed = [statement for statement in map(self._run, parts) if statement]
        if len(passed) < len(parts) and parts[0].step != gap:
            whole = self._rejudge.verdict_on(gap, self._rejudge.at_hand)
            if _waits(whole) and (statement := self._run(whole)):
                return [statement]
        return passed

    def _waiting_in(self, gap: Step) -> Iterator[Verdict]:
        rejudge = self._rejudge
        for step in updates_in(
            self._past, rejudge, gap, rejudge.at_hand, lambda one: is_accounted_for(one) or _waits(one)
        ):
            if _waits(verdict := rejudge.verdict_on(step, rejudge.at_hand)):
                yield verdict

    def _run(self, verdict: Verdict) -> Statement | None:
        assert verdict.judgement is not None
        self._left = max(self._left - 1, 0)
        name = f"{(verdict.step.old or 'nothing')[:12]}..{verdict.judgement.new.id[:12]}"
        self._say([f"{name} was merged earlier and never witnessed, so its checks run now"])
        try:
            statement, _ = run_agenda(agenda_of_landed(verdict.judgement), self._options, self._say)
        except CannotCheck as error:
            self._say([f"{name} stays without a landing: {error}"])
            return None
        self._say([f"{name} passed" if statement.passed else f"{name} did not pass, and stays without a landing"])
        return statement if statement.passed else None
