"""Sending checkpoints to a remote, and fetching other people's."""

from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.checkpoints import store, sync
from delegation_audit.checkpoints.store import LOCAL, Checkpoint
from delegation_audit.checkpoints.sync import Standing, Sync
from delegation_audit.checkpoints.write import Draft, move_refs, write_checkpoints
from delegation_audit.errors import CannotCheck
from delegation_audit.git import trees
from delegation_audit.git.repo import Repo
from delegation_audit.model.finding import OFF, Finding
from delegation_audit.plans.auditor import Auditor
from delegation_audit.plans.outcome import Outcome
from delegation_audit.records.files import FILE, FOLDER, Entry, walk
from delegation_audit.rules.briefs import SECRET_IN_RECORD, secret_finding

_FETCH = "fetch", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="


class Published(NamedTuple):
    sent: list[Checkpoint]
    held: list[tuple[Checkpoint, Sync]]  # behind the published version, or diverged from it
    refusal: list[str]  # what the remote said, if it refused any
    secrets: Outcome


def named_or_default(repo: Repo, remote: str | None) -> str:
    if found := remote or sync.default_remote(repo):
        return found
    raise CannotCheck("name the remote: there is no `origin`, and this branch has no upstream")


def fetch(repo: Repo, remote: str) -> list[Checkpoint]:
    """Not forced, so a checkpoint that the remote has rewound is an error and ours stays."""
    try:
        repo.run(*_FETCH, "--", remote, f"{LOCAL}*:{store.fetched_from(remote)}*")
    except CannotCheck as error:
        if "non-fast-forward" in str(error):
            message = f"{remote} has rewritten a checkpoint; the copy fetched before is kept. {error}"
            raise CannotCheck(message) from None
        raise
    return store.list_checkpoints(repo, store.fetched_from(remote))


def publish(repo: Repo, auditor: Auditor, remote: str) -> Published:
    """A secret stops all plans. One that has diverged, or that the remote refuses, stops no other."""
    done, local = Published([], [], [], Outcome(auditor.policy._replace(enforce=True))), store.list_checkpoints(repo)
    theirs, due = _theirs(repo, remote, local), []
    for ours in local:
        other = theirs.get(ours.tail)
        standing = _standing(repo, auditor, ours, other)
        if standing in (Standing.behind, Standing.diverged):
            done.held.append((ours, Sync(standing, remote)))
        elif standing is not Standing.published:
            follows = other is None or repo.reaches([ours.commit], other.commit)
            due.append(_joined(repo, ours, other) if other and not follows else ours)
            if auditor.policy.rules.get(SECRET_IN_RECORD.name) != OFF:
                done.secrets.add(secrets_in(repo, due[-1], other))
    if due and not done.secrets.errors:
        sent, said = _push_each(repo, remote, due)
        done.sent.extend(sent)
        done.refusal.extend(said)
        _note_published(repo, remote, sent)
    return done


def _theirs(repo: Repo, remote: str, local: list[Checkpoint]) -> dict[str, Checkpoint]:
    """What the remote has now of our plans. A plan that it has rewritten must not stop the others."""
    if not local:
        return {}
    listed = repo.text("ls-remote", "--", remote, LOCAL + "*").split("\n")
    tips = {ref: tip for tip, _, ref in (line.partition("\t") for line in listed if line)}
    seen = repo.refs(prefix := store.fetched_from(remote))
    if stale := [one for one in local if tips.get(one.ref) not in (None, seen.get(prefix + one.tail))]:
        specs = "\n".join(f"{one.ref}:{prefix}{one.tail}" for one in stale)
        repo.text(*_FETCH, "--stdin", "--", remote, stdin=specs, allow=(1,))
    return {one.tail: one for one in store.list_checkpoints(repo, prefix) if LOCAL + one.tail in tips}


