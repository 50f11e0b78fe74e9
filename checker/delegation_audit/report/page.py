"""One self-contained HTML page for a reviewer. It has no script and loads nothing."""

import html
import pkgutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from delegation_audit.actions.check.disk import Checked
from delegation_audit.actions.review import facts
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import journal, limits
from delegation_audit.journal.records.documents import Json, count
from delegation_audit.report import exceptions, status, text
from delegation_audit.store.plans.outcome import Exemption

_ROWS_SHOWN_OPEN = 25
_SLOTS = 400  # marks of one kind that fall in one slot of a row are drawn once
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


def _safe(value: object) -> str:
    return html.escape(text.inert(value))


def render(checked: Checked, now: float) -> str:
    outcome = checked.outcome
    style = (pkgutil.get_data(__package__, "page.css") or b"").decode()
    verdict = "bad" if outcome.errors else "good"
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Delegation audit</title><style>{style}</style></head><body><main><h1>Delegation audit</h1>",
        f'<p class="verdict {verdict}">{_safe(text.summary(outcome).capitalize())}</p>',
    ]
    parts += (f'<p class="quiet">{_safe(note)}</p>' for note in outcome.notes)
    left = outcome.findings
    for judged, plan in status.statuses(checked, now):
        own = [found for found in left if _is_about(found, judged.replay)]
        left = [found for found in left if not _is_about(found, judged.replay)]
        parts += _plan(judged.replay, plan, own)
    if left:
        parts += ["<section><h2>Other findings</h2>", *_findings(left), "</section>"]
    parts.append(
        "<footer>A pass means that the writer could have written these records, and that nothing recorded earlier "
        "has changed. Only a signature shows who vouches for any of it.</footer></main></body></html>\n"
    )
    return "\n".join(parts)


def _is_about(found: Finding, replay: Replay) -> bool:
    in_folder = (found.path or "").startswith(replay.place.label + "/")
    return in_folder or (found.plan == replay.place.name and found.commit is not None)


def _plan(replay: Replay, plan: Json, findings: list[Finding]) -> Iterator[str]:
    delegations = plan["delegations"]
    counts = f"{count(plan['events'], 'event')} · {count(len(delegations), 'delegation')}"
    yield f'<section><h2>{_safe(plan["plan"])}</h2><p class="quiet">{_safe(plan["path"])} · {counts}</p>'
    yield from _timeline(replay, plan, findings)
    for owner in plan["owners"]:
        paths = ", ".join(f"<code>{_safe(path)}</code>" for path in owner["paths"])
        yield f'<p class="owner"><b>{_safe(owner["delegation"])}</b> now owns {paths or "no path"}</p>'
    yield from (f'<p class="owner">{_safe(line)}</p>' for line in status.remarks(plan))
    yield from _findings(findings)
    if delegations:
        yield f"<details{' open' * (len(delegations) <= _ROWS_SHOWN_OPEN)}><summary>Delegations ({len(delegations)})"
        yield (
            '</summary><div class="wide"><table><tr>' + "".join(f"<th>{name}</th>" for name in status.COLUMNS) + "</tr>"
        )
        for one in delegations:
            marked = (
                f'<td data-column="{name}" class="{"bad" * (cell in ("FAILS", "NO"))}">{html.escape(cell)}</td>'
                for name, cell in zip(status.COLUMNS, status.cells(one), strict=True)
            )
            yield f"<tr>{''.join(marked)}</tr>"
        yield "</table></div></details>"
    yield "</section>"


def _findings(findings: list[Finding]) -> Iterator[str]:
    if not findings:
        return
    is_open = len(findings) <= _ROWS_SHOWN_OPEN or any(found.severity == ERROR for found in findings)
    yield f"<details{' open' * is_open}><summary>Findings ({len(findings)})</summary>"
    for found in sorted(findings, key=lambda one: one.severity != ERROR):
        yield (
            f'<div class="finding {found.severity}" id="f{found.fingerprint}"><b>{found.severity}[{found.rule}]</b> '
            f"<code>{html.escape(text.location(found))}</code><br>{_safe(found.message)}"
            f'<br><span class="quiet">Hint: {_safe(found.hint)} · <code>{found.fingerprint}</code></span></div>'
        )
    yield "</details>"


