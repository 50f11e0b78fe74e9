"""The findings for checks that no witness has seen pass: what is missing, and what can be done about it."""

from collections.abc import Sequence

from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.records.documents import clip, printable
from delegation_audit.journal.rules.protection import EARLIER_TESTS_FAIL, WITNESS_MISSING
from delegation_audit.trust.decide import Account
from delegation_audit.trust.formats.statement import PASSED, Result
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery
from delegation_audit.trust.runs import Seen

_MOST_PATHS = 50
OWN_WORK = (
    "A person's own work needs no task: a listed committer signs each of its commits (git commit -S), "
    "or an approver signs the paths in question (approve --change)"
)
_MEND = "mend the code"
_FAILS_ON_THE_BASE = (
    "the check fails without this change too. If the task is to make it pass, finish that work. Otherwise the fault is "
    "not in this change, so ask a person to look at the check and at the witness's set-up"
)


def listed(paths: Sequence[str]) -> str:
    """Some paths as part of a message, with a count of those past the limit."""
    shown = ", ".join(printable(clip(path, 200)) for path in paths[:_MOST_PATHS])
    return f"{shown} and {len(paths) - _MOST_PATHS:,} more" if len(paths) > _MOST_PATHS else shown


def remedy_for(failures: Sequence[Result]) -> str:
    """What an agent can do about checks that have failed."""
    return _FAILS_ON_THE_BASE if all(map(_fails_on_the_base, failures)) else _MEND


def _fails_on_the_base(result: Result) -> bool:
    return result.base is not None and result.base.outcome != PASSED


def of_task(account: Account, delivery: Delivery, seen: Seen, paths: list[str]) -> Finding:
    """The finding for a task whose own checks fall short, and which some paths rest on."""
    update = account.requirement.change.update
    shown = [path for path in paths if path != delivery.submission] or paths
    need = (
        f"{update.ref} relies on {delivery.name} for {listed(shown)}. That needs a witness for the tree "
        f"{update.new_tree[:12]}, under contract {delivery.contract.id[:12]}"
    )
    subject = f"{update.new_tree} {delivery.contract.id} {delivery.task.id}"
    return _finding(account, seen, delivery.grant.plan.name, subject, need, "that task")


def of_policy(account: Account) -> Finding:
    """The finding for the policy's own checks, which fall short."""
    update = account.requirement.change.update
    commands = ", ".join(printable(clip(result.check)) for result in account.requirement.policy_checks)
    tree = update.new_tree[:12]
    need = f"the policy of {update.ref} has the checks {commands}. That needs a witness for the tree {tree}"
    return _finding(account, account.policy_checks, None, f"{update.new_tree} policy", need, "those checks")


def _finding(account: Account, seen: Seen, plan: str | None, subject: str, need: str, what: str) -> Finding:
    at, result = at_file(None, subject), seen.result
    if seen.gap is Gap.EARLIER_TESTS and result and seen.put_back:
        when = "they were before the plan's earlier tasks" if seen.put_back.before_tasks else "the base has them"
        paths = listed(seen.put_back.paths)
        message = f"{result.name} passes, but fails on the same code with these files as {when}: {paths}"
        return finding(
            EARLIER_TESTS_FAIL, plan, at, message + ". It fails on the base too" * _fails_on_the_base(result)
        )
    if seen.gap is Gap.FAILED and result:
        said = f"its statement has failures: {result.name}" + ", which fails on the base too" * _fails_on_the_base(
            result
        )
        return finding(WITNESS_MISSING, plan, at, f"{need}, and {said}. {OWN_WORK}", hint=remedy_for([result]))
    said = f"no passing statement of a listed witness has {what}"
    if account.passed_over:
        said = f"a statement {account.passed_over[0]}"
    return finding(WITNESS_MISSING, plan, at, f"{need}, and {said}. {OWN_WORK}")
