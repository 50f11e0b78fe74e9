"""Evidence: a gate run or a control keeps the rules of its kind, and its log agrees."""

import re
from collections.abc import Iterator
from functools import lru_cache

from delegation_audit.journal.model.audit import Inspection
from delegation_audit.journal.model.finding import WARNING, At, FaultKey, Finding, Rule, encode, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Cited
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.digests import ATTRIBUTES_LINE, has_digest, lfs_digest
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.journal.records.files import FILE, KIND_CODES, is_inside
from delegation_audit.journal.rules.conditions import note_evaluation

EVIDENCE_FORGED = Rule(
    "evidence-forged",
    "A gate run, a control or another observed record breaks the rules of its kind, its log included.",
    "Evidence is what completes a task.",
    "A run whose log ends in exit 3 is recorded with exit code 0.",
    "run the gate through `ledger.py gate`",
    repairable=True,
)
EVIDENCE_UNAVAILABLE = Rule(
    "evidence-unavailable",
    "A cited file other than a gate log is gone, lies outside the root, or differs from its sign-off's digest.",
    "A reviewer cannot see what the record rests on.",
    "The note behind a sign-off was edited.",
    "put the file back if you have it; prose may have changed for good reason",
    WARNING,
)
DELEGATION_AS_EVIDENCE = Rule(
    "delegation-as-evidence",
    "An observed gate run or control cites a delegate's result.",
    "A result is only asserted until the plan's own gate has run.",
    "A gate run's evidence_path is the delegate's result.json.",
    "run the gate in the parent, through `ledger.py gate`",
    repairable=True,
)
NOT_AS_INTENDED = Rule(
    "gate-not-as-intended",
    "The only runs that close a criterion have another command than the contract's check, whitespace aside. "
    "Reported only with [witness] or [protect], or when [rules] names it.",
    "DWP's writer runs whatever command the agent gives it.",
    "The check is `make test`, and the gate ran `make --version`.",
    "run the contract's own check through `ledger.py gate`",
    WARNING,
)

_SIGNOFF = "signoff (asserted, not executed)"
_SIGNOFF_DIGEST = re.compile(r"evidence sha256:([0-9a-f]{16})\Z")
_LOG = re.compile(r"gates/(T-[a-z0-9-]+)/([0-9]{3,20})-[^/]*\.log")
_EXIT = re.compile(rb"--- exit (-?[0-9]{1,20}) ---")
_OBSERVERS = {"gate_run": "helper", "control_pair": "helper", "resource_sample": "host_adapter"}
_MOST_CITATIONS = 100  # on one log. Only a repeated seq makes a second, and that is a fault already
_LOG_REMEDY = (
    "run the gate through `ledger.py gate`. In a tracked plan, a `*.log` ignore rule leaves logs out of commits: "
    "add `!**/.dwp/plans/**/*.log` to .gitignore"
)


def on_gate_run(replay: Replay, event: Json, at: At) -> None:
    task, criterion, trust = event["task"], event["criterion"], event["trust"]
    name = f"the gate run for {criterion}"
    if task not in replay.state.tasks.starts:
        message = f"{name} belongs to {task}, which has not started"
        replay.report(EVIDENCE_FORGED, at.apart("start"), message, cause=replay.state.losses.excuse(f"start {task}"))
    if problem := _against_contract(replay.cited(event), event):
        fault = replay.report(EVIDENCE_FORGED, at.apart("contract"), f"{name} {problem}", cause=replay.chain.fault)
        at = at._replace(cause=fault.fingerprint)
    path = event.get("evidence_path")
    if trust == "observed":
        at = _check_source(replay, at, name, [path])
    if problem := _trust_problem(event) or _kind_problem(event):
        replay.report(EVIDENCE_FORGED, at, f"{name} {problem}")
    elif trust == "observed":
        _cite_logs(replay, at, {event["evidence_path"]: event["exit_code"]})
    elif path:
        signed = _SIGNOFF_DIGEST.search(event.get("note", "")) if event["actor"]["kind"] == "human" else None
        replay.state.citations[str(at.ordinal)] = Cited.by(at, path, signed[1] if signed else None, at.content)
    tasks = replay.state.tasks
    if event["actor"]["kind"] == "human":
        tasks.signoffs.append(at.ordinal)
    if event["exit_code"] == 0:
        tasks.passes.setdefault(f"{task} {criterion} {trust}", []).append(replay.seq)
        if trust == "observed" and not _runs_the_check(replay.cited(event), event):
            tasks.other_command_passes.setdefault(f"{task} {criterion}", []).append(replay.seq)


