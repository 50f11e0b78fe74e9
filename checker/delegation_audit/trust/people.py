"""The paths of a change that a person answers for: by signed commits, or by signing the change itself."""

from typing import NamedTuple

from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.trust.evidence import Change, ChangeApproval, CommitChange, History, People, Update
from delegation_audit.trust.formats.signed_change import VERSION
from delegation_audit.trust.grant import lapse


class Committed(NamedTuple):
    """What the signed commits of an update account for."""

    signers: dict[str, str]  # by changed path, where every commit that changes it counts
    disturbed: dict[str, str]  # by path, a signed commit whose work on it an unsigned one has altered


def counts(commit: CommitChange) -> bool:
    """Whether a commit is a person's word."""
    return commit.signer is not None and not (commit.is_delegates or commit.was_undone or commit.was_squashed)


def committed_paths(update: Update, people: People) -> Committed:
    """The paths that signed commits account for.

    A signed commit lands whole: one of its paths that an unsigned commit changes too needs another account.
    """
    signed = [commit for commit in people.commits if counts(commit)]
    unsigned_paths = _unsigned_paths(people)
    committed = Committed({}, {})
    for commit in signed:
        for path, entry in commit.entries.items():
            if path not in unsigned_paths:
                if path in update.changes and commit.signer:
                    committed.signers[path] = commit.signer
            elif path in update.changes or entry != people.unchanged.get(path):
                committed.disturbed[path] = commit.id
    return committed


def only_signed_paths(people: People) -> set[str]:
    """The paths that signed commits change and no other does, whether or not they end up changed."""
    return {path for commit in people.commits if counts(commit) for path in commit.entries} - _unsigned_paths(people)


def _unsigned_paths(people: People) -> set[str]:
    unsigned = (commit for commit in people.commits if not counts(commit))
    return {path for commit in unsigned for path in (*commit.entries, *commit.misplaced)}


def holding(change: Change, approval_days: int, now: float) -> list[ChangeApproval]:
    """The signed changes that count for an update. The gate takes only the latest format."""
    update, counted = change.update, []
    for approval in change.people.approvals:
        signed = approval.signed
        if lapse(signed.signed_at, approval_days, now) or not holds(signed.change, update, change.history):
            continue
        is_whole = not signed.despite_checks or signed.change.paths.keys() == update.changes.keys()
        has_its_tests = set(signed.earlier_tests).isdisjoint(change.history[signed.change.base].touched)
        if is_whole and has_its_tests and (signed.version == VERSION or change.is_past):
            counted.append(approval)
    return counted


def is_within(change: BoundChange, update: Update) -> bool:
    """Whether the update makes all of the change, exactly."""
    return change.ref == update.ref and all(update.changes.get(path) == sides for path, sides in change.paths.items())


def holds(change: BoundChange, update: Update, history: History) -> bool:
    """Whether a signed change or sign-off counts for an update.

    A signed change counts whole, and once: only while the ref has touched none of its paths since the base.
    """
    if change.base not in history or not is_within(change, update):
        return False
    return not any(path in history[change.base].touched for path in change.paths)
