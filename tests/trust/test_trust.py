"""`trust`, on plain data: the cases that no story of an honest clock and one repository comes to."""

import pytest

from delegation_audit.journal.records.approval import Approval, Opening
from delegation_audit.journal.records.changes import BoundChange, PathChange
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.trust import people, propose, refusal
from delegation_audit.trust.control_files import is_control_file
from delegation_audit.trust.decide import decide, why_not_counted
from delegation_audit.trust.evidence import (
    ApprovalFile,
    CommitChange,
    PathKinds,
    People,
    Progress,
    SinceBase,
    Submitted,
    Witnessed,
)
from delegation_audit.trust.formats.statement import Run
from delegation_audit.trust.formats.submission import FOLDER, Submission, TaskKey
from delegation_audit.trust.grant import DAY, Gap, grant, newest_approval, open_on, unprotected_grant
from delegation_audit.trust.require import Way, names_plan_file, require
from trusting.plain import ABSENT, RULES, START, PlainWorld, entry, stamp
from trusting.reference import OPEN, SHARED, Attempt, Revision
from trusting.story import MAIN, RELEASE

PLAN, BASE = "PLAN_001_gift_cards", "b" * 40
SURFACES = {"T-api": ["api/", "tests/"], "T-web": ["web/"], "T-docs": ["docs/"], "T-all": ["api/", "web/"]}
PASSES = dict.fromkeys(SURFACES, (True, True, True))


@pytest.fixture
def world():
    world = PlainWorld(0)
    world.amend(PLAN, Revision(SURFACES, ["api/a", "api/b", "web/", "docs/", "tests/", SHARED]))
    world.approve(PLAN, MAIN, "lead")
    for task in SURFACES:
        world.finish(PLAN, task)
    return world


def change_of(world, paths, *tasks, **fields):
    return world.change(Attempt(MAIN, dict.fromkeys(paths, ("0", "1")), [(PLAN, task) for task in tasks], **fields))


def unprotected(change):
    (submitted,) = change.submitted
    submitted = submitted._replace(plan=submitted.plan._replace(approved=submitted.plan.latest))
    return change._replace(submitted=[submitted], is_protected=False)


def decided(requirement, *, statements, policy=RULES):
    return decide(requirement.change._replace(statements=statements), policy, START)


def account_of(world, change, *runs):
    requirement = require(change, RULES, START)
    return decided(requirement, statements=[said for own in runs for said in world.statements(requirement, own)])


def rewrite_sign_off(world, by="lead", **fields):
    """Changes the first sign-off, which is stored after the plan's approval."""
    signed, _ = world.approvals[PLAN][1]
    world.approvals[PLAN][1] = signed._replace(**fields), by


def said_of(account):
    return "\n".join(f"{found.rule}: {found.message}" for found in refusal.findings(account, RULES))


def approval(at=START, by="lead", replaces=(), tasks=("T-api",), **fields):
    opening = Opening(MAIN, BASE, tasks, {}, tuple(file.approval.id for file in replaces))
    return ApprovalFile(Approval(PLAN, "", "", stamp(at), openings=(opening,))._replace(**fields), by)


def gap_under(world, *files, task="T-api", ref=MAIN, history=None, **fields):
    plan = world.plan(PLAN)
    named = [file._replace(approval=file.approval._replace(contract_id=plan.latest.id)) for file in files]
    return grant(plan._replace(approvals=named, **fields), ref, history or {BASE: SinceBase()}, 30, START).gap(task)


@pytest.mark.parametrize(
    ("seconds", "gap"), [(-30 * DAY - 1, Gap.EXPIRED), (-30 * DAY, Gap.NONE), (DAY, Gap.NONE), (DAY + 1, Gap.POSTDATED)]
)
def test_an_approval_counts_from_a_day_early_until_its_last_second(world, seconds, gap):
    assert gap_under(world, approval(START + seconds)) == gap