def _runs_the_check(contract: Contract | None, event: Json) -> bool:
    task = contract.tasks.get(event["task"]) if contract else None
    command = " ".join(event["command"].split())
    return task is None or command in map(_single_spaced, task.checks_of(event["criterion"]))


@lru_cache(maxsize=4096)
def _single_spaced(check: str) -> str:
    return " ".join(check.split())


def not_as_intended(replay: Replay) -> Iterator[Finding]:
    """A finding for each criterion that only runs of another command than its check close."""
    policy, contract = replay.policy, replay.live_contract()
    asked = policy.witnesses is not None or policy.protect or NOT_AS_INTENDED.name in policy.rules
    if not asked or contract is None:
        return
    for key, seqs in replay.state.tasks.other_command_passes.items():
        task, criterion = key.split()
        if task not in contract.tasks:
            continue
        closing = replay.closing(contract, task, criterion)
        if closing and set(closing) <= set(seqs):
            check = clip(", ".join(contract.tasks[task].checks_of(criterion)))
            at = At(f"{replay.place.label}/{layout.JOURNAL}", encode(f"{key} {closing[-1]}"), seq=closing[-1])
            message = f"{criterion} of {task} is closed only by a run of another command than its check, {check}"
            yield finding(NOT_AS_INTENDED, replay.place.name, at, message)


def _against_contract(contract: Contract | None, event: Json) -> str | None:
    """How a gate run departs from its task's gate intent or the allowed commands, if it does."""
    if contract is None:
        return None
    task = contract.tasks.get(event["task"])
    if task is None or event["criterion"] not in task.criteria:
        return f"is not in the gate intent of {event['task']}"
    program = (event["command"].split(maxsplit=1) or [""])[0].rpartition("/")[2]
    if event["trust"] == "observed" and program not in contract.commands:
        return f"ran {clip(program)!r}, which is not in allowed_command_classes"
    return None


def _trust_problem(event: Json) -> str | None:
    """Why an event cannot have the trust that it claims, or None."""
    trust, actor = event["trust"], event["actor"]["kind"]
    if trust == "observed" and event["type"] not in _OBSERVERS:
        return "is called observed, which only a gate run, a control or a meter can be"
    if trust == "observed" and actor != _OBSERVERS[event["type"]]:
        return f"is called observed, but its actor is {actor}, not {_OBSERVERS[event['type']]}"
    if trust != "asserted" and "evidence_path" not in event:
        return f"is called {trust}, but has no evidence_path"
    return None


def _kind_problem(event: Json) -> str | None:
    """Why a gate run is neither executed, a sign-off nor migrated, or None."""
    actor = event["actor"]["kind"]
    if event["trust"] == "observed":
        own = _is_own_log(event["evidence_path"], event["seq"], event["task"])
        return None if own else f"cites {clip(event['evidence_path'])}, which is not the log of this run"
    if actor == "helper":
        return None
    if (actor, event["trust"], event["command"], event["exit_code"]) != ("human", "asserted", _SIGNOFF, 0):
        return f"is {event['trust']} by the {actor}, so it is neither executed, nor a sign-off, nor migrated"
    if "evidence_path" not in event or not _SIGNOFF_DIGEST.search(event.get("note", "")):
        return "is a sign-off without the path and digest of what was signed off"
    return None


def _is_own_log(path: str, seq: int, task: str | None = None) -> bool:
    match = _LOG.fullmatch(path)
    return match is not None and int(match[2]) == seq and task in (None, match[1])


def _check_source(replay: Replay, at: At, name: str, paths: list[str | None]) -> At:
    """Reports evidence that cites a delegate's result.

    That explains whatever else is wrong with the line, so the place that is returned has it as its cause.
    """
    delegations, elsewhere = f"{replay.place.folder}/{layout.DELEGATIONS}", replay.state.results.elsewhere
    for path in filter(None, paths):
        if any(
            candidate in elsewhere or is_inside(candidate, delegations) for candidate in replay.place.candidates(path)
        ):
            message = f"{name} cites {clip(path)}, which a delegate returned"
            return at._replace(cause=replay.report(DELEGATION_AS_EVIDENCE, at, message).fingerprint)
    return at


