"""Plans that git ignores: judged against their checkpoint, and checkpointed when they pass."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from delegation_audit.audit.baselines import Baseline, Judged, has_records, judge
from delegation_audit.audit.checkout import afresh, audit_on_disk, disk_of
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.settled import Settled
from delegation_audit.audit.site import Site
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints
from delegation_audit.git.checkpoints import Checkpoint, Moved
from delegation_audit.records import layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FILE, Entry, Found, Place, is_inside, lookup, walk
from delegation_audit.rules.context import Context, Secret
from delegation_audit.rules.finding import ERROR, Finding
from delegation_audit.rules.replay import Audit
from delegation_audit.rules.verdict import grades, sift

_TRIES = 8
_BESIDE_CORE = (layout.SNAPSHOT, layout.SEAL, layout.PENDING_SEAL)


class Saved(NamedTuple):
    plan: str
    ref: str
    seq: int
    errors: int


class IgnoredPlan:
    def __init__(self, session: Session, place: Place, known: list[Checkpoint]) -> None:
        self.session = session
        self.place = place
        self.ref = checkpoints.ref_for(place.name, plan_id(place))
        self.own = next((one for one in known if one.ref == self.ref), None)
        self.unchanged = False  # found to equal its checkpoint
        self._namesakes = [one for one in known if one.plan == place.name]

    @cached_property
    def base(self) -> Place | None:
        """Its own checkpoint; else that of the plan that was in its folder before; else HEAD's, if it was tracked."""
        objects = self.session.objects
        if self.own:
            return checkpoints.open_checkpoint(objects, self.own)
        before = [checkpoints.open_checkpoint(objects, one) for one in self._namesakes]
        before.append(Place(self.session.tree(self.session.repo.head), self.place.folder))
        return next((one for one in before if one and one.folder == self.place.folder and has_records(one)), None)

    def hook_context(self) -> Context:
        """The detector is slow to load, and what the baseline has would not be a new finding."""
        context = self.session.context

        def find_secrets(place: Place, found: Found) -> list[Secret]:
            entry = lookup(self.base.files, found.path) if self.base else None
            unchanged = entry and entry.key == place.files.content_id(found.entry)
            return [] if unchanged else list(context.find_secrets(place, found))

        return context._replace(find_secrets=find_secrets)

    def judge(self, notes: list[str], everything: bool = False) -> Judged:
        context, policy = self.session.context if everything else self.hook_context(), self.session.policy
        audit = audit_on_disk(self.place, context, notes)
        self.place = audit.place
        if not has_records(self.place):
            return judge(audit, [], policy)
        accepted = self.own.accepted if self.own else {}
        if not everything and self.own and grades(audit.findings, policy) <= accepted.items():
            checkpoints.check_format(self.own.ref, self.own.message)
            self.unchanged = self._is_saved(self._blobs(self._files(audit)))
            if self.unchanged:
                return Judged(audit, sift(audit.findings, policy, accepted.items()), audit.events)
        bases = [Baseline(self.base, context, accepted)] if self.base else []
        judged = judge(audit, bases, policy, everything=everything)
        return judged._replace(sifted=judged.sifted._replace(new=[self._way_on(one) for one in judged.sifted.new]))

    def _way_on(self, found: Finding) -> Finding:
        name = self.place.name
        if found.rule == "history-rewritten" and self._namesakes:
            hint = (
                f"`delegation-audit restore {name}` brings back the checkpoint and sets these files aside. If you "
                "mean to start over, `delegation-audit checkpoint --adopt` accepts the plan as it is"
            )
            return found._replace(hint=hint)
        if found.severity == ERROR and not self.own:
            hint = f"{found.hint}. To accept an old plan as it is, run `delegation-audit checkpoint --adopt`"
            return found._replace(hint=hint)
        return found

    def _files(self, audit: Audit) -> dict[str, Entry]:
        """The plan's records, the files that they cite, and its delegations' folders."""
        place, disk = self.place, self.place.files
        beside = {
            name: entry for name, entry in place.listing().items() if layout.is_core(name) or name in _BESIDE_CORE
        }
        files = {f"{place.folder}/{name}": entry for name, entry in beside.items()}
        folders = [delegation.folder for delegation in audit.state.delegations.values()] if audit.state else []
        for folder in (layout.REVISIONS, *folders):
            files.update(walk(disk, f"{place.folder}/{folder}"))
        for path in audit.cited:
            if (path not in files or files[path].kind != FILE) and (found := place.follow(path)):
                files[path] = found.entry
        return {
            path: entry for path, entry in files.items() if entry.kind == FILE and "/.git/" not in f"/{path.lower()}/"
        }

    def _blobs(self, files: Mapping[str, Entry]) -> dict[str, str]:
        return {path: self.place.files.content_id(entry) for path, entry in files.items()}

    def _is_saved(self, blobs: Mapping[str, str]) -> bool:
        return self.own is not None and self.own.tree == checkpoints.tree_id(self.session.repo.hash_name, blobs)

    def save(self, audit: Audit, adopt: bool) -> Saved | None:
        """None if the checkpoint already has it all. Raises Moved."""
        if audit.state is None or not has_records(self.place):
            return None
        graded = sorted(grades(audit.findings, self.session.policy))
        listed = not adopt or bool(self.own and self.own.accepted.items() >= set(graded))
        files = self._files(audit)
        blobs = self._blobs(files)
        if listed and self._is_saved(blobs):
            return None
        stored = {}
        if self.own and self.base:
            stored = {path: entry.key for path, entry in walk(self.base.files, "") if entry.kind == FILE}
            # A cited source file may have moved on since. The checkpoint keeps it as it was.
            if self.base.folder == self.place.folder:
                blobs = {path: oid for path, oid in stored.items() if not is_inside(path, self.base.folder)} | blobs
        if listed and self._is_saved(blobs):
            return None
        unstored = {path: entry for path, entry in files.items() if stored.get(path) != blobs[path]}
        by_mark = {found.fingerprint: found for found in audit.findings}
        lines = [f"{'Adopt' if adopt else 'Checkpoint'} {ascii(self.place.name)[1:-1]} at seq {audit.state.seq}", ""]
        lines += [
            f"Accepted: {mark} {grade} {by_mark[mark].rule} seq {by_mark[mark].seq or '-'}" for mark, grade in graded
        ]
        parent = self.own.commit if self.own else None
        repo, disk = self.session.repo, disk_of(self.place)
        checkpoints.write_checkpoint(repo, self.ref, parent, "\n".join(lines), blobs, disk, unstored)
        return Saved(self.place.name, self.ref, audit.state.seq, sum(grade == ERROR for _, grade in graded))


