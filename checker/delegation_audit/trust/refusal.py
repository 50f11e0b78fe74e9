"""An account, as findings: for each path, what is missing and who can supply it."""

from collections.abc import Iterator, Sequence

from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.model.signatures import BAD_SIGNATURE, REVOKED_KEY, UNLISTED_KEY, UNTOUCHED
from delegation_audit.journal.records.documents import clip, printable
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.journal.rules.protection import (
    CHANGE_UNACCOUNTED,
    COMMIT_UNACCOUNTED,
    REVIEW_MISSING,
    SUBMISSION_INVALID,
    WITNESS_FLAKY,
)
from delegation_audit.trust import check_refusals, people
from delegation_audit.trust.check_refusals import OWN_WORK, listed
from delegation_audit.trust.commits import Stray
from delegation_audit.trust.decide import Account, TaskStanding
from delegation_audit.trust.evidence import CommitChange, VoidChange
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.reviews import ShortReview, in_words
from delegation_audit.trust.runs import Seen

_MOST_REASONS, _MOST_COMMITS = 20, 5
_SIGNATURE = "a listed committer's signature on each commit that changes it"
_AGAIN = "It needs a person to approve the plan again"
_NOT_RUN = "has a check that is not run, since it names a file in the plan's folder, which git does not track"
_NOT_LISTED = (None, UNLISTED_KEY, BAD_SIGNATURE)  # any other problem is worth its own words
_REASONS = {
    Gap.EARLIER_TESTS: "{task} passes only with tests that the change alters",
    Gap.FAILED: "a check of {task} failed for the witness",
    Gap.UNWITNESSED: "{task} needs a witness",
    Gap.NOT_SUBMITTED: "{task} is not submitted. It needs the agent to run `delegation-audit submit`",
    Gap.NOT_RUNNABLE: "a check of {task} is no command of an allowed class, so no witness runs it. "
    "It needs a person's approval of a revision that allows it",
    Gap.PREREQUISITE: "{task} {unchecked}, so it lands only after or with the tasks that it needs: {prerequisites}",
    Gap.UNCHECKED: "{task} {unchecked}, and the policy has no `checks` to stand in. It needs a person to add those, "
    "to approve a revision with a check that the witness can run, or to sign the change (approve --change)",
    Gap.SIGNOFF: "{task} is closed by a sign-off that no listed person has signed for this very change to {ref}, "
    "or whose signature has expired. It needs a person to sign the sign-off for the work as it is now "
    "(approve --signoff)",
    Gap.INCOMPLETE: "{task} is not complete. It needs the agent to pass its gates, and to publish or commit the plan",
    Gap.EXPIRED: "the approval of {task}, at {when}, has expired. A person can renew it",
    Gap.POSTDATED: "the approval of {task} is dated {when}, in the future. "
    "A person can sign it again, with a right clock",
    Gap.NOT_ALLOWED: "it is in the surface of {task}, but not in the allowed_paths of revision {revision}. "
    "It needs a person's approval of a revision that allows it",
    Gap.LANDED: "{task} has already landed, in commit {commit}, and a task lands once. "
    "It needs a new task, or a person to reopen this one (approve --reopen {id})",
    Gap.NOT_OPENED: "{task} was complete under an approval of format 1, so it may have landed. "
    "It needs a person to reopen it (approve --reopen {id})",
    Gap.WITHDRAWN: "the approval of {task} was withdrawn at {when}. " + _AGAIN,
    Gap.UNLISTED: "the newest approval of {task} {uncounted}, and an earlier one does not come back. " + _AGAIN,
    Gap.MOVED: "the newest approval of {task} is for the plan at another root. " + _AGAIN,
    Gap.OTHER_HISTORY: "{task} was approved on a commit that {ref} does not have, as for another repository. " + _AGAIN,
    Gap.OTHER_REF: "{task} is approved for another ref. It needs a person to approve it for this one "
    "(approve --ref {ref})",
    Gap.FORMAT_1: "the approval of {task} is of format 1, which names no ref. It needs a person to approve the plan "
    "again (approve, with --reopen {id} if the task is complete), and the agent to run `delegation-audit submit`",
    Gap.UNSIGNED: "{task} covers it only in revision {revision}, which needs a listed person's approval",
}


