"""A change that has stopped, as a person sees it: its tasks, why, the witness's result, and the paths in question."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.actions.approve.change_view import change_view
from delegation_audit.actions.approve.lines import Line, item, quoted, section, source_line
from delegation_audit.actions.approve.view import in_full
from delegation_audit.actions.requests.stops import Stop
from delegation_audit.errors import Refused
from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.journal.records.documents import clip, count, printable
from delegation_audit.protect.explaining import Waits
from delegation_audit.protect.judge import Judgement
from delegation_audit.trust import refusal
from delegation_audit.trust.decide import Account, why_not_counted
from delegation_audit.trust.formats.signed_change import SignedChange
from delegation_audit.trust.formats.statement import PASSED, Result
from delegation_audit.trust.grant import Gap, bases_of
from delegation_audit.trust.questions import Question, Reason, after_signing, beyond_help, yes_to
from delegation_audit.trust.require import is_among_submissions

_LOG_LINES, _MOST_PATHS = 25, 10


class ChangeProposal(NamedTuple):
    """What a person is shown of a change, and what they would sign."""

    lines: list[Line]
    unsigned: SignedChange


def propose_change(
    stop: Stop, name: str, width: int, despite_checks: bool = False, log: Sequence[str] = ()
) -> ChangeProposal | None:
    """The screen for a change, or None if it needs no signature. `log` is the witness's, which nobody has signed."""
    judgement, update = stop.judgement, stop.judgement.update
    if not update.changes:
        raise Refused(f"nothing was signed: merging {name} into {update.ref} would change nothing")
    if despite_checks:
        questions = [*stop.questions, Question(Reason.CHECKS, "it is to land whatever its checks do", [])]
        unsigned = SignedChange(BoundChange(update.ref, judgement.old or "", update.changes), "", despite_checks=True)
    elif stop.waits is Waits.READY:
        return None
    else:
        questions = stop.questions
        if not questions:
            raise Refused(f"nothing was signed: {_why_no_signature_helps(stop)}")
        unsigned = yes_to(questions, judgement.change, judgement.old or "")
    shown = {
        path: sides for path, sides in unsigned.change.paths.items() if despite_checks or not is_among_submissions(path)
    }
    lines = [
        *item(f"Merging {quoted(name)} into {quoted(update.ref)}", width, "bold", ""),
        *_tasks(judgement.account, width),
        *section("Why it stopped", [_in_words(question) for question in questions], width),
        *_witness(stop, width),
        *_log(log, width),
        *_earlier_tasks(judgement, unsigned.earlier_tests, width),
        *(change_view(judgement.repo, unsigned.change._replace(paths=shown), width) if shown else ()),
        *section("Look twice", list(_cautions(stop, unsigned)), width, "warning"),
        Line(""),
        *item(_what_a_yes_does(judgement, unsigned, len(shown)), width, "warning" if despite_checks else "bold", ""),
    ]
    return ChangeProposal(lines, unsigned)


def _why_no_signature_helps(stop: Stop) -> str:
    account, policy = stop.judgement.account, stop.judgement.policy
    overrule = "A yes covers paths and never checks. To land it even so, give --despite-checks"
    if account.failures:
        return f"no path is in question, and {account.failures[0].name} FAILED for the witness. {overrule}"
    if stop.waits is Waits.FOR_WITNESS:
        return f"no path is in question, and the change only waits for the witness. {overrule}"
    lines = [*refusal.reasons(account, policy, account.unaccounted), *refusal.stray_lines(account.strays)]
    lines += [f"{path} {problem}" for path, problem in account.requirement.invalid.items()]
    lines += map(refusal.why_unreviewed, account.unreviewed)
    return f"no approver's signature would land this change: {'; '.join(lines)}"


def _in_words(question: Question) -> str:
    paths = [quoted(path) for path in question.paths[:_MOST_PATHS]]
    if len(question.paths) > len(paths):
        paths.append(f"{len(question.paths) - len(paths):,} more")
    if question.reason is Reason.CONTROL_FILE:
        return f"{', '.join(paths)} {'decides' if len(paths) == 1 else 'decide'} how changes are judged"
    return f"{', '.join(paths)}: {printable(question.why)}" if paths else question.why


def _tasks(account: Account, width: int) -> Iterator[Line]:
    """The submitted tasks, in the words of the revision that a person approved."""
    yield from (Line(""), Line("Tasks", "bold"))
    standings = [standing for standing in account.standings if standing.gap is not Gap.LANDED]
    if not standings:
        yield from item("none: the change delivers no task", width)
    for delivery, gap, _ in standings:
        if not gap.is_open_and_complete:
            yield from item(f"{quoted(delivery.name)}, which is not open and complete", width)
            continue
        yield from item(f"{quoted(delivery.name)}  {in_full(delivery.task.title)}", width)
        for criterion in delivery.task.criteria:
            yield from item(
                f"- {in_full(delivery.contract.statements.get(criterion, criterion))}", width, indent="    "
            )


