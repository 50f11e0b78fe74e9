"""The hooks in a clone, run by git itself or through pre-commit."""

import os
import sys
from contextlib import suppress

from delegation_audit.audit.checkout import read_checkout
from delegation_audit.audit.ignored import guard
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site
from delegation_audit.audit.staged import check_commit, head_policy
from delegation_audit.errors import CannotCheck
from delegation_audit.git.repo import Repo
from delegation_audit.records.policy import Policy
from delegation_audit.report import text

_MOST_SHOWN = 20


def _show(outcome: Outcome, most: int | None = _MOST_SHOWN) -> int:
    print(*text.render(outcome, text.painter(sys.stdout), most), sep="\n")
    return outcome.exit_code()


def pre_commit(policy: Policy | None) -> int:
    # Git names the index for a real commit. Without that, pre-commit was run by hand or in CI.
    if "PRE_COMMIT" in os.environ and "GIT_INDEX_FILE" not in os.environ:
        return _show(_outside_a_commit(policy), None)
    with Session(Repo()) as session:
        return _show(check_commit(session, policy))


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


def pre_push(arguments: list[str], policy: Policy | None) -> int:
    from delegation_audit.audit.pushes import Known, Update, check_updates
    from delegation_audit.hooks.updates import PUSH, parse_updates

    with Session(Repo()) as session:
        repo, env = session.repo, os.environ
        if arguments:
            remote, updates = arguments[0], parse_updates(sys.stdin.buffer.read(), PUSH)
        else:
            # pre-commit keeps git's input to itself, and tells us of the first ref only.
            remote = env.get("PRE_COMMIT_REMOTE_NAME", "")
            tip = repo.resolve(env.get("PRE_COMMIT_TO_REF") or env.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD")
            old = repo.resolve(env["PRE_COMMIT_FROM_REF"]) if env.get("PRE_COMMIT_FROM_REF") else None
            updates = [Update(env.get("PRE_COMMIT_REMOTE_BRANCH", ""), old, tip)] if tip else []
        session.policy = policy or head_policy(session)
        outcome, site = Outcome(session.policy), Site(session)
        checkout = read_checkout(session, note_ids=True) if repo.has_work_tree else None
        if checkout and not site.delegates_here():
            guard(site, checkout.untracked, outcome)
        fetched = repo.refs("refs/remotes/")
        trunks = (fetched.get(f"refs/remotes/{remote}/{name}") for name in ("HEAD", "main", "master"))
        tips = list(fetched.values())
        known = Known(
            tips,
            tips,
            next(filter(None, trunks), None),
            lambda: site.places_elsewhere + (checkout.places if checkout else []),
        )
        # A remote's old tip that we lack cannot be compared with. Git refuses that push, unless it is forced.
        updates = [one._replace(old=one.old and repo.resolve(one.old + "^{object}")) for one in updates]
        check_updates(session, outcome, updates, known)
        refusal = None
        if remote and not outcome.errors and repo.config("delegationAudit.autoPublish", "bool") == "true":
            from delegation_audit.audit.sharing import publish

            sent, refusal = publish(session, outcome, remote)
            outcome.notes += [f"published {one.ref}" for one in sent]
        for line in refusal.split("\n") if refusal else ():
            print(text.inert(line))
        return _show(outcome) or int(bool(refusal) and session.policy.enforce)
