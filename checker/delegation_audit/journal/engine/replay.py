"""The first phase: could the gated writer have written each event, given all that came before?

It reads only the contracts and the journal, so its state can be stored, and advanced when the journal has grown.
A line that is no event of this plan is set aside. Any other is checked against the revision that it cites, and then
changes the state whatever its faults, as it does for DWP's writer.
"""

from collections.abc import Callable, Iterable

from delegation_audit.journal.engine import intake
from delegation_audit.journal.model.finding import At, FaultKey, at_file
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Verify, cannot_verify
from delegation_audit.journal.model.state import State
from delegation_audit.journal.records import journal, layout, limits, schemas
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, Place
from delegation_audit.journal.records.generations import NEWEST
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules import conditions, contract, evidence, launch, transitions
from delegation_audit.journal.rules.chain import load_chain
from delegation_audit.journal.rules.records import LIMIT_EXCEEDED

ProgressCallback = Callable[[Place, Iterable[bytes]], Iterable[bytes]]  # sees a journal file's bytes go by
_HANDLERS: dict[str, Callable[[Replay, Json, At], None]] = {
    "approval": contract.on_approval,
    "amendment": contract.on_amendment,
    "task_start": launch.on_task_start,
    "delegation": transitions.on_delegation,
    "blocker": conditions.on_blocker,
    "gate_run": evidence.on_gate_run,
    "control_pair": evidence.on_control_pair,
    "observation": evidence.on_observation,
    "resource_sample": evidence.on_statement,
}


def no_progress(place: Place, chunks: Iterable[bytes]) -> Iterable[bytes]:
    return chunks


def begin(
    place: Place, policy: Policy, progress: ProgressCallback = no_progress, verify: Verify = cannot_verify
) -> Replay:
    """Loads the contracts and replays the archives. What is left is to `advance` by the live journal."""
    chain, findings = load_chain(place)
    replay = Replay(place, policy, chain, State(), verify)
    for number, finding in enumerate(findings):
        replay.state.findings[str(number)] = finding
    replay.state.intake.stopped = (replay.chain.generation or 0) > NEWEST
    if not replay.stopped and journal.size(place) > limits.EVENTS:
        _stop(replay, layout.JOURNAL, None, "events", "the plan has more than 1 GiB of events")
    for name, last in layout.journal_files(place.listing()):
        if last is not None and not replay.stopped and (entry := place.listing()[name]).kind == FILE:
            advance(replay, progress(place, place.files.chunks(entry)), name)
        if last is not None and not replay.stopped:
            intake.end_archive(replay, f"{place.label}/{name}", last)
    return replay


def whole(
    place: Place, policy: Policy, progress: ProgressCallback = no_progress, verify: Verify = cannot_verify
) -> Replay:
    """Replays the archives and the live journal."""
    replay, live = begin(place, policy, progress, verify), place.listing().get(layout.JOURNAL)
    if live and live.kind == FILE:
        advance(replay, progress(place, place.files.chunks(live)))
    return replay


def advance(replay: Replay, chunks: Iterable[bytes], name: str = layout.JOURNAL) -> None:
    """Advances the state by more bytes of a journal file. Those before them must have ended a line."""
    path = f"{replay.place.label}/{name}"
    try:
        for block, ended in journal.batches(() if replay.stopped else chunks):
            _advance_by_block(replay, block, path, finished=ended or name != layout.JOURNAL)
    except intake.TooManyBadLines as error:
        _stop(replay, name, replay.state.intake.line + 1, error.code, f"the journal {error}, so the replay stops here")
    except limits.LimitExceeded as error:
        _stop(replay, name, replay.state.intake.line + 1, error.code, f"a line {error}, so the replay stops here")


def _advance_by_block(replay: Replay, block: bytes, path: str, finished: bool) -> None:
    envelope = _envelope(replay) if replay.lines > intake.SHAPE_AFTER else None
    for run in intake.decode(block, envelope):
        if isinstance(run, intake.PlainObservations):
            if _envelope(replay) == envelope and intake.take_observations(replay, run):
                continue
            run = [(line, None) for line in run.lines]
        for line, event in run:
            if event or line.strip():
                _advance_by_line(replay, line, event, path, finished)
            replay.state.intake.line += 1


def _advance_by_line(replay: Replay, line: bytes, event: Json | None, path: str, finished: bool) -> None:
    state = replay.state
    state.intake.lines += 1
    if event and intake.follows(replay, event):
        at = At(path, line, state.intake.line + 1, event["seq"], state.intake.lines)
    elif examined := intake.examine(replay, At(path, line, state.intake.line + 1, None, state.intake.lines), finished):
        event, at = examined
    else:
        state.types.append(0)
        return
    state.types.append(schemas.TYPE_CODES[event["type"]])
    if event["contract_id"] != state.revisions.in_use:
        contract.cite(replay, event, at)
    if handler := _HANDLERS.get(event["type"]):
        handler(replay, event, at)


def _envelope(replay: Replay) -> intake.Envelope | None:
    """The envelope of an event whose contract, plan and schema need no check."""
    in_use, plan, url = replay.state.revisions.in_use, replay.chain.plan, replay.state.intake.url
    return (in_use, plan, url) if in_use and plan and url else None


def _stop(replay: Replay, name: str, line: int | None, limit: str, message: str) -> None:
    """Ends the replay at a limit, and reports that."""
    replay.state.intake.stopped = True
    key = FaultKey(f"journal-{limit}")
    at = at_file(f"{replay.place.label}/{name}", key.content, line)._replace(ordinal=len(replay.state.types) + 1)
    replay.report(LIMIT_EXCEEDED, at, message, halts=True, former=key.former)
