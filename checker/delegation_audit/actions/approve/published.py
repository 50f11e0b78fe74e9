"""Signing a plan that is not on disk: the signature is added to its published checkpoint."""

from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place
from delegation_audit.store.checkpoints import checkpoint_refs, share
from delegation_audit.store.checkpoints.checkpoint_refs import LOCAL, Checkpoint
from delegation_audit.store.checkpoints.keep import CheckpointDraft
from delegation_audit.store.checkpoints.write import write_commits
from delegation_audit.store.fetching import fetch_store
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.refs import PLANS, RefView, write_blob
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import push_refs

_ATTEMPTS = 10  # each is lost only to a clone that has published meanwhile


def find_published(repo: Repo, remote: str, wanted: str) -> Checkpoint | None:
    """A plan's checkpoint as it was last fetched from a remote.

    `wanted` is a plan's name, or that and the start of its id.
    """
    name, _, short_id = wanted.partition("/")
    namesakes = checkpoint_refs.checkpoints_of(RefView.of_remote(repo, remote), [name])
    matches = [checkpoint for checkpoint in namesakes if short_id in ("", checkpoint.short_id)]
    if len(matches) > 1:
        choices = " or ".join(f"{name}/{checkpoint.short_id}" for checkpoint in matches)
        raise CannotCheck(f"several plans have that name: give {choices}")
    return matches[0] if matches else None


def open_published(repo: Repo, checkpoint: Checkpoint) -> Place:
    if place := checkpoint_refs.open_checkpoint(repo, checkpoint):
        return place
    raise CannotCheck(f"{checkpoint.ref} does not hold the plan that it names")


def publish_signature(repo: Repo, remote: str, checkpoint: Checkpoint, signed: Approval, revision: int) -> str:
    """Adds a signature to a plan's published checkpoint, and returns that ref.

    If the plan has gone on meanwhile, the same signature is added to what it is now.
    """
    ref, blob = LOCAL + checkpoint.tail, write_blob(repo, signed.to_bytes())
    for _ in range(_ATTEMPTS):
        place = open_published(repo, checkpoint)
        blobs = repo.files_in(checkpoint.tree) | {
            f"{place.folder}/{layout.APPROVALS}/{signed.file_name(revision)}": blob
        }
        subject, *rest = checkpoint.message.split("\n")
        kept = [line for line in rest if line.startswith(("Accepted: ", "Head: "))]
        message = "\n".join([f"Sign {subject.partition(' ')[2]}", "", *kept])
        (commit,) = write_commits(repo, [CheckpointDraft(ref, [checkpoint.commit], message, blobs, place.files, {})])
        taken, said = push_refs(repo, remote, {ref: commit})
        if taken:
            PLANS.note_published(repo, remote, {ref: commit})
            return ref
        fetch_store(repo, remote, PLANS, checkpoint.tail)
        latest = find_published(repo, remote, f"{checkpoint.plan}/{checkpoint.short_id}")
        if latest is None or latest.commit == checkpoint.commit:
            raise Refused(f"{remote} did not take the signature, so it counts for nothing: {' '.join(said)}")
        checkpoint = latest
    raise CannotCheck(
        f"{checkpoint.plan} keeps changing on {remote}, and the signature was not stored: approve it again"
    )


def publish_from_disk(
    repo: Repo, auditor: Auditor, remote: str, place: Place, signed: Approval, revision: int
) -> list[str]:
    """Publishes a plan that has just been signed here. Returns why the remote lacks the signature, if it does.

    Where the plan here cannot be sent, the signature alone is added to the published one.
    """
    try:
        done = share.publish(repo, auditor, remote, place.name)
        checkpoint = find_published(repo, remote, f"{place.name}/{plan_id(place)[:12]}")
        theirs = open_published(repo, checkpoint) if checkpoint else None
        if theirs and signed.file_name(revision) in approval_files(theirs):
            return []
        if checkpoint and theirs and signed.contract_id in auditor.replay(theirs).chain.by_id:
            publish_signature(repo, remote, checkpoint, signed, revision)
            return []
    except CannotCheck as error:
        return [str(error)]
    said = [*done.refusal, *(fault.message for fault in done.secrets.findings)]
    return said or [f"{place.name} cannot be published as it is: `delegation-audit publish` says why"]
