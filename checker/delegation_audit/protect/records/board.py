"""The board on which `witness serve` shows its queue. Anyone who can push could write it, so no verdict reads it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import documents
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.files import FILE, read
from delegation_audit.protect.records.requests import BOARD
from delegation_audit.store.refs import copy_of, write_blob, write_commit
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import fetch_refs, push_commits
from delegation_audit.trust.grant import DAY

_FILE, _LARGEST = "queue.json", 1 << 16


class Board(NamedTuple):
    """The keys of the requests that are running, and of those that wait for a run, in order."""

    running: Sequence[str] = ()
    waiting: Sequence[str] = ()
    pushes: bool = True  # false where the witness may not push to the branch

    def place_of(self, key: str) -> str:
        """Where a request stands, in words. One that the witness has yet to see comes after all that it has."""
        if key in self.running:
            others = len(self.running) - 1
            return f"it is running, with {count(others, 'other request')}" if others else "it is running"
        place = self.waiting.index(key) if key in self.waiting else len(self.waiting)
        running = (
            f"running: {', '.join(other[:8] for other in self.running)}" if self.running else "no request is running"
        )
        return f"it is at place {place + 1} in the queue; {running}"


def post(repo: Repo, remote: str, board: Board) -> list[str]:
    """Replaces the remote's board, and returns any refusal."""
    data = documents.pretty({"version": 1, "at": int(time.time()), **board._asdict()})
    commit = write_commit(repo, {_FILE: write_blob(repo, data)}, [], "Show the queue")
    return push_commits(repo, remote, {BOARD: f"+{commit}"}, "--no-verify")


def fetch_board(repo: Repo, remote: str, listed: Mapping[str, str]) -> Board | None:
    """The board among a remote's refs. None if there is none, or no witness has kept it up for a day."""
    tip = listed.get(BOARD)
    with suppress(ValueError, CannotCheck):
        if tip and repo.commit(tip) is None:
            fetch_refs(repo, remote, [f"+{BOARD}:{copy_of(BOARD, remote)}"])
            tip = repo.resolve(copy_of(BOARD, remote))
        entry = repo.tree(repo.commit(tip)).listing("").get(_FILE) if tip else None
        match documents.parse(read(repo.tree(None), entry, _LARGEST)) if entry and entry.kind == FILE else None:
            case {
                "version": 1,
                "at": int(at),
                "running": list(running),
                "waiting": list(waiting),
                "pushes": bool(pushes),
            }:
                if abs(at - int(time.time())) < DAY:
                    return Board(list(map(str, running)), list(map(str, waiting)), pushes)
    return None
