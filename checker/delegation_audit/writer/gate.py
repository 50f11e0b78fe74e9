"""The writer's gate. The event and its files are shown to the replay engine before any of them is written."""

import os
from collections.abc import Iterable
from typing import NoReturn

from delegation_audit.audit.baselines import has_records
from delegation_audit.audit.checkout import afresh, disk_of
from delegation_audit.errors import InvalidRequest, Refused
from delegation_audit.host import lock
from delegation_audit.records import schemas
from delegation_audit.records.documents import Json
from delegation_audit.rules.catalog import GROUPS
from delegation_audit.rules.finding import ERROR, Finding
from delegation_audit.rules.verdict import grades, sift
from delegation_audit.writer import sealing
from delegation_audit.writer.plan import OpenPlan

_POLICY_MAY_RELAX = ("Ownership", "Briefs")


class Gate:
    def __init__(self, plan: OpenPlan, task: str) -> None:
        self.plan = plan
        self.task = task
        self._staged: dict[str, str] = {}  # a scratch file, by its path in the plan
        self._accepted = len(plan.pending)

    def stage(self, path: str, chunks: Iterable[bytes]) -> None:
        """From now on the engine sees this file in the plan."""
        plan, scratch = self.plan, f"{self.plan.scratch}/{len(self._staged)}"
        lock.write_whole(scratch, chunks, plan.scratch)
        self._staged[path] = scratch
        plan.replay.claims.reopen(disk_of(plan.place).pretend(f"{plan.place.folder}/{path}", scratch))

    def refuse(self, reason: str) -> NoReturn:
        """Records the refusal, after any event that was accepted."""
        plan = self.plan
        del plan.pending[self._accepted :]
        seal = sealing.next_seal(plan) if any(event["type"] == "delegation" for event in plan.pending) else None
        fields = {"subject": f"delegate {self.task}", "stage": "dispatch", "reason": reason}
        plan.pending.append(plan.event("refusal", fields))
        sealing.append_sealed(plan, seal)
        plan.folder.checkpoint()
        raise Refused(f"refused: {reason}")

    def admit(self, event: Json) -> None:
        if problem := schemas.event_problem(event):
            raise InvalidRequest(f"nothing was written: the event would break its schema: {problem}")
        plan, policy = self.plan, self.plan.folder.session.policy
        kept = {
            rule: grade for rule, grade in policy.rules.items() if grade == ERROR or GROUPS[rule] in _POLICY_MAY_RELAX
        }
        policy = policy._replace(rules=kept)
        before = grades(plan.audit.findings, policy)
        plan.add(event)
        found = [one for one in plan.replay.audit().findings if GROUPS[one.rule] != "Seals"]
        if event["state"] == "launched":
            found += self._clashes(event["delegation_id"])
        new = sift(found, policy, before).new
        # A delegation with no result must still have a way to close, whatever the policy makes of that.
        errors = [one for one in new if one.severity == ERROR and one.rule != "result-unverified"]
        if errors:
            waivable = f"; fingerprint {errors[0].fingerprint}" * (errors[0].rule == "secret-in-record")
            where = f"{os.path.basename(errors[0].path or '')}:{errors[0].line}: " * bool(waivable)
            self.refuse(f"{where}{errors[0].message} ({errors[0].rule}{waivable})")
        plan.folder.notes += [f"warning[{one.rule}]: {one.message}" for one in new]
        self._accepted = len(plan.pending)

    def _clashes(self, delegation: str) -> list[Finding]:
        plan, folder = self.plan, self.plan.folder
        others = [folder.session.state_of(place) for place in map(afresh, folder.siblings) if has_records(place)]
        states = [
            state
            for state in folder.site.live([plan.state, *others])
            if state.place.name != plan.place.name or state in others
        ]
        new = plan.state.delegations.get(delegation)
        clashes = folder.site.clashes([*states, plan.state])
        return [clash.finding for clash in clashes if any(holder.delegation is new for holder in clash.holders)]

    def commit(self) -> None:
        plan = self.plan
        seal = sealing.next_seal(plan)
        for path, scratch in self._staged.items():
            target = f"{plan.folder.path}/{path}"
            if os.path.realpath(os.path.dirname(target)) != os.path.dirname(
                f"{os.path.realpath(plan.folder.path)}/{path}"
            ):
                raise InvalidRequest(f"nothing was written: {os.path.dirname(target)} is behind a symbolic link")
            os.makedirs(os.path.dirname(target), exist_ok=True)
            lock.rename(scratch, target)
        sealing.append_sealed(plan, seal)
        plan.folder.checkpoint()
