"""An account, as findings: for each path, what is missing and who can supply it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.model.finding import Finding, at_file, finding
from delegation_audit.protect.account import Account, Claim, Gap, Witnessed
from delegation_audit.records.documents import clip, printable
from delegation_audit.records.policy import Policy
from delegation_audit.records.statement import Statement
from delegation_audit.records.surface import surface_of
from delegation_audit.rules.protection import CHANGE_UNACCOUNTED, WITNESS_MISSING

_MOST_PATHS, _MOST_REASONS = 50, 20
_SIGNATURE = "a listed committer's signature on each commit that changes it"
_POSTDATED = "the approval of {task} is dated {when}, in the future. A person can sign it again, with a right clock"
_REASONS = {
    Gap.UNWITNESSED: "{task} needs a witness, from CI",
    Gap.UNCHECKED: "{task} has no check for a witness to run. It needs a person's approval of a revision with one",
    Gap.INCOMPLETE: "{task} is not complete. It needs the agent to pass its gates, and to publish or commit the plan",
    Gap.EXPIRED: "the approval of {task}, at {when}, has expired. A person can renew it",
    Gap.NOT_ALLOWED: "it is in the surface of {task}, but not in the allowed_paths of revision {revision}. "
    "It needs a person's approval of a revision that allows it",
    Gap.UNSIGNED: "{task} covers it only in revision {revision}, which needs a listed person's approval",
}


class About(NamedTuple):
    """The update that is judged."""

    ref: str
    tree: str
    start: str | None  # only for a new ref: the commit that it is compared with, or empty
    witnessed: Sequence[Witnessed]
    vouched: Sequence[Statement]


def _reason(account: Account, path: str, is_shared: bool) -> str:
    """For a path that is not accounted for."""
    claim = account.claims.get(path)
    if path in account.guarded:
        return f"the policy needs {_SIGNATURE}"
    if claim is None and path in account.misplaced:
        return f"{account.misplaced[path]}. It needs a person's approval of a task that covers it, or {_SIGNATURE}"
    if claim is None and is_shared:
        return f"it is in shared_paths, so it needs a task that accounts for another path, or {_SIGNATURE}"
    if claim is None:
        return f"no task of a published or tracked plan covers it. It needs a person's approval of one, or {_SIGNATURE}"
    signed = claim.allowed.signed if claim.allowed else None
    postdated = claim.gap is Gap.EXPIRED and claim.allowed and claim.allowed.postdated
    return (_POSTDATED if postdated else _REASONS[claim.gap]).format(
        task=claim.name, revision=claim.contract.revision, when=signed and signed.approval.when
    )


def findings(policy: Policy, about: About, account: Account) -> Iterator[Finding]:
    lacking = [path for path in sorted(account.changes) if path not in account.ways]
    waiting: dict[str, list[str]] = {}
    for path in lacking:
        if path in account.claims and account.claims[path].gap is Gap.UNWITNESSED:
            waiting.setdefault(account.claims[path].name, []).append(path)
    shared = set(surface_of(policy.shared_paths).among(lacking)).difference(account.guarded)
    if waiting:  # a shared path goes with whichever task is waiting
        next(iter(waiting.values())).extend(sorted(shared.difference(*waiting.values())))
    for paths in waiting.values():
        yield _unwitnessed(about, account.claims[paths[0]], paths)
    if rest := sorted(set(lacking).difference(*waiting.values())):
        yield _unaccounted(about, account, {path: _reason(account, path, path in shared) for path in rest})


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_PATHS:,} more" * (len(paths) > _MOST_PATHS)
    return ", ".join(printable(clip(path, 200)) for path in paths[:_MOST_PATHS]) + more


def _seen(about: About) -> str:
    statements = [one.statement for one in about.witnessed]
    if failed := [result.name for one in statements for result in one.results if not result.is_good]:
        return f"its statement has failures: {clip(', '.join(failed))}"
    if statements and not any(one.passed for one in statements):
        return "its statement says that a plan failed the witness's audit"
    if others := [one.tree for one in about.vouched if one.tree != about.tree]:
        return f"the statement that was given is about the tree {others[0][:12]}"
    return "no passing statement of a listed witness has that task"


def _unwitnessed(about: About, claim: Claim, paths: list[str]) -> Finding:
    ref, tree, seen = about.ref, about.tree, _seen(about)
    message = (
        f"{ref} relies on {claim.name} for {_listed(paths)}. That needs a witness from CI for the tree {tree[:12]}, "
        f"under contract {claim.contract.id[:12]}, and {seen}"
    )
    at = at_file(None, f"{tree} {claim.contract.id} {claim.task.id}")
    return finding(WITNESS_MISSING, claim.shelved.replay.place.name, at, message)


def _unaccounted(about: About, account: Account, reasons: dict[str, str]) -> Finding:
    ref, paths, by_reason = about.ref, list(reasons), dict[str, list[str]]()
    for path, why in reasons.items():
        by_reason.setdefault(why, []).append(path)
    lines = [f"{_listed(each)}: {printable(why)}" for why, each in list(by_reason.items())[:_MOST_REASONS]]
    lines += [f"and {len(by_reason) - _MOST_REASONS} more reasons"] * (len(by_reason) > _MOST_REASONS)
    head = f"{printable(ref)} is protected, and nothing accounts for {len(paths):,} of the paths that change"
    if about.start is not None:
        head += f" since {about.start[:12]}" if about.start else ", since it starts from no other protected ref"
    at = at_file(None, "\0".join([ref, *(f"{path}\0{account.changes[path]}" for path in paths)]))
    return finding(CHANGE_UNACCOUNTED, None, at, "\n".join([head, *lines]))._replace(listed=True)


def no_commit(ref: str, new: str) -> Finding:
    message = f"{ref} is protected, and {new[:12]} is not a commit"
    return finding(CHANGE_UNACCOUNTED, None, at_file(None, f"{ref} {new}"), message, hint="push a commit")


def not_forward(ref: str, old: str, new: str | None) -> Finding:
    what = "would be deleted" if new is None else f"is at {old[:12]}, which {new[:12]} does not descend from"
    remedy = (
        "leave the ref"
        if new is None
        else "merge the ref into the branch, or rebase onto it; to undo a commit, revert it"
    )
    hint = f"{remedy}. If it has to go, {CHANGE_UNACCOUNTED.ask}"
    return finding(
        CHANGE_UNACCOUNTED, None, at_file(None, f"{ref} {old} {new}"), f"{ref} is protected, and {what}", hint=hint
    )
