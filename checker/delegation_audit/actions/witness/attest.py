"""`witness run`: from a change to a statement about it."""

import time
from collections.abc import Sequence

from delegation_audit.actions.witness.agenda import Agenda
from delegation_audit.actions.witness.put_back import checks_with_earlier_tests
from delegation_audit.actions.witness.run import Job, Report, RunOptions, Say, run_checks
from delegation_audit.journal.rules.protection import EARLIER_TESTS_FAIL
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.clock import utc
from delegation_audit.trust import refusal
from delegation_audit.trust.decide import decide
from delegation_audit.trust.evidence import NewCommits, Witnessed
from delegation_audit.trust.formats.checks import Check, EarlierFiles
from delegation_audit.trust.formats.statement import Conditions, ContractRef, PlanRead, PutBack, Statement
from delegation_audit.trust.require import TO_RUN


def run_agenda(agenda: Agenda, options: RunOptions, say: Say) -> tuple[Statement, Outcome]:
    """Runs the checks.

    Returns the statement, and what a server would say of its earlier tests. `say` is told of the progress.
    """
    judgement = agenda.judgement
    due = dict.fromkeys((result.contract.root, result.check) for result in agenda.criteria if result.outcome == TO_RUN)
    if agenda.is_trial:
        checks, left = [Check(root, command) for root, command in due], list[str]()
    else:
        checks, left = checks_with_earlier_tests(judgement, agenda.requirement, due)
    report = run_checks(
        judgement.repo, Job(judgement.new, agenda.base, agenda.settings, checks, agenda.is_trial), options, say
    )
    statement = _statement(agenda, report)._replace(put_back=_put_back(checks, report), left=left)

    as_witnessed = agenda.requirement.change._replace(statements=[Witnessed(statement, None)], commits=NewCommits())
    account = decide(as_witnessed, judgement.policy, judgement.now)
    findings = refusal.findings(account, judgement.policy)
    outcome = Outcome(judgement.policy._replace(enforce=True))
    outcome.add(finding for finding in findings if finding.rule == EARLIER_TESTS_FAIL.name)
    passed = not agenda.audit.errors and not outcome.errors and all(result.is_good for result in statement.results)
    return statement._replace(passed=passed), outcome


def _statement(agenda: Agenda, report: Report) -> Statement:
    results = []
    for result in agenda.criteria:
        if result.outcome == TO_RUN:
            new, earlier_tests, base, before_tasks = report.runs[result.contract.root, result.check]
            result = result._replace(outcome=new.outcome, exit_code=new.exit_code, log=new.log)
            result = result._replace(earlier_tests=earlier_tests, base=base, before_tasks=before_tasks)
        results.append(result)
    base_commit, base_tree = (agenda.base.id, agenda.base.tree) if agenda.base else (None, None)
    conditions = Conditions(base_commit, base_tree, agenda.settings, report.setup, report.isolation)
    return Statement(
        agenda.judgement.new.tree, agenda.commit.id, utc(time.time()), True, results, conditions, _plans(agenda)
    )


def _put_back(checks: Sequence[Check], report: Report) -> list[PutBack]:
    """The files of each further run that was made, with the checks that shared them."""
    by_files: dict[tuple[tuple[str, ...], bool], list[tuple[str, str]]] = {}
    for check in checks:
        runs = report.runs[check.root, check.command]
        if runs.earlier_tests:
            by_files.setdefault((_paths(check.earlier_tests), False), []).append((check.root, check.command))
        if runs.before_tasks:
            by_files.setdefault((_paths(check.before_tasks), True), []).append((check.root, check.command))
    return [PutBack(paths, tuple(own), before_tasks) for (paths, before_tasks), own in by_files.items()]


def _paths(runs: Sequence[EarlierFiles]) -> tuple[str, ...]:
    return tuple(sorted({path for files in runs for path in files}))


def _plans(agenda: Agenda) -> dict[ContractRef, PlanRead]:
    """How each plan stood that has a task due. `verify` holds the landing to that, and not to what came later."""
    plans = {}
    for delivery in agenda.requirement.due:
        plan, copy = delivery.grant.plan, agenda.judgement.copy_of(delivery)
        published = filter(None, [copy.checkpoint, *agenda.judgement.checkpoints_of(plan)])
        checkpoint = next((checkpoint.commit for checkpoint in published), None)
        approvals = tuple(sorted({file.approval.id for file in plan.approvals}))
        plans[ContractRef(plan.name, plan.root, delivery.contract.id)] = PlanRead(checkpoint, approvals)
    return plans
