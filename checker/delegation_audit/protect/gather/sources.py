"""Where the evidence for a change is looked for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.files import Place
from delegation_audit.store.refs import RefView
from delegation_audit.trust.evidence import ApprovalFile
from delegation_audit.trust.formats.statement import Statement


class Hindsight(NamedTuple):
    """What judging an update of the past takes, beyond its evidence."""

    time: float  # takes the place of the clock
    later_copies: Callable[[str], Sequence[Place]]  # of a plan, by its name. They may have approvals from before
    was_there: Callable[[ApprovalFile], bool]  # whether an approval is from before the update
    branches: Sequence[str] | None  # the signed ones that may have been squashed. None: any that is here
    chain_tip: str | None  # the last landing before it


class EvidenceSources(NamedTuple):
    """Where an update's evidence is looked for, besides the two trees that are compared."""

    refs: RefView
    plans_on_disk: Callable[[], list[Place]] = list
    default_tip: str | None = None  # the default branch may have a later version of a tracked plan
    vouched: Sequence[Statement] | None = None  # unsigned statements, on the caller's word
    hindsight: Hindsight | None = None  # for an update of the past
