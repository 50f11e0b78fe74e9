"""`land`: submit, bring the branch up to date, ask for the witness or a person, and push it once it is ready."""

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone
from delegation_audit.actions.land.server_copy import ServerCopy
from delegation_audit.actions.requests.asking import OwnRequest, ask_a_person
from delegation_audit.actions.requests.states import Stop, stop_of
from delegation_audit.actions.submit.submit import SubmitOptions, submit
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect import targets
from delegation_audit.protect.explaining import Waits, enforced_outcome
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import requests
from delegation_audit.protect.records.requests import Posted
from delegation_audit.store.fetching import fetch_listed
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import STATEMENTS
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.current_branch import bring_up_to_date, uncommitted, unfinished_operation
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import named_or_default_remote, push_commits, remote_refs, waiting_at_most
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.check_refusals import remedy_for
from delegation_audit.trust.formats.land_request import SentSignOff
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import paths_of

Say = Callable[[str], None]
_POLL_SECONDS, _HEARTBEAT_SECONDS = 1, 15
_AGAIN = "commit, and run `delegation-audit land` again"


class LandResult(NamedTuple):
    """How `land` has ended."""

    landed: bool
    lines: Sequence[str] = ()  # a check's log, or what git or the server said
    outcome: Outcome | None = None
    way_on: str = ""


def land(top: str, ref: str | None, timeout: float, say: Say) -> LandResult:
    """Lands the branch of the checkout at `top`. It starts again whenever the ref has moved, until the time is up."""
    repo = Repo(top)
    if delegates := Context(repo, choice.at_head(repo)).worktrees.delegates_here:
        raise Refused(f"nothing was landed: this is the work of {delegates[0].describe()}, and its parent lands it")
    if operation := unfinished_operation(repo):
        return LandResult(False, [f"a {operation} is under way here"], way_on="finish it, and land again")
    remote, deadline = named_or_default_remote(repo, None), time.monotonic() + timeout
    with waiting_at_most(lambda: deadline - time.monotonic()):
        while True:
            attempt = _Attempt(top, remote, ref, deadline, say)
            if result := attempt.run():
                return result
            if time.monotonic() > deadline:
                raise CannotCheck(f"nothing was landed: {attempt.ref} kept moving. Run `delegation-audit land` again")
            say(f"{attempt.ref} has moved, so this starts again")


def cancel(repo: Repo) -> bool:
    """Deletes the checked-out branch's request, and returns whether it had one."""
    return OwnRequest(repo, named_or_default_remote(repo, None)).withdraw()


