"""The writer's gate. The event and its files are shown to the replay engine before any of them is written."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

from delegation_audit.actions.delegate import sealing
from delegation_audit.actions.delegate.plan import OpenPlan
from delegation_audit.actions.ownership.clashes import clashes
from delegation_audit.errors import CannotCheck, InvalidRequest, Refused
from delegation_audit.journal.engine.cited_files import CitedFiles
from delegation_audit.journal.engine.grading import grade, severities
from delegation_audit.journal.engine.replay import advance
from delegation_audit.journal.model.finding import ERROR, Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import documents, layout, schemas
from delegation_audit.journal.records.digests import sha256
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE, lookup
from delegation_audit.journal.records.routing import Receipt
from delegation_audit.journal.rules.briefs import SECRET_IN_RECORD
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.journal.rules.chain import read_json
from delegation_audit.journal.rules.digests import RESULT_UNVERIFIED
from delegation_audit.store.plans.find import afresh, all_afresh, disk_of
from delegation_audit.system.writing import rename, write_whole


class Gate:
    """Admits or refuses the events of one operation on a task, and writes them with their files."""

    def __init__(self, plan: OpenPlan, task: str) -> None:
        self.plan = plan
        self.task = task
        self.view = afresh(plan.place)  # the plan's files with those that are staged
        given = plan.replay.policy
        kept = {rule: grade for rule, grade in given.rules.items() if grade == ERROR or RULES[rule].relaxable}
        self._policy = given._replace(rules=kept, signers=())
        self._staged: dict[str, str] = {}  # a scratch file, by its path in the plan

    def replayed(self, *more: Json) -> Replay:
        """The plan's replay as it would be with its pending events and then `more`."""
        plan = self.plan
        replay = Replay(self.view, self._policy, plan.replay.chain, plan.replay.state.copy(), plan.replay.verify)
        advance(replay, (documents.canonical(event) + b"\n" for event in (*plan.pending, *more)))
        return replay

    def stage(self, path: str, chunks: Iterable[bytes]) -> None:
        """Shows the engine a new file in the plan, to be written with the event. An existing file is never replaced."""
        plan, view = self.plan, self.view
        scratch = f"{plan.scratch}/{len(self._staged)}"
        write_whole(scratch, chunks, plan.scratch)
        there, before = lookup(view.files, f"{view.folder}/{path}"), read_json(view, path)
        disk_of(view).overlay(f"{view.folder}/{path}", scratch)
        if there is None:
            self._staged[path] = scratch
            return
        with open(scratch, "rb") as file:
            same = there.kind == FILE and sha256(view.files.chunks(there)) == sha256(file)
        if not same and (
            before is None
            or not path.endswith(".json")
            or _meaning(path, before) != _meaning(path, read_json(view, path))
        ):
            raise CannotCheck(
                f"nothing was written: {view.label}/{path} is already there, and differs. "
                "Give that file, or give it another name first"
            )
        disk_of(view).overlay(f"{view.folder}/{path}", there.key)

    def admit(self, event: Json) -> None:
        """Adds a delegation event to those that are pending, or refuses it if it would bring a new error."""
        if problem := schemas.event_problem(event):
            raise InvalidRequest(f"nothing was written: the event would break its schema: {problem}")
        plan, auditor, name = self.plan, self.plan.folder.auditor, event["delegation_id"]
        only, after = CitedFiles([name], []), self.replayed(event)
        before = Replay(plan.place, self._policy, plan.replay.chain, plan.replay.state, plan.replay.verify)
        findings = list(auditor.audit(after, only=only).findings)
        if event["state"] == "launched":
            findings += self._clashes(after, name)
        had = severities(auditor.audit(before, only=only).findings, self._policy) if findings else ()
        new = grade(findings, self._policy, had).new
        for finding in new:
            # A delegation with no result must still have a way to close, whatever the policy makes of that.
            if finding.severity == ERROR and finding.rule != RESULT_UNVERIFIED.name:
                self._staged.clear()
                self._refuse_for(finding)
        plan.folder.notes.extend(f"warning[{finding.rule}]: {finding.message}" for finding in new)
        plan.pending.append(event)

    def _refuse_for(self, finding: Finding) -> NoReturn:
        if finding.rule == SECRET_IN_RECORD.name:
            self.refuse(
                f"{os.path.basename(finding.path or '')}:{finding.line}: {finding.message} "
                f"({finding.rule}; fingerprint {finding.fingerprint})"
            )
        rule = RULES[finding.rule]
        advice = f". To have it signed, {rule.ask}" if rule.awaits_signature else ""
        self.refuse(f"{finding.message} ({finding.rule})", advice)

    def _clashes(self, after: Replay, name: str) -> list[Finding]:
        """The clashes of the delegation `name` with the open ones of this plan and of its siblings."""
        folder = self.plan.folder
        others = [folder.auditor.replay(place) for place in all_afresh(folder.siblings) if place.has_records]
        others = [replay for replay in others if replay.state.holdings.open]
        live = [
            replay
            for replay in folder.worktrees.live([after, *others])
            if replay.place.name != after.place.name or replay in others
        ]
        findings = []
        for clash in clashes(folder.worktrees, [*live, after]):
            if any(holder.replay is after and holder.delegation.id == name for holder in clash.holders):
                findings.append(clash.finding)
        return findings

    def refuse(self, reason: str, advice: str = "") -> NoReturn:
        """Records a refusal, after any event that was accepted, and raises Refused."""
        plan = self.plan
        accepted = any(event["type"] == "delegation" for event in plan.pending)
        seal = sealing.next_seal(plan) if accepted else None
        plan.pending.append(
            plan.event("refusal", {"subject": f"delegate {self.task}", "stage": "dispatch", "reason": reason})
        )
        if accepted:
            self._place_files()
        sealing.append_sealed(plan, seal)
        plan.folder.checkpoint()
        raise Refused(f"refused: {reason}{advice}")

    def commit(self) -> None:
        """Writes the staged files, the pending events and their seal, and checkpoints the plan."""
        seal = sealing.next_seal(self.plan)
        self._place_files()
        sealing.append_sealed(self.plan, seal)
        self.plan.folder.checkpoint()

    def _place_files(self) -> None:
        folder = self.plan.folder.path
        for path, scratch in self._staged.items():
            target = f"{folder}/{path}"
            if os.path.realpath(os.path.dirname(target)) != os.path.dirname(f"{os.path.realpath(folder)}/{path}"):
                raise InvalidRequest(f"nothing was written: {os.path.dirname(target)} is behind a symbolic link")
            if os.path.lexists(target):
                raise CannotCheck(f"no event was written: {target} has appeared meanwhile. Run this again")
            os.makedirs(os.path.dirname(target), exist_ok=True)
            rename(scratch, target)


def _meaning(path: str, document: object) -> object:
    """A document in the form in which it is compared. A receipt gets every field, as the one that we write has."""
    with suppress(ValueError):
        return Receipt.from_json(document) if path.endswith(layout.RECEIPT) else document
    return document
