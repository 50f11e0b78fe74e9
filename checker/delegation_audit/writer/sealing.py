"""Making seals: with each delegation event, or by hand for events that are already there."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.git.repo import user_config
from delegation_audit.host import lock, ssh
from delegation_audit.records import journal, layout
from delegation_audit.records.documents import Json
from delegation_audit.records.seal import Seal, events_digest
from delegation_audit.rules import seals
from delegation_audit.rules.catalog import GROUPS
from delegation_audit.writer.plan import OpenPlan, PlanFolder, fault_line

_NO_KEY = "nothing was written: sealing needs a key. Run `git config delegationAudit.signingKey PATH`"


def _key(folder: PlanFolder) -> str | None:
    """Outside a repository, git still reads the user's own config."""
    name = "delegationAudit.signingKey"
    return folder.session.repo.config(name) if folder.session.in_git else user_config(name)


def _sign(plan: OpenPlan, key: str, seq: int, count: int, digest: str) -> Seal:
    unsigned = Seal(plan.place.name, seq, count, digest, lock.utc(plan.clock(), "%Y%m%d%H%M%SZ"))
    seal, signers = ssh.sign_seal(unsigned, key), plan.folder.session.policy.signers
    if signers and ssh.signature_problem(seal, signers):
        raise CannotCheck(
            "nothing was written: the committed policy does not list delegationAudit.signingKey as a signer"
        )
    return seal


def _unsound(plan: OpenPlan) -> str | None:
    """A new fault in the journal, which a seal would vouch for. Ownership is left out: a cancel is what mends that."""
    faults = (
        found
        for found in plan.new_errors()
        if found.ordinal and GROUPS[found.rule] not in ("Ownership", "Seals", "Digests")
    )
    return next(map(fault_line, faults), None)


def require_sound_seal(plan: OpenPlan) -> None:
    """So that the next honest write never seals a forgery."""
    policy = plan.folder.session.policy
    if not policy.signers:
        return
    every = (*plan.audit.findings, *plan.new_errors())
    about_seal = (found for found in every if GROUPS[found.rule] == "Seals" or found.path == plan.shown(layout.SEAL))
    if fault := next(map(fault_line, about_seal), None) or _unsound(plan):
        raise Refused(f"nothing was written. {fault}")


def next_seal(plan: OpenPlan) -> Seal | None:
    """The seal for the plan with its pending events. With a key and no signers, it goes on from the key's own."""
    key, required = _key(plan.folder), bool(plan.folder.session.policy.signers)
    if key is None:
        if required:
            raise CannotCheck(_NO_KEY)
        return None
    digest = events_digest(plan.place, plan.lines_before, plan.pending_bytes())
    seal = _sign(plan, key, plan.pending[-1]["seq"], plan.lines_before + len(plan.pending), digest)
    before = plan.audit.sealing if required else seals.sealing(plan.state, (ssh.signer_line(seal.signature),))
    earlier = [at.ordinal for at in plan.state.delegation_events if at.ordinal <= plan.lines_before]
    if not required and (before.problem or max(earlier, default=0) > before.events or _unsound(plan)):
        plan.folder.notes.append(
            "earlier events are not sealed with this key, so this one is not: see `delegation-audit seal`"
        )
        return None
    if before.file == layout.PENDING_SEAL:
        _finish(plan)
    return seal


def append_sealed(plan: OpenPlan, seal: Seal | None) -> None:
    """The seal is stored first, under another name, so that at no moment does the event lie past every seal."""
    if seal is None:
        return plan.append()
    pending = f"{plan.folder.path}/{layout.PENDING_SEAL}"
    lock.write_whole(pending, [seal.to_bytes()], plan.scratch)
    plan.append()
    return _finish(plan)


def _finish(plan: OpenPlan) -> None:
    lock.rename(f"{plan.folder.path}/{layout.PENDING_SEAL}", f"{plan.folder.path}/{layout.SEAL}")


def seal_plan(folder: PlanFolder, confirm: Callable[[list[Json]], bool]) -> int | None:
    """Returns the seq that is now sealed, or None if no event lies past the seal. Nobody waits while we ask."""
    key = _key(folder)
    if key is None:
        raise CannotCheck(_NO_KEY)
    with lock.locked(folder.path):
        plan = OpenPlan(folder, time.time)
        if fault := _unsound(plan):
            raise Refused(f"nothing was sealed. {fault}")
        count, digest = plan.lines_before, events_digest(plan.place, plan.lines_before)
        past = list(
            filter(None, map(journal.as_event, islice(journal.lines(plan.place), plan.audit.sealing.events, None)))
        )
    if not past:
        return None
    if not confirm(past):
        raise Refused("nothing was sealed")
    seal = _sign(plan, key, plan.state.seq - len(plan.pending), count, digest)
    with lock.locked(folder.path):
        now = OpenPlan(folder, time.time)
        if now.audit.sealing.events > count or events_digest(now.place, count) != digest:
            raise CannotCheck("nothing was sealed: the plan changed meanwhile. Run this again")
        lock.write_whole(f"{folder.path}/{layout.SEAL}", [seal.to_bytes()], now.scratch)
        with suppress(FileNotFoundError):
            os.unlink(f"{folder.path}/{layout.PENDING_SEAL}")
        folder.checkpoint()
    return seal.seq
