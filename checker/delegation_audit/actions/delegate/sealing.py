"""Making seals: with each delegation event, or by hand for events that are already there."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from delegation_audit.actions.delegate.plan import SIGNING_KEY, OpenPlan, PlanFolder
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.model.signatures import verify_document
from delegation_audit.journal.records import journal, layout
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.journal import events_digest
from delegation_audit.journal.records.roles import SEALER, Keyring
from delegation_audit.journal.records.seal import Seal
from delegation_audit.journal.rules import seals
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.store.plans import lock
from delegation_audit.system import ssh
from delegation_audit.system.clock import utc
from delegation_audit.system.writing import rename, write_whole

_NO_KEY = "nothing was written: sealing needs a key, and delegationAudit.signingKey is not set. Ask a person to set it"


def _sign(plan: OpenPlan, key: str, seq: int, count: int, digest: str) -> Seal:
    unsigned = Seal(plan.place.name, seq, count, digest, utc(plan.clock(), "%Y%m%d%H%M%SZ"))
    seal = unsigned._replace(signature=ssh.sign(unsigned, key, SIGNING_KEY))
    policy = plan.replay.policy
    if policy.signers and verify_document(seal, policy.keyring(SEALER), ssh.verify).problem:
        raise CannotCheck(
            "nothing was written: the committed policy does not list delegationAudit.signingKey as a signer"
        )
    return seal


def _unsound(plan: OpenPlan) -> str | None:
    """The first new fault in the journal that a seal would vouch for, as a line, or None."""
    for finding in plan.assessed.graded.errors:
        if finding.ordinal and not RULES[finding.rule].sealable:
            return plan.explained(finding)
    return None


def require_sound_seal(plan: OpenPlan) -> None:
    """Refuses to write to a plan whose seal or journal has a fault, so that no honest write seals a forgery.

    This holds only where the policy lists signers.
    """
    if plan.replay.policy.signers:
        about_seal = filter(plan.is_about_seal, (*plan.assessed.audit.findings, *plan.assessed.graded.errors))
        if fault := next(map(plan.explained, about_seal), None) or _unsound(plan):
            raise Refused(f"nothing was written. {fault}")


def next_seal(plan: OpenPlan) -> Seal | None:
    """The seal for the plan with its pending events, or None if they are to stay unsealed.

    With a key and a policy that lists no signers, a seal is made only if that key has sealed the earlier delegations.
    """
    key, replay, before = plan.folder.key, plan.replay, plan.assessed.audit.sealing
    if key is None:
        if replay.policy.signers:
            raise CannotCheck(_NO_KEY)
        return None
    digest = events_digest(plan.place, replay.lines, plan.pending_bytes())
    seal = _sign(plan, key, plan.pending[-1]["seq"], replay.lines + len(plan.pending), digest)
    if not replay.policy.signers:
        before = seals.sealing(replay, Keyring((ssh.signer_line(seal.signature),)))
        if before.problem or any(replay.ordinals("delegation", after=before.events)) or _unsound(plan):
            plan.folder.notes.append(
                "earlier events are not sealed with this key, so this one is not; a person can seal them"
            )
            return None
    if before.file == layout.PENDING_SEAL:
        _finish(plan)
    return seal


def append_sealed(plan: OpenPlan, seal: Seal | None) -> None:
    """Appends the pending events, and puts their seal in place if they have one.

    The seal is stored first, under another name, so that at no moment does the event lie past every seal.
    """
    if seal is None:
        return plan.append()
    pending = f"{plan.folder.path}/{layout.PENDING_SEAL}"
    write_whole(pending, [seal.to_bytes()], plan.scratch)
    plan.append()
    return _finish(plan)


def _finish(plan: OpenPlan) -> None:
    """Makes the pending seal the plan's seal."""
    rename(f"{plan.folder.path}/{layout.PENDING_SEAL}", f"{plan.folder.path}/{layout.SEAL}")


def seal_plan(folder: PlanFolder, confirm: Callable[[list[Json]], bool]) -> int | None:
    """Seals the events that lie past a plan's seal, once `confirm` agrees to them.

    Returns the seq that is now sealed, or None if there were none. The lock is not held while `confirm` asks.
    """
    key = folder.key
    if key is None:
        raise CannotCheck(_NO_KEY)
    with lock.locked(folder.path):
        plan = OpenPlan(folder, time.time)
        if fault := _unsound(plan):
            raise Refused(f"nothing was sealed. {fault}")
        count, digest = plan.replay.lines, events_digest(plan.place, plan.replay.lines)
        unsealed_lines = islice(journal.lines(plan.place), plan.assessed.audit.sealing.events, None)
        past = list(filter(None, map(journal.as_event, unsealed_lines)))
    if not past:
        return None
    if not confirm(past):
        raise Refused("nothing was sealed")
    seal = _sign(plan, key, plan.replay.seq, count, digest)
    with lock.locked(folder.path):
        now = OpenPlan(folder, time.time)
        if now.assessed.audit.sealing.events > count or events_digest(now.place, count) != digest:
            raise CannotCheck("nothing was sealed: the plan changed meanwhile. Run this again")
        write_whole(f"{folder.path}/{layout.SEAL}", [seal.to_bytes()], now.scratch)
        with suppress(FileNotFoundError):
            os.unlink(f"{folder.path}/{layout.PENDING_SEAL}")
        folder.checkpoint()
    return seal.seq
