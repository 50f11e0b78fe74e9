"""The hooks around a commit, run by git itself or through pre-commit."""

import os
import sys
from contextlib import suppress

from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site
from delegation_audit.audit.staged import check_commit, head_policy
from delegation_audit.errors import CannotCheck
from delegation_audit.git.repo import Repo
from delegation_audit.records.policy import Policy
from delegation_audit.report import text

_MOST_SHOWN = 20


def show(outcome: Outcome, most: int | None = _MOST_SHOWN) -> int:
    print(*text.render(outcome, text.painter(sys.stdout), most), sep="\n")
    return outcome.exit_code()


def pre_commit(policy: Policy | None) -> int:
    # Git names the index for a real commit. Without that, pre-commit was run by hand or in CI.
    if "PRE_COMMIT" in os.environ and "GIT_INDEX_FILE" not in os.environ:
        return show(_outside_a_commit(policy), None)
    with Session(Repo()) as session:
        return show(check_commit(session, policy))


def _outside_a_commit(policy: Policy | None) -> Outcome:
    from delegation_audit.audit.on_disk import check_paths
    from delegation_audit.audit.revisions import check_range

    if start := os.environ.get("PRE_COMMIT_FROM_REF"):
        with Session(Repo()) as session:
            return check_range(session, f"{start}..{os.environ.get('PRE_COMMIT_TO_REF', '')}", policy)
    return check_paths([], policy).outcome


def prepare_commit_msg(path: str) -> int:
    with Session(Repo()) as session:
        with suppress(CannotCheck):  # the commit hook reports a broken policy
            session.policy = head_policy(session)
        names = [delegate.name for delegate in Site(session).delegates_here()]
        if not names:
            return 0
        with open(path, "rb") as file:
            message = file.read()
        # A merge's message has no final newline, and an empty one has no room for the subject. In either, git would
        # put the trailer in the subject's paragraph, where it is no trailer.
        message = message.removesuffix(b"\n") + b"\n"
        options = "--no-divider", "--where=end", "--if-exists=addIfDifferent", "--if-missing=add"
        trailers = (f"--trailer=Delegation: {name}" for name in names)
        signed = session.repo.run("interpret-trailers", *options, *trailers, stdin=message)
        with open(path, "wb") as file:
            file.write(b"\n" * signed.startswith(b"\nDelegation: ") + signed)
    return 0
