"""What a person is asked about a change that has stopped: only the paths in question, each with its reason."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust import refusal
from delegation_audit.trust.decide import Account, decide
from delegation_audit.trust.evidence import Change, ChangeApproval, SinceBase
from delegation_audit.trust.formats.signed_change import SignedChange
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery, Way, is_among_submissions

# With these, a task's paths wait for its checks or its sign-off, and no signature on them would help.
_CHECKS = (Gap.EARLIER_TESTS, Gap.FAILED, Gap.UNWITNESSED, Gap.SIGNOFF)
# With these, the agent's next step or an approval of the plan accounts for the task's paths.
_UNDER_WAY = (Gap.INCOMPLETE, Gap.UNSIGNED, Gap.EXPIRED, Gap.UNLISTED, Gap.FORMAT_1)


class Reason(StrEnum):
    """Why a person is asked. Programs read these names."""

    EARLIER_TESTS = "earlier-tests"
    CONTROL_FILE = "control-file"
    REVIEW = "review"
    NO_TASK = "no-task"
    TASK_LANDED = "task-landed"
    NO_CHECK = "no-check"
    SIGNOFF = "signoff"
    CHECKS = "checks"  # only for --despite-checks


class Question(NamedTuple):
    """Some paths that a person is asked about, for one reason."""

    reason: Reason
    why: str
    paths: list[str]
    of_earlier_tasks: bool = False  # the plan's earlier tasks altered them, and this change need not have


def questions_of(account: Account) -> list[Question]:
    """The paths that a person's signed change could account for, by reason."""
    change = account.requirement.change
    by_reason: dict[tuple[Reason, str], list[str]] = {}
    for path in account.unaccounted:
        is_signable = path in change.update.changes and path not in change.kinds.policy
        if is_signable and not is_among_submissions(path) and (reason := _reason_for(account, path)):
            by_reason.setdefault(reason, []).append(path)
    requirement = account.requirement
    if not requirement.disturbed.keys().isdisjoint(account.unaccounted):
        # What is left of a signed commit can land on an approver's word.
        on_commits = (path for path, way in account.ways.items() if way is Way.COMMITTER)
        for path in sorted(set(on_commits) - {*requirement.by_policy, *change.kinds.policy}):
            if not is_among_submissions(path):
                by_reason.setdefault((Reason.NO_TASK, "a part of its signed commit was put back"), []).append(path)
    questions = [Question(*reason, paths) for reason, paths in by_reason.items()]
    reviews = (short for short in account.unreviewed if not short.is_unreachable)
    questions += [Question(Reason.REVIEW, refusal.why_unreviewed(short), short.paths) for short in reviews]
    return [*_about_tests(account), *questions]


def _reason_for(account: Account, path: str) -> tuple[Reason, str] | None:
    """Why a path that nothing accounts for is in question. None if it only waits for its task's checks."""
    if path in account.requirement.change.kinds.control:
        return Reason.CONTROL_FILE, "it decides how changes are judged"
    standing = account.nearest.get(path)
    if standing is None:
        return Reason.NO_TASK, "no task has it"
    task = standing.delivery.name
    if standing.gap is Gap.LANDED:
        return Reason.TASK_LANDED, f"its task {task} has landed already"
    if standing.gap is Gap.NOT_ALLOWED:
        return Reason.NO_TASK, f"{task} has it, but the plan's allowed_paths do not"
    if standing.delivery.submission is None:
        return (
            Reason.NO_TASK,
            f"no task of this change has it. {task} does, and is not submitted, so its checks do not run",
        )
    if standing.gap is Gap.UNCHECKED:
        return Reason.NO_CHECK, f"{task} has no check that the witness can run"
    return (
        None
        if standing.gap in _CHECKS
        else (Reason.NO_TASK, refusal.why_short(standing, account.requirement.change.update.ref))
    )


