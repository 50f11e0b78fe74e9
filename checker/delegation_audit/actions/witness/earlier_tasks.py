"""What a plan's earlier tasks did to a ref with no person's leave. One task could gut a test for the next to break."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from delegation_audit.journal.records.changes import Changes
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.protect.gather.history import landed_in
from delegation_audit.protect.history.past import remote_of_records
from delegation_audit.protect.history.route import entries_of, line_between
from delegation_audit.protect.judge import Judgement, judge_by_commits_alone
from delegation_audit.protect.landings import chain
from delegation_audit.protect.records import signed_changes
from delegation_audit.store.refs import RefView
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.walks import commit_named, new_commits
from delegation_audit.trust.evidence import Update
from delegation_audit.trust.grant import Grant, landed_tasks
from delegation_audit.trust.require import Requirement


class EarlierWork(NamedTuple):
    """The files that earlier tasks have changed, from one of their landings on."""

    before: Mapping[str, str]  # the mode and the object that each had before that landing
    landed: Changes  # what this very landing did to them
    by_others: Mapping[str, str]  # the same as `before`, for the files that anyone else has changed since


class _PastUpdate(NamedTuple):
    """One update of the ref, as far as can be told."""

    changes: Changes
    by_tasks: set[str]  # the paths that the plans' tasks changed with no person's leave


def earlier_work(judgement: Judgement, requirement: Requirement) -> list[EarlierWork]:
    """What each landing of a due task's plan changed, oldest first.

    A file that another has changed since is left out.
    """
    grants = {(own.grant.plan.root, own.grant.plan.name): own.grant for own in requirement.due if own.grant.landed}
    starts = {key: start for key, grant in grants.items() if (start := _start(judgement, grant))}
    if not starts:
        return []
    first = judgement.repo.merge_base(*starts.values()) or next(iter(starts.values()))
    stretches = list(_stretches(judgement, first, [(grants[key], start) for key, start in starts.items()]))
    works: list[EarlierWork] = []
    before: dict[str, str] = {}
    by_others: dict[str, str] = {}
    for changes, by_tasks in reversed(stretches):
        by_others |= {path: sides.old for path, sides in changes.items() if path not in by_tasks}
        before |= {path: changes[path].old for path in by_tasks if path not in by_others}
        if landed := {path: changes[path] for path in by_tasks if path not in by_others}:
            works.append(EarlierWork(dict(before), landed, dict(by_others)))
    return works[::-1]


def _start(judgement: Judgement, grant: Grant) -> str | None:
    """The base of the plan's first approval for the ref since one last let its tests change."""
    start = None
    approvals = sorted((file.approval for file in grant.plan.approvals if file.by), key=lambda one: one.signed_at)
    for approval in approvals if judgement.old and not grant.tests_may_change else ():
        opening = approval.opening(judgement.update.ref)
        if opening and approval.tests_may_change:
            start = None
        elif opening and not start and judgement.repo.commit(opening.base):
            start = opening.base if judgement.repo.reaches([judgement.old or ""], opening.base) else None
    if start is None and grant.newest and not grant.tests_may_change:  # two were signed in one second
        opening = grant.newest.approval.opening(judgement.update.ref)
        return opening.base if opening else None
    return start


def _stretches(judgement: Judgement, first: str, plans: list[tuple[Grant, str]]) -> Iterator[_PastUpdate]:
    """The ref's updates since a commit. Where its landings are not all here, each submission is taken to end one."""
    repo, ref, old = judgement.repo, judgement.update.ref, judgement.old
    assert old is not None
    entries = entries_of(repo, ref, chain.chain_tips(repo, remote_of_records(repo)).get(ref))
    links = {entry.new: entry.id for entry in entries}
    tips = set(links)
    is_known = old in tips
    if not is_known:
        tips.update(landed_in(repo, new_commits(repo, [old], [first]), first).values())
    line = [first, *(commit for commit in line_between(repo, first, old) if commit in tips or commit == old)]
    surfaces: list[str] = []
    for start, end in pairwise(line):
        commits = new_commits(repo, [end], [start])
        trees = repo.tree(start).id, repo.tree(end).id
        update = Update(ref, *trees, repo.path_changes(*trees))
        landed = landed_in(repo, commits, start)
        if landed or is_known:  # otherwise these commits may mend the work of the submission before them
            surfaces = [
                pattern
                for grant, since in plans
                for task in landed_tasks(grant.plan, landed).keys() & grant.contract.tasks.keys()
                if not repo.reaches([since], end)
                for pattern in surface_of(grant.contract.tasks[task].surface, grant.plan.root).entries
            ]
        paths = set(
            surface_of((*surfaces, *judgement.policy.shared_paths)).among(sorted(update.changes)) if surfaces else ()
        )
        if paths:
            changed = repo.changed_paths(commit.id for commit in commits)
            last = {path: commit for commit in commits for path in changed[commit.id]}
            paths = {path for path in paths if path not in last or not judgement.is_by_committer(last[path])}
            paths -= signed_changes.paths_signed_in(
                RefView.of_clone(repo), update, judgement.policy, judgement.auditor.verify
            )
        if paths:
            paths -= _signed_in_a_squash(judgement, start, end, links.get(end))
        yield _PastUpdate(update.changes, paths)


def _signed_in_a_squash(judgement: Judgement, start: str, end: str, link: str | None) -> set[str]:
    """The paths of a past update that a committer's commits gave it through a squash or a rebase.

    Its landing, `link`, keeps their branch. With no landing, any branch that is here may be it.
    """
    repo, ref = judgement.repo, judgement.update.ref
    landing = next(chain.links_from(repo, ref, link)).landing if link else None
    if landing and not landing.squashed:
        return set()
    new, branches = commit_named(repo, end), landing.squashed if landing else None
    past = judge_by_commits_alone(Merges(repo), judgement.auditor, ref, start, new, judgement.now, branches)
    return set(past.account.requirement.committers)
