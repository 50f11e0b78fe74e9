"""Ownership, of commits: a delegate keeps to its surface, and nobody else enters it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from delegation_audit.journal.model.finding import ERROR, WARNING, Finding, Rule, at_file, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.records.surface import Surface, surface_of

OUT_OF_SCOPE = Rule(
    "delegate-out-of-scope",
    "A delegate's commit adds, changes or removes a path outside its task's surface.",
    "The surface is what makes it safe to work in parallel.",
    "The delegate for src/api/ also edits src/api2/client.py.",
    "take the path out of the commit",
    or_ask="If the task needs it, the parent has to amend the contract; for that",
    exception="Widen the task's surface with `ledger.py amend`.",
)
WROTE_RECORDS = Rule(
    "delegate-wrote-records",
    "A delegate's commit touches a plan folder, DWP's config or the policy.",
    "Only the parent writes the record that a delegate is judged by.",
    "A delegate commits its own completed event.",
    "take the path out of the commit, and hand any result to the parent to collect",
)
PATH_OWNED = Rule(
    "path-owned-by-delegate",
    "Another commit touches the surface of an open writing delegation.",
    "A path has one writer at a time.",
    "The parent edits src/api/ while its delegate works there.",
    "leave the path out until the delegation is collected or cancelled",
    or_ask="If everyone has to change it",
    exception="List the path under shared_paths in the policy.",
)
UNRECORDED = Rule(
    "delegate-unrecorded",
    "A Delegation trailer or a dwp/<plan>/<id> branch has no such writing delegation on record. "
    "A warning where the record may be elsewhere, unless require_published is set.",
    "The commit cannot be held to any surface.",
    "A branch dwp/PLAN_001_refunds/d9, and no d9 in the journal.",
    "have the parent run `delegation-audit publish`, or push its tracked plan",
)
NESTED = Rule(
    "nested-delegation",
    "A delegate launches a delegate.",
    "DWP allows a depth of one, so that every delegate is on the parent's record.",
    "A plan in a delegate's worktree has a launch of its own.",
    "do the work in this delegate; move the plan out of this worktree, or undo its changes, before you commit",
)
READ_ONLY_DISTURBED = Rule(
    "read-only-disturbed",
    "A commit is made in the checkout that an open read-only delegate is reading.",
    "DWP records a read-only delegate as failed if HEAD or `git status` has changed, whoever changed it.",
    "The parent commits while a reviewer reads the tree.",
    "next time, collect a read-only delegate before you commit; `delegate collect --result` still keeps its result",
    WARNING,
)
NOT_COMPLETED = Rule(
    "delegate-not-completed",
    "A commit of a failed or cancelled delegation reaches the default branch, a protected ref or a checked range, "
    "and no gate of its task has passed since.",
    "The record says that this work was given up, and nothing has checked it.",
    "The branch of a delegate that timed out is merged.",
    "run the task's gates on the merged work and publish or commit the plan, or leave those commits out",
    WARNING,
)

Changes = Mapping[str, str]  # by path, the mode and the object that it is given


class Recorded(NamedTuple):
    """A delegation, with the replay of the plan that records it."""

    replay: Replay
    delegation: Delegation

    @property
    def name(self) -> str:
        return f"{self.replay.place.name}/{self.delegation.id}"

    def describe(self) -> str:
        return f"delegation {self.name} of {self.delegation.task}"

    def surface(self, made: bool) -> Surface:
        """The paths that the delegate may change.

        A commit that is already `made` may date from any approved revision since the launch.
        """
        replay, task = self.replay, self.delegation.task
        launched, known = replay.chain.by_id.get(self.delegation.contract_id), replay.task_of(self.delegation)
        revisions = [contract for contract in replay.approved() if task in contract.tasks]
        if replay.policy.approvers is None:
            live = [known[0]] if known else []
        else:
            signed = replay.signatures.newest(replay.place.root)
            revisions = [contract for contract in revisions if signed and contract.revision < signed.contract.revision]
            # With or without an approval event: leaving that out must not undo a narrower revision.
            if signed and task in signed.contract.tasks:
                revisions.append(signed.contract)
            live = revisions[-1:]
        since = []
        if made:
            first = launched.revision if launched else 0
            since = [contract for contract in revisions if contract.revision >= first]
        entries = (entry for contract in live + since for entry in contract.tasks[task].surface)
        return replay.surface(tuple(dict.fromkeys(entries)))


def writers(replays: Iterable[Replay]) -> list[Recorded]:
    """The open delegations of some plans that may write."""
    return [Recorded(replay, delegation) for replay in replays for delegation in replay.open() if delegation.writes]


def _is_record(path: str, policy: Policy) -> bool:
    in_plan = policy.globs.enclosing(path.rpartition("/")[0]) is not None
    return path == POLICY_FILE or ".dwp" in path.split("/") or in_plan


def _about_change(rule: Rule, owner: Recorded, path: str, change: str, message: str) -> Finding:
    whose = f"{owner.delegation.id} {path}"
    return finding(rule, owner.replay.place.name, at_file(path, f"{whose}\0{change}"), message, former=whose)


def delegate_faults(authors: list[Recorded], changes: Changes, made: bool) -> Iterator[Finding]:
    """A finding for each path that a delegate's commit may not change. There are several `authors` after a squash."""
    author, policy = authors[0], authors[0].replay.policy
    surfaces = [*(recorded.surface(made) for recorded in authors), surface_of(policy.shared_paths)]
    for path, change in changes.items():
        if _is_record(path, policy):
            rule, what = WROTE_RECORDS, "which only the parent may write"
        elif any(surface.covers(path) for surface in surfaces):
            continue
        else:
            rule, what = OUT_OF_SCOPE, f"outside its surface ({clip(', '.join(surfaces[0].entries) or 'empty')})"
        yield _about_change(rule, author, path, change, f"{author.describe()} changes {path}, {what}")


