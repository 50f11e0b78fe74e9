"""A change on one screen, for a pull request.

All text from a record or a path stands in a code span, where it can be neither markup, a link nor a mention. Every
list is capped, which keeps the whole under the 65,536 characters of a GitHub comment.
"""

from collections.abc import Iterator, Sequence

from delegation_audit.actions.review.change import Review, TaskRow
from delegation_audit.actions.review.facts import witness_result
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.records.documents import clip, count
from delegation_audit.report.text import describe, inert, location, summary
from delegation_audit.store.plans.outcome import GrantedException, Outcome
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Way, is_among_submissions

_ITEMS, _ROWS, _PATHS = 6, 20, 3
_ENDS_A_SPAN = str.maketrans({"`": "\\x60", "|": "\\x7c", "<": "\\x3c"})
_GAPS = {
    Gap.EARLIER_TESTS: "passes only with tests that the change alters",
    Gap.FAILED: "failed a check",
    Gap.UNWITNESSED: "has no witness",
    Gap.NOT_SUBMITTED: "is not submitted",
    Gap.NOT_RUNNABLE: "has a check that may not be run",
    Gap.PREREQUISITE: "has no check, and needs tasks that have not landed",
    Gap.UNCHECKED: "has no check that the witness can run",
    Gap.SIGNOFF: "has no signed sign-off for this change",
    Gap.INCOMPLETE: "is not complete",
    Gap.EXPIRED: "has an approval that has expired",
    Gap.POSTDATED: "has an approval that is dated in the future",
    Gap.NOT_ALLOWED: "is not allowed them by its plan's allowed_paths",
    Gap.LANDED: "has already landed",
    Gap.NOT_OPENED: "may have landed already",
    Gap.WITHDRAWN: "has had its approval withdrawn",
    Gap.UNLISTED: "was last approved with a key that is not listed",
    Gap.MOVED: "is approved at another root",
    Gap.OTHER_HISTORY: "was approved on a commit that this ref does not have",
    Gap.OTHER_REF: "is approved for another ref",
    Gap.FORMAT_1: "has only an approval of format 1",
    Gap.UNSIGNED: "has them only in an unsigned revision",
}


def code(text: object, length: int = 80) -> str:
    """Untrusted text as a code span of at most `length` characters."""
    shown = clip(inert(clip(text, length)).translate(_ENDS_A_SPAN), length).strip()
    return f"`{shown}`" if shown else "(empty)"


def _some(values: Sequence[str], most: int = _PATHS) -> str:
    shown = ", ".join(map(code, values[:most]))
    return f"{shown} and {len(values) - most:,} more" if len(values) > most else shown


def _capped(lines: list[str], what: str) -> list[str]:
    if len(lines) <= _ITEMS:
        return lines
    return [*lines[:_ITEMS], f"... and {len(lines) - _ITEMS:,} more {what}"]


def render(outcome: Outcome, review: Review | None) -> Iterator[str]:
    yield f"## delegation-audit: {summary(outcome).partition(': ')[2]}\n"
    items = _capped([_finding(finding) for finding in outcome.findings if finding.severity == ERROR], "errors")
    if review:
        items += _attention(review)
    else:
        items += map(_exception, list(outcome.exceptions)[:_ITEMS])
    items += _capped([_finding(finding) for finding in outcome.findings if finding.severity != ERROR], "warnings")
    yield "### Needs a person's eye\n" if items else "Nothing here needs a person's eye."
    yield from (f"- {line}" for line in items)
    if review:
        yield from _table(review)
    if review is None or outcome.checked["plans"] or outcome.checked["skipped"]:  # a range counts tracked plans alone
        yield f"\n{summary(outcome).partition(': ')[0].capitalize()}."


def _finding(finding: Finding) -> str:
    where = f" at {code(location(finding), 120)}" if finding.path else ""
    message = finding.message.partition("\n")[0] if finding.listed else finding.message
    return f"**{finding.severity.capitalize()}** {code(finding.rule)}{where}: {code(message, 300)}"


def _exception(exception: GrantedException) -> str:
    return f"**Exception** {code(describe(exception), 240)}"


