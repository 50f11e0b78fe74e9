"""Records: each line is an event of this plan, in the writer's bytes and in sequence."""

from collections import Counter
from datetime import datetime

from delegation_audit.records import documents, journal, limits, schemas
from delegation_audit.records.documents import Json, clip, generation_of
from delegation_audit.rules.finding import WARNING, At, Finding, Rule, at_file, finding
from delegation_audit.rules.state import State

CORRUPT_LINE = Rule(
    "corrupt-line",
    "A journal line does not parse.",
    "DWP's writer erases the first line that it cannot parse, and every event after it.",
    "Conflict markers, or a byte order mark.",
    "do not run ledger.py, which would erase all that follows: copy the journal aside, then mend this line",
)
TORN_TAIL = Rule(
    "torn-tail",
    "The live journal ends in an unfinished line.",
    "A write was cut short, so an event may not have been recorded.",
    "The machine lost power during an append.",
    "remove the unfinished last line, which is no event; ledger.py's next write does the same",
)
EVENT_SCHEMA = Rule(
    "event-schema",
    "An event breaks its generation's schema.",
    "The writer validates each event before it appends it.",
    "A launch with no prompt_digest.",
    "record the event through the writer",
    blames_line=True,
)
HAND_WRITTEN = Rule(
    "hand-written",
    "A line is not in the writer's bytes, or has fields that the writer never combines.",
    "The writer spells each event in one way, so any other spelling came from somewhere else.",
    "Spaces after the commas, or a prompt_digest on a completed event.",
    "record the event through the writer",
    blames_line=True,
)
BROKEN_SEQUENCE = Rule(
    "broken-sequence",
    "A seq is missing, repeated or out of order.",
    "Events were removed or added without the writer, or two writers ran at once.",
    "A refusal was cut from the middle of the journal.",
    "put the missing events or archive back, from git or with `delegation-audit restore`; if they are lost, waive this",
)
WRONG_PLAN = Rule(
    "wrong-plan",
    "A record names another plan or another generation.",
    "The writer takes both from the plan's own contract.",
    "A launch pasted from another plan's journal.",
    "record the event through the writer, in its own plan",
    blames_line=True,
)
RECORDS_MISSING = Rule(
    "records-missing",
    "A plan lacks its manifest, contract or journal, or one is not a file. A warning while the plan is being made.",
    "Without all three, the events cannot be judged.",
    "contract.json was deleted.",
    "put the file back, from git or with `delegation-audit restore`",
)
UNSUPPORTED_GENERATION = Rule(
    "unsupported-generation",
    "The plan's generation is newer than this release knows. v1, v2 and v5 plans are skipped and counted.",
    "A plan that cannot be checked does not pass.",
    "A v9 contract.",
    "upgrade delegation-audit, or waive this until a release knows the generation",
)
LIMIT_EXCEEDED = Rule(
    "limit-exceeded",
    "A record is past a limit: 8 MiB a line, 16 MiB a document, 32 levels, 1 GiB of events, 1,000 bad lines.",
    "The gate has to answer quickly, whatever is pushed at it.",
    "A test's whole output pasted into an observation.",
    "keep large content in a file and cite that; if the record is real, waive this, which leaves the rest unchecked",
)
CLOCK_REGRESSION = Rule(
    "clock-regression",
    "A timestamp is earlier than the one before it.",
    "It happens when a plan moves between machines, and when an event is typed by hand.",
    "An event at 09:00 after one at 17:00.",
    "nothing to do if the plan moved to a machine with another clock",
    WARNING,
)

_REPEAT_HINT = (
    "a gate that runs over 900 s loses the writer's lock, and a second writer then repeats a seq: waive this. "
    "A crash during a roll leaves the same events in the archive and the live journal: empty the live journal"
)
_CONFLICT_HINT = (
    "two branches appended to one journal. Do not run ledger.py, which would erase all that follows: copy the "
    "journal aside, keep one side's events without the markers, and record the other's again through the writer"
)
_WHOLE_NUMBERS = ("seq", "exit_code")


