"""What `witness run` has to run. The checks are exactly those that `trust` requires."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone, judge_unprotected
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.engine.grading import grade
from delegation_audit.journal.records.policy import Policy, WitnessSettings
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.protect import proposing, targets
from delegation_audit.protect.gather.plans import Replayed
from delegation_audit.protect.judge import Judgement
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import AuditOptions, Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import choice
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust import propose, refusal
from delegation_audit.trust.decide import TaskStanding
from delegation_audit.trust.formats.statement import Result
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Requirement, policy_checks

_MOST_NOTES = 5


class Agenda(NamedTuple):
    """What one run of the witness has to do."""

    judgement: Judgement  # its `new` is what the checks run on, which may be a clean merge
    commit: Commit  # the one that was asked for
    base: Commit | None
    settings: WitnessSettings
    requirement: Requirement
    criteria: list[Result]  # each is settled already, or its outcome is TO_RUN
    audit: Outcome
    is_trial: bool  # there is nothing to witness, so the set-up and the policy's checks are only tried


def agenda_for(
    repo: Repo, plans: Sequence[str], rev: str, base: str | None, ref: str | None, override: Policy | None
) -> Agenda:
    """Works out the checks for a revision.

    `plans` narrows the run to those plans. Nothing is run for a plan whose audit has errors.
    """
    commit = commit_named(repo, rev)
    judgement = _choose_judgement(repo, commit, base, ref, override)
    has_base = base is not None or judgement.ref is not None
    names = {os.path.basename(os.path.abspath(plan)) for plan in plans}
    if unknown := [name for name in sorted(names) if not proposing.has_plan(judgement, name)]:
        raise CannotCheck(f"there is no plan {unknown[0]} here; `delegation-audit fetch` gets the published ones")

    audit = Outcome(judgement.policy._replace(enforce=True))
    if judgement.new != commit:
        audit.notes.append(f"{rev} is behind its base, so the checks run on its clean merge into that")
    settings = judgement.policy.witness
    if not has_base and override is None:
        settings = _within_the_default_branchs(repo, settings)
    if settings != judgement.policy.witness:
        audit.notes.append(
            "`isolation`, `network` and `read_paths` are the default branch's, since a change cannot choose its own"
        )
    requirement = _requirement(judgement, names, has_base, audit)
    criteria = _criteria_of_sound_plans(judgement, requirement, names, audit)
    # CI names the base, and must not hold a person's signed commits to checks that the gate does not ask of them.
    is_trial = not (criteria or requirement.policy_checks or audit.errors) and not (base and judgement.update.changes)
    criteria += policy_checks(judgement.policy) if is_trial else requirement.policy_checks
    base_commit = repo.commit(judgement.old) if has_base and judgement.old else None
    return Agenda(judgement, commit, base_commit, settings, requirement, criteria, audit, is_trial)


def agenda_of_landed(judgement: Judgement) -> Agenda:
    """Works out the checks for an update that has landed, by how it is judged in hindsight."""
    audit, requirement = Outcome(judgement.policy._replace(enforce=True)), judgement.account.requirement
    criteria = [*_criteria_of_sound_plans(judgement, requirement, set(), audit), *requirement.policy_checks]
    base = judgement.repo.commit(judgement.old) if judgement.old else None
    return Agenda(judgement, judgement.new, base, judgement.policy.witness, requirement, criteria, audit, False)


def _within_the_default_branchs(repo: Repo, settings: WitnessSettings) -> WitnessSettings:
    """The settings, with the default branch's limits on the sandbox. A commit's own policy does not choose those."""
    default = default_branch_seen_from(repo)
    if default is None or default.tip is None:
        return settings
    trusted = PolicyTimeline(repo, default.tip).last_sound().witness
    return settings._replace(isolation=trusted.isolation, network=trusted.network, read_paths=trusted.read_paths)


def _requirement(judgement: Judgement, names: set[str], has_base: bool, audit: Outcome) -> Requirement:
    """What the tasks that the change submits require. If it submits none, or has no base, those that it could.

    On a protected ref's own tip there is no change, so only the plans that are named are run.
    """
    requirement, standings = judgement.account.requirement, judgement.account.standings
    if not (judgement.change.submitted and has_base):
        standings = (
            _unsubmitted(judgement, names, has_base) if has_base or names or not judgement.policy.protect else []
        )
        if judgement.ref:
            ready = propose.needed(standings, judgement.account.lacking_task)
        else:
            ready = [standing.delivery for standing in standings if standing.gap.is_open_and_complete]
        if judgement.ref and ready:
            named = ", ".join(delivery.name for delivery in ready)
            audit.notes.append(
                f"the change has no submission, so this runs what `delegation-audit submit` would name: {named}. "
                "It lands only once that is submitted, and witnessed again"
            )
        requirement = proposing.as_if_submitted(judgement, propose.as_submitted(ready)).requirement
    audit.notes += _passed_over(judgement, standings, requirement, names)
    return requirement


def _criteria_of_sound_plans(
    judgement: Judgement, requirement: Requirement, names: set[str], audit: Outcome
) -> list[Result]:
    """Audits each plan that has a task due. A broken plan is audited too, where it may be why a task is missing."""
    if not judgement.ref or judgement.account.requirement.invalid:
        for copy in judgement.broken_plans:
            if not names or copy.replay.place.name in names:
                _audit_plan(judgement.auditor, copy, audit)
    due = [delivery for delivery in requirement.due if not names or delivery.grant.plan.name in names]
    copies = dict.fromkeys(map(judgement.copy_of, due))
    sound = [copy for copy in copies if _audit_plan(judgement.auditor, copy, audit)]
    return [result for delivery in due if judgement.copy_of(delivery) in sound for result in delivery.criteria]


def _choose_judgement(
    repo: Repo, commit: Commit, base: str | None, ref: str | None, override: Policy | None
) -> Judgement:
    """Judges the revision as a change to the ref that it is meant for.

    With no base, the change is from a protected ref's tip. If there is none such, every complete task is run.
    """
    start, refs = _start_and_refs(repo, commit, base, ref)
    policy = override or choice.for_witness(repo, start.id, commit.id, refs)
    judgements = list(_for_protected_refs(repo, start, commit, refs, policy, override))
    if judgements:
        # Several refs may be at one commit. The approvals say which is meant.
        return max(judgements, key=_count_ready_tasks)
    if base is None:
        start = commit
        policy = override or choice.at_commit(repo, commit.id)
    return judge_unprotected(Context(repo, policy, Cache()), start, commit, vouched=[])


def _start_and_refs(repo: Repo, commit: Commit, base: str | None, ref: str | None) -> tuple[Commit, list[str]]:
    """The commit that the change is to land on, and the refs whose tip that may be."""
    default = default_branch_seen_from(repo)
    if base is not None:
        start = commit_named(repo, base)
        refs = [targets.full_name(repo, ref)] if ref else targets.refs_at(repo, base, start, default)
        if default and not refs:
            refs = [default.ref]
        return start, refs
    if ref:
        raise CannotCheck("--ref goes with --base")
    tip = repo.commit(default.tip) if default and default.tip else None
    if default and tip and tip.tree != commit.tree and not repo.reaches([tip.id], commit.id):
        return tip, [default.ref]
    return commit, []


def _count_ready_tasks(judgement: Judgement) -> int:
    return sum(standing.gap.is_open_and_complete for standing in judgement.account.standings)


def _for_protected_refs(
    repo: Repo, start: Commit, commit: Commit, refs: list[str], of_base: Policy, override: Policy | None
) -> Iterator[Judgement]:
    """The judgement of the commit as a change to each of some refs that is protected."""
    for ref in refs:
        policy = override or choice.governing(repo, ref, of_base, default_branch_seen_from(repo))
        if policy.protects(ref):
            context = Context(repo, policy, Cache())
            judgement = judge_in_clone(context, ref, start, commit, vouched=[])
            if judgement is None:
                raise CannotCheck(
                    f"nothing was run: {commit.id[:12]} does not merge cleanly into {ref}. Merge that into it"
                )
            yield judgement


def _unsubmitted(judgement: Judgement, names: set[str], has_base: bool) -> list[TaskStanding]:
    """The tasks that have a path of the change. With no base, every task."""
    if has_base:
        enough = Gap.UNWITNESSED if judgement.ref and not names else None
        standings = list(proposing.tasks_near(judgement, judgement.account.lacking_task, names, enough))
    else:
        named = [grant for name in sorted(names) for grant in proposing.grants_named(judgement, name)]
        standings = proposing.standings_under(judgement, named if names else proposing.every_grant(judgement))
    return [standing for standing in standings if not names or standing.delivery.grant.plan.name in names]


def _passed_over(
    judgement: Judgement, standings: list[TaskStanding], requirement: Requirement, names: set[str]
) -> list[str]:
    """Why nothing is run for the tasks that were submitted, or that have paths for which no other is run."""
    covered = {path for delivery in requirement.due for path in delivery.paths}
    notes: dict[str, str] = {}
    for standing in standings:
        delivery, plan = standing.delivery, standing.delivery.grant.plan.name
        is_wanted = delivery.submission or not judgement.ref or not covered.issuperset(delivery.paths)
        if not standing.gap.is_open_and_complete and is_wanted and (not names or plan in names):
            if judgement.ref:
                notes[delivery.name] = (
                    f"nothing is run for {delivery.name}: {refusal.why_short(standing, judgement.ref)}"
                )
            elif delivery.grant.closed:
                notes[plan] = f"with no current signature of a listed person, nothing is run for {plan}"
    shown = list(notes.values())[:_MOST_NOTES]
    return [*shown, f"and so for {len(notes) - len(shown)} more"] if len(notes) > len(shown) else shown


def _audit_plan(auditor: Auditor, copy: Replayed, outcome: Outcome) -> bool:
    """Adds the plan's errors to `outcome`, and returns whether it has none.

    What still waits for a signature is no fault here: nothing of it is run, and nothing rests on it.
    """
    stage = Stage.CHECKPOINT if copy.checkpoint else Stage.WORKING
    assessed = auditor.assess(copy.replay.place, options=AuditOptions(stage, everything=True))
    advised = {finding.fingerprint: finding for finding in assessed.graded.new}
    faults = (finding for finding in assessed.audit.findings if not RULES[finding.rule].awaits_signature)
    graded = grade((advised.get(finding.fingerprint, finding) for finding in faults), auditor.policy)
    outcome.count(assessed.audit)
    outcome.take(graded._replace(new=graded.errors))
    return not graded.errors
