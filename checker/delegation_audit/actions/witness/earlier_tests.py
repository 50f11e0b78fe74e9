"""The change's commit, with tests as the base had them.

It is checked out and set up like any other. So git's index, and whatever set-up builds, have the earlier tests too.
"""

import os

from delegation_audit.actions.witness.clone import Clone
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.changes import PLAIN_MODE
from delegation_audit.journal.records.checks import EarlierFiles
from delegation_audit.journal.records.documents import clip


def amend_with(clone: Clone, commit: str, tests: EarlierFiles) -> str:
    """A commit that differs from `commit` only in those files."""
    for path in tests:
        if any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
            raise CannotCheck(f"the test {clip(path)} cannot be put back, since a checkout can have no such path")
    # All go before any comes back, since a file may have become a folder, or a folder a file. Mode 0 removes a path.
    removals = [f"0 {'0' * len(commit)}\t{path}\0" for path in tests]
    earlier = [f"{_entry(clone, file)}\t{path}\0" for path, file in tests.items()]
    clone.git("read-tree", commit)
    clone.git("update-index", "-z", "--index-info", text="".join(removals + earlier))
    tree = clone.git("write-tree").strip()
    clone.git("read-tree", "--empty")

    _, _, after_the_tree = clone.git("cat-file", "commit", commit).partition("\n")
    amended = f"tree {tree}\n{after_the_tree}"
    return clone.git("hash-object", "-t", "commit", "-w", "--literally", "--stdin", text=amended).strip()


def _entry(clone: Clone, file: str | bytes) -> str:
    """The mode and the object of a file that is put back. Content that no commit has is stored in the clone."""
    if isinstance(file, str):
        return file
    blob = clone.git("hash-object", "-w", "--no-filters", "--stdin", text=os.fsdecode(file)).strip()
    return f"{PLAIN_MODE} {blob}"
