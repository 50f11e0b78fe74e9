"""All that a push is held to, on a server and before it leaves a clone."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from delegation_audit.actions.check.moves import Push
from delegation_audit.actions.check.push import check_pushed_commits
from delegation_audit.actions.context import Context
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.refs import is_record_ref

if TYPE_CHECKING:
    from delegation_audit.actions.protect.judge import Judge


def check_push(
    context: Context,
    push: Push,
    governing: Mapping[str, Policy],
    existing: Mapping[str, str],
    parents_tips: Sequence[str] = (),
) -> "tuple[Outcome, list[Judge]]":
    """The outcome, and the judge of each protected ref's update.

    `governing` and `existing` are as for `check_protected_refs`. Most pushes bring neither a record nor a protected
    ref, so the code for those is imported late, for the hook's start-up time.
    """
    outcome, judges = Outcome(context.policy), []
    if any(is_record_ref(update.ref) for update in push.updates):
        from delegation_audit.actions.check.record_refs import check_record_refs

        check_record_refs(context, push, outcome)
    if governing:
        from delegation_audit.actions.protect.pushes import check_protected_refs

        judges = check_protected_refs(context, push, governing, existing, outcome)
    check_pushed_commits(context, push, [*push.parents_tips, *parents_tips], outcome)
    return outcome, judges