def test_each_reason_why_nothing_is_open(world):
    old, signoff = approval(version=1, openings=()), approval(signoff=(1, "line"), openings=())
    assert gap_under(world) == gap_under(world, signoff) == gap_under(world, old._replace(by=None)) == Gap.UNSIGNED
    assert gap_under(world, old) == Gap.FORMAT_1
    assert gap_under(world, old, approval(), ref=RELEASE) == Gap.OTHER_REF
    assert gap_under(world, approval(withdraws=True), ref=RELEASE) == Gap.UNSIGNED
    assert gap_under(world, approval(root="pay")) == Gap.MOVED
    assert gap_under(world, approval(), history={"c" * 40: SinceBase()}) == Gap.OTHER_HISTORY
    assert gap_under(world, approval(), task="T-web") == Gap.NOT_OPENED
    assert gap_under(world, approval(), task="T-none") == Gap.UNSIGNED
    assert grant(world.plan(PLAN)._replace(approvals=[approval()]), MAIN, {}, 30, START).closed == Gap.UNLISTED


def test_a_task_is_spent_by_its_own_root_plan_and_name(world):
    others = [TaskKey("pay", PLAN, "T-api"), TaskKey("", "PLAN_002_other", "T-api"), TaskKey("", PLAN, "T-web")]
    for key, gap in {**dict.fromkeys(others, Gap.NONE), TaskKey("", PLAN, "T-api"): Gap.LANDED}.items():
        assert gap_under(world, approval(), history={BASE: SinceBase({key: "c" * 40})}) == gap


def test_no_forged_file_makes_an_earlier_approval_the_newest():
    wide, withdrawal = approval(), approval(START + 60, withdraws=True)
    forged = approval(START - 60, by=None, replaces=[withdrawal])
    assert newest_approval([wide, withdrawal], MAIN) == withdrawal
    assert newest_approval([wide, withdrawal, forged], MAIN) == forged
    for files in ([withdrawal, withdrawal._replace(by=None)], [withdrawal._replace(by=None), withdrawal]):
        assert newest_approval(files, MAIN) == withdrawal


def test_of_two_in_one_second_the_withdrawal_counts_and_a_later_one_replaces_any_date():
    for tasks in "abcdefgh":
        assert newest_approval([approval(tasks=(tasks,)), withdrawal := approval(withdraws=True)], MAIN) == withdrawal
    ahead = approval(START + 400 * DAY, by=None)
    assert newest_approval([ahead, later := approval(replaces=[ahead])], MAIN) == later


def test_a_new_approval_names_only_the_latest_that_it_replaces(world):
    first = approval()
    second, beside = approval(replaces=[first]), approval(START + 1)
    plan = world.plan(PLAN)._replace(approvals=[first, second, beside, approval(openings=())])
    assert set(open_on(plan, plan.latest, MAIN, BASE, {}, (), ()).replaces) == {second.approval.id, beside.approval.id}


def test_what_was_complete_under_format_1_is_opened_only_by_name_and_then_stays_open(world):
    def opened(*files, reopen=()):
        plan = world.plan(PLAN)._replace(approvals=files)
        return "T-api" in open_on(plan, plan.latest, MAIN, BASE, {}, ["T-api"], reopen).tasks

    old = approval(version=1, openings=())
    assert opened() and opened(approval(version=1, openings=(), signoff=(1, "line")))
    assert not opened(old) and not opened(old, approval(by=None)) and not opened(old, approval(tasks=("T-web",)))
    assert opened(old, reopen=["T-api"]) and opened(old, approval()) and opened(approval(tasks=("T-web",)))


def test_a_new_approval_does_not_open_a_task_that_has_landed_unless_it_is_named(world):
    plan, landed = world.plan(PLAN), {TaskKey("", PLAN, "T-api"): "c" * 40}
    assert "T-api" not in open_on(plan, plan.latest, MAIN, BASE, landed, (), ()).tasks
    assert "T-api" in open_on(plan, plan.latest, MAIN, BASE, landed, (), ["T-api"]).tasks


