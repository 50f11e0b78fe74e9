"""The third phase: how things stand now. With it, the audit of one version is complete."""

from delegation_audit.journal.engine.cited_files import CitedFiles, look_into
from delegation_audit.journal.model.audit import Audit, Probes, Sealing
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.rules import approvals, conditions, evidence, launch, ownership, seals, snapshot


def audit(replay: Replay, probes: Probes, only: CitedFiles | None = None) -> Audit:
    if replay.skipped:
        return Audit(replay, [])
    look, sealed = look_into(replay, probes, only), Sealing()
    found = [*replay.state.findings.values(), *look.findings]
    if not replay.stopped:
        found += [*ownership.standing(replay), *launch.disabled_addons(replay), *snapshot.check_snapshot(replay)]
        if signers := replay.policy.signers:
            sealed = seals.sealing(replay, signers)
            found += seals.check_seal(replay, sealed)
        if replay.policy.approvers is not None:
            found += approvals.check_approvals(replay)
        found += evidence.not_as_intended(replay)
        found += conditions.unmet_invariants(replay)
    return Audit(replay, found, look.digests, look.verified, sealed)
