"""An account, as findings: for each path, what is missing and who can supply it."""

from collections.abc import Iterator, Sequence

from delegation_audit.model.finding import Finding, at_file, finding
from delegation_audit.protect.account import Account, Claim, Gap, Witnessed
from delegation_audit.records.documents import clip, printable
from delegation_audit.records.policy import Policy
from delegation_audit.records.surface import surface_of
from delegation_audit.rules.protection import CHANGE_UNACCOUNTED, WITNESS_MISSING

_MOST_PATHS, _MOST_REASONS = 50, 20
_SIGNATURE = "a listed committer's signature on each commit that changes it"
_REASONS = {
    Gap.UNWITNESSED: "{task} needs a witness, from CI",
    Gap.UNCHECKED: "{task} has no check for a witness to run. It needs a person's approval of a revision with one",
    Gap.INCOMPLETE: "{task} is not complete. It needs the agent to pass its gates, and to publish or commit the plan",
    Gap.EXPIRED: "the approval of {task}, at {when}, has expired. A person can renew it",
    Gap.NOT_ALLOWED: "it is in the surface of {task}, but not in the allowed_paths of revision {revision}. "
    "It needs a person's approval of a revision that allows it",
    Gap.UNSIGNED: "{task} covers it only in revision {revision}, which needs a listed person's approval",
}


def reason(account: Account, path: str) -> str:
    """For a path that is not accounted for."""
    claim = account.claims.get(path)
    if path in account.guarded:
        return f"the policy needs {_SIGNATURE}"
    if claim is None:
        return f"no task of a published or tracked plan covers it. It needs a person's approval of one, or {_SIGNATURE}"
    signed = claim.allowed.signed if claim.allowed else None
    return _REASONS[claim.gap].format(
        task=claim.name, revision=claim.contract.revision, when=signed and signed.approval.when
    )


def findings(
    policy: Policy, ref: str, tree: str, account: Account, witnessed: Sequence[Witnessed]
) -> Iterator[Finding]:
    lacking = [path for path in sorted(account.changes) if path not in account.ways]
    waiting: dict[str, list[str]] = {}
    for path in lacking:
        if path in account.claims and account.claims[path].gap is Gap.UNWITNESSED:
            waiting.setdefault(account.claims[path].name, []).append(path)
    for paths in waiting.values():
        yield _unwitnessed(ref, tree, account.claims[paths[0]], paths, witnessed)
    # A shared path goes with whichever task is waiting.
    settled, shared = {path for paths in waiting.values() for path in paths}, surface_of(policy.shared_paths)
    rest = [
        path
        for path in lacking
        if path not in settled and not (waiting and shared.covers(path) and path not in account.guarded)
    ]
    if rest:
        yield _unaccounted(ref, account, rest)


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_PATHS:,} more" * (len(paths) > _MOST_PATHS)
    return ", ".join(printable(clip(path, 200)) for path in paths[:_MOST_PATHS]) + more


def _unwitnessed(ref: str, tree: str, claim: Claim, paths: list[str], witnessed: Sequence[Witnessed]) -> Finding:
    failed = [result.name for one in witnessed for result in one.statement.results if not result.is_good]
    seen = (
        f"its statement has failures: {clip(', '.join(failed))}"
        if failed
        else "no passing statement of a listed witness has that task"
    )
    message = (
        f"{ref} relies on {claim.name} for {_listed(paths)}. That needs a witness from CI for the tree {tree[:12]}, "
        f"under contract {claim.contract.id[:12]}, and {seen}"
    )
    at = at_file(None, f"{tree} {claim.contract.id} {claim.task.id}")
    return finding(WITNESS_MISSING, claim.shelved.replay.place.name, at, message)


def _unaccounted(ref: str, account: Account, paths: list[str]) -> Finding:
    by_reason: dict[str, list[str]] = {}
    for path in paths:
        by_reason.setdefault(reason(account, path), []).append(path)
    lines = [f"{_listed(each)}: {printable(why)}" for why, each in list(by_reason.items())[:_MOST_REASONS]]
    lines += [f"and {len(by_reason) - _MOST_REASONS} more reasons"] * (len(by_reason) > _MOST_REASONS)
    head = f"{printable(ref)} is protected, and nothing accounts for {len(paths):,} of the paths that change"
    at = at_file(None, "\0".join([ref, *(f"{path}\0{account.changes[path]}" for path in paths)]))
    return finding(CHANGE_UNACCOUNTED, None, at, "\n".join([head, *lines]))._replace(listed=True)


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
