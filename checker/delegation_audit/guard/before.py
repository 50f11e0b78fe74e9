"""Whether a call that has not yet run is denied."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from delegation_audit.guard import protected, wording
from delegation_audit.guard.call import Denial, Effect, Forbidden, Write, is_within
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.options import UNKNOWN
from delegation_audit.guard.protected import Kind
from delegation_audit.guard.scene import Scene, folder_of, scene_at
from delegation_audit.model.finding import ERROR
from delegation_audit.ownership import staged
from delegation_audit.plans.outcome import Outcome
from delegation_audit.records.files import Place
from delegation_audit.rules.commits import writers

_UNWRITTEN = "100644 unwritten"  # the mode and object of a change that is yet to be made
_KEEP_PLANS = "Name the folders to clean, or add `-e .dwp` to `git clean -x`."


def judge(top: str, effects: list[Effect], ownership: bool) -> wording.Said | None:
    with scene_at(top) as scene:
        denial = next(_denials(scene, effects, ownership), None) if scene.has_plans else None
        return wording.denied(denial, scene.policy.enforce) if denial else None


def _denials(scene: Scene, effects: list[Effect], ownership: bool) -> Iterator[Denial]:
    yield from (one.denial for one in effects if isinstance(one, Forbidden) and top_of(one.folder) == scene.repo.top)
    writes = [one for one in effects if isinstance(one, Write)]
    own = protected.of_repository(scene.repo) if writes else {}
    for write in writes:
        for path, kind in _records_near(scene, write) + ([] if write.only_ignored else list(own.items())):
            if protected.reaches(write, path):
                yield _denial(scene, write, path, kind)
    if ownership:
        yield from _owned(scene, writes)


def _records_near(scene: Scene, write: Write) -> list[tuple[str, Kind]]:
    """Only a plan that the write touches is replayed."""
    checkout, site = scene.checkout, scene.site
    places = checkout.untracked if write.only_ignored else checkout.places + site.places_elsewhere * site.is_linked
    near = [place for place in places if protected.reaches(write, folder_of(place)) and not _spares(write, place)]
    found = [row for place in near for row in protected.of_plan(site.auditor.replay(place)).items()]
    folder, name = os.path.split(write.path)
    in_plan = folder in map(folder_of, near) or scene.policy.globs.matches(_relative(scene, folder) or "")
    return found + [(write.path, protected.JOURNAL)] * (in_plan and protected.is_journal(name))


def _spares(write: Write, place: Place) -> bool:
    """Generously: by a pattern's first name, at any depth."""
    names = [pattern.strip("/").partition("/")[0].replace(UNKNOWN, "*") for pattern in write.spared]
    return any(fnmatchcase(part, name) for name in names for part in place.folder.split("/"))


def _denial(scene: Scene, write: Write, path: str, kind: Kind) -> Denial:
    if write.path != path and is_within(path, write.path):
        instead = _KEEP_PLANS if write.only_ignored else "Leave that where it is, or ask a person."
        return Denial(f"it would remove {kind.name}, {wording.quoted(_relative(scene, path) or path)}", instead)
    shown = wording.quoted(_relative(scene, write.path) or write.path)
    return Denial(f"it would change {kind.name}, {shown}", kind.instead)


def _relative(scene: Scene, path: str) -> str | None:
    return os.path.relpath(path, scene.repo.top) if is_within(path, scene.repo.top) else None


def _owned(scene: Scene, writes: list[Write]) -> Iterator[Denial]:
    """The commit hook's own checks, on a commit of just these paths."""
    repo, site, outcome = scene.repo, scene.site, Outcome(scene.policy)
    live = [] if site.delegates_here else site.live(scene.replays())
    if not site.delegates_here and not writers(live):
        return
    changes = dict.fromkeys(_committable(scene, writes), _UNWRITTEN)
    making = staged.Making(repo, repo.tree(repo.head), changes, repo.merge_heads())
    if site.delegates_here:
        outcome.add(one for one in staged.check_delegate(site, making) if one.path in changes)
    else:
        outcome.add(staged.check_trespass(site, making, live))
    yield from (wording.as_denial(found) for found in outcome.findings if found.severity == ERROR)


def _committable(scene: Scene, writes: list[Write]) -> list[str]:
    """Not what git ignores, nor a conflict, which has to be resolved by whoever met it."""
    repo = scene.repo
    inside = (_relative(scene, one.path) for one in writes if top_of(os.path.dirname(one.path)) == repo.top)
    paths = [path for path in inside if path and path.partition("/")[0] != ".git"]
    listed = "".join(f"./{path}\0" for path in paths)
    ignored = {
        path.removeprefix("./") for path in repo.fields("check-ignore", "-z", "--stdin", stdin=listed, allow=(1,))
    }
    conflicts = {row.partition("\t")[2] for row in repo.fields("ls-files", "-z", "--unmerged")}
    return [path for path in paths if path not in ignored and path not in conflicts]
