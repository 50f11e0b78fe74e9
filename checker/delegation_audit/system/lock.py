"""Locks: a folder's, among our own commands, and a plan's, which is shared with DWP's writer."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import Json, clip
from delegation_audit.system.clock import utc

IDENTITY = "delegation-audit"
_STALE_SECONDS = 900
_WAIT_FOR_OURS, _WAIT_FOR_OTHERS, _WAIT_FOR_OWNER_FILE = 120.0, 5.0, 0.5


def _owner(plan: str) -> Json | None:
    try:
        with open(os.open(f"{plan}/{layout.LOCK}/owner.json", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            owner = json.loads(file.read(4096) or b"")
    except (OSError, ValueError, RecursionError):
        return None
    return owner if isinstance(owner, dict) else None


def live_owner(plan: str) -> Json | None:
    """Who holds the lock, unless it is stale."""
    owner = _owner(plan)
    try:
        if owner is None or not abs(time.time() - float(owner["epoch_ts"])) <= _STALE_SECONDS or owner["pid"] <= 0:
            return None
        if owner.get("host") in (None, os.uname().nodename):
            os.kill(owner["pid"], 0)
    except PermissionError:
        pass
    except (ProcessLookupError, KeyError, TypeError, ValueError, OverflowError):
        return None
    return owner


@contextmanager
def folder_lock(folder: str) -> Iterator[None]:
    """Locks a folder, for a command that reads files in it and writes them anew.

    The lock makes no file, and dies with its holder. A process must not take it twice.
    """
    queue = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _WAIT_FOR_OURS
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise CannotCheck(f"another delegation-audit is still writing in {folder}: try again")
            time.sleep(0.02)
        yield
    finally:
        os.close(queue)


@contextmanager
def locked(plan: str) -> Iterator[None]:
    """Holds a plan's lock.

    Taking over a stale mkdir lock is a race, so our own processes first queue on the folder of plans.
    """
    import shutil  # the hooks only ask who holds a lock, and do not pay for it

    with folder_lock(os.path.dirname(plan)):
        _make_lock(plan)
        try:
            now = time.time()
            owner = {"identity": IDENTITY, "pid": os.getpid(), "host": os.uname().nodename, "ts": utc(now)}
            with open(f"{plan}/{layout.LOCK}/owner.json", "w") as file:
                json.dump(owner | {"epoch_ts": now}, file, sort_keys=True)
            yield
        finally:
            shutil.rmtree(f"{plan}/{layout.LOCK}", ignore_errors=True)


def _make_lock(plan: str) -> None:
    import shutil  # the hooks only ask who holds a lock, and do not pay for it

    path, start = f"{plan}/{layout.LOCK}", time.monotonic()
    while True:
        with suppress(FileExistsError):
            return os.mkdir(path)
        owner, waited = live_owner(plan), time.monotonic() - start
        if owner and (owner.get("identity"), owner.get("host")) != (IDENTITY, os.uname().nodename):
            if waited > _WAIT_FOR_OTHERS:
                who = f"{clip(owner.get('identity'))} (pid {owner['pid']}, since {clip(owner.get('ts'))})"
                raise CannotCheck(f"{who} holds the lock of {os.path.basename(plan)}: try again when it is done")
        elif _owner(plan) or waited > _WAIT_FOR_OWNER_FILE:
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
            continue
        time.sleep(0.02)
