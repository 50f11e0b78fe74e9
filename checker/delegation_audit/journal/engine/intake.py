"""Taking lines in: is this the next event of this plan, in the writer's bytes?

`examine` checks a line in full. `decode`, `follows` and `take_observations` are short cuts for the usual line. They
fail none, and pass only a line that `examine` would pass.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from delegation_audit.journal.model.finding import At, FaultKey, encode
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Intake
from delegation_audit.journal.records import documents, journal, limits, schemas
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.rules import records as rules

_time = lru_cache(maxsize=16)(documents.parse_time)
_OBSERVATION = bytes([schemas.TYPE_CODES["observation"]])
SHAPE_AFTER = 2000  # lines; compiling the shape costs as much as parsing a few hundred
Envelope = tuple[str, str, str]  # a contract id, a plan's name and a schema's URL
_PLAIN_OBSERVATION = (
    rb'\{"actor":\{"identity":"PLAIN{1,100}+","kind":"(?:agent|helper|human|host_adapter)"\},"contract_id":"%s",'
    rb'(?:"note":"PLAIN{0,500}+",)?"plan":"%s","schema":"%s","seq":([1-9][0-9]{0,17}),'
    rb'"statement":"(?!INV-)PLAIN++",'
    rb'"trust":"asserted","ts":"([0-9]{4}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z)",'
    rb'"type":"observation"\}'
).replace(b"PLAIN", rb"[ !#-\[\]-~]")  # printable ASCII that needs no escape
# orjson and json spell some floats differently. This matches every float, and a few strings.
_FLOAT = re.compile(rb"[:,\[]-?[0-9]+[.eE]")
_FLAT = ("approval", "amendment", "task_start", "delegation", "observation", "intervention")  # no number but the seq
Decoded = tuple[bytes, Json | None]  # a line, and its event if that fits its schema and is in the writer's bytes


class TooManyBadLines(limits.LimitExceeded):
    def __init__(self) -> None:
        super().__init__(f"has more than {limits.BAD_LINES} lines that are not events", "bad-lines")


class PlainObservations(NamedTuple):
    """A run of asserted observations that cite no file and no invariant. They change only the seq and the clock."""

    lines: list[bytes]
    seqs: tuple[bytes, ...]
    stamps: tuple[bytes, ...]


def decode(block: bytes, envelope: Envelope | None) -> Iterator[PlainObservations | list[Decoded]]:
    """Splits a block into runs of lines, each decoded as far as that can be done quickly.

    Given an envelope, plain observations that have it are matched by a pattern, which is several times quicker than
    parsing them.
    """
    lines, event_of = block.split(b"\n"), quick_parser()
    if envelope is None:
        yield [(line, event_of(line)) for line in lines]
        return
    matches, start = list(map(_shape(envelope), lines)), 0
    for shaped, group in groupby(matches, bool):
        run: list[Any] = list(group)
        own = lines[start : start + len(run)]
        start += len(run)
        if shaped:
            yield PlainObservations(own, *zip(*map(re.Match.groups, run), strict=True))
        else:
            yield [(line, event_of(line)) for line in own]


@cache
def _shape(envelope: Envelope) -> Callable[[bytes], re.Match[bytes] | None]:
    """A matcher for the line of a plain observation that has this envelope."""
    return re.compile(_PLAIN_OBSERVATION % tuple(re.escape(part.encode()) for part in envelope)).fullmatch


@cache
def quick_parser() -> Callable[[bytes], Json | None]:
    """A function from a line to its event, or to None unless the line is plainly valid."""
    from orjson import OPT_SORT_KEYS, dumps, loads  # a hook that replays nothing does not pay for it

    def parse(line: bytes) -> Json | None:
        try:
            event: Json = loads(line)
            kind = event["type"]
            if dumps(event, option=OPT_SORT_KEYS) != line or not line.isascii() or b"\x7f" in line:
                return None
            if kind in _FLAT:
                plain = type(event["seq"]) is int
            else:
                plain = not _FLOAT.search(line) and line.count(b"{") + line.count(b"[") <= limits.NESTING
            return event if plain and kind in schemas.TYPE_CODES and schemas.event_validator(kind)(event) else None
        except (ValueError, TypeError, KeyError):
            return None

    return parse


def follows(replay: Replay, event: Json) -> bool:
    """Takes a decoded event in, if `examine` would have nothing to say of it. Returns whether it did."""
    intake = replay.state.intake
    usual = intake.in_sequence and event["seq"] == intake.seq + 1 and event["schema"] == intake.url
    if not (usual and event["plan"] == replay.chain.plan and _is_no_earlier(event["ts"], intake.ts)):
        return False
    intake.seq, intake.ts = event["seq"], event["ts"]
    return True


def take_observations(replay: Replay, run: PlainObservations) -> bool:
    """Takes a whole run of plain observations if `examine` would have nothing to say of any, or else none of it."""
    intake, count = replay.state.intake, len(run.lines)
    if not intake.in_sequence or list(map(int, run.seqs)) != list(range(intake.seq + 1, intake.seq + count + 1)):
        return False
    ts = intake.ts
    for stamp in dict.fromkeys(run.stamps):
        if not _is_no_earlier(stamp.decode(), ts):
            return False
        ts = stamp.decode()
    if list(run.stamps) != sorted(run.stamps):
        return False
    intake.line += count
    intake.lines += count
    intake.seq += count
    intake.ts = ts
    replay.state.types += _OBSERVATION * count
    return True


def _is_no_earlier(ts: str, before: str) -> bool:
    if ts == before:
        return True
    time, last = _time(ts), _time(before)
    return time is not None and (last is None or time >= last)


def examine(replay: Replay, at: At, finished: bool) -> tuple[Json, At] | None:
    """Parses and checks a line in full. Returns its event, unless the line has to be set aside."""
    intake, line = replay.state.intake, at.content
    try:
        event = journal.parse_line(line)
    except limits.LimitExceeded:
        raise
    except ValueError as error:
        _set_aside(replay, rules.unreadable(replay, _numbered(intake, at), error, finished), None)
        return None
    seq = event.get("seq") if isinstance(event, dict) else None
    at = at._replace(seq=seq if type(seq) is int else None)
    if at.seq is None or at.seq <= intake.seq:
        at = _numbered(intake, at)
    if fault := rules.not_an_event(replay, at, event, line):
        _set_aside(replay, fault, at.seq)
        return None
    intake.url = event["schema"]
    rules.check_spelling(replay, at, event, line)
    at = _sequence(replay, at._replace(seq=int(event["seq"])), int(event["seq"]))
    if not _is_no_earlier(event["ts"], intake.ts):
        replay.report(rules.CLOCK_REGRESSION, at, f"{event['ts']} is earlier than the event before it, at {intake.ts}")
    intake.ts = event["ts"]
    if at.cause or at.content != line:
        intake.odd[str(at.ordinal)] = [at.content[len(line) :].decode(), at.cause]
    return event, at


def _numbered(intake: Intake, at: At) -> At:
    """Gives a second occurrence of the same bytes its own fingerprint."""
    key = hashlib.sha256(at.content).hexdigest()[:32]
    intake.seen[key] = intake.seen.get(key, 0) + 1
    return at.apart(str(intake.seen[key]))


def _set_aside(replay: Replay, fault: str, seq: int | None) -> None:
    """Counts a line that is no event of this plan as lost. Raises TooManyBadLines."""
    intake = replay.state.intake
    intake.bad_lines += 1
    if intake.bad_lines > limits.BAD_LINES:
        raise TooManyBadLines
    replay.state.losses.add(intake.lines, 1, fault)
    if seq == intake.seq + 1:
        intake.seq = seq
        intake.last_seq = 0 if intake.in_sequence else seq
    else:
        _leave_sequence(intake)
        intake.skipped = fault


def _leave_sequence(intake: Intake) -> None:
    if intake.in_sequence:
        intake.in_sequence, intake.last_seq = False, intake.seq


def _sequence(replay: Replay, at: At, seq: int) -> At:
    """Checks an event's seq against those before it. Returns its place, with any disorder as the cause."""
    intake = replay.state.intake
    _leave_sequence(intake)
    cause = intake.conflict or intake.skipped
    if seq > intake.seq + 1:
        _gap(replay, at, seq - 1, f"seq {seq} follows seq {intake.seq}", cause)
    elif seq <= intake.seq:
        goes_on = intake.gap[0] <= seq <= intake.gap[1] or seq == intake.last_seq + 1
        fault = rules.repeated(replay, at, cause or (intake.disorder if goes_on else None))
        intake.irregular, intake.disorder = True, fault.cause or fault.fingerprint
        at = at._replace(cause=intake.disorder)
    intake.skipped, intake.seq = None, max(intake.seq, seq)
    intake.in_sequence = seq == intake.seq and not intake.conflict
    intake.last_seq = 0 if intake.in_sequence else seq
    return at._replace(cause=intake.conflict) if intake.conflict else at


