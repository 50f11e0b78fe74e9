"""Records: each line is an event of this plan, in the writer's bytes and in sequence."""

import shlex
from collections.abc import Iterator
from typing import Any

from delegation_audit.journal.model.finding import WARNING, At, Finding, Rule, at_file, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import documents, layout, schemas
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.files import KIND_CODES, Place
from delegation_audit.journal.records.generations import EVENT_TYPES, GENERATIONS, NEWEST, OLDEST, version_of

CORRUPT_LINE = Rule(
    "corrupt-line",
    "A journal line does not parse.",
    "DWP's writer erases the first line that it cannot parse, and every event after it.",
    "Conflict markers, or a byte order mark.",
    "do again what it lists. Until then do not run ledger.py, which would erase all that follows",
    repairable=True,
)
TORN_TAIL = Rule(
    "torn-tail",
    "The live journal ends in an unfinished line.",
    "A write was cut short, so an event may not have been recorded.",
    "The machine lost power during an append.",
    "record again the event that was cut short",
    repairable=True,
)
EVENT_SCHEMA = Rule(
    "event-schema",
    "An event breaks its generation's schema.",
    "The writer validates each event before it appends it.",
    "A launch with no prompt_digest.",
    "record the event through the writer",
    repairable=True,
    exception="If a newer DWP wrote it, upgrade delegation-audit.",
)
HAND_WRITTEN = Rule(
    "hand-written",
    "A line is not in the writer's bytes, or has fields that the writer never combines.",
    "The writer spells each event in one way, so any other spelling came from somewhere else.",
    "Spaces after the commas, or a prompt_digest on a completed event.",
    "record the event through the writer",
    repairable=True,
)
BROKEN_SEQUENCE = Rule(
    "broken-sequence",
    "A seq is missing, repeated or out of order.",
    "Events were removed or added without the writer, or two writers ran at once.",
    "A refusal was cut from the middle of the journal.",
    "do again what it lists",
    repairable=True,
)
WRONG_PLAN = Rule(
    "wrong-plan",
    "A record names another plan or another generation.",
    "The writer takes both from the plan's own contract.",
    "A launch pasted from another plan's journal.",
    "record the event through the writer, in its own plan",
    repairable=True,
)
RECORDS_MISSING = Rule(
    "records-missing",
    "A plan lacks its manifest, contract or journal, or one is not a file. A warning while the plan is being made.",
    "Without all three, the events cannot be judged.",
    "contract.json was deleted.",
    "do again what it lists",
    repairable=True,
)
UNSUPPORTED_GENERATION = Rule(
    "unsupported-generation",
    "The plan's generation is newer than this release knows. v1, v2 and v5 plans are skipped and counted.",
    "A plan that cannot be checked does not pass.",
    f"A v{NEWEST + 1} contract.",
    "",
    exception="Upgrade delegation-audit.",
)
LIMIT_EXCEEDED = Rule(
    "limit-exceeded",
    "A record is past a limit: 8 MiB a line, 16 MiB a document, 32 levels, 1 GiB of events, 1,000 bad lines, "
    "or one of those on a contract's lists and globs.",
    "The gate has to answer quickly, whatever is pushed at it.",
    "A test's whole output pasted into an observation.",
    "keep large content in a file, and cite that",
    repairable=True,
    exception="A waiver leaves the rest of the journal unchecked.",
)
CLOCK_REGRESSION = Rule(
    "clock-regression",
    "A timestamp is earlier than the one before it.",
    "It happens when a plan moves between machines, and when an event is typed by hand.",
    "An event at 09:00 after one at 17:00.",
    "nothing to do if the plan moved to a machine with another clock",
    WARNING,
)

STRAY_PATH = Rule(
    "checkpoint-stray-path",
    "A checkpoint holds a link, a path under .git, or a file that is no record of its plan and that no event cites.",
    "A colleague who restores the plan trusts the checkpoint to hold nothing else.",
    "A checkpoint made by hand, with .git/hooks/pre-commit in its tree.",
    "make checkpoints only with `delegation-audit checkpoint`",
    or_ask="If this one is already made",
    exception="Drop the local checkpoint with `delegation-audit forget PLAN`, and publish again.",
)
LEFTOVERS = Rule(
    "writer-leftovers",
    "A commit holds a plan's lock, or a file that a writer had not finished with.",
    "They are left when a writer is killed. A committed lock or pending file reaches every clone.",
    "`git add -A` after a killed writer stages .ledger.lock/owner.json.",
    "take it out of git with `git rm -r --cached`; the next write to the plan clears it from the disk",
    WARNING,
)

