"""One self-contained HTML page for a reviewer. It has no script and loads nothing."""

import html
import pkgutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from delegation_audit.actions.check.disk import Checked
from delegation_audit.actions.review import facts
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import journal, limits
from delegation_audit.journal.records.documents import Json, count
from delegation_audit.report import status, text
from delegation_audit.report.markup import code, message, safe, sentence
from delegation_audit.report.text import describe
from delegation_audit.store.plans.outcome import GrantedException

_ROWS_SHOWN_OPEN = 25
_POSITIONS = 400  # across a row. Marks of one kind that round to one position are drawn once
_LEGEND = {
    "mark start": "task start",
    "mark pass": "gate passed",
    "mark fail": "gate failed",
    "mark witnessed": "witnessed",
    "mark signed": "approval, signed",
    "mark claimed": "approval, only claimed",
    "mark exception": "waived or adopted",
    "bar open": "open",
    "bar completed": "completed",
    "bar failed": "failed or refused",
    "bar cancelled": "cancelled",
    "mark error": "error",
    "mark warning": "warning",
}


class _Mark(NamedTuple):
    """A point on a plan's timeline."""

    seq: int
    kind: str  # its CSS classes
    title: str
    link: str = ""  # an href attribute, with a space before it


def render(checked: Checked, now: float, finished: int = 0) -> str:
    """The page for the checked plans. `finished` is the number of finished plans that were left out."""
    outcome = checked.outcome
    style = (pkgutil.get_data(__package__, "page.css") or b"").decode()
    tone = "bad" if outcome.errors else "good"
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Delegation audit</title><style>{style}</style></head><body><main><h1>Delegation audit</h1>",
        f'<p class="verdict {tone}">{safe(text.summary(outcome).capitalize())}</p>',
    ]
    parts += (f'<p class="quiet">{safe(note)}</p>' for note in outcome.notes)
    left = outcome.findings
    for assessed, plan in status.statuses(checked, now):
        own = [finding for finding in left if _is_about(finding, assessed.replay)]
        left = [finding for finding in left if not _is_about(finding, assessed.replay)]
        parts += _plan(assessed.replay, plan, own)
    if finished:
        parts.append(f'<p class="quiet">{count(finished, "finished plan")}, listed by <code>report --all</code></p>')
    if left:
        parts += ["<section><h2>Other findings</h2>", *_findings(left), "</section>"]
    parts.append(
        "<footer>A pass means that the writer could have written these records, and that nothing recorded earlier "
        "has changed. Only a signature shows who vouches for any of it.</footer></main></body></html>\n"
    )
    return "\n".join(parts)


def _is_about(finding: Finding, replay: Replay) -> bool:
    in_folder = (finding.path or "").startswith(replay.place.label + "/")
    return in_folder or (finding.plan == replay.place.name and finding.commit is not None)


def _plan(replay: Replay, plan: Json, findings: list[Finding]) -> Iterator[str]:
    delegations = plan["delegations"]
    counts = f"{count(plan['events'], 'event')} · {count(len(delegations), 'delegation')}"
    yield f'<section><h2>{safe(plan["plan"])}</h2><p class="quiet">{safe(plan["path"])} · {counts}</p>'
    yield from _timeline(replay, plan, findings)
    for owner in plan["owners"]:
        paths = ", ".join(map(code, owner["paths"]))
        yield f'<p class="owner"><b>{safe(owner["delegation"])}</b> now owns {paths or "no path"}</p>'
    yield from (f'<p class="owner">{safe(line)}</p>' for line in status.remarks(plan))
    yield from _findings(findings)
    if delegations:
        yield from _delegation_table(delegations)
    yield "</section>"


def _details(is_open: bool) -> str:
    return "<details open>" if is_open else "<details>"


