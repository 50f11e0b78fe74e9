"""History: nothing that a baseline recorded has changed or vanished."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import suppress

from delegation_audit.journal.model.finding import ERROR, WARNING, At, FaultKey, Finding, Rule, at_file, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import approval, journal, layout, limits
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.digests import has_digest, sha256, with_lf
from delegation_audit.journal.records.files import FILE, FOLDER, LINK, Entry, Place, is_inside, lookup, read, walk
from delegation_audit.journal.rules.chain import read_json
from delegation_audit.journal.rules.digests import is_prompt
from delegation_audit.journal.rules.seals import read_seal

HISTORY_REWRITTEN = Rule(
    "history-rewritten",
    "Against the baseline, an event, revision, manifest, gate log, digested result, prompt, request or signature has "
    "changed or vanished, or a seal or checkpoint has gone backwards.",
    "Records are only ever added to. An edit can be legal in every other way.",
    "The journal is cut back to before a failure.",
    "do again what it lists",
    repairable=True,
    or_ask="If a person meant this change",
)
PLAN_REMOVED = Rule(
    "plan-removed",
    "A whole plan is gone, and git still has it. An error for a tracked plan with a delegation open.",
    "Removing a plan also removes its record of a delegate's work.",
    "A plan folder is deleted while d1 is still running.",
    "nothing to do if the plan is finished; if a delegation is open, put the plan back and collect or cancel it first",
    WARNING,
    exception="To drop the checkpoint of an ignored plan that is finished, run `delegation-audit forget PLAN`.",
)

_MANY = (layout.DELEGATIONS, layout.GATES)  # their folders are compared by id, which is quicker than reading each tree


def rewritten(plan: str | None, path: str, content: str, message: str, hint: str | None = None) -> Finding:
    """A history-rewritten finding about one file."""
    return finding(HISTORY_REWRITTEN, plan, at_file(path, content), message, hint=hint)


def replaced(place: Place, old_id: str, new_id: str) -> Finding:
    """The finding for a plan whose folder now holds a plan with another first contract."""
    message = f"the plan began under contract {old_id[:12]}, and a different one, {new_id[:12]}, has taken its place"
    at = at_file(f"{place.label}/{layout.CONTRACT}", f"{old_id} {new_id}")
    return finding(HISTORY_REWRITTEN, place.name, at, message, remedy="to start over, give the new plan a new name")


def removed(base: Replay) -> Finding:
    """The finding for a plan that the baseline has, and that is gone."""
    open_now = tuple(base.state.holdings.open)
    message = f"the plan is gone, while delegation {open_now[0]} is open" if open_now else "the plan is gone"
    at = at_file(base.place.label, f"{plan_id(base.place)} {open_now}")
    return finding(PLAN_REMOVED, base.place.name, at, message, severity=ERROR if open_now else WARNING)


def only_checkpointed(plan: str, ref: str, short_id: str) -> Finding:
    """The finding for a plan that is gone from the disk, and still has a checkpoint."""
    hint = f"`delegation-audit restore {shlex.quote(plan)}` brings it back. If the plan is finished, {PLAN_REMOVED.ask}"
    message = "the plan is gone from the disk, and its checkpoint still has it"
    return finding(PLAN_REMOVED, plan, at_file(ref, short_id), message, hint=hint, severity=WARNING)


def behind_checkpoint(place: Place, lost: list[Finding]) -> Finding:
    """The finding for a tracked copy of a plan that lacks some of its checkpoint.

    It is a warning, so that work on an old branch can go on.
    """
    message = f"git tracks a copy of this plan that lacks some of what its checkpoint has: {lost[0].message}"
    hint = f"`delegation-audit restore {shlex.quote(place.name)}` brings it back; on an old branch, that can wait"
    at = at_file(lost[0].path, f"checkpoint {lost[0].fingerprint}")
    former = f"checkpoint {lost[0].former}" if lost[0].former else None
    return finding(HISTORY_REWRITTEN, place.name, at, message, hint=hint, severity=WARNING, former=former)


def compare(base: Place, new: Replay, appended_to: int | None = None, flat: bool = False) -> tuple[list[Finding], int]:
    """Compares a plan with its baseline. Returns the findings, and how many lines the baseline has.

    `appended_to` is that number, if the baseline's bytes are known to be a prefix. A `flat` baseline is a checkpoint,
    which has a file wherever the plan had a link to one.
    """
    place = new.place
    findings, count = ([], appended_to) if appended_to is not None else _compare_events(base, place)
    for path, entry in _changed(base, place, ""):
        if kind := _damaged(base, entry, new, path, count, flat):
            now = place.follow(f"{place.folder}/{path}")
            content = sha256(with_lf(place.files.chunks(now.entry))) if now and now.entry.kind == FILE else ""
            message = f"this {kind} was already recorded, and {'has changed' if now else 'is gone'}"
            findings.append(rewritten(place.name, f"{place.label}/{path}", f"{path} {content}", message))
    if new.policy.signers and not new.skipped:
        was, now_sealed = _sealed_to(base, layout.SEAL), _sealed_to(place, layout.SEAL, layout.PENDING_SEAL)
        if now_sealed < was:
            message = f"the seal covered {was} events, and now covers {now_sealed}"
            key = FaultKey("seal-shrank", was, now_sealed)
            at = at_file(f"{place.label}/{layout.SEAL}", key.content)
            findings.append(finding(HISTORY_REWRITTEN, place.name, at, message, former=key.former))
    return findings, count


def _lines(place: Place) -> Iterator[bytes]:
    """A journal's lines, as far as the limits allow. The replay reports a journal that is past one."""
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
    """Compares two journals of which the first does not start the second. Returns what `compare` does.

    Each of the baseline's events must still be there, in order. A line that was no event may be mended.
    """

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
    more = f", and {len(lost) - 1} more," if len(lost) > 1 else ""
    message = f"the event recorded at seq {lost[0]}{more} has been changed or removed"
    at = At(f"{new.label}/{layout.JOURNAL}", content.digest(), seq=lost[0])
    return [finding(HISTORY_REWRITTEN, new.name, at, message)], len(seen)


