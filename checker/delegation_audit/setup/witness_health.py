"""What `doctor` says of the witness: whether this machine can isolate checks, and whether the policy asks it to."""

from collections.abc import Iterator

from delegation_audit.journal.records.policy import NO_ISOLATION, Policy
from delegation_audit.setup.active import Line
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.sandbox.bubblewrap import isolation_problem

_SECTION = "Witness"


def examine(repo: Repo, policy: Policy) -> Iterator[Line]:
    """The lines on the witness. Most clones never run it, so no sandbox is a hazard only where its key is."""
    wants_sandbox = policy.witness.isolation != NO_ISOLATION
    problem = isolation_problem()
    if problem is None:
        yield Line(_SECTION, "this machine can isolate checks, with bubblewrap")
    elif wants_sandbox and repo.config("delegationAudit.witnessKey"):
        yield Line(_SECTION, f"this machine cannot isolate checks: {problem.cause}", problem.fix)
    else:
        yield Line(
            _SECTION,
            f"this machine cannot isolate checks, which only `witness run` needs: {problem.cause}. "
            f"To isolate them here, {problem.fix}",
        )
    if policy.protect and not wants_sandbox:
        yield Line(
            _SECTION,
            'the policy has isolation = "none", so a check could write its own statement',
            "ask a person whether that line can go",
        )
