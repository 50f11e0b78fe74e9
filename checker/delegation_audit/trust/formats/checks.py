"""What a witness is asked to run, and what comes of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from delegation_audit.trust.formats.statement import Run

# What a run has in place of some files. Text is a mode and an object, as git's raw diff spells them, and a mode of
# zeros takes the file away. Bytes are the content of a plain file.
EarlierFiles = Mapping[str, str | bytes]


class Check(NamedTuple):
    """One command, to be run from a folder: its plan's root, or for the policy's, the top of the repository."""

    root: str
    command: str
    # For each further run, its files. The first that fails, or else the last, stands for its kind in the statement.
    earlier_tests: Sequence[EarlierFiles] = ()  # these undo this change's part in its tests
    before_tasks: Sequence[EarlierFiles] = ()  # and these the part of its plan's earlier tasks too
    others_changed_tests: bool = False  # since those tasks, so the tests from before them may no longer fit together


class Runs(NamedTuple):
    """The runs of one check."""

    new: Run  # the new code with the new tests
    earlier_tests: Run | None = None  # only if that passed, and the change alters tests
    base: Run | None = None  # only if another run failed, and there is a base
    before_tasks: Run | None = None  # only if those passed, and an earlier task of the plan altered tests
