"""`land`: submit, and ask for the witness or a person. The witness's queue lands the request, or else this does."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.land.merging import merge_onto
from delegation_audit.actions.land.server_copy import ServerCopy, delete_if_landed
from delegation_audit.actions.land.waiting import Wait, Woken
from delegation_audit.actions.requests.asking import OwnRequest, already_asks, ask_a_person
from delegation_audit.actions.requests.stops import Stop
from delegation_audit.actions.submit.submit import SubmitOptions, judge_head, submit
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.journal.rules.protection import WITNESS_MISSING
from delegation_audit.protect import targets
from delegation_audit.protect.explaining import Waits, enforced_outcome, findings_of, is_for_the_witness
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records.board import Board, fetch_board
from delegation_audit.protect.records.requests import Posted
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.current_branch import bring_up_to_date, uncommitted, unfinished_operation
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import named_or_default_remote, push_commits, remote_refs, waiting_at_most
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.check_refusals import remedy_for
from delegation_audit.trust.formats.land_request import BranchCopy, LandRequest, SentSignOff
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import paths_of

Say = Callable[[str], None]
_CANCEL_SECONDS = 30
_GRACE_SECONDS = 10  # after the deadline, for reading news that has come
_AGAIN = "commit, and run `delegation-audit land` again"


class LandResult(NamedTuple):
    """How `land` has ended."""

    landed: bool
    lines: Sequence[str] = ()  # a check's log, or what git or the server said
    outcome: Outcome | None = None
    way_on: str = ""


def land(top: str, ref: str | None, timeout: float, say: Say) -> LandResult:
    """Lands the branch of the checkout at `top`. If the time runs out, its request stays."""
    repo = Repo(top)
    if delegates := Context(repo, choice.at_head(repo)).worktrees.delegates_here:
        raise Refused(f"nothing was landed: this is the work of {delegates[0].describe()}, and its parent lands it")
    if operation := unfinished_operation(repo):
        return LandResult(False, [f"a {operation} is under way here"], way_on="finish it, and land again")
    remote, deadline = named_or_default_remote(repo, None), time.monotonic() + timeout
    with waiting_at_most(lambda: deadline - time.monotonic()):
        sent, own = None, OwnRequest(repo, remote)
        while True:
            attempt = _Attempt(top, remote, ref, deadline, say, own, sent)
            is_late = time.monotonic() > deadline + _GRACE_SECONDS
            if result := attempt.run():
                return result
            sent = attempt.sent
            if is_late:
                raise CannotCheck(f"nothing was landed: {attempt.ref} kept moving. Run `delegation-audit land` again")


def cancel(repo: Repo) -> bool:
    """Deletes the checked-out branch's request, and returns whether it had one."""
    with waiting_at_most(lambda: _CANCEL_SECONDS):
        return OwnRequest(repo, named_or_default_remote(repo, None)).withdraw()


