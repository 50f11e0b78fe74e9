"""What a person sees of a contract, or of a sign-off, before signing."""

from collections.abc import Iterable, Iterator

from delegation_audit.actions.approve.lines import Line, item, quoted, section
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Signed
from delegation_audit.journal.records.contract import Contract, compute_id
from delegation_audit.journal.records.documents import Json, clip, count
from delegation_audit.journal.records.files import join
from delegation_audit.journal.records.surface import Surface, surface_of
from delegation_audit.journal.rules.chain import revision_documents
from delegation_audit.trust import widening
from delegation_audit.trust.control_files import CONTROL_FILES
from delegation_audit.trust.widening import ScopeChange, TaskScope

_NAME_COLUMN = 24
# Many tasks have docs/, and a caution that is usual goes unread.
_CONTROL_FILES = tuple(pattern for pattern in CONTROL_FILES if not pattern.startswith("docs/"))
_LONGEST = 2000  # characters of one statement, so that none can scroll the rest away


def _change(change: ScopeChange) -> str:
    return " ".join(filter(None, [change.task, change.what, ", ".join(map(quoted, change.values))]))


def _said_once(changes: Iterable[ScopeChange], tasks: int) -> list[str]:
    """A line for each change, with one for all tasks that change in the same way. The plan has `tasks` in all."""
    alike: dict[tuple[str, tuple[str, ...], bool], list[ScopeChange]] = {}
    for change in changes:
        alike.setdefault((change.what, change.values, change.task is None), []).append(change)
    lines = []
    for first, *others in alike.values():
        names = ", ".join(change.task or "" for change in (first, *others))
        said = _change(first._replace(task=f"each of {len(others) + 1} tasks") if others else first)
        lines.append(f"{said}: {names}" if 0 < len(others) < tasks - 1 else said)
    return lines


def _checks(task: TaskScope) -> str:
    if not task.checks:
        return "with NO CHECK"
    checks = []
    for name, check in task.checks:
        suffix = " (or closed without a run)" if name in task.waivable else ""
        checks.append(quoted(check) + suffix)
    return f"checked by {', '.join(dict.fromkeys(checks))}"


def _paths(task: TaskScope) -> str:
    return ", ".join(map(quoted, task.surface)) or "no path"


def _in_a_line(change: ScopeChange, tasks: dict[str, TaskScope]) -> str:
    if change.task and change.what == widening.NEW_TASK:
        task = tasks[change.task]
        parallel = " (parallel)" if task.parallel_safe else ""
        return f"{change.task}{parallel} may change {_paths(task)}, {_checks(task)}"
    return _change(change)


