"""Makes a stat cache from everything on disk that an audit rested on."""

import os
from collections.abc import Iterator
from itertools import takewhile

from delegation_audit.guard import guarded_paths
from delegation_audit.guard.context import CheckoutContext, folder_of
from delegation_audit.guard.stat_cache import Scope, Stamps, StatCache, plans_dirs_around, take_stamps
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.rules.commits import writers
from delegation_audit.store.plans.find import disk_of
from delegation_audit.store.policy import keys


def scope_of(context: CheckoutContext, folders: list[str]) -> Scope:
    """The folders and files to watch for a checkout: its plans, other worktrees' plans, the policy and git's state."""
    repo, worktrees, checkout = context
    own = {os.path.dirname(folder_of(place)) for place in checkout.places}
    own |= {*plans_dirs_around(repo.top, folders), *_expected_plans_dirs(context, repo.top)}
    others = {os.path.dirname(folder_of(place)) for place in worktrees.places_elsewhere}
    others |= {plans_dir for worktree in worktrees.others for plans_dir in _expected_plans_dirs(context, worktree.path)}
    gits = [f"{repo.git_dir}/HEAD", f"{repo.git_dir}/logs/HEAD", f"{repo.common_dir}/worktrees"]
    return Scope(
        sorted(own), sorted(others - own), [f"{repo.top}/{POLICY_FILE}", *gits, *guarded_paths.git_configs(repo)]
    )


def _expected_plans_dirs(context: CheckoutContext, top: str) -> Iterator[str]:
    """The folders of plans that the policy's patterns name outright, whether or not a plan is there yet."""
    for pattern in context.policy.plans:
        parts = [part for part in pattern.split("/") if part not in ("", "**")][:-1]
        if parts and parts == list(takewhile(lambda part: not is_glob(part), parts)):
            yield os.path.realpath(os.path.join(top, *parts))


def build(context: CheckoutContext, scope: Scope, stamps: Stamps, replays: list[Replay], began: int) -> StatCache:
    """The cache for a finished audit. It adds the stamps of the cited files, which only the replays could name."""
    worktrees = context.worktrees
    cited = sorted({path for replay in replays for path in _cited(replay)})
    stamps = stamps | take_stamps(Scope([], [], [path for path in cited if path not in stamps]), began)
    owned = (
        [context.repo.top] if worktrees.delegates_here else sorted(set(_owned(context, replays + worktrees.elsewhere)))
    )
    guarded = [*guarded_paths.of_repository(context.repo, context.repo.top), *_custom_plan_roots(context)]
    return StatCache(
        scope._replace(files=scope.files + cited),
        stamps,
        guarded,
        owned,
        _granted(context),
        is_delegate=bool(worktrees.delegates_here),
        lists_people=keys.has_people(context.policy),
        told=None,
    )


def _owned(context: CheckoutContext, replays: list[Replay]) -> Iterator[str]:
    """The paths that open delegations own under any revision, so that it does not matter which is in force."""
    for replay, delegation in writers(replays):
        tasks = (contract.tasks.get(delegation.task) for contract in replay.chain.by_id.values())
        for task in filter(None, tasks):
            yield from (_fixed_part(context, pattern) for pattern in replay.surface(task.surface).patterns)


def _granted(context: CheckoutContext) -> list[str]:
    """The paths that are surely this delegate's.

    There are none where signatures decide the surface, since those of other worktrees are not in the scope.
    """
    delegates = context.worktrees.delegates_here if context.policy.approvers is None else []
    if not delegates:
        return []
    patterns = [pattern.removesuffix("/**") for pattern in delegates[0].surface(made=False).patterns]
    return [_fixed_part(context, pattern) for pattern in patterns if not is_glob(pattern)]


def _custom_plan_roots(context: CheckoutContext) -> Iterator[str]:
    """The folders below which a pattern that the policy adds may find a new plan."""
    for pattern in set(context.policy.plans) - set(Policy().plans):
        yield os.path.realpath(_fixed_part(context, pattern))


def _fixed_part(context: CheckoutContext, pattern: str) -> str:
    """The absolute path that a pattern names before its first wildcard."""
    named = takewhile(lambda part: not is_glob(part), pattern.split("/"))
    return os.path.normpath(os.path.join(context.repo.top, *named))


def _cited(replay: Replay) -> Iterator[str]:
    """The cited files that may lie outside the plan's folder, or be passed over as Markdown."""
    place, state = replay.place, replay.state
    ends = (state.delegations[name].end for name in state.results.outside_folder)
    paths = [*(end.result_path for end in ends if end), *(cited.path for cited in state.citations.values())]
    for path in paths:
        if not path or path.startswith(f"{layout.GATES}/"):
            continue
        for candidate in filter(str.isprintable, place.candidates(path)):
            yield os.path.realpath(os.path.join(disk_of(place).location, candidate))
