"""The open plans whose approval stops counting when some approvers' keys are removed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import verify_document
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER, Keyring
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.refs import RefView
from delegation_audit.store.remote import Remote
from delegation_audit.system import ssh
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.evidence import ApprovalFile
from delegation_audit.trust.grant import newest_approval


class Stranded(NamedTuple):
    """An open plan that needs approving again, and the refs that it needs that for."""

    plan: str
    refs: tuple[str, ...]  # none where no ref is protected


class Search(NamedTuple):
    """The stranded plans that were found, with warnings about what could not be fetched or read."""

    plans: list[Stranded]
    default_ref: str
    warnings: list[str]


def stranded_plans(repo: Repo, before: Policy, after: Policy) -> Search:
    """The open plans whose approval counts under the policy `before`, and not `after`.

    It fetches first, since an approver's clone seldom has the plans on disk.
    """
    remote, context = Remote(repo, before), Context(repo, before)
    warnings = list(remote.warnings)
    copies: dict[tuple[str, str], list[Replay]] = defaultdict(list)
    for place in _places(context, warnings):
        copies[place.name, plan_id(place)].append(context.auditor.replay(place))
    plans = []
    for (name, _), replays in sorted(copies.items()):
        refs = _lost_refs(replays, after.keyring(APPROVER))
        if refs is not None and not all(map(context.auditor.finish_of, replays)):
            plans.append(Stranded(name, refs))
    return Search(plans, remote.default_ref, warnings)


def _places(context: Context, warnings: list[str]) -> Iterator[Place]:
    yield from (place for place in context.plans_on_disk(tracked=True) if place.has_records)
    for checkpoint in checkpoint_refs.visible_checkpoints(RefView.of_clone(context.repo)):
        try:
            if place := checkpoint_refs.open_checkpoint(context.repo, checkpoint):
                yield place
        except CannotCheck as error:
            warnings.append(f"{checkpoint.plan} may need approving again: {error}")


def _lost_refs(replays: list[Replay], approvers: Keyring) -> tuple[str, ...] | None:
    """The refs whose newest approval these approvers did not sign. None if the plan needs no new approval."""

    def still_counts(approval: Approval) -> bool:
        return verify_document(approval, approvers, ssh.verify).problem is None

    signed = [signed for replay in replays for signed in replay.signatures.signed if not signed.approval.signoff]
    files = [ApprovalFile(file.approval, file.by) for file in signed]
    refs = sorted({opening.ref for file in files for opening in file.approval.openings})
    if refs:
        newest = {ref: file.approval for ref in refs if (file := newest_approval(files, ref))}
        return tuple(ref for ref, last in newest.items() if not last.withdraws and not still_counts(last)) or None
    granting = [file for file in signed if not file.approval.withdraws]
    latest = max((file.contract.revision for file in granting), default=None)
    if latest is None or any(still_counts(file.approval) for file in granting if file.contract.revision == latest):
        return None
    return ()
