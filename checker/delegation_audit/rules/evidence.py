"""Evidence: a gate run or a control keeps the rules of its kind, and its log agrees."""

import re
from typing import NamedTuple

from delegation_audit.records import layout
from delegation_audit.records.documents import Json, clip
from delegation_audit.records.files import FILE, is_inside
from delegation_audit.rules.finding import WARNING, At, Rule, encode
from delegation_audit.rules.inspection import ATTRIBUTES_LINE, Inspection, has_digest, lfs_digest
from delegation_audit.rules.launch import assume_started
from delegation_audit.rules.state import State

EVIDENCE_FORGED = Rule(
    "evidence-forged",
    "A gate run, a control or another observed record breaks the rules of its kind, its log included.",
    "Evidence is what completes a task.",
    "A run whose log ends in exit 3 is recorded with exit code 0.",
    "run the gate through `ledger.py gate`",
    blames_line=True,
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
    blames_line=True,
)

_SIGNOFF = "signoff (asserted, not executed)"
_SIGNOFF_DIGEST = re.compile(r"evidence sha256:([0-9a-f]{16})\Z")
_LOG = re.compile(r"gates/(T-[a-z0-9-]+)/([0-9]{3,20})-[^/]*\.log")
_EXIT = re.compile(rb"--- exit (-?[0-9]{1,20}) ---")
_OBSERVERS = {"gate_run": "helper", "control_pair": "helper", "resource_sample": "host_adapter"}
_LOG_HINT = (
    "if the gate really ran, put its log back; in a tracked plan a `*.log` ignore rule leaves logs out of commits, "
    "so add `!**/.dwp/plans/**/*.log` to .gitignore"
)


class _Log(NamedTuple):
    at: At
    path: str
    outcome: int | str  # an exit code, or a control leg's PASS or FAIL


class _Citation(NamedTuple):
    at: At
    path: str
    digest: str | None


def on_gate_run(state: State, event: Json, at: At) -> None:
    task, criterion, trust = event["task"], event["criterion"], event["trust"]
    name, path = f"the gate run for {criterion}", event.get("evidence_path")
    if task not in state.starts:
        message = f"{name} belongs to {task}, which has not started"
        state.report(EVIDENCE_FORGED, _apart(at, "start"), message, cause=assume_started(state, task))
    if problem := _against_contract(state, event):
        state.report(EVIDENCE_FORGED, _apart(at, "contract"), f"{name} {problem}", cause=state.chain.fault)
    elif trust == "observed" and _cites_result(state, at, name, [path]):
        pass
    elif problem := _trust_problem(event) or _kind_problem(event):
        state.report(EVIDENCE_FORGED, at, f"{name} {problem}")
    elif trust == "observed":
        _claim_logs(state, at, event, {event["evidence_path"]: event["exit_code"]})
    elif path:
        signed = _SIGNOFF_DIGEST.search(event.get("note", "")) if event["actor"]["kind"] == "human" else None
        state.claims[at.ordinal] = _inspect_citation, _Citation(at, path, signed[1] if signed else None)
    # The writer would count the run whatever its faults, and so must the launches and snapshots that follow.
    if event["exit_code"] == 0:
        state.passes[task, criterion, trust].append(state.seq)


def _apart(at: At, aspect: str) -> At:
    """A fault that something else may explain has its own fingerprint, so that it hides no other on its line."""
    return at._replace(content=at.content + b"\n" + aspect.encode())


def _against_contract(state: State, event: Json) -> str | None:
    if state.contract is None:
        return None
    task = state.contract.tasks.get(event["task"])
    if task is None or event["criterion"] not in task.criteria:
        return f"is not in the gate intent of {event['task']}"
    program = (event["command"].split(maxsplit=1) or [""])[0].rpartition("/")[2]
    if event["trust"] == "observed" and program not in state.contract.commands:
        return f"ran {clip(program)!r}, which is not in allowed_command_classes"
    return None


def _trust_problem(event: Json) -> str | None:
    trust, actor = event["trust"], event["actor"]["kind"]
    if trust == "observed" and event["type"] not in _OBSERVERS:
        return "is called observed, which only a gate run, a control or a meter can be"
    if trust == "observed" and actor != _OBSERVERS[event["type"]]:
        return f"is called observed, but its actor is {actor}, not {_OBSERVERS[event['type']]}"
    if trust != "asserted" and "evidence_path" not in event:
        return f"is called {trust}, but has no evidence_path"
    return None


def _kind_problem(event: Json) -> str | None:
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


