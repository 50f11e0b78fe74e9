"""What `trace` found, for people and programs."""

from collections.abc import Iterator

from delegation_audit.actions.review.facts import Approver, WitnessRun, witness_result
from delegation_audit.actions.review.links import SUBMISSION, SURFACE, TRAILER, WITNESS, TaskLink
from delegation_audit.actions.review.trace import LandedIn, Traced
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.report.machine import plain

_BASIS = {
    TRAILER: "by the commit's trailer",
    SUBMISSION: "by the submission of its change",
    WITNESS: "the commit names no delegation on record, as after a squash: found by its surface and a witness",
    SURFACE: "the commit names no delegation on record, as after a squash: found only by its surface, so it is a guess",
}
_PROMPT_LINES, _PATHS = 6, 8


def as_json(traced: list[Traced], path: str | None) -> Json:
    return {"version": 1, "path": path, "commits": plain(traced)}


def as_text(commits: list[Traced]) -> Iterator[str]:
    for number, traced in enumerate(commits):
        if number:
            yield ""
        yield f"commit {traced.commit[:12]} {clip(traced.subject)}"
        if traced.committer:
            yield from _field("committer", [f"signed by {traced.committer}"])
        if traced.landing:
            yield from _field("landed", list(_landing(traced.landing, traced.committer)))
        for link in traced.links:
            yield from _link(link)
        unrecorded = [f"{name} is on no record here; try `delegation-audit fetch`" for name in traced.unrecorded]
        yield from _field("trailer", unrecorded)
        if traced.untraced:
            yield from _field("no task", [_some(traced.untraced)])


def _field(name: str, lines: list[str]) -> Iterator[str]:
    """The lines in a column, with the name beside the first."""
    for number, line in enumerate(lines):
        label = "" if number else name
        yield f"  {label:11}{line}"


def _some(paths: list[str]) -> str:
    shown = ", ".join(paths[:_PATHS])
    return f"{shown} and {len(paths) - _PATHS:,} more" if len(paths) > _PATHS else shown


def _landing(landed: LandedIn, signer: str | None) -> Iterator[str]:
    yield f"on {landed.ref} in {(landed.old or '')[:12]}..{(landed.new or '')[:12]}, recorded at {landed.recorded_at}"
    if not landed.is_accounted_for:
        yield "that update is NOT accounted for: see `delegation-audit verify`"
    yield from (f"on commits that {name} signed" for name in landed.committers if name != signer)
    yield from (f"on a change that {name} signed" for name in landed.approvers)
    yield from (f"{name} signed it with --despite-checks" for name in landed.despite_checks)
    yield from (f"{task} had landed before, and was reopened" for task in landed.reopened)
    if landed.by_policy:
        yield f"the policy asks nobody's word for {_some(landed.by_policy)}"


def _approver(approver: Approver | None) -> str:
    if approver is None:
        return "by nobody"
    signed = "signed" if approver.signed else "unsigned: only claimed to be"
    return f"revision {approver.revision}, {signed} by {approver.by} at {approver.at}"


def _witness(witness: WitnessRun) -> str:
    signer = witness.by or "no listed witness"
    result = witness_result(witness.passed, witness.checks)
    said = f"{result} on tree {witness.tree[:12]} at {witness.at}, signed by {signer}"
    return f"{said}: {clip(', '.join(witness.checks))}" if witness.checks else said


def _link(link: TaskLink) -> Iterator[str]:
    yield from _field("task", [f"{link.plan}/{link.task}: {clip(link.title)}", f"({_BASIS[link.basis]})"])
    if link.paths:
        yield from _field("paths", [_some(link.paths)])
    label = "delegate" if link.basis == TRAILER else "perhaps by"
    for delegate in link.delegates[-_PATHS:]:
        yield from _field(label, [f"{delegate.id} via {delegate.via}, {delegate.outcome}"])
        yield from _field("prompt", _prompt(delegate.prompt_digest, delegate.prompt))
    yield from _field("approved", [_approver(link.approver)])
    gates = [
        f"{gate.criterion}: {clip(gate.command)}, exit {gate.exit_code}, {gate.trust}, at seq {gate.seq} (claimed)"
        for gate in link.gates
    ]
    yield from _field("gates", gates or ["none"])
    yield from _field("witness", [_witness(witness) for witness in link.witnesses] or ["none"])


def _prompt(digest: str | None, prompt: str | None) -> list[str]:
    if prompt is None:
        return [f"{digest}, not kept"]
    lines = prompt.splitlines()
    shown = [f"{digest}", *(f"| {clip(line)}" for line in lines[:_PROMPT_LINES])]
    if len(lines) > _PROMPT_LINES:
        shown.append(f"({len(lines) - _PROMPT_LINES} more lines in --format json)")
    return shown
