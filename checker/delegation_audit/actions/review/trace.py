"""`trace`: under which plan and task a commit was made, by whom, on whose approval, and what checked it."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.review import facts
from delegation_audit.actions.review.links import SUBMISSION, TRAILER, Seen, TaskLink, link_to
from delegation_audit.actions.review.unlanded import Unlanded
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import spelled_time
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.history.lookup import LandingLookup
from delegation_audit.protect.history.past import Past, remote_of_records
from delegation_audit.protect.history.rejudge import Verdict
from delegation_audit.protect.judge import Judgement
from delegation_audit.store.commit_signers import signer_of
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.policy import choice
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named, new_commits
from delegation_audit.trust.formats.landing import Landing
from delegation_audit.trust.grant import Gap

MOST_COMMITS = 20


class LandedIn(NamedTuple):
    """The update of a protected ref that brought a commit."""

    ref: str
    old: str | None
    new: str | None
    recorded_at: str
    is_accounted_for: bool
    committers: list[str]  # who signed for the commit's paths, as behind a squash
    approvers: list[str]  # who signed their change
    by_policy: list[str]  # those of its paths that need nobody's word
    reopened: Sequence[str] = ()  # the update's tasks that had landed before
    despite_checks: Sequence[str] = ()  # who signed the update whatever its checks did


class Traced(NamedTuple):
    """All that `trace` says of one commit."""

    commit: str
    subject: str
    committer: str | None  # the listed committer who signed it
    links: list[TaskLink]
    unrecorded: list[str]  # trailers with no record here
    untraced: list[str]  # paths
    landing: LandedIn | None


def commits_for(repo: Repo, wanted: str) -> tuple[list[Commit], str | None]:
    """The commit, those of a range, or the latest that changed the path, with that path from the top.

    A file that exists comes first.
    """
    start, dots, end = wanted.partition("..")
    if dots and not os.path.lexists(wanted) and not wanted.startswith("../") and "/../" not in wanted:
        return new_commits(repo, [commit_named(repo, end).id], [commit_named(repo, start).id])[::-1], None
    if not os.path.lexists(wanted) and not dots and (commit := repo.commit(wanted)):
        return [commit], None
    parent, name = os.path.split(os.path.abspath(wanted))
    path = os.path.relpath(os.path.join(os.path.realpath(parent), name), repo.top) if repo.has_work_tree else wanted
    commit_ids = []
    if repo.head and not is_inside(path, ".."):
        commit_ids = repo.text("rev-list", f"-{MOST_COMMITS}", "HEAD", "--", f":(literal){path}").split()
    if not commit_ids:
        raise CannotCheck(f"{wanted} is neither a commit here nor a path in the history of HEAD")
    commits = list(filter(None, map(repo.commit, commit_ids)))
    return commits, "" if path == "." else path


def trace(repo: Repo, wanted: str, given: Policy | None) -> tuple[list[Traced], str | None]:
    """Traces a commit, a range, or the latest commits of a path. Also returns that path, from the top."""
    commits, path = commits_for(repo, wanted)
    past = Past(repo, given, remote_of_records(repo), may_ask=False)
    tracer = Tracer(Context(repo, choice.of_repository(repo, given), Cache()), past, commits)
    return [tracer.trace(commit, path) for commit in commits], path


class Tracer:
    """Traces some commits, and shares between them what it reads."""

    def __init__(self, context: Context, past: Past, commits: list[Commit]) -> None:
        self._repo, self._auditor, self._past = context.repo, context.auditor, past
        self._live = context.plans_on_disk(tracked=True)
        self._landings = LandingLookup(past, commits)
        self._unlanded = Unlanded(context, self._live)

    def trace(self, commit: Commit, below: str | None) -> Traced:
        """Traces a commit's paths, or those `below` one path."""
        repo, parent = self._repo, next(iter(commit.parents), None)
        changes = repo.tree_changes(repo.tree(parent).id, commit.tree)
        paths = sorted(
            path for path in changes if is_inside(path, below or "") and not self._auditor.policy.globs.enclosing(path)
        )
        tips = [commit.id, repo.head.id] if repo.head else [commit.id]
        landing, verdict = self._landings.find(commit.id) or (None, None)
        if verdict and verdict.judgement:
            policy, seen = (
                verdict.judgement.policy,
                [(said.statement, said.by) for said in verdict.judgement.change.statements or ()],
            )
            submitted = list(_submitted(verdict.judgement, paths, seen))
        else:
            policy, seen = self._past.given or policy_at(repo, parent), self._unlanded.statements_after(commit)
            judgement = self._unlanded.submitting(commit)
            submitted = list(_submitted(judgement, paths, seen)) if judgement else []
        links, unrecorded = self._by_trailers(commit, tips, paths, seen, submitted)
        links = links or submitted
        if not links and verdict is None:
            links = self._unlanded.by_surface(commit, tips, paths, seen, may_guess=policy.protect is None)
        protect = policy.protect or self._auditor.policy.protect
        signer = signer_of(repo, commit.id, protect, self._auditor.verify, None) if protect else None
        untraced = [path for path in paths if not any(path in link.paths for link in links)]
        landed = _landed_in(landing, verdict, paths) if landing and verdict else None
        subject = commit.message.strip().partition("\n")[0]
        return Traced(commit.id, subject, signer, links, unrecorded, untraced, landed)

    def _by_trailers(
        self, commit: Commit, tips: list[str], paths: list[str], seen: Seen, submitted: list[TaskLink]
    ) -> tuple[list[TaskLink], list[str]]:
        """The links that a commit's trailers give, and the trailers that are on no record.

        A submitted task keeps the approver of its time.
        """
        delegations = DelegationIndex(self._past.refs, self._auditor, tips, self._live)
        approvers = {(link.plan, link.task): link.approver for link in submitted}
        links, unrecorded = [], []
        for name in commit.delegations:
            records = delegations.find(name)
            for replay, delegation in records:
                if contract := replay.chain.by_id.get(delegation.contract_id):
                    link = link_to(TRAILER, replay, contract, delegation.task, paths, [delegation], seen)
                    links.append(link._replace(approver=approvers.get((link.plan, link.task), link.approver)))
            if not records:
                unrecorded.append(name)
        return links, unrecorded


