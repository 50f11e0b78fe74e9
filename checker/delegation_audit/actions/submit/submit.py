"""The steps of `submit`."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone
from delegation_audit.actions.sharing import Publication, publish
from delegation_audit.actions.submit.along import Along, tasks_that_go_along
from delegation_audit.actions.submit.choice import tasks_to_add, tasks_to_drop
from delegation_audit.actions.submit.files import commit_submissions, free_path
from delegation_audit.actions.submit.squash import require_squashable, squash
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.protect import targets
from delegation_audit.protect.explaining import with_nearest_tasks
from delegation_audit.protect.judge import Judgement
from delegation_audit.store.checkpoints.signatures import Offered, take_signatures
from delegation_audit.store.policy import choice
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust import check_refusals, propose, refusal
from delegation_audit.trust.formats.submission import Submission
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery


class SubmitResult(NamedTuple):
    """What `submit` did, and what the branch still lacks."""

    ref: str
    is_protected: bool
    added: dict[str, Submission]  # by path
    delivered: list[str]  # the tasks that the branch names now
    lacking: list[str]  # why the branch would be refused, even with a witness
    needs_witness: bool
    warnings: Sequence[str] = ()  # where the remote could not be asked
    signatures: Sequence[Offered] = ()  # those that the remote had, and a plan here lacked
    publication: Publication | None = None
    asked: Sequence[str] = ()  # what became of each sign-off that waits for a person
    dropped: Sequence[str] = ()  # the tasks that it named, and whose work has left it
    strays: Sequence[str] = ()  # a line for each commit that nothing accounts for
    notes: Sequence[str] = ()  # why each complete task that would finish its plan is not named
    squashed_from: str | None = None  # the branch's old tip


class SubmitOptions(NamedTuple):
    """What the command was given."""

    plans: Sequence[str] = ()
    tasks: Sequence[str] = ()
    ref: str | None = None
    squash: bool = False


def submit(repo: Repo, request: SubmitOptions) -> SubmitResult:
    """Commits a submission of the tasks that the branch's change needs and does not yet name, and publishes."""
    context = Context(repo, choice.at_head(repo))
    if delegates := context.worktrees.delegates_here:
        raise Refused(f"nothing was submitted: this is the work of {delegates[0].describe()}, and its parent submits")
    remote = Remote(repo, context.policy)
    signatures = take_signatures(repo, context.auditor, remote.name) if remote.name else []
    done = _submit(context, remote, request)
    publication = publish(repo, remote.name) if remote.name and done.delivered else None
    return done._replace(warnings=remote.warnings, signatures=signatures, publication=publication)


def _submit(context: Context, remote: Remote, request: SubmitOptions) -> SubmitResult:
    repo = context.repo
    name = targets.full_name(repo, request.ref) if request.ref else remote.default_ref
    tip = remote.tip(name)
    if tip is None:
        raise CannotCheck(f"{name} does not exist yet, so nothing can be submitted to it. Name another with --ref")
    context = context.under(remote.policy_for(name, tip))
    judgement = _judgement(context, name, tip)
    if request.squash:
        require_squashable(judgement, tip)
    plans = [os.path.basename(os.path.abspath(plan)) for plan in request.plans]
    chosen = tasks_to_add(judgement, plans, request.tasks)
    dropped = tasks_to_drop(judgement, request.tasks)
    removed = {delivery.submission for delivery in dropped if delivery.submission}
    deliveries = judgement.account.requirement.deliveries
    along = Along([], [])
    if judgement.ref and not request.tasks and not dropped:
        along = tasks_that_go_along(
            judgement, [*(own for own in deliveries if own.gap is not Gap.LANDED), *chosen], plans
        )
    staying = [delivery for delivery in deliveries if delivery.submission in removed and delivery not in dropped]
    # Those that only go along get a file of their own, which can be deleted if their checks stand in the way.
    proposed = [*propose.as_submitted([*staying, *chosen]), *propose.as_submitted(along.tasks)]
    added = {free_path(judgement, new.submission): new.submission for new in proposed}
    asked = _ask_for_signoffs(judgement, remote, chosen)
    if added or removed:
        try:
            commit_submissions(repo, added, removed)
        except CannotCheck:
            if not asked:
                raise
            # The commit hook refuses a plan with an unsigned sign-off.
            return SubmitResult(name, bool(judgement.ref), {}, [], ["a sign-off is not signed"], False, asked=asked)
    squashed_from = squash(repo, name, tip) if request.squash else None
    if added or removed or squashed_from:
        judgement = _judgement(context, name, tip)
    done = _how_it_stands(judgement, name)._replace(notes=along.notes)
    return done._replace(added=added, asked=asked, dropped=[one.name for one in dropped], squashed_from=squashed_from)


def _how_it_stands(judgement: Judgement, ref: str) -> SubmitResult:
    account = with_nearest_tasks(judgement)
    waiting = {path for path, standing in account.nearest.items() if standing.gap is Gap.UNWITNESSED}
    lacking = [f"{path}: this file {problem}" for path, problem in account.requirement.invalid.items()]
    lacking += refusal.reasons(account, judgement.policy, [path for path in account.unaccounted if path not in waiting])
    delivered = [standing.delivery.name for standing in account.standings if standing.gap is not Gap.LANDED]
    if account.policy_checks.gap in (Gap.FAILED, Gap.EARLIER_TESTS):
        lacking.append(check_refusals.of_policy(account).message)
    needs_witness = not waiting.isdisjoint(account.unaccounted) or account.policy_checks.gap is Gap.UNWITNESSED
    strays = refusal.stray_lines(account.strays)
    return SubmitResult(ref, bool(judgement.ref), {}, delivered, lacking, needs_witness, strays=strays)


def _ask_for_signoffs(judgement: Judgement, remote: Remote, chosen: list[Delivery]) -> list[str]:
    waiting = [delivery for delivery in (*judgement.account.requirement.due, *chosen) if delivery.gap is Gap.SIGNOFF]
    if not waiting or remote.name is None or remote.is_unreachable:
        return []
    from delegation_audit.actions.approve.asking import ask_for_signoffs  # deferred: it loads the secret detectors

    return list(ask_for_signoffs(judgement, remote.name, waiting, commit_named(judgement.repo, "HEAD").id))


def _judgement(context: Context, ref: str, tip: Commit) -> Judgement:
    protected = ref if context.policy.protects(ref) else None
    head = commit_named(context.repo, "HEAD")
    if judgement := judge_in_clone(context, protected, tip, head):
        return judgement
    raise Refused(f"nothing was submitted: this branch does not merge cleanly into {ref}. Merge that into it first")
