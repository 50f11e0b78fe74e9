"""Where the verification of a ref starts, and whose landings cover each part of its history."""

from itertools import takewhile
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import count
from delegation_audit.protect import targets
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.route import line_between
from delegation_audit.protect.starts import last_shared
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.walks import UNSHALLOW, commit_named, is_shallow

GIVEN, VERIFY_FROM, FIRST_POLICY, FORK, FIRST_LANDING = "given", "verify_from", "first-policy", "fork", "first-landing"


class Span(NamedTuple):
    """A part of history that one ref's landings cover."""

    ref: str
    start: str | None  # None: from nothing
    end: str


class Spans(NamedTuple):
    """The spans of a verification, and why it starts where it does."""

    spans: list[Span]  # oldest first. A ref that began on another has that one's before its own
    why: str  # it starts there
    notes: list[str]


def spans_of(past: Past, ref: str, start: str | None, end: str, seen: frozenset[str] = frozenset()) -> Spans:
    """The spans between two commits of a ref.

    With no `start`, or one from before the protection, they begin where that did. `seen` are the refs that began on
    this one.
    """
    if start and not past.repo.reaches([end], start):
        raise CannotCheck(f"{start[:12]} is not in the history of {end[:12]}, so there is nothing between them")
    if past.governed_by_default(ref):
        return _through_its_fork(past, ref, start, end, seen | {ref})
    if start is None:
        return _from_the_beginning(past, ref, end)
    policies = past.policies(ref, end)
    if past.given or policies.before(start):
        return Spans([Span(ref, start, end)], GIVEN, [])
    if policies.first is None:
        raise _never_protected(past, ref, end)
    began = policies.first.commit
    return Spans([Span(ref, began, end)], FIRST_POLICY, [_before_the_protection(past.repo, start, began)])


def _before_the_protection(repo: Repo, start: str, began: str) -> str:
    """The note for a range that starts before the protection did."""
    commits = count(int(repo.text("rev-list", "--count", began, f"^{start}", "--")), "commit")
    return (
        "the range starts before the protection, so its first part is not verified: "
        f"{commits}, {start[:12]}..{began[:12]}"
    )


def _never_protected(past: Past, ref: str, end: str) -> CannotCheck:
    """The error for a history in which no policy protects the ref."""
    if past.protects(ref):
        return CannotCheck(f"{end[:12]} lies before the protection of {ref}, so nothing up to there can be verified")
    return CannotCheck(f"no policy in its history protects {ref}. If a server's own does, give that with --policy")


def _through_its_fork(past: Past, ref: str, start: str | None, end: str, seen: frozenset[str]) -> Spans:
    """The spans of a ref that began on another, whose landings cover the history before that."""
    repo, (owner, fork) = past.repo, _fork_of(past, ref, end, seen)
    own_start, why = (start, GIVEN) if start else (_verify_from(past, ref, end)[0], VERIFY_FROM)
    starts_before_fork = own_start and fork and own_start != fork and repo.reaches([fork], own_start)
    if own_start and not starts_before_fork:
        return Spans([Span(ref, own_start, end)], why, [])
    if fork is None:
        return Spans([Span(ref, None, end)], FORK, [])
    is_from_the_beginning = start is None or not (past.given or past.policies(owner, fork).versions)
    if is_from_the_beginning and past.default and owner == past.default.ref:
        began = _default_start(past, owner)
        if began is None or not repo.reaches([fork], began):
            # Only the history from before the protection is taken as it stands.
            first = repo.merge_base(fork, began) if began else fork
            notes = [_before_the_protection(repo, start, first)] if start and first else []
            return Spans([Span(ref, first, end)], FORK, notes)
    earlier = spans_of(past, owner, start, fork, seen)
    return earlier._replace(spans=[*earlier.spans, Span(ref, fork, end)])