def _new_tasks(tasks: dict[str, TaskScope], width: int) -> Iterator[Line]:
    """Lists the new tasks. What tasks have in common is said once, and the odd ones come first."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for name, task in tasks.items():
        groups.setdefault((_checks(task), task.parallel_safe), []).append(name)
    column = min(max(map(len, tasks), default=0), _NAME_COLUMN)
    for (checks, parallel), names in sorted(groups.items(), key=lambda group: len(group[1])):
        yield from item(f"{count(len(names), 'new parallel task' if parallel else 'new task')}, {checks}:", width)
        for name in names:
            yield from item(f"{name:{column}}  {_paths(tasks[name])}", width, indent="    ")


def _cautions(document: Json, root: str) -> Iterator[str]:
    tasks = widening.tasks_of(document)
    surfaces = {name: Surface(task.surface, root) for name, task in tasks.items()}
    whole = [name for name, surface in surfaces.items() if surface.covers(join(root, "any/path/at.all"))]
    controlling = (
        name for name, surface in surfaces.items() if surface.overlap(surface_of(_CONTROL_FILES), surface_of(()))
    )
    for what, names in (
        ("no check, so complete once started", [name for name, task in tasks.items() if not task.checks]),
        ("may change any path that the plan allows", whole),
        ("may change CI or the policy", [name for name in controlling if name not in whole]),
    ):
        if names:
            yield f"{what}: {', '.join(names)}"


def _heading(live: Json, last: Signed | None, root: str, width: int) -> Iterator[Line]:
    name = f"{quoted(live['plan'])}, revision {live['revision']}, contract {compute_id(live)[:12]}"
    yield from item(name, width, "bold", "")
    if "title" in live:
        yield from item(f"title: {quoted(clip(live['title'], 200))}", width)
    yield from item(f"paths are from {quoted(root) if root else 'the top of the repository'}", width)
    if last:
        signed = f"revision {last.contract.revision}, signed by {quoted(last.by)} at {last.approval.when}"
        yield from item(f"compared with {signed}", width)
    else:
        yield from item("there is no signed revision to compare it with, so all of it is shown as new", width)


def _on_the_way(old: Json | None, between: list[Json], live: Json) -> Iterator[str]:
    """What only the revisions in between allowed."""

    def wider(document: Json) -> list[str]:
        tasks = widening.tasks_of(document)
        return [_in_a_line(change, tasks) for change in widening.changes(old, document) if change.widens]

    shown = set(wider(live))
    for revision in between:
        lines = [line for line in wider(revision) if line not in shown]
        shown.update(lines)
        for line in lines:
            yield f"revision {revision['revision']}: {line}"


def contract_view(
    replay: Replay, last: Signed | None, beyond: list[str], about_checks: list[str], refs: list[str], width: int
) -> Iterator[Line]:
    """The screen for a plan's last revision.

    `beyond` has what the approval widens beyond the contract, `about_checks` the cautions about its checks, and `refs`
    what it opens on each ref.
    """
    revisions, root = revision_documents(replay), replay.place.root
    live = revisions[-1]
    since = last.contract.revision if last else 0
    old = revisions[since - 1] if since else None
    tasks = widening.tasks_of(live)
    changes = widening.changes(old, live)
    cautions = [*_cautions(live, root), *about_checks]
    new = {change.task: tasks[change.task] for change in changes if change.task and change.what == widening.NEW_TASK}
    wider = _said_once((change for change in changes if change.widens and change.task not in new), len(tasks)) + beyond
    passed = list(_on_the_way(old, revisions[since:-1], live))
    reworded = widening.other_changes(old, live) if old else []
    yield from _heading(live, last, root, width)
    yield from purpose(live, width)
    yield from tasks_in_words(replay.chain.final[-1], width)
    if wider or new:
        yield from (Line(""), Line("Widens", "warning"))
        for text in wider:
            yield from item(text, width)
        yield from _new_tasks(new, width)
    yield from section("Also vouches for these unsigned revisions on the way", passed, width, "warning")
    yield from section("Look twice", cautions, width, "warning")
    yield from section("Narrows", _said_once((change for change in changes if not change.widens), len(tasks)), width)
    if reworded:
        yield from section("Also changed; read these in the contract", [", ".join(map(quoted, reworded))], width)
    yield from section("Opens", refs, width)
    total = count(len(wider) + len(new) + len(passed), "widening")
    renews = "; signing renews the approval" if since == len(revisions) else ""
    yield from (Line(""), Line(f"{total}, {len(cautions)} to look at twice{renews}", "bold"))


def signoff_view(
    event: Json, contract: Contract, is_approved: bool, cited: Contract, evidence: str, width: int
) -> Iterator[Line]:
    """The screen for a sign-off, in the words of `contract`.

    Those of the revision that the event has `cited` are never shown in their place.
    """
    statement = contract.statements[event["criterion"]]
    yield from item(f"{quoted(event['plan'])}, the sign-off at seq {event['seq']}", width, "bold", "")
    for name, value in (
        ("task", event["task"]),
        ("criterion", event["criterion"]),
        ("which says", statement),
        ("recorded as by", event["actor"]["identity"]),
        ("at", event["ts"]),
        ("verdict", "met" if event["exit_code"] == 0 else "NOT met"),
        ("note, in the recorder's words", event.get("note", "")),
        ("evidence", event.get("evidence_path", "")),
    ):
        if value:
            yield from item(f"{name}: {quoted(value)}", width)
    yield from item(evidence, width)
    standing = "which is approved" if is_approved else "which NOBODY HAS APPROVED"
    yield from item(f"the criterion is in the words of revision {contract.revision}, {standing}", width)
    if cited.statements.get(event["criterion"]) != statement:
        other = f"the sign-off was recorded under revision {cited.revision}, which words it DIFFERENTLY"
        yield from item(f"{other}. You sign for the words above", width, "warning")


def in_full(text: object) -> str:
    whole = str(text)
    if len(whole) <= _LONGEST:
        return quoted(whole)
    return f"{quoted(whole[:_LONGEST])} and {len(whole) - _LONGEST:,} more characters that are NOT SHOWN"


def purpose(document: Json, width: int) -> Iterator[Line]:
    """The section that says what a plan is for."""
    outcome = document.get("outcome", {})
    lines = [in_full(outcome["statement"])] if outcome.get("statement") else []
    if outcome.get("success_definition"):
        lines.append(f"done when: {in_full(outcome['success_definition'])}")
    lines += [f"not for: {in_full(what)}" for what in outcome.get("out_of_scope", ())]
    yield from section("What it is for", lines, width)


def tasks_in_words(contract: Contract, width: int) -> Iterator[Line]:
    yield from (Line(""), Line("Tasks", "bold"))
    for task in contract.tasks.values():
        yield from item(f"{task.id}  {in_full(task.title)}", width)
        for criterion in task.criteria:
            yield from item(f"- {in_full(contract.statements.get(criterion, criterion))}", width, indent="    ")
