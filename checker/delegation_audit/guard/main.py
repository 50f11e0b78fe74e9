"""One call, answered. This runs around every tool call, so the parser and the engine load only once they are needed.

Exit 2 shows standard error to the model, and blocks a call that has not yet run. Exit 1 blocks nothing.
"""

import gc
import os
import sys
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from delegation_audit.errors import CannotCheck, describe
from delegation_audit.guard import watch
from delegation_audit.guard.agents import agent_named, read_call
from delegation_audit.guard.call import AFTER, BEFORE, Call, Effect, Forbidden, Write, through_links
from delegation_audit.guard.checkouts import folders_of, tops_of
from delegation_audit.guard.sieve import could_matter

USAGE = "usage: delegation-audit-hook agent [--agent claude|codex|gemini]"
_MOST_BYTES = 32 << 20


class Answer(NamedTuple):
    code: int = 0
    text: str = ""


def run(arguments: list[str]) -> int:
    """Like `run_to_exit`, which would load the engine, and exit 2 on a failure."""
    gc.disable()
    code, text = answer(arguments, sys.stdin.buffer if sys.stdin else None)
    if text:
        with suppress(OSError):
            os.write(2, f"{text}\n".encode(errors="backslashreplace"))
    return code


def answer(arguments: list[str], stdin: BinaryIO | None) -> Answer:
    """A broken guard must not stop all work, so any failure lets the call through."""
    try:
        call = read_call(agent_named(_agent_in(arguments)), _read(stdin))
        if call is None or call.sent_back:
            return Answer()
        return _before(call) if call.moment == BEFORE else _after(call)
    except Exception as error:
        if os.environ.get("DELEGATION_AUDIT_TRACEBACK"):
            raise
        from delegation_audit.records.documents import clip, printable

        return Answer(1, f"delegation-audit: the guard did not judge this: {printable(clip(describe(error)[0], 500))}")


def _agent_in(arguments: list[str]) -> str:
    match [part for word in arguments for part in word.split("=", 1)]:
        case []:
            return "claude"
        case ["--agent", name]:
            return name
    raise CannotCheck(USAGE)


def _read(stdin: BinaryIO | None) -> bytes:
    data = stdin.read(_MOST_BYTES + 1) if stdin else b""
    if stdin and len(data) > _MOST_BYTES:
        while stdin.read(1 << 20):  # or the agent would meet a broken pipe
            pass
        raise CannotCheck(f"the tool call is over {_MOST_BYTES >> 20} MiB")
    return data


def _before(call: Call) -> Answer:
    effects = _effects(call)
    folders = [one.folder if isinstance(one, Forbidden) else os.path.dirname(one.path) for one in effects]
    for top in tops_of([*folders, call.cwd]) if effects else ():
        if not _is_harmless(top, call, effects, folders):
            from delegation_audit.guard.before import judge

            if said := judge(top, effects, ownership=bool(call.paths)):
                return Answer(2 if said.enforced else 1, said.text)
    return Answer()


def _effects(call: Call) -> list[Effect]:
    if not could_matter(call.command):
        return [Write(through_links(call.cwd, path)) for path in call.paths]
    from delegation_audit.guard.shell import effects_of

    return effects_of(call.command, os.path.realpath(call.cwd))


def _is_harmless(top: str, call: Call, effects: list[Effect], folders: list[str]) -> bool:
    seen = watch.load(top)
    if seen is None or any(seen.may_be_owned(through_links(call.cwd, path)) for path in call.paths):
        return False
    concerned = any(isinstance(one, Forbidden) or seen.concerns(one) for one in effects)
    return not concerned and seen.is_current(top, folders)


def _after(call: Call) -> Answer:
    """Before a stop, nothing is taken from the watch."""
    folders, found = folders_of(call), []
    for top in tops_of(folders):
        seen = watch.load(top)
        if call.moment == AFTER and seen and not seen.has_news_for(call.session) and seen.is_current(top, folders):
            continue
        from delegation_audit.guard.after import look

        if said := look(top, call, folders, seen):
            found.append(said)
    return Answer(max((2 if one.enforced else 1 for one in found), default=0), "\n".join(one.text for one in found))