def _submitted(judgement: Judgement, paths: list[str], seen: Seen) -> Iterator[TaskLink]:
    """A link to each task that the change submits, and that has some of the paths or is submitted by one."""
    for standing in judgement.account.standings:
        delivery, newest = standing.delivery, standing.delivery.grant.newest
        own = sorted({*delivery.paths, *delivery.shared, delivery.submission or ""}.intersection(paths))
        if not own or standing.gap is Gap.LANDED:
            continue
        replay = judgement.copy_of(delivery).replay
        writers = [delegation for delegation in facts.delegations_of(replay, delivery.task.id) if delegation.writes]
        link = link_to(SUBMISSION, replay, delivery.contract, delivery.task.id, own, writers, seen)
        if judgement.ref and newest and newest.by and not standing.gap:
            approver = facts.Approver(delivery.contract.revision, newest.by, newest.approval.when, signed=True)
            link = link._replace(approver=approver)
        yield link


def _landed_in(landing: Landing, verdict: Verdict, paths: list[str]) -> LandedIn:
    landed = LandedIn(landing.ref, landing.old, landing.new, spelled_time(landing.time), verdict.passes, [], [], [])
    if verdict.judgement is None:
        return landed
    requirement, basis = verdict.judgement.account.requirement, verdict.judgement.basis
    return landed._replace(
        committers=sorted({requirement.committers.get(path, "") for path in paths}.intersection(basis.committers)),
        approvers=sorted(
            {one.by for one in requirement.signed if not one.signed.change.paths.keys().isdisjoint(paths)}
        ),
        reopened=[task.name for task in basis.tasks if task.reopened],
        despite_checks=requirement.despite_checks,
        by_policy=[path for path in paths if path in requirement.by_policy],
    )
