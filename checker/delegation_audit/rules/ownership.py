"""Ownership, among delegations: one writer to a worktree, and one to a path."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from delegation_audit.records.documents import clip
from delegation_audit.records.files import is_inside, join
from delegation_audit.records.surface import Surface
from delegation_audit.rules.finding import ERROR, WARNING, Finding, Rule, finding
from delegation_audit.rules.state import Delegation, State

_CLOSED = "nothing to do now that it is closed; look at what it changed"

WORKTREE_SHARED = Rule(
    "worktree-shared",
    "Two writing delegations are open at once in one worktree. A warning once either is closed.",
    "Neither delegate's changes can be told from the other's.",
    "d1 and d2 are both launched into ../shop-d1.",
    "cancel one with `delegation-audit delegate cancel`, and launch it again in a worktree of its own",
)
SURFACE_OVERLAP = Rule(
    "surface-overlap",
    "Two writing delegations are open at once for tasks whose surfaces overlap. "
    "A warning once either is closed, or where two globs only might overlap.",
    "parallel_safe promises one writer to a path.",
    "One task's surface is src/, and the other's is src/api/.",
    "cancel one with `delegation-audit delegate cancel`, or list the common files under shared_paths in the policy",
)
NOT_DEDICATED = Rule(
    "worktree-not-dedicated",
    "A writing delegate's worktree is the parent's checkout, or exists and is no linked worktree of this repository. "
    "A warning once it is closed.",
    "The delegate could change the parent's files and records.",
    'A launch with "worktree": ".".',
    "cancel it with `delegation-audit delegate cancel`, and launch again in a folder made by `git worktree add`",
)
UNDECLARED = Rule(
    "worktree-undeclared",
    "A delegate that may write has no worktree on record.",
    "Its commits can then be known only by their branch or trailer.",
    'A launch with no "worktree" key.',
    "next time, launch with --worktree PATH or --read-only",
    WARNING,
)
FAN_OUT = Rule(
    "fan-out",
    "More delegations are open at once than their addon allows.",
    "The addon may queue or drop the rest.",
    "A fifth herdr delegate.",
    "collect one before you launch the next, or raise max_open for the addon in the policy",
    WARNING,
)


class Holder(NamedTuple):
    """An open writing delegation, and where it works: a machine and a path, if known."""

    state: State
    delegation: Delegation
    worktree: tuple[str, str] | None


class Clash(NamedTuple):
    finding: Finding
    holders: tuple[Holder, ...]


def holder_of(state: State, delegation: Delegation) -> Holder:
    return Holder(state, delegation, delegation.site)


def holders(state: State) -> list[Holder]:
    return [holder_of(state, delegation) for delegation in state.open.values() if delegation.writes]


def acquire(state: State, delegation: Delegation, fault: str | None) -> None:
    """Notes what a launch clashes with. That stays on record as a warning; `clashes` says what is still an error."""
    state.open_by_via[delegation.via] += 1
    addon, count = state.context.policy.addons.get(delegation.via), state.open_by_via[delegation.via]
    if addon and 0 < addon.max_open < count:
        message = f"{count} delegations are open through {delegation.via}, which allows {addon.max_open}"
        state.report(FAN_OUT, delegation.launch, message, cause=fault)
    if not delegation.writes:
        return
    by_task, by_site, path = state.writers_by_task, state.writers_by_worktree, delegation.worktree
    if path is None:
        message = f"delegation {delegation.id} may write, and names no worktree"
        state.report(UNDECLARED, delegation.launch, message, cause=fault)
    else:
        delegation.site = delegation.machine, join(state.place.root, path) if path[0] != "/" else join(path)
    site = delegation.site
    if by_task or (site and is_inside(state.place.root, site[1])):
        groups = [*by_task.values(), *([by_site[site]] if site in by_site else ())]
        rivals = [holder_of(state, next(iter(group.values()))) for group in groups]
        for found, _ in _against(holder_of(state, delegation), rivals):
            past = found._replace(severity=WARNING, hint=_CLOSED, cause=found.cause or fault)
            state.past_clashes[found.fingerprint] = past
    by_task.setdefault(delegation.task, {})[delegation.id] = delegation
    by_site.setdefault(site, {})[delegation.id] = delegation


def release(state: State, delegation: Delegation) -> None:
    state.open_by_via[delegation.via] -= 1
    if delegation.writes:
        by_task, by_site = state.writers_by_task, state.writers_by_worktree
        del by_task[delegation.task][delegation.id], by_site[delegation.site][delegation.id]
        if not by_task[delegation.task]:
            del by_task[delegation.task]
        if not by_site[delegation.site]:
            del by_site[delegation.site]


def standing(state: State) -> list[Finding]:
    now = {clash.finding.fingerprint: clash.finding for clash in clashes(holders(state))}
    for fingerprint, past in state.past_clashes.items():
        now[fingerprint] = now[fingerprint]._replace(cause=past.cause) if fingerprint in now else past
    return list(now.values())


def clashes(open_now: Iterable[Holder]) -> Iterator[Clash]:
    """Each holder against those before it, in one plan or in several."""
    by_task: dict[tuple[State, str], Holder] = {}
    by_worktree: dict[tuple[str, str] | None, Holder] = {}
    for new in open_now:
        sharing = [by_worktree[new.worktree]] if new.worktree in by_worktree else []
        yield from _against(new, [*sharing, *by_task.values()])
        by_task.setdefault((new.state, new.delegation.task), new)
        by_worktree.setdefault(new.worktree, new)


def _in_parent(holder: Holder) -> bool:
    if holder.worktree is None or holder.worktree[0]:
        return False
    return is_inside(holder.state.place.root, holder.worktree[1])


def not_dedicated(holder: Holder, what: str) -> Clash:
    delegation = holder.delegation
    message = f"delegation {delegation.id} of {delegation.task} writes in {clip(delegation.worktree)}, which {what}"
    cause = holder.state.loss_after(delegation.launch.ordinal)
    return Clash(finding(NOT_DEDICATED, holder.state.place.name, delegation.launch, message, cause=cause), (holder,))


def _against(new: Holder, rivals: list[Holder]) -> Iterator[Clash]:
    def clash(rule: Rule, old: Holder, what: str, severity: str = ERROR) -> Clash:
        other = f" in {old.state.place.name}" if old.state is not new.state else ""
        one, two = new.delegation, old.delegation
        message = f"delegation {one.id} of {one.task} and {two.id} of {two.task}{other}, open at once, {what}"
        cause = old.state.loss_after(two.launch.ordinal)
        return Clash(
            finding(rule, new.state.place.name, one.launch, message, severity=severity, cause=cause), (new, old)
        )

    if _in_parent(new):
        yield not_dedicated(new, "is the parent's own checkout")
    if sharing := next((old for old in rivals if new.worktree and old.worktree == new.worktree), None):
        yield clash(WORKTREE_SHARED, sharing, f"share the worktree {clip(new.delegation.worktree)}")
    possible = None
    for old in rivals:
        if overlap := _overlap(new, old):
            certain, mine, theirs = overlap
            what = f"own {clip(mine or '.')} and {clip(theirs or '.')}, which {'' if certain else 'might '}overlap"
            if certain:
                yield clash(SURFACE_OVERLAP, old, what)
                return
            possible = possible or clash(SURFACE_OVERLAP, old, what, WARNING)
    if possible:
        yield possible


def _overlap(new: Holder, old: Holder) -> tuple[bool, str, str] | None:
    if (new.state, new.delegation.task) == (old.state, old.delegation.task):
        return None
    mine, theirs = new.state.task_of(new.delegation), old.state.task_of(old.delegation)
    if not mine or not theirs:
        return None
    shared = new.state.context.policy.shared_paths
    overlap = _meeting(mine[1].surface, new.state.place.root, theirs[1].surface, old.state.place.root, shared)
    if not overlap or new.state.complete(*mine, new.state.seq) or old.state.complete(*theirs, old.state.seq):
        return None
    return overlap


@lru_cache(maxsize=65536)
def _meeting(
    one: tuple[str, ...], root: str, other: tuple[str, ...], other_root: str, shared: tuple[str, ...]
) -> tuple[bool, str, str] | None:
    return Surface(one, root).overlap(Surface(other, other_root), Surface(shared))
