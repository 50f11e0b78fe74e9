"""A change on one screen, for a pull request.

All text from a record or a path stands in a code span, where it can be neither markup, a link nor a mention. Every
list is capped, which keeps the whole under the 65,536 characters of a GitHub comment.
"""

from collections.abc import Iterator, Sequence

from delegation_audit.actions.review.change import Review, TaskRow
from delegation_audit.actions.review.facts import verdict
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.records.documents import clip, count
from delegation_audit.report import exceptions
from delegation_audit.report.text import inert, location, summary
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Way

_ITEMS, _ROWS, _PATHS = 6, 20, 3
_ENDS_A_SPAN = str.maketrans({"`": "\\x60", "|": "\\x7c", "<": "\\x3c"})
_GAPS = {
    Gap.EARLIER_TESTS: "passes only with tests that the change alters",
    Gap.FAILED: "failed a check",
    Gap.UNWITNESSED: "has no witness",
    Gap.NOT_SUBMITTED: "is not submitted",
    Gap.NOT_RUNNABLE: "has a check that may not be run",
    Gap.UNCHECKED: "has no check",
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
    shown = clip(inert(clip(text, length)).translate(_ENDS_A_SPAN), length).strip()
    return f"`{shown}`" if shown else "(empty)"


def _some(values: Sequence[str], most: int = _PATHS) -> str:
    return ", ".join(map(code, values[:most])) + f" and {len(values) - most:,} more" * (len(values) > most)


def _capped(lines: list[str], what: str) -> list[str]:
    return lines[:_ITEMS] + [f"... and {len(lines) - _ITEMS:,} more {what}"] * (len(lines) > _ITEMS)


def render(outcome: Outcome, review: Review | None) -> Iterator[str]:
    yield f"## delegation-audit: {summary(outcome).partition(': ')[2]}\n"
    findings = sorted(outcome.findings, key=lambda one: one.severity != ERROR)
    eye = _capped([_finding(one) for one in findings if one.severity == ERROR], "errors")
    eye += (
        _attention(review)
        if review
        else [f"**Exception** {code(exceptions.describe(one), 240)}" for one in list(outcome.exceptions)[:_ITEMS]]
    )
    eye += _capped([_finding(one) for one in findings if one.severity != ERROR], "warnings")
    yield "### Needs a person's eye\n" if eye else "Nothing here needs a person's eye."
    yield from (f"- {line}" for line in eye)
    if review:
        yield from _table(review)
    if review is None or outcome.checked["plans"] or outcome.checked["skipped"]:  # a range counts tracked plans alone
        yield f"\n{summary(outcome).partition(': ')[0].capitalize()}."


def _finding(one: Finding) -> str:
    where = f" at {code(location(one), 120)}" * bool(one.path)
    message = one.message.partition("\n")[0] if one.listed else one.message
    return f"**{one.severity.capitalize()}** {code(one.rule)}{where}: {code(message, 300)}"


def _attention(review: Review) -> Iterator[str]:
    yield from _capped(list(_unaccounted(review)), "groups of paths")
    unfinished = [
        f"**Work of a {outcome} delegate** {code(name)}: {_some([one[:12] for one in commits])}"
        for name, (outcome, commits) in review.unfinished.items()
    ]
    yield from _capped(unfinished, "such delegates")
    if review.unobserved:
        yield f"**Result that no gate has observed since** {_some(review.unobserved, _ITEMS)}"
    widened = [
        f"**Contract widened** {code(one.plan)}, revision {one.revision}, {'signed' if one.signed else 'unsigned'}: "
        + _some([" ".join([each.task or "it", each.what, *each.values]) for each in one.changes])
        for one in review.widened
    ]
    yield from _capped(widened, "revisions")
    yield from _capped(
        [f"**Exception** {code(exceptions.describe(one), 240)}" for one in review.exceptions], "exceptions"
    )
    named = [
        f"**File that a check names** {code(path)}, in {code(check)}" for path, check in review.named_by_checks.items()
    ]
    yield from _capped(named, "such files")
    if review.judges:
        yield f"**CI or the policy changed** {_some(review.judges, _ITEMS)}"


def _unaccounted(review: Review) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for path in review.account.unaccounted:
        nearest = review.account.nearest.get(path)
        groups.setdefault(f" ({code(nearest.delivery.name)} {_GAPS[nearest.gap]})" if nearest else "", []).append(path)
    for why, paths in sorted(groups.items()):
        yield f"**No task accounts for {count(len(paths), 'path')}**{why}: {_some(paths, _ITEMS)}"


def _table(review: Review) -> Iterator[str]:
    account, requirement = review.account, review.account.requirement
    yield f"\n### {count(len(requirement.change.update.changes), 'path')} in {count(review.commits, 'commit')}\n"
    if review.rows:
        yield "| Task | Paths | Delegate | Approver | Gates | Witness |\n|---|---|---|---|---|---|"
        yield from (f"| {' | '.join(_cells(row))} |" for row in review.rows[:_ROWS])
        yield from [f"| and {len(review.rows) - _ROWS:,} more tasks | | | | | |"] * (len(review.rows) > _ROWS)
        yield "\nWhat is **signed** was verified with a listed key. What is *claimed* is the journal's own word."
    others: dict[str, list[str]] = {}
    for path, way in sorted(account.ways.items()):
        if way is Way.COMMITTER:
            others.setdefault(f"**Signed** by the committer {code(requirement.committers[path])}", []).append(path)
        elif way is Way.APPROVER:
            others.setdefault(f"**Signed** by the approver {code(requirement.approvers[path])}", []).append(path)
        elif way is not Way.TASK:
            others.setdefault(f"In {way.value}", []).append(path)
    yield from _capped([f"\n{label}: {_some(paths)}" for label, paths in others.items()], "groups of paths")


def _cells(row: TaskRow) -> Iterator[str]:
    yield code(row.delivery.name)
    yield _some(row.paths)
    earlier = [f"{len(row.delegations) - _PATHS:,} earlier"] * (len(row.delegations) > _PATHS)
    yield ", ".join(earlier + [f"{code(name)} {outcome}" for name, outcome in row.delegations[-_PATHS:]]) or "none"
    one = row.approver
    yield f"{code(one.by)}, {'**signed**' if one.signed else 'unsigned, *claimed*'}" if one else "none"
    passed = sum(gate.exit_code == 0 for gate in row.gates)
    yield (
        f"{passed} of {len(set(row.delivery.task.criteria))} passed, *claimed*"
        if row.delivery.task.criteria
        else "no check"
    )
    seen = max(row.witnesses, key=lambda each: (each.by is not None, each.passed), default=None)
    if seen is None:
        yield "none"
        return
    cell = f"{verdict(seen.passed, seen.checks)}, {f'**signed** by {code(seen.by)}' if seen.by else 'unsigned'}"
    failures = sum(not witness.passed for witness in row.witnesses)
    yield f"{cell}; **FAILED** in {count(failures, 'other run')}" if seen.passed and failures else cell