def _about_tests(account: Account) -> Iterator[Question]:
    """A question for each set of files with which a check has failed once they were put back."""
    runs = [*(standing.seen for standing in account.standings), account.policy_checks]
    failed = {seen.put_back: seen.result for seen in runs if seen and seen.gap is Gap.EARLIER_TESTS}
    for files, result in failed.items():
        if files and result:
            when = "before the plan's earlier tasks" if files.before_tasks else "before this change"
            why = f"`{clip(result.check)}` passes, but fails with these files as they were {when}"
            yield Question(Reason.EARLIER_TESTS, why, list(files.paths), files.before_tasks)


def yes_to(questions: Sequence[Question], change: Change, base: str) -> SignedChange:
    """The change that a yes signs, undated: the paths in question, with the submissions that come with them."""
    asked = {path for question in questions for path in question.paths}
    submissions = {submitted.path for submitted in change.submitted}
    paths = {path: sides for path, sides in change.update.changes.items() if path in asked or path in submissions}
    earlier = {path for question in questions if question.of_earlier_tasks for path in question.paths}
    return SignedChange(BoundChange(change.update.ref, base, paths), "", earlier_tests=tuple(sorted(earlier)))


def after_signing(unsigned: SignedChange, change: Change, policy: Policy, now: float) -> Account:
    """The account that a change would have once one more approver had signed some of it."""
    signed_at = datetime.fromtimestamp(now, UTC).strftime("%Y%m%d%H%M%SZ")
    signed = unsigned._replace(change=unsigned.change._replace(base=""), signed_at=signed_at)
    people = change.people._replace(approvals=[*change.people.approvals, ChangeApproval(signed, "")])
    history: Mapping[str, SinceBase] = {**change.history, "": SinceBase()}
    return decide(change._replace(people=people, history=history), policy, now)


def waits_for_a_person(account: Account, questions: Sequence[Question], policy: Policy, now: float) -> bool:
    """Whether people's answers, and then a witness, are all that a change lacks.

    Otherwise the next step is the agent's.
    """
    if not questions or _has_a_task_under_way(account, questions):
        return False
    change = account.requirement.change
    after = after_signing(yes_to(questions, change, ""), change, policy, now)
    is_stuck = any(short.is_unreachable or short.needs_committer for short in account.unreviewed)
    return not (is_stuck or after.failures or after.strays or after.requirement.invalid or beyond_help(after))


def beyond_help(account: Account) -> list[str]:
    """The unaccounted paths that wait neither for the witness nor for a sign-off."""
    waiting = {path for path, standing in account.nearest.items() if standing.gap in (Gap.UNWITNESSED, Gap.SIGNOFF)}
    return [path for path in account.unaccounted if path not in waiting]


def _has_a_task_under_way(account: Account, questions: Sequence[Question]) -> bool:
    """Whether a path in question belongs to a task that could land it, so that nobody need read it.

    A plan's other tasks often cover much. They count only once they have started, and not for a change that delivers a
    task of its own.
    """
    paths = (path for question in questions if question.reason is Reason.NO_TASK for path in question.paths)
    nearest = (account.nearest[path] for path in paths if path in account.nearest)
    gaps = {standing.gap for standing in nearest if _has_started(standing.delivery)}
    delivers = any(standing.gap.is_open_and_complete for standing in account.standings)
    return Gap.NOT_SUBMITTED in gaps or (not delivers and not gaps.isdisjoint(_UNDER_WAY))


def _has_started(delivery: Delivery) -> bool:
    progress = delivery.grant.plan.progress.get((delivery.contract.id, delivery.task.id))
    return progress is not None and progress.started


def is_still_open(question: Question, account: Account) -> bool:
    """Whether a question about tests, which a run against an earlier tip raised, still has no answer."""
    if question.reason is not Reason.EARLIER_TESTS:
        return False
    if question.of_earlier_tasks:
        return not account.requirement.tests_signed.issuperset(question.paths)
    return not account.requirement.without_leave.isdisjoint(question.paths)
