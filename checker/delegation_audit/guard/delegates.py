"""Keeps a delegate in its own worktree. A delegate that was handed its parent's paths would otherwise work there."""

import os
from collections.abc import Iterator

from delegation_audit.guard import wording
from delegation_audit.guard.call import CheckoutChange, Denial, Effect, Write, is_within
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.context import CheckoutContext, not_ignored
from delegation_audit.journal.records import layout
from delegation_audit.journal.rules.commits import writers
from delegation_audit.store.worktree_index import open_worktree


def denials(context: CheckoutContext, effects: list[Effect]) -> Iterator[Denial]:
    """Denies the effects in other checkouts, if the session works in this one as a delegate."""
    worktrees = context.worktrees
    if not worktrees.delegates_here:
        return
    tops = {folder: top_of(folder) for folder in {effect.folder for effect in effects}}
    instead = (
        f"This session works in a delegate's worktree, {wording.quoted(context.repo.top)}: do it there. "
        "Only a result goes to the plan, in the delegation's own folder."
    )
    for top, whose in _other_checkouts(context).items():
        if any(isinstance(effect, Write) and effect.tree and is_within(top, effect.path) for effect in effects):
            yield Denial(f"it would remove {whose}, {wording.quoted(top)}", "Leave that where it is, or ask a person.")
        there = [effect for effect in effects if tops[effect.folder] == top]
        for effect in there:
            if isinstance(effect, CheckoutChange):
                yield Denial(f"`{effect.command}` would change {whose}, {wording.quoted(top)}", instead)
        written = [os.path.relpath(effect.path, top) for effect in there if isinstance(effect, Write)]
        for path in _forbidden_paths(context, top, written):
            yield Denial(f"it would write in {whose}, at {wording.quoted(f'{top}/{path}')}", instead)


def _other_checkouts(context: CheckoutContext) -> dict[str, str]:
    """The top of each checkout that this delegate must leave alone, with what to call it."""
    worktrees = context.worktrees
    siblings = filter(None, map(worktrees.worktree_of, writers(worktrees.elsewhere)))
    parents = filter(None, map(worktrees.home_of, worktrees.delegates_here))
    checkouts = {worktree.path: "another delegate's worktree" for worktree in siblings}
    checkouts |= {worktree.path: "the parent's checkout" for worktree in parents}
    checkouts.pop(context.repo.top, None)
    return checkouts


def _forbidden_paths(context: CheckoutContext, top: str, paths: list[str]) -> Iterator[str]:
    """The paths, among those given in another checkout, that this delegate may not write.

    What git ignores outside plans stays open, since worktrees often share such folders through links.
    """
    others = []
    for path in paths:
        plan = context.policy.globs.enclosing(path.rpartition("/")[0])
        if _is_result(context, f"{top}/{path}", f"{top}/{plan}" if plan else None):
            continue
        if plan:
            yield path
        else:
            others.append(path)
    if others and (repo := open_worktree(top)):
        yield from not_ignored(repo, others)


def _is_result(context: CheckoutContext, path: str, plan: str | None) -> bool:
    """Whether this delegate's result may go at `path`.

    An event may cite a result from the plan's folder or its root.
    """
    for recorded in context.worktrees.delegates_here:
        place, own = recorded.replay.place, recorded.delegation.folder
        if is_within(path, f"{context.worktrees.root_of(place)}/{own}"):
            return True
        if plan and os.path.basename(plan) == place.name and is_within(path, f"{plan}/{layout.RESULTS}"):
            is_anothers = is_within(path, f"{plan}/{layout.DELEGATIONS}") and not is_within(path, f"{plan}/{own}")
            if not is_anothers and path != f"{plan}/{layout.RESULTS}":
                return True
    return False
