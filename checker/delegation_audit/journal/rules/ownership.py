"""Ownership, among delegations: one writer to a worktree, and one to a path."""

import shlex
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from delegation_audit.journal.model.finding import ERROR, WARNING, At, Finding, Rule, encode, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import is_inside, join
from delegation_audit.journal.records.surface import PatternIndex, Surface, surface_of, why_unusable

_CLOSED = "nothing to do now that it is closed; look at what it changed"

_CANCEL = "`delegation-audit delegate cancel`"
WORKTREE_SHARED = Rule(
    "worktree-shared",
    "Two writing delegations are open at once in one worktree. A warning once either is closed.",
    "Neither delegate's changes can be told from the other's.",
    "d1 and d2 are both launched into ../shop-d1.",
    "cancel one with `delegation-audit delegate cancel`, and launch it again in a worktree of its own",
    relaxable=True,
    sealable=True,
)
SURFACE_OVERLAP = Rule(
    "surface-overlap",
    "Two writing delegations are open at once for tasks whose surfaces overlap. "
    "A warning once either is closed, or where two globs only might overlap.",
    "parallel_safe promises one writer to a path.",
    "One task's surface is src/, and the other's is src/api/.",
    "cancel one with `delegation-audit delegate cancel`",
    or_ask="If both tasks need those files",
    exception="List the common files under shared_paths in the policy.",
    relaxable=True,
    sealable=True,
)
NOT_DEDICATED = Rule(
    "worktree-not-dedicated",
    "A writing delegate's worktree is the parent's checkout, or exists and is no linked worktree of this repository. "
    "A warning once it is closed.",
    "The delegate could change the parent's files and records.",
    'A launch with "worktree": ".".',
    "cancel it with `delegation-audit delegate cancel`, and launch again in a folder made by `git worktree add`",
    relaxable=True,
    sealable=True,
)
UNDECLARED = Rule(
    "worktree-undeclared",
    "A delegate that may write has no worktree on record.",
    "Its commits can then be known only by their branch or trailer.",
    'A launch with no "worktree" key.',
    "next time, launch with --worktree PATH or --read-only",
    WARNING,
    relaxable=True,
    sealable=True,
)
FAN_OUT = Rule(
    "fan-out",
    "More delegations are open at once than their addon allows.",
    "The addon may queue or drop the rest.",
    "A fifth herdr delegate.",
    "collect one before you launch the next",
    WARNING,
    exception="Raise max_open for the addon in the policy.",
    relaxable=True,
    sealable=True,
)
SURFACE_UNUSABLE = Rule(
    "surface-unusable",
    "A writing delegate's task has a surface entry that cannot match what it means.",
    "Such an entry gives the delegate no path, and keeps nobody else out of one.",
    "An entry `src\\api`, or `!src/api/old.py`.",
    "",
    WARNING,
    exception="Spell the entry as a path or a glob from the plan's root, with `ledger.py amend`.",
    relaxable=True,
    sealable=True,
)


class Holder(NamedTuple):
    """An open writing delegation, and where it works: a machine and a path, if known."""

    replay: Replay
    delegation: Delegation
    worktree: tuple[str, str] | None


class Clash(NamedTuple):
    """A finding about where delegations write, with the holders that it is about."""

    finding: Finding
    holders: tuple[Holder, ...]


def holder_of(replay: Replay, delegation: Delegation) -> Holder:
    path = delegation.worktree
    return Holder(replay, delegation, (delegation.machine, _from_top(replay.place.root, path)) if path else None)


def _from_top(root: str, path: str) -> str:
    return join(path) if path[0] == "/" else join(root, path)


def acquire(replay: Replay, delegation: Delegation, at: At, fault: str | None) -> None:
    """Notes what a launch holds, and what it clashes with.

    A clash stays on record as a warning; `clashes` says what is still an error.
    """
    held, name, via = replay.state.holdings, delegation.id, delegation.via
    held.open[name], held.by_via[via] = at.ordinal, held.by_via.get(via, 0) + 1
    addon = replay.policy.addons.get(via)
    if addon and 0 < addon.max_open < held.by_via[via]:
        message = f"{held.by_via[via]} delegations are open through {via}, which allows {addon.max_open}"
        replay.report(FAN_OUT, at, message, cause=fault)
    if not delegation.writes:
        return
    new = holder_of(replay, delegation)
    if new.worktree is None:
        replay.report(UNDECLARED, at, f"delegation {name} may write, and names no worktree", cause=fault)
    if held.by_task or _in_parent(new):
        for clash, _ in _against(new, _rivals(new)):
            past = clash._replace(severity=WARNING, hint=_CLOSED, cause=clash.cause or fault)
            replay.state.past_clashes[clash.fingerprint] = past
    held.by_task.setdefault(delegation.task, []).append(name)
    held.worktree_of[name] = worktrees = "\0".join(new.worktree or ())
    held.at_worktree.setdefault(worktrees, []).append(name)


def _rivals(new: Holder) -> list[Holder]:
    """The first holder of each task that may overlap, and of the same worktree."""
    replay, held, known = new.replay, new.replay.state.holdings, new.replay.task_of(new.delegation)
    groups = []
    if known:
        groups = [held.by_task.get(task) for task in replay.tasks_near(known[1])]
    groups.append(held.at_worktree.get("\0".join(new.worktree or ())))
    names = sorted({group[0] for group in groups if group}, key=held.open.__getitem__)
    return [holder_of(replay, replay.state.delegations[name]) for name in names]


