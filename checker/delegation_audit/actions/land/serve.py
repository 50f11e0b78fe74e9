"""`witness serve`: running and signing each request of a plain server, and each branch that has a new submission.

What is left to do follows from the server's refs, so a restart loses nothing and repeats at most one run.
"""

import gc
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from delegation_audit.actions.land.due import Branches, Due, dropped_when_gone
from delegation_audit.actions.land.workplace import REMOTE, Workplace
from delegation_audit.actions.witness.agenda import Agenda, agenda_for
from delegation_audit.actions.witness.attest import run_agenda
from delegation_audit.actions.witness.run import RunOptions
from delegation_audit.actions.witness.signing import WITNESS_KEY, signed_envelope
from delegation_audit.errors import CannotCheck, describe
from delegation_audit.journal.model.signatures import verify_document
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.records.policy import NO_ISOLATION, Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.explaining import only_lacks_witness
from delegation_audit.protect.records import requests, statement_sharing, statements
from delegation_audit.protect.records.requests import RequestRefs
from delegation_audit.store.fetching import fetch_listed
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.store.refs import CHANGES, PLANS, is_record_ref
from delegation_audit.system import AT_EXIT, ssh
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import GitFailed, Repo, setting
from delegation_audit.system.git.transfer import Rewound, ask_remote, delete_refs, remote_refs, waiting_at_most
from delegation_audit.system.sandbox.bubblewrap import isolation_problem
from delegation_audit.system.sandbox.processes import Cancelled
from delegation_audit.trust.formats.statement import Envelope, Statement
from delegation_audit.trust.formats.submission import FOLDER

Say = Callable[[Sequence[str]], None]
_HEADS = "refs/heads/"
_POLL_SECONDS, _LONGEST_PAUSE, _LOOK_AGAIN_SECONDS = 2, 60, 600
_MOST_ATTEMPTS = 3
_TRANSFER_SECONDS = 1800


class Unfit(CannotCheck):
    """This machine, the key or the policy does not let the witness work."""


