"""Reading a file in the folder of submissions out of git."""

from delegation_audit.journal.records import limits, submission
from delegation_audit.journal.records.changes import PathChange
from delegation_audit.journal.records.files import FILE, Entry, read
from delegation_audit.journal.records.submission import Submission, TaskKey
from delegation_audit.system.git.repo import Repo


def read_submission(repo: Repo, path: str, sides: PathChange) -> Submission:
    """The submission that a change leaves at a path. Raises ValueError if the file is none."""
    if not (path.startswith(f"{submission.FOLDER}/") and path.endswith(".json") and sides.is_plain):
        raise ValueError("that is a plain file in the folder of submissions, whose name ends in .json")
    return submission.parse_submission(read(repo.tree(None), Entry(FILE, sides.new_object), submission.LARGEST))


def tasks_spent_by(repo: Repo, entry: str) -> list[TaskKey]:
    """The tasks that a file spends once a ref's history has it, valid or not. `entry` is its mode and its object."""
    mode, blob = entry.split()
    if not mode.startswith("100"):
        return []
    try:
        return submission.tasks_named_in(read(repo.tree(None), Entry(FILE, blob), submission.LARGEST))
    except limits.LimitExceeded:
        return []
