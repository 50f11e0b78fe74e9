"""What a decision is made from."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.changes import Changes, PathChange
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.policy import Policy
from delegation_audit.trust.formats.signed_change import SignedChange
from delegation_audit.trust.formats.statement import (
    Statement,
)
from delegation_audit.trust.formats.submission import Submission, TaskKey


class Update(NamedTuple):
    """A ref's move from one tree to another."""

    ref: str
    old_tree: str
    new_tree: str
    changes: Changes


class SinceBase(NamedTuple):
    """What all commits of the ref have done between a signed base and the old tip."""

    landed: Mapping[TaskKey, str] = {}  # the commit that added a submission of each task
    touched: Collection[str] = ()  # at least those of the paths that were signed with this base


# By base. A base that is no ancestor of the old tip is left out.
History = Mapping[str, SinceBase]


class ApprovalFile(NamedTuple):
    """An approval or a sign-off, with its signer."""

    approval: Approval
    by: str | None  # None unless it verifies, with a key that is listed now


class Progress(NamedTuple):
    """How far a task has come, on the journal's word."""

    complete: bool
    signoffs: Mapping[str, Collection[str]] = {}  # by criterion, the SHA-256 of each sign-off's line that closes it
    never_run: Collection[str] = ()  # the criteria that nothing but a sign-off closes
    started: bool = True


class Plan(NamedTuple):
    """All that the copies of one plan say."""

    name: str
    root: str
    contracts: Mapping[str, Contract]  # by id
    approvals: Sequence[ApprovalFile]
    progress: Mapping[tuple[str, str], Progress]  # by contract id and task
    problems: Mapping[str, str] = {}  # by signature, why an approval does not count
    folder: str = ""  # from the top of the repository
    is_tracked: bool = False  # the ref has that folder, before the update or after it
    approved: Contract | None = None  # only where no ref is protected: the revision whose tasks count

    @property
    def latest(self) -> Contract:
        return max(self.contracts.values(), key=lambda contract: contract.revision)


class CommitChange(NamedTuple):
    """What one commit adds to an update. A clean merge adds nothing, and a squash is given as a merge of its branch."""

    id: str
    entries: Mapping[str, str]  # the mode and the object that it gives to each path
    signer: str | None = None  # a committer whose key is valid now
    is_delegates: bool = False
    was_undone: bool = False  # the ref has held its change since it forked, and no longer does
    has_signature: bool = False  # anyone's
    was_squashed: bool = False  # it has landed as part of a branch, and comes now without the rest of that
    problem: str | None = None  # with its signature
    misplaced: Collection[str] = ()  # of an unsigned merge: signed paths that differ from the one merge of its ends
    key: str | None = None  # the signer's, if it can be told


class ChangeApproval(NamedTuple):
    """A signed change whose signature counts."""

    signed: SignedChange
    by: str  # an approver who is listed now
    key: str | None = None  # theirs, if it can be told


class VoidChange(NamedTuple):
    """A signed change whose signature does not count."""

    signed: SignedChange
    problem: str


class People(NamedTuple):
    """What people have signed of the change itself."""

    commits: Sequence[CommitChange] = ()
    approvals: Sequence[ChangeApproval] = ()
    unchanged: Mapping[str, str] = {}  # the mode and object of each path that commits change and then put back
    void_changes: Sequence[VoidChange] = ()  # only for a refusal to name


class PathKinds(NamedTuple):
    """The changed paths that are special because of where they lie."""

    policy: Collection[str] = ()
    control: Collection[str] = ()  # the control files, which decide how a change is judged
    records: Collection[str] = ()  # a plan's own folder accounts for them
    misplaced: Mapping[str, str] = {}  # why a plan's folder does not account for a path in it
    links: Mapping[str, Collection[str]] = {}  # for reviews: each link and changed submodule, with where it leads


class Witnessed(NamedTuple):
    """A statement, with the listed witness who signed it."""

    statement: Statement
    by: str | None  # None where the caller vouches for it


class NewCommit(NamedTuple):
    """One commit that an update brings."""

    id: str
    parents: Sequence[str]
    changes: Changes  # of a merge, how it differs from git's own merge of its parents
    is_persons: bool = False  # a committer signed it, and it has no Delegation trailer
    has_no_base: bool = False  # it merges histories that have nothing in common
    combined: Mapping[str, PathChange] = {}  # of a merge, what differs from every parent and may have come by a rename
    repeated: Collection[str] = ()  # of a squash or a rebase, the paths on which it does what signed commits did
    is_on_another_ref: bool = False  # a protected one. Only known where it has a submission that the new tree lacks


class Carried(NamedTuple):
    """A file that some commit puts among the submissions."""

    tasks: Sequence[TaskKey]  # that it would spend
    is_valid: bool
    plan: Plan | None  # None if the plan or the contract cannot be found


class NewCommits(NamedTuple):
    """The commits that an update brings, parents first, and what is known of the files that they change."""

    commits: Sequence[NewCommit] = ()
    kinds: PathKinds = PathKinds()
    carried: Mapping[str, Carried] = {}  # by mode and object
    at_old_tip: Mapping[str, str] = {}  # the mode and object of each path that commits change, and the update does not
    is_foreign: bool = False  # they make a new ref that has no history in common with the default branch


class Submitted(NamedTuple):
    """A submission that the change adds, with the plan that it names."""

    path: str | None  # None for one that is only proposed
    submission: Submission
    plan: Plan | None  # None if the plan or the contract cannot be found


class Change(NamedTuple):
    """All that is known of an update. With the policy and the time, it is all that `decide` is given."""

    update: Update
    kinds: PathKinds = PathKinds()
    submitted: Sequence[Submitted] = ()
    malformed: Mapping[str, str] = MappingProxyType({})  # why each other file that was added as a submission is none
    people: People = People()
    history: History = MappingProxyType({})  # a live view: it gains a base when `proposing` reads a further plan
    is_protected: bool = True  # otherwise nothing is bound to a ref, and the account is only for a reader
    is_past: bool = False  # it has landed, maybe under an earlier release
    statements: Sequence[Witnessed] | None = None  # None where no witness is asked for
    commits: NewCommits = NewCommits()
    policies: tuple[Policy, Policy] | None = None  # of the old tree and the new one, if the update changes the policy

    @property
    def plans(self) -> list[Plan]:
        """The plans that the change's submissions name."""
        return [submitted.plan for submitted in self.submitted if submitted.plan]
