"""The account of a change: for each path that differs between two trees, on whose word it does."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum, IntEnum
from typing import NamedTuple

from delegation_audit.git.objects import Tree
from delegation_audit.protect.folders import in_plan_folders
from delegation_audit.records.contract import Contract, Task
from delegation_audit.records.files import LINK, Place, lookup
from delegation_audit.records.policy import POLICY_FILE, Policy
from delegation_audit.records.statement import PASSED, SIGNED_OFF, Statement
from delegation_audit.records.surface import surface_of
from delegation_audit.scope.library import Library, Shelved, touches
from delegation_audit.scope.terms import Allowed, allowed_by, may_be_current

_EXPLAINED = 20  # past so many plans, one that cannot account for a path is not opened just to say why


class Gap(IntEnum):
    """Why a task does not account for a path in its surface. The lower, the nearer it comes."""

    NONE = 0
    UNWITNESSED = 1
    UNCHECKED = 2
    INCOMPLETE = 3
    EXPIRED = 4
    NOT_ALLOWED = 5
    UNSIGNED = 6


class Way(Enum):
    TASK = "task"
    SHARED = "shared_paths"
    COMMITTER = "committer"
    OPEN = "open_paths"
    RECORDS = "a plan's own folder"


class Witnessed(NamedTuple):
    statement: Statement
    by: str | None  # None where the caller vouches for it


class Claim(NamedTuple):
    shelved: Shelved
    contract: Contract
    task: Task
    gap: Gap
    allowed: Allowed | None = None
    witness: Witnessed | None = None

    @property
    def name(self) -> str:
        return f"{self.shelved.replay.place.name}/{self.task.id}"


class Account(NamedTuple):
    changes: Mapping[str, str]
    ways: dict[str, Way]  # of each path that is accounted for
    claims: dict[str, Claim]  # the nearest task of each path that has one
    signers: Mapping[str, str]
    guarded: Collection[str]  # paths that only a committer accounts for
    misplaced: Mapping[str, str]  # why a plan's folder does not account for a path in it


class Evidence(NamedTuple):
    library: Library
    witnessed: Sequence[Witnessed]
    needs_witness: bool
    signers: Mapping[str, str]  # the paths that committers have signed for
    likely: Collection[str] = ()  # plans to try first
    enforcing: bool = True  # otherwise the first plan that has a path keeps it, though an older one might do


def account_for(policy: Policy, old: Tree, new: Tree, changes: Mapping[str, str], evidence: Evidence) -> Account:
    guarded = _policy_paths(changes, old, new)
    in_plans = in_plan_folders(policy, old, new, changes, evidence.library.auditor.replay)
    misplaced = {path: why for path, why in in_plans.items() if why}
    account = Account(changes, dict.fromkeys(evidence.signers, Way.COMMITTER), {}, evidence.signers, guarded, misplaced)
    free = surface_of(policy.protect.open_paths if policy.protect else ())
    for path in changes.keys() - guarded:
        if path in in_plans and path not in misplaced:
            account.ways[path] = Way.RECORDS
        elif free.covers(path):
            account.ways.setdefault(path, Way.OPEN)
    paths = sorted(path for path in changes.keys() - guarded if account.ways.get(path) is not Way.RECORDS)
    if changes.keys() - guarded - account.ways.keys():
        _find_tasks(policy, account, paths, evidence)
    return account


def _policy_paths(changes: Collection[str], *trees: Tree) -> set[str]:
    """In any case, as a file system may read it; wherever a link leads; and any link that may have led it elsewhere."""
    targets = {found and found.path for found in (Place(tree, "").follow(POLICY_FILE) for tree in trees)}
    own = {path for path in changes if path.partition("/")[0].casefold() == POLICY_FILE or path in targets}
    if len(targets) > 1 and targets - {None, POLICY_FILE}:
        own |= {path for path in changes for tree in trees if (entry := lookup(tree, path)) and entry.kind == LINK}
    return own


def _find_tasks(policy: Policy, account: Account, paths: list[str], evidence: Evidence) -> None:
    named = {
        result.terms.plan for one in evidence.witnessed if one.statement.passed for result in one.statement.results
    }
    shared = [path for path in paths if surface_of(policy.shared_paths).covers(path)]
    sought = paths
    for count, copies in enumerate(evidence.library.near(paths, first={*named, *evidence.likely})):
        can_account = (copies[0].place.name in named or not evidence.needs_witness) and may_be_current(
            (one.place for one in copies), policy
        )
        if (count >= _EXPLAINED and not can_account) or (
            sought is not paths and not any(touches(copy, sought) for copy in copies)
        ):
            continue
        for path, claim in _claims(evidence.library.open(copies), sought, evidence):
            if path not in account.claims or claim.gap < account.claims[path].gap:
                account.claims[path] = claim
            if claim.gap is Gap.NONE:
                account.ways[path] = Way.TASK
        if Way.TASK in account.ways.values():
            account.ways.update({path: Way.SHARED for path in shared if path not in account.ways})
        sought = sought if evidence.enforcing else [path for path in sought if path not in account.claims]
        if all(path in account.ways for path in sought):
            return


def _claims(shelved: Shelved, paths: list[str], evidence: Evidence) -> Iterator[tuple[str, Claim]]:
    replay, allowed = shelved.replay, allowed_by(shelved.replay)
    for task in allowed.contract.tasks.values() if allowed else ():
        if allowed and (own := replay.surface(task.surface).among(paths)):
            witness = _witness(allowed, task, evidence.witnessed)
            claim = Claim(
                shelved,
                allowed.contract,
                task,
                _gap(allowed, task, evidence.needs_witness and not witness),
                allowed,
                witness,
            )
            inside = replay.surface(tuple(allowed.contract.allowed_paths))
            yield from ((path, claim if inside.covers(path) else claim._replace(gap=Gap.NOT_ALLOWED)) for path in own)
    for live in replay.chain.final[-1:] if not allowed or allowed.contract != replay.chain.final[-1] else ():
        for task in live.tasks.values():
            yield from (
                (path, Claim(shelved, live, task, Gap.UNSIGNED)) for path in replay.surface(task.surface).among(paths)
            )


def _gap(allowed: Allowed, task: Task, lacks_witness: bool) -> Gap:
    if allowed.expired:
        return Gap.EXPIRED
    if not allowed.is_complete(task):
        return Gap.INCOMPLETE
    if lacks_witness:
        return Gap.UNWITNESSED if task.criteria else Gap.UNCHECKED
    return Gap.NONE


def _witness(allowed: Allowed, task: Task, witnessed: Sequence[Witnessed]) -> Witnessed | None:
    """A passing statement with each of the task's checks. Whether a sign-off is signed we see for ourselves."""
    for one in witnessed if task.criteria else ():
        said = {
            (each.criterion, each.check): each.outcome
            for each in one.statement.results
            if (each.terms, each.task) == (allowed.terms, task.id)
        }
        outcomes = (
            (criterion, said.get((criterion, check)))
            for criterion, check in zip(task.criteria, task.checks, strict=True)
        )
        if one.statement.passed and all(
            outcome == PASSED or outcome == SIGNED_OFF == allowed.closed_by_hand(task, criterion)
            for criterion, outcome in outcomes
        ):
            return one
    return None