class _Attempt:
    """One try at landing, against one tip of the ref."""

    def __init__(self, top: str, remote: str, ref: str | None, deadline: float, say: Say) -> None:
        self._top, self._remote, self._deadline, self._say = top, remote, deadline, say
        repo = self._repo()
        asked = Remote(repo, choice.at_head(repo))
        if asked.is_unreachable:
            raise CannotCheck(f"nothing was landed: {asked.warnings[0]}")
        self.ref = targets.full_name(repo, ref) if ref else asked.default_ref
        tip = asked.tip(self.ref)
        if tip is None:
            raise CannotCheck(f"nothing was landed: {remote} has no {self.ref}. Name another with --ref")
        self._tip: Commit = tip
        self._policy: Policy = asked.policy_for(self.ref, tip)
        self._own = OwnRequest(repo, remote)
        is_own_branch = repo.branch != self.ref and not self._policy.protects(repo.branch)
        self._copy = ServerCopy(repo, remote, repo.branch if is_own_branch else "")

    def _repo(self) -> Repo:
        """The repository, opened afresh since HEAD moves."""
        return Repo(self._top)

    def run(self) -> LandResult | None:
        """Lands the branch, or says why not. None if the ref has moved meanwhile."""
        repo, tip = self._repo(), self._tip
        if refused := self._others_work():
            return refused
        if repo.reaches([tip.id], commit_named(repo, "HEAD").id):
            if changes := uncommitted(repo):
                return _not_committed(changes)
            if refused := self._refusal_of_submit():  # a plan's last task may have changed nothing
                return refused
            if (repo := self._repo()).reaches([tip.id], commit_named(repo, "HEAD").id):
                self._say(f"nothing to land: {self.ref} has all of this branch")
                self._forget_request()
                return LandResult(True)
        if not repo.reaches([commit_named(repo, "HEAD").id], tip.id):
            if conflicts := bring_up_to_date(repo, self.ref, tip):
                merge = f"`git merge {self._remote}/{self.ref.removeprefix('refs/heads/')}`"
                lines = [f"this branch conflicts with {self.ref} in {', '.join(conflicts[:20])}"]
                return LandResult(False, lines, way_on=f"run {merge}, resolve the conflicts, {_AGAIN}")
            self._say(f"merged {self.ref} at {tip.id[:12]} into this branch")
        if refused := self._refusal_of_submit():
            return refused
        head = commit_named(self._repo(), "HEAD")
        if self._policy.protects(self.ref):
            return self._once_witnessed(head)
        return self._push(head)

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
            head = commit_named(self._repo(), "HEAD")
            return self._ask(self._stop(head), head, signoffs=done.signoffs)
        publication = done.publication
        if publication is None or not publication.exit_code:
            return None
        lines = [*(sync.describe(checkpoint.plan) for checkpoint, sync in publication.held), *publication.refusal]
        return LandResult(
            False, lines, publication.outcome, "the plan could not be published: mend that, and land again"
        )

    def _once_witnessed(self, head: Commit) -> LandResult | None:
        """Asks for the witness if that is all the branch lacks, waits for it, and concludes."""
        listed = self._list(head)
        if listed.get(self.ref) != self._tip.id:
            return None
        stop, earlier = self._stop(head), self._own.current(self._policy.approval_days, listed)
        if left_out := _in_surfaces(stop.judgement, uncommitted(self._repo())):
            return _not_committed(left_out)
        if stop.waits is not Waits.FOR_WITNESS:
            return self._conclude(stop, head, earlier)
        if not self._policy.lines_of(WITNESS):
            way_on = (
                "ask a person to list one, with `delegation-audit people add`. On a host, open a pull request instead"
            )
            return LandResult(False, ["this needs a witness, and the policy lists no witness's key"], way_on=way_on)
        refusal = self._copy.push(head)  # for a witness on CI
        if not refusal:
            posted, refusal = self._own.send(self.ref, head.id, earlier, lands=True)
        if refusal:
            return LandResult(False, refusal, way_on=f"mend what {self._remote} or the hook says, {_AGAIN}")
        self._say(f"pushed {self._copy.name or head.id[:12]}; waiting for the witness")
        listed = self._wait(head, posted)
        if listed.get(self.ref) != self._tip.id:
            return None
        if posted.ref not in listed:
            way_on = "if this branch is still to land, run `delegation-audit land` again"
            return LandResult(False, ["the request was cancelled, or a newer one has replaced it"], way_on=way_on)
        return self._conclude(self._stop(head), head, self._own.current(self._policy.approval_days, listed))

    def _wait(self, head: Commit, posted: Posted) -> Mapping[str, str]:
        """Waits until the ref moves, the request changes or goes, or a statement settles it.

        Returns the server's refs.
        """
        started = last_said = time.monotonic()
        statement_ref, judged = STATEMENTS.local + head.tree, None
        while True:
            listed = self._list(head)
            if listed.get(self.ref) != self._tip.id or listed.get(posted.ref) != posted.tip:
                return listed
            if listed.get(statement_ref) != judged:
                judged = listed.get(statement_ref)
                if (waits := self._stop(head).waits) is not Waits.FOR_WITNESS:
                    return listed if waits is Waits.READY else self._wait_for_log(head, posted)
            if time.monotonic() > self._deadline:
                raise CannotCheck(
                    f"nothing was landed: no witness has signed for {head.id[:12]} in time. Land again, with a "
                    "longer --timeout if the checks are slow. If it stays so, ask a person whether the witness runs"
                )
            if time.monotonic() - last_said > _HEARTBEAT_SECONDS:
                last_said = time.monotonic()
                self._say(f"still waiting, after {last_said - started:.0f} s")
            time.sleep(_POLL_SECONDS)

    def _wait_for_log(self, head: Commit, posted: Posted) -> Mapping[str, str]:
        """Waits a few seconds for the run's log, which follows its statement. A witness on CI sends none."""
        for _ in range(5):
            listed = self._list(head)
            if listed.get(posted.ref) != posted.tip:
                break
            time.sleep(_POLL_SECONDS)
        return listed

    def _list(self, head: Commit) -> Mapping[str, str]:
        """The server's branches and requests, and its statements about a commit. The statements are fetched."""
        repo, statement_ref = self._repo(), STATEMENTS.local + head.tree
        listed = remote_refs(repo, self._remote, self.ref, "refs/heads/", requests.FOLDER, statement_ref)
        if statement_ref in listed:
            fetch_listed(repo, self._remote, {statement_ref: listed[statement_ref]})
        return listed

    def _stop(self, head: Commit) -> Stop:
        judgement = judge_in_clone(Context(self._repo(), self._policy), self.ref, self._tip, head)
        assert judgement is not None  # the branch is up to date
        return stop_of(judgement)

    def _conclude(self, stop: Stop, head: Commit, posted: Posted | None) -> LandResult | None:
        """Pushes a branch that is ready, asks a person if one could help, and otherwise says what the agent can do."""
        if stop.waits is Waits.READY:
            return self._push(head)
        log = posted.request.log if posted and posted.request.commit == head.id else None
        lines = ["the witness says (unsigned):", *(f"  {line}" for line in log)] if log else []
        if stop.waits is Waits.FOR_PERSON:
            return self._ask(stop, head, lines)
        if stop.waits is Waits.FOR_WITNESS:
            way_on = f"if the cause is in this branch, mend it, {_AGAIN}. Otherwise ask a person to look at the witness"
            return LandResult(False, lines, None, way_on)
        if posted and posted.request.commit != head.id and not posted.request.declined:
            self._forget_request()  # nobody should answer for a commit that the branch has left
        outcome = enforced_outcome(stop.judgement)
        if failures := stop.judgement.account.failures:
            way_on = f"{remedy_for(failures)}. Then {_AGAIN}"
            return LandResult(False, lines or ["the log is with the job that signed"], outcome, way_on)
        return LandResult(False, lines, outcome, f"do what the hint says, {_AGAIN}")

    def _ask(
        self, stop: Stop, head: Commit, lines: Sequence[str] = (), signoffs: Sequence[SentSignOff] = ()
    ) -> LandResult:
        asking = ask_a_person(self._own, stop, head.id, signoffs, lands=True)
        outcome = None if signoffs else enforced_outcome(stop.judgement)
        return LandResult(False, [*lines, *asking.lines], outcome, asking.way_on)

    def _push(self, head: Commit) -> LandResult | None:
        if refused := self._others_work():  # it may have come while the witness ran
            return refused
        repo = self._repo()
        refusal = push_commits(repo, self._remote, {self.ref: head.id})
        if not refusal:
            self._say(f"landed {head.id[:12]} on {self.ref}")
            self._forget_request()
            self._copy.delete_if_landed(head)
            return LandResult(True)
        if remote_refs(repo, self._remote, self.ref).get(self.ref) != self._tip.id:
            return None
        return LandResult(False, refusal, way_on=f"mend what {self._remote} or the hook says, {_AGAIN}")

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
