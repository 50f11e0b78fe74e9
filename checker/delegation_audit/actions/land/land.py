"""`land`: submit, bring the branch up to date, push it, wait for the witness, and push it to the protected ref."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone
from delegation_audit.actions.land.branch import (
    push,
    push_for_witness,
)
from delegation_audit.actions.submit.submit import SubmitOptions, submit
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect import targets
from delegation_audit.protect.explaining import enforced_outcome, only_lacks_witness
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import run_reports
from delegation_audit.protect.records.run_reports import BranchRun
from delegation_audit.store.fetching import fetch_listed
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import STATEMENTS
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.current_branch import bring_up_to_date, uncommitted, unfinished_operation
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import named_or_default_remote, remote_refs
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.check_refusals import remedy_for
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import paths_of

Say = Callable[[str], None]
_POLL_SECONDS, _HEARTBEAT_SECONDS = 1, 15
_AGAIN = "commit, and run `delegation-audit land` again"


class LandResult(NamedTuple):
    landed: bool
    lines: Sequence[str] = ()  # a check's log, or what git or the server said
    outcome: Outcome | None = None
    way_on: str = ""


def land(top: str, ref: str | None, timeout: float, say: Say) -> LandResult:
    """`top` is the checkout. It starts again whenever the ref has moved, until the time is up."""
    repo = Repo(top)
    if delegates := Context(repo, choice.at_head(repo)).worktrees.delegates_here:
        raise Refused(f"nothing was landed: this is the work of {delegates[0].describe()}, and its parent lands it")
    if operation := unfinished_operation(repo):
        return LandResult(False, [f"a {operation} is under way here"], way_on="finish it, and land again")
    remote, deadline = named_or_default_remote(repo, None), time.monotonic() + timeout
    while True:
        attempt = _Attempt(top, remote, ref, deadline, say)
        if result := attempt.run():
            return result
        if time.monotonic() > deadline:
            raise CannotCheck(f"nothing was landed: {attempt.ref} kept moving. Run `delegation-audit land` again")
        say(f"{attempt.ref} has moved, so this starts again")


class _Attempt:
    """Against one tip of the ref."""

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

    def _repo(self) -> Repo:
        """Afresh, since HEAD moves."""
        return Repo(self._top)

    def run(self) -> LandResult | None:
        """None if the ref has moved meanwhile."""
        repo, tip = self._repo(), self._tip
        if repo.reaches([tip.id], commit_named(repo, "HEAD").id):
            if changes := uncommitted(repo):
                return _not_committed(changes)
            if refused := self._refusal_of_submit():  # a plan's last task may have changed nothing
                return refused
            if (repo := self._repo()).reaches([tip.id], commit_named(repo, "HEAD").id):
                self._say(f"nothing to land: {self.ref} has all of this branch")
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

    def _refusal_of_submit(self) -> LandResult | None:
        done = submit(self._repo(), SubmitOptions(ref=self.ref))
        for task in done.dropped:
            self._say(f"dropped {task} from the submission, since this branch no longer has work of its own for it")
        for submission in done.added.values():
            self._say(f"submitted {', '.join(submission.tasks)} of {submission.plan}")
        for note in done.notes:
            self._say(f"note: {note}")
        if done.asked:
            return LandResult(False, done.asked, way_on="tell a person, and land again once they have signed")
        publication = done.publication
        if publication is None or not publication.exit_code:
            return None
        lines = [*(sync.describe(checkpoint.plan) for checkpoint, sync in publication.held), *publication.refusal]
        return LandResult(
            False, lines, publication.outcome, "the plan could not be published: mend that, and land again"
        )

    def _once_witnessed(self, head: Commit) -> LandResult | None:
        run, statement_ref = BranchRun(head.id, self._tip.id), STATEMENTS.local + head.tree
        listed = self._list(run, statement_ref)
        if listed.get(self.ref) != self._tip.id:
            return None
        judgement = self._judgement(head)
        if left_out := _in_surfaces(judgement, uncommitted(self._repo())):
            return _not_committed(left_out)
        if not _only_waits(judgement):
            return self._conclude(judgement, run, listed)
        if not self._policy.lines_of(WITNESS):
            way_on = (
                "ask a person to list one, with `delegation-audit people add`. On a host, open a pull request instead"
            )
            return LandResult(False, ["this needs a witness, and the policy lists no witness's key"], way_on=way_on)
        if run.ref in listed and not run_reports.delete(self._repo(), self._remote, [run]):
            return self._conclude(judgement, run, listed)
        branch, refusal = push_for_witness(self._repo(), self._remote, head, self._policy)
        if refusal:
            return LandResult(False, refusal, way_on=f"mend what {self._remote} or the hook says, {_AGAIN}")
        self._say(f"pushed {branch.name}; waiting for the witness")
        try:
            listed = self._wait(head, run, statement_ref)
            return self._conclude(self._judgement(head), run, listed) if listed.get(self.ref) == self._tip.id else None
        finally:
            branch.remove_if_temporary(self._repo(), self._remote)

    def _wait(self, head: Commit, run: BranchRun, statement_ref: str) -> Mapping[str, str]:
        """Until the ref moves, the witness reports, or a statement settles it. Returns the server's refs."""
        started = last_said = time.monotonic()
        judged = None
        while True:
            listed = self._list(run, statement_ref)
            if listed.get(self.ref) != self._tip.id or run.ref in listed:
                return listed
            if listed.get(statement_ref) != judged:
                judged = listed.get(statement_ref)
                judgement = self._judgement(head)
                if not _only_waits(judgement):
                    return listed if judgement.account.lands else self._with_report(run, statement_ref)
            if time.monotonic() > self._deadline:
                raise CannotCheck(
                    f"nothing was landed: no witness has signed for {head.id[:12]} in time. Land again, with a "
                    "longer --timeout if the checks are slow. If it stays so, ask a person whether the witness runs"
                )
            if time.monotonic() - last_said > _HEARTBEAT_SECONDS:
                last_said = time.monotonic()
                self._say(f"still waiting, after {last_said - started:.0f} s")
            time.sleep(_POLL_SECONDS)

    def _with_report(self, run: BranchRun, statement_ref: str) -> Mapping[str, str]:
        """It comes just after its statement, unless the witness is a CI job, which makes none."""
        for _ in range(5):
            listed = self._list(run, statement_ref)
            if run.ref in listed:
                break
            time.sleep(_POLL_SECONDS)
        return listed

    def _list(self, run: BranchRun, statement_ref: str) -> Mapping[str, str]:
        """The server's tips of the ref, the report and the statements. The statements are fetched."""
        repo = self._repo()
        listed = remote_refs(repo, self._remote, self.ref, run.ref, statement_ref)
        if statement_ref in listed:
            fetch_listed(repo, self._remote, {statement_ref: listed[statement_ref]})
        return listed

    def _judgement(self, head: Commit) -> Judgement:
        context = Context(self._repo(), self._policy)
        judgement = judge_in_clone(context, self.ref, self._tip, head)
        assert judgement is not None  # the branch is up to date
        return judgement

    def _conclude(self, judgement: Judgement, run: BranchRun, listed: Mapping[str, str]) -> LandResult | None:
        outcome = enforced_outcome(judgement)
        if not outcome.errors:
            return self._push(judgement.new)
        log = run_reports.fetch(self._repo(), self._remote, run, listed[run.ref]) if run.ref in listed else []
        lines = ["the witness says:", *(f"  {line}" for line in log)] if log else []
        if failures := judgement.account.failures:
            way_on = f"{remedy_for(failures)}. Then {_AGAIN}"
            return LandResult(False, lines or ["the log is with the job that signed"], outcome, way_on)
        if _only_waits(judgement):
            way_on = f"if the cause is in this branch, mend it, {_AGAIN}. Otherwise ask a person to look at the witness"
            return LandResult(False, lines, None, way_on)
        return LandResult(False, lines, outcome, f"do what the hint says, {_AGAIN}")

    def _push(self, head: Commit) -> LandResult | None:
        repo = self._repo()
        refusal = push(repo, self._remote, head.id, self.ref)
        if not refusal:
            self._say(f"landed {head.id[:12]} on {self.ref}")
            return LandResult(True)
        if remote_refs(repo, self._remote, self.ref).get(self.ref) != self._tip.id:
            return None
        return LandResult(False, refusal, way_on=f"mend what {self._remote} or the hook says, {_AGAIN}")


def _in_surfaces(judgement: Judgement, paths: list[str]) -> list[str]:
    """Those that a submitted task could have brought. It lands once, so they could not follow it."""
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


def _only_waits(judgement: Judgement) -> bool:
    """Whether the change is refused, and a witness is all that it lacks."""
    return only_lacks_witness(judgement) and bool(enforced_outcome(judgement).errors)
