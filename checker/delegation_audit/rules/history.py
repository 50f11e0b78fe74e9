"""History: nothing that a baseline recorded has changed or vanished."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from delegation_audit.records import journal, layout, limits
from delegation_audit.records.files import FILE, FOLDER, Entry, Place, walk
from delegation_audit.rules.chain import peek
from delegation_audit.rules.finding import ERROR, WARNING, At, Finding, Rule, at_file, finding
from delegation_audit.rules.inspection import sha256, with_lf
from delegation_audit.rules.replay import Audit
from delegation_audit.rules.seals import read_seal

HISTORY_REWRITTEN = Rule(
    "history-rewritten",
    "Against the baseline, an event, revision, manifest, gate log, digested result, prompt or request has changed "
    "or vanished, or a seal or checkpoint has gone backwards.",
    "Records are only ever added to. An edit can be legal in every other way.",
    "The journal is cut back to before a failure.",
    "put back what the baseline has, and only append to it; if the change is meant, waive this",
)
PLAN_REMOVED = Rule(
    "plan-removed",
    "A whole plan is gone, and git still has it. An error for a tracked plan with a delegation open.",
    "Removing a plan also removes its claim on a delegate's work.",
    "A plan folder is deleted while d1 is still running.",
    "nothing to do if the plan is finished; if a delegation is open, put the plan back and collect or cancel it first",
    WARNING,
)


def rewritten(plan: str | None, path: str, content: str, message: str, hint: str | None = None) -> Finding:
    return finding(HISTORY_REWRITTEN, plan, at_file(path, content), message, hint=hint)


def replaced(place: Place, old_id: str, new_id: str) -> Finding:
    message = f"the plan began under contract {old_id[:12]}, and a different one, {new_id[:12]}, has taken its place"
    hint = "put the plan back; to start over, give the new plan a new name"
    return rewritten(place.name, f"{place.label}/{layout.CONTRACT}", f"{old_id} {new_id}", message, hint)


def removed(base: Audit, plan_id: str, tracked: bool = True) -> Finding:
    open_now = base.open if tracked else ()
    message = f"the plan is gone, while delegation {open_now[0]} is open" if open_now else "the plan is gone"
    at = at_file(base.place.label, f"{plan_id} {open_now}")
    return finding(PLAN_REMOVED, base.place.name, at, message, severity=ERROR if open_now else WARNING)


def compare(base: Place, new: Audit, appended_to: int | None = None) -> tuple[list[Finding], int]:
    """The findings, and how many lines the baseline has. `appended_to` is that number, if its bytes are a prefix."""
    found, count = ([], appended_to) if appended_to is not None else _compare_events(base, new.place)
    for path, entry in _changed(base, new.place, ""):
        kind = _protected(new, path, count)
        if kind and not _same_content(base, entry, new, path):
            now = new.place.follow(f"{new.place.folder}/{path}")
            content = sha256(with_lf(new.place.files.chunks(now.entry))) if now and now.entry.kind == FILE else ""
            message = f"this {kind} was already recorded, and {'has changed' if now else 'is gone'}"
            found.append(rewritten(new.place.name, f"{new.place.label}/{path}", f"{path} {content}", message))
    if new.state and new.state.context.policy.signers:
        was, now_sealed = _sealed_to(base, layout.SEAL), _sealed_to(new.place, layout.SEAL, layout.PENDING_SEAL)
        if now_sealed < was:
            message = f"the seal covered {was} events, and now covers {now_sealed}"
            found.append(rewritten(new.place.name, f"{new.place.label}/{layout.SEAL}", message, message))
    return found, count


def _lines(place: Place) -> Iterator[bytes]:
    """The replay reports a journal that is past a limit."""
    with suppress(limits.LimitExceeded):
        limits.check_size(journal.size(place), limits.EVENTS)
        yield from journal.lines(place)


def _compare_events(base: Place, new: Place) -> tuple[list[Finding], int]:
    count, ahead = 0, _lines(new)
    for line in _lines(base):
        if next(ahead, None) != line:
            return _lost_events(base, new)
        count += 1
    return [], count


def _lost_events(base: Place, new: Place) -> tuple[list[Finding], int]:
    """Each of the baseline's events must still be there, in order. A line that was no event may be mended."""

    def key(line: bytes) -> bytes:
        return hashlib.blake2b(line, digest_size=16).digest()

    places: dict[bytes, int] = {}
    for ordinal, line in enumerate(_lines(new), 1):
        places.setdefault(key(line), ordinal)
    kept, lost, content, seen = 0, [], hashlib.sha256(), set()
    for line in _lines(base):
        if (mark := key(line)) in seen:
            continue
        seen.add(mark)
        if places.get(mark, 0) > kept:
            kept = places[mark]
        elif (event := journal.as_event(line)) is not None:
            lost.append(event.get("seq") if type(event.get("seq")) is int else None)
            content.update(mark)
    if not lost:
        return [], kept
    more = f", and {len(lost) - 1} more," * (len(lost) > 1)
    message = f"the event recorded at seq {lost[0]}{more} has been changed or removed"
    at = At(f"{new.label}/{layout.JOURNAL}", content.digest(), seq=lost[0])
    return [finding(HISTORY_REWRITTEN, new.name, at, message)], len(seen)


