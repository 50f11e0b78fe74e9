"""Plans on disk against their checkpoints. An ignored plan that passes is checkpointed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from delegation_audit.checkpoints import store
from delegation_audit.checkpoints.keep import Kept, by_plan
from delegation_audit.checkpoints.store import Checkpoint
from delegation_audit.checkpoints.write import Draft, write_checkpoints
from delegation_audit.errors import CannotCheck, Moved
from delegation_audit.git.repo import Repo
from delegation_audit.model.finding import ERROR, Finding
from delegation_audit.model.replay import Replay
from delegation_audit.ownership.clashes import with_clashes
from delegation_audit.ownership.site import Site
from delegation_audit.plans.auditor import Auditor, Baseline, How, Judged
from delegation_audit.plans.find import Checkout, all_afresh, read_checkout
from delegation_audit.plans.outcome import Outcome
from delegation_audit.plans.steady import steadily
from delegation_audit.plans.tally import tally
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import Place
from delegation_audit.rules import history

_TRIES = 8


class Saved(NamedTuple):
    plan: str
    ref: str
    seq: int
    errors: int


class Guarded(NamedTuple):
    outcome: Outcome
    replays: list[Replay]  # of the ignored plans
    saved: list[Saved]


class Keeping(NamedTuple):
    adopt: bool = False
    with_head: bool = False  # the parent's HEAD is noted even if nothing else is new


def judge_on_disk(auditor: Auditor, place: Place, baselines: list[Baseline], how: How, notes: list[str]) -> Judged:
    return steadily(place, partial(auditor.judge, baselines=baselines if place.has_records else [], how=how), notes)


def guard(
    repo: Repo,
    site: Site,
    places: list[Place],
    tracked: Sequence[Judged] = (),
    beside: Sequence[Replay] = (),
    how: Keeping = Keeping(),
) -> Guarded:
    """Judges ignored plans, and checkpoints each that passes. Clashes with tracked plans, judged or not, count."""
    places = site.without_stale_copies(places)
    for _ in range(_TRIES):
        try:
            return _guard(repo, site, places, tracked, beside, how)
        except (Moved, FileNotFoundError):
            places = all_afresh(places)
    raise CannotCheck("a plan kept changing while it was being checkpointed: try again")


def _guard(
    repo: Repo, site: Site, places: list[Place], tracked: Sequence[Judged], beside: Sequence[Replay], how: Keeping
) -> Guarded:
    auditor, local = site.auditor, by_plan(store.list_checkpoints(repo) if places else ())
    done, due, judged = Guarded(Outcome(auditor.policy), [], []), list[Kept](), list[Judged]()
    for place in places:
        kept = Kept(repo, place, local)
        if replay := _unchanged(auditor, kept, place):
            done.outcome.count_unchanged(place.label, tally(auditor, place, kept.own and kept.own.tree))
            done.replays.append(replay)
        else:
            due.append(kept)
            judged.append(judge_on_disk(auditor, place, kept.baselines(), How(), done.outcome.notes))
    judged = with_clashes(site, [*judged, *tracked], beside)
    drafts = dict[str, Draft | None]()  # two copies of one plan have one ref: both are judged by it, the first is kept
    for kept, one in zip(due, judged, strict=False):
        done.replays.append(one.replay)
        draft = kept.draft(one, *how) if kept.ref not in drafts and (how.adopt or not one.sifted.errors) else None
        if drafts.setdefault(kept.ref, draft) and draft:
            errors = sum(found.severity == ERROR for found in one.sifted.new + one.sifted.old)
            done.saved.append(Saved(one.place.name, kept.ref, one.replay.seq, errors))
    write_checkpoints(repo, list(filter(None, drafts.values())))
    for one in judged:
        done.outcome.count(one.audit)
        done.outcome.take(one.sifted._replace(new=[], old=one.sifted.new + one.sifted.old) if how.adopt else one.sifted)
    return done


def _unchanged(auditor: Auditor, kept: Kept, place: Place) -> Replay | None:
    """A plan that is all in its checkpoint has nothing new, unless an open delegation ties it to the world outside."""
    if kept.own is None or not place.has_records:
        return None
    replay = auditor.replay(place)
    return replay if not replay.state.holdings.open and kept.holds_all_of(replay) else None


def lost_to_git(
    repo: Repo, auditor: Auditor, tracked: list[Place], local: Mapping[str, list[Checkpoint]]
) -> Iterator[Finding]:
    """Git overwrites ignored files without a word, so a checkout or a merge can put an older copy in a plan's place."""
    for place in (one for one in tracked if one.name in local and one.has_records):
        kept = Kept(repo, place, local)
        if kept.own and kept.checkpointed and (lost := auditor.losses(kept.checkpointed.place, place)):
            yield history.behind_checkpoint(place, lost)


def gone_from_disk(site: Site, checkout: Checkout, local: Mapping[str, list[Checkpoint]]) -> Iterator[Finding]:
    if site.repo and not site.is_linked and any(_not_on_disk(site, checkout, local)):
        # A plan may have been made and checkpointed since the checkout was listed.
        for name in _not_on_disk(site, read_checkout(site.repo, site.auditor.policy), local):
            yield from (history.only_checkpointed(one.plan, one.ref, one.short_id) for one in local[name])


def _not_on_disk(site: Site, checkout: Checkout, local: Mapping[str, list[Checkpoint]]) -> Iterator[str]:
    if not local:
        return
    here = {place.name for place in checkout.untracked if place.has_records}
    for name in sorted(local.keys() - here - {folder.rpartition("/")[2] for folder in checkout.sparse}):
        ids = {
            plan_id(place)[:12]
            for place in [*checkout.tracked, *site.places_elsewhere]
            if place.name == name and place.has_records
        }
        if not any(one.short_id in ids for one in local[name]):
            yield name
