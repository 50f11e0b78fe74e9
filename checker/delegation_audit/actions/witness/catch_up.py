"""Witnessing the earlier merges that no job ran for, in the job after a later one.

A host starts no pipeline for some merges, and cancels others. What goes wrong here fails nothing: the gap stays, and
`verify` shows it.
"""

import time
from collections.abc import Iterator
from itertools import islice

from delegation_audit.actions.witness.agenda import Agenda, agenda_of_landed
from delegation_audit.actions.witness.attest import run_agenda
from delegation_audit.actions.witness.run import RunOptions, Say
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import NO_ISOLATION, Policy, WitnessSettings
from delegation_audit.protect.explaining import only_lacks_witness
from delegation_audit.protect.history.gaps import gaps_of, is_accounted_for, updates_in
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.pull_heads import ends_a_request
from delegation_audit.protect.history.rejudge import Rejudge, Verdict
from delegation_audit.protect.history.route import Step
from delegation_audit.protect.judge import Judgement
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.statement import Statement

# A job that runs out of time loses its own statement too. So it starts only so many runs, for only so long.
_MOST_RUNS, _MOST_SECONDS = 10, 900


def catch_up(repo: Repo, own: Agenda, given: Policy | None, options: RunOptions, say: Say) -> list[Statement]:
    """Runs the updates before a landed one that lack only a witness, newest first. Returns those that passed."""
    ref, remote = own.judgement.ref, default_remote(repo)
    if ref is None or remote is None or own.base is None:
        return []
    passed: list[Statement] = []
    deadline = time.monotonic() + _MOST_SECONDS
    try:
        past = Past(repo, given, remote, may_ask=False)
        if not repo.reaches([past.tip(ref)], own.commit.id) or not repo.reaches([own.commit.id], own.base.id):
            return []
        today = given or choice.governing(repo, ref, choice.at_commit(repo, past.tip(ref)), past.default)
        gaps = gaps_of(past, ref, own.base.id, own.commit.id)
        waiting = (one for gap in reversed(gaps.earlier) for one in _waiting_in(past, gaps.rejudge, gap))
        for judgement in islice(waiting, _MOST_RUNS):
            if time.monotonic() < deadline and (statement := _run(judgement, today.witness, options, say)):
                passed.insert(0, statement)
    except CannotCheck as error:
        say([f"earlier merges were not looked for: {error}"])
    return passed


def _waits(verdict: Verdict) -> bool:
    return not verdict.passes and verdict.judgement is not None and only_lacks_witness(verdict.judgement)


def _waiting_in(past: Past, rejudge: Rejudge, gap: Step) -> Iterator[Judgement]:
    """The updates in a gap that lack only a witness, newest first.

    A request's later commits may pass by themselves, as a person's change of a test does. They are run with its task.
    """
    repo, evidence = past.repo, rejudge.at_hand
    end = None  # of the request whose commits are being gone through
    for step in reversed(updates_in(past, rejudge, gap, evidence, lambda one: is_accounted_for(one) or _waits(one))):
        if ends_a_request(repo, commit_named(repo, step.new or "")):
            end = step.new
        verdict = rejudge.verdict_on(step, evidence)
        if _waits(verdict):
            whole = rejudge.verdict_on(step._replace(new=end), evidence) if end and end != step.new else verdict
            judgement = (whole if _waits(whole) else verdict).judgement
            assert judgement is not None
            yield judgement
        if not verdict.passes:
            end = None


def _run(judgement: Judgement, today: WitnessSettings, options: RunOptions, say: Say) -> Statement | None:
    """Runs one earlier update, and returns its statement if it passed."""
    name = f"{(judgement.old or 'nothing')[:12]}..{judgement.new.id[:12]}"
    if _allows_more(judgement.policy.witness, today):
        say([f"{name} stays without a landing: the policy of its time let checks do more than today's does"])
        return None
    say([f"{name} was merged earlier and never witnessed, so its checks run now"])
    try:
        statement, _ = run_agenda(agenda_of_landed(judgement), options, say)
    except CannotCheck as error:
        say([f"{name} stays without a landing: {error}"])
        return None
    say([f"{name} passed" if statement.passed else f"{name} did not pass, and stays without a landing"])
    return statement if statement.passed else None


def _allows_more(then: WitnessSettings, today: WitnessSettings) -> bool:
    """Whether earlier settings would let a check reach anything that today's do not."""
    if today.isolation == NO_ISOLATION:
        return False
    has_more_paths = not set(then.read_paths) <= set(today.read_paths)
    return then.isolation == NO_ISOLATION or (then.network and not today.network) or has_more_paths
