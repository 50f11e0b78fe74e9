"""A commit in the making: the index against its parents, the plans that git ignores, and who owns each path."""

import os
from contextlib import suppress

from delegation_audit.audit import policies
from delegation_audit.audit.baselines import Judged, has_records
from delegation_audit.audit.checkout import Checkout, read_checkout
from delegation_audit.audit.ignored import guard
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site
from delegation_audit.audit.staged_paths import check_delegate, check_trespass, unrecorded_branch
from delegation_audit.audit.steps import Steps
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints
from delegation_audit.git.index import read_index, staged_changes
from delegation_audit.git.repo import Repo
from delegation_audit.records import layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import FILE, Place
from delegation_audit.records.policy import POLICY_FILE, Policy
from delegation_audit.rules.state import State


def merge_heads(repo: Repo) -> list[str]:
    """At pre-merge-commit git has not yet written MERGE_HEAD, but has put GITHEAD_<id> in the environment."""
    named = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    commits = map(repo.commit, repo.state_file("MERGE_HEAD").split() or named)
    return [commit.id for commit in commits if commit]


def head_policy(session: Session) -> Policy:
    try:
        return policies.from_tree(session.tree(session.repo.head), "at HEAD")
    except CannotCheck as error:
        raise CannotCheck(f"{error}. Mend it, and commit it by itself") from None


def check_commit(session: Session, override: Policy | None = None, hook: bool = True) -> Outcome:
    """As the commit hook; or for `check --staged`, which lists every finding in the index and writes nothing."""
    repo, staged = session.repo, read_index(session.objects)
    if staged.unmerged:
        raise CannotCheck(f"{staged.unmerged[0]} is unmerged: resolve the conflict, and `git add` it")
    merging = merge_heads(repo)
    policy_alone = hook and staged.paths == [POLICY_FILE] and not merging
    with suppress(*[CannotCheck] * policy_alone):
        session.policy = override or head_policy(session)
    outcome, site, paths = Outcome(session.policy), Site(session), staged.paths
    for other in merging:
        differing = staged_changes(repo, other)[0]
        paths = [path for path in paths if path in differing]

    if delegates := site.delegates_here():
        check_delegate(site, outcome, delegates, staged, paths, merging)
        return outcome
    if POLICY_FILE in staged.paths:
        policies.from_tree(staged.tree, "that is staged")
    if policy_alone:
        outcome.notes.append("this commit changes only the policy, which is valid")
        return outcome

    parents = [repo.head.id, *merging] if repo.head else []
    if merging and repo.head and hook:
        _check_incoming(session, outcome, repo.head.id, merging)
    checkout = read_checkout(session, note_ids=True)
    steps = Steps(session, outcome, parents, keep=True)
    steps.everything, steps.also_extends = not hook, lambda place: _checkpointed(session, place)
    steps.step(staged.tree, parents, None)
    steps.unchanged(staged.tree, checkout.in_index, None)
    if outcome.findings:
        from delegation_audit.audit.causes import with_cause

        outcome.reword(lambda found: with_cause(repo, found))
    tracked = list(steps.judged.values())
    if hook:
        outcome.add(checkout.odd)
        judged, _ = guard(site, checkout.untracked, outcome, tracked)
    else:
        judged = site.with_clashes(tracked, everything=True)
        for one in judged:
            outcome.take(one.sifted)
    check_trespass(site, outcome, site.live(_live_states(session, checkout, judged, hook)), staged, paths, merging)
    outcome.add([unrecorded_branch(site)])
    outcome.require_plans(outcome.checked["plans"] > 0 or bool(site.places_elsewhere))
    return outcome


def _check_incoming(session: Session, outcome: Outcome, head: str, merging: list[str]) -> None:
    """A merge answers for the commits that it brings in, unless a remote already has them."""
    from delegation_audit.audit.pushes import Known, Update, check_updates

    def live() -> list[Place]:
        return Site(session).places_elsewhere + read_checkout(session).places

    had = [head, *session.repo.refs("refs/remotes/").values()]
    policy, session.policy = session.policy, session.policy._replace(require_plans=False, require_published=False)
    check_updates(session, outcome, [Update("", None, tip) for tip in merging], Known(had, [head], head, live))
    session.policy = policy


def _checkpointed(session: Session, place: Place) -> list[Place]:
    """A plan that becomes tracked must extend the checkpoint that it had."""
    found = checkpoints.list_checkpoints(session.repo, checkpoints.ref_for(place.name, plan_id(place)))
    return [base for one in found if (base := checkpoints.open_checkpoint(session.objects, one))]


def _live_states(session: Session, checkout: Checkout, judged: list[Judged], hook: bool) -> list[State]:
    """Ownership follows the journal on disk, which may be ahead of the index."""
    states = {one.audit.place.label: one.audit.state for one in judged if one.audit.state}
    for place in filter(has_records, checkout.tracked if hook else checkout.places):
        known = states.get(place.label)
        if known is None or (known.place.files.location is None and _core_ids(known.place) != _core_ids(place)):
            states[place.label] = session.state_of(place)
    return list(states.values())


def _core_ids(place: Place) -> dict[str, str]:
    entries = {name: entry for name, entry in place.listing().items() if layout.is_core(name)}
    entries |= place.listing(layout.REVISIONS)
    return {name: place.files.content_id(entry) for name, entry in entries.items() if entry.kind == FILE}
