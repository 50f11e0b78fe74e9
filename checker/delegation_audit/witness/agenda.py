"""What a witness has to run: the contract's own checks, for each task that the journal counts as complete."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from delegation_audit.engine.verdict import sift
from delegation_audit.plans.advice import Stage
from delegation_audit.plans.auditor import Auditor, How
from delegation_audit.plans.outcome import Outcome
from delegation_audit.records.contract import Task
from delegation_audit.records.statement import NOT_ALLOWED, Result
from delegation_audit.rules.catalog import RULES
from delegation_audit.scope.library import Library, Shelved
from delegation_audit.scope.terms import Allowed, allowed_by, may_be_current

TO_RUN = ""


class Agenda(NamedTuple):
    items: list[Result]  # each is settled already, or its outcome is TO_RUN
    audit: Outcome


def agenda(auditor: Auditor, library: Library, paths: Sequence[str] | None, names: Collection[str] = ()) -> Agenda:
    """With `paths`, which are sorted, only for the tasks whose surfaces they touch."""
    found, passed_over = Agenda([], Outcome(auditor.policy._replace(enforce=True))), list[str]()
    for copies in (each for each in library.near(paths) if not names or each[0].place.name in names):
        shelved = library.open(copies) if may_be_current((one.place for one in copies), auditor.policy) else None
        allowed = allowed_by(shelved.replay) if shelved else None
        if shelved is None or (allowed and allowed.expired) or not (allowed or _is_broken(shelved)):
            passed_over.append(copies[0].place.name)
            continue
        tasks = [task for task in allowed.contract.tasks.values() if _is_due(allowed, task, paths)] if allowed else []
        if (tasks or not allowed) and _is_sound(auditor, shelved, found.audit) and allowed:
            found.items.extend(item for task in tasks for item in _items(allowed, task))
    if passed_over:
        more = f" and {len(passed_over) - 5} more" * (len(passed_over) > 5)
        found.audit.notes.append(
            f"with no current signature of a listed person, nothing is run for {', '.join(passed_over[:5])}{more}"
        )
    return found


def _is_broken(shelved: Shelved) -> bool:
    return not shelved.replay.skipped and bool(shelved.replay.stopped or shelved.replay.chain.fault)


def _is_due(allowed: Allowed, task: Task, paths: Sequence[str] | None) -> bool:
    return allowed.is_complete(task) and (paths is None or bool(allowed.replay.surface(task.surface).among(paths)))


def _is_sound(auditor: Auditor, shelved: Shelved, outcome: Outcome) -> bool:
    """What still waits for a signature is no fault here: nothing of it is run, and nothing rests on it."""
    stage = Stage.CHECKPOINT if shelved.checkpoint else Stage.WORKING
    judged = auditor.judge(shelved.replay.place, how=How(stage, everything=True))
    advised = {one.fingerprint: one for one in judged.sifted.new}
    sifted = sift(
        (advised.get(one.fingerprint, one) for one in judged.audit.findings if not RULES[one.rule].awaits_signature),
        auditor.policy,
    )
    outcome.count(judged.audit)
    outcome.take(sifted._replace(new=sifted.errors))
    return not sifted.errors


def _items(allowed: Allowed, task: Task) -> Iterator[Result]:
    for criterion, check in zip(task.criteria, task.checks, strict=True):
        program = (check.split(maxsplit=1) or [""])[0].rpartition("/")[2]
        runnable = (
            program in allowed.contract.commands
            and "\0" not in check
            and check.encode(errors="replace").decode() == check
        )
        outcome = allowed.closed_by_hand(task, criterion) or (TO_RUN if runnable else NOT_ALLOWED)
        yield Result(allowed.terms, task.id, criterion, check, outcome)