def test_where_no_ref_is_protected_the_approved_revision_is_open_until_it_is_withdrawn(world):
    def granted(*files):
        return unprotected_grant(world.plan(PLAN)._replace(approvals=files), world.plan(PLAN).latest)

    assert unprotected_grant(world.plan(PLAN), None).gap("T-web") == Gap.UNSIGNED
    assert granted().gap("T-web") == granted(approval(withdraws=True, by=None)).gap("T-web") == Gap.NONE
    assert granted(approval()).gap("T-web") == Gap.NONE
    assert granted(approval(), approval(withdraws=True), approval(START + 1, signoff=(1, ""))).closed == Gap.WITHDRAWN
    assert granted(approval(withdraws=True), approval(START + 1, tests_may_change=True)).tests_may_change


def with_check(change, check):
    (submitted,) = change.submitted
    contract = submitted.plan.latest
    tasks = contract.tasks | {"T-api": contract.tasks["T-api"]._replace(checks=(check,))}
    return change._replace(
        submitted=[
            submitted._replace(plan=submitted.plan._replace(contracts={contract.id: contract._replace(tasks=tasks)}))
        ]
    )


@pytest.mark.parametrize("check", ["rm -rf /", "", "run \0", "run \ud800", "running"])
def test_only_a_command_of_an_allowed_class_is_run(world, check):
    change = change_of(world, ["api/a"], "T-api")
    account = account_of(world, with_check(change, check), PASSES)
    assert not account.requirement.checks and "no command of an allowed class" in said_of(account)
    assert list(account_of(world, with_check(change, " ./bin/run a b")).requirement.checks) == [("", " ./bin/run a b")]


def test_with_no_witness_asked_for_a_complete_task_is_enough(world):
    assert decided(require(change_of(world, ["api/a"], "T-api"), RULES, START), statements=None).lands
    assert not decided(require(change_of(world, ["docs/a"], "T-docs"), RULES, START), statements=None).lands


def test_each_path_is_put_down_to_its_way(world):
    paths = ["api/a", SHARED, OPEN, "deploy/run", "other", "plan/notes.md"]
    world.approve_change(MAIN, {"other": ("0", "1")}, "lead")
    change = change_of(world, paths, "T-api", signed={"deploy/run", "api/a"})
    gone = {f"{FOLDER}/old.json": PathChange(entry("0"), ABSENT)}
    change = change._replace(update=change.update._replace(changes=change.update.changes | gone))
    account = account_of(world, change._replace(kinds=PathKinds(records={"plan/notes.md"})), PASSES)
    ways = [Way.TASK, Way.SHARED, Way.OPEN, Way.COMMITTER, Way.APPROVER, Way.RECORDS, Way.SUBMISSION, Way.SUBMISSION]
    assert account.lands and account.ways == dict(zip([*paths, change.submitted[0].path, *gone], ways, strict=True))


def test_a_shared_path_goes_with_a_sign_off_only_as_the_person_saw_it(world):
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    assert account_of(world, change_of(world, ["docs/a", SHARED], "T-docs")).unaccounted == [SHARED]
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1"), SHARED: ("0", "1")}, "lead")
    world.approvals[PLAN].pop(1)
    assert account_of(world, change_of(world, ["docs/a", SHARED], "T-docs")).lands


@pytest.mark.parametrize("fields", [{"root": "pay"}, {"signoff": (1, "another line")}])
def test_a_sign_off_counts_only_for_its_own_event_and_root(world, fields):
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    rewrite_sign_off(world, **fields)
    assert "for this very change" in said_of(account_of(world, change_of(world, ["docs/a"], "T-docs")))


@pytest.mark.parametrize(("at", "by"), [(START - 400 * DAY, "lead"), (START, "stranger")])
def test_a_sign_off_that_has_expired_or_is_not_a_listed_persons_counts_for_nothing(world, at, by):
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    assert account_of(world, change_of(world, ["docs/a"], "T-docs")).lands
    rewrite_sign_off(world, by=by, signed_at=stamp(at))
    assert not account_of(world, change_of(world, ["docs/a"], "T-docs")).lands


@pytest.mark.parametrize(("words", "lands"), [("The guide is right.", True), ("The guide exists.", False)])
def test_a_sign_off_counts_only_in_the_words_of_the_approved_revision(world, words, lands):
    world.contracts[PLAN][0].statements["AC-T-docs"] = "The guide is right."
    world.amend(PLAN, Revision(SURFACES, ["docs/"]))
    world.contracts[PLAN][1].statements["AC-T-docs"] = words
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    assert account_of(world, change_of(world, ["docs/a"], "T-docs")).lands == lands