def on_control_pair(replay: Replay, event: Json, at: At) -> None:
    name, old, new = f"the control for {event['criterion']}", event["old_leg"], event["new_leg"]
    observed = event["trust"] == "observed"
    if observed:
        at = _check_source(replay, at, name, [event.get("evidence_path"), old.get("log"), new["log"]])
    if event["starting_fingerprint"]["dirty"] or not old["available"]:
        expected = "control_unavailable"
    else:
        expected = "discriminating" if (old["outcome"], new["outcome"]) == ("FAIL", "PASS") else "non_discriminating"
    logs = {leg.get("log", ""): leg["outcome"] for leg in (old, new) if "outcome" in leg}
    problem = _trust_problem(event)
    if event["verdict"] != expected:
        problem = f"is recorded as {event['verdict']}, but its legs make it {expected}"
    elif observed and not problem:
        legs = 2 if old["available"] else 1
        own = len(logs) == legs and all(_is_own_log(log, event["seq"]) for log in logs)
        problem = None if own and event["evidence_path"] in logs else "does not cite its own log for each leg"
    if problem:
        replay.report(EVIDENCE_FORGED, at, f"{name} {problem}")
    elif observed:
        _cite_logs(replay, at, logs)
    else:
        on_statement(replay, event, at)


def on_observation(replay: Replay, event: Json, at: At) -> None:
    """Checks an observation, and notes any invariant that it evaluates.

    A line that `engine.intake` knows to be plain skips this, so it must know no faulty line as plain.
    """
    on_statement(replay, event, at)
    note_evaluation(replay, event)


def on_statement(replay: Replay, event: Json, at: At) -> None:
    """Checks the trust of an observation, a sample or an unobserved control, and notes a file that it cites."""
    if event["trust"] != "asserted" and (problem := _trust_problem(event)):
        replay.report(EVIDENCE_FORGED, at, f"the {event['type']} {problem}")
    elif "evidence_path" in event:
        content = encode(f"{event['seq']} {event['evidence_path']}")
        replay.state.citations[str(at.ordinal)] = Cited.by(at, event["evidence_path"], None, content)


def _cite_logs(replay: Replay, at: At, outcomes: dict[str, int | str]) -> None:
    """Notes the outcome that each log has to end in, for `check_log`."""
    logs = replay.state.logs
    for path, outcome in outcomes.items():
        earlier = logs.get(path, [])
        is_first_pass = outcome in (0, "PASS") and all(cited.expected != outcome for cited in earlier)
        if len(earlier) < _MOST_CITATIONS or is_first_pass:
            logs[path] = [*earlier, Cited.by(at, path, outcome)]


def check_log(inspection: Inspection, log: Cited) -> None:
    """Reports a log that does not end in the exit code that its event recorded."""
    place, subject = inspection.place, f"{inspection.place.folder}/{log.path}"
    file = place.follow(subject)
    hint = remedy = None
    if file is None:
        problem, key = "is missing", FaultKey("log-missing", log.path, log.expected)
        remedy = _LOG_REMEDY
    elif file.link:
        problem, key = "is a link", FaultKey("log-link", log.path, log.expected)
    elif file.entry.kind != FILE:
        problem = f"is a {file.entry.kind}"
        key = FaultKey("log-kind", log.path, log.expected, KIND_CODES[file.entry.kind])
    else:
        last = _EXIT.fullmatch(place.files.tail(file.entry).rstrip().rpartition(b"\n")[2])
        code = int(last[1]) if last else None
        if code is not None and log.expected in (code, "FAIL" if code else "PASS"):
            return
        if lfs_digest(place, file):
            problem = "is a Git LFS pointer, so its exit code cannot be read"
            key = FaultKey("log-lfs", log.path, log.expected)
            hint = f"add `{ATTRIBUTES_LINE}` to .gitattributes, then `git add --renormalize` the log"
        elif code is None:
            problem, key = "does not end in an exit code", FaultKey("log-no-exit", log.path, log.expected)
        else:
            problem = f"ends in exit {code}, but the event says {log.expected}"
            key = FaultKey("log-exit", log.path, log.expected, code)
    at, message = log.at._replace(content=encode(key.content)), f"the log {clip(log.path)} {problem}"
    inspection.report(
        EVIDENCE_FORGED, at, message, hint=hint, remedy=remedy, subject=subject, absent=not file, former=key.former
    )


def check_citation(inspection: Inspection, cited: Cited) -> None:
    """Reports a cited file that is gone, or that has changed since its sign-off."""
    files = (file for file in inspection.place.cited(cited.path) if file.entry.kind == FILE)
    file, path = next(files, None), clip(cited.path)
    if file is None:
        message = f"the cited file {path} is not in the plan folder or the root"
        inspection.report(EVIDENCE_UNAVAILABLE, cited.at, message, subject=cited.path)
    elif cited.expected and has_digest(inspection.place, file, str(cited.expected)):
        inspection.digests += 1
    elif cited.expected:
        inspection.report(
            EVIDENCE_UNAVAILABLE, cited.at, f"{path} has changed since it was signed off", subject=file.path
        )
