"""What a witness is asked to run, and what comes of it."""

from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.journal.records.statement import Run


class Check(NamedTuple):
    """One command of a contract, to be run from its plan's root."""

    root: str
    command: str
    # The tests that the change alters, each with the mode and the object that the base has for it, as git's raw diff
    # spells them. A mode of zeros means that the base has no such file. With any, the check runs a second time.
    earlier_tests: Mapping[str, str] = {}


class Runs(NamedTuple):
    """The runs of one check."""

    new: Run  # the new code with the new tests
    earlier_tests: Run | None = None  # only if that passed, and the change alters tests
    base: Run | None = None  # only if either failed, and there is a base
