"""The steps of `submit`."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone, sources_in_clone
from delegation_audit.actions.requests.asking import Asking, OwnRequest, already_asks, ask_a_person, signoffs_to_send
from delegation_audit.actions.requests.stops import Stop, as_requested, candidate_of, judge_candidate, stop_of
from delegation_audit.actions.sharing import Publication, publish
from delegation_audit.actions.submit.along import Along, tasks_that_go_along
from delegation_audit.actions.submit.choice import tasks_to_add, tasks_to_drop
from delegation_audit.actions.submit.files import commit_submissions, free_path
from delegation_audit.actions.submit.squash import require_squashable, squash
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect import targets
from delegation_audit.protect.explaining import Waits, with_nearest_tasks
from delegation_audit.protect.judge import Judgement
from delegation_audit.store.checkpoints.signatures import Offered, take_signatures
from delegation_audit.store.policy import choice
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust import check_refusals, propose, refusal
from delegation_audit.trust.formats.land_request import SentSignOff
from delegation_audit.trust.formats.submission import Submission
from delegation_audit.trust.grant import Gap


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
    signoffs: Sequence[SentSignOff] = ()  # those that wait for a person
    unsent: Sequence[str] = ()  # why any other cannot be sent
    asking: Asking | None = None  # what became of the question, if the branch waits for a person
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
    asks_about_tests: bool = False
    asks: bool = True  # `land` makes its own request


def submit(repo: Repo, request: SubmitOptions) -> SubmitResult:
    """Commits a submission of the tasks that the branch's change needs and does not yet name, and publishes."""
    context = Context(repo, choice.at_head(repo))
    if delegates := context.worktrees.delegates_here:
        raise Refused(f"nothing was submitted: this is the work of {delegates[0].describe()}, and its parent submits")
    remote = Remote(repo, context.policy)
    signatures = take_signatures(repo, context.auditor, remote.name) if remote.name else []
    done, judgement = _submit(context, remote, request)
    publication = publish(repo, remote.name) if remote.name and done.delivered else None
    if request.asks and remote.name and not remote.is_unreachable and done.is_protected:
        done = done._replace(asking=_ask(context, remote, judgement, done, request.asks_about_tests))
    return done._replace(warnings=remote.warnings, signatures=signatures, publication=publication)


def _submit(context: Context, remote: Remote, request: SubmitOptions) -> tuple[SubmitResult, Judgement]:
    """Commits the submissions, and judges the branch as it is then."""
    repo = context.repo
    name = targets.full_name(repo, request.ref) if request.ref else remote.default_ref
    tip = remote.tip(name)
    if tip is None:
        raise CannotCheck(f"{name} does not exist yet, so nothing can be submitted to it. Name another with --ref")
    context = context.under(remote.policy_for(name, tip))
    judgement = _judgement(context, remote, name, tip)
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
    signoffs, unsent = signoffs_to_send(judgement, [*judgement.account.requirement.due, *chosen] if remote.name else [])
    if added or removed:
        try:
            commit_submissions(repo, added, removed)
        except CannotCheck:
            if not (signoffs or unsent):
                raise
            # The commit hook refuses a plan with an unsigned sign-off.
            done = SubmitResult(name, bool(judgement.ref), {}, [], ["a sign-off is not signed"], False)
            return done._replace(signoffs=signoffs, unsent=unsent), judgement
    squashed_from = squash(repo, name, tip) if request.squash else None
    if added or removed or squashed_from:
        judgement = _judgement(context, remote, name, tip)
    done = _how_it_stands(judgement, name)._replace(notes=along.notes, signoffs=signoffs, unsent=unsent)
    return done._replace(added=added, dropped=[one.name for one in dropped], squashed_from=squashed_from), judgement


def _how_it_stands(judgement: Judgement, ref: str) -> SubmitResult:
    account = with_nearest_tasks(judgement)
    waiting = {path for path, standing in account.nearest.items() if standing.gap is Gap.UNWITNESSED}
    lacking = [f"{path}: this file {problem}" for path, problem in account.requirement.invalid.items()]
    lacking += refusal.reasons(account, judgement.policy, [path for path in account.unaccounted if path not in waiting])
    delivered = [standing.delivery.name for standing in account.standings if standing.gap is not Gap.LANDED]
    if account.policy_checks.gap in (Gap.FAILED, Gap.EARLIER_TESTS):
        lacking.append(check_refusals.of_policy(account).message)
    lacking += [
        f"{check_refusals.listed(short.paths)}: {refusal.why_unreviewed(short)}" for short in account.unreviewed
    ]
    needs_witness = not waiting.isdisjoint(account.unaccounted) or account.policy_checks.gap is Gap.UNWITNESSED
    strays = refusal.stray_lines(account.strays)
    return SubmitResult(ref, bool(judgement.ref), {}, delivered, lacking, needs_witness, strays=strays)


def _ask(
    context: Context, remote: Remote, judgement: Judgement, done: SubmitResult, about_tests: bool
) -> Asking | None:
    """Asks a person if the branch waits for one. Otherwise it brings any earlier request up to date."""
    own, policy = OwnRequest(context.repo, remote.name or ""), judgement.policy
    earlier, head = own.current(policy.approval_days), commit_named(context.repo, "HEAD")
    about_tests = about_tests or (earlier is not None and earlier.request.about_tests)
    request = own.draft(done.ref, head.id)._replace(signoffs=tuple(done.signoffs), about_tests=about_tests)
    stop = stop_of(judgement)
    if judgement.new != head:  # a statement may be from before the ref moved on
        ran_on = earlier.request.ran_on if earlier and earlier.request.commit == head.id else None
        tip = commit_named(context.repo, judgement.old or "")
        stop = judge_head(context.under(policy), remote, done.ref, tip, ran_on) or stop
    stop = as_requested(stop, about_tests)
    if done.signoffs or (stop.waits is Waits.FOR_PERSON and not done.unsent):
        return ask_a_person(own, stop, request)
    if earlier and not already_asks(earlier, request):
        if (stop.waits is Waits.FOR_WITNESS and policy.lines_of(WITNESS)) or earlier.request.declined:
            own.send(request, earlier)
        else:
            own.hold_back(earlier)
    return None


def judge_head(context: Context, remote: Remote, ref: str, tip: Commit, ran_on: str | None) -> Stop | None:
    """How HEAD stands with a protected ref's tip, by the statements that the remote had when it was asked."""
    merges = Merges(context.repo)
    candidate = candidate_of(merges, ref, tip, commit_named(context.repo, "HEAD"), ran_on)
    remote.fetch_statements(candidate.trees)
    return judge_candidate(merges, context.auditor, sources_in_clone(context, ref), candidate)


def _judgement(context: Context, remote: Remote, ref: str, tip: Commit) -> Judgement:
    """Judges HEAD as a change to a ref, with what the remote has of the witness's statements about it."""
    protected = ref if context.policy.protects(ref) else None
    head, merges = commit_named(context.repo, "HEAD"), Merges(context.repo)
    merged = merges.into(tip, head) if protected else None
    remote.fetch_statements([head.tree, merged.tree] if merged else [])
    if judgement := judge_in_clone(context, protected, tip, head):
        return judgement
    raise Refused(f"nothing was submitted: this branch does not merge cleanly into {ref}. Merge that into it first")
