"""Sending checkpoints to a remote, and fetching other people's."""

from collections.abc import Iterator

from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints, trees
from delegation_audit.git.checkpoints import FETCHED, LOCAL, Checkpoint
from delegation_audit.git.repo import Repo
from delegation_audit.host import secrets
from delegation_audit.records.files import FILE, FOLDER, Entry
from delegation_audit.rules.briefs import secret_finding
from delegation_audit.rules.finding import Finding

_SECRET_HINT = (
    "revoke the credential and waive this. Or, if it can be taken out of the files, do that, drop the local "
    "checkpoints that hold it with `git update-ref -d {ref}`, and publish again"
)


def default_remote(repo: Repo) -> str:
    named = repo.config(f"branch.{repo.branch.removeprefix('refs/heads/')}.remote") if repo.branch else None
    remotes = repo.text("remote").split()
    for remote in (named, "origin", *(remotes if len(remotes) == 1 else ())):
        if remote in remotes:
            return str(remote)
    raise CannotCheck("name the remote: there is no `origin`, and this branch has no upstream")


def publish(session: Session, outcome: Outcome, remote: str) -> tuple[list[Checkpoint], str | None]:
    """The checkpoints that were sent, and what the remote said if it refused any. A secret stops them all."""
    repo = session.repo
    local = checkpoints.list_checkpoints(repo)
    if not local:
        return [], None
    listed = repo.text("ls-remote", "--", remote, LOCAL + "*").split("\n")
    theirs = {ref: tip for tip, _, ref in (line.partition("\t") for line in listed if line)}
    due = []
    for checkpoint in local:
        tip = theirs.get(checkpoint.ref)
        had = [f"^{tip}"] if tip and repo.resolve(tip + "^{commit}") else []
        if commits := repo.commits([checkpoint.commit, *had]):
            due.append(checkpoint)
            if session.policy.rules.get("secret-in-record") != "off":
                outcome.add(_secrets(session, checkpoint, [commit.id for commit in commits]))
    if outcome.errors or not due:
        return [], None
    # The user's own pre-push hooks expect source code, and ours would only call this again.
    options = "--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--porcelain"
    process = repo.start("push", *options, "--", remote, *(f"{one.commit}:{one.ref}" for one in due))
    output, errors = (stream.decode(errors="replace") for stream in process.communicate())
    sent = [one for one in due if any(line[:1] in "* =" and f":{one.ref}\t" in line for line in output.split("\n"))]
    refused = [line.replace("\t", " ").rpartition(":refs/")[2] for line in output.split("\n") if line[:1] == "!"]
    said = [line.rstrip() for line in errors.split("\n") if line.startswith(("remote:", "fatal:"))]
    if process.returncode and not refused:
        raise CannotCheck(f"git push failed: {' '.join(errors.split())}")
    return sent, "\n".join(said + [f"refs/{line}" for line in refused]) or None if refused else None


def _secrets(session: Session, checkpoint: Checkpoint, commits: list[str]) -> Iterator[Finding]:
    """In every version that would be sent: taking a secret out of a file leaves it in the checkpoints before."""
    objects, seen = session.objects, dict[str, set[int]]()
    for commit in reversed(commits):
        parents = objects.header(commit, "parent")
        before = Entry(FOLDER, objects.tree_of(parents[0]).id) if parents else None
        for path, _, entry in trees.changes(objects, "", before, Entry(FOLDER, objects.tree_of(commit).id)):
            if entry and entry.kind == FILE:
                for secret in secrets.scan(objects.chunks(entry.key), seen.setdefault(path, set())):
                    found = secret_finding(checkpoint.plan, path, secret)
                    yield found._replace(hint=_SECRET_HINT.format(ref=checkpoint.ref), commit=commit)


def fetch(repo: Repo, remote: str) -> list[Checkpoint]:
    """Not forced, so a checkpoint that the remote has rewound is an error and ours stays."""
    namespace = f"{FETCHED}{checkpoints.ref_part(remote)}/plans/"
    options = "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="
    try:
        repo.run("fetch", *options, "--", remote, f"{LOCAL}*:{namespace}*")
    except CannotCheck as error:
        if "non-fast-forward" in str(error):
            raise CannotCheck(
                f"{remote} has rewritten a checkpoint; the copy fetched before is kept. {error}"
            ) from None
        raise
    return checkpoints.list_checkpoints(repo, namespace)
