"""A judgement as findings. Explaining opens plans that the verdict did not need, and never changes the verdict."""

from contextlib import suppress
from enum import StrEnum

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.engine.grading import grade
from delegation_audit.journal.model.finding import WARNING, Finding
from delegation_audit.journal.rules.protection import EARLIER_TESTS_FAIL, WITNESS_MISSING
from delegation_audit.protect import proposing
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import statements
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.trust import propose, refusal
from delegation_audit.trust.decide import Account, TaskStanding
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.questions import Question, questions_of, waits_for_a_person


def with_nearest_tasks(judgement: Judgement) -> Account:
    """The judgement's account, which also has the nearest task of any plan for each path that needs one."""
    account = judgement.account
    nearest, lacking = dict(account.nearest), account.lacking_task
    if not lacking:
        return account
    with suppress(CannotCheck):  # another plan's trouble changes no verdict
        for standing in proposing.tasks_near(judgement, lacking):
            gap, delivery = max(standing.gap, Gap.NOT_SUBMITTED), standing.delivery
            gaps = dict.fromkeys(delivery.paths + delivery.shared, gap)
            gaps |= dict.fromkeys(delivery.not_allowed, max(gap, Gap.NOT_ALLOWED))
            for path in gaps.keys() & account.unaccounted:
                if path not in nearest or gaps[path] < nearest[path].gap:
                    nearest[path] = TaskStanding(delivery, gaps[path])
    unexplained = [path for path in lacking if path not in nearest]
    for grant in proposing.grants_read(judgement):
        for standing in propose.only_in_latest(grant, judgement.policy, unexplained):
            nearest |= dict.fromkeys(standing.delivery.paths, standing)
    return account._replace(nearest=nearest)


def findings_of(judgement: Judgement, since: str = "") -> list[Finding]:
    """What the update lacks, and a warning for each invalid statement. `since` ends the heading, for a new ref."""
    findings = list(refusal.findings(with_nearest_tasks(judgement), judgement.policy, since))
    invalid = (stored for stored in judgement.stored if stored.problem)
    return findings + [statements.invalid(judgement.new.tree, stored, WARNING) for stored in invalid]


def enforced_outcome(judgement: Judgement) -> Outcome:
    """The findings, graded. A rollout's `enforce = false` is no reason to land or run what would be refused."""
    outcome = Outcome(judgement.policy._replace(enforce=True))
    outcome.add(findings_of(judgement), judgement.new.id)
    return outcome


def only_lacks_witness(judgement: Judgement) -> bool:
    """Whether the update lacks a statement, no check of it has failed, and nothing else would stop it."""
    account, policy = judgement.account, judgement.policy
    findings = list(refusal.findings(account, policy))
    others = [finding for finding in findings if finding.rule != WITNESS_MISSING.name]
    return len(others) < len(findings) and not account.failures and not grade(others, policy).errors


def is_for_the_witness(judgement: Judgement) -> bool:
    """Whether a run that passes is all that an update lacks, even if one has failed. Only then may its code be run."""
    findings = refusal.findings(judgement.account, judgement.policy)
    others = [finding for finding in findings if finding.rule not in (WITNESS_MISSING.name, EARLIER_TESTS_FAIL.name)]
    return not grade(others, judgement.policy).errors


class Waits(StrEnum):
    """What a change needs next. Programs read these names."""

    READY = "ready"
    FOR_PERSON = "waits-for-person"
    FOR_WITNESS = "waits-for-witness"
    REFUSED = "refused"  # the next step is the agent's


def next_step(judgement: Judgement) -> tuple[Waits, list[Question]]:
    """Who has to act before an update can land, and what a person would be asked."""
    policy = judgement.policy
    if not grade(refusal.findings(judgement.account, policy), policy).errors:
        return Waits.READY, []
    if only_lacks_witness(judgement):
        return Waits.FOR_WITNESS, []
    account = with_nearest_tasks(judgement)
    questions = questions_of(account)
    return Waits.FOR_PERSON if waits_for_a_person(
        account, questions, policy, judgement.now
    ) else Waits.REFUSED, questions
