"""`repair`: the baseline that a plan goes back to, and the lock and the checkpoint around the work."""

import shlex
from typing import NamedTuple

from delegation_audit.actions.context import PlanContext
from delegation_audit.actions.recover.aside import Aside
from delegation_audit.actions.recover.repair import Repair, Repaired
from delegation_audit.actions.recover.restore import choose, follow
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import Place
from delegation_audit.store.checkpoints import checkpoint_refs, share
from delegation_audit.store.checkpoints.adoptions import adoptions
from delegation_audit.store.checkpoints.keep import Kept, by_plan
from delegation_audit.store.checkpoints.write import ReadOnlyRepository, write_checkpoints
from delegation_audit.store.plans import lock
from delegation_audit.store.plans.auditor import Auditor, Baseline
from delegation_audit.store.plans.find import disk_of, path_of
from delegation_audit.store.plans.target import Named
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo


class Mended(NamedTuple):
    """What `repair` did to a plan, and where it set files aside."""

    repaired: Repaired
    aside: Aside
    adopted: bool  # its own checkpoint has an adoption, which is no fault against that checkpoint
    notes: list[str]


def mend(named: Named, remote: str | None) -> Mended:
    """Repairs a plan under its lock, and checkpoints an ignored plan that is then sound.

    With a `remote`, the plan goes back to the version that is published there.
    """
    repo, place = named.repo, named.place
    auditor = PlanContext(repo, choice.on_disk(named.top)).auditor
    aside = Aside(repo, disk_of(place).location, place.name, place.root).resume()
    if remote and (repo is None or named.tracked):
        raise CannotCheck("--from is for a plan that git ignores; a tracked plan goes back to HEAD")
    published = choose(repo, place.name, [place], share.fetch(repo, remote)) if repo and remote else None
    notes = []
    with lock.locked(path_of(place)):
        baseline = _baseline(repo, auditor, named, published) if repo else None
        repaired = Repair(auditor, place, baseline, aside).run()
        if repo is None or named.tracked:
            return Mended(repaired, aside, False, [])
        if published and baseline:
            follow(repo, aside, published, sound=not auditor.assess(baseline.place).graded.errors)
        kept = Kept(repo, repaired.assessed.place, by_plan(checkpoint_refs.list_checkpoints(repo)))
        assessed = auditor.assess(repaired.assessed.place, kept.baselines())
        if not assessed.graded.errors and (aside.folder or published):
            try:
                write_checkpoints(repo, list(filter(None, [kept.draft(assessed)])))
            except ReadOnlyRepository as error:
                notes.append(str(error))
    return Mended(repaired, aside, not remote and any(adoptions(repo, [kept.own] if kept.own else [])), notes)


def staging_command(named: Named) -> str | None:
    """The command that stages a tracked plan again. None if its files are those in the index, which the hook audits."""
    repo, spec = named.repo, f":(top,literal){named.place.folder}"
    if repo is None or not named.tracked:
        return None
    status = repo.fields("--no-optional-locks", "status", "-z", "--porcelain", "--no-renames", "-uall", "--", spec)
    if all(line[1] == " " for line in status):
        return None
    is_ignored = repo.text("check-ignore", "--no-index", "--", named.place.folder, allow=(1, 128))
    flags = "-A -f" if is_ignored else "-A"
    return f"git add {flags} {shlex.quote(path_of(named.place))}"


def _baseline(
    repo: Repo, auditor: Auditor, named: Named, published: checkpoint_refs.Checkpoint | None
) -> Baseline | None:
    """The version that a plan goes back to: the published one if given, or else its checkpoint's or its commit's.

    Among several, as in a merge, it is the one that has all that the others have, or else the first.
    """
    if published:
        place = checkpoint_refs.open_checkpoint(repo, published)
        return Baseline(place, accepted={}) if place else None
    kept = Kept(repo, named.place, by_plan(checkpoint_refs.list_checkpoints(repo)))
    committed = []
    if named.tracked:
        for parent in [repo.head, *repo.merge_heads()]:
            place = Place(repo.tree(parent), named.place.folder)
            if place.has_records:
                committed.append(Baseline(place))
    in_head = named.tracked and Place(repo.tree(repo.head), named.place.folder).has_records
    candidates = committed if in_head else [*kept.baselines(), *committed]
    for candidate in candidates:
        others = [other for other in candidates if other is not candidate]
        if not any(auditor.losses(other.place, candidate.place) for other in others):
            return candidate
    return candidates[0] if candidates else None