def findings(account: Account, policy: Policy, since: str = "") -> Iterator[Finding]:
    """The findings of an account. `since` ends the heading, for a ref that is new."""
    for path, problem in account.requirement.invalid.items():
        entry = account.requirement.change.update.changes[path].new
        yield finding(SUBMISSION_INVALID, None, at_file(path, f"{path} {entry}"), f"this file {problem}")
    waiting: dict[str, tuple[TaskStanding, list[str]]] = {}
    rest = []
    for path in account.unaccounted:
        standing = account.nearest.get(path)
        if standing and standing.gap in (Gap.EARLIER_TESTS, Gap.FAILED, Gap.UNWITNESSED):
            waiting.setdefault(standing.delivery.name, (standing, []))[1].append(path)
        else:
            rest.append(path)
    for standing, paths in waiting.values():
        yield check_refusals.of_task(account, standing.delivery, standing.seen or Seen(standing.gap), paths)
    told = {(standing.gap, _check_of(standing.seen)) for standing, _ in waiting.values()}
    if account.policy_checks.gap and (account.policy_checks.gap, _check_of(account.policy_checks)) not in told:
        yield check_refusals.of_policy(account)
    if rest:
        yield _unaccounted(account, policy, rest, since)
    if account.strays:
        yield _strayed(account)
    if account.unreviewed:
        yield _unreviewed(account)
    tree = account.requirement.change.update.new_tree
    for result in account.flaky:
        message = f"{result.name} has both passed and failed on the tree {tree[:12]}: {clip(result.check)}"
        yield finding(WITNESS_FLAKY, result.contract.plan, at_file(None, f"{tree} {result.check}"), message)


def _check_of(seen: Seen | None) -> tuple[str, str] | None:
    """The root and the command of the check that fell short. A task's check is often one of the policy's too."""
    return (seen.result.contract.root, seen.result.check) if seen and seen.result else None


def why_short(standing: TaskStanding, ref: str) -> str:
    """Why a task accounts for nothing, and who can help."""
    delivery = standing.delivery
    grant = delivery.grant
    uncounted = grant.plan.problems.get(grant.newest.approval.signature) if grant.newest else None
    if uncounted not in (REVOKED_KEY, UNTOUCHED):
        uncounted = "is not signed by a key that is listed and valid now"
    return _REASONS[standing.gap].format(
        task=delivery.name,
        id=delivery.task.id,
        ref=ref,
        uncounted=uncounted,
        unchecked=_NOT_RUN if delivery.criteria else "has no check for a witness to run",
        prerequisites=", ".join(grant.prerequisites(delivery.task.id)) if standing.gap is Gap.PREREQUISITE else "",
        revision=delivery.contract.revision,
        when=grant.newest.approval.when if grant.newest else "",
        commit=grant.landed.get(delivery.task.id, "")[:12],
    )


def reasons(account: Account, policy: Policy, paths: Sequence[str]) -> list[str]:
    """A line for each reason, with the paths that it is about."""
    by_reason: dict[str, list[str]] = {}
    for path in paths:
        by_reason.setdefault(_why_unaccounted(account, policy, path), []).append(path)
    lines = [f"{listed(own)}: {printable(why)}" for why, own in list(by_reason.items())[:_MOST_REASONS]]
    if len(by_reason) > _MOST_REASONS:
        lines.append(f"and {len(by_reason) - _MOST_REASONS} more reasons")
    return lines