def test_a_sign_off_needs_to_bind_no_change_only_where_no_ref_is_protected(world):
    change = change_of(world, ["docs/a"], "T-docs")
    assert not account_of(world, change).lands and account_of(world, unprotected(change)).lands


def test_a_sign_off_lasts_for_the_policys_own_approval_days(world):
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    rewrite_sign_off(world, signed_at=stamp(START - 3 * DAY))
    for days, gap in ((2, Gap.SIGNOFF), (4, Gap.NONE)):
        policy = RULES._replace(protect=RULES.protect._replace(approval_days=days))
        (delivery,) = require(change_of(world, ["docs/a"], "T-docs"), policy, START).deliveries
        assert delivery.gap == gap


def test_a_check_that_nobody_signed_off_is_run_where_no_ref_is_protected_too(world):
    change = unprotected(change_of(world, ["api/a"], "T-api"))
    assert not account_of(world, change).lands and account_of(world, change, PASSES).lands


def test_a_shared_path_rests_on_the_run_of_a_task_that_is_only_partly_signed_off(world):
    contract = world.contracts[PLAN][-1]
    contract.tasks["T-docs"] = contract.tasks["T-docs"]._replace(
        criteria=("AC-T-docs", "AC-links"), checks=("run T-docs", "run links")
    )
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    change = change_of(world, ["docs/a", SHARED], "T-docs")
    assert not account_of(world, change).lands and account_of(world, change, PASSES).lands


def test_a_spent_task_stays_spent_whatever_the_journal_says_of_it_later(world):
    assert world.attempt(Attempt(MAIN, {"api/a": ("0", "1")}, [(PLAN, "T-api")], runs=PASSES))
    world.complete.remove((PLAN, "T-api"))
    account = account_of(world, change_of(world, ["web/a"], "T-api", "T-web"), PASSES)
    assert account.lands and [delivery.task.id for delivery in account.requirement.due] == ["T-web"]


def test_no_surface_takes_in_the_submissions_or_a_file_where_their_folder_belongs(world):
    world.amend(PLAN, Revision({"T-all": ["."], "T-api": ["api/"]}, ["."]))
    world.approve(PLAN, MAIN, "lead")
    change = change_of(world, ["web/a"], "T-all", "T-api")
    account = account_of(world, change, PASSES | {"T-api": (False, True, True)})
    assert account.unaccounted == [change.submitted[0].path]
    in_the_way = FOLDER.partition("/")[0]
    assert list(account_of(world, change_of(world, [in_the_way], "T-all"), PASSES).requirement.invalid) == [in_the_way]


def test_a_submission_that_is_added_and_taken_out_again_needs_no_account(world):
    change = change_of(world, ["x"], signed={"x"}, put_back={f"{FOLDER}/old.json"})
    assert account_of(world, change).lands


def test_a_persons_submission_is_checked_once_an_unsigned_commit_puts_back_a_part_of_their_work(world):
    def due(*put_back):
        change = change_of(world, ["api/a"], "T-api", signed={"api/a", "submission"}, put_back=set(put_back))
        return len(require(change, RULES, START).due)

    assert due("web/a") == 1 and due() == due(OPEN) == 0


def test_records_submissions_and_a_shared_path_that_may_change_are_not_put_back_as_tests(world):
    def put_back():
        change = change_of(world, ["api/a", SHARED, "plan/log"], "T-api")._replace(
            kinds=PathKinds(records={"plan/log"})
        )
        return require(change, RULES, START).without_leave

    assert put_back() == {"api/a", SHARED}
    world.approve(PLAN, MAIN, "lead", tests_may_change=True)
    assert put_back() == set()