def _timeline(replay: Replay, plan: Json, findings: list[Finding]) -> Iterator[str]:
    """Laid out by seq, not by the clock: events come in bursts, and a clock can go backwards."""
    last = max(replay.seq, 1)

    def at(seq: int) -> float:
        return (100 * min(max(seq, 1), last) - 50) / last  # in integers, since a forged seq can be past any float

    def marks(each: Iterable[tuple[int, str, str, str]]) -> str:
        drawn = {(round(at(seq) * _SLOTS / 100), kind): (seq, title, link) for seq, kind, title, link in each}
        return "".join(
            f'<a class="mark {kind}" style="left:{at(seq):.2f}%" title="seq {seq}: {_safe(title)}"{link}></a>'
            for (_, kind), (seq, title, link) in drawn.items()
        )

    def row(label: str, lanes: Iterable[str]) -> str:
        body = "".join(f'<div class="lane">{lane}</div>' for lane in lanes)
        return f'<div class="row"><div class="label">{label}</div><div class="lanes">{body}</div></div>'

    events, live = _task_marks(replay), replay.live_contract()
    lanes: defaultdict[str, list[tuple[int, list[str]]]] = defaultdict(list)
    for one in plan["delegations"]:
        delegation = replay.state.delegations[one["id"]]
        start, end = delegation.seq, (delegation.end and delegation.end.seq) or last + 1
        width = (at(end) if delegation.end else 100) - at(start)
        name = one["id"] + " refused" * (one["outcome"] == "refused")
        name = _safe(name) * (width > 1 + 1.1 * len(name))  # a label that is cut short would read as another id
        title = _safe(f"{one['id']}: {one['outcome']}, via {one['via']}, from seq {start}")
        style = f"left:{at(start):.2f}%;width:{width:.2f}%"
        bar = f'<a class="bar {one["outcome"]}" style="{style}" title="{title}">{name}</a>'
        own = lanes[one["task"]]
        free = next((number for number, (until, _) in enumerate(own) if until < start), len(own))
        own[free : free + 1] = [(end, [*(own[free][1] if free < len(own) else ()), bar])]
    yield '<div class="timeline">'
    if placed := [found for found in findings if found.seq]:
        each = ((f.seq or 0, f.severity, f"{f.rule}: {f.message}", f' href="#f{f.fingerprint}"') for f in placed)
        yield row("<b>Findings</b>", [marks(sorted(each, key=lambda mark: mark[1] == ERROR))])
    yield row("<b>Approvals</b>", [marks(_approval_marks(replay, plan))])
    if plan["exceptions"]:
        excepted = (
            (one["seq"] or last, "exception", exceptions.describe(Exemption(**one)), "") for one in plan["exceptions"]
        )
        yield row("<b>Exceptions</b>", [marks(excepted)])
    for one in plan["witnessed"]:
        title = f"{facts.verdict(one['passed'], one['checks'])} for the witness {one['by']} at {one['at']}"
        seq = max(mark[0] for mark in events[one["task"]]) if events[one["task"]] else last
        events[one["task"]].append((seq, "witnessed" if one["passed"] else "witnessed refuted", title, ""))
    for task in dict.fromkeys([*(live.tasks if live else ()), *events, *lanes]):
        done = live and task in live.tasks and replay.complete(live, live.tasks[task], replay.seq)
        stage = "complete" if done else "started" if task in replay.state.tasks.starts else "pending"
        label = f'<b>{_safe(task)}</b> <span class="quiet">{stage}</span>'
        yield row(label, [marks(events[task]), *("".join(bars) for _, bars in lanes[task])])
    ticks = sorted({1 + (last - 1) * step // 8 for step in range(9)})
    yield row('<span class="quiet">seq</span>', ["".join(f'<i style="left:{at(seq):.2f}%">{seq}</i>' for seq in ticks)])
    legend = "".join(f'<span><a class="{kind}"></a>{name}</span>' for kind, name in _LEGEND.items())
    yield f'</div><p class="legend quiet">{legend}</p>'


def _approval_marks(replay: Replay, plan: Json) -> Iterator[tuple[int, str, str, str]]:
    """A signature has no seq, so it is drawn on the approval event or the sign-off that it vouches for."""
    for contract in replay.approved():
        one, seq = facts.approver_of(replay, contract), replay.at(replay.state.revisions.approved[contract.id]).seq or 1
        if one:
            kind = "signed" if one.signed else "claimed"
            yield seq, kind, f"revision {contract.revision}, {kind} by {one.by} at {one.at}", ""
    for each in (each for each in plan["approvals"] if each["signoff"]):
        yield each["signoff"], "signed", f"sign-off, signed by {each['by']} at {each['at']}", ""


def _task_marks(replay: Replay) -> defaultdict[str, list[tuple[int, str, str, str]]]:
    found: defaultdict[str, list[tuple[int, str, str, str]]] = defaultdict(list)
    for task, seqs in replay.state.tasks.starts.items():
        found[task] += [(seq, "start", f"{task} starts", "") for seq in seqs]
    with suppress(limits.LimitExceeded):
        for _, line in zip(range(replay.lines), journal.lines(replay.place), strict=False):
            run = journal.as_event(line) if b'"gate_run"' in line else None
            if run and run.get("type") == "gate_run" and type(run.get("seq")) is int and str(run.get("task")) in found:
                title = f"{run.get('criterion')}, exit {run.get('exit_code')}, {run.get('trust')}"
                found[run["task"]].append((run["seq"], "pass" if run.get("exit_code") == 0 else "fail", title, ""))
    return found