def _witness(stop: Stop, width: int) -> Iterator[Line]:
    """What each listed witness has signed about the change."""
    change, policy = stop.witnessed.change, stop.witnessed.policy
    heading = "The witness" if stop.witnessed is stop.judgement else "The witness, before the ref moved on"
    if change.statements is None:
        return
    yield from (Line(""), Line(heading, "bold"))
    counted = [said for said in change.statements if not why_not_counted(said.statement, change, policy)]
    if not counted:
        yield from item("has not run this change", width)
    for statement, by in sorted(counted, key=lambda said: said.statement.finished):
        verdict, style = ("PASSED", "good") if statement.passed else ("FAILED", "error")
        yield from item(f"{quoted(by)} signed {verdict} at {quoted(statement.finished)}", width, style)
        for line in dict.fromkeys(map(_result, statement.results)):
            yield from item(line, width, indent="    ")


def _result(result: Result) -> str:
    runs = (
        ("with the earlier tests", result.earlier_tests),
        ("with those from before its plan", result.before_tasks),
        ("on the base", result.base),
    )
    further = [f"{run.outcome if run.outcome == PASSED else run.outcome.upper()} {how}" for how, run in runs if run]
    return (
        f"{quoted(clip(result.check))}: "
        f"{', '.join([result.outcome if result.is_good else result.outcome.upper(), *further])}"
    )


def _log(log: Sequence[str], width: int) -> Iterator[Line]:
    if log:
        yield from (Line(""), Line("The end of its log, UNSIGNED: anyone who can push could have written this", "bold"))
        for line in log[-_LOG_LINES:]:
            yield from (row._replace(style="dim") for row in source_line(" " + clip(line, 200).rstrip(), width))


def _earlier_tasks(judgement: Judgement, paths: Sequence[str], width: int) -> Iterator[Line]:
    """The patch of some files since the change's plans were first approved."""
    repo, change = judgement.repo, judgement.change
    signed = (plan._replace(approvals=[file for file in plan.approvals if file.by]) for plan in change.plans)
    bases = [base for plan in signed for base in bases_of(plan, change.update.ref) if base in change.history]
    if paths and bases:
        first = repo.merge_base(*bases) or bases[0]
        since = repo.path_changes(repo.tree(first).id, judgement.new.tree)
        yield from (Line(""), Line("Since the plan was first approved", "bold"))
        yield from change_view(
            repo, BoundChange(change.update.ref, first, {path: since[path] for path in paths if path in since}), width
        )


def _cautions(stop: Stop, unsigned: SignedChange) -> Iterator[str]:
    """What would still stop the change after a yes."""
    judgement = stop.judgement
    account = after_signing(unsigned, judgement.change, judgement.policy, judgement.now)
    for path in sorted(set(judgement.change.kinds.policy) - account.requirement.committers.keys()):
        yield f"{quoted(path)} is the policy, which takes a committer"
    others = [path for path in beyond_help(account) if path not in judgement.change.kinds.policy]
    for reason in refusal.reasons(account, judgement.policy, [] if account.failures else others):
        yield f"it would still be refused for {reason}"
    for short in judgement.account.unreviewed:
        if short.needs_committer or short.is_unreachable:
            yield printable(refusal.why_unreviewed(short))
    if account.strays:
        yield (
            "a signature covers the patch above, and will not land these commits: "
            f"{'; '.join(refusal.stray_lines(account.strays))}"
        )
    if account.failures and not unsigned.despite_checks:
        yield f"{quoted(account.failures[0].name)} has FAILED, so the change does not land as it is"


def _what_a_yes_does(judgement: Judgement, unsigned: SignedChange, shown: int) -> str:
    if unsigned.despite_checks:
        return "A yes OVERRULES THE CHECKS for exactly this change, and `verify` will list that among the exceptions."
    requirement, policy = judgement.account.requirement, judgement.policy
    checks = dict.fromkeys([*(check for _, check in requirement.checks), *policy.witness.checks])
    covers = (
        f"A yes covers the {count(shown or len(unsigned.earlier_tests), 'path')} above, "
        f"of {len(requirement.work):,} that change."
    )
    if not checks or policy.witnesses is None:
        return f"{covers} No check is run."
    return f"{covers} The witness must still see these pass: {', '.join(map(quoted, checks))}"