def test_no_check_is_due_for_a_persons_own_submission_unless_a_path_rests_on_it(world):
    def due(*signed):
        change = change_of(world, ["api/a", SHARED, OPEN], "T-api")
        commit = CommitChange("1" * 40, dict.fromkeys([change.submitted[0].path, *signed], entry("1")), "dev")
        return len(require(change._replace(people=People([commit])), RULES, START).due)

    assert due() == due("api/a") == 1 and due("api/a", SHARED) == 0


def test_only_an_open_task_whose_tests_may_change_spares_them_the_earlier_run(world):
    def put_back(*tasks):
        requirement = require(change_of(world, ["tests/a", "web/a"], *tasks), RULES, START)
        return set(world.put_back(requirement))

    assert put_back("T-api", "T-web") == {"tests/a"}
    world.approve(PLAN, MAIN, "lead", tests_may_change=True)
    assert put_back("T-api", "T-web") == set()
    world.complete.remove((PLAN, "T-api"))
    assert put_back("T-api", "T-web") == {"tests/a"}


def test_a_criterion_that_a_run_closes_too_is_run_when_its_sign_off_is_not_signed(world):
    change = change_of(world, ["docs/a"], "T-docs")
    plan = change.submitted[0].plan
    plan.progress[plan.latest.id, "T-docs"] = Progress(True, {"AC-T-docs": ["line"]})
    assert not account_of(world, change).lands and account_of(world, change, PASSES).lands


def test_what_is_wrong_with_a_submission_is_said_once_and_a_person_may_put_an_old_one_back(world):
    change = change_of(world, [], "T-api")
    (submitted,) = change.submitted
    lost = change._replace(submitted=[submitted._replace(plan=None)])
    unknown = submitted._replace(submission=submitted.submission._replace(tasks=("T-none", "T-api")))
    edited = change.update._replace(changes={submitted.path: PathChange(entry("0"), entry("1"))})
    for broken, why in (
        (lost, "neither published nor tracked"),
        (change._replace(submitted=[unknown]), "names the task T-none"),
        (change._replace(submitted=[], malformed={submitted.path: "is empty"}), "this file is empty"),
        (change._replace(submitted=[], update=edited), "only ever added or deleted"),
    ):
        account = account_of(world, broken, PASSES)
        assert not account.lands and why in said_of(account) and said_of(account).count("\n") == 0
    signed = People([CommitChange("1" * 40, {submitted.path: entry(submitted.path)}, "dev")])
    assert account_of(world, lost._replace(people=signed)).lands


def test_a_person_may_put_back_what_an_unsigned_commit_changed(world):
    commits = [
        CommitChange("1" * 40, {"x": entry("1")}),
        CommitChange("2" * 40, {"x": entry("0"), "y": entry("1")}, "dev"),
    ]
    assert account_of(world, change_of(world, ["y"])._replace(people=People(commits, (), {"x": entry("0")}))).lands


def test_each_refusal_names_its_paths_and_what_is_missing(world):
    paths = ["api/a", "api/c", SHARED, "deploy/run", "plan/run.py", ".delegation-audit.toml", ".github/ci.yml"]
    change = change_of(world, paths, "T-web", signed={"api/a"}, put_back={"kept"})
    said = said_of(
        account_of(world, change._replace(kinds=change.kinds._replace(misplaced={"plan/run.py": "it is code"})))
    )
    for line in (
        "api/c, deploy/run: no task",
        f"{SHARED}: it is in shared_paths",
        "plan/run.py: it is code",
        "toml: the policy",
    ):
        assert line in said
    assert "ci.yml: it decides how" in said and "kept: an unsigned commit puts back" in said
    assert "witness-missing: refs/heads/main relies on PLAN_001_gift_cards/T-web for .delegation-audit/" in said
    assert "api/c: it is in the surface of" in said_of(account_of(world, change_of(world, ["api/c"], "T-api"), PASSES))


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ((False, True, True), "has failures: PLAN_001_gift_cards/T-api/AC-T-api. A"),
        ((False, True, False), "which fails on the base too"),
        ((True, False, True), "as the base has them: tests/a\n"),
        ((True, False, False), "tests/a. It fails on the base too"),
    ],
)
def test_a_failed_check_is_told_from_an_altered_test(world, runs, words):
    assert words in said_of(account_of(world, change_of(world, ["tests/a"], "T-api"), {"T-api": runs})) + "\n"