def _changed(base: Place, new: Place, folder: str) -> Iterator[tuple[str, Entry]]:
    """The baseline's files that may differ now, by their path in the plan."""
    before, after = base.listing(folder), new.listing(folder)
    for name, entry in before.items() - after.items():
        path = f"{folder}/{name}" if folder else name
        if entry.kind != FOLDER:
            yield path, entry
        elif name in after and path.count("/") < limits.NESTING:
            yield from _changed(base, new, path)
        else:
            for inner, each in walk(base.files, f"{base.folder}/{path}"):
                yield inner.removeprefix(base.folder + "/"), each


def _protected(new: Audit, path: str, count: int) -> str | None:
    """What kind of record a file is, if one of the baseline's events or the plan itself depends on it."""
    folder, _, name = path.rpartition("/")
    if path in (layout.MANIFEST, layout.CONTRACT) or (folder == layout.REVISIONS and layout.REVISION.fullmatch(name)):
        return "file" if count else None
    if new.state is None:
        return None
    if new.state.logs.get(path, count + 1) <= count:
        return "gate log"
    owner = new.state.results.get(f"{new.place.folder}/{path}")
    if owner and owner.result_digest and owner.end and owner.end.ordinal <= count:
        return "result"
    parent, _, delegation = folder.rpartition("/")
    owner = new.state.delegations.get(delegation) if parent == layout.DELEGATIONS else None
    if owner and owner.launch.ordinal <= count and name in (*layout.PROMPTS, layout.REQUEST):
        return name.partition(".")[0]
    return None


def _same_content(base: Place, entry: Entry, new: Audit, path: str) -> bool:
    now = new.place.follow(f"{new.place.folder}/{path}")
    if now is None or now.entry.kind != FILE:
        return now is not None and now.entry.kind == entry.kind != FILE
    if now.path in new.verified or base.files.content_id(entry) == new.place.files.content_id(now.entry):
        return True
    if path.endswith(".json") and not (new.state and now.path in new.state.results):
        return (before := peek(base, path)) is not None and before == peek(new.place, path)
    return path.startswith(layout.GATES + "/") and (
        sha256(with_lf(base.files.chunks(entry))) == sha256(with_lf(new.place.files.chunks(now.entry)))
    )


def _sealed_to(place: Place, *names: str) -> int:
    most = 0
    for name in names:
        with suppress(ValueError):
            seal = read_seal(place, name)
            most = max(most, seal.events if seal else 0)
    return most