def _cites_result(state: State, at: At, name: str, paths: list[str | None]) -> bool:
    delegations = f"{state.place.folder}/{layout.DELEGATIONS}"
    for path in filter(None, paths):
        if any(one in state.results or is_inside(one, delegations) for one in state.place.candidates(path)):
            state.report(DELEGATION_AS_EVIDENCE, at, f"{name} cites {clip(path)}, which a delegate returned")
            return True
    return False


def on_control_pair(state: State, event: Json, at: At) -> None:
    name, old, new = f"the control for {event['criterion']}", event["old_leg"], event["new_leg"]
    observed = event["trust"] == "observed"
    if observed and _cites_result(state, at, name, [event.get("evidence_path"), old.get("log"), new["log"]]):
        return
    if event["starting_fingerprint"]["dirty"] or not old["available"]:
        verdict = "control_unavailable"
    else:
        verdict = "discriminating" if (old["outcome"], new["outcome"]) == ("FAIL", "PASS") else "non_discriminating"
    logs = {leg.get("log", ""): leg["outcome"] for leg in (old, new) if "outcome" in leg}
    problem = _trust_problem(event)
    if event["verdict"] != verdict:
        problem = f"is recorded as {event['verdict']}, but its legs make it {verdict}"
    elif observed and not problem:
        own = len(logs) == 1 + old["available"] and all(_is_own_log(log, event["seq"]) for log in logs)
        problem = None if own and event["evidence_path"] in logs else "does not cite its own log for each leg"
    if problem:
        state.report(EVIDENCE_FORGED, at, f"{name} {problem}")
    elif observed:
        _claim_logs(state, at, event, logs)
    else:
        on_statement(state, event, at)


def on_statement(state: State, event: Json, at: At) -> None:
    """An observation or a resource sample."""
    if event["trust"] != "asserted" and (problem := _trust_problem(event)):
        state.report(EVIDENCE_FORGED, at, f"the {event['type']} {problem}")
    elif "evidence_path" in event:
        at = at._replace(content=encode(f"{event['seq']} {event['evidence_path']}"))
        state.claims[at.ordinal] = _inspect_citation, _Citation(at, event["evidence_path"], None)


def _claim_logs(state: State, at: At, event: Json, outcomes: dict[str, int | str]) -> None:
    # The claim keeps only what it is about, not the line: a plan can have many gate runs.
    at = At(at.path, b"", at.line, at.seq, at.ordinal, at.cause)
    state.claims[at.ordinal] = _inspect_logs, [_Log(at, path, outcome) for path, outcome in outcomes.items()]
    for path in outcomes:
        state.logs.setdefault(path, at.ordinal)


def _inspect_logs(look: Inspection, logs: list[_Log]) -> None:
    place = look.place
    for at, path, outcome in logs:
        found, hint = place.follow(f"{place.folder}/{path}"), _LOG_HINT
        if found is None or found.linked or found.entry.kind != FILE:
            problem = "is missing" if found is None else f"is a {'link' if found.linked else found.entry.kind}"
        else:
            look.keep(found)
            last = _EXIT.fullmatch(place.files.tail(found.entry).rstrip().rpartition(b"\n")[2])
            code = int(last[1]) if last else None
            if code is not None and outcome in (code, "FAIL" if code else "PASS"):
                continue
            problem = f"ends in exit {code}, but the event says {outcome}" if last else "does not end in an exit code"
            hint = "put back the event and the log as the writer made them; if the gate failed, run it again"
            if lfs_digest(place, found):
                problem = "is a Git LFS pointer, so its exit code cannot be read"
                hint = f"add `{ATTRIBUTES_LINE}` to .gitattributes, then `git add --renormalize` the log"
        at = at._replace(content=encode(f"{path} {outcome} {problem}"), ordinal=0)
        hint, subject = f"{hint}. Failing that, waive this", f"{place.folder}/{path}"
        look.report(EVIDENCE_FORGED, at, f"the log {clip(path)} {problem}", hint=hint, subject=subject)


def _inspect_citation(look: Inspection, citation: _Citation) -> None:
    at, path, digest = citation
    found = next((one for one in look.place.cited(path) if one.entry.kind == FILE), None)
    if found is None:
        look.report(EVIDENCE_UNAVAILABLE, at, f"the cited file {clip(path)} is not in the plan folder or the root")
        return
    matches = digest is not None and has_digest(look.place, found, digest)
    look.keep(found, verified=matches)
    if digest and not matches:
        look.report(EVIDENCE_UNAVAILABLE, at, f"{clip(path)} has changed since it was signed off")