@pytest.mark.parametrize(
    ("other", "flaky"), [((True, True, True), 0), ((False, True, True), 1), ((True, False, True), 1)]
)
def test_a_check_that_both_passed_and_failed_lands_with_a_warning(world, other, flaky):
    account = account_of(world, change_of(world, ["tests/a"], "T-api"), {"T-api": other}, PASSES, {"T-api": other})
    assert account.lands and said_of(account).count("witness-flaky") == flaky


def test_a_statement_made_with_no_isolation_counts_only_under_a_policy_that_asks_for_none(world):
    requirement = require(change_of(world, ["api/a"], "T-api"), RULES, START)
    ((honest, _),) = world.statements(requirement, PASSES)
    for isolation, why in (("sandbox", "was made with no isolation"), ("none", None)):
        settings = RULES.witness._replace(isolation=isolation)
        statement = honest._replace(conditions=honest.conditions._replace(settings=settings, isolation="none"))
        assert why_not_counted(statement, requirement.change, RULES._replace(witness=settings)) == why


def test_only_a_run_of_a_required_check_can_be_flaky_or_a_failure(world):
    def account_with(*lists):
        statements = [honest._replace(statement=honest.statement._replace(results=results)) for results in lists]
        return decided(requirement, statements=statements)

    requirement = require(change_of(world, ["api/a"], "T-api"), RULES, START)
    (honest,) = world.statements(requirement, PASSES)
    (passed,) = honest.statement.results
    other, not_run = passed._replace(check="run other"), passed._replace(outcome="signed-off")
    assert not account_with([passed, other], [not_run, other._replace(outcome="failed")]).flaky
    assert account_with([not_run]).nearest["api/a"].gap == Gap.UNWITNESSED


def test_a_refusal_names_the_task_that_comes_nearest_and_the_submission_that_falls_short(world):
    for tasks in (("T-api", "T-all"), ("T-all", "T-api")):
        change = change_of(world, ["api/a", SHARED], *tasks)
        account = account_of(world, change, {"T-api": (False, True, True), "T-all": (True, True, True)})
        assert account.nearest["api/a"].delivery.task.id == account.nearest[SHARED].delivery.task.id == "T-all"
        assert account.nearest[change.submitted[0].path].delivery.task.id == "T-api"
    change = change_of(world, ["api/a"], "T-api")
    assert change.submitted[0].path not in account_of(world, change, PASSES).nearest


def test_a_signed_change_holds_only_for_exactly_what_was_signed(world):
    change = change_of(world, ["x"])
    signed = BoundChange(MAIN, BASE, {"x": PathChange(entry("0"), entry("1"))})
    assert people.holds(signed, change.update, {BASE: SinceBase()})
    assert not people.holds(signed, change.update, {})
    for other in (signed._replace(ref=RELEASE), signed._replace(paths={"x": PathChange(entry("0"), entry("2"))})):
        assert not people.holds(other, change.update, {BASE: SinceBase()})


def test_a_signed_commit_accounts_only_for_changed_paths_that_no_unsigned_one_touched(world):
    update = change_of(world, ["x", "y"]).update
    signed = CommitChange("1" * 40, {"x": entry("1"), "y": entry("0"), "undone": entry("1")}, "dev")
    commits = [signed, CommitChange("2" * 40, {"y": entry("1")})]
    assert people.committed_paths(update, People(commits, (), {"y": entry("0")})) == ({"x": "dev"}, {"y": signed.id})


def test_a_run_that_is_missing_is_no_pass_and_one_statement_has_to_pass_all_of_a_tasks_checks(world):
    def lands(*changes):
        statements = [honest._replace(statement=honest.statement._replace(results=results)) for results in changes]
        return decided(requirement, statements=statements).lands

    change = world.change(Attempt(MAIN, {"tests/new": (None, "1")}, [(PLAN, "T-api")]))
    requirement = require(change, RULES, START)
    (honest,) = world.statements(requirement, PASSES)
    (result,) = honest.statement.results
    assert lands([result]) and not lands([result._replace(earlier_tests=None)])
    failed = Run("failed", 1, "")
    assert not lands([result._replace(earlier_tests=failed, base=failed)])
    tasks = change.submitted[0].plan.latest.tasks
    tasks["T-api"] = tasks["T-api"]._replace(criteria=(result.criterion, "AC-more"), checks=(result.check,) * 2)
    passed = result._replace(criterion="AC-more", earlier_tests=Run("passed", 0, ""))
    assert lands([result, passed]) and not lands([result], [passed])