_REPEAT_REMEDY = (
    "do again what it lists. A gate that runs over 900 s loses the writer's lock, and a second writer then repeats a "
    "seq; a crash during a roll leaves the same events in the archive and the live journal"
)
_CONFLICT_HINT = (
    "two branches appended to one journal. Do not run ledger.py, which would erase all that follows: run "
    "`delegation-audit repair PLAN`, which keeps this branch's events and lists the other's. A merge that drops "
    "committed events is an exception, so ask a person before you finish it"
)
_MARK_HINT = "do not run ledger.py, which would erase the journal: save it as UTF-8 with no byte order mark"
_WHOLE_NUMBERS = ("seq", "exit_code")
# A record that a newer DWP may have written still fails, but `repair` would set honest work aside.
_UPGRADE_FIRST = (
    "a newer DWP may have written this, so leave it as it is and ask a person to upgrade delegation-audit first, "
    "wherever this check ran"
)


def not_a_folder(path: str, kind: str) -> Finding | None:
    """The finding for a link or a submodule where a plan, or all the plans, would be. None for any other name."""
    name, at = path.rpartition("/")[2], at_file(path, f"{path} {KIND_CODES[kind]}")
    if name in (".dwp", "plans"):
        hint = "check those plans where they really are: in their own repository, or on disk through DWP_DIR"
        return finding(
            RECORDS_MISSING, None, at, f"{name} is a {kind}, which is not entered", hint=hint, severity=WARNING
        )
    hint = "put the plan's own folder here"
    return finding(RECORDS_MISSING, name, at, f"the plan is a {kind}", hint=hint) if name.startswith("PLAN_") else None


def no_plans() -> Finding:
    hint = f"check that the plans are tracked or fetched. If they are, {RECORDS_MISSING.ask}"
    message = "no plan was found, and the policy sets require_plans"
    return finding(RECORDS_MISSING, None, at_file(None, "no plans"), message, hint=hint)


def leftovers(place: Place) -> Iterator[Finding]:
    """A finding for each lock and unfinished file in a version that git has, or is about to have."""
    pending = [
        f"{layout.REVISIONS}/{name}"
        for name in place.listing(layout.REVISIONS)
        if layout.PENDING_REVISION.fullmatch(name)
    ]
    for name in place.listing():
        if name in (layout.LOCK, layout.PENDING_SEAL) or name.startswith(layout.SCRATCH):
            path, message = f"{place.label}/{name}", f"{name} was left by a writer that did not finish"
            remedy = LEFTOVERS.remedy.replace("--cached", f"--cached {shlex.quote(f':(top,literal){path}')}")
            yield finding(LEFTOVERS, place.name, at_file(path, name), message, remedy=remedy)
    for name in pending:
        hint = "an amendment was interrupted: run the same `ledger.py amend` again to finish it"
        yield finding(
            LEFTOVERS, place.name, at_file(f"{place.label}/{name}", name), "this revision is still pending", hint=hint
        )