def _standing(repo: Repo, auditor: Auditor, ours: Checkpoint, theirs: Checkpoint | None) -> Standing:
    """A checkpoint that follows theirs is sent whatever it holds: an adoption is for the remote to judge."""
    if theirs is None:
        return Standing.unpublished
    if ours.commit == theirs.commit:
        return Standing.published
    if repo.reaches([ours.commit], theirs.commit):
        return Standing.ahead
    place = store.open_checkpoint(repo, ours)
    standing = sync.compare(auditor, place, store.open_checkpoint(repo, theirs)) if place else Standing.diverged
    if standing is Standing.published and "\nHead: " in ours.message and not repo.reaches([theirs.commit], ours.commit):
        return Standing.ahead  # the same events, but the remote does not yet know where the parent stands
    return standing


def _joined(repo: Repo, ours: Checkpoint, theirs: Checkpoint) -> Checkpoint:
    """Our records extend theirs, though our commits do not: one with both as its parents can be sent."""
    tree = repo.tree(ours.commit)
    blobs = {path: entry.key for path, entry in walk(tree, "") if entry.kind == FILE}
    kept = (line for line in ours.message.split("\n") if line.startswith(("Accepted: ", "Head: ")))
    message = "\n".join([f"Join {ascii(ours.plan)[1:-1]} to its published history", "", *kept])
    write_checkpoints(repo, [Draft(ours.ref, [ours.commit, theirs.commit], message, blobs, tree, {})], "Join")
    return store.list_checkpoints(repo, ours.ref)[0]


def _push_each(repo: Repo, remote: str, due: list[Checkpoint]) -> tuple[list[Checkpoint], list[str]]:
    """A pre-receive hook refuses all refs or none, so after a refusal each is tried by itself."""
    sent, said = _push(repo, remote, due)
    refused = [one for one in due if one not in sent]
    if len(refused) > 1:
        said = []
        for taken, lines in (_push(repo, remote, [one]) for one in refused):
            sent += taken
            said += lines
    return sent, said


def _push(repo: Repo, remote: str, due: list[Checkpoint]) -> tuple[list[Checkpoint], list[str]]:
    # The user's own pre-push hooks expect source code, and ours would only call this again.
    options = "--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--porcelain"
    unmirrored = ("-c", f"remote.{remote}.mirror=false") if remote in repo.text("remote").split() else ()
    process = repo.start(*unmirrored, "push", *options, "--", remote, *(f"{one.commit}:{one.ref}" for one in due))
    output, errors = (stream.decode(errors="replace").split("\n") for stream in process.communicate())
    taken = {line.split("\t")[1].partition(":")[2] for line in output if line[:2] in ("*\t", " \t", "=\t")}
    refused = ["refs/" + line.replace("\t", " ").rpartition(":refs/")[2] for line in output if line[:1] == "!"]
    if process.returncode and not refused:
        raise CannotCheck(f"git push failed: {' '.join(' '.join(errors).split())}")
    said = [line.rstrip() for line in errors if line.startswith(("remote:", "fatal:"))]
    return [one for one in due if one.ref in taken], said + refused if refused else []


def _note_published(repo: Repo, remote: str, sent: list[Checkpoint]) -> None:
    prefix = store.fetched_from(remote)
    if sent:
        seen = repo.refs(prefix)
        move_refs(repo, [(prefix + one.tail, one.commit, seen.get(prefix + one.tail)) for one in sent], "Publish")


def secrets_in(repo: Repo, checkpoint: Checkpoint, published: Checkpoint | None) -> Iterator[Finding]:
    """In every version that would be sent: taking a secret out of a file leaves it in the checkpoints before."""
    from delegation_audit.host import secrets

    seen, hint = dict[str, set[int]](), f"the credential has to be revoked, so {SECRET_IN_RECORD.ask}"
    for commit in reversed(repo.commits([checkpoint.commit, *([f"^{published.commit}"] if published else [])])):
        before = Entry(FOLDER, repo.tree(commit.parents[0]).id) if commit.parents else None
        for path, _, entry in trees.changes(repo.objects, "", before, Entry(FOLDER, commit.tree)):
            if entry and entry.kind == FILE:
                for secret in secrets.scan(repo.objects.chunks(entry.key), seen.setdefault(path, set())):
                    yield secret_finding(checkpoint.plan, path, secret)._replace(hint=hint, commit=commit.id)
