"""Sending checkpoints to a remote, and fetching other people's."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.journal.model.finding import OFF, Finding
from delegation_audit.journal.records.files import FILE, walk
from delegation_audit.journal.rules.briefs import SECRET_IN_RECORD
from delegation_audit.store.checkpoints import checkpoint_refs, sync
from delegation_audit.store.checkpoints.checkpoint_refs import LOCAL, Checkpoint
from delegation_audit.store.checkpoints.keep import CheckpointDraft
from delegation_audit.store.checkpoints.sync import Sync, SyncState
from delegation_audit.store.checkpoints.write import write_checkpoints
from delegation_audit.store.fetching import fetch_listed, fetch_store
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.refs import NAMESPACE, PLANS, RefView, copy_of
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import Rewound, push_refs, remote_refs


class Published(NamedTuple):
    """The result of sending checkpoints to a remote."""

    sent: list[Checkpoint]
    held: list[tuple[Checkpoint, Sync]]  # behind the published version, or diverged from it
    refusal: list[str]  # what the remote said, if it refused any
    secrets: Outcome


def fetch(repo: Repo, remote: str) -> list[Checkpoint]:
    """Fetches a remote's checkpoints, and lists our copies of them."""
    fetch_store(repo, remote, PLANS)
    return checkpoint_refs.list_checkpoints(repo, PLANS.fetched_from(remote))


def publish(repo: Repo, auditor: Auditor, remote: str, plan: str | None = None) -> Published:
    """Sends the local checkpoints that a remote lacks, or only those of one plan.

    A secret stops all plans. A plan that has diverged, or that the remote refuses, stops no other.
    """
    done = Published([], [], [], Outcome(auditor.policy._replace(enforce=True)))
    local, theirs = _differing(repo, remote)
    due = []
    for ours in (checkpoint for checkpoint in local if plan in (None, checkpoint.plan)):
        other = theirs.get(ours.tail)
        synced = _standing(repo, auditor, ours, other)._replace(remote=remote)
        if synced.state in (SyncState.behind, SyncState.diverged):
            done.held.append((ours, synced))
        elif synced.state is not SyncState.published:
            follows = other is None or repo.reaches([ours.commit], other.commit)
            due.append(_joined(repo, ours, other) if other and not follows else ours)
            if auditor.policy.rules.get(SECRET_IN_RECORD.name) != OFF:
                done.secrets.add(secrets_in(repo, due[-1], other))
    if due and not done.secrets.errors:
        taken, said = push_refs(repo, remote, {checkpoint.ref: checkpoint.commit for checkpoint in due})
        by_ref = {checkpoint.ref: checkpoint for checkpoint in due}
        done.sent.extend(by_ref[ref] for ref in taken)
        done.refusal.extend(said)
        PLANS.note_published(repo, remote, {sent.ref: sent.commit for sent in done.sent})
    return done


def _differing(repo: Repo, remote: str) -> tuple[list[Checkpoint], dict[str, Checkpoint]]:
    """Our checkpoints that are not published as they stand, and by tail the remote's versions, which it fetches.

    A plan that the remote has rewritten must not stop the others. Our copy of that plan's ref then stays as it was. If
    the remote has only gone back, as to a backup, the version that it went back to is given, so that it gets the rest.
    """
    ours = {ref: tip for ref, tip in repo.refs(LOCAL).items() if checkpoint_refs.parse_ref(ref)}
    if not ours:
        return [], {}
    tips = {ref: tip for ref, tip in remote_refs(repo, remote, LOCAL).items() if ref in ours}
    with suppress(Rewound):
        fetch_listed(repo, remote, tips)
    prefix = PLANS.fetched_from(remote)
    published = {LOCAL + copy.removeprefix(prefix): tip for copy, tip in repo.refs(prefix).items()}
    gone_back = {
        ref: commit
        for ref, tip in tips.items()
        if published.get(ref, tip) != tip and (commit := repo.commit(tip)) and repo.reaches([published[ref]], tip)
    }
    differing = {ref for ref, tip in ours.items() if ref not in tips or published.get(ref) != tip} | gone_back.keys()
    plans = {parsed[0] for parsed in map(checkpoint_refs.parse_ref, differing) if parsed}
    local = checkpoint_refs.checkpoints_of(RefView(repo, (NAMESPACE,)), plans)
    fetched = checkpoint_refs.checkpoints_of(RefView.of_remote(repo, remote), plans)
    theirs = {checkpoint.tail: checkpoint for checkpoint in fetched if LOCAL + checkpoint.tail in tips}
    for ref, commit in gone_back.items():
        theirs[ref.removeprefix(LOCAL)] = Checkpoint(copy_of(ref, remote), commit.id, commit.tree, commit.message)
    return [checkpoint for checkpoint in local if checkpoint.ref in differing], theirs


def _standing(repo: Repo, auditor: Auditor, ours: Checkpoint, theirs: Checkpoint | None) -> Sync:
    """How our checkpoint stands to the remote's.

    One that follows theirs is ahead whatever it holds: whether an adoption counts is for the remote to say.
    """
    if theirs is None or ours.commit == theirs.commit:
        return Sync(SyncState.published if theirs else SyncState.unpublished)
    if repo.reaches([ours.commit], theirs.commit):
        return Sync(SyncState.ahead)
    place = checkpoint_refs.open_checkpoint(repo, ours)
    if place is None or checkpoint_refs.is_purged_since(repo, ours, theirs):
        return Sync(SyncState.diverged)
    compared = sync.compare(auditor, place, checkpoint_refs.open_checkpoint(repo, theirs))
    has_head = "\nHead: " in ours.message and not repo.reaches([theirs.commit], ours.commit)
    # With the same events, the remote may not yet know where the parent stands.
    return Sync(SyncState.ahead) if compared.state is SyncState.published and has_head else compared


def _joined(repo: Repo, ours: Checkpoint, theirs: Checkpoint) -> Checkpoint:
    """Writes a checkpoint with our files and with both as its parents, which can be sent.

    It is for when our records extend theirs, though our commits do not.
    """
    tree = repo.tree(ours.commit)
    blobs = {path: entry.key for path, entry in walk(tree, "") if entry.kind == FILE}
    kept = (line for line in ours.message.split("\n") if line.startswith(("Accepted: ", "Head: ")))
    message = "\n".join([f"Join {ascii(ours.plan)[1:-1]} to its published history", "", *kept])
    write_checkpoints(repo, [CheckpointDraft(ours.ref, [ours.commit, theirs.commit], message, blobs, tree, {})], "Join")
    return checkpoint_refs.list_checkpoints(repo, ours.ref)[0]


def secrets_in(repo: Repo, checkpoint: Checkpoint, published: Checkpoint | None) -> Iterator[Finding]:
    """The secrets that sending a checkpoint would give away, to a remote that has `published`."""
    from delegation_audit.store.checkpoints.unsent_secrets import UnsentSecrets  # deferred: most pushes send no record

    return UnsentSecrets(repo, published).in_history(checkpoint)
