"""The guard's entry point. It runs around every tool call, so the parser and the engine load only when needed."""

import gc
import os
import sys
from contextlib import suppress
from typing import BinaryIO

from delegation_audit.errors import CannotCheck, describe
from delegation_audit.guard import prefilter, stat_cache
from delegation_audit.guard.agents import AGENTS, agent_named
from delegation_audit.guard.budget import MOST_COMMAND_CHARACTERS
from delegation_audit.guard.call import AFTER, BEFORE, Call, Effect, Write, through_links
from delegation_audit.guard.checkouts import folders_of, top_of, tops_of
from delegation_audit.guard.payloads import caller_of, read_call, read_payload
from delegation_audit.guard.replies import Decision, Reply, reply_to

USAGE = f"usage: delegation-audit-hook agent [--agent {'|'.join(AGENTS)}]"


def run(arguments: list[str]) -> int:
    """Answers the call on standard input. It avoids `run_to_exit`, which would exit 2 on a failure, and so deny."""
    gc.disable()
    reply = answer(arguments, sys.stdin.buffer if sys.stdin else None)
    for descriptor, text in ((1, reply.stdout), (2, reply.stderr)):
        if text:
            with suppress(OSError):
                os.write(descriptor, f"{text}\n".encode(errors="backslashreplace"))
    return reply.code


def answer(arguments: list[str], stdin: BinaryIO | None) -> Reply:
    """The reply to one call. A broken guard must not stop all work, so any failure lets the call through."""
    named, payload, moment = "claude", None, ""
    try:
        named = _agent_in(arguments)
        payload = read_payload(stdin)
        call = read_call(caller_of(named, payload), payload)
        if call is None or call.sent_back:
            decision = Decision()
        else:
            moment = call.moment
            decision = _before(call) if moment == BEFORE else _after(call)
    except Exception as error:
        if os.environ.get("DELEGATION_AUDIT_TRACEBACK"):
            raise
        # Deferred: the usual call loads nothing of `journal`.
        from delegation_audit.journal.records.documents import clip, printable

        cause, _ = describe(error)
        decision = Decision(f"delegation-audit: the guard did not judge this: {printable(clip(cause, 500))}")
    return reply_to(caller_of(named, payload), moment, decision)


def _agent_in(arguments: list[str]) -> str:
    match [part for word in arguments for part in word.split("=", 1)]:
        case []:
            return "claude"
        case ["--agent", name]:
            agent_named(name)
            return name
    raise CannotCheck(USAGE)


def _before(call: Call) -> Decision:
    """Decides a call that has not yet run.

    The session's own checkout is asked first, since it knows whether the session is a delegate's.
    """
    effects = _effects(call)
    if not effects:
        return Decision()
    folders, own = [effect.folder for effect in effects], top_of(call.session_folder)
    touched = tops_of([*folders, call.cwd])
    goes_elsewhere = any(top != own for top in touched)
    for top in filter(None, dict.fromkeys([own, *touched])):
        if not _is_harmless(top, call, effects, folders, leaves_it=top == own and goes_elsewhere):
            from delegation_audit.guard import before  # deferred: it loads the engine

            if decision := before.decide(top, call, effects):
                return decision
    return Decision()


def _effects(call: Call) -> list[Effect]:
    """What the call would do. Its command is parsed only if the prefilter says that it could matter."""
    if len(call.command) > MOST_COMMAND_CHARACTERS:
        raise CannotCheck(f"the command is over {MOST_COMMAND_CHARACTERS >> 20} MiB")
    if not prefilter.could_matter(call.command, elsewhere=call.cwd != call.session_folder):
        return [Write(through_links(call.cwd, path)) for path in call.paths]
    from delegation_audit.guard.shell import effects_of  # deferred: it loads tree-sitter

    return effects_of(call.command, os.path.realpath(call.cwd))


def _is_harmless(top: str, call: Call, effects: list[Effect], folders: list[str], leaves_it: bool) -> bool:
    """Whether the stat cache shows that the checkout at `top` has no reason to deny the call.

    `leaves_it` says that this is the session's own checkout, and that the call reaches into another.
    """
    cache = stat_cache.load(top)
    if cache is None or (leaves_it and cache.is_delegate):
        return False
    if any(cache.may_be_owned(through_links(call.cwd, path)) for path in call.paths):
        return False
    return not any(map(cache.concerns, effects)) and cache.is_current(top, folders)


def _after(call: Call) -> Decision:
    """Audits each checkout that the call is about.

    The stat cache can spare the audit after a call, but not at a stop.
    """
    folders, decisions = folders_of(call), []
    for top in tops_of(folders):
        cache = stat_cache.load(top)
        if call.moment == AFTER and cache and not cache.has_news_for(call.session) and cache.is_current(top, folders):
            continue
        from delegation_audit.guard import after  # deferred: it loads the engine

        if decision := after.decide(top, call, folders, cache):
            decisions.append(decision)
    text = "\n".join(decision.text for decision in decisions)
    return Decision(text, enforced=any(decision.enforced for decision in decisions))