def _gap(replay: Replay, at: At, last: int, seen: str, cause: str | None) -> None:
    """Reports that the events after the highest seq so far, up to `last`, are missing."""
    intake = replay.state.intake
    first = intake.seq + 1
    lost = f"event {first} is" if first == last else f"events {first} to {last} are"
    key = FaultKey("gap", first, last)
    at = at._replace(content=encode(key.content))
    fault = replay.report(rules.BROKEN_SEQUENCE, at, f"{seen}: {lost} missing", cause=cause, former=key.former)
    intake.gap, intake.disorder, intake.seq = [first, last], cause or fault.fingerprint, last
    missing = last - first + 1
    if intake.skipped:  # the line that was set aside is counted already
        missing -= 1
    replay.state.losses.add(intake.lines, missing, intake.disorder)


def end_archive(replay: Replay, path: str, last: int) -> None:
    """Checks the last seq in an archive's name. The writer goes on from that seq, whatever is inside."""
    intake = replay.state.intake
    seen = f"the archive's name says that it ends at seq {last}, but the events reach seq {intake.seq}"
    if last > intake.seq:
        _gap(replay, At(path, b""), last, seen, intake.skipped)
    elif last < intake.seq:
        at = At(path, b"archive %d %d" % (last, intake.seq))
        replay.report(rules.BROKEN_SEQUENCE, at, seen, cause=intake.disorder)
    intake.line = 0