def owned_path_faults(owner: Recorded, changes: Changes) -> Iterator[Finding]:
    """A finding for each path of someone else's commit that an open delegation owns."""
    surface, policy = owner.replay.owned_surface(owner.delegation), owner.replay.policy
    shared = surface_of(policy.shared_paths)
    for path, change in changes.items():
        if surface and surface.covers(path) and not shared.covers(path) and not _is_record(path, policy):
            yield _about_change(PATH_OWNED, owner, path, change, f"{path} belongs to the open {owner.describe()}")


def unrecorded(name: str, where: str, reason: str, certain: bool) -> Finding:
    """The finding for a trailer or a branch that names a delegation which is not on record."""
    plan, severity = clip(name.partition("/")[0]), ERROR if certain else WARNING
    message = f"{where} names the delegation {clip(name)}, but {reason}"
    return finding(UNRECORDED, plan, at_file(None, name), message, severity=severity)


def nested(parent: Recorded, child: Recorded) -> Finding:
    """The finding for a delegation that was launched in another's worktree."""
    message = f"this is the worktree of {parent.describe()}, which has itself launched {child.name}"
    return finding(NESTED, child.replay.place.name, child.replay.at(child.delegation.ordinal), message)


def not_completed(recorded: Recorded) -> Finding | None:
    """The finding for work of a failed or cancelled delegation, unless a gate of its task has passed since."""
    replay, delegation = recorded
    name, task, end = delegation.id, delegation.task, delegation.end
    if end is None or end.state == "completed":
        return None
    if any(seqs[-1] > end.seq for key, seqs in replay.state.tasks.passes.items() if key.partition(" ")[0] == task):
        return None
    message = (
        f"this is the work of {recorded.describe()}, which is recorded as {end.state}, and no gate has passed since"
    )
    return finding(NOT_COMPLETED, replay.place.name, at_file(None, name), message)


def read_only_disturbed(reader: Recorded) -> Finding:
    """The finding for a commit in the checkout that a read-only delegate is reading."""
    message = f"the read-only {reader.describe()} is open, and this commit moves HEAD, so it will be recorded as failed"
    return finding(READ_ONLY_DISTURBED, reader.replay.place.name, reader.replay.at(reader.delegation.ordinal), message)
