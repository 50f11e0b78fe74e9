"""`witness serve`: the witness of a plain server.

It works through the queue, and then the branches with a new submission. What is left to do follows from the server's
refs, so a restart loses nothing and repeats at most one run.
"""

import gc
import os
import time
from collections.abc import Mapping
from contextlib import suppress

from delegation_audit.actions.land.due import Branches, Due
from delegation_audit.actions.land.notifying import notify
from delegation_audit.actions.land.queue import Look, Queue
from delegation_audit.actions.land.running import Runner, Say, Unfit, require_fit
from delegation_audit.actions.land.workplace import REMOTE, Workplace
from delegation_audit.actions.witness.run import RunOptions
from delegation_audit.actions.witness.signing import WITNESS_KEY
from delegation_audit.errors import CannotCheck, describe
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.records import requests, statement_sharing
from delegation_audit.protect.records.board import Board
from delegation_audit.store.fetching import fetch_listed
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.store.refs import CHANGES, PLANS, is_record_ref
from delegation_audit.system import AT_EXIT
from delegation_audit.system.git.repo import GitFailed, Repo, setting
from delegation_audit.system.git.transfer import (
    Rewound,
    ask_remote,
    pause_after,
    remote_refs,
    waiting_at_most,
    without_credentials,
)
from delegation_audit.system.sandbox.bubblewrap import isolation_problem

_HEADS = "refs/heads/"
_POLL_SECONDS, _LONGEST_PAUSE, _LOOK_AGAIN_SECONDS = 2, 60, 600
_LEAST_PAUSE = 0.5
_TRANSFER_SECONDS = 1800


def serve(url: str, once: bool, options: RunOptions, notifier: str | None, say: Say) -> None:
    """Serves a repository until it is stopped, or with `once` until nothing is due.

    Whatever goes wrong is tried again, unless the witness is unfit from the start.
    """
    if problem := isolation_problem():
        fix = problem.fix.partition(", or give `witness run`")[0]
        raise Unfit(f"`witness serve` holds the key, so it needs the sandbox: {problem.cause}. To make one, {fix}")
    server = _Server(Workplace(os.path.abspath(url) if os.path.exists(url) else url, _key()), options, notifier, say)
    if not once:
        say([f"watching {without_credentials(url)} for work that needs a witness"])
    pause, has_worked = server.pause, False
    while True:
        try:
            while server.step():
                has_worked = True
            pause, has_worked = server.pause, True
        except (CannotCheck, OSError) as error:
            if once or (isinstance(error, Unfit) and not has_worked):
                raise
            pause = min(2 * max(pause, _POLL_SECONDS), _LONGEST_PAUSE)
            say([f"{describe(error)[0]}; trying again in {pause:.0f} s"])
        if once:
            return
        time.sleep(pause)


def _key() -> str:
    key = setting(Repo.around(), WITNESS_KEY)
    if key is None:
        raise Unfit(f"git's config {WITNESS_KEY} does not name a key, so nothing could be signed")
    return key if key.startswith("key::") else os.path.abspath(os.path.expanduser(key))


class _Server:
    """The witness of one repository, and what it remembers between two looks at that."""

    def __init__(self, workplace: Workplace, options: RunOptions, notifier: str | None, say: Say) -> None:
        self._workplace, self._notifier, self._say = workplace, notifier, say
        self._runner = Runner(workplace, options, say)
        self._queue, self._branches = Queue(workplace, self._runner, say), Branches(workplace)
        self._listed: Mapping[str, str] | None = None  # the server's refs, when there last was nothing to do
        self._notified_at: Mapping[str, str] | None = None  # its records and requests, when the inbox was last read
        self._signed: Mapping[str, str] = {}  # its plans and signed changes
        self._passed_over: set[Due] = set()  # the branches that lack more than a witness
        self._since = time.monotonic()
        self._fit_for: Policy | None = None
        self.pause = float(_POLL_SECONDS)  # before the next look, if there was nothing to do

    def step(self) -> bool:
        """Runs or lands what is due next, and returns whether there was any. A run may be long, so it looks afresh."""
        try:
            with waiting_at_most(lambda: _TRANSFER_SECONDS), self._workplace.turn() as repo:
                return self._look(repo)
        except BaseException:
            self._workplace.distrust()
            raise
        finally:
            AT_EXIT.close()
            if self._listed is None:
                gc.collect()

    def _look(self, repo: Repo) -> bool:
        started = time.monotonic()
        listed = remote_refs(repo, REMOTE, "refs/")
        self.pause = max(pause_after(time.monotonic() - started), _LEAST_PAUSE)
        if started - self._since > _LOOK_AGAIN_SECONDS:  # a key or an approval may have become valid
            self._listed, self._notified_at, self._since = None, None, started
            self._look_again(at_pushing=True)
        if listed == self._listed:
            return False
        self._listed = None
        look = Look(repo, listed, *self._fetch(repo, listed))
        self._notify(look)
        if self._queue.step(look):
            return True
        self._queue.show(repo, listed, Board())
        if self._witness_a_branch(look):
            return True
        self._listed = listed
        return False

    def _look_again(self, at_pushing: bool = False) -> None:
        self._passed_over.clear()
        self._branches.look_again()
        self._queue.look_again(at_pushing)

    def _fetch(self, repo: Repo, listed: Mapping[str, str]) -> tuple[Policy, dict[str, str]]:
        """The default branch's policy, and each branch's tip. It also sends what was signed before a crash."""
        tracking = f"refs/remotes/{REMOTE}/"
        ask_remote(repo, "fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", REMOTE)
        with suppress(GitFailed):  # the server's HEAD may name no branch
            ask_remote(repo, "remote", "set-head", REMOTE, "--auto")
        try:
            fetch_listed(repo, REMOTE, {ref: tip for ref, tip in listed.items() if is_record_ref(ref)})
        except Rewound as error:  # every other record has arrived
            self._say([f"in {repo.top}: {error}"])
        signed = {ref: tip for ref, tip in listed.items() if ref.startswith((PLANS.local, CHANGES.local))}
        if signed != self._signed:
            self._signed = signed
            self._look_again()
        self._say(statement_sharing.publish(repo, REMOTE)[1])
        default = default_branch_seen_from(repo)
        policy = PolicyTimeline(repo, default.tip).last_sound() if default and default.tip else Policy()
        if policy != self._fit_for:
            require_fit(repo, policy)
            self._fit_for = policy
        tips = {_HEADS + ref.removeprefix(tracking): tip for ref, tip in repo.refs(tracking).items()}
        return policy, {ref: tip for ref, tip in tips.items() if ref != f"{_HEADS}HEAD"}

    def _notify(self, look: Look) -> None:
        folders = PLANS.local, CHANGES.local, requests.FOLDER
        watched = {ref: tip for ref, tip in look.listed.items() if ref.startswith(folders) and ref != requests.BOARD}
        if self._notifier and watched != self._notified_at:
            self._notified_at = watched
            try:
                notify(look.repo, self._notifier, f"{self._workplace.folder}/notified", self._say)
            except Exception as error:  # the queue goes on
                self._say([f"the inbox could not be read for --notify: {describe(error)[0]}"])

    def _witness_a_branch(self, look: Look) -> bool:
        """Runs the next branch that has a new submission, and returns whether there was one."""
        for due in self._branches.due(look.repo, look.policy, look.tips):
            if due in self._passed_over:
                continue
            ran = self._runner.run(look.repo, due, look.policy)
            if ran.is_dropped:
                self._branches.look_again()
                return True
            self._passed_over.add(due)
            if ran.lines:
                self._workplace.note_run(due.tip, due.base)
                return True
        return False
