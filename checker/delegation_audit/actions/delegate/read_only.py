"""The fingerprint of the tree that a read-only delegate must leave as it is."""

import hashlib
from itertools import combinations

from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import layout
from delegation_audit.system.git.repo import Repo

OUTSIDE_GIT = "none"


def _head_and_status(root: str) -> tuple[str, list[bytes]] | None:
    repo = Repo.around(root)
    head = repo.resolve("HEAD") if repo and repo.has_work_tree else None
    if repo is None or head is None:
        return None
    return head, repo.run("--no-optional-locks", "status", "--porcelain=v1", "-uall").split(b"\n")


def _hash(head: str, status: list[bytes]) -> str:
    return hashlib.sha256(head.encode() + b"\n" + b"\n".join(status).strip()).hexdigest()[:32]


def fingerprint(root: str) -> str:
    """The digest of HEAD and `git status`, as DWP puts it in the note of a read-only launch."""
    state = _head_and_status(root)
    return _hash(*state) if state else OUTSIDE_GIT


def is_unchanged(root: str, recorded: str, replay: Replay, delegation: Delegation) -> bool:
    """Whether the tree still has the fingerprint that a launch recorded.

    In a tracked plan, recording a delegation itself adds lines to `git status`. Those are not the delegate's.
    """
    state = _head_and_status(root)
    if state is None:
        return recorded == OUTSIDE_GIT
    head, status = state
    kinds = [_own_record(line, replay, delegation) for line in status]
    present = set(filter(None, kinds))
    for size in range(len(present) + 1):
        for added_since in combinations(present, size):
            earlier = [line for line, kind in zip(status, kinds, strict=True) if kind not in added_since]
            if _hash(head, earlier) == recorded:
                return True
    return False


def _own_record(line: bytes, replay: Replay, delegation: Delegation) -> str | None:
    """The group of the plan's files that a status line is in. A group appears all at once."""
    _, in_plan, path = line.decode(errors="replace").rstrip('"').partition(f"{replay.place.folder}/")
    if not in_plan or line[:2] not in (b"??", b" M"):
        return None
    if path in (layout.JOURNAL, layout.SEAL, layout.PENDING_SEAL) or path.startswith(layout.LOCK + "/"):
        return path.partition("/")[0]
    name, _, file = path.removeprefix(layout.DELEGATIONS + "/").partition("/")
    owner = replay.state.delegations.get(name) if path.startswith(layout.DELEGATIONS + "/") else None
    if owner is delegation:
        return "brief" if file in (*layout.PROMPTS, layout.REQUEST) else "result"
    if owner and owner.ordinal > delegation.ordinal:
        return "later"
    was_open = owner and (owner.end is None or owner.end.ordinal > delegation.ordinal)
    return "sibling's result" if was_open and file not in (*layout.PROMPTS, layout.REQUEST) else None
