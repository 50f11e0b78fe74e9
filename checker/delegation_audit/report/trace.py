"""What `trace` found, for people and programs."""

from collections.abc import Iterator
from typing import Any

from delegation_audit.actions.review.facts import Approver, Witness, verdict
from delegation_audit.actions.review.trace import SURFACE, TRAILER, WITNESS, Link, Traced
from delegation_audit.journal.records.documents import Json, clip

_BASIS = {
    TRAILER: "by the commit's trailer",
    WITNESS: "the commit names no delegation on record, as after a squash: found by its surface and a witness",
    SURFACE: "the commit names no delegation on record, as after a squash: found only by its surface, so it is a guess",
}
_PROMPT_LINES, _PATHS = 6, 8


def as_json(traced: list[Traced], path: str | None) -> Json:
    def plain(value: Any) -> Any:
        if hasattr(value, "_asdict"):
            return {name: plain(each) for name, each in value._asdict().items()}
        return list(map(plain, value)) if isinstance(value, list) else value

    return {"version": 1, "path": path, "commits": plain(traced)}


def as_text(traced: list[Traced]) -> Iterator[str]:
    for number, one in enumerate(traced):
        yield from [""] * bool(number)
        yield f"commit {one.commit[:12]} {clip(one.subject)}"
        yield from _field("committer", [f"signed by {one.committer}"] * bool(one.committer))
        for link in one.links:
            yield from _link(link)
        yield from _field(
            "trailer", [f"{name} is on no record here; try `delegation-audit fetch`" for name in one.unrecorded]
        )
        yield from _field("no task", [_some(one.untraced)] * bool(one.untraced))


def _field(name: str, lines: list[str]) -> Iterator[str]:
    return (f"  {name * (not at):11}{line}" for at, line in enumerate(lines))


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:_PATHS]) + f" and {len(paths) - _PATHS:,} more" * (len(paths) > _PATHS)


def _approver(one: Approver | None) -> str:
    if one is None:
        return "by nobody"
    return (
        f"revision {one.revision}, {'signed' if one.signed else 'unsigned: only claimed to be'} by {one.by} at {one.at}"
    )


def _witness(one: Witness) -> str:
    signer = one.by or "no listed witness"
    said = f"{verdict(one.passed, one.checks)} on tree {one.tree[:12]} at {one.at}, signed by {signer}"
    return f"{said}: {clip(', '.join(one.checks))}" if one.checks else said


def _link(link: Link) -> Iterator[str]:
    yield from _field("task", [f"{link.plan}/{link.task}: {clip(link.title)}", f"({_BASIS[link.basis]})"])
    yield from _field("paths", [_some(link.paths)] * bool(link.paths))
    for one in link.delegates[-_PATHS:]:
        yield from _field(
            "delegate" if link.basis == TRAILER else "perhaps by", [f"{one.id} via {one.via}, {one.outcome}"]
        )
        text = [f"| {clip(line)}" for line in (one.prompt or "").splitlines()]
        more = [f"({len(text) - _PROMPT_LINES} more lines in --format json)"] * (len(text) > _PROMPT_LINES)
        yield from _field(
            "prompt", [f"{one.prompt_digest}{', not kept' * (one.prompt is None)}", *text[:_PROMPT_LINES], *more]
        )
    yield from _field("approved", [_approver(link.approver)])
    gates = [
        f"{one.criterion}: {clip(one.command)}, exit {one.exit_code}, {one.trust}, at seq {one.seq} (claimed)"
        for one in link.gates
    ]
    yield from _field("gates", gates or ["none"])
    yield from _field("witness", [_witness(one) for one in link.witnesses] or ["none"])
