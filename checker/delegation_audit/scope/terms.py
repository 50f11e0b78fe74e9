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
_CLOCKS_DIFFER = 86400  # seconds; enough for a clock that is set to local time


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
        return self.signed is not None and (self.postdated or _has_expired(self.signed, self.replay.policy))

    @property
    def postdated(self) -> bool:
        return self.signed is not None and _is_postdated(self.signed, self.replay.policy)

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
    if signed is None:
        return None
    # One that is dated ahead must not hide a sound one.
    sound = [
        one
        for one in replay.signatures.revisions
        if (one.contract.id, one.approval.root) == (signed.contract.id, replay.place.root)
        and not _is_postdated(one, replay.policy)
    ]
    return Allowed(replay, signed.contract, sound[-1] if sound else signed)


def taken_back(replay: Replay) -> Signed | None:
    """The last approval, not yet expired, of something that the newest signed revision no longer allows."""
    signed = replay.signatures.revisions
    wider = (one for one in signed if _allows_more(one.contract, signed[-1].contract))
    current = (one for one in wider if not _has_expired(one, replay.policy))
    return max(current, key=lambda one: one.approval.signed_at, default=None)


def _allows_more(old: Contract, new: Contract) -> bool:
    def is_kept(task: Task) -> bool:
        now = new.tasks.get(task.id)
        return (
            now is not None
            and set(task.surface) <= set(now.surface)
            and set(now.checks) <= set(task.checks)
            and all(set(old.accepted[one]) <= set(new.accepted.get(one, ())) for one in task.criteria)
        )

    return not (set(old.allowed_paths) <= set(new.allowed_paths) and all(map(is_kept, old.tasks.values())))


def _has_expired(signed: Signed, policy: Policy) -> bool:
    return signed.approval.signed_at < _oldest(policy)


def _is_postdated(signed: Signed, policy: Policy) -> bool:
    """Such an approval would outlast approval_days."""
    return bool(policy.protect) and signed.approval.signed_at > utc(time.time() + _CLOCKS_DIFFER, "%Y%m%d%H%M%SZ")


def _oldest(policy: Policy) -> str:
    """The earliest time of signing that still counts."""
    days = policy.protect.approval_days if policy.protect else None
    return "" if days is None else utc(max(time.time() - days * 86400, 0), "%Y%m%d%H%M%SZ")


def may_be_current(places: Iterable[Place], policy: Policy) -> bool:
    """False if the names of the signatures say that all have expired. Most plans are old, and verifying is slow."""
    names = (name for place in places for name in approval_files(place))
    times = ((_TIME_IN_NAME.findall(name) or ["9"])[0] for name in names)
    return policy.approvers is None or any(when >= _oldest(policy) for when in times)
