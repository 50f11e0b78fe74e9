"""The sentences that every format of a verified history shares. `quote` makes a record's text safe in that format."""

from collections.abc import Callable, Iterator

from delegation_audit.journal.records.documents import count
from delegation_audit.protect.history import spans
from delegation_audit.protect.history.tally import CLAIMED, FAILED, VERIFIED, Key, KeyChange, VerifiedUpdate, keys_of
from delegation_audit.protect.history.verify import Verification
from delegation_audit.trust.basis import TaskBasis

Quote = Callable[[str], str]
LIMITS = (
    "Each update is judged by its two tips, under the policy of its time. The start and its keys are taken on trust, "
    "and so is that nobody lent a key. Which commits were tips is the landings' own word."
)
TRUSTED, KEY_CHANGES = "Trusted at the start", "Changes of keys"
_WHY = {
    spans.GIVEN: "as given",
    spans.VERIFY_FROM: "as verify_from says",
    spans.FIRST_POLICY: "the first commit whose policy protects the ref",
    spans.FORK: "where the ref began",
    spans.FIRST_LANDING: "where the first landing says",
}
_MOST_PATHS = 3
_BY_POLICY = {"open": "in open_paths", "records": "in a plan's folder"}


def short(commit: str | None) -> str:
    return commit[:12] if commit else "nothing"


def start(verification: Verification, quote: Quote) -> str:
    """The sentence that says which part of the history was verified, and why it starts there."""
    commit, why, before, _ = verification.start
    lie = "1 commit up to there is" if before == 1 else f"{before:,} commits up to there are"
    return (
        f"{quote(verification.ref)} from {short(commit)}, {_WHY[why]}, to {short(verification.end)}. {lie} not verified"
    )


def result(verification: Verification) -> str:
    tally, outcome = verification.tally, verification.outcome
    verdicts = [f"{tally.verdicts[name]:,} {name}" for name in (VERIFIED, CLAIMED, FAILED) if tally.verdicts[name]]
    line = f"{count(tally.updates, 'update')}, {count(tally.landings, 'landing')}"
    if verdicts:
        line += f" ({', '.join(verdicts)})"
    line += f": {count(outcome.errors, 'error') if outcome.errors else 'no errors'}"
    warnings = len(outcome.findings) - outcome.errors
    return f"{line}, {count(warnings, 'warning')}" if warnings else line


def trusted(verification: Verification, quote: Quote, fingerprints: bool = True) -> list[str]:
    """A line for each key that counts at the start, with all its roles. Without `fingerprints`, for each person."""
    roles: dict[tuple[str, str], dict[str, None]] = {}
    for key in keys_of(verification.start.policy):
        roles.setdefault((key.name, key.fingerprint if fingerprints else ""), {})[key.role] = None
    return [_key(Key(" and ".join(own), *person), quote, fingerprints) for person, own in roles.items()]


def _key(key: Key, quote: Quote, fingerprints: bool) -> str:
    person = f"{quote(key.name)} as {key.role}"
    return f"{person}, {quote(key.fingerprint)}" if fingerprints else person


def key_change(change: KeyChange, quote: Quote, fingerprints: bool = True) -> str:
    return f"{change.change} {'' if fingerprints else 'a key of '}{_key(change.key, quote, fingerprints)}"


def people(verification: Verification, quote: Quote) -> Iterator[str]:
    tally = verification.tally
    for name, number in sorted(tally.task_approvers.items()):
        yield f"{quote(name)} approved {count(number, 'task')}"
    for name, number in sorted(tally.change_approvers.items()):
        yield f"{quote(name)} signed {count(number, 'change')}"
    for name, number in sorted(tally.committers.items()):
        yield f"{quote(name)} signed the commits of {count(number, 'update')}"
    for name, number in sorted(tally.witnesses.items()):
        yield f"{quote(name)} witnessed {count(number, 'task')}"


def key_changes(verification: Verification, quote: Quote, fingerprints: bool = True) -> Iterator[str]:
    for landed in verification.tally.notable:
        signers = ", ".join(map(quote, landed.basis.committers)) or "no committer"
        for change in landed.keys:
            yield f"{short(landed.new)} {key_change(change, quote, fingerprints)}; signed by {signers}"


def exceptions(verification: Verification, quote: Quote) -> Iterator[str]:
    for landed in verification.tally.notable:
        for exception in landed.exceptions:
            yield f"{short(landed.new)} {quote(exception)}"


def sections(verification: Verification, quote: Quote, fingerprints: bool = True) -> dict[str, list[str]]:
    """The lines that a report ends with, keyed by heading."""
    return {
        TRUSTED: trusted(verification, quote, fingerprints),
        "On whose word": list(people(verification, quote)),
        KEY_CHANGES: list(key_changes(verification, quote, fingerprints)),
        "Exceptions": list(exceptions(verification, quote)),
    }


def rests_on(landed: VerifiedUpdate, quote: Quote) -> list[str]:
    """A line for each task, signature or open path on which an update rests."""
    basis = landed.basis
    lines = [task_line(task, quote) for task in basis.tasks]
    lines += [f"commits signed by {quote(name)}" for name in basis.committers]
    paths = ", ".join(map(quote, landed.signed_paths[:_MOST_PATHS]))
    if more := len(landed.signed_paths[_MOST_PATHS:]):
        paths += f" and {more:,} more"
    lines += [
        f"a change {f'of {paths} ' if paths else ''}signed by {quote(name)}"
        + ", despite its checks" * (name in basis.despite_checks)
        for name in basis.approvers
    ]
    lines += [f"{count(basis.paths[way], 'path')} {where}" for way, where in _BY_POLICY.items() if way in basis.paths]
    if not lines and landed.verdict != FAILED and not landed.exceptions:
        return ["no path needs anyone's word"]
    return lines


def task_line(task: TaskBasis, quote: Quote) -> str:
    parts = [f"{quote(task.name)}, approved by {quote(task.approver or 'nobody')}"]
    if task.reopened:
        parts.append("reopened after it had landed")
    if task.checks:
        by = f"witnessed by {quote(task.witness)}" if task.witness else "by an unsigned statement"
        parts.append(f"{', '.join(map(quote, task.checks))} passed, {by}")
    if task.signed_off:
        parts.append(f"{', '.join(map(quote, task.signed_off))} signed off")
    if not task.checks and not task.signed_off:
        parts.append("no witness was asked for")
    return "; ".join(parts)
