"""Taking a plan's lock, which is shared with DWP's writer."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.documents import clip
from delegation_audit.store.plans.consistent_read import live_owner, stated_owner
from delegation_audit.system.clock import utc
from delegation_audit.system.writing import folder_lock

IDENTITY = "delegation-audit"
_WAIT_FOR_OTHERS, _WAIT_FOR_OWNER_FILE = 5.0, 0.5


@contextmanager
def locked(plan: str) -> Iterator[None]:
    """Holds a plan's lock.

    Taking over a stale mkdir lock is a race, so our own processes first queue on the folder of plans.
    """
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
    """Makes the lock's folder. It waits a little for another program that holds it, and takes over a stale one."""
    path, start = f"{plan}/{layout.LOCK}", time.monotonic()
    while True:
        with suppress(FileExistsError):
            return os.mkdir(path)
        owner, waited = live_owner(plan), time.monotonic() - start
        if owner and (owner.get("identity"), owner.get("host")) != (IDENTITY, os.uname().nodename):
            if waited > _WAIT_FOR_OTHERS:
                who = f"{clip(owner.get('identity'))} (pid {owner['pid']}, since {clip(owner.get('ts'))})"
                raise CannotCheck(f"{who} holds the lock of {os.path.basename(plan)}: try again when it is done")
        elif stated_owner(plan) or waited > _WAIT_FOR_OWNER_FILE:
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
            continue
        time.sleep(0.02)
