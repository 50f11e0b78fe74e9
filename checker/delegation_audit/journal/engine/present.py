"""The third phase: the present state. It completes the audit of one version of a plan."""

from delegation_audit.journal.engine.cited_files import CitedFiles, check_cited_files
from delegation_audit.journal.model.audit import Audit, Probes, Sealing
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records.roles import SEALER
from delegation_audit.journal.rules import approvals, conditions, evidence, launch, ownership, seals, snapshot


def audit(replay: Replay, probes: Probes, only: CitedFiles | None = None) -> Audit:
    """All findings of one version of a plan: those of its replay, its cited files and its present state."""
    if replay.skipped:
        return Audit(replay, [])
    inspection, sealed = check_cited_files(replay, probes, only), Sealing()
    findings = [*replay.state.findings.values(), *inspection.findings]
    if not replay.stopped:
        findings += [*ownership.check_open(replay), *launch.disabled_addons(replay), *snapshot.check_snapshot(replay)]
        if replay.policy.signers:
            sealed = seals.sealing(replay, replay.policy.keyring(SEALER))
            findings += seals.check_seal(replay, sealed)
        if replay.policy.approvers is not None:
            findings += approvals.check_approvals(replay)
        findings += evidence.not_as_intended(replay)
        findings += conditions.unmet_invariants(replay)
    return Audit(replay, findings, inspection.digests, inspection.verified, sealed)
