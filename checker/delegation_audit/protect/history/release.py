"""What `verify REV` asks of a tag or a commit: on which protected ref it lies, and whether a new tag could name it."""

from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.journal.rules.protection import TAG_UNACCOUNTED
from delegation_audit.protect import targets
from delegation_audit.protect.history.past import Past, remote_of_records
from delegation_audit.protect.history.spans import Span, Spans, spans_of
from delegation_audit.protect.tags import first_parent_lines, is_committers, new_tags
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust import shadows
from delegation_audit.trust.shadows import HEADS, TAGS
from delegation_audit.trust.tags import TagPosition, judge_new


class Release(NamedTuple):
    """A tag or a commit that `verify` was given: the history that it rests on, and what the rule for tags says."""

    ref: str  # the protected ref whose history it rests on
    spans: Spans  # that history, up to the update that brought the commit, or the last that it has
    policy: Policy  # today's
    outcome: Outcome  # of the rule for tags


class _Position(NamedTuple):
    """Where a commit lies on one protected ref."""

    ref: str
    standing: TagPosition
    end: str | None  # of the history to verify. None if the commit has nothing from after the protection began


def release_of(past: Past, revision: str, ref: str | None, as_tag: str | None = None) -> Release:
    """Finds the protected ref that a revision lies on, and holds the revision to the rule for tags.

    `ref` is the protected ref, if one was asked for. `as_tag` is a tag that would name the revision. `open_tags`
    excuses nothing here: whoever asks is about to publish what the tag names.
    """
    repo = past.repo
    exact = targets.unambiguous(repo, revision)
    commit = commit_named(repo, exact).id
    refs = [past.ref_named(ref)] if ref else _protected_branches(past, exact)
    if refs[0].startswith(TAGS):
        raise CannotCheck("with a tag or a commit, --ref names the protected branch that it should lie on")
    place = _nearest_place(past, refs, commit)
    history = past.policies(place.ref, past.tip(place.ref))
    policy = past.given or history.trusted[-1].policy
    protect = policy.protect or Protect(())

    name = as_tag or (exact if exact in repo.refs(TAGS) else commit)
    objects = {name: repo.resolve(exact) or commit}
    (tag,) = new_tags(repo, protect, objects, lambda _: {commit: place.standing})
    if tag.signer and not past.given:
        # Only a committer's word adds a key, but an administrator may have taken one out past the hook.
        latest = policy_at(repo, past.tip(history.branch)).protect or protect
        (tag,) = new_tags(repo, latest, objects, lambda _: {commit: place.standing})
    outcome = Outcome(policy._replace(enforce=True))
    outcome.add([judge_new(tag)], commit)
    if name != commit and (shadowed := shadows.RefNames(protect, refs).shadowed_by(name)):
        outcome.add([shadows.shadows(name, shadowed)], commit)
    if tag.signer:
        outcome.notes.append(f"{name} names {commit[:12]} on the word of {tag.signer}, who signed the tag")
    outcome.notes += [f"{waiver.rules[0]} is waived for {name}: {waiver.reason}" for waiver in outcome.exceptions]
    if place.end:
        return Release(place.ref, spans_of(past, place.ref, None, place.end), policy, outcome)
    whole = spans_of(past, place.ref, None, past.tip(place.ref))
    if place.standing is TagPosition.LANDED:
        outcome.notes.append(f"{commit[:12]} is no later than the start, so it is taken as it stands")
    start = whole.spans[0].start or commit
    return Release(place.ref, Spans([Span(place.ref, start, start)], whole.why, whole.notes), policy, outcome)


def check_new_tag(repo: Repo, tag: str, revision: str, given: Policy | None) -> Outcome:
    """For `check --ref`: whether a new tag could name a revision, by the landings that have been fetched."""
    release = release_of(Past(repo, given, remote_of_records(repo), may_ask=False), revision, None, tag)
    outcome = Outcome(release.policy)
    is_fixed = shadows.is_fixed_tag(tag, release.policy.protect or Protect(()))
    outcome.add(fault for fault in release.outcome.findings if is_fixed or fault.rule != TAG_UNACCOUNTED.name)
    return outcome


def _protected_branches(past: Past, revision: str) -> list[str]:
    """The protected branches to try: the one that the revision names, the default branch, then the others.

    With none, the default branch.
    """
    tracking = f"refs/remotes/{past.remote}/" if past.remote else HEADS
    branches = [HEADS + ref.removeprefix(tracking) for ref in past.repo.refs(tracking) if ref != f"{tracking}HEAD"]
    default, named = past.ref_named(None), past.ref_named(None, revision)
    protected = list(filter(past.governed_by_default, branches))
    if past.protects(default):
        protected.insert(0, default)
    return sorted(protected, key=lambda ref: ref != named) or [default]


def _nearest_place(past: Past, refs: list[str], commit: str) -> _Position:
    """A commit's position on the first ref where it has landed, or else that has it at all, or else on the first."""
    having = [ref for ref in refs if past.repo.reaches([past.tip(ref)], commit)]
    places = []
    for ref in having or refs[:1]:
        places.append(_place_on(past, ref, commit))
        if places[-1].standing is TagPosition.LANDED:
            return places[-1]
    return places[0]


def _place_on(past: Past, ref: str, commit: str) -> _Position:
    repo, tip = past.repo, past.tip(ref)
    spans = spans_of(past, ref, None, tip).spans
    shared = repo.merge_base(commit, tip)
    began = spans[0].start
    if shared is None or (began and repo.reaches([began], shared)):
        return _Position(ref, TagPosition.LANDED if shared == commit else TagPosition.OUTSIDE, None)
    # A branch that began on another has that one's landings before its own.
    span = next(span for span in spans if repo.reaches([span.end], shared))
    brought_by = _tip_that_brought(past, span, shared)
    if shared != commit:
        return _Position(span.ref, TagPosition.OUTSIDE, brought_by or shared)
    if commit in (brought_by, tip):
        return _Position(span.ref, TagPosition.LANDED, commit)
    # Where no landing says which commits were tips, the history up to this one has to account for it by itself.
    counts = commit in first_parent_lines(repo, [tip]) and (not brought_by or _is_by_committer(past, span.ref, commit))
    return _Position(span.ref, TagPosition.LANDED if counts else TagPosition.PASSED_OVER, brought_by or commit)


def _tip_that_brought(past: Past, span: Span, commit: str) -> str | None:
    """The commit itself if a landing begins or ends there, or else the new tip of the landing that passed over it."""
    entries = past.entries(span.ref)
    if any(commit in (entry.start, entry.new) for entry in entries):
        return commit
    later = set(past.repo.text("rev-list", "--ancestry-path", past.tip(span.ref), f"^{commit}", "--").split())
    return next((entry.new for entry in entries if entry.new in later and entry.start not in later), None)


def _is_by_committer(past: Past, ref: str, commit: str) -> bool:
    """Whether a committer of the policy from before a commit has signed it.

    Whether that key still counted when it landed is for the history to show.
    """
    parent = next(iter(commit_named(past.repo, commit).parents), commit)
    policy = past.given or past.policies(ref, past.tip(ref)).before(parent)
    return bool(policy and policy.protect and is_committers(past.repo, commit, policy.protect, None))