def test_submit_takes_few_tasks_and_one_that_waits_for_a_person_only_where_no_other_does(world):
    def names(*paths):
        change = change_of(world, paths)
        granted = grant(world.plan(PLAN), MAIN, change.history, 30, START)
        standings = account_of(world, change._replace(submitted=propose.every_task(granted))).standings
        return [own.submission.tasks for own in propose.as_submitted(propose.needed(standings, paths))]

    assert names("api/a") == [("T-api",)] and names("api/a", "web/a") == [("T-all",)] and names("deploy/run") == []
    assert names("api/a", SHARED) == [("T-api",)] and names("api/a", "docs/a", SHARED) == [("T-api", "T-docs")]
    assert names("api/a", "api/b", "tests/a", "web/a", "docs/a") == [("T-api", "T-web", "T-docs")]
    world.amend(PLAN, Revision({"T-a": ["1", "2", "3", "4"], "T-b": ["1", "2", "5"], "T-c": ["3", "4", "6"]}, ["."]))
    assert names(*"123456") == []
    world.approve(PLAN, MAIN, "lead")
    world.complete |= {(PLAN, "T-a"), (PLAN, "T-b"), (PLAN, "T-c")}
    assert names(*"123456") == [("T-b", "T-c")]
    world.complete.remove((PLAN, "T-c"))
    assert names("6") == []


def test_a_task_that_only_an_unapproved_revision_has_is_proposed_to_say_so(world):
    world.amend(PLAN, Revision(SURFACES | {"T-new": ["new/"]}, ["new/"]))
    granted = grant(world.plan(PLAN), MAIN, change_of(world, []).history, 30, START)
    assert propose.every_task(granted)[1] == Submitted(
        None, Submission(PLAN, "", granted.plan.latest.id, ("T-new",)), granted.plan
    )
    assert [standing.delivery.task.id for standing in propose.only_in_latest(granted, RULES, ["new/a"])] == ["T-new"]
    world.approve(PLAN, MAIN, "lead")
    granted = grant(world.plan(PLAN), MAIN, change_of(world, []).history, 30, START)
    assert len(propose.every_task(granted)) == 1 and not list(propose.only_in_latest(granted, RULES, ["new/a"]))


def test_prose_is_no_judge_unless_it_can_be_run_or_leads_elsewhere():
    assert not is_control_file(".github/README.md") and is_control_file(".github/README.md", is_plain=False)
    assert (
        is_control_file(".github")
        and is_control_file(".claude")
        and is_control_file(".github/workflows/issue_template/a.yml")
    )


CHECKED = RULES._replace(witness=WitnessSettings(checks=("make all",)))


def under_policy_checks(world, change, *, outcome="passed"):
    """The account, where each task's own checks pass and the policy's have that outcome. With None, no witness ran."""
    requirement = require(change, CHECKED, START)
    ((honest, by),) = world.statements(requirement, PASSES)
    results = [*honest.results, *(result._replace(outcome=outcome) for result in requirement.policy_checks)]
    honest = honest._replace(results=results, conditions=honest.conditions._replace(settings=CHECKED.witness))
    return decided(requirement, statements=[Witnessed(honest, by)] if outcome else [], policy=CHECKED)


def with_tasks(world, **changed):
    contract = world.contracts[PLAN][-1]
    for name, fields in changed.items():
        contract.tasks[f"T-{name}"] = contract.tasks[f"T-{name}"]._replace(**fields)