def _attention(review: Review) -> Iterator[str]:
    yield from _capped(list(_unaccounted(review)), "groups of paths")
    requirement = review.account.requirement
    if requirement.despite_checks:
        yield f"**Signed despite its checks** by {_some(requirement.despite_checks)}"
    if reopened := [own.name for own in requirement.deliveries if own.task.id in own.grant.reopened]:
        yield f"**Reopened after it had landed** {_some(reopened, _ITEMS)}"
    unfinished = [
        f"**Work of a {outcome} delegate** {code(name)}: {_some([commit[:12] for commit in commits])}"
        for name, (outcome, commits) in review.unfinished.items()
    ]
    yield from _capped(unfinished, "such delegates")
    if review.unobserved:
        yield f"**Result that no gate has observed since** {_some(review.unobserved, _ITEMS)}"
    widened = []
    for revision in review.widened:
        signed = "signed" if revision.signed else "unsigned"
        changes = _some([" ".join([change.task or "it", change.what, *change.values]) for change in revision.changes])
        widened.append(f"**Contract widened** {code(revision.plan)}, revision {revision.revision}, {signed}: {changes}")
    yield from _capped(widened, "revisions")
    yield from _capped([_exception(exception) for exception in review.exceptions], "exceptions")
    named = [
        f"**File that a check names** {code(path)}, in {code(check)}" for path, check in review.named_by_checks.items()
    ]
    yield from _capped(named, "such files")
    if review.control_files:
        yield f"**CI or the policy changed** {_some(review.control_files, _ITEMS)}"


def _unaccounted(review: Review) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for path in review.account.unaccounted:
        nearest = review.account.nearest.get(path)
        why = f" ({code(nearest.delivery.name)} {_GAPS[nearest.gap]})" if nearest else ""
        groups.setdefault(why, []).append(path)
    for why, paths in sorted(groups.items()):
        yield f"**No task accounts for {count(len(paths), 'path')}**{why}: {_some(paths, _ITEMS)}"


def _table(review: Review) -> Iterator[str]:
    account, requirement = review.account, review.account.requirement
    yield f"\n### {count(len(requirement.change.update.changes), 'path')} in {count(review.commits, 'commit')}\n"
    if review.rows:
        yield "| Task | Paths | Delegate | Approver | Gates | Witness |\n|---|---|---|---|---|---|"
        yield from (f"| {' | '.join(_cells(row))} |" for row in review.rows[:_ROWS])
        if len(review.rows) > _ROWS:
            yield f"| and {len(review.rows) - _ROWS:,} more tasks | | | | | |"
        yield "\nWhat is **signed** was verified with a listed key. What is *claimed* is the journal's own word."
    others: dict[str, list[str]] = {}
    for signed, by, _ in requirement.signed:
        own = others.setdefault(f"**Signed** by the approver {code(by)}", [])
        own += [path for path in sorted(signed.change.paths) if path not in own and not is_among_submissions(path)]
    for path, way in sorted(account.ways.items()):
        if way is Way.COMMITTER:
            others.setdefault(f"**Signed** by the committer {code(requirement.committers[path])}", []).append(path)
        elif way not in (Way.TASK, Way.APPROVER):
            others.setdefault(f"In {way.value}", []).append(path)
    yield from _capped([f"\n{label}: {_some(paths)}" for label, paths in others.items()], "groups of paths")


def _cells(row: TaskRow) -> list[str]:
    return [code(row.delivery.name), _some(row.paths), _delegates(row), _approver(row), _gates(row), _witness(row)]


def _delegates(row: TaskRow) -> str:
    shown = [f"{code(name)} {outcome}" for name, outcome in row.delegations[-_PATHS:]]
    if len(row.delegations) > _PATHS:
        shown.insert(0, f"{len(row.delegations) - _PATHS:,} earlier")
    return ", ".join(shown) or "none"


def _approver(row: TaskRow) -> str:
    if row.approver is None:
        return "none"
    return f"{code(row.approver.by)}, {'**signed**' if row.approver.signed else 'unsigned, *claimed*'}"


def _gates(row: TaskRow) -> str:
    criteria = set(row.delivery.task.criteria)
    if not criteria:
        return "no check"
    passed = sum(gate.exit_code == 0 for gate in row.gates)
    return f"{passed} of {len(criteria)} passed, *claimed*"


def _witness(row: TaskRow) -> str:
    """The cell for a task's best statement: a signed one before an unsigned, and then one that passed."""
    best = max(row.witnesses, key=lambda witness: (witness.by is not None, witness.passed), default=None)
    if best is None:
        return "none"
    signer = f"**signed** by {code(best.by)}" if best.by else "unsigned"
    cell = f"{witness_result(best.passed, best.checks)}, {signer}"
    failures = sum(not witness.passed for witness in row.witnesses)
    return f"{cell}; **FAILED** in {count(failures, 'other run')}" if best.passed and failures else cell