def _delegation_table(delegations: list[Json]) -> Iterator[str]:
    yield f"{_details(len(delegations) <= _ROWS_SHOWN_OPEN)}<summary>Delegations ({len(delegations)})"
    headings = "".join(f"<th>{name}</th>" for name in status.COLUMNS)
    yield f'</summary><div class="wide"><table><tr>{headings}</tr>'
    for delegation in delegations:
        cells = []
        for name, cell in zip(status.COLUMNS, status.cells(delegation), strict=True):
            style = "bad" if cell in ("FAILS", "NO") else ""
            cells.append(f'<td data-column="{name}" class="{style}">{html.escape(cell)}</td>')
        yield f"<tr>{''.join(cells)}</tr>"
    yield "</table></div></details>"


def _findings(findings: list[Finding]) -> Iterator[str]:
    if not findings:
        return
    is_open = len(findings) <= _ROWS_SHOWN_OPEN or any(finding.severity == ERROR for finding in findings)
    yield f"{_details(is_open)}<summary>Findings ({len(findings)})</summary>"
    for finding in sorted(findings, key=lambda finding: finding.severity != ERROR):
        yield (
            f'<div class="finding {finding.severity}" id="f{finding.fingerprint}">'
            f"<b>{finding.severity}[{finding.rule}]</b> "
            f"<code>{html.escape(text.location(finding))}</code><br>{message(finding)}"
            f'<br><span class="quiet">Hint: {sentence(finding.hint)} · <code>{finding.fingerprint}</code></span></div>'
        )
    yield "</details>"