class _Attempt:
    """One look at the branch and the server. It ends `land`, or takes one step and waits for news."""

    def __init__(
        self, top: str, remote: str, ref: str | None, deadline: float, say: Say, own: OwnRequest, sent: Posted | None
    ) -> None:
        """`sent` is the request on which this command has already waited."""
        self._top, self._remote, self._deadline, self._say, self.sent = top, remote, deadline, say, sent
        repo = self._repo()
        self._asked = asked = Remote(repo, choice.at_head(repo))
        if asked.is_unreachable:
            raise CannotCheck(f"nothing was landed: {asked.warnings[0]}")
        self.ref = targets.full_name(repo, ref) if ref else asked.default_ref
        tip = asked.tip(self.ref)
        if tip is None:
            raise CannotCheck(f"nothing was landed: {remote} has no {self.ref}. Name another with --ref")
        self._tip: Commit = tip
        self._policy: Policy = asked.policy_for(self.ref, tip)
        self._own = own
        is_own_branch = repo.branch != self.ref and not self._policy.protects(repo.branch)
        self._copy = ServerCopy(repo, remote, repo.branch if is_own_branch else "")

    def _repo(self) -> Repo:
        """The repository, opened afresh since HEAD moves."""
        return Repo(self._top)

    def run(self) -> LandResult | None:
        """Lands the branch, or says why not. None if there is news, which another attempt reads."""
        repo, tip = self._repo(), self._tip
        head = commit_named(repo, "HEAD")
        if self.sent and (result := self._after_waiting(self.sent.request, head)):
            return result
        if self.sent is None:
            self._hold_back(unless_at=head)
        if refused := self._others_work():
            return refused
        if repo.reaches([tip.id], head.id) and (changes := uncommitted(repo)):
            return _not_committed(changes)
        if Merges(repo).into(tip, head) is None:
            return self._conflict()
        # Even a branch that has landed is submitted, since a plan's last task may have changed nothing.
        if self.sent is None and (refused := self._refusal_of_submit()):
            return refused
        head = commit_named(repo := self._repo(), "HEAD")
        if repo.reaches([tip.id], head.id):
            self._say(f"nothing to land: {self.ref} has all of this branch")
            self._forget_request()
            return LandResult(True)
        return self._next_step(head) if self._policy.protects(self.ref) else self._push(head)

    def _after_waiting(self, request: LandRequest, head: Commit) -> LandResult | None:
        """The result if the request has landed, or the checkout is no longer what it asks for."""
        repo = self._repo()
        if repo.reaches([self._tip.id], request.commit):
            landed, now = self._landed(request.commit, request.branch), repo.resolve(f"refs/heads/{self._own.branch}")
            if now is None or repo.reaches([self._tip.id], now):
                return landed
            lines = [f"{self._own.branch} has gained commits since, and those have not landed"]
            return LandResult(False, lines, way_on="to land those too, run `delegation-audit land` again")
        if head.id != request.commit or OwnRequest(repo, self._remote).branch != self._own.branch:
            lines = [f"the checkout has moved on, and the request for {request.commit[:12]} stays"]
            return LandResult(False, lines, way_on="`delegation-audit status` shows how that stands")
        return None

    def _hold_back(self, unless_at: Commit | None = None) -> None:
        """Keeps the branch's earlier request from landing, unless that is for a commit."""
        earlier = self._own.current(self._policy.approval_days)
        if earlier and not (unless_at and earlier.request.commit == unless_at.id):
            self._own.hold_back(earlier)

    def _others_work(self) -> LandResult | None:
        """A refusal if someone has added to the server's copy of this branch. Its tasks would be spent without that."""
        added = self._copy.added_by_others(self._tip)
        if added is None:
            return None
        name = self._copy.name
        pull = f"`git pull --no-rebase {shlex.join([self._remote, name])}`"
        return LandResult(
            False,
            [f"{self._remote} has {name} at {added[:12]}, which this branch has never had"],
            way_on=f"run {pull}, and land again. If that is other work, rename this branch with `git branch -m NAME`",
        )

    def _conflict(self) -> LandResult:
        merged = Merges(repo := self._repo()).of_commits(self._tip.id, commit_named(repo, "HEAD").id)
        where = ", ".join(merged.conflicts[:20]) if merged else "its whole history"
        merge = f"`git merge {self._remote}/{self.ref.removeprefix('refs/heads/')}`"
        lines = [f"this branch conflicts with {self.ref} in {where or 'a folder that was renamed'}"]
        return LandResult(False, lines, way_on=f"run {merge}, resolve the conflicts, {_AGAIN}")

    def _refusal_of_submit(self) -> LandResult | None:
        """Submits the branch's tasks. Returns why it cannot land yet, or None to go on."""
        done = submit(self._repo(), SubmitOptions(ref=self.ref, asks=False))
        for task in done.dropped:
            self._say(f"dropped {task} from the submission, since this branch no longer has work of its own for it")
        for submission in done.added.values():
            self._say(f"submitted {', '.join(submission.tasks)} of {submission.plan}")
        for note in done.notes:
            self._say(f"note: {note}")
        if done.unsent:
            return LandResult(False, done.unsent, way_on="do that, and land again")
        if done.signoffs and done.is_protected:
            stop = self._stop(None)
            return self._ask(stop, signoffs=done.signoffs) if stop else self._conflict()
        publication = done.publication
        if publication is None or not publication.exit_code:
            return None
        lines = [*(sync.describe(checkpoint.plan) for checkpoint, sync in publication.held), *publication.refusal]
        return LandResult(
            False, lines, publication.outcome, "the plan could not be published: mend that, and land again"
        )

    def _next_step(self, head: Commit) -> LandResult | None:
        """Pushes the branch, asks a person, waits for the witness, or says what the agent can do."""
        earlier = self._own.current(self._policy.approval_days)
        if self.sent and earlier is None:
            if self._has_moved():  # the queue may have landed it just now
                return None
            way_on = "if this branch is still to land, run `delegation-audit land` again"
            return LandResult(False, ["the request was cancelled"], way_on=way_on)
        replied = earlier if earlier and earlier.request.commit == head.id and earlier.request.log is not None else None
        stop = self._stop(replied.request.ran_on if replied else None)
        if stop is None:
            return self._conflict()
        if left_out := _in_surfaces(stop.judgement, uncommitted(self._repo())):
            self._hold_back()
            return _not_committed(left_out)
        if stop.waits is Waits.READY:
            return self._push(head)
        log = replied.request.log if replied else None
        lines = ["the witness says (unsigned):", *(f"  {line}" for line in log)] if log else []
        if stop.waits is Waits.FOR_PERSON:
            return self._ask(stop, lines)
        has_failed = bool(stop.witnessed.account.failures) and is_for_the_witness(stop.judgement)
        has_no_result = stop.waits is Waits.FOR_WITNESS and replied and not stop.witnessed.account.has_statement
        was_run = replied is not None and replied.request.ran_on is not None
        # A run's failure is shown once. After that, `land` asks for another.
        if replied and was_run and (has_failed or has_no_result) and (self._own.is_news(replied) or self.sent):
            return self._refusal(stop, lines)
        if stop.waits is Waits.FOR_WITNESS or (has_failed and self._board and not self.sent):
            return self._wait(head, earlier, asks_anew=was_run or (has_failed and replied is not None))
        return self._refusal(stop, lines)

    @cached_property
    def _board(self) -> Board | None:
        return fetch_board(self._repo(), self._remote, self._asked.records)

    def _stop(self, ran_on: str | None) -> Stop | None:
        return judge_head(Context(self._repo(), self._policy), self._asked, self.ref, self._tip, ran_on)

    def _request(self, signoffs: Sequence[SentSignOff] = ()) -> LandRequest:
        draft = self._own.draft(self.ref, commit_named(self._repo(), "HEAD").id)
        return draft._replace(lands=True, signoffs=tuple(signoffs), branch=self._copy.as_left)

    def _wait(self, head: Commit, posted: Posted | None, asks_anew: bool = False) -> LandResult | None:
        """Waits for news of the branch's request. It makes one, unless the one that is there can keep its place."""
        if not self._policy.lines_of(WITNESS):
            way_on = (
                "ask a person to list one, with `delegation-audit people add`. On a host, open a pull request instead"
            )
            return LandResult(False, ["this needs a witness, and the policy lists no witness's key"], way_on=way_on)
        lease, refusal = self._copy.lease_for(head), list[str]()  # a witness on CI goes by the branch
        request = self._request()
        if lease or asks_anew or not already_asks(posted, request):
            posted, refusal = self._own.send(request, posted, lease)
        if refusal or posted is None:
            return LandResult(False, refusal, way_on=f"mend what {self._remote} or the hook says, {_AGAIN}")
        if self.sent is None:
            self._say(f"pushed {self._copy.name or head.id[:12]}; waiting for the witness")
        self.sent, repo = posted, self._repo()
        woken = Wait(repo, self._remote, posted, self._deadline, self._say).until_news(self._tip, self._asked.records)
        if woken is Woken.NO_QUEUE:
            tip = Remote(repo, self._policy).tip(self.ref) or self._tip
            if not repo.reaches([tip.id], head.id) and not bring_up_to_date(repo, self.ref, tip):
                self._say(f"no witness keeps a queue here, so {self.ref} at {tip.id[:12]} was merged into this branch")
                self.sent = None
        return None

    def _refusal(self, stop: Stop, lines: Sequence[str]) -> LandResult:
        if stop.waits is Waits.FOR_WITNESS:
            way_on = f"if the cause is in this branch, mend it, {_AGAIN}. Otherwise ask a person to look at the witness"
            return LandResult(False, lines, None, way_on)
        outcome = enforced_outcome(stop.refusing)
        if failures := stop.refusing.account.failures:
            way_on = f"{remedy_for(failures)}. Then {_AGAIN}"
            return LandResult(False, lines or ["the log is with the job that signed"], outcome, way_on)
        return LandResult(False, lines, outcome, f"do what the hint says, {_AGAIN}")

    def _ask(self, stop: Stop, lines: Sequence[str] = (), signoffs: Sequence[SentSignOff] = ()) -> LandResult:
        asking = ask_a_person(self._own, stop, self._request(signoffs), bool(self._board and self._board.pushes))
        # The witness comes after the answer, and a finding's own hint would have the agent undo what it asks about.
        outcome = Outcome(stop.refusing.policy._replace(enforce=True))
        faults = [] if signoffs else [one for one in findings_of(stop.refusing) if one.rule != WITNESS_MISSING.name]
        outcome.add((fault._replace(hint="do what the last line says") for fault in faults), stop.refusing.new.id)
        return LandResult(False, [*lines, *asking.lines], outcome, asking.way_on)

    def _push(self, head: Commit) -> LandResult | None:
        repo = self._repo()
        merge = merge_onto(repo, self._tip, head, repo.branch or head.id[:12])
        if merge is None:
            return self._conflict()
        refusal = push_commits(repo, self._remote, {self.ref: merge.id})
        if not refusal:
            return self._landed(head.id, self._copy.as_left)
        if self._has_moved():
            return None
        return LandResult(False, refusal, way_on=f"mend what {self._remote} or the hook says, {_AGAIN}")

    def _has_moved(self) -> bool:
        return remote_refs(self._repo(), self._remote, self.ref).get(self.ref) != self._tip.id

    def _landed(self, commit: str, copy: BranchCopy | None) -> LandResult:
        self._say(f"landed {commit[:12]} on {self.ref}")
        self._forget_request()
        with suppress(CannotCheck):  # for `status` and the summary
            self._asked.fetch_statements([self._tip.tree, self._repo().tree(commit).id])
        if copy and remote_refs(self._repo(), self._remote, copy.ref):
            delete_if_landed(self._repo(), self._remote, [copy], commit)
        return LandResult(True)

    def _forget_request(self) -> None:
        with suppress(CannotCheck):  # one that stays is passed over, and expires
            self._own.withdraw()


def _in_surfaces(judgement: Judgement, paths: list[str]) -> list[str]:
    """Those of some paths that a submitted task could have brought. It lands once, so they could not follow it."""
    inside: set[str] = set()
    for standing in judgement.account.standings:
        delivery = standing.delivery
        if standing.gap is not Gap.LANDED:
            inside.update(
                paths_of(delivery.task, delivery.contract, delivery.grant.plan.root, judgement.policy, paths).own
            )
    return sorted(inside)


def _not_committed(paths: list[str]) -> LandResult:
    lines = [f"only what is committed lands, and this is not: {', '.join(paths[:20])}"]
    return LandResult(
        False, lines, way_on="commit that, or `git stash --include-untracked` if it is not to land; land again"
    )
