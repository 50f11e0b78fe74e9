"""Witness refs, to and from a remote."""

from delegation_audit.checkpoints.write import move_refs
from delegation_audit.git.repo import Repo
from delegation_audit.git.transfer import fetch_refs, push_refs, remote_refs
from delegation_audit.witness import store
from delegation_audit.witness.store import WITNESS


def fetch(repo: Repo, remote: str, tree: str = "") -> int:
    """Those of one tree, or all. Returns how many trees have statements."""
    prefix = store.fetched_from(remote)
    fetch_refs(repo, remote, [f"{WITNESS}{tree}*:{prefix}{tree}*"])
    return len(repo.refs(prefix))


def publish(repo: Repo, remote: str) -> tuple[list[str], list[str]]:
    """The refs that were sent, and what the remote said of any that it refused."""
    local = repo.refs(WITNESS)
    theirs = remote_refs(repo, remote, WITNESS) if local else {}
    due = {}
    for ref, tip in ((ref, tip) for ref, tip in local.items() if theirs.get(ref) != tip):
        tree = ref.removeprefix(WITNESS)
        if ref in theirs:
            fetch(repo, remote, tree)
            if repo.reaches([theirs[ref]], tip):
                continue
            if not repo.reaches([tip], theirs[ref]):
                tip = repo.resolve(store.add(repo, tree)) or tip
        due[ref] = tip
    sent, said = push_refs(repo, remote, due)
    seen, prefix = repo.refs(store.fetched_from(remote)) if sent else {}, store.fetched_from(remote)
    if sent:
        move_refs(
            repo, [(name := prefix + ref.removeprefix(WITNESS), due[ref], seen.get(name)) for ref in sent], "Publish"
        )
    return sent, said