def release(replay: Replay, delegation: Delegation) -> None:
    """Notes that a delegation has ended, and holds nothing any more."""
    held, name = replay.state.holdings, delegation.id
    held.by_via[delegation.via] -= 1
    if delegation.writes:
        for groups, key in ((held.by_task, delegation.task), (held.at_worktree, held.worktree_of.pop(name))):
            del groups[key][bisect_left(groups[key], held.open[name], key=held.open.__getitem__)]  # in launch order
            if not groups[key]:
                del groups[key]
    del held.open[name]


def check_open(replay: Replay) -> list[Finding]:
    """The clashes among the delegations that are open now, and as warnings, those that are over."""
    holders = [holder_of(replay, delegation) for delegation in replay.open() if delegation.writes]
    now = {clash.finding.fingerprint: clash.finding for clash in clashes(holders)}
    for fingerprint, past in replay.state.past_clashes.items():
        now[fingerprint] = now[fingerprint]._replace(cause=past.cause) if fingerprint in now else past
    return [*now.values(), *_unusable_entries(holders)]


def _unusable_entries(holders: list[Holder]) -> Iterator[Finding]:
    by_task = {holder.delegation.task: holder for holder in holders}
    for replay, delegation, _ in by_task.values():
        known = replay.task_of(delegation)
        if known is None:
            continue
        for entry in known[1].surface:
            if reason := why_unusable(entry, replay.place.root):
                at = replay.at(delegation.ordinal)._replace(content=encode(f"{delegation.task} {entry}"))
                message = f"the surface of {delegation.task} has the entry {clip(entry)}, which {reason}"
                yield finding(SURFACE_UNUSABLE, replay.place.name, at, message)


def clashes(open_now: list[Holder]) -> Iterator[Clash]:
    """The clashes of each holder with those before it, in one plan or in several."""
    firsts: dict[tuple[Replay, str], int] = {}
    by_worktree: dict[tuple[str, str] | None, Holder] = {}
    for at, holder in enumerate(open_now):
        firsts.setdefault((holder.replay, holder.delegation.task), at)
    index = PatternIndex((pattern, at) for at in firsts.values() for pattern in _surface(open_now[at]).patterns)

    @cache
    def near_task(first: int) -> list[int]:
        return sorted({other for pattern in _surface(open_now[first]).patterns for other in index.near(pattern)})

    for at, new in enumerate(open_now):
        near = near_task(firsts[new.replay, new.delegation.task])
        sharing = [by_worktree[new.worktree]] if new.worktree in by_worktree else []
        yield from _against(new, [*sharing, *(open_now[other] for other in near[: bisect_left(near, at)])])
        by_worktree.setdefault(new.worktree, new)


def _surface(holder: Holder) -> Surface:
    known = holder.replay.task_of(holder.delegation)
    return holder.replay.surface(known[1].surface if known else ())


def _in_parent(holder: Holder) -> bool:
    """Whether a holder works in the parent's own checkout, or in a folder above it."""
    if holder.worktree is None or holder.worktree[0]:
        return False
    return is_inside(holder.replay.place.root, holder.worktree[1])


def _clash(rule: Rule, holders: tuple[Holder, ...], message: str, severity: str = ERROR) -> Clash:
    """A clash for which the first holder's launch is at fault. A lost event may have been the last holder's end."""
    new, old = holders[0], holders[-1]
    at, cause = new.replay.at(new.delegation.ordinal), old.replay.state.losses.after(old.delegation.ordinal)
    remedy = rule.remedy.replace(_CANCEL, cancel_command(new.replay.place.label, new.delegation))
    fault = finding(rule, new.replay.place.name, at, message, remedy=remedy, severity=severity, cause=cause)
    return Clash(fault, holders)


def cancel_command(plan: str, delegation: Delegation) -> str:
    words = "--plan", plan, "--task", delegation.task, "--id", delegation.id
    return f"`delegation-audit delegate cancel {shlex.join(words)}`"


def not_dedicated(holder: Holder, what: str) -> Clash:
    delegation = holder.delegation
    message = f"delegation {delegation.id} of {delegation.task} writes in {clip(delegation.worktree)}, which {what}"
    return _clash(NOT_DEDICATED, (holder,), message)


def _against(new: Holder, rivals: list[Holder]) -> Iterator[Clash]:
    """A holder's clashes: with the parent's checkout, and with its rivals over a worktree or a surface."""

    def clash(rule: Rule, old: Holder, what: str, severity: str = ERROR) -> Clash:
        other = f" in {old.replay.place.name}" if old.replay is not new.replay else ""
        later, earlier = new.delegation, old.delegation
        both = f"delegation {later.id} of {later.task} and {earlier.id} of {earlier.task}{other}"
        message = f"{both}, open at once, {what}"
        return _clash(rule, (new, old), message, severity)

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
    if (new.replay, new.delegation.task) == (old.replay, old.delegation.task):
        return None
    mine, theirs = (holder.replay.owned_surface(holder.delegation) for holder in (new, old))
    return _cached_overlap(mine, theirs, surface_of(new.replay.policy.shared_paths)) if mine and theirs else None


_cached_overlap = lru_cache(maxsize=65536)(Surface.overlap)
