"""What a decision is made from."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.changes import Changes, SignedChange
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.statement import Statement
from delegation_audit.journal.records.submission import TaskKey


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
    approval: Approval
    by: str | None  # None unless it verifies, with a key that is listed now


class Progress(NamedTuple):
    """How far a task has come, on the journal's word."""

    complete: bool
    signoffs: Mapping[str, Collection[str]] = {}  # by criterion, the SHA-256 of each sign-off's line that closes it
    never_run: Collection[str] = ()  # the criteria that nothing but a sign-off closes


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


class ChangeApproval(NamedTuple):
    signed: SignedChange
    by: str  # an approver who is listed now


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
    judges: Collection[str] = ()  # they decide how a change is judged
    records: Collection[str] = ()  # a plan's own folder accounts for them
    misplaced: Mapping[str, str] = {}  # why a plan's folder does not account for a path in it


class Witnessed(NamedTuple):
    statement: Statement
    by: str | None  # None where the caller vouches for it
