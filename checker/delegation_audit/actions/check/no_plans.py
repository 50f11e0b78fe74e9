"""What a newcomer is told where there is no plan at all."""

from delegation_audit.store.checkpoints.checkpoint_refs import list_checkpoints
from delegation_audit.store.refs import NAMESPACE
from delegation_audit.system.git.repo import Repo

WHERE_FROM = "a coding agent writes them with the skill Deep Work Plan (DWP)"
HOW_TO_INSTALL = "a person installs it with `npx skills add DailybotHQ/deepworkplan-skill`"
NOTE = f"no plans: {WHERE_FROM}; {HOW_TO_INSTALL}"


def has_checkpoints(repo: Repo | None) -> bool:
    """Whether a local or fetched checkpoint holds a plan, as in an approver's clone that has none on disk."""
    return repo is not None and bool(list_checkpoints(repo, NAMESPACE))
