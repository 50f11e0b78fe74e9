"""Gathering what `trust.tags` needs: where each tagged commit lies, and who has signed the tag."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records.policy import Protect
from delegation_audit.protect.starts import past_tips
from delegation_audit.store.commit_signers import signer_of, verify_tag
from delegation_audit.store.pushes import Push, RefUpdate
from delegation_audit.system import ssh
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.shadows import TAGS, RefNames
from delegation_audit.trust.tags import NewTag, TagPosition, TagSignature, judge_change, judge_new

Positions = Callable[[Collection[str]], Mapping[str, TagPosition]]  # of commits


def check_tags(
    push: Push, updates: Sequence[RefUpdate], protect: Protect, existing: Mapping[str, str], on_server: bool
) -> Iterator[Finding | None]:
    """The findings for a push's updates of tags that are not open. `existing` has the receiving side's refs."""
    repo, names, created = push.repo, RefNames(protect, existing), {}
    for ref, stated, new in updates:
        # The old value is the client's word. Git deletes whatever that is, and it may come true in a race.
        old = existing.get(ref, stated)
        if new and old is None:
            created[ref] = new
        elif new is None or new != old:
            yield judge_change(ref, old, new, names)
    if not created:
        return
    tips = [tip for ref, tip in existing.items() if _is_protected_branch(ref, protect)]

    def standings(commits: Collection[str]) -> Mapping[str, TagPosition]:
        if on_server:
            return _on_server(push, protect, tips, _arriving(push, protect, existing), commits)
        # A clone does not know which commits were tips, so it leaves all that a protected ref has to the server.
        arriving = [new for ref, _, new in push.updates if new and _is_protected_branch(ref, protect)]
        outside = _not_reached(repo, commits, [*tips, *arriving])
        return {commit: TagPosition.OUTSIDE if commit in outside else TagPosition.LANDED for commit in commits}

    yield from map(judge_new, new_tags(repo, protect, created, standings))


def new_tags(repo: Repo, protect: Protect, objects: Mapping[str, str], standings: Positions) -> Iterator[NewTag]:
    """Describes some new tags for `trust.tags`.

    `objects` has each tag's, by its ref. A signature is verified only where it is needed.
    """
    commits = _peeled(repo, objects.values())
    by_commit, now = standings(set(commits.values())), time.time()
    for ref, object_id in objects.items():
        commit = commits.get(object_id)
        tag = NewTag(ref, object_id, commit, by_commit[commit] if commit else TagPosition.NO_COMMIT)
        if tag.standing is not TagPosition.LANDED and (signed := verify_tag(repo, object_id, protect, ssh.verify, now)):
            name, verified = signed
            tag = tag._replace(signature=TagSignature(name, verified.principal, verified.problem))
        yield tag


def first_parent_lines(repo: Repo, tips: Iterable[str]) -> set[str]:
    """The commits on the first-parent line of any of some tips."""
    return set(repo.text("rev-list", "--first-parent", "--stdin", stdin=_lines(tips)).split())


def is_committers(repo: Repo, commit: str, protect: Protect, at: float | None) -> bool:
    """Whether a committer has signed the commit. A delegate's is no committer's, whoever's key is on it."""
    return not commit_named(repo, commit).delegations and bool(signer_of(repo, commit, protect, ssh.verify, at))


def _is_protected_branch(ref: str, protect: Protect) -> bool:
    """Whether a ref is protected and no tag.

    A tag vouches for no other, even under protect.refs: it may be older than these rules.
    """
    return protect.covers(ref) and not ref.startswith(TAGS)


def _arriving(push: Push, protect: Protect, existing: Mapping[str, str]) -> dict[str, str]:
    """The new tips of the push's protected branches, less those that git is sure to turn down.

    Unless a push is atomic, git then still takes its tags. It turns down a ref that is not where the client says, one
    that is given twice or given a tag object, and a new one whose name is another's folder, or the other way round.
    """
    arriving, refs = {}, [*existing, *(update.ref for update in push.updates)]
    for ref, old, new in push.updates:
        if not (new and _is_protected_branch(ref, protect) and old == existing.get(ref)):
            continue
        if refs.count(ref) > 1 + bool(old) or not (commit := push.repo.commit(new)) or commit.id != new:
            continue
        if old or not any(other.startswith(f"{ref}/") or ref.startswith(f"{other}/") for other in refs):
            arriving[ref] = new
    return arriving


def _on_server(
    push: Push, protect: Protect, tips: Sequence[str], arriving: Mapping[str, str], commits: Collection[str]
) -> dict[str, TagPosition]:
    """Where each commit lies among a server's protected branches.

    The usual tag is on a present tip, and then no landing is read.
    """
    repo, default, now = push.repo, push.destination.default, time.time()
    standings = dict.fromkeys(commits, TagPosition.LANDED)
    present = [*tips, *arriving.values()]
    left = set(commits).difference(present)
    if not left:
        return standings
    # A tip that an administrator has taken off every protected ref no longer counts.
    outside = _not_reached(repo, left, present)
    standings |= dict.fromkeys(outside, TagPosition.OUTSIDE)
    had, first = past_tips(repo, protect, default.ref) if left - outside else (set(), [])
    if not tips and default.ref in arriving:
        first.append(arriving[default.ref])
    left = _not_reached(repo, left - outside - had, first)
    on_line = first_parent_lines(repo, present) if left else set()
    for commit in left:
        if commit not in on_line or not is_committers(repo, commit, protect, now):
            standings[commit] = TagPosition.PASSED_OVER
    return standings


def _peeled(repo: Repo, objects: Iterable[str]) -> dict[str, str]:
    """The commit of each object that is one, or is a tag of one."""
    ids = list(dict.fromkeys(objects))
    rows = repo.text("cat-file", "--batch-check", stdin=_lines(f"{object_id}^{{}}" for object_id in ids)).split("\n")
    return {object_id: row.split()[0] for object_id, row in zip(ids, rows, strict=True) if " commit " in row}


def _not_reached(repo: Repo, commits: Collection[str], tips: Iterable[str]) -> set[str]:
    """Those of some commits that none of the tips has."""
    if not commits:
        return set()
    listed = repo.text("rev-list", "--stdin", stdin=_lines([*commits, *(f"^{tip}" for tip in tips)]))
    return set(listed.split()).intersection(commits)


def _lines(revisions: Iterable[str]) -> str:
    return "".join(f"{revision}\n" for revision in revisions)
