"""What a finished plan is assessed under: today's policy, with the waivers and keys of the time when it finished."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Verified, Verify, approval_files
from delegation_audit.journal.records import approval, layout, seal
from delegation_audit.journal.records.files import FILE, Place, read
from delegation_audit.journal.records.policy import Policy, Waiver
from delegation_audit.journal.records.roles import APPROVER, SEALER, Keyring
from delegation_audit.journal.rules.seals import read_seal


class Terms(NamedTuple):
    """A policy, and the way in which signatures are verified under it."""

    policy: Policy
    verify: Verify

    def applied_to(self, replay: Replay) -> Replay:
        """The same replay under these terms. Its state is reused, since that depends on neither keys nor waivers."""
        return Replay(replay.place, self.policy, None if replay.skipped else replay.chain, replay.state, self.verify)

    def with_waivers(self, waivers: Mapping[str, Waiver]) -> "Terms":
        """These terms with earlier waivers as well, even those that have since run out."""
        expired = {mark: waiver for mark, waiver in self.policy.expired.items() if mark not in waivers}
        return self._replace(policy=self.policy._replace(waivers={**waivers, **self.policy.waivers}, expired=expired))

    def with_keys(self, earlier: Policy, plan: Place) -> "Terms":
        """These terms with an earlier policy's keys, which count only for the signatures that `plan` has."""
        keys = {approval.NAMESPACE: earlier.keyring(APPROVER), seal.NAMESPACE: earlier.keyring(SEALER)}
        signatures = _signatures_in(plan)

        def verify(message: bytes, signature: str, at: str, keyring: Keyring, namespace: str) -> Verified:
            if signature in signatures and (listed := keys.get(namespace)) and listed.lines:
                verified = self.verify(message, signature, at, listed, namespace)
                if not verified.problem:
                    return verified
            return self.verify(message, signature, at, keyring, namespace)

        needs_seal = earlier.signers or layout.SEAL in plan.listing()
        return Terms(self.policy if needs_seal else self.policy._replace(signers=()), verify)


def approvals_in(plan: Place) -> Iterator[approval.Approval]:
    """The approvals in a plan's approvals/ folder, verified or not."""
    for entry in list(approval_files(plan).values())[: approval.MOST]:
        if entry.kind == FILE:
            with suppress(ValueError):
                yield approval.parse_approval(read(plan.files, entry, approval.LARGEST))


def _signatures_in(plan: Place) -> set[str]:
    signatures = {stated.signature for stated in approvals_in(plan)}
    for name in (layout.SEAL, layout.PENDING_SEAL):
        with suppress(ValueError):
            if sealed := read_seal(plan, name):
                signatures.add(sealed.signature)
    return signatures


class Finish(NamedTuple):
    """A finished plan: its terms, and the version of it that was shared."""

    terms: Terms
    shared: Replay  # under those terms

    def view_of(self, version: Replay) -> Replay:
        """A version under the terms. A copy on disk that only lacks signatures goes by the shared ones."""
        view = self.terms.applied_to(version)
        view.finished = True
        lags = approval_files(version.place).keys() < approval_files(self.shared.place).keys()
        if lags and version.place.files.location and version.chain.final == self.shared.chain.final:
            view.signatures = self.shared.signatures._replace(rejected=view.signatures.rejected)
        return view