def test_the_policys_checks_hold_for_a_task_a_sign_off_and_a_signed_change_and_for_no_signed_commit(world):
    world.sign_off(PLAN, MAIN, {"docs/a": ("0", "1")}, "lead")
    world.approve_change(MAIN, {"other": ("0", "1")}, "lead")
    for change in (
        change_of(world, ["api/a"], "T-api"),
        change_of(world, ["docs/a"], "T-docs"),
        change_of(world, ["other"]),
    ):
        assert under_policy_checks(world, change).lands and not under_policy_checks(world, change, outcome=None).lands
        failed = under_policy_checks(world, change, outcome="failed")
        assert not failed.lands and "has failures: the policy's check 1" in said_of(failed)
    for change in (change_of(world, ["other"], signed={"other"}), change_of(world, [OPEN])):
        assert under_policy_checks(world, change, outcome=None).lands


def test_a_task_with_no_check_lands_on_the_policys_after_or_with_all_that_it_needs(world):
    with_tasks(
        world, web={"criteria": (), "checks": (), "prerequisites": ("T-all",)}, all={"prerequisites": ("T-api",)}
    )
    assert "no `checks` to stand in" in said_of(account_of(world, change_of(world, ["web/a"], "T-web"), PASSES))
    alone = under_policy_checks(world, change_of(world, ["web/a"], "T-web"))
    assert not alone.lands and "the tasks that it needs: T-all, T-api" in said_of(alone)
    assert world.attempt(Attempt(MAIN, {"api/a": ("0", "1")}, [(PLAN, "T-all")], runs=PASSES))
    assert not under_policy_checks(world, change_of(world, ["web/a"], "T-web")).lands
    assert under_policy_checks(world, change_of(world, ["web/a"], "T-web", "T-api")).lands


def test_a_task_with_no_check_is_spent_with_no_work_only_once_its_plan_is_complete(world):
    with_tasks(world, web={"criteria": (), "checks": ()})
    assert account_of(world, change_of(world, ["api/a"], "T-api", "T-web"), PASSES).lands
    world.complete.remove((PLAN, "T-docs"))
    assert not account_of(world, change_of(world, ["api/a"], "T-api", "T-web"), PASSES).lands


@pytest.mark.parametrize(
    ("check", "root", "named"),
    [
        ("test -f .dwp/plans/PLAN_1/analysis_results/REVIEW.md", "", True),
        ("test -s '.dwp/plans/PLAN_0/a b.md' && make", "", True),
        ("grep -q ok ./.dwp/plans/*/REVIEW.md", "pay", True),
        ('test -f "$DWP_DIR/plans/x"', "", True),
        ("cd .dwp && test -f plans/PLAN_1/a.md", "", True),
        ("pytest tests/PLAN_1/", "", False),
        ("ruff check --exclude .dwp/plans .", "", False),
        ("test -f docs/PLAN_1.md docs/OLD_PLAN_1/a .dwp/config.json", "", False),
    ],
)
def test_a_check_that_names_a_file_in_a_plans_folder(check, root, named):
    assert names_plan_file(check, root, f"{root}/.dwp/plans/PLAN_1".lstrip("/")) == named


def test_a_persons_leave_counts_as_it_stands_at_the_gate_and_not_as_the_witness_saw_it(world):
    def gap(statement, *signed):
        requirement = require(change_of(world, paths, "T-api", signed=set(signed)), RULES, START)
        statement = statement._replace(tree=requirement.change.update.new_tree)
        return decided(requirement, statements=[Witnessed(statement, "ci")]).standings[0].gap

    paths = ["api/a", "tests/a", "tests/b"]
    requirement = require(change_of(world, paths, "T-api"), RULES, START)
    ((failed, _),) = world.statements(requirement, {"T-api": (True, False, True)})
    gaps = [gap(failed), gap(failed, "tests/a"), gap(failed, "tests/a", "tests/b")]
    assert gaps == [Gap.EARLIER_TESTS, Gap.UNWITNESSED, Gap.NONE]
    ((passed, _),) = world.statements(requirement, PASSES)
    spared = passed._replace(put_back=[], left=["tests/a"])
    assert [gap(spared), gap(spared, "tests/a")] == [Gap.UNWITNESSED, Gap.NONE]