def _why_unaccounted(account: Account, policy: Policy, path: str) -> str:
    """Why nothing accounts for one path, and who can help."""
    requirement = account.requirement
    update, kinds = requirement.change.update, requirement.change.kinds
    if path in kinds.policy:
        return f"the policy needs {_SIGNATURE}"
    if path not in update.changes:
        return (
            f"an unsigned commit puts back what the signed commit {requirement.disturbed[path][:12]} made of it, "
            "and a signed commit lands whole"
        )
    if path in kinds.control:
        return "it decides how changes are judged, so it needs a person, whatever a task or open_paths allows"
    if standing := account.nearest.get(path):
        if path == standing.delivery.submission:
            return f"{why_short(standing, update.ref)}. If the change does not need that task, delete this file"
        return why_short(standing, update.ref)
    if path in kinds.misplaced:
        return f"{kinds.misplaced[path]}. It needs a person's approval of a plan that covers it"
    if surface_of(policy.shared_paths).covers(path):
        return "it is in shared_paths, so it goes along only with a task's work, under allowed_paths that have it"
    return (
        "no task of a published or tracked plan covers it. It needs a person's yes, "
        "or their approval of a task that does"
    )


def _unaccounted(account: Account, policy: Policy, paths: list[str], since: str) -> Finding:
    """The one finding for all paths that nothing accounts for."""
    change = account.requirement.change
    ref, changes = change.update.ref, change.update.changes
    heading = f"{printable(ref)} is protected, and nothing accounts for {len(paths):,} of the paths that change{since}"
    lines = [heading, *reasons(account, policy, paths), *_void_signatures(change.people.commits, paths)]
    lines += [*_misplacing(change.people.commits, paths), *_void_changes(change.people.void_changes, paths), OWN_WORK]
    entries = (f"{path}\0{changes[path].new if path in changes else ''}" for path in paths)
    at = at_file(None, "\0".join([ref, *entries]))
    return finding(CHANGE_UNACCOUNTED, None, at, "\n".join(lines))._replace(listed=True)


def _void_signatures(commits: Sequence[CommitChange], paths: list[str]) -> Iterator[str]:
    """A line for each signed commit that changes one of the paths, and does not count."""
    void = [
        commit
        for commit in commits
        if commit.has_signature and not people.counts(commit) and not commit.entries.keys().isdisjoint(paths)
    ]
    for commit in void[:_MOST_COMMITS]:
        if commit.problem not in _NOT_LISTED:
            why = f"that does not count: it {commit.problem}"
        elif commit.signer is None:
            why = "not with a committer's key that is listed and valid now"
        elif commit.is_delegates:
            why = "it has a Delegation trailer, so it is no person's"
        elif commit.was_squashed:
            why = "its branch has been squashed into the ref, and a signed commit lands once"
        else:
            why = "the ref has held its change before and no longer does, and a signed commit lands once"
        yield f"The commit {commit.id[:12]} is signed, but {why}"


def _misplacing(commits: Sequence[CommitChange], paths: list[str]) -> Iterator[str]:
    """A line for each unsigned merge that has moved a signed change of one of the paths."""
    merges = [commit for commit in commits if not set(paths).isdisjoint(commit.misplaced)]
    for merge in merges[:_MOST_COMMITS]:
        yield (
            f"The unsigned merge {merge.id[:12]} has {listed(sorted(merge.misplaced))} otherwise than one clean merge "
            "of the signed commits and the ref would. Merge the ref's tip straight into the last signed commit"
        )


def _void_changes(changes: Sequence[VoidChange], paths: list[str]) -> Iterator[str]:
    about_paths = [void for void in changes if not void.signed.change.paths.keys().isdisjoint(paths)]
    for signed, problem in about_paths[:_MOST_COMMITS]:
        yield f"The signed change {signed.name} {problem}"


def stray_lines(strays: Sequence[Stray]) -> list[str]:
    """A line for each commit that does what nothing accounts for."""
    lines = [f"{stray.commit[:12]} {_how_it_strays(stray)}" for stray in strays[:_MOST_REASONS]]
    return [*lines, f"and {len(strays) - len(lines):,} more"] if len(strays) > len(lines) else lines


