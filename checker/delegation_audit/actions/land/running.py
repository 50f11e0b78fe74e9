"""One run of `witness serve`: the checks, the signature, and what was said meanwhile."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from delegation_audit.actions.land.due import Due, dropped_when_gone
from delegation_audit.actions.land.workplace import REMOTE, Workplace
from delegation_audit.actions.witness.agenda import Agenda, agenda_for
from delegation_audit.actions.witness.attest import run_agenda
from delegation_audit.actions.witness.run import RunOptions
from delegation_audit.actions.witness.signing import WITNESS_KEY, signed_envelope
from delegation_audit.errors import CannotCheck, describe
from delegation_audit.journal.model.signatures import verify_document
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.records.policy import NO_ISOLATION, Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.explaining import is_for_the_witness, only_lacks_witness
from delegation_audit.protect.records import requests, statement_sharing, statements
from delegation_audit.system import AT_EXIT, ssh
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.sandbox.processes import Cancelled
from delegation_audit.trust.formats.statement import Envelope, Statement
from delegation_audit.trust.formats.submission import FOLDER

Say = Callable[[Sequence[str]], None]
_MOST_ATTEMPTS = 3


class Unfit(CannotCheck):
    """This machine, the key or the policy does not let the witness work."""


class Ran(NamedTuple):
    """What became of a commit that was due."""

    passed: bool = False
    lines: Sequence[str] = ()  # none if nothing was run, since a witness is not all that it lacks
    is_dropped: bool = False


class Runner:
    """Runs commits, and signs what it found."""

    def __init__(self, workplace: Workplace, options: RunOptions, say: Say) -> None:
        self._workplace, self._options, self._say = workplace, options, say

    def run(self, repo: Repo, due: Due, policy: Policy, beside: Callable[[Repo], None] | None = None) -> Ran:
        """Runs a commit if that is all it lacks. Whatever goes wrong is in its lines, and stops no other.

        `beside` is called in another thread as the run starts.
        """
        lines: list[str] = []
        passed = False

        def say(said: Sequence[str]) -> None:
            lines.extend(said)
            self._say([f"{due.name}: {line}" for line in said])

        with self._workplace.attempt(repo.tree(due.tip).id, due.base) as earlier:
            try:
                if earlier >= (1 if len(due.posted) > 1 else _MOST_ATTEMPTS):
                    raise CannotCheck(f"the witness was cut off {count(earlier, 'time')} while it ran this commit")
                agenda = _agenda(repo, due)
                if agenda is None:
                    return Ran()
                say([f"witnessing {due.tip[:12]} for {due.ref}"])
                with dropped_when_gone(repo, due, policy, beside) as dropped:
                    # The copies go once the caller has landed the commit.
                    options = self._options._replace(cancelled=dropped, tidies_up=AT_EXIT)
                    passed = _run_and_sign(repo, agenda, options, say)
            except Cancelled:
                say(["dropped the run, since its base, its branch or its request has gone"])
                return Ran(is_dropped=True)
            except Exception as error:
                say([f"no statement was made: {describe(error)[0]}"])
        say(statement_sharing.publish(repo, REMOTE)[1])
        return Ran(passed, lines)

    def as_reply(self, lines: Sequence[str]) -> tuple[str, ...]:
        return requests.as_reply(lines, self._options.env)


def _run_and_sign(repo: Repo, agenda: Agenda, options: RunOptions, say: Say) -> bool:
    """Runs an agenda, stores the signed statement, and returns whether that passed."""
    _require_isolation(agenda.judgement.policy)
    say([f"error[{fault.rule}] {fault.location}: {fault.message}" for fault in agenda.audit.findings])
    statement, _ = run_agenda(agenda, options, say)
    if not statement.results:
        raise CannotCheck("no check could be run")
    envelope = signed_envelope(repo, Envelope(statement.to_bytes(), statement))
    statements.add(repo, statement.tree, envelope.to_bytes(ssh.key_id(envelope.signature)))
    say([f"signed that the tree {statement.tree[:12]} {'passed' if statement.passed else 'FAILED'}"])
    return statement.passed


def _agenda(repo: Repo, due: Due) -> Agenda | None:
    """What to run for a commit, or None unless a witness is all that it lacks. So nothing unapproved is ever run.

    A branch needs a new submission, and only a request can ask for another run after a failure.
    """
    fork = repo.merge_base(due.base, due.tip)
    if fork is None or fork == due.tip:
        return None
    if not due.posted:
        changes = repo.path_changes(repo.tree(fork).id, repo.tree(due.tip).id)
        if not any(is_inside(path, FOLDER) and change.is_added for path, change in changes.items()):
            return None
    agenda = agenda_for(repo, [], due.tip, due.base, due.ref, None)
    judgement = agenda.judgement
    may_run_again = due.posted and judgement.account.failures and is_for_the_witness(judgement)
    return agenda if may_run_again or only_lacks_witness(judgement) else None


def _require_isolation(policy: Policy) -> None:
    if policy.witness.isolation == NO_ISOLATION:
        raise Unfit(
            'the policy has isolation = "none", and `witness serve` holds the key, so it runs nothing without the '
            "sandbox. Have a person take that line out, or use `witness run` and `witness sign` in separate jobs"
        )


def require_fit(repo: Repo, policy: Policy) -> None:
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