def unreadable(replay: Replay, at: At, error: ValueError, finished: bool) -> str:
    """Reports a line that does not parse, and returns the fault that it is part of."""
    intake, line = replay.state.intake, at.content
    if line.startswith((b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")):
        message = "this line is a merge conflict marker"
        fault = replay.report(CORRUPT_LINE, at, message, hint=_CONFLICT_HINT, cause=intake.conflict, halts=True)
        intake.conflict = None if line.startswith(b">") else intake.conflict or fault.fingerprint
    elif line.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        fault = replay.report(CORRUPT_LINE, at, "the line starts with a byte order mark", hint=_MARK_HINT, halts=True)
    elif not finished and b"\r" not in line and not intake.skipped:
        fault = replay.report(TORN_TAIL, at, "the journal ends in the middle of a line")
    else:
        why = "its lines end in CR alone" if b"}\r{" in line else getattr(error, "msg", None) or clip(error)
        message = f"the line is not JSON in UTF-8: {why}"
        fault = replay.report(CORRUPT_LINE, at, message, cause=intake.skipped, halts=True)
    return fault.cause or fault.fingerprint


def not_an_event(replay: Replay, at: At, event: Any, line: bytes) -> str | None:
    """Reports JSON that is no event of this plan, and returns the fingerprint."""
    if problem := _foreign(replay, event):
        is_newer = event.get("plan") == replay.chain.plan and version_of(event) > NEWEST
        hint = _upgrade_hint_for_event(event, line) if is_newer else None
        return replay.report(WRONG_PLAN, at, problem, hint=hint).fingerprint
    if problem := _malformed(event):
        hint = None if _is_too_early(event) else _upgrade_hint_for_event(event, line)
        return replay.report(EVENT_SCHEMA, at, f"the event breaks its schema: {problem}", hint=hint).fingerprint
    return None


def _foreign(replay: Replay, event: object) -> str | None:
    """Why an event is another plan's or another generation's, if it is. A plan keeps its first event's version."""
    plan, url = replay.chain.plan, replay.state.intake.url
    if not isinstance(event, dict):
        return None
    if plan and isinstance(event.get("plan"), str) and event["plan"] != plan:
        return f"the event belongs to {clip(event['plan'])}, not to {plan}"
    generation = GENERATIONS.get(replay.chain.generation or 0)
    allowed = generation.event_versions if generation else ()
    if url:
        allowed = (version_of({"schema": url}),)
    if allowed and (own := version_of(event)) and own not in allowed:
        return f"the event is v{own}, but this plan's events are v{allowed[0]}"
    return None


def _malformed(event: Json) -> str | None:
    """Why an event breaks its schema or has an impossible date, or None."""
    if problem := schemas.event_problem(event):
        return f"a v{version_of(event)} plan has no {event['type']} event" if _is_too_early(event) else problem
    return None if documents.parse_time(event["ts"]) else f"ts: {event['ts']!r} is not a date in the calendar"


def _is_too_early(event: Json) -> bool:
    """Whether an event has a type that we know, and that its own generation lacks."""
    generation = GENERATIONS.get(version_of(event))
    return generation is not None and event.get("type") in EVENT_TYPES and event["type"] not in generation.event_types


def check_spelling(replay: Replay, at: At, event: Json, line: bytes) -> None:
    """Reports a line that the writer would have spelled otherwise."""
    if documents.canonical(event) != line:
        replay.report(HAND_WRITTEN, at, "the writer would have spelled this event differently" + _how(line))
    elif any(isinstance(event.get(name), float) for name in _WHOLE_NUMBERS):
        replay.report(HAND_WRITTEN, at, "the writer never puts a decimal point in a seq or an exit code")


def repeated(replay: Replay, at: At, cause: str | None) -> Finding:
    """Reports an event whose seq is repeated or out of order."""
    message = f"seq {at.seq} comes after seq {replay.seq}, so it is repeated or out of order"
    return replay.report(BROKEN_SEQUENCE, at, message, remedy=_REPEAT_REMEDY, cause=cause)


def _how(line: bytes) -> str:
    if line != line.strip():
        return ": there is space around it"
    if not line.isascii():
        return ": it escapes all that is not ASCII"
    return ": keys sorted, each once, with no spaces between them"


def upgrade_hint(schema: str, document: object) -> str | None:
    """The hint to upgrade, for a document that breaks its schema only by fields and values that we do not know."""
    if schemas.fits_if_extended(schema, document) and not schemas.validator(schema)(document):
        return _UPGRADE_FIRST
    return None


def _upgrade_hint_for_event(event: object, line: bytes) -> str | None:
    """The `upgrade_hint` for an event, which must also be in the writer's bytes. Its type, too, may be unknown."""
    if not isinstance(event, dict) or documents.canonical(event) != line or _is_ruled_out(event):
        return None
    schema = f"event:{event['type']}" if event.get("type") in EVENT_TYPES else schemas.ENVELOPE
    return upgrade_hint(schema, event)


def _is_ruled_out(event: Json) -> bool:
    """Whether DWP's own rules say that no newer writer wrote an event.

    No writer goes back a generation, and a delegation is never evidence.
    """
    return version_of(event) < OLDEST or (event.get("type") == "delegation" and "trust" in event)