def not_a_folder(path: str, kind: str) -> Finding | None:
    """For a link or a submodule where a plan, or all the plans, would be."""
    name, at = path.rpartition("/")[2], at_file(path, f"{path} {kind}")
    if name in (".dwp", "plans"):
        hint = "check those plans where they really are: in their own repository, or on disk through DWP_DIR"
        return finding(
            RECORDS_MISSING, None, at, f"{name} is a {kind}, which is not entered", hint=hint, severity=WARNING
        )
    hint = "put the plan's own folder here"
    return finding(RECORDS_MISSING, name, at, f"the plan is a {kind}", hint=hint) if name.startswith("PLAN_") else None


def no_plans() -> Finding:
    hint = "check that the plans are tracked or fetched, and that the policy's `plans` patterns match them"
    message = "no plan was found, and the policy sets require_plans"
    return finding(RECORDS_MISSING, None, at_file("", "no plans"), message, hint=hint)._replace(path=None)


class Intake:
    """Takes the lines that are anything but the next event of this plan in the writer's bytes."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.plan = state.chain.plan
        self.url: str | None = None  # set by the first event, since an early v8 plan has v7 events throughout
        self.steady = True  # the next event is in sequence exactly if its seq is the highest plus one
        self.ts = ""
        self._time: datetime | None = None
        self._last_seq = 0
        self._skipped: str | None = None  # the fault of the line just before, if it was set aside
        self._disorder: str | None = None
        self._gap = range(0)
        self._conflict: str | None = None
        self._bad_lines = 0
        self._seen: Counter[int] = Counter()

    def examine(self, at: At, finished: bool) -> tuple[Json, At] | None:
        """The event on a line, unless it has to be set aside."""
        line = at.content
        try:
            event = journal.parse_line(line)
        except limits.LimitExceeded:
            raise
        except ValueError as error:
            self._unreadable(self._numbered(at), error, finished)
            return None
        seq = event.get("seq") if isinstance(event, dict) else None
        at = at._replace(seq=seq if type(seq) is int else None)
        if at.seq is None or at.seq <= self.state.seq:
            at = self._numbered(at)
        if fault := self._foreign(event) or self._malformed(event):
            self._set_aside(self.state.report(fault[0], at, fault[1]).fingerprint, at.seq)
            return None
        self.url = event["schema"]
        if documents.canonical(event) != line:
            self.state.report(HAND_WRITTEN, at, "the writer would have spelled this event differently" + _how(line))
        elif any(isinstance(event.get(name), float) for name in _WHOLE_NUMBERS):
            self.state.report(HAND_WRITTEN, at, "the writer never puts a decimal point in a seq or an exit code")
        return event, self._sequence(at._replace(seq=int(event["seq"])), int(event["seq"]))

    def _numbered(self, at: At) -> At:
        """Gives a second occurrence of the same bytes its own fingerprint."""
        key = hash(at.content)
        self._seen[key] += 1
        return at._replace(content=b"%s\n%d" % (at.content, self._seen[key]))

    def _unreadable(self, at: At, error: ValueError, finished: bool) -> None:
        report, line = self.state.report, at.content
        if line.startswith((b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")):
            message = "this line is a merge conflict marker"
            found = report(CORRUPT_LINE, at, message, hint=_CONFLICT_HINT, cause=self._conflict, halts=True)
            self._conflict = None if line.startswith(b">") else self._conflict or found.fingerprint
        elif line.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
            hint = "do not run ledger.py, which would erase the journal: save it as UTF-8 with no byte order mark"
            found = report(CORRUPT_LINE, at, "the line starts with a byte order mark", hint=hint, halts=True)
        elif not finished and b"\r" not in line and not self._skipped:
            found = report(TORN_TAIL, at, "the journal ends in the middle of a line")
        else:
            why = "its lines end in CR alone" if b"}\r{" in line else getattr(error, "msg", None) or clip(error)
            found = report(CORRUPT_LINE, at, f"the line is not JSON in UTF-8: {why}", cause=self._skipped, halts=True)
        self._set_aside(found.cause or found.fingerprint, None)

    def _set_aside(self, fault: str, seq: int | None) -> None:
        self._bad_lines += 1
        if self._bad_lines > limits.BAD_LINES:
            raise limits.LimitExceeded(f"has more than {limits.BAD_LINES} lines that are not events")
        self.state.lose(1, fault)
        if seq == self.state.seq + 1:
            self.state.seq = self._last_seq = seq
        else:
            self._unsettle()
            self._skipped = fault

    def _unsettle(self) -> None:
        if self.steady:
            self.steady, self._last_seq = False, self.state.seq

    def _foreign(self, event: object) -> tuple[Rule, str] | None:
        if not isinstance(event, dict):
            return None
        if self.plan and isinstance(event.get("plan"), str) and event["plan"] != self.plan:
            return WRONG_PLAN, f"the event belongs to {clip(event['plan'])}, not to {self.plan}"
        own, contract = generation_of(event), self.state.chain.generation
        expected = generation_of({"schema": self.url}) or contract
        if own and expected and own != expected and (self.url or (own, contract) != (7, 8)):
            return WRONG_PLAN, f"the event is v{own}, but this plan's events are v{expected}"
        return None

    def _malformed(self, event: Json) -> tuple[Rule, str] | None:
        problem = schemas.event_problem(event)
        if problem and problem.startswith("schema: ") and generation_of(event) in range(schemas.OLDEST, schemas.NEWEST):
            problem = f"a v{generation_of(event)} plan has no {event['type']} event"
        if not problem and parse_time(event["ts"]) is None:
            problem = f"ts: {event['ts']!r} is not a date in the calendar"
        return (EVENT_SCHEMA, f"the event breaks its schema: {problem}") if problem else None

    def _sequence(self, at: At, seq: int) -> At:
        state = self.state
        self._unsettle()
        cause = self._conflict or self._skipped
        if seq > state.seq + 1:
            self.gap(at, seq - 1, f"seq {seq} follows seq {state.seq}", cause)
        elif seq <= state.seq:
            state.irregular = True
            goes_on = seq in self._gap or (self._disorder and seq == self._last_seq + 1)
            message = f"seq {seq} comes after seq {state.seq}, so it is repeated or out of order"
            found = state.report(
                BROKEN_SEQUENCE, at, message, hint=_REPEAT_HINT, cause=cause or (self._disorder if goes_on else None)
            )
            self._disorder = found.cause or found.fingerprint
            at = at._replace(cause=self._disorder)
        self._last_seq, self._skipped = seq, None
        state.seq = max(state.seq, seq)
        self.steady = seq == state.seq and not self._conflict
        return at._replace(cause=self._conflict) if self._conflict else at

    def gap(self, at: At, last: int, seen: str, cause: str | None = None) -> None:
        first = self.state.seq + 1
        lost = f"event {first} is" if first == last else f"events {first} to {last} are"
        found = self.state.report(BROKEN_SEQUENCE, at._replace(content=lost.encode()), f"{seen}: {lost} missing")
        if cause:
            self.state.findings[-1] = found._replace(cause=cause)
        self._gap, self._disorder = range(first, last + 1), cause or found.fingerprint
        self.state.lose(last - first + (not self._skipped), self._disorder)
        self.state.seq = last

    def end_archive(self, path: str, last: int) -> None:
        """The writer goes on from the seq in an archive's name, whatever is inside."""
        seen = f"the archive's name says that it ends at seq {last}, but the events reach seq {self.state.seq}"
        if last > self.state.seq:
            self.gap(At(path, b""), last, seen, self._skipped)
        elif last < self.state.seq:
            hint = "give the archive back the name and the events that the roll gave it"
            at = At(path, b"archive %d %d" % (last, self.state.seq))
            self.state.report(BROKEN_SEQUENCE, at, seen, hint=hint, cause=self._disorder)

    def tick(self, ts: str) -> bool:
        """Moves the clock, unless that would be a finding."""
        time = parse_time(ts)
        if time is None or (self._time and time < self._time):
            return False
        self.ts, self._time = ts, time
        return True

    def set_clock(self, ts: str, at: At) -> None:
        if not self.tick(ts):
            self.state.report(CLOCK_REGRESSION, at, f"{ts} is earlier than the event before it, at {self.ts}")
            self.ts, self._time = ts, parse_time(ts)


def parse_time(ts: str) -> datetime | None:
    try:
        return datetime.fromisoformat(ts.upper())
    except ValueError:
        return None


def _how(line: bytes) -> str:
    if line != line.strip():
        return ": there is space around it"
    if not line.isascii():
        return ": it escapes all that is not ASCII"
    return ": keys sorted, each once, with no spaces between them"
