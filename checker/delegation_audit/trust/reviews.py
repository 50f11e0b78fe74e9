"""Reviews: how many of which people have signed the change to a path.

- The signed commits that change a path count together as one person. Each other approver's signed change is one more.
- Two signers are one person if they share a name or a key, in what they signed or in the policy.
- A change of the policy has to satisfy every review, or one person could lift them. Only revoking a key does not.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from delegation_audit.journal.records.policy import Policy, Protect, ReviewRule
from delegation_audit.journal.records.policy_file import could_count
from delegation_audit.journal.records.roles import APPROVER, COMMITTER, PEOPLE, ROLES, Role
from delegation_audit.journal.records.signers import Signer, read_signer
from delegation_audit.journal.records.surface import Surface, meet, surface_of
from delegation_audit.trust import people
from delegation_audit.trust.evidence import PathKinds
from delegation_audit.trust.require import Requirement, is_among_submissions

Marks = frozenset[str]  # the names, folded, and the keys by which one person is known
_UNKNOWN_KEY = "a key that cannot be told"  # so that two such signers count as one


class ShortReview(NamedTuple):
    """A review that some paths lack people for."""

    rule: ReviewRule
    paths: list[str]
    signed_by: tuple[str, ...] = ()  # those who count so far
    is_unreachable: bool = False  # it is the new policy's, which lists too few people to meet it
    needs_committer: bool = False  # the approvers who have yet to sign are too few


def under_review(rule: ReviewRule, paths: Iterable[str], kinds: PathKinds) -> list[str]:
    """Those of some paths that a review covers, or that decide what a link among its paths shows.

    Letter case is ignored, since some file systems ignore it.
    """
    patterns, links = [pattern.casefold() for pattern in rule.paths], dict(kinds.links)
    while True:
        surface = surface_of(tuple(patterns))
        reached = [link for link in links if _may_show(link.casefold(), surface)]
        if not reached:
            return [path for path in paths if surface.covers(path.casefold()) and not is_among_submissions(path)]
        patterns += [path.casefold() for link in reached for path in (link, *links.pop(link))]


def _may_show(link: str, surface: Surface) -> bool:
    """Whether a link is one of a surface's paths, or stands in for a folder above one.

    A pattern that starts with `**` finds its files wherever a link leads.
    """
    anchored = (pattern for pattern in surface.patterns if not pattern.startswith("**"))
    is_above = any(meet(pattern, f"{link}/") for pattern in anchored)
    return is_above or surface.covers(link) or surface.covers(f"{link}/file")


def short_reviews(requirement: Requirement, policy: Policy) -> list[ShortReview]:
    """The reviews that a change lacks, each with the paths that have the same signers so far."""
    change = requirement.change
    changed = sorted(change.update.changes)
    of_policy = [path for path in changed if path in change.kinds.policy]
    short = []
    if change.policies and len(of_policy) == 1 and _only_revokes(*change.policies):
        changed.remove(of_policy.pop())
    elif change.policies:
        short += [ShortReview(rule, of_policy, is_unreachable=True) for rule in unreachable(change.policies[1])]
    listed = _listed(policy) if policy.reviews else []
    for rule in policy.reviews:
        by_signers: dict[tuple[str, ...], list[str]] = {}
        for path in sorted({*of_policy, *under_review(rule, changed, change.kinds)}):
            by_signers.setdefault(_reviewers(requirement, rule, path, listed), []).append(path)
        for names, paths in by_signers.items():
            if len(names) < rule.people:
                others = [one for one in _asked_in(APPROVER, rule, policy) if not _has_signed(one, names)]
                short.append(ShortReview(rule, paths, names, needs_committer=len(names) + len(others) < rule.people))
    return short


def would_count(short: ShortReview, name: str, policy: Policy) -> bool:
    """Whether an approver's signature would bring a review nearer to its count."""
    person = _person(name, None, _listed(policy))
    return _is_asked(short.rule, person) and not _has_signed(person, short.signed_by)


def _has_signed(person: Marks, signers: Iterable[str]) -> bool:
    return any(not person.isdisjoint(name.casefold().split(",")) for name in signers)


def unreachable(policy: Policy) -> list[ReviewRule]:
    """The reviews of a policy for which it lists too few people whose keys could count.

    Each approver counts, and one more who is only a committer. For a change of the policy, that is the same committer
    in every review.
    """
    lacking, helpers = [], {}
    for rule in policy.reviews:
        approvers = _asked_in(APPROVER, rule, policy)
        committers = _asked_in(COMMITTER, rule, policy) - approvers
        if len(approvers) + bool(committers) < rule.people:
            lacking.append(rule)
        elif len(approvers) < rule.people:
            helpers[rule] = committers
    return lacking if not helpers or set.intersection(*helpers.values()) else [*lacking, *helpers]


def in_words(rule: ReviewRule) -> str:
    """Whom a review asks for, as in "2 of ann, bob"."""
    return f"{rule.people} of {', '.join(rule.by) or 'the approvers and committers'}"


