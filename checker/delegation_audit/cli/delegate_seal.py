"""The commands that write to a plan: delegate and seal."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer

from delegation_audit.actions.delegate import operations as writer
from delegation_audit.actions.delegate.plan import find_plan
from delegation_audit.actions.delegate.sealing import seal_plan
from delegation_audit.cli.output import say, tell
from delegation_audit.errors import CannotCheck, InvalidRequest
from delegation_audit.journal.records import documents, limits
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.routing import Receipt, Request
from delegation_audit.report.machine import dumps
from delegation_audit.report.text import event_line

T = TypeVar("T")


class Operation(StrEnum):
    launch = "launch"
    observe = "observe"
    collect = "collect"
    cancel = "cancel"


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


def delegate(
    operation: Annotated[Operation, typer.Argument(help="observe writes nothing.")],
    plan: Annotated[str, _option("--plan", "DIR", "The plan's folder.")],
    task: Annotated[str | None, _option("--task", "T", "The task's id.")] = None,
    given: Annotated[str, _option("--json", "OBJECT", "The event's own fields, as for ledger.py.")] = "{}",
    delegation: Annotated[str | None, _option("--id", "ID", "The delegation's id. A launch can make one up.")] = None,
    via: Annotated[str | None, _option("--via", "ADDON", "Default: the least capable addon that accepts.")] = None,
    worktree: Annotated[str | None, _option("--worktree", "PATH", "The delegate's worktree, from the root.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="The delegate must leave the tree as it is.")] = False,
    prompt: Annotated[str | None, _option("--prompt", "FILE", "Keep this prompt, and record its digest.")] = None,
    needs: Annotated[list[str] | None, _option("--needs", "CAPABILITY", "Needed of the addon. Repeatable.")] = None,
    request: Annotated[str | None, _option("--request", "FILE", "JSON with goal, cwd, needs and constraints.")] = None,
    result: Annotated[str | None, _option("--result", "FILE", "Keep this result, and record its digest.")] = None,
    receipt: Annotated[str | None, _option("--receipt", "FILE", "JSON with status, and summary or failure.")] = None,
    state: Annotated[str | None, _option("--state", "STATE", "For collect: completed or failed.")] = None,
    note: Annotated[str | None, _option("--note", "TEXT", "A note on the event.")] = None,
    caps: Annotated[str, _option("--caps", "JSON", "Taken, as by ledger.py. Only an addon gives subagents.")] = "{}",
    actor_kind: Annotated[str, _option("--actor-kind", "KIND", "Who asks.")] = "agent",
    actor_identity: Annotated[str, _option("--actor-identity", "NAME", "Their name.")] = "caller",
) -> None:
    """Record a delegation through the gate. This replaces `ledger.py delegate`, and runs no delegate.

    Prints the event as JSON. Exits 5 if the gate refuses, and 1 if the event would break its schema.

    \b
    Examples:
      delegation-audit delegate launch --plan DIR --task T-api --id d1 --worktree ../shop-d1 --prompt brief.md
      delegation-audit delegate collect --plan DIR --task T-api --id d1 --result reply.md
    """
    only_for: dict[Operation, Json] = {
        Operation.launch: {
            "via": via,
            "worktree": worktree,
            "read-only": read_only,
            "prompt": prompt,
            "needs": needs,
            "request": request,
        },
        Operation.collect: {"result": result, "receipt": receipt, "state": state},
    }
    for owner, values in only_for.items():
        for flag, value in values.items():
            if value and owner is not operation:
                raise CannotCheck(f"--{flag} does not go with {operation}")
    if read_only and worktree:
        raise CannotCheck("a delegate is either --read-only or has a --worktree")
    _parsed("--caps", os.fsencode(caps), dict)  # checked as ledger.py does, and not used
    flags = {"delegation_id": delegation, "via": via, "worktree": worktree, "state": state, "note": note}
    fields = _with_flags(_parsed("--json", os.fsencode(given), dict), flags, read_only)
    if operation is Operation.observe:
        _observe(plan, task, fields)
        return
    if task is None:
        raise CannotCheck(f"{operation} needs --task")
    asked = _parsed(request, _read(request), Request.from_json) if request else None
    if needs:
        asked = asked or Request("", cwd=worktree or "")
        asked = replace(asked, needs=tuple(dict.fromkeys([*asked.needs, *needs])))
    order = writer.Order(
        task,
        fields,
        {"kind": actor_kind, "identity": actor_identity},
        _read(prompt) if prompt else None,
        asked,
        result,
        _parsed(receipt, _read(receipt), Receipt.from_json) if receipt else None,
    )
    with find_plan(plan) as folder:
        try:
            print(dumps(writer.write(folder, operation, order), indent=None, sort_keys=True))
        finally:
            tell(folder.notes)


def _with_flags(given: Json, flags: Json, read_only: bool) -> Json:
    """The fields of --json, with those of the flags over them. A note names each value that is overridden."""
    flagged = {name: value for name, value in flags.items() if value} | ({"worktree": None} if read_only else {})
    overridden = [name for name, value in flagged.items() if given.get(name, value) != value]
    tell(f"note: a flag overrides {name} in --json" for name in overridden)
    return given | flagged


def _observe(plan: str, task: str | None, fields: Json) -> None:
    """Prints the delegations of a plan, or only those of the task or with the id that is given."""
    if unused := [name for name in fields if name != "delegation_id"]:
        raise CannotCheck(f"{documents.clip(unused[0])} does not go with observe")
    with find_plan(plan, trust_cache=False) as folder:
        rows = writer.observe(folder, task)
    print(dumps([row for row in rows if fields.get("delegation_id") in (None, row["delegation_id"])]))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read(limits.DOCUMENT + 1)
    if len(data) > limits.DOCUMENT:
        raise InvalidRequest(f"nothing was written: {path} is larger than 16 MiB")
    return data


def _parsed(origin: str, data: bytes, make: Callable[[Json], T]) -> T:
    try:
        document = documents.parse(data)
        json.loads(data, object_pairs_hook=_refuse_repeats)
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        return make(document)
    except ValueError as error:
        raise InvalidRequest(f"nothing was written: {origin}: {error}") from None


def _refuse_repeats(members: list[tuple[str, Any]]) -> None:
    """Raises ValueError if a JSON object has a key twice. A parser keeps only the last value."""
    for name, times in Counter(name for name, _ in members).items():
        if times > 1:
            raise ValueError(f"it has the key {documents.clip(name)} twice")


def seal(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="The plan's folder, or its name.")],
    yes: Annotated[bool, typer.Option("--yes", help="Sign without asking.")] = False,
) -> None:
    """For a person: sign the events past a plan's seal. They are listed first, for you to confirm.

    \b
    Example:
      delegation-audit seal .dwp/plans/PLAN_001_refunds
    """

    def confirm(events: list[Json]) -> bool:
        say(map(event_line, events))
        if yes:
            return True
        print(f"Your key vouches for these {len(events)} events. Sign them? [y/N] ", end="", flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    with find_plan(plan) as folder:
        seq = seal_plan(folder, confirm)
        say([f"sealed {folder.place.name} up to seq {seq}" if seq else "no event lies past the seal"])
        tell(folder.notes)