def _from_the_beginning(past: Past, ref: str, end: str) -> Spans:
    """The one span of a ref that has its own policy, from `verify_from` or from where the protection began."""
    named, note = _verify_from(past, ref, end)
    notes = [note] if note else []
    if named:
        return Spans([Span(ref, named, end)], VERIFY_FROM, notes)
    if first := past.policies(ref, end).first:
        return Spans([Span(ref, first.commit, end)], FIRST_POLICY, notes)
    began = next((entry.start or entry.new for entry in past.entries(ref) if entry.is_readable), None)
    if past.given and began and past.repo.commit(began) and past.repo.reaches([end], began):
        return Spans([Span(ref, began, end)], FIRST_LANDING, notes)
    if past.given:
        raise CannotCheck(f"nothing here says since when {ref} is protected: give the commit to start from, as in A..")
    raise _never_protected(past, ref, end)


def _verify_from(past: Past, ref: str, end: str) -> tuple[str | None, str | None]:
    """The commit that the policy's `verify_from` names, if it is in the history of `end`, and a note."""
    named = past.given.protect.verify_from if past.given and past.given.protect else None
    note = None
    if named is None:
        named, note = past.policies(ref, end).verify_from()
    if named is None:
        return None, note
    # A branch or a tag could have the name of a short id.
    ids = past.repo.text("rev-parse", f"--disambiguate={named}").split()
    if len(ids) != 1:
        raise CannotCheck(f"verify_from = {named} does not name one commit here: give the commit to start from, as A..")
    commit = commit_named(past.repo, ids[0]).id
    return commit if past.repo.reaches([end], commit) else None, note


def _fork_of(past: Past, ref: str, end: str, seen: frozenset[str]) -> tuple[str, str | None]:
    """The ref on which this one began, and the commit. A landing's word counts only where that ref has the commit."""
    assert past.default is not None and past.default.tip is not None
    repo, entries = past.repo, past.entries(ref)
    stated = next((entry.start for entry in entries if entry.creates), None)
    if stated and not (repo.commit(stated) and repo.reaches([end], stated)):
        stated = None
    fork = stated if stated and repo.reaches([past.default.tip], stated) else last_shared(repo, end, [past.default.tip])
    if fork and fork == stated and any(entry.new == fork for entry in past.entries(past.default.ref)):
        return past.default.ref, fork

    landed_on: dict[str | None, str] = {}  # by tip
    for other in past.chain_tips:
        if other not in seen and past.governed_by_default(other):
            landed_on |= {entry.new: other for entry in past.entries(other) if entry.new != entry.start}
    if stated in landed_on and stated:
        return landed_on[stated], stated
    owner, own_tips = past.default.ref, {entry.new for entry in entries if entry.new != entry.start}
    if stated is None:
        for commit in takewhile(lambda commit: commit not in own_tips, line_between(repo, fork, end)):
            if commit in landed_on:
                owner, fork = landed_on[commit], commit
    return owner, fork


def _default_start(past: Past, ref: str) -> str | None:
    """Where the default branch's verification starts. None if it is not protected itself."""
    tip = past.tip(ref)
    return _from_the_beginning(past, ref, tip).spans[0].start if past.policies(ref, tip).first else None


def ends_of(past: Past, ref: str, span: str | None) -> tuple[str | None, str]:
    """The two commits of a range A..B.

    Either may be left out: then the start is the default one, and the end is the ref's tip.
    """
    require_history(past.repo)
    start, dots, end = (span or "..").partition("..")
    if not dots or end.startswith("."):
        raise CannotCheck(f"give a range as A..B, not {span}")
    # A host names no commit as the old tip of a new branch.
    first = _commit_of(past.repo, start) if start.strip("0") else None
    return first, _commit_of(past.repo, end) if end else past.tip(ref)


def _commit_of(repo: Repo, revision: str) -> str:
    return commit_named(repo, targets.unambiguous(repo, revision)).id


def require_history(repo: Repo) -> None:
    if is_shallow(repo):
        raise CannotCheck(f"this clone is shallow, and lacks history: {UNSHALLOW}")