def _reviewers(requirement: Requirement, rule: ReviewRule, path: str, listed: Sequence[Marks]) -> tuple[str, ...]:
    """One name for each person who has signed a path's change, and whom the review asks for."""
    approvers = [
        (by, _person(by, key or _UNKNOWN_KEY, listed))
        for signed, by, key in requirement.signed
        if path in signed.change.paths
    ]
    approvers = [(name, person) for name, person in approvers if _is_asked(rule, person)]
    commits = requirement.change.people.commits if path in requirement.committers else ()
    committers = {
        commit.signer: _person(commit.signer, commit.key or _UNKNOWN_KEY, listed)
        for commit in commits
        if commit.signer and path in commit.entries and people.counts(commit)
    }
    if not committers or not all(_is_asked(rule, person) for person in committers.values()):
        return _distinct(approvers)
    together = requirement.committers[path], Marks().union(*committers.values())
    return max(_distinct(approvers), _distinct([together, *approvers]), key=len)


def _distinct(signers: Sequence[tuple[str, Marks]]) -> tuple[str, ...]:
    """The first name of each person among some signers."""
    persons = _joined(marks for _, marks in signers)
    return tuple(sorted(next(name for name, marks in signers if marks <= person) for person in persons))


def _person(name: str, key: str | None, listed: Sequence[Marks]) -> Marks:
    """A signer, with every name and key that the policy ties to theirs."""
    own = Marks(filter(None, [*name.casefold().split(","), key]))
    return own.union(*(marks for marks in listed if not marks.isdisjoint(own)))


def _is_asked(rule: ReviewRule, person: Marks) -> bool:
    return not rule.by or not person.isdisjoint(map(str.casefold, rule.by))


def _joined(groups: Iterable[Marks]) -> list[Marks]:
    """The groups, with any that share a mark made one."""
    joined: list[Marks] = []
    for marks in groups:
        touching = [other for other in joined if not other.isdisjoint(marks)]
        joined = [other for other in joined if other not in touching] + [marks.union(*touching)]
    return joined


def _listed(policy: Policy) -> list[Marks]:
    """The people of a policy."""
    return _joined(marks for role in PEOPLE for marks in _holders(policy, role))


def _holders(policy: Policy, role: Role, only_usable: bool = False) -> Iterator[Marks]:
    """The names and the key of each line in a role. An authority's line is no one person's."""
    protect = policy.protect or Protect(())
    for signer in (read_signer(line, role.namespace) for line in policy.lines_of(role)):
        if signer.key and not _is_authority(signer) and (could_count(protect, signer) or not only_usable):
            yield Marks([signer.key, *signer.name.casefold().split(",")])
    for key in protect.pgp_committers if role == COMMITTER else ():
        if not only_usable or not (protect.require_touch or key.fingerprint in protect.revoked_fingerprints):
            addresses = re.findall(r"<([^\s<>]+)>", "\n".join(key.user_ids))
            yield Marks([key.fingerprint, *map(str.casefold, [key.name, *addresses])])


def _is_authority(signer: Signer) -> bool:
    return "cert-authority" in signer.line.partition(f" {signer.key}")[0].lower()


def _asked_in(role: Role, rule: ReviewRule, policy: Policy) -> set[Marks]:
    """The people in a role whom a review asks for, and whose keys could count."""
    listed, holders = _listed(policy), list(_holders(policy, role, only_usable=True))
    for signer in map(read_signer, policy.lines_of(role)):
        if signer.key and _is_authority(signer) and could_count(policy.protect or Protect(()), signer):
            patterns = signer.name.casefold().split(",")
            named = [name for name in rule.by if any(fnmatchcase(name.casefold(), one) for one in patterns)]
            anyone = [f"someone {number}" for number in range(rule.people)]
            holders += [Marks([name.casefold()]) for name in (named if rule.by else anyone)]
    persons = (next((person for person in listed if marks <= person), marks) for marks in holders)
    return {person for person in persons if _is_asked(rule, person)}


def _only_revokes(before: Policy, after: Policy) -> bool:
    """Whether two policies differ only in that the later one revokes more keys, and perhaps drops their lines."""
    if before.protect is None or after.protect is None:
        return False
    revoked = after.protect.revoked_keys

    def without_revoked(policy: Policy, protect: Protect) -> Policy:
        pgp_keys = tuple(key for key in protect.pgp_committers if key.fingerprint not in revoked)
        policy = policy._replace(protect=protect._replace(revoked_keys=revoked, pgp_committers=pgp_keys))
        for role in ROLES:
            if lines := policy.lines_of(role):
                policy = policy.with_lines(role, tuple(line for line in lines if read_signer(line).key not in revoked))
        return policy._replace(unusable_signers=())

    is_more = set(before.protect.revoked_keys) < set(revoked)
    # Even the line of a revoked key could tie one person's name to another's.
    adds_none = all(set(after.lines_of(role)) <= set(before.lines_of(role)) for role in ROLES)
    adds_none &= all(key in before.protect.pgp_committers for key in after.protect.pgp_committers)
    return is_more and adds_none and without_revoked(before, before.protect) == without_revoked(after, after.protect)
