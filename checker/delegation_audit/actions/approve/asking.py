"""Asking for a person's signature on the sign-offs that a change waits for."""

import shlex
import time
from collections.abc import Iterable, Iterator

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.rules.approvals import line_digest
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import signoff_requests
from delegation_audit.protect.records.signoff_requests import SignOffRequest
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.system.clock import signing_time
from delegation_audit.system.leaks.search import LeakSearch
from delegation_audit.trust.formats.statement import UNSIGNED
from delegation_audit.trust.require import Delivery


def ask_for_signoffs(judgement: Judgement, remote: str, deliveries: Iterable[Delivery], work: str) -> Iterator[str]:
    """Sends each with the work, for a plan that is published. Yields what there is to say."""
    for delivery in deliveries:
        replay = judgement.copy_of(delivery).replay
        if not judgement.checkpoints_of(delivery.grant.plan):
            continue
        plan = checkpoint_refs.tail_of(replay.place)
        for ordinal in _waiting(replay, delivery):
            line, what = replay.at(ordinal).content.partition(b"\n")[0], f"the sign-off at seq {replay.at(ordinal).seq}"
            if any(LeakSearch().scan([line])):
                repair = f"`delegation-audit repair {shlex.quote(replay.place.name)} --secrets`"
                yield f"{what} may hold a credential, so it was not sent. Run {repair}, and record it again without"
                continue
            request = SignOffRequest(plan, line.decode(), judgement.update.ref, work, signing_time(time.time()))
            refusal = signoff_requests.send(judgement.repo, remote, request)
            yield from refusal or [f"{what} waits on {remote}, with this commit, for a person to sign it"]


def _waiting(replay: Replay, delivery: Delivery) -> Iterator[int]:
    """Of each criterion that lacks a signature, the last sign-off."""
    signoffs = delivery.grant.plan.progress[delivery.contract.id, delivery.task.id].signoffs
    ordinals = {line_digest(replay, ordinal): ordinal for ordinal in replay.state.tasks.signoffs}
    for result in delivery.criteria:
        if result.outcome == UNSIGNED:
            yield max(ordinals[digest] for digest in signoffs[result.criterion])
