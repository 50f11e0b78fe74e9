"""Every commit answers: what each commit that an update brings may change, whatever its two end trees show.

- One that a committer signed, or that only such a commit merges in, may change anything but the submissions.
- Any other may change what the policy accounts for, what an approver signed in this update, and the paths of the tasks
  that the update delivers, or that had landed and whose submissions it carries. It may also repeat a signed commit's
  change, as a host's rebase does, or bring a file to what the ref has already.
- Any other with no parent may change nothing, and no other may merge histories that have nothing in common.
  Nor may a new ref be such a history, whoever signed it: that may have been for another repository.
- A submission in any commit spends its tasks. So the update has to submit each of those, unless it is spent, or a
  committer merges that commit in from another protected ref.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.changes import Changes
from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust import people
from delegation_audit.trust.evidence import NewCommit, NewCommits
from delegation_audit.trust.formats.submission import TaskKey
from delegation_audit.trust.grant import Gap, Grant, grant_for
from delegation_audit.trust.require import Requirement, by_policy, is_among_submissions, paths_of, work_among
from delegation_audit.trust.reviews import under_review


class Stray(NamedTuple):
    """A commit that does what nothing accounts for."""

    commit: str
    paths: Sequence[str] = ()
    spends: Sequence[TaskKey] = ()
    is_unrelated: bool = False  # it starts a history, or merges one in


def strays(requirement: Requirement, refused: Collection[str], policy: Policy, now: float) -> Iterator[Stray]:
    """The commits that stray. `refused` are the paths that the end trees are refused for, and get no second word."""
    change, new = requirement.change, requirement.change.commits
    grants = {entry: grant_for(change, file.plan, policy, now) for entry, file in new.carried.items() if file.plan}
    unvouched = _not_merged_by_people(new.commits)
    unsigned = {commit.id for commit in new.commits if commit.id in unvouched and not commit.is_persons}
    by_people = {path for commit in new.commits if commit.id not in unsigned for path in commit.changes}
    changes = {commit.id: _answers_for(commit, by_people) for commit in new.commits}
    paths = {path for commit in unsigned for path in changes[commit]}
    allowed = {*refused, *_allowed(requirement, grants, policy, paths), *_as_at_old_tip(new, changes, by_people)}
    only_signed = people.only_signed_paths(requirement.change.people)
    submitted = set(_submitted(new, requirement))
    for commit in new.commits:
        is_unsigned, straying, spends = commit.id in unsigned, [], []
        for path, sides in changes[commit.id].items():
            if not is_among_submissions(path):
                if is_unsigned and path not in allowed and not (path in commit.repeated and path in only_signed):
                    straying.append(path)
            elif not sides.is_deleted and (commit.id in unvouched or not commit.is_on_another_ref):
                file, spent = new.carried[sides.new], grants[sides.new].landed if sides.new in grants else {}
                spends += [key for key in file.tasks if key not in submitted and key.task not in spent]
                if is_unsigned and not file.is_valid and path not in refused:
                    straying.append(path)
        starts_history = not commit.parents and (new.is_foreign or (is_unsigned and bool(commit.changes)))
        is_unrelated = starts_history or (is_unsigned and commit.has_no_base)
        if straying or spends or is_unrelated:
            yield Stray(commit.id, sorted(straying), spends, is_unrelated)


def _not_merged_by_people(commits: Sequence[NewCommit]) -> set[str]:
    """The ids of the commits, less those that only a committer's signed merge brings in."""
    reached = {commit.id for commit in commits[-1:]}
    for commit in reversed(commits):
        if commit.id in reached:
            reached.update(commit.parents[:1] if commit.is_persons else commit.parents)
    return reached


def _answers_for(commit: NewCommit, by_people: Collection[str]) -> Changes:
    """The changes that a commit answers for.

    Git follows renames, so even a clean merge can put an edit into another file.
    """
    combined = commit.combined.items()
    own = {path: sides for path, sides in combined if is_among_submissions(path) or path not in by_people}
    return {**own, **commit.changes}


def _allowed(requirement: Requirement, grants: Mapping[str, Grant], policy: Policy, paths: set[str]) -> set[str]:
    """The paths that any unsigned commit of the update may change. `grants` are of the submissions that they carry.

    A squash leaves no record of the commits behind it, so a stack cannot be told from any other branch that carries a
    spent task's submission. Between two tips, that task's paths are open to both.
    """
    new = requirement.change.commits
    allowed = {*requirement.approvers, *by_policy(paths, new.kinds, policy)}
    work = work_among({*paths, *requirement.work}, new.kinds)
    for entry, grant in grants.items():
        # A withdrawal vouches for no revision, so the surfaces that it leaves are nobody's word.
        if grant.closed not in (Gap.NONE, Gap.EXPIRED):
            continue
        for key in new.carried[entry].tasks:
            if key.task in grant.contract.tasks and grant.gap(key.task) in (Gap.NONE, Gap.LANDED):
                own, _, shared = paths_of(grant.contract.tasks[key.task], grant.contract, key.root, policy, work)
                allowed.update(own, shared)
    # A reviewer reads the two end trees, and would not see a change that is put back.
    passing = sorted(paths - requirement.change.update.changes.keys())
    return allowed.difference(*(under_review(review, passing, requirement.change.kinds) for review in policy.reviews))


def _as_at_old_tip(new: NewCommits, changes: Mapping[str, Changes], by_people: Collection[str]) -> set[str]:
    """The paths to which commits only ever give what the ref has already, as a cherry-pick from it does.

    A path that a person changes is not among them: putting that back would swallow the person's commit.
    """
    differing = {
        path for own in changes.values() for path, sides in own.items() if sides.new != new.at_old_tip.get(path)
    }
    return new.at_old_tip.keys() - differing - set(by_people)


def _submitted(new: NewCommits, requirement: Requirement) -> Iterator[TaskKey]:
    """The tasks that the new tree's own submissions name. The end trees' rules judge those."""
    for path, sides in requirement.change.update.changes.items():
        if is_among_submissions(path) and sides.new in new.carried:
            yield from new.carried[sides.new].tasks
