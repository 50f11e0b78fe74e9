"""Waiting, in `land`, for something to become of a request. It judges nothing, so many may wait at once."""

import time
from collections.abc import Callable, Mapping
from enum import Enum, auto

from delegation_audit.errors import CannotCheck
from delegation_audit.protect.records import requests
from delegation_audit.protect.records.board import Board, fetch_board
from delegation_audit.protect.records.requests import Posted
from delegation_audit.store.refs import CHANGES, STATEMENTS
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import fetch_refs, pause_after, remote_refs
from delegation_audit.system.git.walks import commit_named

_HEARTBEAT_SECONDS, _QUEUE_SECONDS, _REPLY_SECONDS = 15, 10, 5


class Woken(Enum):
    """Why a wait has ended."""

    NEWS = auto()  # it has landed, conflicts or was witnessed, or its request has changed or gone
    NO_QUEUE = auto()  # it is behind and no witness serves here, so only a push of the branch starts a run


class Wait:
    """One wait for one request."""

    def __init__(self, repo: Repo, remote: str, posted: Posted, deadline: float, say: Callable[[str], None]) -> None:
        self._repo, self._remote, self._posted, self._deadline, self._say = repo, remote, posted, deadline, say
        self._ref, self._head = posted.request.ref, commit_named(repo, posted.request.commit)
        self._board: Board | None = None
        self._board_tip: str | None = None
        self._started = self._last_said = time.monotonic()

    def until_news(self, tip: Commit, records: Mapping[str, str]) -> Woken:
        """Waits.

        `tip` and `records` are the server's as they were last judged. Raises CannotCheck at the deadline.
        """
        merged, witnessed_at = Merges(self._repo).into(tip, self._head), None
        while merged:
            started, statement = time.monotonic(), STATEMENTS.local + merged.tree
            listed = remote_refs(self._repo, self._remote, self._ref, requests.FOLDER, CHANGES.local, statement)
            pause = pause_after(time.monotonic() - started)
            if listed.get(self._posted.ref) != self._posted.tip or self._ref not in listed:
                break
            if self._is_left_to_land and any(ref.startswith(CHANGES.local) for ref in listed.keys() - records.keys()):
                break  # a person may have signed it despite its checks
            if listed[self._ref] != tip.id:
                tip, witnessed_at = self._new_tip(), None
                has_landed = self._repo.reaches([tip.id], self._head.id)
                merged = None if has_landed else Merges(self._repo).into(tip, self._head)
                if merged and merged.tree == tip.tree:  # it has landed as a squash
                    break
                continue
            self._show_place(listed)
            if listed.get(statement) != records.get(statement):
                witnessed_at = witnessed_at or started
                # The queue follows its statement with the landing, or with the log of a failure.
                if self._board is None or started > witnessed_at + _REPLY_SECONDS:
                    break
            elif self._board is None and merged != self._head and started > self._started + _QUEUE_SECONDS:
                return Woken.NO_QUEUE
            elif started > self._deadline:
                raise CannotCheck(self._out_of_time())
            time.sleep(pause)
        return Woken.NEWS

    @property
    def _is_left_to_land(self) -> bool:
        """Whether no queue would push the request once it is ready."""
        return self._board is None or not self._board.pushes

    def _new_tip(self) -> Commit:
        tracking = f"refs/remotes/{self._remote}/{self._ref.removeprefix('refs/heads/')}"
        fetch_refs(self._repo, self._remote, [f"+{self._ref}:{tracking}"])
        return commit_named(self._repo, self._repo.resolve(tracking) or tracking)

    def _show_place(self, listed: Mapping[str, str]) -> None:
        """Says where the request stands when that changes, and now and then that this still waits."""
        key, before, now = self._posted.request.key, self._board, time.monotonic()
        if listed.get(requests.BOARD) != self._board_tip:
            self._board, self._board_tip = fetch_board(self._repo, self._remote, listed), listed.get(requests.BOARD)
        board = self._board
        if board and (board.running or board.waiting) and board.place_of(key) != (before and before.place_of(key)):
            self._last_said = now
            self._say(board.place_of(key))
        elif now - self._last_said > _HEARTBEAT_SECONDS:
            self._last_said = now
            self._say(f"still waiting, after {now - self._started:.0f} s")

    def _out_of_time(self) -> str:
        if self._board and not self._is_left_to_land:
            return (
                f"nothing has landed yet: {self._board.place_of(self._posted.request.key)}. It lands with no further "
                "step if it passes. `delegation-audit status` shows how it stands, and `land` again takes up the wait"
            )
        return (
            f"nothing was landed: no witness has signed for {self._head.id[:12]} in time. Land again, with a "
            "longer --timeout if the checks are slow. If it stays so, ask a person whether the witness runs"
        )
