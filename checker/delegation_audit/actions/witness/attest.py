"""`witness run`: from a change to a statement about it."""

import time
from collections.abc import Mapping

from delegation_audit.actions.witness.agenda import Agenda
from delegation_audit.actions.witness.run import Job, Options, Say, run_checks
from delegation_audit.journal.records.checks import Runs
from delegation_audit.journal.records.statement import Conditions, ContractRef, PlanRead, Statement
from delegation_audit.journal.rules.protection import EARLIER_TESTS_FAIL
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.clock import utc
from delegation_audit.trust import refusal
from delegation_audit.trust.decide import decide
from delegation_audit.trust.evidence import Witnessed
from delegation_audit.trust.require import TO_RUN


def run_agenda(agenda: Agenda, options: Options, say: Say) -> tuple[Statement, Outcome]:
    """The statement, and what a server would say of its earlier tests. `say` is told of the progress."""
    job = Job(agenda.judge.new, agenda.base, agenda.settings, agenda.checks)
    report = run_checks(agenda.judge.repo, job, options, say)
    return _conclude(agenda, report.runs, report.setup, report.isolation)


def _conclude(
    agenda: Agenda, runs: Mapping[tuple[str, str], Runs], setup: str | None, isolation: str
) -> tuple[Statement, Outcome]:
    judge, results = agenda.judge, []
    for result in agenda.criteria:
        if result.outcome == TO_RUN:
            new, earlier_tests, base = runs[result.contract.root, result.check]
            result = result._replace(outcome=new.outcome, exit_code=new.exit_code, log=new.log)
            result = result._replace(earlier_tests=earlier_tests, base=base)
        results.append(result)
    base_commit, base_tree = (agenda.base.id, agenda.base.tree) if agenda.base else (None, None)
    conditions = Conditions(base_commit, base_tree, agenda.settings, setup, isolation)
    statement = Statement(judge.new.tree, agenda.commit.id, utc(time.time()), True, results, conditions, _plans(agenda))
    account = decide(agenda.requirement, [Witnessed(statement, None)], judge.policy)
    findings = refusal.findings(account, judge.policy)
    outcome = Outcome(judge.policy._replace(enforce=True))
    outcome.add(finding for finding in findings if finding.rule == EARLIER_TESTS_FAIL.name)
    passed = not agenda.audit.errors and not outcome.errors and all(result.is_good for result in results)
    return statement._replace(passed=passed), outcome


def _plans(agenda: Agenda) -> dict[ContractRef, PlanRead]:
    """How each plan stood that has a task due. `verify` holds the landing to that, and not to what came later."""
    plans = {}
    for delivery in agenda.requirement.due:
        plan, copy = delivery.grant.plan, agenda.judge.grants.copy_of(delivery)
        published = (one.checkpoint for one in (copy, *agenda.judge.grants.copies_of(delivery)) if one.checkpoint)
        checkpoint = next((checkpoint.commit for checkpoint in published), None)
        approvals = tuple(sorted({file.approval.id for file in plan.approvals}))
        plans[ContractRef(plan.name, plan.root, delivery.contract.id)] = PlanRead(checkpoint, approvals)
    return plans