def _timeline(replay: Replay, plan: Json, findings: list[Finding]) -> Iterator[str]:
    """The plan's rows of marks and bars, laid out by seq: events come in bursts, and a clock can go backwards."""
    last = max(replay.seq, 1)
    task_marks, bars = _task_marks(replay), _delegation_lanes(replay, plan, last)
    yield '<div class="timeline">'
    if marks := _finding_marks(findings):
        yield _row("<b>Findings</b>", [_lane_of(marks, last)])
    yield _row("<b>Approvals</b>", [_lane_of(_approval_marks(replay, plan), last)])
    if plan["exceptions"]:
        yield _row("<b>Exceptions</b>", [_lane_of(_exception_marks(plan, last), last)])
    for witness in plan["witnessed"]:
        marks = task_marks[witness["task"]]
        marks.append(_witness_mark(witness, max((mark.seq for mark in marks), default=last)))
    contract = replay.live_contract()
    in_contract = list(contract.tasks) if contract else []
    for task in dict.fromkeys([*in_contract, *task_marks, *bars]):
        if contract and task in contract.tasks and replay.complete(contract, contract.tasks[task], replay.seq):
            stage = "complete"
        else:
            stage = "started" if task in replay.state.tasks.starts else "pending"
        label = f'<b>{safe(task)}</b> <span class="quiet">{stage}</span>'
        yield _row(label, [_lane_of(task_marks[task], last), *bars[task]])
    ticks = sorted({1 + (last - 1) * step // 8 for step in range(9)})
    axis = "".join(f'<i style="left:{_percent(seq, last):.2f}%">{seq}</i>' for seq in ticks)
    yield _row('<span class="quiet">seq</span>', [axis])
    legend = "".join(f'<span><a class="{kind}"></a>{name}</span>' for kind, name in _LEGEND.items())
    yield f'</div><p class="legend quiet">{legend}</p>'


def _percent(seq: int, last: int) -> float:
    """How far along a row a seq stands. It is clamped as an integer, since a forged seq can be past any float."""
    return (100 * min(max(seq, 1), last) - 50) / last


def _row(label: str, lanes: Iterable[str]) -> str:
    body = "".join(f'<div class="lane">{lane}</div>' for lane in lanes)
    return f'<div class="row"><div class="label">{label}</div><div class="lanes">{body}</div></div>'


def _lane_of(marks: Iterable[_Mark], last: int) -> str:
    drawn = {(round(_percent(mark.seq, last) * _POSITIONS / 100), mark.kind): mark for mark in marks}
    return "".join(
        f'<a class="mark {kind}" style="left:{_percent(seq, last):.2f}%" title="seq {seq}: {safe(title)}"{link}></a>'
        for seq, kind, title, link in drawn.values()
    )


def _delegation_lanes(replay: Replay, plan: Json, last: int) -> defaultdict[str, list[str]]:
    """Each task's lanes of bars. A delegation goes in the first lane that is free when it starts."""
    lanes: defaultdict[str, list[list[str]]] = defaultdict(list)
    busy_until: defaultdict[str, list[int]] = defaultdict(list)
    for shown in plan["delegations"]:
        delegation = replay.state.delegations[shown["id"]]
        end = delegation.end.seq if delegation.end and delegation.end.seq else last + 1
        bar = _bar(shown, delegation, end, last)
        own, ends = lanes[shown["task"]], busy_until[shown["task"]]
        free = next((number for number, until in enumerate(ends) if until < delegation.seq), None)
        if free is None:
            own.append([bar])
            ends.append(end)
        else:
            own[free].append(bar)
            ends[free] = end
    return defaultdict(list, {task: ["".join(bars) for bars in own] for task, own in lanes.items()})


def _bar(shown: Json, delegation: Delegation, end: int, last: int) -> str:
    left = _percent(delegation.seq, last)
    width = (_percent(end, last) if delegation.end else 100) - left
    name = f"{shown['id']} refused" if shown["outcome"] == "refused" else shown["id"]
    label = safe(name) if width > 1 + 1.1 * len(name) else ""  # one that is cut short would read as another id
    title = safe(f"{shown['id']}: {shown['outcome']}, via {shown['via']}, from seq {delegation.seq}")
    return f'<a class="bar {shown["outcome"]}" style="left:{left:.2f}%;width:{width:.2f}%" title="{title}">{label}</a>'


def _finding_marks(findings: list[Finding]) -> list[_Mark]:
    """A mark for each finding that has a seq. Errors come last, so that they are drawn on top."""
    marks = [
        _Mark(finding.seq, finding.severity, f"{finding.rule}: {finding.message}", f' href="#f{finding.fingerprint}"')
        for finding in findings
        if finding.seq
    ]
    return sorted(marks, key=lambda mark: mark.kind == ERROR)


def _exception_marks(plan: Json, last: int) -> Iterator[_Mark]:
    for exception in plan["exceptions"]:
        yield _Mark(exception["seq"] or last, "exception", describe(GrantedException(**exception)))


def _witness_mark(witness: Json, seq: int) -> _Mark:
    result = facts.witness_result(witness["passed"], witness["checks"])
    title = f"{result} for the witness {witness['by']} at {witness['at']}"
    return _Mark(seq, "witnessed" if witness["passed"] else "witnessed refuted", title)


def _approval_marks(replay: Replay, plan: Json) -> Iterator[_Mark]:
    """Marks for approvals and signed sign-offs.

    A signature has no seq, so it is drawn on the event that it vouches for.
    """
    for contract in replay.approved():
        approver = facts.approver_of(replay, contract)
        seq = replay.at(replay.state.revisions.approved[contract.id]).seq or 1
        if approver:
            kind = "signed" if approver.signed else "claimed"
            yield _Mark(seq, kind, f"revision {contract.revision}, {kind} by {approver.by} at {approver.at}")
    for approval in plan["approvals"]:
        if approval["signoff"]:
            yield _Mark(approval["signoff"], "signed", f"sign-off, signed by {approval['by']} at {approval['at']}")


def _task_marks(replay: Replay) -> defaultdict[str, list[_Mark]]:
    """The starts and the gate runs of each task that has started."""
    marks: defaultdict[str, list[_Mark]] = defaultdict(list)
    for task, seqs in replay.state.tasks.starts.items():
        marks[task] += [_Mark(seq, "start", f"{task} starts") for seq in seqs]
    with suppress(limits.LimitExceeded):
        for line in islice(journal.lines(replay.place), replay.lines):
            run = journal.as_event(line) if b'"gate_run"' in line else None
            if run and run.get("type") == "gate_run" and type(run.get("seq")) is int and str(run.get("task")) in marks:
                title = f"{run.get('criterion')}, exit {run.get('exit_code')}, {run.get('trust')}"
                marks[run["task"]].append(_Mark(run["seq"], "pass" if run.get("exit_code") == 0 else "fail", title))
    return marks