def _how_it_strays(stray: Stray) -> str:
    if stray.is_unrelated:
        return "starts or merges a history that has nothing in common with this repository's"
    faults = []
    if stray.paths:
        faults.append(f"is unsigned, and changes {listed(stray.paths)}")
    if stray.spends:
        tasks = listed([f"{key.plan}/{key.task}" for key in stray.spends])
        faults.append(f"has a submission of {tasks}, which this update would spend and does not deliver")
    return "; it ".join(faults)


def _strayed(account: Account) -> Finding:
    """The one finding for all commits that stray."""
    ref, strays = account.requirement.change.update.ref, account.strays
    heading = (
        f"{printable(ref)} is protected, and nothing accounts for {len(strays):,} of the commits that it would gain"
    )
    lines = [heading, *stray_lines(strays), "Each commit answers for what it does, even if a later one puts that back"]
    at = at_file(None, " ".join([ref, *sorted(stray.commit for stray in strays)]))
    return finding(COMMIT_UNACCOUNTED, None, at, "\n".join(lines))._replace(listed=True)


def why_unreviewed(short: ShortReview) -> str:
    """What a review asks for, and who has signed so far."""
    if short.is_unreachable:
        return f"the new policy has a review by {in_words(short.rule)}, and lists too few such people"
    so_far = f"{' and '.join(short.signed_by)} signed it so far" if short.signed_by else "nobody has signed it yet"
    how = ". The other approvers are too few, so a committer among those has to sign each commit that changes it"
    return f"it needs a review by {in_words(short.rule)}, and {so_far}{how if short.needs_committer else ''}"


def _unreviewed(account: Account) -> Finding:
    """The one finding for all reviews that lack people."""
    update = account.requirement.change.update
    paths = sorted({path for short in account.unreviewed for path in short.paths})
    lines = [f"{printable(update.ref)} is protected, and {len(paths):,} of the paths that change lack a review"]
    lines += [
        f"{listed(short.paths)}: {printable(why_unreviewed(short))}" for short in account.unreviewed[:_MOST_REASONS]
    ]
    lines.append("Signed commits count together as one person, and each other approver's signed change as one more")
    at = at_file(None, "\0".join([update.ref, *(f"{path}\0{update.changes[path].new}" for path in paths)]))
    return finding(REVIEW_MISSING, None, at, "\n".join(lines))._replace(listed=True)


def no_commit(ref: str, new: str) -> Finding:
    """The finding for a push of something other than a commit."""
    message = f"{ref} is protected, and {new[:12]} is not a commit"
    return finding(CHANGE_UNACCOUNTED, None, at_file(None, f"{ref} {new}"), message, hint="push a commit")


def not_forward(ref: str, old: str, new: str | None) -> Finding:
    """The finding for a ref that would be rewound or deleted."""
    if new is None:
        what, remedy = "would be deleted", "leave the ref"
    else:
        what = f"is at {old[:12]}, which {new[:12]} does not descend from"
        remedy = "merge the ref into the branch, or rebase onto it; to undo a commit, revert it"
    hint = f"{remedy}. If it has to go, {CHANGE_UNACCOUNTED.ask}"
    at = at_file(None, f"{ref} {old} {new}")
    return finding(CHANGE_UNACCOUNTED, None, at, f"{ref} is protected, and {what}", hint=hint)


def no_clean_merge(ref: str, old: str, new: str) -> Finding:
    """The finding for a branch that conflicts with the ref."""
    message = f"{ref} is protected and is at {old[:12]}, which {new[:12]} does not descend from or merge into cleanly"
    hint = "merge the ref into the branch, or rebase onto it, and resolve what conflicts"
    return finding(CHANGE_UNACCOUNTED, None, at_file(None, f"{ref} {old} {new}"), message, hint=hint)
