"""Ownership, of commits: a delegate keeps to its surface, and nobody else enters it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from delegation_audit.records.documents import clip
from delegation_audit.records.globs import Globs
from delegation_audit.records.policy import POLICY_FILE, Policy
from delegation_audit.records.surface import Surface
from delegation_audit.rules.finding import ERROR, WARNING, Finding, Rule, at_file, finding
from delegation_audit.rules.state import Delegation, State

OUT_OF_SCOPE = Rule(
    "delegate-out-of-scope",
    "A delegate's commit adds, changes or removes a path outside its task's surface.",
    "The surface is what makes it safe to work in parallel.",
    "The delegate for src/api/ also edits src/api2/client.py.",
    "take the path out of the commit, or have the parent widen the task's surface with `ledger.py amend`",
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
    "leave the path out until the delegation is collected or cancelled, or list it under shared_paths in the policy",
)
UNRECORDED = Rule(
    "delegate-unrecorded",
    "A Delegation trailer or a dwp/<plan>/<id> branch has no such writing delegation on record. "
    "A warning where the record may be elsewhere, unless require_published is set.",
    "The commit cannot be held to any surface.",
    "A branch dwp/PLAN_001_refunds/d9, and no d9 in the journal.",
    "have the parent run `delegation-audit publish`, or push its tracked plan; or mend the trailer or the branch name",
)
NESTED = Rule(
    "nested-delegation",
    "A delegate launches a delegate.",
    "DWP allows a depth of one, so that every delegate is on the parent's record.",
    "A plan in a delegate's worktree has a launch of its own.",
    "do the work in this delegate; move the plan out of this worktree, or undo its changes, before you commit",
)


class Recorded(NamedTuple):
    state: State
    delegation: Delegation

    @property
    def name(self) -> str:
        return f"{self.state.place.name}/{self.delegation.id}"

    def describe(self) -> str:
        return f"delegation {self.name} of {self.delegation.task}"

    def live_entries(self) -> tuple[str, ...]:
        known = self.state.task_of(self.delegation)
        return known[1].surface if known else ()

    def entries_since_launch(self) -> tuple[str, ...]:
        """A commit that is already made may date from any approved revision since the launch."""
        since, task = self.delegation.contract.revision if self.delegation.contract else 0, self.delegation.task
        contracts = [c for c in self.state.chain.final if c.revision >= since and c.id in self.state.approved]
        entries = [entry for c in contracts if task in c.tasks for entry in c.tasks[task].surface]
        return tuple(dict.fromkeys([*self.live_entries(), *entries]))


def _is_record(path: str, plans: Globs) -> bool:
    return path == POLICY_FILE or ".dwp" in path.split("/") or plans.enclosing(path.rpartition("/")[0]) is not None


def delegate_faults(authors: list[Recorded], paths: Iterable[str], policy: Policy, made: bool) -> Iterator[Finding]:
    """`authors` has several delegations where a squash has joined their commits."""
    surfaces = [Surface(a.entries_since_launch() if made else a.live_entries(), a.state.place.root) for a in authors]
    shared, plans, author = Surface(policy.shared_paths), Globs(policy.plans), authors[0]
    for path in paths:
        if _is_record(path, plans):
            rule, what = WROTE_RECORDS, "which only the parent may write"
        elif shared.covers(path) or any(surface.covers(path) for surface in surfaces):
            continue
        else:
            rule, what = OUT_OF_SCOPE, f"outside its surface ({clip(', '.join(surfaces[0].entries) or 'empty')})"
        at = at_file(path, f"{author.delegation.id} {path}")
        yield finding(rule, author.state.place.name, at, f"{author.describe()} changes {path}, {what}")


def trespasses(owner: Recorded, paths: Iterable[str], policy: Policy) -> Iterator[Finding]:
    surface = owner.state.owned_surface(owner.delegation)
    if surface is None:
        return
    shared, plans = Surface(policy.shared_paths), Globs(policy.plans)
    for path in paths:
        if surface.covers(path) and not shared.covers(path) and not _is_record(path, plans):
            at = at_file(path, f"{owner.delegation.id} {path}")
            yield finding(PATH_OWNED, owner.state.place.name, at, f"{path} belongs to the open {owner.describe()}")


def unrecorded(name: str, where: str, reason: str, certain: bool) -> Finding:
    plan = clip(name.partition("/")[0])
    message = f"{where} names the delegation {clip(name)}, but {reason}"
    found = finding(UNRECORDED, plan, at_file("", name), message, severity=ERROR if certain else WARNING)
    return found._replace(path=None)


def nested(parent: Recorded, child: Recorded) -> Finding:
    message = f"this is the worktree of {parent.describe()}, which has itself launched {child.name}"
    return finding(NESTED, child.state.place.name, child.delegation.launch, message)
