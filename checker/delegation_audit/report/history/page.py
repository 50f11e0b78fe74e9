"""A verified history as one page, for a release. It has no script and loads nothing."""

import pkgutil
from collections.abc import Iterable, Iterator

from delegation_audit.journal.records.documents import clip
from delegation_audit.protect.history.tally import VerifiedUpdate
from delegation_audit.protect.history.verify import Verification
from delegation_audit.report.history import words
from delegation_audit.report.history.formats import shown_findings, spooled
from delegation_audit.report.markup import code, message, safe, sentence

_STYLES = ("delegation_audit.report", "page.css"), ("delegation_audit.report.history", "timeline.css")


def render(verification: Verification, updates: Iterable[VerifiedUpdate]) -> Iterator[str]:
    rows = spooled(updates, _row)
    style = "".join((pkgutil.get_data(*file) or b"").decode() for file in _STYLES)
    title = f"History of {safe(verification.ref.removeprefix('refs/heads/'))}"
    title += f", {safe(verification.asked)}" if verification.asked else ""
    yield '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    yield "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{title}</title><style>{style}</style></head><body><main><h1>{title}</h1>"
    yield f'<p class="verdict {"bad" if verification.outcome.errors else "good"}">{words.result(verification)}</p>'
    yield f'<p class="quiet">{words.start(verification, code)}.</p>'
    yield from (f'<p class="quiet">{sentence(note)}</p>' for note in dict.fromkeys(verification.outcome.notes))
    yield from _findings(verification)
    yield '<div class="summary">'
    sections = words.sections(verification, safe, fingerprints=False)
    keys = {words.TRUSTED: words.trusted(verification, safe), words.KEY_CHANGES: words.key_changes(verification, safe)}
    for heading, lines in sections.items():
        yield f"<section><h2>{heading}</h2>{_list(lines) if lines else '<p>None.</p>'}"
        if lines and heading in keys:
            yield f'<details class="quiet"><summary>Fingerprints</summary>{_list(keys[heading])}</details>'
        yield "</section>"
    yield '</div><section><h2>Timeline</h2><p class="quiet">Oldest first, in UTC. A time in italics is not signed.</p>'
    yield '<ol class="updates">'
    yield from rows
    yield f"</ol></section><footer>{words.LIMITS}</footer></main></body></html>"


def _list(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>"


def _findings(verification: Verification) -> Iterator[str]:
    findings, rest = shown_findings(verification)
    if not findings:
        return
    yield "<section><h2>Findings</h2>"
    for finding in findings:
        link = f' in <a href="#{finding.commit}">{words.short(finding.commit)}</a>' if finding.commit else ""
        yield f'<div class="finding {finding.severity}"><p><b>{finding.severity}</b> {code(finding.rule)}{link}</p>'
        yield f'<p>{message(finding)}</p><p class="quiet">{sentence(finding.hint)}</p></div>'
    yield f'<p class="quiet">{sentence(rest)}</p></section>' if rest else "</section>"


def _row(landed: VerifiedUpdate) -> str:
    when = landed.time.replace("T", " ")[:16]
    lines = [f"<li>{line}</li>" for line in words.rests_on(landed, code)]
    lines += [f'<li class="keys">{words.key_change(change, safe, fingerprints=False)}</li>' for change in landed.keys]
    lines += [f'<li class="excepted">{sentence(exception)}</li>' for exception in landed.exceptions]
    titles = "; ".join(task.title for task in landed.basis.tasks if task.title)
    return (
        f'<li class="update is-{landed.verdict}" id="{landed.new or ""}">'
        f"<time>{when if landed.is_time_signed else f'<i>{when}</i>'}</time>"
        f"<div><p><b>{landed.verdict}</b> {code(words.short(landed.new))} {safe(clip(titles or landed.subject))}</p>"
        f"<ul>{''.join(lines)}</ul></div></li>"
    )
