"""What a plan allows now, and how each criterion of a task was closed."""

import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from delegation_audit.host.lock import utc
from delegation_audit.model.replay import Replay
from delegation_audit.model.signatures import Signed, approval_files
from delegation_audit.records.contract import Contract, Task
from delegation_audit.records.files import Place
from delegation_audit.records.policy import Policy
from delegation_audit.records.statement import SIGNED_OFF, UNSIGNED, Terms
from delegation_audit.rules.approvals import is_signed

_TIME_IN_NAME = re.compile(r"-([0-9]{14}Z)-")


class Allowed(NamedTuple):
    """With [approvals], under the newest signed revision. Without, the newest that the journal says is approved."""

    replay: Replay
    contract: Contract
    signed: Signed | None

    @property
    def terms(self) -> Terms:
        return Terms(self.replay.place.name, self.replay.place.root, self.contract.id)

    @property
    def expired(self) -> bool:
        return self.signed is not None and self.signed.approval.signed_at < _oldest(self.replay.policy)

    def is_complete(self, task: Task) -> bool:
        return self.replay.complete(self.contract, task, self.replay.seq)

    def closed_by_hand(self, task: Task, criterion: str) -> str | None:
        """SIGNED_OFF or UNSIGNED, if a sign-off is among what satisfies it."""
        replay = self.replay
        closing = set(replay.closing(self.contract, task.id, criterion)) if replay.state.tasks.signoffs else set()
        signoffs = [
            one
            for one in replay.state.tasks.signoffs
            if replay.at(one).seq in closing and self._is_about(one, task, criterion)
        ]
        if replay.policy.approvers is None:
            return SIGNED_OFF if signoffs else None
        if any(is_signed(replay, one) for one in signoffs):
            return SIGNED_OFF
        return UNSIGNED if signoffs and len(signoffs) == len(closing) else None

    def _is_about(self, ordinal: int, task: Task, criterion: str) -> bool:
        """A repeated seq must not lend one criterion the sign-off of another."""
        event = self.replay.event(ordinal)
        return (event["task"], event["criterion"]) == (task.id, criterion) and "asserted" in self.contract.accepted[
            criterion
        ]


def allowed_by(replay: Replay) -> Allowed | None:
    if replay.stopped or replay.chain.fault:
        return None
    if replay.policy.approvers is None:
        contract = replay.live_contract()
        return Allowed(replay, contract, None) if contract else None
    signed = replay.signatures.newest(replay.place.root)
    return Allowed(replay, signed.contract, signed) if signed else None


def _oldest(policy: Policy) -> str:
    """The earliest time of signing that still counts."""
    days = policy.protect.approval_days if policy.protect else None
    return "" if days is None else utc(max(time.time() - days * 86400, 0), "%Y%m%d%H%M%SZ")


def may_be_current(places: Iterable[Place], policy: Policy) -> bool:
    """False if the names of the signatures say that all have expired. Most plans are old, and verifying is slow."""
    names = (name for place in places for name in approval_files(place))
    times = ((_TIME_IN_NAME.findall(name) or ["9"])[0] for name in names)
    return policy.approvers is None or any(when >= _oldest(policy) for when in times)
