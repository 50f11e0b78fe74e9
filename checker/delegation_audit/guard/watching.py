"""Making a watch: everything on disk that a look's verdict rested on."""

import os
from collections.abc import Iterator
from itertools import takewhile

from delegation_audit.guard import protected
from delegation_audit.guard.scene import Scene, folder_of
from delegation_audit.guard.watch import Scope, Stamps, Watch, shelves_around, take_stamps
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.rules.commits import writers
from delegation_audit.store.plans.find import disk_of
from delegation_audit.store.policy import keys


def scope_of(scene: Scene, folders: list[str]) -> Scope:
    repo, worktrees, checkout = scene
    own = {os.path.dirname(folder_of(place)) for place in checkout.places}
    own |= {*shelves_around(repo.top, folders), *_expected_shelves(scene, repo.top)}
    far = {os.path.dirname(folder_of(place)) for place in worktrees.places_elsewhere}
    far |= {shelf for worktree in worktrees.others for shelf in _expected_shelves(scene, worktree.path)}
    gits = [f"{repo.git_dir}/HEAD", f"{repo.git_dir}/logs/HEAD", f"{repo.common_dir}/worktrees"]
    return Scope(sorted(own), sorted(far - own), [f"{repo.top}/{POLICY_FILE}", *gits, *protected.git_configs(repo)])


def _expected_shelves(scene: Scene, top: str) -> Iterator[str]:
    """Where the policy's patterns lead by name, whether or not a plan is there yet."""
    for pattern in scene.policy.plans:
        parts = [part for part in pattern.split("/") if part not in ("", "**")][:-1]
        if parts and parts == list(takewhile(lambda part: not is_glob(part), parts)):
            yield os.path.realpath(os.path.join(top, *parts))


def completed(scene: Scene, scope: Scope, stamps: Stamps, replays: list[Replay], began: int) -> Watch:
    """With the files that only the replays could name."""
    worktrees = scene.worktrees
    cited = sorted({path for replay in replays for path in _cited(replay)})
    stamps = stamps | take_stamps(Scope([], [], [path for path in cited if path not in stamps]), began)
    owned = [scene.repo.top] if worktrees.delegates_here else sorted(set(_owned(scene, replays + worktrees.elsewhere)))
    guarded = [*protected.of_repository(scene.repo, scene.repo.top), *_other_homes(scene)]
    return Watch(
        scope._replace(files=scope.files + cited),
        stamps,
        guarded,
        owned,
        _granted(scene),
        is_delegate=bool(worktrees.delegates_here),
        lists_people=bool(keys.of_people(scene.policy)),
        told=None,
    )


def _owned(scene: Scene, replays: list[Replay]) -> Iterator[str]:
    """By every revision, so that it does not matter which is in force."""
    for replay, delegation in writers(replays):
        tasks = (contract.tasks.get(delegation.task) for contract in replay.chain.by_id.values())
        for task in filter(None, tasks):
            yield from (_fixed_part(scene, pattern) for pattern in replay.surface(task.surface).patterns)


def _granted(scene: Scene) -> list[str]:
    """Nothing where signatures decide the surface, since those of other worktrees are not watched."""
    delegates = scene.worktrees.delegates_here if scene.policy.approvers is None else []
    if not delegates:
        return []
    patterns = [pattern.removesuffix("/**") for pattern in delegates[0].surface(made=False).patterns]
    return [_fixed_part(scene, pattern) for pattern in patterns if not is_glob(pattern)]


def _other_homes(scene: Scene) -> Iterator[str]:
    """Folders anywhere in which a pattern of the policy's own may find a new shelf."""
    for pattern in set(scene.policy.plans) - set(Policy().plans):
        yield os.path.realpath(_fixed_part(scene, pattern))


def _fixed_part(scene: Scene, pattern: str) -> str:
    named = takewhile(lambda part: not is_glob(part), pattern.split("/"))
    return os.path.normpath(os.path.join(scene.repo.top, *named))


def _cited(replay: Replay) -> Iterator[str]:
    """Those that may lie outside the plan's folder, or be taken for its prose."""
    place, state = replay.place, replay.state
    ends = (state.delegations[name].end for name in state.results.roaming)
    paths = [*(end.result_path for end in ends if end), *(cited.path for cited in state.citations.values())]
    for path in (path for path in paths if path and not path.startswith(f"{layout.GATES}/")):
        for candidate in filter(str.isprintable, place.candidates(path)):
            yield os.path.realpath(os.path.join(disk_of(place).location, candidate))
