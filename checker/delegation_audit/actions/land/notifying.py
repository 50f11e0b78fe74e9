"""`witness serve --notify`: telling a command of each thing that starts to wait for a person."""

import hashlib
import os
import subprocess
from collections.abc import Callable, Sequence

from delegation_audit.actions.approve.approve import approvers_clone
from delegation_audit.actions.approve.inbox import read_inbox
from delegation_audit.journal.records import documents
from delegation_audit.system.git.repo import Repo

_SECONDS = 60


def notify(repo: Repo, command: str, folder: str, say: Callable[[Sequence[str]], None]) -> None:
    """Runs a shell command for each new item of the inbox, with that as JSON on its input.

    `folder` has a file for each item that was told of, until it no longer waits.
    """
    clone = approvers_clone(repo)
    if clone.remote.is_unreachable:
        return
    items = (documents.pretty({"version": 1, **item.to_json()}) for item in read_inbox(clone).waiting)
    by_name = {hashlib.sha256(item).hexdigest(): item for item in items}
    told = set(os.listdir(folder))
    for name in told - by_name.keys():
        os.unlink(f"{folder}/{name}")
    for name in (name for name in by_name if name not in told):
        try:
            subprocess.run(command, shell=True, input=by_name[name], timeout=_SECONDS, check=True)
        except subprocess.SubprocessError as error:
            say([f"--notify failed, and is not tried again for this: {error}"])
        open(f"{folder}/{name}", "w").close()
