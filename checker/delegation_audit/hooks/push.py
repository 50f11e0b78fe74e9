"""The pre-push hook, run by git itself or through pre-commit."""

import os
import sys

from delegation_audit.audit.checkout import read_checkout
from delegation_audit.audit.ignored import guard
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.pushes import Known, Update, check_updates
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site, branch_delegation
from delegation_audit.audit.staged import head_policy
from delegation_audit.git.repo import Repo
from delegation_audit.hooks.commit import show
from delegation_audit.hooks.updates import PUSH, parse_updates
from delegation_audit.records.files import Place
from delegation_audit.records.policy import Policy
from delegation_audit.report import text


def pre_push(arguments: list[str], policy: Policy | None) -> int:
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
        known = _known(site, remote, checkout.places if checkout else [])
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
        return show(outcome) or int(bool(refusal) and session.policy.enforce)


def _known(site: Site, remote: str, own_plans: list[Place]) -> Known:
    """What any remote has was judged when it got there."""
    repo = site.session.repo
    fetched = repo.refs("refs/remotes/")
    trunks = (fetched.get(f"refs/remotes/{remote}/{name}") for name in ("HEAD", "main", "master"))
    local = [tip for ref, tip in repo.refs("refs/heads/").items() if not branch_delegation(ref)]
    tips = list(fetched.values())
    return Known(tips, tips, next(filter(None, trunks), None), lambda: site.places_elsewhere + own_plans, local)