def guard(
    site: Site, places: list[Place], outcome: Outcome, others: Sequence[Judged] = (), adopt: bool = False
) -> tuple[list[Judged], list[Saved]]:
    """Judges ignored plans, with `others` beside them for ownership, and checkpoints each that passes.

    A plan with no open delegation that has not changed since the last time is counted, and is not among the judged.
    """
    session, saved, places = site.session, [], site.without_stale_copies(places)
    known = checkpoints.list_checkpoints(session.repo) if places else []
    settled = Settled(site, [] if adopt else places, known)
    places = [afresh(place) for place in places if not settled.recall(place, outcome)]
    for _ in range(_TRIES):
        plans, notes, refs = [IgnoredPlan(session, place, known) for place in places], list[str](), set()
        judged = site.with_clashes([*(plan.judge(notes) for plan in plans), *others])
        try:
            for plan, one in zip(plans, judged, strict=False):
                passes = all(found.severity != ERROR for found in one.sifted.new)
                # Two copies of one plan have one ref. Both are judged by it, and the first is kept.
                if plan.unchanged and not adopt:
                    settled.remember(one)
                elif (adopt or passes) and plan.ref not in refs and (made := plan.save(one.audit, adopt)):
                    saved.append(made)
                refs.add(plan.ref)
        except (Moved, FileNotFoundError):
            places, known = [afresh(place) for place in places], checkpoints.list_checkpoints(session.repo)
            continue
        outcome.notes += notes
        for one in judged:
            outcome.count(one.audit)
            outcome.take(one.sifted._replace(new=[], old=one.sifted.new + one.sifted.old) if adopt else one.sifted)
        settled.store()
        return judged, saved
    raise CannotCheck("a plan kept changing while it was being checkpointed: try again")
