"""Witness refs, to and from a remote."""

import random
import time

from delegation_audit.journal.rules.protection import WITNESS_INVALID
from delegation_audit.store import statements
from delegation_audit.store.refs import NAMESPACE, STATEMENTS, move_refs
from delegation_audit.store.statements import WITNESS
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import push_refs, remote_refs
from delegation_audit.system.lock import folder_lock

REFUSED = NAMESPACE + "refused/"
_ATTEMPTS = 30  # each is lost only to another job that got through
_PAUSE_SECONDS = 0.1, 0.3


def publish(repo: Repo, remote: str) -> tuple[list[str], list[str]]:
    """The refs that were sent, and what the remote said of any that it refused."""
    if not repo.refs(WITNESS):
        return [], []
    with folder_lock(repo.common_dir):
        theirs = remote_refs(repo, remote, WITNESS)
        due = {}
        for ref, tip in repo.refs(WITNESS).items():
            if theirs.get(ref) != tip and (joined := _join(repo, remote, ref, tip, ref in theirs)):
                due[ref] = joined
        sent, _ = push_refs(repo, remote, due)
        STATEMENTS.note_published(repo, remote, {ref: due[ref] for ref in sent})
        refusal = []
        for ref in [ref for ref in due if ref not in sent]:
            taken, said = _send_singly(repo, remote, ref, due[ref])
            refusal += said
            if taken:
                sent.append(ref)
    return sent, refusal


def _join(repo: Repo, remote: str, ref: str, tip: str, is_published: bool) -> str | None:
    """A commit that has our statements and follows the remote's. None if the remote has them all."""
    if not is_published:
        return tip
    tree = ref.removeprefix(WITNESS)
    theirs = _fetch_tip(repo, remote, tree)
    ours, published = statements.blobs_at(repo, [tip]), statements.blobs_at(repo, theirs)
    if ours.keys() <= published.keys():
        return None
    if all(repo.reaches([tip], commit) for commit in theirs):
        return tip
    joined = statements.commit_of(repo, tree, ours | published, [*theirs, tip])
    move_refs(repo, [(ref, joined, tip)], "Join")
    return joined


def _send_singly(repo: Repo, remote: str, ref: str, tip: str) -> tuple[bool, list[str]]:
    """Sends each statement of a ref that was not taken, so that one that the remote refuses holds up no other.

    One that it calls invalid is set aside. After any other refusal, the next `publish` tries again.
    """
    tree, ours = ref.removeprefix(WITNESS), statements.blobs_at(repo, [tip])
    published = statements.blobs_at(repo, _published_tip(repo, remote, tree))
    taken, refusal, invalid = False, [], {}
    for name in sorted(ours.keys() - published.keys()):
        said = _send_statement(repo, remote, tree, {name: ours[name]})
        refusal += said
        if not said:
            taken = True
        elif any(f"[{WITNESS_INVALID.name}]" in line for line in said):
            invalid[name] = ours.pop(name)
    if invalid:
        _set_aside(repo, tree, tip, ours, invalid)
        refusal.append(
            f"what {remote} calls invalid is now under {REFUSED}{tree}, and will not be sent again. "
            "To replace it, sign the statement with a key that is listed under [witness]"
        )
    return taken, refusal


def _send_statement(repo: Repo, remote: str, tree: str, blob: dict[str, str]) -> list[str]:
    """Adds it to whatever the remote has, again if another job gets there first. Returns a refusal, or nothing."""
    ref, theirs = WITNESS + tree, _published_tip(repo, remote, tree)
    for _ in range(_ATTEMPTS):
        commit = statements.commit_of(repo, tree, blob | statements.blobs_at(repo, theirs), theirs)
        sent, said = push_refs(repo, remote, {ref: commit})
        if sent:
            STATEMENTS.note_published(repo, remote, {ref: commit})
            return []
        time.sleep(random.uniform(*_PAUSE_SECONDS))
        before, theirs = theirs, _published_tip(repo, remote, tree)
        if theirs == before:
            return said or [f"{remote} did not take {ref}"]
    return [f"others keep adding to {ref}: run `delegation-audit publish` again"]


def _set_aside(repo: Repo, tree: str, tip: str, kept: dict[str, str], invalid: dict[str, str]) -> None:
    """The tree's ref starts afresh, so that its history does not carry the invalid statements to a remote either."""
    earlier = repo.resolve(REFUSED + tree)
    parents = [earlier] if earlier else []
    refused = statements.commit_of(repo, tree, statements.blobs_at(repo, parents) | invalid, parents)
    remaining = statements.commit_of(repo, tree, kept, []) if kept else None
    move_refs(repo, [(REFUSED + tree, refused, earlier), (WITNESS + tree, remaining, tip)], "Set aside")


def _published_tip(repo: Repo, remote: str, tree: str) -> list[str]:
    """The remote's commit for a tree, as a list of one or none."""
    return _fetch_tip(repo, remote, tree) if remote_refs(repo, remote, WITNESS + tree) else []


def _fetch_tip(repo: Repo, remote: str, tree: str) -> list[str]:
    STATEMENTS.fetch(repo, remote, tree)
    return list(repo.refs(STATEMENTS.fetched_from(remote) + tree).values())
