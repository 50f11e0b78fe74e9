"""One call, answered. This runs around every tool call, so the parser and the engine load only once they are needed."""

import gc
import os
import sys
from contextlib import suppress
from typing import BinaryIO

from delegation_audit.errors import CannotCheck, describe
from delegation_audit.guard import sieve, watch
from delegation_audit.guard.agents import AGENTS, agent_named
from delegation_audit.guard.budget import MOST_COMMAND_CHARACTERS
from delegation_audit.guard.call import AFTER, BEFORE, Call, Effect, Write, through_links
from delegation_audit.guard.checkouts import folders_of, top_of, tops_of
from delegation_audit.guard.payloads import caller_of, read_call, read_payload
from delegation_audit.guard.replies import Reply, Verdict, reply_to

USAGE = f"usage: delegation-audit-hook agent [--agent {'|'.join(AGENTS)}]"


def run(arguments: list[str]) -> int:
    """Like `run_to_exit`, which would load the engine, and exit 2 on a failure."""
    gc.disable()
    reply = answer(arguments, sys.stdin.buffer if sys.stdin else None)
    for descriptor, text in ((1, reply.stdout), (2, reply.stderr)):
        if text:
            with suppress(OSError):
                os.write(descriptor, f"{text}\n".encode(errors="backslashreplace"))
    return reply.code


def answer(arguments: list[str], stdin: BinaryIO | None) -> Reply:
    """A broken guard must not stop all work, so any failure lets the call through."""
    named, payload, moment = "claude", None, ""
    try:
        named = _agent_in(arguments)
        payload = read_payload(stdin)
        call = read_call(caller_of(named, payload), payload)
        if call is None or call.sent_back:
            verdict = Verdict()
        else:
            moment = call.moment
            verdict = _before(call) if moment == BEFORE else _after(call)
    except Exception as error:
        if os.environ.get("DELEGATION_AUDIT_TRACEBACK"):
            raise
        from delegation_audit.journal.records.documents import clip, printable

        verdict = Verdict(f"delegation-audit: the guard did not judge this: {printable(clip(describe(error)[0], 500))}")
    return reply_to(caller_of(named, payload), moment, verdict)


def _agent_in(arguments: list[str]) -> str:
    match [part for word in arguments for part in word.split("=", 1)]:
        case []:
            return "claude"
        case ["--agent", name]:
            agent_named(name)
            return name
    raise CannotCheck(USAGE)


def _before(call: Call) -> Verdict:
    """The session's own checkout is asked first, since it knows whether this is a delegate."""
    effects = _effects(call)
    if not effects:
        return Verdict()
    folders, own = [effect.folder for effect in effects], top_of(call.session_folder)
    touched = tops_of([*folders, call.cwd])
    goes_elsewhere = any(top != own for top in touched)
    for top in filter(None, dict.fromkeys([own, *touched])):
        if not _is_harmless(top, call, effects, folders, leaves_it=top == own and goes_elsewhere):
            from delegation_audit.guard.before import judge

            if verdict := judge(top, call, effects):
                return verdict
    return Verdict()


def _effects(call: Call) -> list[Effect]:
    if len(call.command) > MOST_COMMAND_CHARACTERS:
        raise CannotCheck(f"the command is over {MOST_COMMAND_CHARACTERS >> 20} MiB")
    if not sieve.could_matter(call.command, elsewhere=call.cwd != call.session_folder):
        return [Write(through_links(call.cwd, path)) for path in call.paths]
    from delegation_audit.guard.shell import effects_of

    return effects_of(call.command, os.path.realpath(call.cwd))


def _is_harmless(top: str, call: Call, effects: list[Effect], folders: list[str], leaves_it: bool) -> bool:
    seen = watch.load(top)
    if seen is None or (leaves_it and seen.is_delegate):
        return False
    if any(seen.may_be_owned(through_links(call.cwd, path)) for path in call.paths):
        return False
    return not any(map(seen.concerns, effects)) and seen.is_current(top, folders)


def _after(call: Call) -> Verdict:
    """Before a stop, nothing is taken from the watch."""
    folders, verdicts = folders_of(call), []
    for top in tops_of(folders):
        seen = watch.load(top)
        if call.moment == AFTER and seen and not seen.has_news_for(call.session) and seen.is_current(top, folders):
            continue
        from delegation_audit.guard.after import look

        if verdict := look(top, call, folders, seen):
            verdicts.append(verdict)
    return Verdict("\n".join(verdict.text for verdict in verdicts), any(verdict.enforced for verdict in verdicts))