def _changed(base: Place, new: Place, folder: str) -> Iterator[tuple[str, Entry]]:
    """The baseline's files that may differ now, by their path in the plan."""
    before, after = base.listing(folder), new.listing(folder)
    for name, entry in sorted(before.items() - after.items()):
        path = f"{folder}/{name}" if folder else name
        if entry.kind != FOLDER:
            yield path, entry
        elif name in after and path.count("/") < limits.NESTING:
            if folder not in _MANY or new.files.flat_id(f"{new.folder}/{path}") != entry.key:
                yield from _changed(base, new, path)
        else:
            for inner, below in walk(base.files, f"{base.folder}/{path}"):
                yield inner.removeprefix(base.folder + "/"), below


def _damaged(base: Place, entry: Entry, new: Replay, path: str, count: int, flat: bool) -> str | None:
    """The kind of record that a file of the baseline was, if it is that no longer.

    A file may be several kinds at once. Only what the baseline's own events recorded can vouch for other bytes.
    """
    roles, place = list(_roles(new, path, count)), new.place
    if not roles or _is_same_link(base, entry, place, path):
        return None
    now = place.follow(f"{place.folder}/{path}")
    if now is None or now.entry.kind != FILE:
        return None if now and now.entry.kind == entry.kind else roles[0][0]
    if now.link and entry.kind == FILE and not is_inside(now.path, place.folder) and not flat:
        return roles[0][0]  # a later commit could change it without touching the plan
    if base.files.content_id(entry) == place.files.content_id(now.entry):
        return None
    for kind, owner in roles:
        if owner and kind == "result":
            digest = owner.end.result_digest if owner.end else None
            same = has_digest(place, now, digest.removeprefix("sha256:")) if digest else False
        elif owner and kind == "prompt":
            same = is_prompt(place, now, owner)
        elif kind == "gate log":
            same = sha256(with_lf(base.files.chunks(entry))) == sha256(with_lf(place.files.chunks(now.entry)))
        else:
            before = read_json(base, path)
            same = before is not None and before == read_json(place, path)
        if not same:
            return kind
    return None


def _is_same_link(base: Place, entry: Entry, place: Place, path: str) -> bool:
    """Whether a link of the baseline is still a link with the same target.

    What lies behind it is for the digests to check. On disk, an entry does not show that it is unchanged.
    """
    now = lookup(place.files, f"{place.folder}/{path}") if entry.kind == LINK else None
    return now is not None and now.kind == LINK and read(base.files, entry) == read(place.files, now)


def _roles(new: Replay, path: str, count: int) -> Iterator[tuple[str, Delegation | None]]:
    """Each way in which one of the first `count` events, or the plan itself, depends on a file."""
    folder, _, name = path.rpartition("/")
    is_revision = folder == layout.REVISIONS and layout.REVISION.fullmatch(name)
    if count and (is_revision or path in (layout.MANIFEST, layout.CONTRACT)):
        yield "file", None
    if (
        folder == layout.APPROVALS
        and name[0] != "."
        and (new.policy.approvers is not None or approval.FILE_NAME.fullmatch(name))
    ):
        yield "signature", None
    if any(cited.ordinal <= count for cited in new.state.logs.get(path, ())):
        yield "gate log", None
    owner = new.returned(f"{new.place.folder}/{path}")
    if owner and owner.end and owner.end.result_digest and owner.end.ordinal <= count:
        yield "result", owner
    parent, _, delegation = folder.rpartition("/")
    owner = new.state.delegations.get(delegation) if parent == layout.DELEGATIONS else None
    if owner and owner.ordinal <= count and name in (*layout.PROMPTS, layout.REQUEST):
        yield name.partition(".")[0], owner


def _sealed_to(place: Place, *names: str) -> int:
    """The most events that any of the named seals says it covers. No signature is verified."""
    most = 0
    for name in names:
        with suppress(ValueError):
            seal = read_seal(place, name)
            most = max(most, seal.events if seal else 0)
    return most