def serve(url: str, once: bool, options: RunOptions, say: Say) -> None:
    """Serves a repository until it is stopped, or with `once` until nothing is due.

    Whatever goes wrong is tried again, unless the witness is unfit from the start.
    """
    if problem := isolation_problem():
        fix = problem.fix.partition(", or give `witness run`")[0]
        raise Unfit(f"`witness serve` holds the key, so it needs the sandbox: {problem.cause}. To make one, {fix}")
    server = _Server(Workplace(os.path.abspath(url) if os.path.exists(url) else url, _key()), options, say)
    pause, has_worked = _POLL_SECONDS, False
    while True:
        try:
            while server.witness_one():
                has_worked = True
            pause, has_worked = _POLL_SECONDS, True
        except (CannotCheck, OSError) as error:
            if once or (isinstance(error, Unfit) and not has_worked):
                raise
            pause = min(2 * pause, _LONGEST_PAUSE)
            say([f"{describe(error)[0]}; trying again in {pause} s"])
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

    def __init__(self, workplace: Workplace, options: RunOptions, say: Say) -> None:
        self._workplace, self._options, self._say = workplace, options, say
        self._listed: Mapping[str, str] | None = None  # the server's refs, when there last was nothing to do
        self._passed_over: set[Due] = set()  # until a plan or a signed change arrives
        self._branches = Branches(workplace)
        self._since = time.monotonic()
        self._fit_for: Policy | None = None

    def witness_one(self) -> bool:
        """Runs the next commit that is due, and returns whether there was one.

        A run may be long, so it then looks afresh.
        """
        try:
            with waiting_at_most(lambda: _TRANSFER_SECONDS), self._workplace.turn() as repo:
                return self._look(repo)
        except BaseException:
            self._workplace.distrust()
            raise
        finally:
            AT_EXIT.close()
            gc.collect()

    def _look(self, repo: Repo) -> bool:
        listed = remote_refs(repo, REMOTE, "refs/")
        if time.monotonic() - self._since > _LOOK_AGAIN_SECONDS:  # a key or an approval may have become valid
            self._listed, self._since = None, time.monotonic()
            self._look_again()
        if listed == self._listed:
            return False
        policy, tips = self._fetch(repo, listed)
        found = requests.fetch(repo, REMOTE, listed, policy.approval_days)
        asked = list(self._requests(repo, policy, tips, found))
        for due in chain(asked, self._branches.due(repo, policy, tips, asked)):
            if due not in self._passed_over:
                self._passed_over.add(due)
                if self._witness(repo, due, policy):
                    return True
        self._listed = listed
        return False

    def _look_again(self) -> None:
        self._passed_over.clear()
        self._branches.look_again()

    def _fetch(self, repo: Repo, listed: Mapping[str, str]) -> tuple[Policy, dict[str, str]]:
        """The default branch's policy, and each branch's tip. It also sends what was signed before a crash."""
        tracking = f"refs/remotes/{REMOTE}/"
        ask_remote(repo, "fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", REMOTE)
        with suppress(GitFailed):  # the server's HEAD may name no branch
            ask_remote(repo, "remote", "set-head", REMOTE, "--auto")
        try:
            arrived = fetch_listed(repo, REMOTE, {ref: tip for ref, tip in listed.items() if is_record_ref(ref)})
        except Rewound as error:  # every other record has arrived
            self._say([f"in {repo.top}: {error}"])
            arrived = list(listed)
        if any(ref.startswith((PLANS.local, CHANGES.local)) for ref in arrived):
            self._look_again()
        self._say(statement_sharing.publish(repo, REMOTE)[1])
        default = default_branch_seen_from(repo)
        policy = PolicyTimeline(repo, default.tip).last_sound() if default and default.tip else Policy()
        if policy != self._fit_for:
            _require_fit(repo, policy)
            self._fit_for = policy
        tips = {_HEADS + ref.removeprefix(tracking): tip for ref, tip in repo.refs(tracking).items()}
        return policy, {ref: tip for ref, tip in tips.items() if ref != f"{_HEADS}HEAD"}

    def _requests(self, repo: Repo, policy: Policy, tips: Mapping[str, str], found: RequestRefs) -> Iterator[Due]:
        """The requests that have not been run, oldest first. It deletes those that have landed or expired."""
        spent = list(found.expired)
        for posted in found.posted:
            request, base = posted.request, tips.get(posted.request.ref)
            if base is None or request.signoffs or not policy.protects(request.ref):
                continue
            if repo.reaches([base], request.commit):
                spent.append(posted.ref)
            elif request.log is None:
                yield Due(f"request {request.key[:8]}", request.ref, request.commit, base, posted)
        delete_refs(repo, REMOTE, spent)

    def _witness(self, repo: Repo, due: Due, policy: Policy) -> bool:
        """Runs a commit, and returns whether it lacked only that.

        Whatever goes wrong is in its log, and stops no other.
        """
        lines: list[str] = []

        def say(said: Sequence[str]) -> None:
            lines.extend(said)
            self._say([f"{due.name}: {line}" for line in said])

        with self._workplace.attempt(due.tip, due.base) as earlier:
            try:
                if earlier >= _MOST_ATTEMPTS:
                    raise CannotCheck(f"the witness was cut off {earlier} times while it ran this commit")
                agenda = _agenda(repo, due)
                if agenda is None:
                    return False
                say([f"witnessing {due.tip[:12]} for {due.ref}"])
                with dropped_when_gone(repo, due, policy) as dropped:
                    self._run(repo, agenda, self._options._replace(cancelled=dropped), say)
            except Cancelled:
                say(["dropped the run, since its base, its branch or its request has gone"])
                self._passed_over.discard(due)
                self._branches.look_again()
                return True
            except Exception as error:
                say([f"no statement was made: {describe(error)[0]}"])
        say(statement_sharing.publish(repo, REMOTE)[1])
        self._workplace.note_run(due.tip, due.base)
        if due.posted and (posted := due.request_now(repo, remote_refs(repo, REMOTE, requests.FOLDER), policy)):
            replied = posted.request._replace(log=requests.as_reply(lines, self._options.env))
            if refusal := requests.reply(repo, REMOTE, posted, replied):
                self._say(refusal)
            else:
                self._passed_over.discard(due)  # its log stands for it now, and a new request asks for another run
        return True

    def _run(self, repo: Repo, agenda: Agenda, options: RunOptions, say: Say) -> None:
        _require_isolation(agenda.judgement.policy)
        say([f"error[{fault.rule}] {fault.location}: {fault.message}" for fault in agenda.audit.findings])
        statement, _ = run_agenda(agenda, options, say)
        if not statement.results:
            raise CannotCheck("no check could be run")
        envelope = signed_envelope(repo, Envelope(statement.to_bytes(), statement))
        statements.add(repo, statement.tree, envelope.to_bytes(ssh.key_id(envelope.signature)))
        say([f"signed that the tree {statement.tree[:12]} {'passed' if statement.passed else 'FAILED'}"])


def _agenda(repo: Repo, due: Due) -> Agenda | None:
    """What to run for a commit, or None unless a witness is all that it lacks. So nothing unapproved is ever run."""
    fork = repo.merge_base(due.base, due.tip)
    if fork is None or fork == due.tip:
        return None
    changes = repo.path_changes(repo.tree(fork).id, repo.tree(due.tip).id)
    if not due.posted and not any(is_inside(path, FOLDER) and change.is_added for path, change in changes.items()):
        return None
    agenda = agenda_for(repo, [], due.tip, due.base, due.ref, None)
    return agenda if only_lacks_witness(agenda.judgement) else None


def _require_isolation(policy: Policy) -> None:
    if policy.witness.isolation == NO_ISOLATION:
        raise Unfit(
            'the policy has isolation = "none", and `witness serve` holds the key, so it runs nothing without the '
            "sandbox. Have a person take that line out, or use `witness run` and `witness sign` in separate jobs"
        )


def _require_fit(repo: Repo, policy: Policy) -> None:
    """Raises Unfit unless the policy lists this witness's key.

    A statement would be refused only after its checks had run.
    """
    if policy.protect is None or policy.witnesses is None:
        raise Unfit("the default branch's policy lacks [protect] or [witness], so nothing asks for a witness")
    _require_isolation(policy)
    nothing = Statement(repo.empty_tree, repo.empty_tree, utc(time.time()), False, [])
    try:
        trial = signed_envelope(repo, Envelope(b"a trial of the key", nothing))
    except CannotCheck as error:
        raise Unfit(str(error)) from None
    if verify_document(trial, policy.keyring(WITNESS), ssh.verify).problem:
        raise Unfit(
            f"the default branch's policy does not list {WITNESS_KEY} ({ssh.key_id(trial.signature)}) under [witness]: "
            "a committer adds it with `delegation-audit people add NAME --role witness --key FILE`"
        )
